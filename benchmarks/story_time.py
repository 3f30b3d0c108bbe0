"""Moving story time, however long its log is."""

import asyncio
from functools import partial
from statistics import median

from benchmarks.measuring import Connection, Result, medians, ratio, service
from tests.harness.clients import Author, Chat

TRACKER = "studio.event-tracker"


def run(quick: bool) -> list[Result]:
    with service() as (_, author):
        times = asyncio.run(_measure(author, 3 if quick else 50))
    long, short = median(times["long"]), median(times["short"])
    return [ratio("`advance_time` with 10,000 log records, against 10", long, short, at_most=1.25)]


def _story(author: Author, records: int) -> Chat:
    chat = author.chat(TRACKER)
    log = [{"kind": "advance", "minutes": 2, "note": f"walked to milestone {number}"} for number in range(records)]
    events = {"winter": {"description": "Winter", "minutes": 100_000}}
    chat.set_store(TRACKER, {"start": "1905-12-03T09:00", "log": log, "events": events})
    return chat


async def _measure(author: Author, rounds: int) -> dict[str, list[float]]:
    """Each round has a new short story, because advancing lengthens its log."""
    times: dict[str, list[float]] = {"short": [], "long": []}
    long = _story(author, 10_000)
    for _ in range(rounds):
        chats = {"short": _story(author, 10), "long": long}
        async with Connection(author.url, author.key) as connection:
            advance = partial(connection.call, minutes=1.5, note="talked")
            actions = {name: partial(advance, chat, "advance_time") for name, chat in chats.items()}
            for name, ms in (await medians(actions, 9)).items():
                times[name].append(ms)
    return times
