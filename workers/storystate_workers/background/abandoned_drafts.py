"""Discarding the pending turns of replies whose API process died."""

import asyncio
import logging
from contextlib import suppress

from storystate.errors import Unavailable
from storystate.models.settings import ModelSettings
from storystate.storage.redis.database import Database
from storystate.storage.redis.transaction import Transaction, until_fresh
from storystate.storage.state import drafts
from storystate.storage.state.conversation import Conversation
from storystate_workers.engine.services import Services

PAUSE_SECONDS = 30

logger = logging.getLogger(__name__)


async def run(services: Services) -> None:
    pause = min(PAUSE_SECONDS, ModelSettings.load().chat_timeout / 4)
    while True:
        await asyncio.sleep(pause)
        with suppress(Unavailable):
            for listing in await drafts.overdue(services.database):
                try:
                    await _discard(services.database, listing)
                except Unavailable:
                    raise
                except Exception:
                    logger.exception("An abandoned turn could not be discarded")


@until_fresh
async def _discard(database: Database, listing: drafts.Listing) -> None:
    transaction = Transaction()
    if conversation := await Conversation.find_by_key(database, listing.tenant, listing.conversation_root):
        await conversation.visit()
        await drafts.discard_expired(conversation)
        await conversation.save(transaction)
    drafts.unlist(transaction, listing)
    await transaction.commit(database)
