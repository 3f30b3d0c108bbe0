"""What a copy of a branch's messages must change to keep up, at a cost that grows with the change."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from storystate.contracts.messages import Message
from storystate.storage.redis.transaction import Stale
from storystate.storage.state.cells import Cells, Row
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import BRANCH, TEXTS, decode_message

BATCH_SIZE = 500
# Across more commits than this, reading the branch's ids again is cheaper than walking the journal.
LONGEST_WALK = 500

# By position on the branch. None where there is no message any more.
Placements = dict[int, Message | None]


class BranchFeed:
    """Follows one conversation from turn to turn. It sees only what is committed.

    After a failure the copy may lack some changes: begin again with a new feed and an empty copy.
    """

    def __init__(self) -> None:
        self._positions: dict[str, int] = {}
        self._commit: int | None = None
        # The texts up to this position have been seen as they are now.
        self._texts_seen = 0

    def __len__(self) -> int:
        return len(self._positions)

    async def changes(self, conversation: Conversation) -> AsyncIterator[Placements]:
        """Batches that lead from the turn of the last call to the one that `conversation` is at."""
        record, turn = conversation.record, conversation.turn
        # A draft has its base's messages, and its own commits may be discarded.
        commit, last_text = turn.base if turn.status == "pending" else turn.commit, record.last_record_position
        # The job's own cells may hold writes that never commit.
        open_records = partial(Conversation, conversation.database, conversation.caller, record, "")

        async def texts_after(position: int | None) -> tuple[list[Row], int | None]:
            return ([], None) if position is None else await open_records().records.page(TEXTS, position, BATCH_SIZE)

        moves, (rows, after) = await asyncio.gather(
            self._moves(conversation, commit),
            texts_after(self._texts_seen if self._positions and self._texts_seen < last_text else None),
        )
        gone = [self._positions.pop(message_id) for message_id in moves if message_id in self._positions]
        yield dict.fromkeys(gone)

        unread = {message_id: position for message_id, position in moves.items() if position is not None}
        self._positions.update(unread)
        while rows:
            yield {self._positions[row.key]: _message(row.value) for row in rows if row.key in self._positions}
            for row in rows:
                unread.pop(row.key, None)
            rows, after = await texts_after(after)

        added = list(unread.items())
        for start in range(0, len(added), BATCH_SIZE):
            batch = dict(added[start : start + BATCH_SIZE])
            texts = await open_records().records.get_many(TEXTS, list(batch))
            yield dict(zip(batch.values(), map(_message, texts), strict=True))
        self._commit, self._texts_seen = commit, max(self._texts_seen, last_text)

    async def _moves(self, conversation: Conversation, commit: int) -> dict[str, int | None]:
        """The messages whose place is different, with their new position if they have one."""
        journal = conversation.journal
        if self._commit is not None and abs(commit - self._commit) <= LONGEST_WALK:
            # The earlier commit is gone if its turn was discarded.
            with suppress(Stale):
                return {
                    message_id: cell[0] if (cell := before if step.backwards else after) else None
                    for step in await journal.steps(self._commit, commit)
                    for message_id, (before, after) in step.commit.replaced.get(BRANCH, {}).items()
                }
        state = Cells(conversation.database, conversation.keys.state, 0, partial(journal.changes, target=commit))
        now = {row.key: row.position for row in await state.scan(BRANCH)}
        known = self._positions
        return {key: now.get(key) for key in now | known if now.get(key) != known.get(key)}


def _message(stored: bytes | None) -> Message | None:
    return None if stored is None else decode_message(stored).message
