"""Many mixed calls over many tenants, watching for growth in the API and worker processes."""

import asyncio
import random
import time
from collections.abc import Awaitable
from typing import NamedTuple

import psutil
import uvloop

from benchmarks.measuring import Connection, Result, call_of, service
from tests.harness.clients import MEMORY, RANDOM, STATS, Author, Chat, Operator
from tests.harness.processes import Deployment
from tests.harness.snapshots import command

COUNTER = """--[[
@agent bench.counter
@tool count
@tool-description Add one.
]]
function on_tool_call(name, args, store)
  store.n = (store.n or 0) + 1
  return tostring(store.n)
end
"""
AGENTS = (MEMORY, STATS, RANDOM, "studio.event-tracker", "bench.counter")
# Allocators keep some slack, so memory never stands perfectly still.
MEMORY_TOLERANCE = 1.05
SETTLE_SECONDS = 2
# Readings along the way tell a step from a slope.
STRETCHES = 5


class Footprint(NamedTuple):
    megabytes: float
    descriptors: int
    children: int


def run(quick: bool) -> list[Result]:
    tenants, each, calls = (5, 4, 2000) if quick else (50, 20, 200_000)
    with service() as (deployment, _):
        players = [Player(Operator(deployment.url).tenant(), each, seed) for seed in range(tenants)]
        # The warm-up is long, because the worker's bounded caches take that long to fill.
        uvloop.run(play(players, calls * 2 // 5))
        readings, seconds = [footprints(deployment)], 0.0
        for _ in range(STRETCHES):
            started = time.monotonic()
            uvloop.run(play(players, calls // STRETCHES))
            seconds += time.monotonic() - started
            readings.append(footprints(deployment))
    measure = f"{calls:,} mixed calls, {tenants * each:,} conversations, {tenants} tenants"
    results = [Result(measure, calls / seconds, "a second")]
    for tier in readings[0]:
        results += growth(tier, [reading[tier] for reading in readings])
    return results


def growth(tier: str, readings: list[Footprint]) -> list[Result]:
    sizes, descriptors, children = zip(*readings, strict=True)
    course = ", ".join(f"{size:.1f}" for size in sizes) + " MB"
    return [
        Result(f"{tier}: heap, against warm", sizes[-1] / sizes[0], at_most=MEMORY_TOLERANCE, basis=course),
        *(
            Result(f"{tier}: {what} added", counts[-1] - counts[0], "", at_most=0, basis=", ".join(map(str, counts)))
            for what, counts in (("descriptors", descriptors), ("children", children))
        ),
    ]


def footprints(deployment: Deployment) -> dict[str, Footprint]:
    # A snapshot that is being written holds files open.
    command(deployment, "snapshot")
    tiers = {"API": deployment.apis[0], "worker": deployment.workers[0]}
    time.sleep(SETTLE_SECONDS)
    return {name: footprint_of(psutil.Process(tier.pid)) for name, tier in tiers.items()}


def footprint_of(process: psutil.Process) -> Footprint:
    # Pages of mapped files are left out, since the kernel dropping them would hide growth.
    memory = process.memory_info()
    return Footprint((memory.rss - memory.shared) / 1e6, process.num_fds(), len(process.children(recursive=True)))


class Player:
    """One tenant's traffic."""

    def __init__(self, author: Author, conversations: int, seed: int) -> None:
        character = author.character(*AGENTS, files={"agents/counter.lua": COUNTER})
        self.author, self.dice = author, random.Random(seed)
        self.chats = [author.conversation(character, user=f"user-{n}") for n in range(conversations)]

    async def play(self, calls: int) -> None:
        async with Connection(self.author.url, self.author.key) as connection:
            for _ in range(calls):
                await self.step(connection, self.dice.choice(self.chats))

    def step(self, connection: Connection, chat: Chat) -> Awaitable[bytes]:
        number = self.dice.getrandbits(48)
        swipe = {"turn": f"t{number}", "parent": "start", "tool_calls": [call_of("delta_stat", name="HP", delta=-1)]}
        message = {"turn": f"t{number}", "messages": [{"role": "user", "content": f"Line {number}"}]}
        weighted = [
            (25, lambda: connection.call(chat, "set_memory", key=f"fact {number % 50}", value=str(number))),
            (15, lambda: connection.call(chat, "delta_stat", name="gold", delta=1)),
            (10, lambda: connection.call(chat, "roll_dice", query="2d6")),
            (10, lambda: connection.call(chat, "advance_time", minutes=2)),
            (3, lambda: connection.call(chat, "count")),
            (15, lambda: connection.send("POST", f"{chat.prefix}/preload")),
            (5, lambda: connection.send("POST", f"{chat.prefix}/tool-calls", swipe)),
            (10, lambda: connection.send("POST", f"{chat.prefix}/messages", message)),
            (4, lambda: connection.send("GET", f"{chat.prefix}/stores/{MEMORY}")),
            (3, lambda: connection.send("GET", f"{chat.prefix}/turns")),
        ]
        weights, steps = zip(*weighted, strict=True)
        return self.dice.choices(steps, weights)[0]()


async def play(players: list[Player], calls: int) -> None:
    await asyncio.gather(*(player.play(calls // len(players)) for player in players))
