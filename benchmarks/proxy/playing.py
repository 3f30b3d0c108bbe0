"""A frontend that streams its replies, and the story that it plays."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Mapping
from itertools import cycle
from typing import Any

import aiohttp

from benchmarks.prose import INNKEEPER, Messages, prose
from benchmarks.proxy.provider import CHUNKS
from benchmarks.streams import Times, median_of, streamed
from tests.harness.clients import MEMORY, RANDOM, STATS, Author, Chat
from tests.harness.provider import MODEL

TRACKERS = ("quest-log", "todo-list", "location", "npc-tracker", "event-tracker")
BUILT_INS = (MEMORY, STATS, RANDOM, *(f"studio.{name}" for name in TRACKERS))
MEMORIES = 50
# Lets what a server does after its answer end before the next is timed.
REST_SECONDS = 0.03


class Player:
    """Sends the last `sent` messages of its history and a new one, or all of them."""

    def __init__(self, url: str, key: str, history: Messages, sent: int | None, system: str | None = None) -> None:
        self.history = list(history)
        self.url, self._key, self._sent = f"{url}/chat/completions", key, sent
        self._opening = [{"role": "system", "content": system}] if system else []
        self._lines = cycle(prose(499, seed=3))

    def next_body(self, model: str = MODEL, aside: str = "") -> dict[str, Any]:
        earlier = self.history[-self._sent :] if self._sent else self.history
        messages = [*self._opening, *earlier, {"role": "user", "content": aside + next(self._lines)}]
        return {"model": model, "stream": True, "stream_options": {"include_usage": True}, "messages": messages}

    async def play(self, session: aiohttp.ClientSession, model: str = MODEL, aside: str = "") -> Times:
        body = self.next_body(model, aside)
        reply = await streamed(session, self.url, body, self.headers)
        if len(reply.words) != CHUNKS:
            raise RuntimeError(f"The reply has {len(reply.words)} chunks, not {CHUNKS}.")
        if not reply.is_matched:
            raise RuntimeError("The parent was not found.")
        self.history += [body["messages"][-1], {"role": "assistant", "content": "".join(reply.words)}]
        return reply.times

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}


async def median_times(turns: Mapping[str, Callable[[], Awaitable[Times]]], rounds: int) -> dict[str, Times]:
    """The sides take turns in shuffled order."""
    samples, order = {side: list[Times]() for side in turns}, random.Random(1)
    for _ in range(rounds):
        for side in order.sample(list(turns), len(turns)):
            samples[side].append(await turns[side]())
            await asyncio.sleep(REST_SECONDS)
    return {side: median_of(times) for side, times in samples.items()}


def exchanges(turns: int) -> Messages:
    return [{"role": role, "content": text} for role, text in zip(cycle(["user", "assistant"]), prose(2 * turns))]


def story(author: Author, history: Messages, *agents: Any, files: dict[str, Any] | None = None, **options: Any) -> Chat:
    """A conversation that has this history, and something in each built-in's store."""
    files = {
        **INNKEEPER,
        f"{MEMORY}.agent.json": {"memories": {f"fact-{at}": text[:80] for at, text in enumerate(prose(MEMORIES, 4))}},
    } | (files or {})
    chat = author.conversation(author.character(*BUILT_INS, *agents, files=files, options=options))
    for name in ("Osric", "Maren", "Ilse"):
        chat.call("update_npc", name=name, location="The taproom", disposition="Wary")
        chat.call("add_quest", title=f"Find {name}'s mule", description=f"{name} wants it back before the snow.")
        chat.call("add_todo", content=f"Ask {name} about the toll")
        chat.call("move_to", location=f"{name}'s house", description="Low, dark and smelling of peat.")
    for start in range(0, len(history), 2000):
        chat.at(f"past-{start}").say(*history[start : start + 2000])
    return chat
