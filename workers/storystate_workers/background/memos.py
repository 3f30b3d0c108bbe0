"""Empties the worker's memos now and then, so that what has been deleted does not stay in them."""

import asyncio

from storystate.storage.snapshots.settings import SnapshotSettings
from storystate.storage.state import kept_lists, memos
from storystate_workers.engine.services import Services

LONGEST_KEEP_SECONDS = 300


async def run(_: Services) -> None:
    seconds = min(LONGEST_KEEP_SECONDS, SnapshotSettings.load().erasure_seconds)
    while True:
        await asyncio.sleep(seconds)
        memos.forget_all()
        kept_lists.forget_all()
