"""How far snapshots fall behind while conversations are made as fast as they can be, in a folder and in a bucket."""

import asyncio
import tempfile
import time
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.measuring import Connection, Result, service
from storystate.storage.redis.database import Database
from storystate.storage.snapshots.settings import SnapshotSettings
from storystate.storage.snapshots.status import snapshot_status
from tests.harness.bucket import BucketServer
from tests.harness.clients import MEMORY, STATS

CLIENTS = 16
PROMISED_SECONDS = SnapshotSettings().snapshot_seconds


def run(quick: bool) -> list[Result]:
    seconds = 2 if quick else 40
    in_a_folder = _measure("a folder", seconds, quick)
    with tempfile.TemporaryDirectory() as folder, BucketServer(Path(folder)) as server:
        return [in_a_folder, _measure("a bucket", seconds, quick, **server.new_bucket().settings)]


def _measure(store: str, seconds: float, quick: bool, **settings: Any) -> Result:
    with service(snapshot_seconds=1 if quick else PROMISED_SECONDS, drain_seconds=1, **settings) as (
        deployment,
        author,
    ):
        character = author.character(MEMORY, STATS)
        lag, made = asyncio.run(_flood(deployment.url, deployment.redis_url, author.key, character, seconds))
    basis = f"{made:,} conversations in {seconds} s, from {CLIENTS} clients"
    return Result(f"Longest lag of snapshots in {store}", lag, "s", at_most=PROMISED_SECONDS, basis=basis)


async def _flood(url: str, redis_url: str, key: str, character: str, seconds: float) -> tuple[float, int]:
    """The lag is watched until every conversation is saved."""
    numbers, end = count(), time.monotonic() + seconds

    async def keep_making() -> None:
        async with Connection(url, key) as connection:
            while time.monotonic() < end:
                await connection.send("PUT", f"/v1/conversations/c{next(numbers)}", {"character": character})

    database, longest = Database(redis_url), 0.0
    making = asyncio.gather(*(keep_making() for _ in range(CLIENTS)))
    try:
        while (status := await snapshot_status(database)).pending or not making.done():
            assert not status.failure, status.failure
            longest = max(longest, status.lag_seconds)
            await asyncio.sleep(0.2)
        await making
    finally:
        await database.close()
    return longest, next(numbers)
