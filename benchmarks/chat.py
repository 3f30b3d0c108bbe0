"""What the chat endpoint adds to a provider's time: to the first token among slow streams, and by tracking."""

import asyncio
import json
import random
import statistics
from contextlib import AsyncExitStack
from typing import Any

import aiohttp

from benchmarks.measuring import Connection, Result, ratio, service, timed
from benchmarks.prose import INNKEEPER
from benchmarks.streams import Times, median_of, streamed
from tests.harness.clients import MEMORY, RANDOM, STATS, Author, Chat, Operator
from tests.harness.processes import wait_until
from tests.harness.provider import MODEL, ScriptedProvider, Steps, delta

OPEN_STREAMS = 200
SECONDS_BETWEEN_TOKENS = 0.5
SENT_MESSAGES = 40
FINDINGS = json.dumps({"summary": "Hurt.", "calls": [{"name": "delta_stat", "arguments": {"name": "HP", "delta": -1}}]})
FILES = {
    **INNKEEPER,
    f"{MEMORY}.agent.json": {"memories": {f"fact-{number}": "Something worth keeping." for number in range(20)}},
}


def run(quick: bool) -> list[Result]:
    with service() as (deployment, author), ScriptedProvider(_respond) as provider:
        provider.attach(Operator(deployment.url), author)
        rounds = 20 if quick else 200
        tracking = asyncio.run(_measure_tracking(author, rounds))
        results = asyncio.run(_measure(author, provider, rounds, turns=100 if quick else 2000))
        # aiohttp logs an error for each stream whose end meets its shutdown.
        wait_until(lambda: not provider.open_requests, "the slow streams to end")
    return results + tracking


def _respond(request: dict[str, Any]) -> Any:
    if "response_format" in request:
        return FINDINGS
    said = request["messages"][-1]["content"]
    return Steps(*[delta(content="word "), SECONDS_BETWEEN_TOKENS] * 1000) if said == "Slowly." else f"To: {said}"


def _exchange(number: int) -> list[dict[str, str]]:
    said = f"I walk on, for hour {number}, and look about me."
    return [{"role": "user", "content": said}, {"role": "assistant", "content": f"To: {said}"}]


class Story:
    """A client that sends the end of its history, and no turn headers."""

    def __init__(self, session: aiohttp.ClientSession, url: str, turns: int) -> None:
        self._session, self._url, self._turns = session, url, turns

    async def reply(self) -> Times:
        history = [message for back in range(SENT_MESSAGES // 2, -1, -1) for message in _exchange(self._turns - back)]
        reply = await streamed(self._session, self._url, _body(history[:-1]))
        if not reply.is_matched:
            raise RuntimeError("The parent was not found.")
        self._turns += 1
        return reply.times


async def _measure_tracking(author: Author, rounds: int) -> list[Result]:
    """A pass ends before the next reply begins, as it does while a user reads."""
    headers, order = {"Authorization": f"Bearer {author.key}"}, random.Random(1)
    async with aiohttp.ClientSession(headers=headers) as session, Connection(author.url, author.key) as connection:
        chats, stories = {}, {}
        for mode in ("tools", "after"):
            character = author.character(STATS, MEMORY, RANDOM, files=FILES, options={"tracking": mode})
            chats[mode] = author.conversation(character)
            stories[mode] = await _story_of(chats[mode], SENT_MESSAGES, session, connection)
        samples: dict[str, list[Times]] = {mode: [] for mode in chats}
        for done in range(1, rounds + 1):
            for mode in order.sample(list(chats), len(chats)):
                samples[mode].append(await stories[mode].reply())
                hp = 50 - done if mode == "after" else 50
                wait_until(lambda mode=mode, hp=hp: chats[mode].stat("HP") == hp, "the pass")
                # The same rest after either mode, so that neither finds the processes warmer.
                await asyncio.sleep(0.05)

    after, tools = median_of(samples["after"]), median_of(samples["tools"])
    return [
        ratio("time to last token under `after` / under `tools`", after.last_token, tools.last_token, at_most=1.1),
        ratio("the same to the stream's end", after.end, tools.end),
    ]


async def _story_of(chat: Chat, turns: int, session: aiohttp.ClientSession, connection: Connection) -> Story:
    for number in range(turns):
        await connection.send("POST", f"{chat.prefix}/messages", {"turn": f"t{number}", "messages": _exchange(number)})
    return Story(session, _url(chat), turns)


async def _measure(author: Author, provider: ScriptedProvider, rounds: int, turns: int) -> list[Result]:
    character = author.character(STATS, MEMORY, RANDOM, files=FILES)
    headers = {"Authorization": f"Bearer {author.key}"}
    async with AsyncExitStack() as stack:
        session = aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0))
        await stack.enter_async_context(session)
        connection = await stack.enter_async_context(Connection(author.url, author.key))
        stories = {"direct": Story(session, f"{provider.url}/chat/completions", SENT_MESSAGES)}
        for name, length in (("short", SENT_MESSAGES), ("long", turns)):
            stories[name] = await _story_of(author.conversation(character), length, session, connection)

        for _ in range(OPEN_STREAMS):
            slowly = _body([{"role": "user", "content": "Slowly."}])
            response = await stack.enter_async_context(session.post(_url(author.conversation(character)), json=slowly))
            await _first_text(response)

        caller = author.conversation(character)
        samples: dict[str, list[float]] = {name: [] for name in (*stories, "call")}
        for _ in range(rounds):
            samples["call"].append(await timed(lambda: connection.call(caller, "delta_stat", name="HP", delta=1)))
            for name, story in stories.items():
                samples[name].append((await story.reply()).first_token)
        still_open = provider.open_requests

    ms = {name: statistics.median(times[rounds // 10 :]) for name, times in samples.items()}
    short, long = ms["short"] - ms["direct"], ms["long"] - ms["direct"]
    return [
        ratio("added time to first token / built-in call", short, ms["call"], at_most=3),
        ratio(f"the same after {turns:,} turns / after {SENT_MESSAGES}", long, short, at_most=1.5),
        Result("slow streams open meanwhile, on one API process", still_open, "streams", at_least=OPEN_STREAMS),
    ]


def _url(chat: Chat) -> str:
    return f"{chat.url}{chat.prefix}/chat/completions"


def _body(messages: list[dict[str, str]]) -> dict[str, Any]:
    return {"model": MODEL, "messages": messages, "stream": True}


async def _first_text(response: aiohttp.ClientResponse) -> None:
    response.raise_for_status()
    async for line in response.content:
        if b'"content":"word' in line.replace(b" ", b""):
            return
    raise RuntimeError("A stream had no text.")
