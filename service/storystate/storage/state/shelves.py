"""How cells lie in Redis.

A cell is one JSON value under a key in a named collection, with a position that orders it there. Every read
also returns the owner's stamp, which says what state the shelf was in at that moment.
"""

from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

from storystate import pacing
from storystate.fairness import loading
from storystate.storage.keys import Shelf
from storystate.storage.redis.database import Argument, Database, Script
from storystate.storage.redis.transaction import Transaction

SEPARATOR = "\x1f"
POSITION_DIGITS = 9
# Redis serves nobody else while it reads, so a long read is made in pieces of about this size.
PIECE_CELLS = 500
PIECE_BYTES = 256 * 1024
# A script copies a value three times more than a plain command does.
LONGEST_IN_A_SCRIPT = 1024 * 1024
UNBOUNDED = 2**53

_GET = Script("get_cells")
_SCAN = Script("scan_cells")
_WALK = Script("walk_shelf")


class Cell(NamedTuple):
    position: int
    value: bytes


class Change(NamedTuple):
    before: Cell | None
    after: Cell | None


# Says what state a shelf is in. It is stored in the field `mark` of the shelf's owner.
Stamp = bytes

# By collection, then by key.
Changes = dict[str, dict[str, Change]]


class Reading(NamedTuple):
    stamp: Stamp | None
    # How many cells the whole collection has.
    total: int
    cells: dict[str, Cell | None]
    # A scan ran out of room before it reached its limit.
    is_cut: bool = False


async def get(database: Database, shelf: Shelf, collection: str, keys: Sequence[str], room: int = UNBOUNDED) -> Reading:
    """The keys that come after `room` bytes are left out."""
    prefix = collection + SEPARATOR
    # Records do not rewind, so a value and the stamp need not be of one moment.
    longest = LONGEST_IN_A_SCRIPT if shelf.name == "records" and room <= LONGEST_IN_A_SCRIPT else 0
    stamp, total, values = await _read(database, _GET, shelf, (prefix, room, longest), keys)
    if values and isinstance(values[-1], int):
        async with loading.room_for(loading.MUCH):
            values[-1] = await database.call("HGET", shelf.values, prefix + keys[len(values) - 1])
        stamp = await database.call("HGET", shelf.owner, "mark")
    return Reading(stamp, total, {key: value and _cell(value) for key, value in zip(keys, values, strict=False)})


async def get_in_pieces(
    database: Database, shelf: Shelf, collection: str, keys: Sequence[str]
) -> AsyncIterator[Reading]:
    keys, done = list(dict.fromkeys(keys)), 0
    while done < len(keys):
        yield (reading := await get(database, shelf, collection, keys[done : done + PIECE_CELLS], PIECE_BYTES))
        done += len(reading.cells)


async def scan(
    database: Database,
    shelf: Shelf,
    collection: str,
    after: int | None,
    limit: int,
    reverse: bool,
    room: int = UNBOUNDED,
) -> Reading:
    prefix = collection + SEPARATOR
    first, last = f"[{prefix}", f"({prefix}~"
    if reverse:
        bounds = ("ZREVRANGEBYLEX", last if after is None else f"({_member(collection, after, '')}", first)
    else:
        bounds = ("ZRANGEBYLEX", first if after is None else f"[{_member(collection, after + 1, '')}", last)
    stamp, total, keys, values, wanted = await _read(
        database, _SCAN, shelf, (prefix, *bounds, limit, POSITION_DIGITS, room)
    )
    cells: dict[str, Cell | None] = {key.decode(): _cell(value) for key, value in zip(keys, values, strict=True)}
    return Reading(stamp, total, cells, len(cells) < wanted)


async def _read(
    database: Database, script: Script, shelf: Shelf, arguments: Sequence[Argument], keys: Sequence[str] = ()
) -> Any:
    """A large cell is read only once there is room for it."""
    touched = shelf.owner, shelf.values, shelf.order
    if found := await database.run(script, touched, *arguments, loading.largest_unasked(), *keys):
        return found
    async with loading.room_for(loading.MUCH):
        return await database.run(script, touched, *arguments, 0, *keys)


