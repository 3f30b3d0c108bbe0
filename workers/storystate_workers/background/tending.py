"""The loop that does what is due on an agenda."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from storystate.contracts.jobs import Answer, Operation
from storystate.dispatch.dispatcher import Dispatcher
from storystate.fairness.slots import Slots
from storystate.fairness.time_slices import in_slices
from storystate.loops import outlasting
from storystate.storage.queue.agenda import Agenda, Item
from storystate.storage.redis.database import Subscriber
from storystate.storage.redis.nodes import Partition
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.state.conversation import Conversation
from storystate_workers.engine.services import Services

# An item that is due at once wakes the workers. They look for the others, on a cluster in every partition.
LOOK_SECONDS, CLUSTER_LOOK_SECONDS = 0.5, 1


@dataclass(frozen=True, slots=True)
class Errand:
    """One attempt at one item. It holds no lane, so it may take minutes, and the conversation may move on meanwhile.

    The item is tended again, at the latest when its lease ends, until a transaction removes it or gives it another
    time. So keep what was costly to get before going on, and let the job that writes the result remove the item.
    """

    services: Services
    dispatcher: Dispatcher
    item: Item
    conversation: Conversation

    async def read_again(self) -> Conversation | None:
        """The conversation as it is now, unless it was deleted."""
        return await Conversation.find(self.services.database, self.conversation.caller, self.conversation.record.id)

    async def submit(self, operation: Operation) -> Answer:
        """Have a short job done in the conversation's lane."""
        return await self.dispatcher.to_conversation(self.conversation.caller, self.conversation.record.id, operation)


async def tend(
    services: Services,
    agenda: Agenda,
    do: Callable[[Errand], Awaitable[None]],
    at_once: int,
    for_a_tenant: int | None = None,
) -> None:
    """Until cancelled. The workers share the items. Each does at most `at_once` at a time, and tenants take turns."""
    dispatcher, subscriber = await services.shared(_messaging)
    database, slots = services.database, Slots(at_once)
    seconds = CLUSTER_LOOK_SECONDS if database.is_cluster else LOOK_SECONDS

    async def attempt(item: Item) -> None:
        with outlasting(f"errands of agenda {agenda.key}"), suppress(Stale):
            if conversation := await Conversation.find_by_key(database, item.tenant, item.conversation_root):
                await do(Errand(services, dispatcher, item, conversation))
            else:
                await strike_off(services, agenda, item)

    async with asyncio.TaskGroup() as tasks:
        for partition in database.partitions:
            part = _Part(agenda, partition, slots, for_a_tenant or at_once, attempt, tasks)
            tasks.create_task(part.keep_looking(subscriber, seconds))


@dataclass
class _Part:
    """An agenda in one partition. It shares only the slots, so a partition that is away holds up no other."""

    agenda: Agenda
    partition: Partition
    slots: Slots
    for_a_tenant: int
    attempt: Callable[[Item], Coroutine[Any, Any, None]]
    tasks: asyncio.TaskGroup
    _news: asyncio.Event = field(default_factory=asyncio.Event)
    _serving: set[str] = field(default_factory=set)
    _under_way: set[Item] = field(default_factory=set)
    _ended: set[Item] = field(default_factory=set)

    async def keep_looking(self, subscriber: Subscriber, seconds: float) -> None:
        with subscriber.listening(self.agenda.key, lambda _: self._news.set(), self.partition):
            while True:
                self._news.clear()
                with outlasting(f"agenda {self.agenda.key}"):
                    await self._look()
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await self._news.wait()

    async def _look(self) -> None:
        ended, self._ended = self._ended - self._under_way, set()
        survey = await self.agenda.survey(self.partition, renew=self._under_way, release=ended)
        for tenant in survey.waiting:
            if tenant not in self._serving:
                self._serving.add(tenant)
                self.tasks.create_task(self._serve(tenant))
        if not survey.is_complete:
            self._news.set()

    async def _serve(self, tenant: str) -> None:
        """Until the tenant's line is empty. An item that has no slot yet stays there, for any worker."""
        with outlasting(f"lines of agenda {self.agenda.key}"):
            left = 1
            while left:
                await self.slots.wait(tenant, self.for_a_tenant)
                held = 1
                while held < left and self.slots.take(tenant, self.for_a_tenant):
                    held += 1
                try:
                    items, left = await self.agenda.take(self.partition, tenant, held)
                    # A lease can lapse while this process stalls, which hands it an item that it is still tending.
                    for item in [item for item in items if item not in self._under_way]:
                        self._under_way.add(item)
                        self.tasks.create_task(self._see_through(item))
                        held -= 1
                finally:
                    for _ in range(held):
                        self.slots.give_back(tenant)
        self._serving.remove(tenant)

    async def _see_through(self, item: Item) -> None:
        try:
            await in_slices(item.tenant, self.attempt(item))
        finally:
            self._under_way.remove(item)
            self._ended.add(item)
            self.slots.give_back(item.tenant)
            self._news.set()


async def strike_off(services: Services, agenda: Agenda, item: Item) -> None:
    """For an item that leaves nothing to write."""
    transaction = Transaction()
    agenda.remove(transaction, item)
    await transaction.commit(services.database)


@asynccontextmanager
async def _messaging(services: Services) -> AsyncIterator[tuple[Dispatcher, Subscriber]]:
    dispatcher, subscriber = Dispatcher(services.database, services.settings), Subscriber(services.database)
    with dispatcher.receiving(subscriber):
        async with subscriber.running():
            yield dispatcher, subscriber
