"""Drafts: the pending turns on which chat replies are built."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from storystate.errors import Conflict
from storystate.storage.queue import agenda
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state.branching import discard_turn
from storystate.storage.state.cells import Row
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.journal import Step
from storystate.storage.state.messages import added_by
from storystate.storage.state.turns import PENDING, Lease, Origin

# In a draft's state: what each of its jobs wrote to the user's stores.
WITHHELD = "/withheld"
HELD_EVENTS = "/events"
# Ends the key of such writes once a handover has left them for a later request. Several may go on from that handover,
# so the records have the keys of those that are still to be made.
HANDED_ON, OWED = "h", "/owed"


class Rebase(NamedTuple):
    """What is left to write once a draft has been moved onto its parent's present state."""

    # The commit that the draft began from, and those that the parent has had since.
    base: int
    inherited: list[Step]
    # Acknowledged meanwhile at a turn that the reply is about to leave behind, as a swipe does.
    stranded: list[Step]
    # What the turns lack from which the reply can be asked for again.
    lacking: dict[str, list[Step]]
    # The ids of the messages that were posted to the turns that are left behind.
    messages: list[str]
    own: list[Step]
    withheld: list[Row]


async def begin(conversation: Conversation, transaction: Transaction, draft: str, parent: str, lease: Lease) -> None:
    record = conversation.record
    lease.since, lease.head, lease.position = record.last_commit, record.head, record.last_record_position
    await conversation.enter(draft, parent, pending=True)
    conversation.turn.lease = lease
    await conversation.turns.put(draft, conversation.turn)
    agenda.DRAFTS.schedule(transaction, _item(conversation, lease.attempt), lease.expires)


async def is_held(conversation: Conversation, draft: str, attempt: str) -> bool:
    turn = await conversation.turns.find(draft)
    return turn is not None and turn.lease is not None and turn.lease.attempt == attempt


async def resume(conversation: Conversation, draft: str, attempt: str) -> Lease:
    if not await is_held(conversation, draft, attempt):
        raise Conflict(
            "The turn was discarded, or taken over by another request, while its reply was being written. "
            "Send the request again."
        )
    await conversation.visit(draft)
    assert conversation.turn.lease is not None
    return conversation.turn.lease


async def origin_of(conversation: Conversation, *, after_handover: bool) -> Origin:
    """For the draft that was resumed. Without an earlier request, its reply began from its parent."""
    draft = conversation.turn
    assert draft.parent is not None
    parent = await conversation.turns.get(draft.parent)
    return parent.origin if after_handover and parent.origin else Origin(draft.parent, draft.base, draft.base)


async def rebase(conversation: Conversation, turn_id: str, lease: Lease, origin: Origin) -> Rebase | None:
    """For the draft that was resumed. None, and nothing changes, if its commits can stand as they are."""
    draft, journal, base = conversation.turn, conversation.journal, conversation.turn.base
    assert draft.parent is not None
    parent = await conversation.turns.get(draft.parent)
    written = await _written_elsewhere(conversation, draft.parent, lease)
    had = {draft.parent: await journal.steps(origin.handed_over, parent.commit)}
    if origin.turn != draft.parent:
        had[origin.turn] = await journal.steps(origin.commit, (await conversation.turns.get(origin.turn)).commit)
        written += (step for steps in had.values() for step in steps if not step.commit.carried)
    by_number = dict(sorted({step.number: step for step in written}.items()))
    withheld = await conversation.state.scan(WITHHELD) if conversation.record.user is not None else []
    if parent.commit == base and not (by_number or withheld):
        return None

    lacking = {name: _lacking(by_number, steps) for name, steps in had.items()}
    stranded, at_parent = lacking[draft.parent], {step.number for step in had[draft.parent]}
    lacking.pop(turn_id, None)
    messages = added_by(step for step in by_number.values() if step.number not in at_parent)
    own = await journal.steps(base, draft.commit)
    for step in own:
        conversation.drop_write(step)
    draft.base = draft.commit = parent.commit
    await conversation.turns.put(conversation.turn_id, draft)
    await conversation.visit(conversation.turn_id)
    conversation.carried = [step.number for step in stranded]
    inherited = [step for step in had[draft.parent] if step.number > base]
    return Rebase(base, inherited, stranded, lacking, messages, own, withheld)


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
    conversation.turn.lease = conversation.turn.origin = None
    await conversation.turns.put(turn_id, conversation.turn)
    conversation.move_head()


