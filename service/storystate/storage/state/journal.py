"""A conversation's commits. Each records what changed, before and after, and names its parent.

The state shelf holds one commit's state. Any other commit's state is that shelf seen through the changes on
the path between the two, so reading it, or moving there, costs what changed.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple

from storystate import pacing
from storystate.fairness import large_jobs
from storystate.storage.keys import ConversationKeys
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.transaction import Stale
from storystate.storage.state import shelves, splices
from storystate.storage.state.causes import UNKNOWN, Causes, Writers, WritersByCell
from storystate.storage.state.cells import Cells
from storystate.storage.state.shelves import Cell, Change, Changes, Stamp
from storystate.storage.state.splices import Splice

# A value at least this long is journalled as a difference rather than twice in full.
SPLICE_FROM_BYTES = 256
BYTES_BETWEEN_PAUSES = 32 * 1024
COMMITS_AT_ONCE = 200
PART_CELLS = 1000
# How many times its stored size a commit takes in memory.
DECODED_GROWTH = 8

_WALK = Script("walk")
_GET = Script("get_commits")

T = TypeVar("T")
StoredCell = tuple[int, Raw] | None
Replaced = dict[str, dict[str, tuple[StoredCell, StoredCell]]]


class Commit(Struct, array_like=True, omit_defaults=True):
    parent: int
    replaced: Replaced
    spliced: dict[str, dict[str, list[Splice]]] = {}
    # Its request named no turn, and so meant the story as it stood.
    at_head: bool = False
    # The commits of other turns whose writes it makes again.
    carried: Sequence[int] = ()
    # A large write is a chain of commits with consecutive numbers. This many of them come before this one.
    earlier_parts: int = 0
    usual_causes: Writers = ()
    other_causes: WritersByCell = {}

    @property
    def causes(self) -> Causes:
        return Causes(self.usual_causes, self.other_causes)


class Step(NamedTuple):
    number: int
    stored: bytes
    commit: Commit
    backwards: bool
    # The stored commits, if it joins several.
    parts: Sequence["Step"] = ()

    @property
    def first_number(self) -> int:
        return self.parts[0].number if self.parts else self.number


decode_commit = msgspec.json.Decoder(Commit).decode


def encode_commit(parent: int, changes: Changes, *, at_head: bool = False, carried: Sequence[int] = ()) -> bytes:
    return _encode(Commit(parent, {}, at_head=at_head, carried=carried), _entries(changes))


def encode_parts(
    parent: int,
    number: int,
    changes: Changes,
    *,
    at_head: bool = False,
    carried: Sequence[int] = (),
    causes: Causes = UNKNOWN,
) -> list[bytes]:
    """A chain of commits from `number` on, so that no read or write of the journal moves all the changes at once."""
    pieces: list[list[tuple[str, str, Change]]] = [[]]
    size = 0
    for entry in _entries(changes):
        if len(pieces[-1]) >= PART_CELLS or size >= shelves.PIECE_BYTES:
            pieces.append([])
            size = 0
        pieces[-1].append(entry)
        size += sum([len(cell.value) for cell in entry[2] if cell])
    return [
        _encode(Commit(number + index - 1 if index else parent, {}, {}, at_head, carried, index), piece, causes)
        for index, piece in enumerate(pieces)
    ]


def _encode(commit: Commit, entries: Iterable[tuple[str, str, Change]], causes: Causes = UNKNOWN) -> bytes:
    commit.usual_causes = causes.usual
    for collection, key, (before, after) in entries:
        if (writers := causes.of(collection, key)) != causes.usual:
            commit.other_causes.setdefault(collection, {})[key] = writers
        if before and after and before.position == after.position and len(before.value) >= SPLICE_FROM_BYTES:
            difference = splices.between(before.value.decode(), after.value.decode())
            commit.spliced.setdefault(collection, {})[key] = difference
        else:
            commit.replaced.setdefault(collection, {})[key] = (_stored(before), _stored(after))
    return encode_briefly(commit, required=2)


def encode_briefly(record: Struct, required: int) -> bytes:
    """An array-like struct without its last fields that are empty, which must be so by default."""
    values = [*astuple(record)]
    while len(values) > required and not values[-1]:
        values.pop()
    return msgspec.json.encode(values)


def encode_changes(changes: Changes) -> bytes:
    """In full, for changes that no shelf will hold the other half of."""
    return msgspec.json.encode(
        {name: {key: [*map(_stored, change)] for key, change in by_key.items()} for name, by_key in changes.items()}
    )


def decode_changes(stored: bytes) -> Changes:
    return _changes(msgspec.json.decode(stored, type=Replaced))


class Journal:
    def __init__(self, database: Database, keys: ConversationKeys, epoch: str) -> None:
        self._database = database
        self._keys = keys
        self._epoch = epoch
        # No other conversation has had it, even under the same id.
        self.name = f"{keys.root} {epoch}"
        self._last_path: tuple[int, int, Changes] = (0, 0, {})

    async def walk(self, origin: int, target: int) -> AsyncIterator[list[Step]]:
        """The stored commits between two others, in pieces. Those to undo, and those to redo, come newest first."""
        while origin != target:
            path = await self._database.run(
                _WALK, (self._keys.journal,), origin, target, COMMITS_AT_ONCE, shelves.PIECE_BYTES
            )
            if path is None:
                raise Stale
            undo, redo, origin, target = path
            sides = ((undo, True), (redo, False))
            yield [Step(number, stored, decode_commit(stored), back) for side, back in sides for number, stored in side]

    async def steps(self, origin: int, target: int) -> list[Step]:
        """One for each write on the way, however many parts it has."""
        return await _joined(await self._path(origin, target))

    async def written_at_head(self, first: int, last: int) -> list[Step]:
        """Those of the commits with these numbers whose requests named no turn."""
        read = self.stored_between(first, last)
        steps = (Step(number, stored, decode_commit(stored), False) async for number, stored in read)
        return await _joined([step async for step in steps if step.commit.at_head])

    async def stored_between(self, first: int, last: int) -> AsyncIterator[tuple[int, bytes]]:
        """With their numbers, on every branch."""
        while first <= last:
            numbers = range(first, min(first + COMMITS_AT_ONCE, last + 1))
            found = await self._database.run(_GET, (self._keys.journal,), shelves.PIECE_BYTES, *numbers)
            for number, stored in enumerate(found, first):
                if stored:
                    yield number, stored
            first += len(found)

    async def changes_in(self, step: Step, state: Cells) -> Changes:
        """What one commit changed. `state` is the state that it left."""
        replaced = step.commit.replaced
        changes = await pacing.aside(sum(map(len, replaced.values())), _changes, replaced)
        for collection, key, difference in _entries(step.commit.spliced):
            row = await state.row(collection, key)
            assert row is not None
            before = splices.apply(row.value.decode(), difference, backwards=True).encode()
            changes.setdefault(collection, {})[key] = Change(Cell(row.position, before), Cell(row.position, row.value))
        return changes

    def commit_at(self, stamp: Stamp | None) -> int:
        epoch, _, commit = (stamp or b"").decode().partition(":")
        if epoch != self._epoch:
            raise Stale
        return int(commit)

    async def changes(self, stamp: Stamp | None, target: int) -> Changes:
        """What turns the state shelf, as it was at `stamp`, into the state of the commit `target`."""
        origin = self.commit_at(stamp)
        if origin == target:
            return {}
        if self._last_path[:2] != (origin, target):
            self._last_path = (origin, target, await self._replay(stamp, await self._path(origin, target)))
        return self._last_path[2]

    async def _path(self, origin: int, target: int) -> list[Step]:
        undo, redo, size = list[Step](), list[Step](), 0
        async for piece in self.walk(origin, target):
            for step in piece:
                (undo if step.backwards else redo).append(step)
                size += len(step.stored)
            if size * DECODED_GROWTH > large_jobs.SMALL_BYTES:
                await large_jobs.take_turn()
        return undo + redo[::-1]

    async def _replay(self, stamp: Stamp | None, steps: list[Step]) -> Changes:
        changes = await self._spliced_cells(stamp, steps)
        handled = 0
        for _, stored, commit, backwards, _ in steps:
            if (handled := handled + len(stored)) > BYTES_BETWEEN_PAUSES:
                # Each difference rebuilds a whole value, so a long way back would hold up the process's other work.
                await asyncio.sleep(0)
                handled = 0
            for collection, key, pair in _entries(commit.replaced):
                before, after = map(_cell, reversed(pair) if backwards else pair)
                by_key = changes.setdefault(collection, {})
                by_key[key] = Change(by_key[key].before if key in by_key else before, after)
            for collection, key, difference in _entries(commit.spliced):
                before, cell = changes[collection][key]
                assert cell is not None
                text = splices.apply(cell.value.decode(), difference, backwards=backwards)
                changes[collection][key] = Change(before, Cell(cell.position, text.encode()))
                handled += len(cell.value)
        return changes

    async def _spliced_cells(self, stamp: Stamp | None, steps: list[Step]) -> Changes:
        """A difference needs the value that it applies to, which only the shelf has."""
        wanted: dict[str, set[str]] = {}
        for step in steps:
            for collection, by_key in step.commit.spliced.items():
                wanted.setdefault(collection, set()).update(by_key)
        changes: Changes = {}
        for collection, keys in wanted.items():
            async for reading in shelves.get_in_pieces(self._database, self._keys.state, collection, list(keys)):
                if reading.stamp != stamp:
                    raise Stale
                unchanged = {key: Change(cell, cell) for key, cell in reading.cells.items()}
                changes.setdefault(collection, {}).update(unchanged)
        return changes


async def _joined(steps: list[Step]) -> list[Step]:
    """Whoever makes a write again on another state must get it whole."""
    if not any(step.commit.earlier_parts for step in steps):
        return steps
    writes = []
    for _, group in groupby(steps, lambda step: step.number - step.commit.earlier_parts):
        first, *rest = parts = sorted(group)
        if first.commit.earlier_parts:
            # The way begins at the first number of this write, and so means what came after it.
            continue
        async for (part,) in pacing.batches(rest, 1):
            for collection, pairs in part.commit.replaced.items():
                first.commit.replaced.setdefault(collection, {}).update(pairs)
            for collection, differences in part.commit.spliced.items():
                first.commit.spliced.setdefault(collection, {}).update(differences)
            for collection, writers in part.commit.other_causes.items():
                first.commit.other_causes.setdefault(collection, {}).update(writers)
        writes.append(first._replace(number=parts[-1].number, stored=b"", parts=parts) if rest else first)
    return writes


def _entries(nested: dict[str, dict[str, T]]) -> Iterator[tuple[str, str, T]]:
    return ((collection, key, entry) for collection, by_key in nested.items() for key, entry in by_key.items())


def _changes(replaced: Replaced) -> Changes:
    return {name: {key: Change(*map(_cell, pair)) for key, pair in by_key.items()} for name, by_key in replaced.items()}


def _stored(cell: Cell | None) -> StoredCell:
    return cell and (cell.position, Raw(cell.value))


def _cell(stored: StoredCell) -> Cell | None:
    return stored and Cell(stored[0], bytes(stored[1]))
