"""Copying a branch into a new conversation, and cutting a leaf off the tree."""

from collections import Counter

import msgspec
from msgspec.structs import replace

from storystate.errors import Conflict
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state import shelves, summaries
from storystate.storage.state.chapters import OUTLINE, Chapters
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.journal import Step
from storystate.storage.state.messages import BRANCH, TEXTS, Messages, added_by, decode_message
from storystate.storage.state.passes import PASSES
from storystate.storage.state.shelves import Cell
from storystate.storage.state.turns import Turn


async def discard_turn(conversation: Conversation, turn_id: str) -> None:
    """Leaves the conversation at its head, which is the parent if the head was discarded."""
    turn = await conversation.turns.get(turn_id)
    if turn.parent is None:
        raise Conflict(f"The turn {turn_id!r} is where the conversation begins. Delete the conversation instead.")
    children = await conversation.turns.children(turn_id)
    if complete := [name for name, child in children.items() if child.status != "pending"]:
        raise Conflict(f"Only a leaf can be discarded, and {complete[-1]!r} follows {turn_id!r}. Discard it first.")
    for name, doomed in [*children.items(), (turn_id, turn)]:
        steps = await conversation.journal.steps(doomed.commit, doomed.base)
        for step in steps:
            conversation.drop_commit(step.number, len(step.stored))
        await Messages(conversation).release(added_by(steps))
        await conversation.turns.delete(name)
        if doomed.tracking in ("pending", "failed"):
            await conversation.records.delete(PASSES, name)
    await conversation.visit(turn.parent if conversation.record.head == turn_id else None)
    conversation.move_head()


async def fork(source: Conversation, copy: Conversation, transaction: Transaction, *, history: bool) -> None:
    """Fill the new conversation `copy` from the turn that `source` is at.

    With `history` it gets that turn's ancestors and their messages, so it can be rewound like the original.
    """
    # A copy must not outlast an erasure that removes its source while it is being made.
    transaction.require(source.keys.root, "character", source.namespace.character(source.record.character).root)
    if history:
        await _copy_history(source, copy, transaction)
    for collection, cells in (await _whole_state(source)).items():
        if history or collection not in (BRANCH, OUTLINE[0]):
            copy.state.adopt(collection, cells)
    await summaries.write_order(copy.records, replace(await summaries.read_order(source.records), setbacks=0))
    # The copied commits may hold later positions than any cell does now.
    copy.state.last_position = max(copy.state.last_position, source.state.last_position)


async def _whole_state(source: Conversation) -> dict[str, dict[str, Cell]]:
    stamp, collections = await shelves.get_all(source.database, source.keys.state)
    for collection, by_key in (await source.journal.changes(stamp, source.turn.commit)).items():
        cells = collections.setdefault(collection, {})
        for key, change in by_key.items():
            if change.after is None:
                cells.pop(key, None)
            else:
                cells[key] = change.after
    return collections


async def _copy_history(source: Conversation, copy: Conversation, transaction: Transaction) -> None:
    lineage = await _lineage(source)
    steps = {step.number: step for step in await source.journal.steps(source.turn.commit, 0)}
    for _, turn in lineage:
        # A manual edit made after the next turn began is off the branch, yet part of its own turn.
        if turn.commit and turn.commit not in steps:
            steps |= {step.number: step for step in await source.journal.steps(turn.commit, turn.base)}
    for turn_id, turn in lineage:
        # An ancestor that was continued after its child began may have a pass pending, which is not copied.
        await copy.turns.put(turn_id, replace(turn, tracking="failed") if turn.tracking == "pending" else turn)
    await _copy_messages(source, copy, list(steps.values()))

    transaction.add_many("HSET", copy.keys.journal, [part for step in steps.values() for part in step[:2]])
    size = sum(len(step.stored) for step in steps.values())
    transaction.charge(copy.namespace, size, copy.caller.limits)
    copy.record.bytes += size
    copy.record.last_commit = max(steps, default=0)
    await copy.visit(source.turn_id)
    copy.move_head()


async def _lineage(source: Conversation) -> list[tuple[str, Turn]]:
    turns = await source.turns.all()
    lineage = [(source.turn_id, source.turn)]
    while (parent := lineage[-1][1].parent) is not None:
        lineage.append((parent, turns[parent]))
    return lineage[::-1]


async def _copy_messages(source: Conversation, copy: Conversation, steps: list[Step]) -> None:
    uses = Counter(added_by(reversed(steps)))
    for message_id, text in zip(uses, await source.records.get_many(TEXTS, list(uses)), strict=True):
        if text is not None:
            stored = decode_message(text)
            stored.uses = uses[message_id]
            await copy.records.put(TEXTS, message_id, msgspec.json.encode(stored))
    # After the texts, so that an edit made meanwhile cannot leave the copy a chapter from before it.
    await Chapters(source.records).copy_to(Chapters(copy.records), uses)
