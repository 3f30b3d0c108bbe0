"""Built-in tool calls: beside a bare handler, under load, and as stores and histories grow."""

import asyncio
import statistics
import time
from functools import partial

import psutil
import uvloop

from benchmarks.facts import bare_handler, numbers, with_facts, write
from benchmarks.measuring import Action, Connection, Result, call_of, medians, ratio, service, timed
from tests.harness.clients import STATS, Author, Chat
from tests.harness.processes import Deployment
from tests.harness.snapshots import command
from tests.harness.stored import memory_of

CONVERSATIONS = 32
PASSES = 3
# Small enough that 100 facts fill it too, so that both sizes produce the same amount of text.
BUDGET = 2000


def run(quick: bool) -> list[Result]:
    with service() as (deployment, author), bare_handler(deployment) as bare_url:
        results = idle_memory(deployment)
        results += uvloop.run(beside_bare(author, bare_url, rounds=30 if quick else 1000))
        results += uvloop.run(under_load(author, bare_url, seconds=0.3 if quick else 2))
        results += uvloop.run(as_it_grows(author, 300 if quick else 10_000, rounds=30 if quick else 500))
    return [*results, memory_per_turn(200 if quick else 5000)]


def idle_memory(deployment: Deployment) -> list[Result]:
    tiers = {"API": deployment.apis[0], "worker": deployment.workers[0]}
    return [
        Result(f"Idle memory of the {name}", psutil.Process(process.pid).memory_info().rss / 1e6, "MB", at_most=150)
        for name, process in tiers.items()
    ]


async def beside_bare(author: Author, bare_url: str, rounds: int) -> list[Result]:
    small, large = (f"{with_facts(author, count).prefix}/tool-calls" for count in (100, 10_000))
    async with Connection(author.url, author.key) as ours, Connection(bare_url) as bare:
        ms = await medians(
            {
                "bare": partial(write, bare, "/"),
                "small": partial(write, ours, small),
                "large": partial(write, ours, large),
                "batch": partial(write, ours, small, 8),
            },
            rounds,
        )
    return [
        ratio("Tool call at 100 memories, against the bare handler", ms["small"], ms["bare"], at_most=3.5),
        ratio("Tool call at 10,000 memories, against the bare handler", ms["large"], ms["bare"], at_most=3.5),
        ratio("A batch of 8 calls, against one", ms["batch"], ms["small"], at_most=1.5),
    ]


async def under_load(author: Author, bare_url: str, seconds: float) -> list[Result]:
    paths = [f"{with_facts(author, 100).prefix}/tool-calls" for _ in range(CONVERSATIONS)]
    ours: list[float] = []
    bare: list[float] = []
    sides = ((ours, author.url, paths), (bare, bare_url, ["/"] * CONVERSATIONS))
    for _, url, targets in sides:
        await saturate(url, author.key, targets, seconds / 2)
    for samples, url, targets in sides * PASSES:
        samples += await saturate(url, author.key, targets, seconds)
    rates = f"{len(ours) / seconds / PASSES:,.0f} / {len(bare) / seconds / PASSES:,.0f} a second"
    percentiles = statistics.quantiles(ours, n=100)
    return [
        Result(
            "Throughput over 32 conversations, against the bare handler",
            100 * len(ours) / len(bare),
            "%",
            at_least=30,
            basis=rates,
        ),
        ratio("Its 99th percentile, against its median", percentiles[98], percentiles[49], at_most=5),
    ]


async def saturate(url: str, key: str, paths: list[str], seconds: float) -> list[float]:
    samples, end = [], time.monotonic() + seconds

    async def client(path: str) -> None:
        async with Connection(url, key) as connection:
            while time.monotonic() < end:
                samples.append(await timed(partial(write, connection, path)))

    await asyncio.gather(*map(client, paths))
    return samples


async def as_it_grows(author: Author, size: int, rounds: int) -> list[Result]:
    async with Connection(author.url, author.key) as connection:
        actions = {}
        for count in (100, size):
            chat = with_facts(author, count)
            await play_turns(connection, chat, count)
            for name, action in reply_steps(connection, chat, parent=f"turn-{count - 1}").items():
                actions[f"{name} {count}"] = action
        ms = await medians(actions, rounds)
    return [
        ratio(f"{name} at {size:,} facts and turns, against 100", ms[f"{name} {size}"], ms[f"{name} 100"], at_most=1.5)
        for name in ("Tool call", "Swipe", "Budgeted preload")
    ]


def reply_steps(connection: Connection, chat: Chat, parent: str) -> dict[str, Action]:
    path = f"{chat.prefix}/tool-calls"
    return {
        "Swipe": lambda: write(connection, path, turn=f"swipe-{next(numbers)}", parent=parent),
        "Tool call": partial(write, connection, path),
        "Budgeted preload": partial(connection.send, "POST", f"{chat.prefix}/preload", {"budget": BUDGET}),
    }


async def play_turns(connection: Connection, chat: Chat, count: int) -> None:
    calls = [call_of("delta_stat", name="HP", delta=-1, reason="a graze")]
    for number in range(count):
        await connection.send("POST", f"{chat.prefix}/tool-calls", {"turn": f"turn-{number}", "tool_calls": calls})


def memory_per_turn(turns: int) -> Result:
    async def play(chat: Chat) -> None:
        async with Connection(chat.url, chat.key) as connection:
            await play_turns(connection, chat, turns)

    with service() as (deployment, author):
        redis = deployment.redis

        def stored() -> int:
            """Everything but the kept replies, which expire, and the list of changes, which a snapshot clears."""
            command(deployment, "snapshot")
            lasting = [key for key in redis.scan_iter(count=1000) if redis.ttl(key) == -1]
            return memory_of(redis, lasting)

        chat = author.chat(STATS)
        before = stored()
        uvloop.run(play(chat))
        size = (stored() - before) / turns
    return Result("Redis memory per turn with one stat change", size, "bytes", at_most=1000, basis=f"{turns:,} turns")
