"""The product's own code, run in the test's process on a deployment's Redis."""

import asyncio
from contextlib import asynccontextmanager

from storystate.settings import Settings
from storystate.storage.redis.database import Database
from storystate.storage.tenancy import tenants
from storystate_workers.engine.services import Services
from tests.harness.processes import PATIENCE


class CountingDatabase(Database):
    scripts_run = 0

    def run(self, *arguments):
        self.scripts_run += 1
        return super().run(*arguments)


def with_database(url, work, kind=Database, **options):
    """What `work(database)` gives."""

    async def run():
        database = kind(url, **options)
        try:
            return await work(database)
        finally:
            await database.close()

    return asyncio.run(run())


def as_tenant(deployment, author, work):
    """What `work(database, caller)` gives."""

    async def run(database):
        return await work(database, await caller_of(database, author))

    return with_database(deployment.redis_url, run)


def as_worker(deployment, author, work):
    """What `work(services, caller)` gives."""

    async def run():
        async with services_of(deployment) as services:
            return await work(services, await caller_of(services.database, author))

    return asyncio.run(run())


@asynccontextmanager
async def services_of(deployment):
    async with asyncio.timeout(PATIENCE), Services(Settings(redis_url=deployment.redis_url)) as services:
        yield services


async def caller_of(database, author):
    return (await tenants.get(database, author.tenant)).caller()


async def until(condition):
    """As `wait_until`, while the event loop goes on."""
    async with asyncio.timeout(PATIENCE):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)
