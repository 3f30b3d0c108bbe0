"""A shelf as one unit of work sees it: read lazily, with its own writes held back until the commit."""

import asyncio
import itertools
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import countOf, itemgetter
from typing import NamedTuple

from storystate import pacing
from storystate.fairness import large_jobs, loading
from storystate.storage.keys import Shelf
from storystate.storage.redis.database import Database
from storystate.storage.state import shelves
from storystate.storage.state.causes import UNKNOWN, Causes, Writers, summed_up
from storystate.storage.state.shelves import Cell, Change, Changes, Reading, Stamp

PAGE_SIZE = shelves.PIECE_CELLS
# Beyond this many, sorting the known cells for a short scan costs more than asking Redis.
FEW_CELLS = 2000
STEPS_BETWEEN_PAUSES = 200
# Roughly what Python spends on a cell, or on a collection, beside the values.
OVERHEAD_BYTES = 300

# Given the stamp of a reading, the changes that turn what was read into the state that is wanted.
Lens = Callable[[Stamp | None], Awaitable[Changes]]


class Row(NamedTuple):
    key: str
    position: int
    value: bytes


class Known(NamedTuple):
    """What has been read from a shelf, by collection."""

    # None for a key that is known to be missing.
    cells: defaultdict[str, dict[str, Cell | None]]
    totals: dict[str, int]
    # The position from which on every cell is known. With 0, the whole collection is.
    tails: dict[str, int]
    value_bytes: int

    @property
    def memory(self) -> int:
        # A key that was looked for and is missing can be as long as a request.
        names = sum(map(len, itertools.chain(self.cells, *self.cells.values())))
        entries = 2 * len(self.cells) + sum(map(len, self.cells.values()))
        return self.value_bytes + names + OVERHEAD_BYTES * entries


