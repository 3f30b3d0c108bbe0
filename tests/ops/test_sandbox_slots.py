import asyncio
import random
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from storystate.storage.keys import sandbox_line
from storystate.storage.queue.sandbox_slots import SandboxSlots
from storystate.storage.redis.database import Database
from tests.harness.clients import unique
from tests.harness.inside import CountingDatabase
from tests.harness.processes import PATIENCE

HOLD_FOR_EVER = """
import asyncio, sys
from storystate.storage.queue import sandbox_slots
from storystate.storage.redis.database import Database

async def main(url, tenant):
    sandbox_slots.LEASE_SECONDS, sandbox_slots.RENEW_SECONDS = 1, 0.1
    slots = sandbox_slots.SandboxSlots(Database(url))
    async with slots.running(), slots.hold(tenant, 1):
        print(flush=True)
        await asyncio.sleep(600)

asyncio.run(main(*sys.argv[1:]))
"""


@asynccontextmanager
async def workers(database, count):
    async with asyncio.timeout(PATIENCE), AsyncExitStack() as stack:
        stack.push_async_callback(database.close)
        started = [SandboxSlots(database) for _ in range(count)]
        for slots in started:
            await stack.enter_async_context(slots.running())
        yield started


@pytest.mark.parametrize("cap", [1, 3])
def test_workers_never_pass_the_cap_together_and_leave_nothing_behind(replicas, cap):
    tenant, inside, most, chance = unique("tenant"), set(), set(), random.Random(cap)

    async def use(slots):
        for _ in range(10):
            async with slots.hold(tenant, cap):
                inside.add(asyncio.current_task())
                most.add(len(inside))
                await asyncio.sleep(chance.random() / 200)
                inside.remove(asyncio.current_task())

    async def run():
        async with workers(Database(replicas.redis_url), 3) as started:
            await asyncio.gather(*map(use, started * cap))

    asyncio.run(run())
    assert max(most) == cap
    assert replicas.redis.keys(f"{sandbox_line(tenant)}*") == []


def test_a_busy_worker_keeps_its_slot_without_asking_until_another_wants_it(replicas):
    tenant, database = unique("tenant"), CountingDatabase(replicas.redis_url)

    async def use(slots, times):
        for _ in range(times):
            async with slots.hold(tenant, 1):
                await asyncio.sleep(0)

    async def run():
        async with workers(database, 2) as (busy, other):
            await use(busy, 200)
            assert database.scripts_run < 10
            endless = asyncio.create_task(use(busy, 10**12))
            await use(other, 3)
            endless.cancel()

    asyncio.run(run())


def test_the_slot_of_a_killed_worker_comes_free(replicas):
    tenant = unique("tenant")

    async def run():
        command = [sys.executable, "-c", HOLD_FOR_EVER, replicas.redis_url, tenant]
        holder = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        try:
            assert await holder.stdout.readline() == b"\n"
        finally:
            holder.kill()
            await holder.communicate()
        async with workers(Database(replicas.redis_url), 1) as (slots,), slots.hold(tenant, 1):
            return replicas.redis.zcard(sandbox_line(tenant))

    assert asyncio.run(run()) == 1
