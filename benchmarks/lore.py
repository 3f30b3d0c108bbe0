"""What a lorebook adds to the time to a reply's first token, when the provider answers at once."""

import asyncio
import random
import statistics
from typing import Any

import aiohttp

from benchmarks.measuring import Result, ratio, service
from benchmarks.prose import INSTRUCTIONS
from benchmarks.streams import streamed
from tests.harness.clients import MEMORY, STATS, Author, Chat, Operator
from tests.harness.provider import MODEL, ScriptedProvider

SENT_MESSAGES = 40
NAMED_ENTRIES = 200
PROSE = "The road climbs through wet pines, and the carts go slowly where the stones have washed loose. "
LOREBOOK = {"id": "char.lore", "implementation": "studio.lorebook", "contextFile": ".lore.json"}
# For each: the book's entries, whether every message sets a pattern off, and the target.
SIDES: dict[str, tuple[int, bool, dict[str, float]]] = {
    "250 entries": (250, False, {"at_most": 1.15}),
    "5,000 entries": (5000, False, {"at_most": 1.5}),
    "250 entries, and a pattern that matches in every turn": (250, True, {}),
}


def run(quick: bool) -> list[Result]:
    with service() as (deployment, author), ScriptedProvider(lambda _: f"I nod. {PROSE * 4}") as provider:
        provider.attach(Operator(deployment.url), author)
        return asyncio.run(_measure(author, provider, 20 if quick else 400))


def name_of(number: int) -> str:
    return "".join(("ka", "lo", "mir", "ten", "sha", "vo", "ril", "un", "de", "bas")[int(n)] for n in f"{number:04}")


def book_of(size: int) -> dict[str, Any]:
    """Two entries are constant. Of the others, every fourth recurses, every tenth is sticky, and one in 50 has a
    pattern.
    """
    entries = {}
    for number in range(size):
        name, mention = name_of(number), f"See {name_of(number + 1)}." * (number % 4 == 0)
        entries[number] = {
            "key": [name, f"house of {name}", f"/{name}ians?/i" if number % 50 == 49 else f"{name}ian"],
            "content": f"What {{{{char}}}} knows of {name}: {PROSE * 3}{mention}",
            "order": number % 7,
            "constant": number in (2, 3),
            "sticky": 4 * (number % 10 == 0),
        }
    return {"entries": entries}


class Story:
    """Each message names two entries."""

    def __init__(self, chat: Chat, suffix: str) -> None:
        self._url, self._suffix = f"{chat.url}{chat.prefix}/chat/completions", suffix
        self._history: list[dict[str, str]] = []
        self._chance = random.Random(1)

    async def first_token_ms(self, session: aiohttp.ClientSession) -> float:
        first, second = (name_of(self._chance.randrange(NAMED_ENTRIES)) for _ in range(2))
        self._history.append({"role": "user", "content": f"I ask about {first} and {second}{self._suffix}. {PROSE}"})
        body = {"model": MODEL, "messages": self._history[-SENT_MESSAGES - 1 :], "stream": True}
        reply = await streamed(session, self._url, body)
        self._history.append({"role": "assistant", "content": "".join(reply.words)})
        return reply.times.first_token


async def _measure(author: Author, provider: ScriptedProvider, rounds: int) -> list[Result]:
    files = {"instructions.md": INSTRUCTIONS}
    stories = {"none": Story(author.chat(STATS, MEMORY, files=files), "")}
    for side, (size, sets_off, _) in SIDES.items():
        chat = author.chat(STATS, MEMORY, LOREBOOK, files=files | {".lore.json": book_of(size)})
        stories[side] = Story(chat, f" and the {name_of(49)}ians" * sets_off)
    samples: dict[str, list[float]] = {side: [] for side in stories}
    order = random.Random(1)
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {author.key}"}) as session:
        for _ in range(rounds):
            for side in order.sample(list(stories), len(stories)):
                samples[side].append(await stories[side].first_token_ms(session))
                if side != "none" and str(provider.requests.pop()).count(" knows of ") < 3:
                    raise RuntimeError("The lore was not in the prompt.")
    ms = {side: statistics.median(times[rounds // 10 :]) for side, times in samples.items()}
    return [
        ratio(f"time to first token with {side} / with no book", ms[side], ms["none"], **target)
        for side, (_, _, target) in SIDES.items()
    ]
