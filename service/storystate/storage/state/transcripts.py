"""Adding a whole chat at a conversation's head, swipes included, in one transaction."""

import asyncio
from collections import deque
from datetime import UTC, datetime

import msgspec

from storystate.contracts.conversations import GREETING, START
from storystate.contracts.importing import ChatLine
from storystate.contracts.messages import Message
from storystate.errors import Conflict
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state import shelves
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.journal import encode_commit
from storystate.storage.state.messages import BRANCH, TEXTS, Placing, StoredMessage, trail_of
from storystate.storage.state.shelves import Cell, Change
from storystate.storage.state.turns import INDEX, TRAIL_LENGTH, TURNS, Turn, mark_of

TURNS_BETWEEN_PAUSES = 100


async def is_empty(conversation: Conversation) -> bool:
    return await conversation.records.count(TURNS) == 1 and not await conversation.records.count(TEXTS)


async def add(conversation: Conversation, lines: list[ChatLine], transaction: Transaction) -> None:
    """Every swipe is a turn with one commit, which adds its message. The last line's chosen swipe becomes the head."""
    await conversation.visit()
    record, now = conversation.record, datetime.now(UTC).replace(microsecond=0)
    parent, base = conversation.turn_id, conversation.turn.commit
    to_head = await conversation.journal.changes(record.stamp, base)
    rows = await conversation.state.scan(BRANCH, TRAIL_LENGTH - 1, reverse=True)
    recent = deque(((row.key, msgspec.json.decode(row.value, type=Placing)) for row in rows[::-1]), TRAIL_LENGTH - 1)
    commits: dict[int, bytes] = {}
    branch: dict[str, Change] = {}
    unsaved: list[tuple[Turn, Message]] = []
    for number, line in enumerate(lines, await conversation.state.count(BRANCH)):
        record.last_state_position += 1
        for index, swipe in enumerate(line.swipes):
            name, time = f"m{number}.{index}", swipe.time or now
            placing = Placing(name, mark_of(line.role, swipe.text))
            added = Change(None, Cell(record.last_state_position, msgspec.json.encode(placing)))
            record.last_commit += 1
            commits[record.last_commit] = encode_commit(base, {BRANCH: {name: added}})
            trail = trail_of(dict([*recent, (name, placing)]), number + 1, name)
            turn = Turn(parent, base, record.last_commit, int(time.timestamp()), trail=trail)
            unsaved.append((turn, Message(name, line.role, line.name, swipe.text, name, time, hidden=line.hidden)))
            if index == line.chosen:
                branch[name], chosen = added, (placing, turn.commit)
            if len(unsaved) == TURNS_BETWEEN_PAUSES:
                await _add_records(conversation, unsaved)
                unsaved.clear()
        placing, base = chosen
        parent = placing.turn
        recent.append((parent, placing))
    await _add_records(conversation, unsaved)

    # The new commits are not in Redis yet, so `save` could not follow them. The shelf is moved here.
    size = await shelves.write_paced(transaction, conversation.keys.state, shelves.compose(to_head, {BRANCH: branch}))
    _add_commits(conversation, commits, transaction, size)
    record.shelved = base
    await conversation.visit(parent)
    conversation.move_head()


async def add_greetings(conversation: Conversation, texts: list[str], chosen: int, transaction: Transaction) -> None:
    """For a conversation that is being made. Each is a swipe at `start`, and the chosen one becomes the head."""
    record, now = conversation.record, datetime.now(UTC).replace(microsecond=0)
    names = [f"{GREETING}{index}" for index in range(len(texts))]
    placings = [Placing(name, mark_of("assistant", text)) for name, text in zip(names, texts, strict=True)]
    # The first state is written as it stands, with no commit, so the head's message must be in it.
    await conversation.state.put(BRANCH, names[chosen], msgspec.json.encode(placings[chosen]))
    commits, additions = {}, []
    for commit, (name, placing, text) in enumerate(zip(names, placings, texts, strict=True), 1):
        added = Change(None, Cell(conversation.state.last_position, msgspec.json.encode(placing)))
        commits[commit] = encode_commit(0, {BRANCH: {name: added}})
        turn = Turn(START, 0, commit, trail=trail_of({name: placing}, 1, name))
        additions.append((turn, Message(name, "assistant", None, text, name, now)))
    await _add_records(conversation, additions)
    _add_commits(conversation, commits, transaction)
    record.last_commit = len(commits)
    conversation.turn_id, conversation.turn = names[chosen], additions[chosen][0]
    conversation.move_head()


def _add_commits(
    conversation: Conversation, commits: dict[int, bytes], transaction: Transaction, more: int = 0
) -> None:
    transaction.add_many("HSET", conversation.keys.journal, [part for commit in commits.items() for part in commit])
    transaction.touch(conversation.keys.root, "journal", commits)
    size = more + sum(map(len, commits.values()))
    transaction.charge(conversation.namespace, size, conversation.caller.limits)
    conversation.record.bytes += size


async def _add_records(conversation: Conversation, additions: list[tuple[Turn, Message]]) -> None:
    records, names = conversation.records, [message.id for _, message in additions]
    # One round trip, where putting the turns one by one would take several for each.
    await asyncio.gather(
        records.fetch(TURNS, names),
        records.fetch(TEXTS, names),
        *(records.fetch(INDEX + key, (message.id,)) for turn, message in additions for key in turn.index_keys()),
    )
    for turn, message in additions:
        if await records.get(TURNS, message.id) or await records.get(TEXTS, message.id):
            raise Conflict(f"The conversation has a turn or message {message.id!r} already. Import into a new one.")
        await conversation.turns.put(message.id, turn)
        await records.put(TEXTS, message.id, msgspec.json.encode(StoredMessage(message, uses=1)))
