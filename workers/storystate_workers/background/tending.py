"""The loop that does what is due on an agenda."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from storystate.contracts.jobs import Answer, Operation
from storystate.dispatch.dispatcher import Dispatcher
from storystate.loops import outlasting
from storystate.storage.queue.agenda import Agenda, Item
from storystate.storage.redis.database import Subscriber
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.state.conversation import Conversation
from storystate_workers.engine.services import Services

LOOK_SECONDS = 0.5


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

    async def submit(self, operation: Operation) -> Answer:
        """Have a short job done in the conversation's lane."""
        return await self.dispatcher.to_conversation(self.conversation.caller, self.conversation.record.id, operation)


async def tend(services: Services, agenda: Agenda, do: Callable[[Errand], Awaitable[None]], at_once: int) -> None:
    """Until cancelled. The workers share the items, and each does at most `at_once` at a time."""
    dispatcher, subscriber = await services.shared(_messaging)
    database, loop, news = services.database, f"agenda {agenda.key}", asyncio.Event()
    errands: dict[Item, asyncio.Task[None]] = {}

    async def attempt(item: Item) -> None:
        with outlasting(f"errands of {loop}"), suppress(Stale):
            if conversation := await Conversation.find_by_key(database, item.tenant, item.conversation_root):
                await do(Errand(services, dispatcher, item, conversation))
            else:
                await strike_off(services, agenda, item)

    async def look() -> None:
        ended = [item for item, errand in errands.items() if errand.done()]
        for item in ended:
            del errands[item]
        for item in await agenda.claim(database, at_once - len(errands), renew=errands, release=ended):
            errands[item] = asyncio.create_task(attempt(item))
            errands[item].add_done_callback(lambda _: news.set())

    try:
        with subscriber.listening(agenda.key, lambda _: news.set()):
            while True:
                news.clear()
                with outlasting(loop):
                    await look()
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_SECONDS):
                        await news.wait()
    finally:
        for errand in errands.values():
            errand.cancel()
        await asyncio.gather(*errands.values(), return_exceptions=True)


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
