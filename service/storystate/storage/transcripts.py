"""Filling a conversation with a whole chat, swipes included, in one transaction."""

import asyncio
from datetime import UTC, datetime

import msgspec

from storystate.contracts.conversations import START
from storystate.contracts.importing import ChatLine
from storystate.contracts.messages import Message
from storystate.errors import Conflict
from storystate.storage import shelves
from storystate.storage.conversation import Conversation
from storystate.storage.journal import encode_commit
from storystate.storage.messages import BRANCH, TEXTS, StoredMessage
from storystate.storage.shelves import Cell, Change
from storystate.storage.transaction import Transaction
from storystate.storage.turns import TURNS, Turn

MESSAGES_BETWEEN_PAUSES = 200


async def fill(conversation: Conversation, lines: list[ChatLine], transaction: Transaction) -> None:
    """Every swipe is a turn with one commit, which adds its message. The last line's chosen swipe becomes the head."""
    await conversation.visit(START)
    if await conversation.records.count(TURNS) > 1 or await conversation.records.count(TEXTS):
        raise Conflict("The conversation has turns or messages already. Import the chat into a new conversation.")
    record, now = conversation.record, datetime.now(UTC).replace(microsecond=0)
    parent, base = START, conversation.turn.commit
    commits: dict[int, bytes] = {}
    branch: dict[str, Change] = {}
    turns: dict[str, bytes] = {}
    texts: dict[str, bytes] = {}
    for number, line in enumerate(lines):
        record.last_state_position += 1
        added = Change(None, Cell(record.last_state_position, b"1"))
        first_commit = record.last_commit + 1
        for index, swipe in enumerate(line.swipes):
            name, time = _name(number, index), swipe.time or now
            record.last_commit += 1
            commits[record.last_commit] = encode_commit(base, {BRANCH: {name: added}})
            turns[name] = msgspec.json.encode(Turn(parent, base, record.last_commit, int(time.timestamp())))
            texts[name] = msgspec.json.encode(
                StoredMessage(Message(name, line.role, line.name, swipe.text, name, time), uses=1)
            )
            if len(texts) % MESSAGES_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)
        parent, base = _name(number, line.chosen), first_commit + line.chosen
        branch[parent] = added

    await _add_records(conversation, TURNS, turns)
    await _add_records(conversation, TEXTS, texts)
    transaction.add_many("HSET", conversation.keys.journal, [part for commit in commits.items() for part in commit])
    transaction.touch(conversation.keys.root, "journal", commits)
    # The new commits are not in Redis yet, so `save` could not follow them. The shelf is moved here.
    size = shelves.write(transaction, conversation.keys.state, {BRANCH: branch}) + sum(map(len, commits.values()))
    transaction.charge(conversation.namespace, size, conversation.caller.limits)
    record.bytes += size
    record.shelved = base
    await conversation.visit(parent)
    conversation.move_head()


def _name(number: int, swipe: int) -> str:
    return f"m{number}.{swipe}"


async def _add_records(conversation: Conversation, collection: str, values: dict[str, bytes]) -> None:
    await conversation.records.fetch(collection, list(values))
    for count, (key, value) in enumerate(values.items()):
        await conversation.records.put(collection, key, value)
        if count % MESSAGES_BETWEEN_PAUSES == 0:
            await asyncio.sleep(0)
