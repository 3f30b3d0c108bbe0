"""Drops the usage that is older than any report goes back."""

import asyncio

from storystate.loops import outlasting
from storystate.storage.tenancy import usage
from storystate_workers.engine.services import Services

LOOK_SECONDS = 600


async def run(services: Services) -> None:
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        with outlasting("old usage"):
            await usage.drop_old(services.database)
