import asyncio
import json
import time
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest

from storystate.errors import Throttled, Unavailable
from storystate_workers.sandboxes import launcher
from storystate_workers.sandboxes.hooks import Invocation, Outcome, Script
from storystate_workers.sandboxes.languages import languages
from storystate_workers.sandboxes.limits import MAX_NESTING, Killed, Limits
from storystate_workers.sandboxes.pool import FEW, Sandboxes, no_host_calls
from tests.harness.inside import until

ASK_HOST = "return studio.callModel('?'):await()"
SPIN = "studio.log('spinning') while true do end"


async def lua(sandboxes, body, tenant="a", host=no_host_calls, **limits):
    request = Invocation(script=Script("a.lua", f"function hook(store, studio) {body} end"), hook="hook")
    outcome = await sandboxes.call(
        languages()["lua"].engine, request, Outcome, tenant=tenant, limits=Limits(**limits), host=host
    )
    assert outcome.fault is None
    return outcome.value


@pytest.fixture
def processes():
    """The processes started since the test began, each engine's parent before its children."""
    before = psutil.Process().children()
    return lambda: [
        process
        for parent in psutil.Process().children()
        if parent not in before
        for process in (parent, *parent.children())
    ]


def test_a_tenant_spinning_in_every_slot_it_may_use_does_not_starve_another(run):
    async def scenario():
        spinning = []

        async def note(name, arguments):
            spinning.append(name)
            return b"null"

        async with Sandboxes(slots=4) as pool:
            hogs = [
                asyncio.create_task(lua(pool, SPIN, "hog", note, cpu_seconds=60, concurrent=100)) for _ in range(10)
            ]
            await until(lambda: len(spinning) == 3)
            assert await lua(pool, "return 1", "neighbour") == b"1"
            assert len(spinning) == 3
            for hog in hogs:
                hog.cancel()
            await asyncio.wait(hogs)

    run(scenario())


def test_a_tenant_with_many_busy_sandboxes_leaves_the_spares_and_the_processor_to_others(run, processes):
    async def scenario():
        entered, release = [], asyncio.Event()

        async def hold(name, arguments):
            entered.append(name)
            await release.wait()
            return b"1"

        async with Sandboxes(spares=FEW + 1) as pool:
            await lua(pool, "return 1")
            used = processes()[1:]
            await until(lambda: len(processes()) == 2 + FEW and not any(each.is_running() for each in used))
            parent = processes()[0]
            calls = [asyncio.create_task(lua(pool, ASK_HOST, "hog", hold)) for _ in range(FEW + 4)]
            await until(lambda: sum(child.nice() > parent.nice() for child in parent.children()) == 4)
            before = set(parent.children())
            calls.append(asyncio.create_task(lua(pool, ASK_HOST, "neighbour", hold)))
            await until(lambda: len(entered) == len(calls))
            assert set(parent.children()) == before
            assert sum(child.nice() == parent.nice() for child in before) == FEW + 1
            release.set()
            await asyncio.gather(*calls)

    run(scenario())


def test_python_is_held_to_its_memory_by_a_kernel_that_ignores_the_data_limit(run, monkeypatch):
    monkeypatch.setattr(launcher, "PARENT", [str(Path(__file__).with_name("without_data_limit.py"))])

    async def take(pool, megabytes):
        source = f"def hook(): return len([bytearray(1 << 20) for _ in range({megabytes})])"
        request = Invocation(script=Script("a.py", source), hook="hook", code_cpu_seconds=30)
        limits = Limits(memory_bytes=64 << 20, cpu_seconds=30)
        return (await pool.call(languages()["python"].engine, request, Outcome, tenant="a", limits=limits)).value

    async def scenario():
        async with Sandboxes() as pool:
            assert await take(pool, 56) == b"56"
            with pytest.raises(Killed, match="more than 64 MiB of memory"):
                await take(pool, 72)

    run(scenario())


def test_no_two_python_sandboxes_draw_the_same_secrets(run, sandboxes):
    source = "import os, random, uuid\ndef hook(): return [os.urandom(8).hex(), str(uuid.uuid4()), random.random()]"

    async def draw():
        request = Invocation(script=Script("a.py", source), hook="hook")
        outcome = await sandboxes.call(languages()["python"].engine, request, Outcome, tenant="a", limits=Limits())
        return json.loads(outcome.value)

    assert len({value for _ in range(4) for value in run(draw())}) == 12


