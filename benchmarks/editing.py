"""Changing one stat by hand, in a long story against a short one. Each answer has the stats' whole history."""

import itertools
from functools import partial
from statistics import median

import uvloop

from benchmarks.measuring import Connection, Result, call_of, ratio, service, timed
from tests.harness.clients import STATS, Chat

SHORT, LONG = 200, 2000


def run(quick: bool) -> list[Result]:
    with service() as (_, author):
        chats = {turns: author.chat(STATS) for turns in (SHORT, LONG)}
        first, usual = uvloop.run(_measure(chats, rounds=5 if quick else 50, share=0.1 if quick else 1))
    return [
        ratio(f"`PATCH` one stat after {LONG:,} turns / after {SHORT}", usual[LONG], usual[SHORT], at_most=1.5),
        ratio("The first, for which a worker reads the history", first[LONG], first[SHORT]),
    ]


async def _measure(chats: dict[int, Chat], rounds: int, share: float) -> tuple[dict[int, float], dict[int, float]]:
    numbers = itertools.count()
    async with Connection(chats[SHORT].url, chats[SHORT].key) as api:

        async def play(chat: Chat) -> None:
            body = {"turn": f"t{next(numbers)}", "tool_calls": [call_of("delta_stat", name="gold", delta=1)]}
            await api.send("POST", f"{chat.prefix}/tool-calls", body)

        async def edit(chat: Chat) -> None:
            patch = [{"op": "replace", "path": "/stats/gold/value", "value": -next(numbers)}]
            await api.send("PATCH", f"{chat.prefix}/stores/{STATS}", patch)

        for turns, chat in chats.items():
            # A round adds two changes, so the history has its length halfway through.
            for _ in range(int(turns * share) - rounds):
                await play(chat)
        samples: dict[int, list[float]] = {turns: [] for turns in chats}
        for _ in range(rounds):
            for turns, chat in chats.items():
                await play(chat)
                samples[turns].append(await timed(partial(edit, chat)))
    return {turns: ms[0] for turns, ms in samples.items()}, {turns: median(ms) for turns, ms in samples.items()}
