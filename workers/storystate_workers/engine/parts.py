"""The parts that a built-in's store is made of. Reading or writing one item touches no other."""

import string
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from decimal import Decimal
from types import GenericAlias
from typing import Annotated, Any, Generic, NamedTuple, Self, TypeVar

import msgspec
from msgspec import UNSET, Meta, Raw

from storystate import exact_json, pacing
from storystate.storage.state.cells import Cells, Row
from storystate.storage.state.shelves import Change, Changes
from storystate_workers.engine.budget import MOST_LISTED, Block, listing
from storystate_workers.engine.failures import InvalidStore, StoreFull
from storystate_workers.engine.json_edits import GONE, edited_alike

T = TypeVar("T")

MAX_NAME_LENGTH = 200
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
# Text from which an id can be made.
MAX_TITLE_LENGTH = 1000
Title = Annotated[str, Meta(min_length=1, max_length=MAX_TITLE_LENGTH)]


class Item(NamedTuple, Generic[T]):
    key: str
    value: T
    position: int


class ItemChange(NamedTuple):
    """In the terms of the store's JSON. `UNSET` stands for an item that is not there."""

    path: list[str]
    before: Any
    after: Any


class Part(ABC, Generic[T]):
    """One property of a store. A `derived` part is kept and rewound, but is not in the store's JSON."""

    name: str
    _cells: Cells
    collection: str
    _max_items: int

    def __init__(self, kind: type[T] | Any, *, counted: bool = False, derived: bool = False) -> None:
        self.kind = kind
        self.counted = counted
        self.derived = derived
        self._decode: Callable[[bytes | Raw], T] = msgspec.json.Decoder(kind, float_hook=Decimal).decode

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def bound(self, cells: Cells, collection: str, max_items: int) -> Self:
        # Several times as quick as `copy.copy`, and done for every part in every job.
        part = object.__new__(type(self))
        vars(part).update(vars(self), _cells=cells, collection=collection, _max_items=max_items)
        return part

    async def count(self) -> int:
        return await self._cells.count(self.collection)

    @abstractmethod
    def json_type(self) -> Any: ...

    @abstractmethod
    async def dump(self) -> Any: ...

    async def as_json(self) -> bytes:
        return exact_json.encode(await self.dump())

    @abstractmethod
    async def restore(self, written: Raw | None) -> None:
        """Become what a store's JSON has for this property, or empty."""

    def item_changed(self, key: str, change: Change) -> ItemChange:
        return ItemChange([self.name], *(Raw(cell.value) if cell else UNSET for cell in change))

    def edited_alike(self, present: bytes | None, before: bytes, after: bytes) -> bytes | None:
        """The cell that the same edit makes of another one. None if that is no valid item."""
        value = edited_alike(GONE if present is None else self._plain(present), self._plain(before), self._plain(after))
        try:
            return exact_json.encode(self._like(after, self._decode(exact_json.encode(value))))
        except msgspec.ValidationError:
            return None

    def _plain(self, cell: bytes) -> Any:
        return exact_json.decode(cell)

    def _like(self, cell: bytes, value: T) -> Any:
        """What a cell holds, were this its value."""
        return value

    def _parse(self, written: Raw, kind: Any, where: str) -> Any:
        try:
            return self._decode(written) if kind is self.kind else msgspec.json.decode(written, type=kind)
        except msgspec.ValidationError as error:
            raise InvalidStore(f"The store's {self.name}{where} is wrong: {error}.") from None

    async def is_full(self) -> bool:
        return self.counted and await self.count() >= self._max_items

    async def _check_room(self, items: int) -> None:
        if self.counted and items > self._max_items and items > await self.count():
            raise StoreFull(f"The store is full at {self._max_items:,} items (limit store_items). Delete some first.")


class Value(Part[T]):
    def __init__(self, kind: type[T] | Any, default: T, *, derived: bool = False) -> None:
        super().__init__(kind, derived=derived)
        self._default = exact_json.encode(default)

    async def get(self) -> T:
        return self._decode(await self._cells.get(self.collection, "") or self._default)

    async def set(self, value: T) -> None:
        encoded = exact_json.encode(value)
        if encoded == self._default:
            await self._cells.delete(self.collection, "")
        else:
            await self._cells.put(self.collection, "", encoded)

    def item_changed(self, key: str, change: Change) -> ItemChange:
        return ItemChange([self.name], *(Raw(cell.value if cell else self._default) for cell in change))

    def json_type(self) -> Any:
        return self.kind

    async def dump(self) -> T:
        return await self.get()

    async def restore(self, written: Raw | None) -> None:
        value = self._decode(self._default) if written is None else self._parse(written, self.kind, "")
        if exact_json.encode(value) != exact_json.encode(await self.get()):
            await self.set(value)


