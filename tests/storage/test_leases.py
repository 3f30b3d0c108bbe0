import asyncio

from storystate.storage import keys
from storystate.storage.redis import leases
from storystate.storage.redis.leases import Lease
from tests.harness.clients import unique
from tests.harness.inside import with_database
from tests.harness.processes import PATIENCE


def test_a_lease_has_one_holder_and_renews_itself_until_that_one_releases_it(deployment, monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0.01)
    key = keys.snapshot_lease(unique("lease"))

    async def scenario(database):
        renewals = asyncio.Queue()
        first, second = Lease(database, key, 600, lambda: renewals.put(None)), Lease(database, key, 600)
        assert [await first.take(), await second.take()] == [True, False]
        await second.release()
        assert not await second.take()
        await database.call("EXPIRE", key, 300)
        async with asyncio.timeout(PATIENCE):
            while await database.call("PTTL", key) <= 300_000:
                await renewals.get()
        await first.release()
        assert await second.take()
        await second.release()

    with_database(deployment.redis_url, scenario)
    assert not deployment.redis.exists(key)
