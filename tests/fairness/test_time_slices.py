"""The clock is the tests' own, so a step costs what they say."""

import asyncio

import pytest
import uvloop

from storystate.fairness import time_slices
from storystate.fairness.time_slices import SLICE_SECONDS, in_slices


class Stage:
    def __init__(self):
        self.now, self.steps = 0.0, []

    async def job(self, name, slices=1.01, steps=1):
        for _ in range(steps):
            self.now += slices * SLICE_SECONDS
            self.steps.append(name)
            await asyncio.sleep(0)
        return name

    def start(self, tenant, *job):
        return asyncio.create_task(in_slices(tenant, self.job(*job)))


@pytest.fixture
def stage(monkeypatch):
    stage = Stage()
    monkeypatch.setattr(time_slices, "perf_counter", lambda: stage.now)
    return stage


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run(request):
    return request.param


def test_each_step_waits_for_one_of_another_tenants_however_many_are_ready(stage, run):
    async def scenario():
        return await asyncio.gather(*(stage.start("hog", n) for n in range(60)), stage.start("other", "me", 0.1, 3))

    assert run(scenario()) == [*range(60), "me"]
    assert len(stage.steps) - stage.steps[::-1].index("me") <= 6
    assert [step for step in stage.steps if step != "me"] == list(range(60))


def test_tenants_get_equal_time_whatever_their_number_of_jobs(stage, run):
    async def scenario():
        many = [stage.start("many", "many", 0.26, 10) for _ in range(50)]
        await asyncio.gather(*many, *(stage.start("few", "few", 0.26, 50) for _ in range(10)))

    run(scenario())
    assert 180 <= stage.steps[:400].count("few") <= 220


def test_work_within_the_slice_runs_without_a_pause(stage, run):
    async def at_once():
        return "done"

    async def scenario():
        asyncio.get_running_loop().call_soon(stage.steps.append, "the loop went round")
        return [await in_slices("tenant", at_once()) for _ in range(3)], list(stage.steps)

    assert run(scenario()) == (["done"] * 3, [])


def test_work_that_is_cancelled_in_line_tidies_up_and_holds_nobody_back(stage, run):
    async def tidy():
        try:
            await stage.job("doomed", steps=9)
        finally:
            stage.steps.append("tidied")

    async def scenario():
        doomed = asyncio.create_task(in_slices("tenant", tidy()))
        others = [stage.start("tenant", n) for n in range(5)]
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        doomed.cancel()
        others[3].cancel()
        await asyncio.wait_for(asyncio.wait([doomed, *others]), 10)
        return doomed.cancelled()

    assert run(scenario())
    assert [step for step in stage.steps if step != "tidied"] == ["doomed", 0, 1, 2, 4]
    assert "tidied" in stage.steps
