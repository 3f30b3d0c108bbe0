"""Conversations that are made faster than they are saved."""

import asyncio
import sys

import pytest

from storystate.storage.snapshots import newcomers
from storystate.storage.snapshots.newcomers import SMALLEST_BATCH, Newcomers
from tests.harness.clients import Operator
from tests.harness.processes import Deployment, Process, environment, wait_until


async def crowded():
    crowd = Newcomers(snapshot_seconds=1)
    for number in range(SMALLEST_BATCH):
        await crowd.admit("flooding", f"root {number}")
    return crowd


def test_only_the_tenant_that_is_a_batch_ahead_waits_for_it(monkeypatch):
    monkeypatch.setattr(newcomers, "LONGEST_WAIT_SECONDS", 600)

    async def scenario():
        crowd = await crowded()
        flooding, neighbour = (asyncio.create_task(crowd.admit(name, name)) for name in ("flooding", "neighbour"))
        await asyncio.wait_for(neighbour, 60)
        assert not flooding.done()
        assert len(await crowd.next_batch()) == SMALLEST_BATCH + 1
        await asyncio.wait_for(flooding, 60)

    asyncio.run(scenario())


def test_a_store_that_hangs_stops_nobody(monkeypatch):
    monkeypatch.setattr(newcomers, "LONGEST_WAIT_SECONDS", 0.01)

    async def scenario():
        crowd = await crowded()
        await asyncio.wait_for(crowd.admit("flooding", "last"), 60)
        assert (await crowd.next_batch())[-1] == "last"

    asyncio.run(scenario())


def test_a_trickle_fills_no_batch():
    async def scenario():
        crowd = Newcomers(snapshot_seconds=1)
        for number in range(2 * SMALLEST_BATCH):
            await crowd.admit("steady", f"root {number}")
            crowd.forget_trickle()
        crowd.end_batch()
        assert await crowd.next_batch() == []

    asyncio.run(scenario())


@pytest.mark.long
def test_a_flood_is_saved_ahead_of_its_time(tmp_path):
    folder = tmp_path / "data" / "snapshots"
    with Deployment(tmp_path, workers=0, snapshot_seconds=86_400) as deployment:
        # A batch that a test can fill, long before any round is due.
        start = "from storystate.storage.snapshots import newcomers; newcomers.BATCH_PER_SECOND = 0; "
        start += "from storystate_workers.__main__ import main; main()"
        worker = Process([sys.executable, "-c", start], tmp_path / "worker.log", environment(**deployment.settings))
        deployment.workers.append(worker)
        wait_until((folder / "origin.json").exists, "the worker's first round")
        deployment.wait_until_ready()
        author = Operator(deployment.url).tenant(requests_per_second=1_000_000)
        character = author.character()
        for _ in range(SMALLEST_BATCH + 20):
            author.conversation(character)
        # The last of a batch may not have been committed when the batch was taken.
        wait_until(
            lambda: len(list(folder.glob("stories/*/conversations/*/manifest.json"))) >= SMALLEST_BATCH - 1, "the batch"
        )
