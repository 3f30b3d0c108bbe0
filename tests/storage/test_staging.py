"""A staged write must leave what a plain one would: all of it or none."""

import secrets

import pytest

from storystate.errors import Unavailable
from storystate.storage.keys import Namespace
from storystate.storage.redis import spanning, staged_copy, staging
from storystate.storage.redis.staging import StagingTransaction
from storystate.storage.redis.transaction import Stale
from tests.harness.cluster import RedisCluster
from tests.harness.inside import with_database
from tests.harness.partitioned import PartitionedRedis


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(staging, "LIGHT_WEIGHT", 0)
    monkeypatch.setattr(staged_copy, "ENTRIES_AT_ONCE", 50)
    monkeypatch.setattr(staged_copy, "FEW_FIELDS", 100)
    monkeypatch.setattr(staged_copy, "PIECE_WEIGHT", 5000)
    monkeypatch.setattr(staged_copy, "PLAIN_FROM_BYTES", 10_000)


def entries(numbers, value):
    return {b"%d" % number: value for number in numbers}


class Owner:
    def __init__(self, url, redis, stored):
        self.url, self.redis, self.namespace = url, redis, Namespace(secrets.token_hex(8))
        self.keys = self.namespace.conversation("tale")
        self.values, self.order = self.keys.state.values, self.keys.state.order
        redis.hset(self.keys.root, "version", "1")
        if stored:
            redis.hset(self.values, mapping=stored)
            redis.zadd(self.order, dict.fromkeys(stored, 0))

    def write(self, deleted, added, before_commit=lambda: None):
        with_database(self.url, lambda database: self._write(database, deleted, added, before_commit))

    def stored(self):
        values = self.redis.hgetall(self.values)
        assert self.redis.zrange(self.order, 0, -1) == sorted(values)
        return values

    def copies(self):
        return self.redis.keys(f"{self.keys.root}:*:staged:*")

    async def _write(self, database, deleted, added, before_commit):
        async with StagingTransaction(database, self.namespace.name) as transaction:
            transaction.require(self.keys.root, "version", "1")
            transaction.add_many("HDEL", self.values, [field.decode() for field in deleted])
            transaction.add_many("HSET", self.values, [part for entry in added.items() for part in entry])
            transaction.add_many("ZREM", self.order, list(deleted))
            transaction.add_many("ZADD", self.order, [part for field in added for part in (0, field)])
            await transaction.stage()
            before_commit()
            await self._commit(database, transaction)

    async def _commit(self, database, transaction):
        await transaction.commit(database)


@pytest.fixture
def owner_of(deployment):
    owners = []
    yield lambda stored: owners.append(Owner(deployment.redis_url, deployment.redis, stored)) or owners[-1]
    for owner in owners:
        for key in deployment.redis.keys(f"{owner.keys.root}*"):
            deployment.redis.unlink(key)


@pytest.mark.parametrize(
    ("stored", "deleted", "added"),
    [
        ({}, [], entries(range(300), b"new")),
        (entries(range(300), b"old"), entries(range(100), b""), entries(range(200, 400), b"new")),
        (entries(range(4), b"o" * 20_000), [b"1"], entries(range(3, 200), b"new") | {b"long": b"n" * 30_000}),
        (entries(range(300), b"old"), entries(range(300), b""), {}),
    ],
    ids=["new", "many fields", "long values", "emptied"],
)
def test_nothing_shows_before_the_commit_and_all_of_it_stays_after(owner_of, stored, deleted, added):
    owner = owner_of(stored)

    def look():
        assert owner.stored() == stored
        # So a crash leaves nothing for good.
        assert {owner.redis.pttl(key) > 0 for key in owner.copies()} == {True}

    owner.write(deleted, added, look)
    assert owner.stored() == {field: value for field, value in stored.items() if field not in deleted} | added
    assert max(owner.redis.pttl(key) for key in (owner.values, owner.order)) < 0
    assert owner.copies() == []


@pytest.mark.parametrize("mishap", ["the copy is evicted", "a failover loses a step", "another writes"])
def test_a_copy_that_may_lack_something_is_never_swapped_in(owner_of, mishap):
    owner = owner_of(stored := entries(range(300), b"old"))

    def befall():
        copy, progress = sorted(owner.redis.keys(f"{owner.values}:staged:*"))
        if mishap == "the copy is evicted":
            owner.redis.unlink(copy)
        elif mishap == "a failover loses a step":
            owner.redis.hincrby(progress, "steps", -1)
        else:
            owner.redis.hset(owner.keys.root, "version", "2")

    with pytest.raises(Stale):
        owner.write([], entries(range(200, 400), b"new"), befall)
    assert (owner.stored(), owner.copies()) == (stored, [])


def test_a_copy_that_is_evicted_between_two_steps_is_not_begun_again_in_silence(owner_of):
    owner = owner_of(entries(range(300), b"old"))

    async def scenario(database):
        copy = staged_copy.StagedCopy(database, owner.values)
        await copy.begin([])
        owner.redis.unlink(min(owner.copies()))
        await copy.write(("HSET", owner.values, "field", b"new"))

    with pytest.raises(Stale):
        with_database(owner.url, scenario)


class OwnerElsewhere(Owner):
    """Its writes are decided in another partition, as those to a user's shared store are."""

    async def _commit(self, database, transaction):
        home = (database.at(self.keys.root).number + 1) % len(database.partitions)
        await transaction.commit_by(database, spanning.transact, home)


@pytest.mark.long
def test_a_copy_waits_for_as_long_as_it_takes_to_finish_a_commit_that_spans_partitions(tmp_path, monkeypatch):
    async def lose_connection(*_):
        raise Unavailable("The connection broke.", "unknown")

    async def repair(database):
        for partition in database.partitions:
            await spanning.repair(database, partition, 0)

    with RedisCluster(tmp_path, replicas=0) as cluster, PartitionedRedis(cluster.url) as redis:
        owner = OwnerElsewhere(cluster.url, redis, stored := entries(range(300), b"old"))
        with monkeypatch.context() as patch:
            patch.setattr(spanning, "_finish", lose_connection)
            with pytest.raises(Unavailable):
                owner.write([], added := entries(range(200, 400), b"new"))
        assert [redis.pttl(key) for key in owner.copies() if not key.endswith(b"progress")] == [-1, -1]
        with_database(cluster.url, repair)
        assert owner.stored() == stored | added
