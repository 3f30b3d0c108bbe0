"""Transactions whose keys lie in several partitions. No worker runs here, so nothing is repaired unasked."""

import asyncio

import pytest

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.contracts.usage import Payer
from storystate.errors import NotFound
from storystate.storage import keys, users
from storystate.storage.keys import Namespace
from storystate.storage.redis import spanning
from storystate.storage.redis.database import RedisDown
from storystate.storage.redis.transaction import Stale, Transaction, until_fresh
from storystate.storage.tenancy import usage
from tests.harness.clients import unique

pytestmark = pytest.mark.long


def apart(database, number):
    """Keys in as many partitions."""
    namespace, found = Namespace("ab"), {}
    while len(found) < number:
        root = namespace.conversation(unique("chat")).root
        found[database.at(root)] = root
    return list(found.values())


def adding_to(*roots):
    transaction = Transaction()
    for root in roots:
        transaction.add("HINCRBY", root, "gold", 1)
    return transaction


async def gold(database, *roots):
    return [int(await database.call("HGET", root, "gold") or 0) for root in roots]


async def lose_the_answer(partition, given, spans):
    await spanning.transact(partition, given, spans)
    raise RedisDown("unknown")


async def leave_unfinished(database, transaction, home):
    with pytest.raises(RedisDown):
        await transaction.commit_by(database, lose_the_answer, database.at(home).number)


async def repair_all(database):
    await asyncio.sleep(spanning.ABANDONED_MS / 1000)
    for partition in database.partitions:
        await spanning.repair(database, partition)


async def leftovers(database):
    return [await database.total("EXISTS", key) for key in (keys.PREPARED, keys.COMMITTED)]


@pytest.mark.parametrize("failing", [0, 1, 2])
def test_a_guard_that_fails_in_any_partition_stops_the_writes_in_all(on_cluster, failing):
    async def scenario(database):
        roots = apart(database, 3)
        transaction = adding_to(*roots)
        transaction.require(roots[failing], "version", "another")
        with pytest.raises(Stale):
            await transaction.commit(database)
        return await gold(database, *roots), await leftovers(database)

    assert on_cluster(scenario) == ([0, 0, 0], [0, 0])


def test_rivals_that_move_gold_between_partitions_lose_none(on_cluster):
    @until_fresh
    async def move(database, source, target):
        transaction = Transaction()
        for root, change in ((source, -1), (target, 1)):
            stored = await database.call("HGET", root, "gold")
            transaction.require(root, "gold", stored)
            transaction.add("HSET", root, "gold", int(stored or 0) + change)
        await transaction.commit(database)

    async def scenario(database):
        a, b, c = apart(database, 3)
        moves = [(a, b)] * 6 + [(b, c)] * 4 + [(c, a)] * 3
        await asyncio.gather(*(move(database, *each) for each in moves))
        return await gold(database, a, b, c)

    assert on_cluster(scenario) == [-3, 2, 1]


def test_of_two_that_each_need_the_other_absent_one_commits(on_cluster):
    async def claim(database, own, other):
        transaction = adding_to(own)
        transaction.require_gone(other)
        await transaction.commit(database)

    async def scenario(database):
        totals = []
        for _ in range(10):
            a, b = apart(database, 2)
            await asyncio.gather(claim(database, a, b), claim(database, b, a), return_exceptions=True)
            totals.append(sum(await gold(database, a, b)))
        return totals

    assert on_cluster(scenario) == [1] * 10


@pytest.mark.parametrize("has_committed", [False, True])
def test_what_a_lost_process_left_between_the_phases_is_finished_or_undone(on_cluster, has_committed):
    async def scenario(database):
        roots, late = apart(database, 3), []

        async def lose_the_answer(partition, given, spans):
            late.append(lambda: spanning.transact(partition, given, spans))
            if has_committed:
                await late[0]()
            raise RedisDown("unknown")

        with pytest.raises(RedisDown):
            await adding_to(*roots).commit_by(database, lose_the_answer, database.at(roots[0]).number)
        assert await gold(database, *roots) == [has_committed, 0, 0]
        await asyncio.gather(repair_all(database), repair_all(database))
        if not has_committed:
            assert await late[0](), "a commit that arrives after it was given up must be refused"
        return await gold(database, *roots), await leftovers(database)

    assert on_cluster(scenario) == ([int(has_committed)] * 3, [0, 0])


