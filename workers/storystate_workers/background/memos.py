"""Empties the worker's memos now and then, so that what has been deleted does not stay in them."""

import asyncio

from storystate.storage.snapshots.settings import SnapshotSettings
from storystate.storage.state.cells import forget_memos
from storystate.storage.state.kept_lists import forget_lists
from storystate_workers.engine.services import Services

LONGEST_KEEP_SECONDS = 300


async def run(_: Services) -> None:
    seconds = min(LONGEST_KEEP_SECONDS, SnapshotSettings.load().erasure_seconds)
    while True:
        await asyncio.sleep(seconds)
        forget_memos()
        forget_lists()
