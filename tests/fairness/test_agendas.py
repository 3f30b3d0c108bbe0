"""Tenants' turns at an agenda of the tests' own. tests/cluster plays these across partitions too."""

import asyncio
import time
from collections import Counter
from contextlib import asynccontextmanager

from storystate.storage.keys import Namespace
from storystate.storage.queue.agenda import Agenda, Item
from storystate.storage.redis.transaction import Transaction
from storystate.storage.tenancy import tenants
from storystate_workers.background.tending import strike_off, tend
from tests.harness.clients import unique
from tests.harness.inside import services_of, until


class Worker:
    """Each errand lasts until the test ends it."""

    def __init__(self, services):
        self.services, self.agenda = services, Agenda(unique("agenda"))
        self.begun, self._under_way = [], []

    async def leave(self, author, chats, count):
        namespace = Namespace((await tenants.find(self.services.database, author.tenant)).namespace)
        for chat in chats:
            transaction, root = Transaction(), namespace.conversation(chat.id).root
            for number in range(count):
                self.agenda.schedule(transaction, Item(author.tenant, root, str(number)), time.time())
            await transaction.commit(self.services.database)

    async def do(self, errand):
        ending = asyncio.Event()
        self.begun.append(errand.item)
        self._under_way.append(ending)
        await ending.wait()
        await strike_off(self.services, self.agenda, errand.item)

    async def end_one(self):
        count = len(self.begun)
        self._under_way.pop(0).set()
        await self.until_begun(count + 1)

    async def until_begun(self, count):
        await until(lambda: len(self.begun) >= count)

    def counts(self):
        return Counter(item.tenant for item in self.begun)


@asynccontextmanager
async def working(deployment, **room):
    async with services_of(deployment) as services:
        worker = Worker(services)
        tending = asyncio.create_task(tend(services, worker.agenda, worker.do, **room))
        try:
            yield worker
        finally:
            tending.cancel()
            await asyncio.wait([tending])


def with_chats(author, count):
    character = author.character()
    return author, [author.conversation(character) for _ in range(count)]


def test_an_item_behind_a_backlog_that_fills_its_share_begins_before_any_of_that_ends(deployment, operator):
    hog, neighbour = with_chats(operator.tenant(), 6), with_chats(operator.tenant(), 1)

    async def scenario():
        async with working(deployment, at_once=8) as worker:
            await worker.leave(*hog, 100)
            await worker.until_begun(6)
            await worker.leave(*neighbour, 1)
            await worker.until_begun(7)
            return worker.counts()

    assert asyncio.run(scenario()) == {hog[0].tenant: 6, neighbour[0].tenant: 1}


def test_two_backlogs_take_turns_at_a_single_place_whichever_came_first(deployment, operator):
    first, second = with_chats(operator.tenant(), 6), with_chats(operator.tenant(), 1)

    async def scenario():
        async with working(deployment, at_once=1) as worker:
            await worker.leave(*first, 100)
            await worker.until_begun(1)
            await worker.leave(*second, 5)
            while worker.counts()[second[0].tenant] < 5:
                await worker.end_one()
            return "".join("b" if item.tenant == second[0].tenant else "a" for item in worker.begun)

    order = asyncio.run(scenario())
    assert order.lstrip("a") == "babababab"
    assert len(order) < 50


def test_a_tenant_keeps_to_its_own_cap_in_all_partitions_and_each_item_is_done_once(deployment, author):
    _, chats = with_chats(author, 6)

    async def scenario():
        async with working(deployment, at_once=100, for_a_tenant=2) as worker:
            await worker.leave(author, chats, 3)
            await worker.until_begun(2)
            for ended in range(16):
                assert len(worker.begun) == 2 + ended
                await worker.end_one()
            return worker.begun

    assert len(set(asyncio.run(scenario()))) == 18
