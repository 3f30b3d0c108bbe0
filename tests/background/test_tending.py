"""The loop on an agenda of the tests' own, beside a deployment whose workers do the jobs that errands submit."""

import asyncio
import time
from collections import Counter
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from storystate.contracts.conversations import MoveHead
from storystate.storage import keys
from storystate.storage.queue import agenda as agendas
from storystate.storage.queue.agenda import Agenda, Item
from storystate.storage.redis.transaction import Transaction
from storystate_workers.background import tending
from tests.harness.clients import Operator, ok, unique
from tests.harness.inside import services_of, until
from tests.harness.processes import PATIENCE, Deployment
from tests.harness.stored import root_of

LEASE_SECONDS = 1
NEVER = 10 * PATIENCE


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("tending")) as running:
        yield running


class Desk:
    """One conversation's items, and the errands that have begun for them."""

    def __init__(self, deployment):
        self.redis, self._deployment = deployment.redis, deployment
        author = Operator(deployment.url).tenant()
        self.chat, self.agenda, self.begun = author.chat(), Agenda(unique("agenda")), asyncio.Queue()
        # By each worker's task.
        self.looks = Counter()
        self._owner = (author.tenant, root_of(deployment, author, self.chat))

    @asynccontextmanager
    async def worker(self, do, at_once=10):
        async def noted(errand):
            self.begun.put_nowait(errand.item.name)
            await do(errand)

        async with services_of(self._deployment) as services:
            loop = asyncio.create_task(tending.tend(services, self.agenda, noted, at_once))
            try:
                yield services
            finally:
                loop.cancel()
                await asyncio.wait([loop])

    def item(self, name):
        return Item(*self._owner, name)

    async def schedule(self, services, *names, after=0):
        transaction = Transaction()
        for name in names:
            self.agenda.schedule(transaction, self.item(name), time.time() + after)
        await transaction.commit(services.database)

    async def finish(self, errand):
        await tending.strike_off(errand.services, self.agenda, errand.item)

    def times(self):
        return [when for _, when in self.redis.zrange(self.agenda.key, 0, -1, withscores=True)]

    async def looked(self, workers=1):
        """Until each has made a look that began after now."""
        before = self.looks.copy()
        await until(lambda: sum(count >= 2 for count in (self.looks - before).values()) == workers)

    async def cleared(self):
        await until(lambda: not self.redis.exists(self.agenda.key, keys.leases(self.agenda.key)))


@pytest.fixture
def desk(own, monkeypatch):
    monkeypatch.setattr(agendas, "LEASE_SECONDS", LEASE_SECONDS)
    monkeypatch.setattr(tending, "LOOK_SECONDS", 0.05)
    desk, survey = Desk(own), Agenda.survey

    async def counted(*arguments, **options):
        found = await survey(*arguments, **options)
        desk.looks[asyncio.current_task()] += 1
        return found

    monkeypatch.setattr(Agenda, "survey", counted)
    return desk


async def for_ever(_):
    await asyncio.Event().wait()


def test_an_item_that_is_due_at_once_wakes_a_worker_whose_errand_writes_in_the_lane(desk, monkeypatch):
    monkeypatch.setattr(tending, "LOOK_SECONDS", NEVER)
    desk.chat.at("a", "start").say("Hello.")

    async def rewind(errand):
        (await errand.submit(MoveHead(errand.item.name))).checked()
        await desk.finish(errand)

    async def scenario():
        async with desk.worker(rewind) as services:
            # A worker also looks at its start, and when it has subscribed.
            await until(lambda: desk.looks.total() == 2)
            await desk.schedule(services, "start")
            await desk.cleared()

    asyncio.run(scenario())
    assert desk.chat.head() == "start"