async def hand_over(conversation: Conversation, origin: Origin) -> None:
    """The turn that was just completed waits for the client's tools. Nothing more may be committed beside it."""
    if origin.turn != conversation.turn_id:
        commit = (await conversation.turns.get(origin.turn)).commit
        conversation.turn.origin = Origin(origin.turn, commit, conversation.record.last_commit + 1)
        await conversation.turns.put(conversation.turn_id, conversation.turn)


async def still_owed(conversation: Conversation, withheld: Sequence[Row]) -> list[bytes]:
    records = conversation.records
    return [row.value for row in withheld if not row.key.endswith(HANDED_ON) or await records.get(OWED, row.key)]


async def hand_on(conversation: Conversation, withheld: Sequence[Row]) -> None:
    for row in withheld:
        if not row.key.endswith(HANDED_ON):
            await conversation.records.put(OWED, conversation.state.append(WITHHELD, row.value, HANDED_ON), b"1")


async def settle(conversation: Conversation, withheld: Sequence[Row]) -> None:
    for row in withheld:
        if row.key.endswith(HANDED_ON):
            await conversation.state.delete(WITHHELD, row.key)
            await conversation.records.delete(OWED, row.key)


def announce(conversation: Conversation, kind: str, data: dict[str, str]) -> None:
    """An event about the chosen turn. That of a moderated draft waits in it, and so goes if the draft does."""
    if (lease := conversation.turn.lease) and lease.is_moderated:
        conversation.state.append(HELD_EVENTS, msgspec.json.encode([kind, data]))
    else:
        conversation.announce(kind, data | {"turn": conversation.turn_id})


async def announce_held(conversation: Conversation) -> None:
    """For the draft that was completed."""
    for row in await conversation.state.scan(HELD_EVENTS):
        await conversation.state.delete(HELD_EVENTS, row.key)
        announce(conversation, *msgspec.json.decode(row.value))


async def discard_expired(conversation: Conversation) -> None:
    """Leaves the conversation at its head if there were any."""
    for draft, turn in (await conversation.turns.indexed([PENDING])).items():
        if turn.lease is None or turn.lease.expires <= time.time():
            await discard_turn(conversation, draft)


def strike_off(conversation: Conversation, transaction: Transaction, attempt: str) -> None:
    """No worker need look for this attempt's draft any more."""
    agenda.DRAFTS.remove(transaction, _item(conversation, attempt))


async def _written_elsewhere(conversation: Conversation, parent: str, lease: Lease) -> list[Step]:
    """The writes that meant the story as it stood: those that named no turn, or began one that has no reply."""
    record, journal, since = conversation.record, conversation.journal, lease.since
    if since is None:
        return []
    at_head = await journal.written_at_head(since + 1, record.last_head_commit)
    turn_id, edits = record.head, list[Step]()
    while turn_id not in (parent, lease.head):
        turn = await conversation.turns.get(turn_id)
        if turn.parent is None or turn.commit <= since or (turn.trail and turn.trail.replies):
            return at_head
        turn_id, edits = turn.parent, edits + await journal.steps(turn.base, turn.commit)
    return [*at_head, *(step for step in edits if step.number > since)]


def _lacking(written: dict[int, Step], had: Sequence[Step]) -> list[Step]:
    known = {number for step in had for number in (step.number, *step.commit.carried)}
    return [step for number, step in written.items() if number not in known]


def _item(conversation: Conversation, attempt: str) -> agenda.Item:
    return agenda.Item(conversation.caller.tenant, conversation.keys.root, attempt)