class Cells:
    def __init__(
        self, database: Database, shelf: Shelf, last_position: int, lens: Lens | None, known: Known | None = None
    ) -> None:
        """Without a lens the shelf is new, and nothing is read from Redis."""
        self._database = database
        self._shelf = shelf
        self._lens = lens
        self.last_position = last_position
        self._known, self._totals, self._tails, self._value_bytes = known or Known(defaultdict(dict), {}, {}, 0)
        self._staged: defaultdict[str, dict[str, Cell | None]] = defaultdict(dict)
        self._growth: defaultdict[str, int] = defaultdict(int)
        # Roughly the memory that this work has taken.
        self.weight = 0
        self._steps = itertools.count(1)
        self._undo: list[tuple[str, str, Cell | None, Writers]] = []
        # Of the writes that are being made.
        self.causes = UNKNOWN
        self._changes: Changes | None = {}
        # By collection and key, the cells that a merge takes to differ whatever their value.
        self.held: set[tuple[str, str]] = set()

    async def get(self, collection: str, key: str) -> bytes | None:
        cell = await self._cell(collection, key)
        return cell and cell.value

    async def get_many(self, collection: str, keys: Sequence[str]) -> list[bytes | None]:
        await self.fetch(collection, keys)
        values = ((cell := self._current(collection, key)) and cell.value for key in keys)
        return await pacing.aside(len(keys), list, values)

    async def get_first(self, collection: str, keys: Sequence[str], room: int) -> list[bytes | None]:
        """As `get_many`, up to the value that fills `room` bytes."""
        values: list[bytes | None] = []
        for at, key in enumerate(keys):
            if key not in self._known[collection]:
                await self._get(collection, keys[at : at + PAGE_SIZE])
            values.append(value := (cell := self._current(collection, key)) and cell.value)
            if (room := room - len(value or b"")) <= 0:
                break
        return values

    async def row(self, collection: str, key: str) -> Row | None:
        cell = await self._cell(collection, key)
        return cell and Row(key, *cell)

    async def count(self, collection: str) -> int:
        if collection not in self._totals:
            await self._get(collection, ())
        return self._totals[collection] + self._growth[collection]

    async def scan(
        self, collection: str, limit: int | None = None, *, after: int | None = None, reverse: bool = False
    ) -> list[Row]:
        """Rows in order of position, beginning beyond the position `after` in the direction of the scan."""
        rows: list[Row] = []
        while limit is None or len(rows) < limit:
            size = None if limit is None else limit - len(rows) + self._hidden(collection)
            page, after = await self._stretch(collection, after, size, reverse)
            rows += page
            if after is None:
                break
        return rows[:limit]

    async def as_array(self, collection: str) -> bytes:
        """The values as one JSON array, for a collection whose cells are only ever added at its end."""
        rows = await self.scan(collection)
        return b"[%b]" % await pacing.aside(len(rows), b",".join, (row.value for row in rows))

    async def page(
        self, collection: str, after: int | None, limit: int, *, reverse: bool = False
    ) -> tuple[list[Row], int | None]:
        """Up to `limit` rows, and the `after` of the next page if there is one."""
        rows = await self.scan(collection, limit + 1, after=after, reverse=reverse)
        return rows[:limit], rows[limit - 1].position if len(rows) > limit else None

    def knows(self, collection: str, key: str) -> bool:
        """Whether getting the cell would take no read."""
        return key in self._known[collection] or self._tails.get(collection) == 0

    async def fetch(self, collection: str, keys: Sequence[str]) -> None:
        """Read cells together, ahead of getting or putting them one by one."""
        known = self._known[collection]
        missing = [key for key in keys if key not in known]
        for start in range(0, len(missing), PAGE_SIZE):
            if start:
                await asyncio.sleep(0)
            piece = missing[start : start + PAGE_SIZE]
            while piece:
                await self._get(collection, piece)
                piece = [key for key in piece if key not in known]

    async def put(self, collection: str, key: str, value: bytes, *, move_to_end: bool = False) -> None:
        cell = await self._cell(collection, key)
        position = self._next_position() if cell is None or move_to_end else cell.position
        self._write(collection, key, Cell(position, value))

    def append(self, collection: str, value: bytes, tag: str = "", was: str = "") -> str:
        """Add a cell under a key of its own, which ends in `tag`, without reading anything.

        One that a merge brings has the causes of the key that it `was` under.
        """
        position = self._next_position()
        key = f"{position}{tag}"
        self._known[collection][key] = None
        self._write(collection, key, Cell(position, value), was)
        return key

    async def swap(self, collection: str, old_key: str, new_key: str, value: bytes) -> None:
        """Put a cell in the position of another, which must exist."""
        old, _ = await self._cell(collection, old_key), await self._cell(collection, new_key)
        assert old is not None
        self._write(collection, old_key, None)
        self._write(collection, new_key, Cell(old.position, value))

    async def merge(self, edits: Iterable[tuple[str, str, Change]], *, wins: bool = False) -> bool:
        """Make changes that were worked out on another state: all, or none if this one differs in any of their cells.

        With `wins` they are made regardless.
        """
        edits = list(edits)
        for collection, key, (before, _) in edits:
            was = before and before.value
            if not wins and ((collection, key) in self.held or await self.get(collection, key) != was):
                return False
        for collection, key, (before, after) in edits:
            if after is None:
                await self.delete(collection, key)
            else:
                await self.put(
                    collection, key, after.value, move_to_end=bool(before and before.position != after.position)
                )
        return True

    async def delete(self, collection: str, key: str) -> bool:
        existed = await self._cell(collection, key) is not None
        if existed:
            self._write(collection, key, None)
        return existed

    async def trim(self, collection: str, keep: int = 0) -> None:
        """Delete the oldest cells beyond `keep`."""
        excess = await self.count(collection) - keep
        if excess > 0:
            for row in await self.scan(collection, excess):
                await self.delete(collection, row.key)

    @property
    def writes(self) -> int:
        """How many stand so far, counting those that left a value as it was."""
        return len(self._undo)

    def roll_back(self, writes: int) -> None:
        """Take back all but the first `writes` writes."""
        while len(self._undo) > writes:
            self._stage(*self._undo.pop()[:3])

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Take back the writes made inside if an exception leaves."""
        writes = self.writes
        try:
            yield
        except BaseException:
            self.roll_back(writes)
            raise

    @contextmanager
    def crediting(self, causes: Causes) -> Iterator[None]:
        """The writes made inside have these causes."""
        outer, self.causes = self.causes, causes
        try:
            yield
        finally:
            self.causes = outer

    def credited(self, since: int = 0) -> Causes:
        """The causes of the writes that stand, but for the first `since`."""
        return summed_up((collection, key, writers) for collection, key, _, writers in self._undo[since:])

    def caused_changes(self) -> dict[tuple[str, str], Change]:
        """By collection and key, what has become of each cell since the first write to it that has a cause."""
        changes: dict[tuple[str, str], Change] = {}
        for collection, key, before, writers in self._undo:
            if writers and (collection, key) not in changes:
                changes[collection, key] = Change(before, self._current(collection, key))
        return changes

    async def collect(self) -> Changes:
        """`changes`, without holding up the loop if they are many. They are then at hand until the next write."""
        await self._wait_if_large()
        return await pacing.aside(self.writes, self.changes) if self._changes is None else self._changes

    @property
    def size(self) -> int:
        """How many cells it holds in memory."""
        return sum(map(len, self._known.values()))

    @property
    def is_small(self) -> bool:
        """Only then may a memo share what it knows, since a large one is emptied after its job."""
        return self.weight <= large_jobs.SMALL_BYTES and self.size <= FEW_CELLS

    def changes(self) -> Changes:
        if self._changes is None:
            self._changes = {}
            for collection, staged in self._staged.items():
                known = self._known[collection]
                if changed := {key: Change(known[key], cell) for key, cell in staged.items() if cell != known[key]}:
                    self._changes[collection] = changed
        return self._changes

    def rewritten(self) -> Changes:
        """The cells that were given the value that they had."""
        same: Changes = {}
        for collection, key, _, _ in self._undo:
            if (cell := self._current(collection, key)) and cell == self._known[collection][key]:
                same.setdefault(collection, {})[key] = Change(cell, cell)
        return same

    def take_back(self, writes: int) -> Changes:
        """Roll back as `roll_back` does, and give what those writes had changed."""
        written = {(collection, key): self._current(collection, key) for collection, key, *_ in self._undo[writes:]}
        self.roll_back(writes)
        changes: Changes = {}
        for (collection, key), after in written.items():
            if after != (before := self._current(collection, key)):
                changes.setdefault(collection, {})[key] = Change(before, after)
        return changes

    def once_committed(self) -> Known:
        """What the next unit of work can take as known, if these writes commit and no others do."""
        cells = defaultdict(dict, self._known)
        totals, value_bytes = dict(self._totals), self._value_bytes
        for collection, staged in self._staged.items():
            if staged:
                known = cells[collection]
                value_bytes += _value_bytes(staged.values()) - _value_bytes(map(known.get, staged))
                cells[collection] = known | staged
            if collection in totals:
                totals[collection] += self._growth[collection]
        return Known(cells, totals, dict(self._tails), value_bytes)

    def _next_position(self) -> int:
        self.last_position += 1
        return self.last_position

    async def _cell(self, collection: str, key: str) -> Cell | None:
        if not next(self._steps) % STEPS_BETWEEN_PAUSES:
            # Work on a large store would otherwise hold up every other job of the process.
            await asyncio.sleep(0)
            await self._wait_if_large()
        if key not in self._known[collection]:
            await self._get(collection, (key,))
        return self._current(collection, key)

    def _current(self, collection: str, key: str) -> Cell | None:
        staged = self._staged[collection]
        return staged[key] if key in staged else self._known[collection][key]

    def _hidden(self, collection: str) -> int:
        """At most how many stored rows a scan will find deleted."""
        return countOf(self._staged[collection].values(), None)

    def _write(self, collection: str, key: str, cell: Cell | None, was: str = "") -> None:
        self._undo.append((collection, key, self._stage(collection, key, cell), self.causes.of(collection, was or key)))
        self.weight += OVERHEAD_BYTES + (len(cell.value) if cell else 0)

    def _stage(self, collection: str, key: str, cell: Cell | None) -> Cell | None:
        """Returns the cell that was there."""
        before = self._current(collection, key)
        self._growth[collection] += (cell is not None) - (before is not None)
        self._staged[collection][key], self._changes = cell, None
        return before

    async def _get(self, collection: str, keys: Sequence[str]) -> None:
        """At least the first of the keys."""
        if self._lens is None or self._tails.get(collection) == 0:
            self._totals.setdefault(collection, 0)
            self._known[collection].update(dict.fromkeys(keys))
            return
        reading = await shelves.get(self._database, self._shelf, collection, keys, shelves.PIECE_BYTES)
        corrections = await self._corrections(collection, reading, self._lens)
        cells = {key: corrections[key].after if key in corrections else cell for key, cell in reading.cells.items()}
        self._learn(collection, cells)
        await self._wait_if_large()

    def _learn(self, collection: str, cells: dict[str, Cell | None]) -> None:
        """What was read first stays: a write is journalled against the value that it was computed from."""
        known = self._known[collection]
        new = {key: cell for key, cell in cells.items() if key not in known}
        known.update(new)
        size = _value_bytes(new.values())
        self._value_bytes += size
        self.weight += size + OVERHEAD_BYTES * len(new)

    async def _wait_if_large(self) -> None:
        if self._value_bytes > loading.FREE_BYTES:
            await loading.make_room(loading.MUCH)
        if self.weight > large_jobs.SMALL_BYTES:
            large_jobs.tidy_afterwards(self._let_go)
            await large_jobs.take_turn()

    async def _let_go(self) -> None:
        """Python would free them all without a pause."""
        self._tails.clear()
        await pacing.empty(self._undo, *(self._changes or {}).values(), *self._staged.values(), *self._known.values())

    async def _corrections(self, collection: str, reading: Reading, lens: Lens) -> dict[str, Change]:
        corrections = (await lens(reading.stamp)).get(collection, {})
        if collection not in self._totals:
            growth = sum((after is not None) - (before is not None) for before, after in corrections.values())
            self._totals[collection] = reading.total + growth
            if self._totals[collection] == 0:
                self._tails[collection] = 0
        return corrections

    async def _stretch(
        self, collection: str, after: int | None, size: int | None, reverse: bool
    ) -> tuple[list[Row], int | None]:
        """The rows in the next stretch of positions, and where that stretch ends unless it is the last."""
        known, tail = self._known[collection], self._tails.get(collection, math.inf)
        within_tail = tail < (after or math.inf) if reverse else tail <= (after or 0)
        if self._lens is None or (within_tail and (len(known) <= FEW_CELLS or size is None)):
            cells, end = known, (self._tails.get(collection) or None) if reverse else None
        else:
            cells, end = await self._read_stretch(collection, after, size, reverse, self._lens)
        # Copied, since another read of the same job may add to what is known while the thread sorts.
        cells = cells | self._staged[collection]
        return await pacing.aside(len(cells), _in_order, cells, after, end, size, reverse), end

    async def _read_stretch(
        self, collection: str, after: int | None, size: int | None, reverse: bool, lens: Lens
    ) -> tuple[dict[str, Cell | None], int | None]:
        """The shelf may move between pieces, so each is seen through the lens for its own stamp."""
        cells: dict[str, Cell | None] = {}
        end, left, stamps = after, size or shelves.UNBOUNDED, set[Stamp | None]()
        while left:
            limit = min(left, PAGE_SIZE)
            reading = await shelves.scan(
                self._database, self._shelf, collection, end, limit, reverse, shelves.PIECE_BYTES
            )
            piece, end = reading.cells, None
            if (reading.is_cut or limit == len(piece) < reading.total) and (last := next(reversed(piece.values()))):
                end = last.position
            left = 0 if end is None else left - len(piece)
            if corrections := await self._corrections(collection, reading, lens):
                piece = {key: cell for key, cell in piece.items() if key not in corrections}
                if reading.stamp not in stamps:
                    stamps.add(reading.stamp)
                    async for batch in pacing.batches(corrections.items()):
                        self._learn(collection, corrected := {key: change.after for key, change in batch})
                        cells.update(corrected)
            self._learn(collection, piece)
            cells.update(piece)
            await self._wait_if_large()
        joins_tail = after is None or (reverse and after == self._tails.get(collection))
        if joins_tail and (reverse or end is None):
            self._tails[collection] = end or 0
        return cells, end


def _in_order(
    cells: dict[str, Cell | None], after: int | None, end: int | None, size: int | None, reverse: bool
) -> list[Row]:
    sign = -1 if reverse else 1
    low = -math.inf if after is None else sign * after
    high = math.inf if end is None else sign * end
    found = [(at, key, cell) for key, cell in cells.items() if cell and low < (at := sign * cell.position) <= high]
    found.sort(key=itemgetter(0))
    # A short scan wants no more than `size`, however many cells are known.
    return [Row(key, *cell) for _, key, cell in found[:size]]


def _value_bytes(cells: Iterable[Cell | None]) -> int:
    return sum([len(cell.value) for cell in cells if cell])
