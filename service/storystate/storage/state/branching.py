"""Copying a branch into a new conversation, and cutting a leaf off the tree."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from storystate import pacing
from storystate.errors import Conflict
from storystate.storage.keys import Shelf
from storystate.storage.redis.staging import spill
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state import shelves, summaries
from storystate.storage.state.cells import Cells, Row
from storystate.storage.state.chapters import OUTLINE, Chapters
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import BRANCH, TEXTS, Messages, added_by, with_uses
from storystate.storage.state.passes import PASSES
from storystate.storage.state.shelves import Cell, Change, Changes, Stamp
from storystate.storage.state.turns import TURNS, Turns, decode_turn

TURNS_AT_ONCE = 25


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
            conversation.drop_write(step)
        await Messages(conversation).release(added_by(steps))
        await conversation.turns.delete(name)
        if doomed.tracking in ("pending", "failed"):
            await conversation.records.delete(PASSES, name)
    await conversation.visit(turn.parent if conversation.record.head == turn_id else None)
    conversation.move_head()


async def fork(source: Conversation, copy: Conversation, transaction: Transaction, *, history: bool) -> None:
    """Fill the new conversation `copy` from the turn that `source` is at. Most of it can be read only once committed.

    With `history` it gets that turn's ancestors and their messages, so it can be rewound like the original.
    """
    # A copy must not outlast an erasure that removes its source while it is being made.
    transaction.require(source.keys.root, "character", source.namespace.character(source.record.character).root)
    copying = _Copying(source, copy, transaction)
    if history:
        await copying.history()
    await copying.state(without=() if history else (BRANCH, OUTLINE[0]))
    transaction.charge(copy.namespace, copying.size, copy.caller.limits)
    copy.record.bytes += copying.size
    await summaries.write_order(copy.records, replace(await summaries.read_order(source.records), setbacks=0))


class _Copying:
    """It writes each piece as soon as it has read it, so a long story is never in memory whole."""

    def __init__(self, source: Conversation, copy: Conversation, transaction: Transaction) -> None:
        self._source = source
        self._copy = copy
        self._transaction = transaction
        self._commits = set[int]()
        # For each of them, the messages that it adds to a branch.
        self._added: list[list[str]] = []
        self.size = 0

    async def state(self, without: Collection[str]) -> None:
        """The shelf may move between pieces, so each is corrected for its own stamp."""
        source, state = self._source, self._copy.state
        copied, stamps = defaultdict[str, set[str]](set), set[Stamp | None]()
        # The copied commits may hold later positions than any cell does now.
        state.last_position = max(state.last_position, source.state.last_position)
        async for stamp, piece in shelves.walk(source.database, source.keys.state):
            path = await source.journal.changes(stamp, source.turn.commit)
            cells: Iterable[tuple[str, str, Cell | None]] = (
                each for each in piece if each[1] not in path.get(each[0], ())
            )
            if stamp not in stamps:
                stamps.add(stamp)
                cells = chain(cells, ((name, key, after) for name in path for key, (_, after) in path[name].items()))
            async for batch in pacing.batches(cells, shelves.PIECE_CELLS):
                changes: Changes = {}
                for collection, key, cell in batch:
                    if cell and collection not in without and key not in copied[collection]:
                        copied[collection].add(key)
                        changes.setdefault(collection, {})[key] = Change(None, cell)
                        state.last_position = max(state.last_position, cell.position)
                await self._write(self._copy.keys.state, changes)

    async def history(self) -> None:
        source, copy = self._source, self._copy
        await self._commits_between(source.turn.commit, 0)
        async for batch in pacing.batches(await self._ancestors(), TURNS_AT_ONCE):
            records = Cells(copy.database, copy.keys.records, copy.records.last_position, lens=None)
            for row in batch:
                turn = decode_turn(row.value)
                # A manual edit made after the next turn began is off the branch, yet part of its own turn.
                if turn.commit and turn.commit not in self._commits:
                    await self._commits_between(turn.commit, turn.base)
                # An ancestor that was continued after its child began may have a pass pending, which is not copied.
                turn.tracking = "failed" if turn.tracking == "pending" else turn.tracking
                # The copy has its first turn already.
                await (copy.turns if turn.parent is None else Turns(records)).put(row.key, turn)
                copy.records.last_position = records.last_position = max(
                    copy.records.last_position, records.last_position
                )
            await self._write(copy.keys.records, records.changes())
        await copy.turns.put(source.turn_id, source.turn)
        await self._messages()
        copy.record.last_commit = max(self._commits, default=0)
        await copy.visit(source.turn_id)
        copy.move_head()

    async def _ancestors(self) -> list[Row]:
        """Oldest first."""
        rows = {row.key: row async for row in pacing.paced(await self._source.records.scan(TURNS))}

        def upwards(parent: str | None) -> Iterator[Row]:
            while parent is not None:
                yield rows[parent]
                parent = decode_turn(rows[parent].value).parent

        return (await pacing.gathered(upwards(self._source.turn.parent)))[::-1]

    async def _commits_between(self, last: int, base: int) -> None:
        async for piece in self._source.journal.walk(last, base):
            steps = [step for step in piece if step.number not in self._commits]
            self._commits.update(step.number for step in steps)
            self._added += (added_by([step]) for step in steps)
            self.size += sum(len(step.stored) for step in steps)
            self._transaction.add_many("HSET", self._copy.keys.journal, [part for step in steps for part in step[:2]])
            await spill(self._transaction)

    async def _messages(self) -> None:
        source, records, uses = self._source, self._copy.records, Counter[str]()
        async for batch in pacing.batches(chain.from_iterable(reversed(self._added)), pacing.FEW_ITEMS):
            uses.update(batch)
        async for reading in shelves.get_in_pieces(source.database, source.keys.records, TEXTS, list(uses)):
            source.journal.commit_at(reading.stamp)
            texts = {}
            for message_id, cell in reading.cells.items():
                if cell:
                    records.last_position += 1
                    texts[message_id] = Change(
                        None, Cell(records.last_position, with_uses(cell.value, uses[message_id]))
                    )
            await self._write(self._copy.keys.records, {TEXTS: texts})
        # After the texts, so that an edit made meanwhile cannot leave the copy a chapter from before it.
        await Chapters(source.records).copy_to(Chapters(records), uses)

    async def _write(self, shelf: Shelf, changes: Changes) -> None:
        self.size += shelves.write(self._transaction, shelf, changes)
        await spill(self._transaction)
