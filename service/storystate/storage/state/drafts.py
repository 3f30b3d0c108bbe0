"""Drafts: the pending turns on which chat replies are built."""

import time

from storystate.errors import Conflict
from storystate.storage.queue import agenda
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state.branching import discard_turn
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.turns import PENDING, Lease


async def begin(conversation: Conversation, transaction: Transaction, draft: str, parent: str, lease: Lease) -> None:
    await conversation.enter(draft, parent, pending=True)
    conversation.turn.lease = lease
    await conversation.turns.put(draft, conversation.turn)
    agenda.DRAFTS.schedule(transaction, _item(conversation, lease.attempt), lease.expires)


async def is_held(conversation: Conversation, draft: str, attempt: str) -> bool:
    turn = await conversation.turns.find(draft)
    return turn is not None and turn.lease is not None and turn.lease.attempt == attempt


async def resume(conversation: Conversation, draft: str, attempt: str) -> None:
    if not await is_held(conversation, draft, attempt):
        raise Conflict(
            "The turn was discarded, or taken over by another request, while its reply was being written. "
            "Send the request again."
        )
    await conversation.visit(draft)


async def complete(conversation: Conversation, turn_id: str, *, interrupted: bool) -> None:
    """Make the draft that was resumed the turn `turn_id`, and the head."""
    if turn_id != conversation.turn_id:
        draft, turn = conversation.turn, await conversation.turns.get(turn_id)
        if turn.commit != draft.base:
            raise Conflict(f"The turn {turn_id!r} changed while its reply was being written. Send the request again.")
        turn.commit = draft.commit
        await conversation.turns.delete(conversation.turn_id)
        await conversation.turns.put(turn_id, turn)
        await conversation.visit(turn_id)
    conversation.turn.status = "interrupted" if interrupted else "complete"
    conversation.turn.lease = None
    await conversation.turns.put(turn_id, conversation.turn)
    conversation.move_head()


async def discard_expired(conversation: Conversation) -> None:
    """Leaves the conversation at its head if there were any."""
    for draft, turn in (await conversation.turns.indexed([PENDING])).items():
        if turn.lease is None or turn.lease.expires <= time.time():
            await discard_turn(conversation, draft)


def strike_off(conversation: Conversation, transaction: Transaction, attempt: str) -> None:
    """No worker need look for this attempt's draft any more."""
    agenda.DRAFTS.remove(transaction, _item(conversation, attempt))


def _item(conversation: Conversation, attempt: str) -> agenda.Item:
    return agenda.Item(conversation.caller.tenant, conversation.keys.root, attempt)