def test_a_tenant_past_its_cap_waits_and_is_then_told_of_the_cap(run, sandboxes):
    async def scenario():
        entered, release = asyncio.Event(), asyncio.Event()

        async def hold(name, arguments):
            entered.set()
            await release.wait()
            return b"1"

        first = asyncio.create_task(lua(sandboxes, ASK_HOST, host=hold, concurrent=1))
        await entered.wait()
        patient = asyncio.create_task(lua(sandboxes, "return 2", concurrent=1))
        with pytest.raises(Throttled, match="may use 1 at once"):
            await lua(sandboxes, "return 3", concurrent=1, wall_seconds=0.1)
        release.set()
        assert await asyncio.gather(first, patient) == [b"1", b"2"]

    run(scenario())


def test_a_host_call_that_needs_a_sandbox_borrows_its_callers_slot(run):
    holders = []

    @asynccontextmanager
    async def shared_slot(tenant, limits):
        holders.append(tenant)
        yield

    async def scenario():
        async with Sandboxes(slots=1, shared_slot=shared_slot) as pool:

            async def nested(name, arguments):
                return await lua(pool, "return 7", concurrent=1)

            return await lua(pool, ASK_HOST, host=nested, concurrent=1)

    assert run(scenario()) == b"7"
    assert holders == ["a"]


def test_nesting_is_bounded(run, sandboxes):
    waiting = []

    async def again(name, arguments):
        waiting.append(name)
        return await lua(sandboxes, ASK_HOST, host=again)

    with pytest.raises(Killed, match=f"more than {MAX_NESTING} deep"):
        run(lua(sandboxes, ASK_HOST, host=again))
    assert len(waiting) == MAX_NESTING


def test_the_deadline_covers_host_calls(run, sandboxes):
    async def never(name, arguments):
        await asyncio.Event().wait()

    with pytest.raises(Killed, match=r"longer than 0\.2 s"):
        run(lua(sandboxes, ASK_HOST, host=never, wall_seconds=0.2))


def test_the_workers_own_effort_on_host_calls_is_limited_but_its_waiting_is_not(run, sandboxes):
    async def toil(name, arguments):
        await asyncio.sleep(0)
        end = time.thread_time() + 0.06
        while time.thread_time() < end:
            pass
        return b"1"

    async def wait_for_toil(name, arguments):
        return await asyncio.create_task(toil(name, arguments))

    thrice = "for _ = 1, 3 do studio.callModel('?'):await() end return 1"
    assert run(lua(sandboxes, thrice, host=wait_for_toil, host_cpu_seconds=0.1)) == b"1"
    with pytest.raises(Killed, match="of the worker's time"):
        run(lua(sandboxes, thrice, host=toil, host_cpu_seconds=0.1))


def test_host_calls_are_limited_in_number_and_a_message_in_size(run, sandboxes):
    assert run(lua(sandboxes, "for _ = 1, 5 do studio.log('x') end return 1", host_calls=5)) == b"1"
    with pytest.raises(Killed, match="more than 5 host calls"):
        run(lua(sandboxes, "for _ = 1, 6 do studio.log('x') end", host_calls=5))
    with pytest.raises(Killed, match="more than 1 MiB at once"):
        run(lua(sandboxes, "return ('x'):rep(1 << 20)", message_bytes=1 << 20))


def test_what_host_calls_send_is_limited_in_all(run, sandboxes):
    with pytest.raises(Killed, match="sent more than 1 MiB"):
        run(lua(sandboxes, "for _ = 1, 20 do studio.log(('x'):rep(100000)) end", host_call_bytes=1 << 20))


def test_idle_processes_are_bounded_and_end_with_the_pool(run, processes):
    async def scenario():
        async with Sandboxes(spares=2) as pool:
            assert processes() == []
            await asyncio.gather(*(lua(pool, "return 1", f"tenant {number}") for number in range(30)))
            with pytest.raises(Killed, match="CPU time"):
                await lua(pool, "while true do end", cpu_seconds=0.05)
            await until(lambda: len(processes()) == 3)
            return processes()

    assert not any(process.is_running() for process in run(scenario()))


def test_a_killed_parent_takes_its_children_and_is_replaced(run, processes):
    async def scenario():
        async with Sandboxes() as pool:

            async def kill_parent(name, arguments):
                processes()[0].kill()
                return b"null"

            with pytest.raises(Unavailable, match="engine has stopped"):
                await lua(pool, SPIN, host=kill_parent, cpu_seconds=60)
            return await lua(pool, "return 1")

    assert run(scenario()) == b"1"
