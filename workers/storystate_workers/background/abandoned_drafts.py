"""Discarding the pending turns of replies whose API process died."""

from storystate.storage.queue import agenda
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state import drafts
from storystate_workers.background.tending import Errand, tend
from storystate_workers.engine.services import Services

AT_ONCE = 10


async def run(services: Services) -> None:
    await tend(services, agenda.DRAFTS, _discard, AT_ONCE)


async def _discard(errand: Errand) -> None:
    conversation, transaction = errand.conversation, Transaction()
    await conversation.visit()
    await drafts.discard_expired(conversation)
    await conversation.save(transaction)
    agenda.DRAFTS.remove(transaction, errand.item)
    await transaction.commit(conversation.database)