def test_a_write_that_meets_an_abandoned_lock_clears_it_and_sees_the_outcome(on_cluster):
    async def scenario(database):
        home, other = apart(database, 2)
        await leave_unfinished(database, adding_to(home, other), home)
        outdated = adding_to(other)
        outdated.require(other, "gold", None)
        with pytest.raises(Stale):
            await outdated.commit(database)
        return await gold(database, home, other)

    assert on_cluster(scenario) == [1, 1]


def test_no_script_is_half_applied_while_its_slot_moves_key_by_key(on_cluster, cluster):
    async def scenario(database):
        (root,) = apart(database, 1)
        names, partition = [f"{root}:{number}" for number in range(30)], database.at(root)
        await adding_to(*names).commit(database)
        target = next(node for node in cluster.primaries if node is not cluster.primary_of(partition.slot))
        moving = asyncio.create_task(asyncio.to_thread(cluster.move, partition.slot, target, 1))
        commits = 1
        while not moving.done():
            await adding_to(*names).commit(database)
            commits += 1
        await moving
        assert cluster.primary_of(partition.slot) is target
        return set(await gold(database, *names)), commits

    counts, commits = on_cluster(scenario)
    assert counts == {commits}


@pytest.mark.parametrize(
    ("adding", "removing"), [(("ZADD", 0, "ann"), ("ZREM", "ann")), (("HSET", "ann", 1), ("HDEL", "ann"))]
)
def test_changes_to_one_entry_of_a_list_arrive_in_the_order_of_their_commits(on_cluster, adding, removing):
    def changing(home, index, command):
        transaction = adding_to(home)
        transaction.add(command[0], index, *command[1:])
        return transaction

    async def scenario(database):
        home, index = apart(database, 2)
        await leave_unfinished(database, changing(home, index, adding), home)
        await changing(home, index, removing).commit(database)
        await repair_all(database)
        return await database.call("EXISTS", index)

    assert on_cluster(scenario) == 0


def test_a_charge_that_is_between_its_phases_does_not_bring_an_erased_users_tally_back(on_cluster):
    async def scenario(database):
        namespace = Namespace("ab")
        tally = namespace.tally("user", "ann")
        home = next(root for root in apart(database, 2) if database.at(root) is not database.at(tally))
        charging = adding_to(home)
        charging.add("HSET", tally, "record", "ann")
        await leave_unfinished(database, charging, home)
        await usage.erase_user(database, namespace, "ann")
        await repair_all(database)
        return await database.call("EXISTS", tally)

    assert on_cluster(scenario) == 0


@pytest.mark.parametrize("ending", [b"gone", b"late", b"kept-full"])
def test_a_job_that_ends_without_its_writes_changes_no_loose_count(on_cluster, ending):
    async def end(*_):
        return ending

    async def scenario(database):
        home, count = apart(database, 2)
        transaction = adding_to(home)
        transaction.add("HINCRBY", count, "gold", 1, where=spanning.LOOSELY)
        await transaction.commit_by(database, end, database.at(home).number)
        return await gold(database, home, count)

    assert on_cluster(scenario) == [0, 0]


async def with_a_charge(database, tenant, namespace):
    await database.call("HSET", keys.tenant(tenant), "namespace", namespace)
    await usage.charge(database, Caller(tenant, namespace, Limits()), Payer("ann", None), "model", usage.Counts(1), 1)
    return Namespace(namespace)


def test_a_user_is_known_by_a_charge_that_is_not_added_up_yet(on_cluster):
    async def scenario(database):
        namespace = await with_a_charge(database, "late", "ce")
        await users.check_known(database, namespace, "ann")
        with pytest.raises(NotFound):
            await users.check_known(database, namespace, "bob")

    on_cluster(scenario)


def test_a_full_cluster_erases_a_user_whose_charges_are_not_added_up_yet(on_cluster, cluster):
    async def scenario(database):
        namespace = await with_a_charge(database, "full", "cd")
        for node in cluster.primaries:
            node.ask("CONFIG", "SET", "maxmemory", 1)
        await usage.erase_user(database, namespace, "ann")
        return [await database.total("EXISTS", key) for key in (keys.DEFERRED_USAGE, namespace.tally("user", "ann"))]

    try:
        assert on_cluster(scenario) == [0, 0]
    finally:
        for node in cluster.primaries:
            node.ask("CONFIG", "SET", "maxmemory", 0)
