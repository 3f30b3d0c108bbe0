import asyncio
import gc

from storystate.fairness import large_jobs
from storystate.fairness.garbage import NEVER, hold_off_collections
from storystate.fairness.time_slices import in_slices
from tests.harness.processes import PATIENCE


def job(tenant, work):
    return in_slices(tenant, large_jobs.as_one_job(work))


def ends_within_a_large_job(tenant):
    """Whether a large job of this tenant ends while one of the tenant `first` waits for it."""

    async def first():
        await large_jobs.take_turn()
        second = asyncio.create_task(job(tenant, large_jobs.take_turn))
        await asyncio.wait([second], timeout=PATIENCE)
        return second.done()

    return asyncio.run(job("first", first))


def test_a_tenants_large_job_waits_for_no_other_tenants(monkeypatch):
    monkeypatch.setattr(large_jobs, "TURN_SECONDS", 2 * PATIENCE)
    assert ends_within_a_large_job("second")


def test_a_job_that_waits_for_the_next_loses_its_turn(monkeypatch):
    monkeypatch.setattr(large_jobs, "TURN_SECONDS", 0.01)
    assert ends_within_a_large_job("first")


def test_full_collections_are_held_off_only_during_a_jobs_own_turn():
    hold_off_collections(False)
    usual = gc.get_threshold()

    async def work():
        await asyncio.create_task(large_jobs.take_turn())
        after_its_task = gc.get_threshold()
        await large_jobs.take_turn()
        return after_its_task, gc.get_threshold()[2]

    assert asyncio.run(job("tenant", work)) == (usual, NEVER)
    assert gc.get_threshold() == usual
