"""Drafts: the pending turns on which chat replies are built."""

import time
from typing import NamedTuple

from storystate.errors import Conflict
from storystate.storage.queue import agenda
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state.branching import discard_turn
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.journal import Step
from storystate.storage.state.turns import PENDING, Lease

# In a draft's state: what each of its jobs wrote to the user's stores.
WITHHELD = "/withheld"


class Rebase(NamedTuple):
    """What is left to write, in this order, once a draft has been moved onto its parent's present state."""

    # Acknowledged meanwhile at a head that the reply is about to leave behind, as a swipe does.
    stranded: list[Step]
    own: list[Step]
    withheld: list[bytes]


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


async def rebase(conversation: Conversation) -> Rebase | None:
    """For the draft that was resumed. None, and nothing changes, if its commits can stand as they are."""
    draft, record, journal = conversation.turn, conversation.record, conversation.journal
    assert draft.parent is not None
    assert draft.lease is not None
    parent, since, stranded = await conversation.turns.get(draft.parent), draft.lease.since, []
    if since is not None and record.last_head_commit > since:
        inherited = {step.number for step in await journal.steps(draft.base, parent.commit)}
        at_head = await journal.written_at_head(since + 1, record.last_head_commit)
        stranded = [step for step in at_head if step.number not in inherited]
    withheld = [row.value for row in await conversation.state.scan(WITHHELD)] if record.user is not None else []
    if parent.commit == draft.base and not (stranded or withheld):
        return None
    own = await journal.steps(draft.base, draft.commit)
    for step in own:
        conversation.drop_commit(step.number, len(step.stored))
    draft.base = draft.commit = parent.commit
    await conversation.turns.put(conversation.turn_id, draft)
    await conversation.visit(conversation.turn_id)
    return Rebase(stranded, own, withheld)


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
