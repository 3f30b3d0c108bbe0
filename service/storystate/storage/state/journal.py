"""A conversation's commits. Each records what changed, before and after, and names its parent.

The state shelf holds one commit's state. Any other commit's state is that shelf seen through the changes on
the path between the two, so reading it, or moving there, costs what changed.
"""

import asyncio
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple

from storystate.storage.keys import ConversationKeys
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.transaction import Stale
from storystate.storage.state import shelves, splices
from storystate.storage.state.cells import Cells
from storystate.storage.state.shelves import Cell, Change, Changes, Stamp
from storystate.storage.state.splices import Splice

# A value at least this long is journalled as a difference rather than twice in full.
SPLICE_FROM_BYTES = 256
BYTES_BETWEEN_PAUSES = 1024 * 1024
COMMITS_AT_ONCE = 200

_WALK = Script("walk")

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


class Step(NamedTuple):
    number: int
    stored: bytes
    commit: Commit
    backwards: bool


decode_commit = msgspec.json.Decoder(Commit).decode


def encode_commit(parent: int, changes: Changes, *, at_head: bool = False, carried: Sequence[int] = ()) -> bytes:
    commit = Commit(parent, {}, at_head=at_head, carried=carried)
    for collection, by_key in changes.items():
        for key, (before, after) in by_key.items():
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
        self._last_path: tuple[int, int, Changes] = (0, 0, {})

    async def steps(self, origin: int, target: int) -> list[Step]:
        if origin == target:
            return []
        path = await self._database.run(_WALK, (self._keys.journal,), origin, target)
        if path is None:
            raise Stale
        undo, redo = path
        return [Step(number, stored, decode_commit(stored), True) for number, stored in undo] + [
            Step(number, stored, decode_commit(stored), False) for number, stored in reversed(redo)
        ]

    async def written_at_head(self, first: int, last: int) -> list[Step]:
        """Those of the commits with these numbers whose requests named no turn."""
        steps: list[Step] = []
        for start in range(first, last + 1, COMMITS_AT_ONCE):
            numbers = range(start, min(start + COMMITS_AT_ONCE, last + 1))
            found = zip(numbers, await self._database.call("HMGET", self._keys.journal, *numbers), strict=True)
            read = (Step(number, stored, decode_commit(stored), False) for number, stored in found if stored)
            steps += (step for step in read if step.commit.at_head)
        return steps

    async def changes_in(self, step: Step, state: Cells) -> Changes:
        """What one commit changed. `state` is the state that it left."""
        changes = _changes(step.commit.replaced)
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
            self._last_path = (origin, target, await self._replay(stamp, await self.steps(origin, target)))
        return self._last_path[2]

    async def _replay(self, stamp: Stamp | None, steps: list[Step]) -> Changes:
        changes = await self._spliced_cells(stamp, steps)
        handled = 0
        for _, stored, commit, backwards in steps:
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
            reading = await shelves.get(self._database, self._keys.state, collection, list(keys))
            if reading.stamp != stamp:
                raise Stale
            changes[collection] = {key: Change(cell, cell) for key, cell in reading.cells.items()}
        return changes


def _entries(nested: dict[str, dict[str, T]]) -> Iterator[tuple[str, str, T]]:
    return ((collection, key, entry) for collection, by_key in nested.items() for key, entry in by_key.items())


def _changes(replaced: Replaced) -> Changes:
    return {name: {key: Change(*map(_cell, pair)) for key, pair in by_key.items()} for name, by_key in replaced.items()}


def _stored(cell: Cell | None) -> StoredCell:
    return cell and (cell.position, Raw(cell.value))


def _cell(stored: StoredCell) -> Cell | None:
    return stored and Cell(stored[0], bytes(stored[1]))
