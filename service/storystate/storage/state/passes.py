"""Tracking passes. A turn has its pass's status, and the records have what a pass that is not done needs."""

import secrets
import time

import msgspec
from msgspec import Struct

from storystate.contracts.tracking import MadeCall, TrackingStatus
from storystate.storage.queue import agenda
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.turns import TRACKING

PASSES = "passes"


class Pass(Struct, kw_only=True):
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(6))
    model: str | None
    # The ids of the exchange's messages.
    messages: list[str]
    made: list[MadeCall] = []
    # The conversation's last commit when the pass was asked for. Later writes to the turn were made meanwhile.
    since: int = 0
    # How many of the last message's first characters an earlier turn has accounted for.
    tracked: int = 0
    # In tokens, if the model is the reply's.
    window: int | None = None


async def begin(conversation: Conversation, transaction: Transaction, wanted: Pass) -> None:
    """For the turn that the conversation is at."""
    wanted.since = conversation.record.last_commit + bool(conversation.state.changes())
    await conversation.records.put(PASSES, conversation.turn_id, msgspec.json.encode(wanted))
    await _report(conversation, "pending")
    schedule(conversation, transaction, wanted)


def schedule(conversation: Conversation, transaction: Transaction, pending: Pass) -> None:
    agenda.PASSES.schedule(transaction, _item(conversation, pending), time.time())


async def find(conversation: Conversation, turn_id: str) -> Pass | None:
    """A pass that failed is kept, for another try."""
    stored = await conversation.records.get(PASSES, turn_id)
    return None if stored is None else msgspec.json.decode(stored, type=Pass)


async def find_pending(conversation: Conversation, pass_id: str) -> tuple[str, Pass] | None:
    """With its turn. An agenda's item cannot name the turn, whose id a user may have chosen."""
    for turn_id in await conversation.turns.indexed([TRACKING]):
        if (found := await find(conversation, turn_id)) and found.id == pass_id:
            return turn_id, found
    return None


async def end(conversation: Conversation, transaction: Transaction, ended: Pass, *, is_done: bool) -> None:
    if is_done:
        await conversation.records.delete(PASSES, conversation.turn_id)
    await _report(conversation, "done" if is_done else "failed")
    agenda.PASSES.remove(transaction, _item(conversation, ended))


async def _report(conversation: Conversation, status: TrackingStatus) -> None:
    conversation.turn.tracking = status
    await conversation.turns.put(conversation.turn_id, conversation.turn)
    conversation.announce("tracking", {"turn": conversation.turn_id, "tracking": status})


def _item(conversation: Conversation, of: Pass) -> agenda.Item:
    return agenda.Item(conversation.caller.tenant, conversation.keys.root, of.id)