async def walk(
    database: Database, shelf: Shelf, first_collection: str = ""
) -> AsyncIterator[tuple[Stamp | None, list[tuple[str, str, Cell]]]]:
    """Every cell with its collection and key, in pieces. Each piece has its own stamp, and the last one is empty."""
    touched, start = (shelf.owner, shelf.values, shelf.order), f"[{first_collection}".encode()
    longest = LONGEST_IN_A_SCRIPT if shelf.name == "records" else 0
    while True:
        stamp, members, values = await database.run(
            _WALK, touched, start, PIECE_CELLS, SEPARATOR, POSITION_DIGITS, PIECE_BYTES, longest
        )
        if values and isinstance(values[-1], list):
            async with loading.room_for(loading.MUCH):
                values[-1] = await database.call("HGET", shelf.values, *values[-1])
            if values[-1] is None:
                # It has been deleted meanwhile.
                continue
            stamp = await database.call("HGET", shelf.owner, "mark")
        names = (member.decode().partition(SEPARATOR) for member in members)
        placed = zip(names, map(_cell, values), strict=True)
        yield stamp, [(collection, rest[POSITION_DIGITS:], cell) for (collection, _, rest), cell in placed]
        if not members:
            return
        start = b"(" + members[-1]


def parse(field: str, stored: bytes) -> tuple[str, str, Cell]:
    """The collection, key and cell in one field of a shelf's hash."""
    collection, _, key = field.partition(SEPARATOR)
    return collection, key, _cell(stored)


def write(transaction: Transaction, shelf: Shelf, changes: Changes) -> int:
    """Returns by how many bytes the shelf grows."""
    stored: list[Argument] = []
    removed: list[Argument] = []
    placed: list[Argument] = []
    displaced: list[Argument] = []
    fields: list[str] = []
    growth = 0
    for collection, by_key in changes.items():
        for key, (before, after) in by_key.items():
            field = collection + SEPARATOR + key
            fields.append(field)
            moved = before is None or after is None or before.position != after.position
            if before is not None:
                growth -= len(field) + len(before.value)
                if moved:
                    displaced.append(_member(collection, before.position, key))
            if after is None:
                removed.append(field)
                continue
            growth += len(field) + len(after.value)
            stored += (field, b"%d %b" % after)
            if moved:
                placed += (0, _member(collection, after.position, key))
    for command, key, arguments in (
        ("HDEL", shelf.values, removed),
        ("HSET", shelf.values, stored),
        ("ZREM", shelf.order, displaced),
        ("ZADD", shelf.order, placed),
    ):
        if arguments:
            transaction.add_many(command, key, arguments)
    transaction.touch(shelf.owner, shelf.name, fields)
    return growth


async def write_paced(transaction: Transaction, shelf: Shelf, changes: Changes) -> int:
    return await pacing.aside(count(changes), write, transaction, shelf, changes)


def count(*all_changes: Changes) -> int:
    return sum([len(by_key) for changes in all_changes for by_key in changes.values()])


def size_change(*all_changes: Changes) -> int:
    """By how many bytes the values get longer."""
    growth = 0
    for changes in all_changes:
        for by_key in changes.values():
            for before, after in by_key.values():
                growth += (len(after.value) if after else 0) - (len(before.value) if before else 0)
    return growth


def compose(first: Changes, second: Changes) -> Changes:
    """The effect of one set of changes followed by another."""
    if not first:
        return second
    combined = {collection: dict(by_key) for collection, by_key in first.items()}
    for collection, by_key in second.items():
        target = combined.setdefault(collection, {})
        for key, change in by_key.items():
            target[key] = Change(target[key].before, change.after) if key in target else change
    return combined


def _member(collection: str, position: int, key: str) -> str:
    return f"{collection}{SEPARATOR}{position:0{POSITION_DIGITS}x}{key}"


def _cell(stored: bytes) -> Cell:
    position, _, value = stored.partition(b" ")
    return Cell(int(position), value)