def test_a_long_errand_keeps_its_item_from_other_workers_until_its_own_worker_is_gone(desk, monkeypatch):
    leases_passed = 0
    monkeypatch.setattr(agendas, "LEASE_SECONDS", NEVER)
    monkeypatch.setattr(agendas, "time", SimpleNamespace(time=lambda: time.time() + leases_passed * NEVER))

    async def successor():
        async with desk.worker(desk.finish):
            await desk.cleared()

    async def scenario():
        nonlocal leases_passed
        async with asyncio.TaskGroup() as tasks:
            async with desk.worker(for_ever) as services:
                await desk.schedule(services, "slow")
                await desk.begun.get()
                tasks.create_task(successor())
                for _ in range(4):
                    leases_passed += 0.4
                    await desk.looked(workers=2)
                # Not even a commit that makes it due again gives it away.
                await desk.schedule(services, "slow")
                for _ in range(2):
                    await desk.looked(workers=2)
                assert desk.begun.empty()
            leases_passed += 2
        assert desk.begun.qsize() == 1

    asyncio.run(scenario())


def test_renewing_a_lease_leaves_alone_the_time_that_a_commit_has_set(desk):
    async def scenario():
        async with desk.worker(for_ever) as services:
            await desk.schedule(services, "waiting")
            await desk.begun.get()
            await desk.schedule(services, "waiting", after=NEVER)
            set_by_commit, leases = desk.times(), keys.leases(desk.agenda.key)
            lease = desk.redis.zrange(leases, 0, -1, withscores=True)
            await until(lambda: desk.redis.zrange(leases, 0, -1, withscores=True) != lease)
            assert desk.times() == set_by_commit

    asyncio.run(scenario())


def test_a_worker_does_only_so_many_errands_at_once(desk):
    under_way, counts, go_on = set(), [], asyncio.Event()

    async def count(errand):
        under_way.add(errand.item)
        counts.append(len(under_way))
        await go_on.wait()
        await desk.finish(errand)
        under_way.remove(errand.item)

    async def scenario():
        async with desk.worker(count, at_once=3) as services:
            await desk.schedule(services, *"abcdefghij")
            await until(lambda: len(counts) >= 3)
            await desk.looked()
            go_on.set()
            await desk.cleared()

    asyncio.run(scenario())
    assert (len(counts), max(counts)) == (10, 3)


def test_an_errand_that_fails_is_logged_and_tried_again_behind_the_others(desk, caplog):
    order = []

    async def fail_first(errand):
        order.append(errand.item.name)
        if len(order) == 1:
            raise ZeroDivisionError
        await desk.finish(errand)

    async def scenario():
        async with desk.worker(fail_first, at_once=1) as services:
            await desk.schedule(services, "a", "b")
            await desk.cleared()

    asyncio.run(scenario())
    assert order == ["a", "b", "a"]
    assert "ZeroDivisionError" in caplog.text


def test_the_item_of_a_deleted_conversation_is_dropped_untended(desk):
    ok(desk.chat.delete())

    async def scenario():
        async with desk.worker(for_ever) as services:
            await desk.schedule(services, "orphan")
            await desk.cleared()

    asyncio.run(scenario())
    assert desk.begun.empty()


def test_looking_claiming_and_renewing_write_nothing_to_disk(desk, own):
    def writes_on_disk():
        return sum(file.read_bytes().count(desk.agenda.key.encode()) for file in own.folder.rglob("*.aof"))

    async def scenario():
        async with desk.worker(for_ever) as services:
            await desk.schedule(services, "slow")
            await desk.begun.get()
            claimed_until = desk.times()
            await until(lambda: desk.times() > claimed_until)

    asyncio.run(scenario())
    assert writes_on_disk() == 1
    assert not any(b"leases" in file.read_bytes() for file in own.folder.rglob("*.aof"))


def test_an_item_that_waits_in_line_follows_a_commit_that_removes_it_or_puts_it_off(desk):
    go_on = asyncio.Event()

    async def when_told(errand):
        await go_on.wait()
        await desk.finish(errand)

    async def scenario():
        async with desk.worker(when_told, at_once=1) as services:
            await desk.schedule(services, "first", "removed", "put off", "z")
            await until(desk.begun.qsize)
            await desk.schedule(services, "put off", after=NEVER)
            await tending.strike_off(services, desk.agenda, desk.item("removed"))
            go_on.set()
            await until(lambda: len(desk.times()) == 1)

    asyncio.run(scenario())
    assert [desk.begun.get_nowait() for _ in range(desk.begun.qsize())] == ["first", "z"]
    assert not desk.redis.keys(keys.waiting_tenants(desk.agenda.key) + "*")
