"""Weighs the tenants whose census is due."""

import asyncio

from storystate.loops import outlasting
from storystate.storage import census
from storystate_workers.engine.services import Services

LOOK_SECONDS = 300


async def run(services: Services) -> None:
    while True:
        with outlasting("census"):
            await census.take_those_due(services.database)
        await asyncio.sleep(LOOK_SECONDS)
