"""Drops the search indexes of conversations that were deleted, or that nobody searches any more."""

import asyncio
from contextlib import suppress

from storystate.errors import Unavailable
from storystate_workers.engine.history.indexes import indexes
from storystate_workers.engine.history.table_terms import tables
from storystate_workers.engine.services import Services


async def run(services: Services) -> None:
    kept = await services.shared(indexes)
    while True:
        await asyncio.sleep(kept.settings.search_sweep_seconds)
        (await services.shared(tables)).sweep()
        with suppress(Unavailable):
            await kept.sweep()
