"""What waiting runs hold, what a replay costs as a run grows, and what an append costs as a file does."""

import asyncio
import json
import statistics
import time
from functools import partial

import psutil

from benchmarks.measuring import Connection, Result, medians, ratio, service, timed
from tests.harness.clients import Author, Chat, ok
from tests.harness.processes import Deployment

GAME = """
var.moves = 0
while true do
  local text = tools.call('user_input', { prompt = 'What now?' }).text
  var.moves = var.moves + 1
  store.append('journal.txt', text .. '\\n')
  log('You ' .. text .. ' and roll ' .. math.random(20) .. '.')
end
"""
CALLERS = 8
# Long enough for the spare that a run used to be replaced.
PACE_SECONDS = 0.02


def run(quick: bool) -> list[Result]:
    with service() as (deployment, author):
        return [
            *asyncio.run(_resuming(author.chat(), 1 if quick else 7)),
            asyncio.run(_appending(author, 5 if quick else 50)),
            *_waiting(deployment, author, 40 if quick else 1000),
        ]


async def _start(connection: Connection, chat: Chat, source: str, status: str) -> str:
    started = json.loads(await connection.send("POST", f"{chat.prefix}/runs", {"source": source}))
    assert started["status"] == status, started
    return f"{chat.prefix}/runs/{started['id']}"


async def _resuming(chat: Chat, rounds: int) -> list[Result]:
    async def answer(path: str) -> None:
        assert b'"status":"waiting"' in await connection.send("POST", f"{path}/input", {"text": "go north"})

    samples: dict[int, list[float]] = {1: [], 10: [], 100: []}
    async with Connection(chat.url, chat.key) as connection:
        for _ in range(rounds):
            path = await _start(connection, chat, GAME, "waiting")
            for number in range(1, 101):
                if number in samples:
                    await asyncio.sleep(PACE_SECONDS)
                    samples[number].append(await timed(partial(answer, path)))
                else:
                    await answer(path)
    first, tenth, hundredth = map(statistics.median, samples.values())
    return [
        ratio("Resuming at the 10th input, against the 1st", tenth, first),
        ratio("Resuming at the 100th input, against the 10th", hundredth, tenth),
    ]


async def _appending(author: Author, rounds: int) -> Result:
    chats = {size: author.chat() for size in ("1 KB", "10 MB")}
    for chat, lines in zip(chats.values(), (100, 1_000_000), strict=True):
        ok(chat.put("/files/run/log", content="123456789\n" * lines))
    async with Connection(author.url, author.key) as connection:
        source = "store.append('log', 'one more\\n')"
        appends = {size: partial(_start, connection, chat, source, "succeeded") for size, chat in chats.items()}
        ms = await medians(appends, rounds, PACE_SECONDS)
    return ratio("A run that appends to 10 MB, against 1 KB", ms["10 MB"], ms["1 KB"], at_most=1.5)


def _waiting(deployment: Deployment, author: Author, runs: int) -> list[Result]:
    def footprint() -> tuple[int, int]:
        time.sleep(1.5)
        sandboxes = psutil.Process(deployment.workers[0].pid).children(recursive=True)
        return len(sandboxes), deployment.redis.info("memory")["used_memory"]

    async def start_some(chat: Chat) -> None:
        async with Connection(chat.url, chat.key) as connection:
            for _ in range(runs // CALLERS):
                await _start(connection, chat, GAME, "waiting")

    async def start_all() -> None:
        await asyncio.gather(*map(start_some, chats))

    chats = [author.chat() for _ in range(CALLERS)]
    processes_before, bytes_before = footprint()
    asyncio.run(start_all())
    processes, stored = footprint()
    waiting = sum(each["status"] == "waiting" for chat in chats for each in chat.all("/runs", "runs"))
    added, basis = processes - processes_before, f"{processes} − {processes_before}"
    return [
        Result(f"Sandbox processes added by {waiting:,} waiting runs", added, "processes", at_most=0, basis=basis),
        Result("Redis memory for each waiting run", (stored - bytes_before) / waiting / 1000, "KB"),
    ]
