import asyncio
import threading

import pytest

from storystate.fairness.threads import THREADS, THREADS_FOR_A_TENANT, TenantThreads
from storystate.fairness.time_slices import in_slices
from tests.harness.inside import until
from tests.harness.processes import PATIENCE


def test_a_tenant_with_more_work_than_there_are_threads_leaves_some_to_another():
    release, asked, begun = threading.Event(), [], []

    def block(number):
        begun.append(number)
        release.wait(PATIENCE)
        return number

    async def hog(number):
        asked.append(number)
        return await asyncio.to_thread(block, number)

    async def scenario():
        asyncio.get_running_loop().set_default_executor(TenantThreads())
        hogs = asyncio.gather(*(in_slices("hog", hog(n)) for n in range(2 * THREADS)))
        await until(lambda: len(asked) == 2 * THREADS and len(begun) >= THREADS_FOR_A_TENANT)
        with pytest.raises(ZeroDivisionError):
            await in_slices("neighbour", asyncio.to_thread(divmod, 1, 0))
        assert len(begun) == THREADS_FOR_A_TENANT
        release.set()
        assert await hogs == list(range(2 * THREADS))

    asyncio.run(scenario())


def test_a_tenant_gets_its_threads_back_and_none_is_spent_on_work_that_was_given_up():
    release, done = threading.Event(), []

    async def scenario():
        with TenantThreads() as threads:
            busy = [threads.submit(release.wait, PATIENCE) for _ in range(THREADS_FOR_A_TENANT)]
            assert threads.submit(done.append, "given up").cancel()
            release.set()
            assert all(each.result() for each in busy)
        assert (done, threads._serving) == ([], {})

    asyncio.run(in_slices("tenant", scenario()))