class Items(Part[T]):
    """Items in the order in which they were added."""

    async def items(
        self, limit: int | None = None, *, after: int | None = None, reverse: bool = False
    ) -> list[Item[T]]:
        rows = await self._cells.scan(self.collection, limit, after=after, reverse=reverse)
        return await pacing.aside(len(rows), list, map(self.item_of, rows))

    async def trim(self, keep: int) -> None:
        """Delete the oldest items beyond `keep`."""
        await self._cells.trim(self.collection, keep)

    async def listed(self, line: Callable[[Item[T]], str], limit: int) -> str:
        """A line for each item from the oldest on, as far as they fit in `limit` characters."""
        return listing(list(map(line, await self.items(MOST_LISTED))), limit, total=await self.count())

    async def block(self, heading: str, line: Callable[[Item[T]], str], budget: int, fetch: str) -> Block | None:
        """A preload block with a line for each item, of which only the newest that could fit are read."""
        lines: list[str] = []
        after, size, used = None, 32, 0
        while used <= budget and (not lines or len(lines) < await self.count()):
            if not (items := await self.items(size, after=after, reverse=True)):
                break
            lines += map(line, items)
            # A line that can never fit is passed over, and must not hide the older ones behind it.
            used = sum(len(text) + 1 if len(text) < budget else budget // 16 + 1 for text in lines)
            after, size = items[-1].position, (budget - used) * len(lines) // used + 8
        return Block(heading, lines[::-1], await self.count() - len(lines), fetch) if lines else None

    def item_of(self, row: Row) -> Item[T]:
        return Item(row.key, self._decode(row.value), row.position)


class Table(Items[T]):
    """A JSON object. With `ignore_case`, `hp` finds the item `HP`, which keeps its spelling."""

    def __init__(
        self, kind: type[T] | Any, *, ignore_case: bool = False, counted: bool = True, derived: bool = False
    ) -> None:
        super().__init__(kind, counted=counted, derived=derived)
        self._ignore_case = ignore_case

    async def find(self, name: str) -> Item[T] | None:
        key = self.key_of(name)
        row = await self._cells.row(self.collection, key)
        return row and self.item_of(row)

    async def get(self, name: str) -> T | None:
        item = await self.find(name)
        return item.value if item else None

    async def put(self, name: str, value: T, *, move_to_end: bool = False) -> None:
        key = self.key_of(name)
        if row := await self._cells.row(self.collection, key):
            name, _ = self._split(row)
        else:
            await self._check_room(await self.count() + 1)
        await self._cells.put(self.collection, key, self._encode(name, value), move_to_end=move_to_end)

    async def delete(self, name: str) -> bool:
        return await self._cells.delete(self.collection, self.key_of(name))

    async def replace(self, values: dict[str, T]) -> None:
        await self._check_room(len(values))
        await self._become(values.items())

    async def _become(self, items: Iterable[tuple[str, T]]) -> None:
        wanted: dict[str, bytes] = {}
        async for name, value in pacing.paced(items):
            if (key := self.key_of(name)) in wanted:
                raise InvalidStore(f"The store's {self.name} has {name!r} twice, apart from case. Keep one.")
            wanted[key] = self._encode(name, value)
        before = {row.key: row async for row in pacing.paced(await self._cells.scan(self.collection))}
        async for key in pacing.paced(before):
            if key not in wanted:
                await self._cells.delete(self.collection, key)
        await self._cells.fetch(self.collection, list(wanted))
        # Items keep their places for as long as those are in order. The rest follow them.
        last_place, in_order = 0, True
        async for key, encoded in pacing.paced(wanted.items()):
            in_order = in_order and key in before and before[key].position > last_place
            if in_order:
                last_place = before[key].position
            if not in_order or before[key].value != encoded:
                await self._cells.put(self.collection, key, encoded, move_to_end=not in_order)

    def json_type(self) -> Any:
        return GenericAlias(dict, (Name, self.kind))

    async def dump(self) -> dict[str, Raw]:
        rows = await self._cells.scan(self.collection)
        return {name: value async for name, value in pacing.paced(map(self._split, rows))}

    async def as_json(self) -> bytes:
        batches = pacing.batches(await self._cells.scan(self.collection))
        return b"{%b}" % b",".join([exact_json.encode(dict(map(self._split, rows)))[1:-1] async for rows in batches])

    async def restore(self, written: Raw | None) -> None:
        items = {} if written is None else self._parse(written, dict[Name, Raw], "")
        await self._check_room(len(items))
        await self._become((name, self._parse(item, self.kind, f"[{name!r}]")) for name, item in items.items())

    def item_changed(self, key: str, change: Change) -> ItemChange:
        (old_name, before), (name, after) = (self._split(Row(key, *cell)) if cell else ("", UNSET) for cell in change)
        return ItemChange([self.name, name or old_name], before, after)

    def key_of(self, name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold() if self._ignore_case else name

    def _plain(self, cell: bytes) -> Any:
        return exact_json.decode(cell)[1] if self._ignore_case else exact_json.decode(cell)

    def _like(self, cell: bytes, value: T) -> Any:
        return (_decode_named(cell)[0], value) if self._ignore_case else value

    def _encode(self, name: str, value: T) -> bytes:
        return exact_json.encode((name, value) if self._ignore_case else value)

    def _split(self, row: Row) -> tuple[str, Raw]:
        return _decode_named(row.value) if self._ignore_case else (row.key, Raw(row.value))

    def item_of(self, row: Row) -> Item[T]:
        name, value = self._split(row)
        return Item(name, self._decode(value), row.position)


class Series(Items[T]):
    """A JSON array. As a log it does not count towards the store's limit, unless it is `counted`."""

    async def append(self, value: T, tag: str = "") -> None:
        """Only a merge sees the `tag`, at the end of the item's key."""
        if self.counted:
            await self._check_room(await self.count() + 1)
        self._cells.append(self.collection, exact_json.encode(value), tag)

    def take_appended(self, changes: Changes) -> list[Item[T]]:
        """Take the items that were appended out of these changes, oldest first."""
        by_key = changes.get(self.collection, {})
        rows = [Row(key, *after) for key, (before, after) in by_key.items() if after and not before]
        for row in rows:
            del by_key[row.key]
        return sorted(map(self.item_of, rows), key=lambda item: item.position)

    def append_again(self, item: Item[T]) -> None:
        """An item that a merge brings. It had room where it was written."""
        self._cells.append(self.collection, exact_json.encode(item.value), item.key.lstrip(string.digits), item.key)

    async def replace(self, values: list[T]) -> None:
        await self._check_room(len(values))
        await self._become(values)

    async def _become(self, values: Iterable[T]) -> None:
        wanted = await pacing.gathered(map(exact_json.encode, values))
        rows = await self._cells.scan(self.collection)
        # An equal end is left alone, unless items must go in before it.
        if len(wanted) <= len(rows):
            await pacing.aside(len(wanted), _drop_equal_end, wanted, rows)
        async for row, encoded in pacing.paced(zip(rows, wanted, strict=False)):
            if row.value != encoded:
                await self._cells.put(self.collection, row.key, encoded)
        for row in rows[len(wanted) :]:
            await self._cells.delete(self.collection, row.key)
        async for encoded in pacing.paced(wanted[len(rows) :]):
            self._cells.append(self.collection, encoded)

    def json_type(self) -> Any:
        return GenericAlias(list, (self.kind,))

    async def dump(self) -> list[Raw]:
        return [Raw(row.value) for row in await self._cells.scan(self.collection)]

    async def as_json(self) -> bytes:
        return await self._cells.as_array(self.collection)

    async def restore(self, written: Raw | None) -> None:
        if written == Raw(await self.as_json()):
            return
        items = [] if written is None else self._parse(written, list[Raw], "")
        await self._check_room(len(items))
        await self._become(self._parse(item, self.kind, f"[{index}]") for index, item in enumerate(items))


def _drop_equal_end(wanted: list[bytes], rows: list[Row]) -> None:
    while wanted and wanted[-1] == rows[-1].value:
        del wanted[-1], rows[-1]


_decode_named = msgspec.json.Decoder(tuple[str, Raw]).decode
