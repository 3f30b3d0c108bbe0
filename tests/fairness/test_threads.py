import asyncio
import threading

import pytest

from storystate.fairness.threads import THREADS, THREADS_FOR_A_TENANT, TenantThreads
from storystate.fairness.time_slices import in_slices


def test_a_tenant_with_more_work_than_there_are_threads_leaves_some_to_another():
    release, begun = threading.Event(), []

    def block(number):
        begun.append(number)
        release.wait(30)
        return number

    async def scenario():
        asyncio.get_running_loop().set_default_executor(TenantThreads())
        hogs = asyncio.gather(*(in_slices("hog", asyncio.to_thread(block, n)) for n in range(2 * THREADS)))
        await asyncio.sleep(0.1)
        with pytest.raises(ZeroDivisionError):
            await in_slices("neighbour", asyncio.to_thread(divmod, 1, 0))
        assert len(begun) <= THREADS_FOR_A_TENANT
        release.set()
        assert await hogs == list(range(2 * THREADS))

    asyncio.run(scenario())
