"""An agent's store: a JSON object to the outside, cells on the inside."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import msgspec
from msgspec import UNSET, Raw

from storystate import exact_json, pacing
from storystate.contracts.limits import Limits
from storystate.contracts.stores import Beginning
from storystate.storage.state.cells import Cells
from storystate.storage.state.shelves import Change, count
from storystate.storage.state.shelves import Changes as Changes
from storystate_workers.engine import large_json
from storystate_workers.engine.failures import InvalidStore, StoreFull
from storystate_workers.engine.json_edits import GONE, edited_alike, is_same
from storystate_workers.engine.parts import ItemChange, Part, Series, Table
from storystate_workers.engine.schemas import object_schema


def collection_of(agent_id: str, part: str) -> str:
    return f"{agent_id}/{part}"


def agent_of(collection: str) -> str:
    """Empty for the collections that are no agent's store, whose names begin with a slash."""
    return collection.partition("/")[0]


class Store(ABC):
    def __init__(self, cells: Cells, agent_id: str, limits: Limits) -> None:
        self.cells = cells
        self.agent_id = agent_id
        self.limits = limits

    @abstractmethod
    async def dump(self) -> bytes:
        """The whole store as JSON. Equal stores give equal bytes."""

    @abstractmethod
    async def replace(self, document: bytes) -> None:
        """Write only what differs. Raises `InvalidStore` or `StoreFull`."""

    @abstractmethod
    async def count(self) -> int:
        """How many items a person would say that it holds."""

    async def edit(self, document: bytes) -> None:
        """Replace the store because a person edited it."""
        await self.replace(document)

    async def merge(self, changes: Changes, *, wins: bool) -> list[str]:
        """Make changes that were worked out on another state of this store, and name the items that are left as they
        are because they differ here or have no room.

        With `wins`, an item that differs gets what the change did to it, and nothing else of the other state.
        """
        edits = [(collection, *entry) for collection, by_key in changes.items() for entry in by_key.items()]
        return [edit[1] for edit in edits if not await self.cells.merge([edit], wins=wins)]

    async def items_changed(self, collection: str, key: str, change: Change) -> list[ItemChange]:
        """What a change to one of its cells means for its JSON."""
        return []

    async def view(self) -> dict[str, Any]:
        """Values that are derived from the store, for editors to show."""
        return {}

    async def as_default(self, begin: Beginning) -> bytes:
        """What new conversations should start from."""
        return await self.dump()

    def open_to_defaults(self) -> Table[Any] | None:
        """The table to which a later version's default adds its new items, in a story that has begun."""
        return None


class JsonStore(Store):
    """Any JSON object, in one cell. Its code gets and returns it whole, and the journal keeps the difference."""

    async def dump(self) -> bytes:
        return await self.cells.get(collection_of(self.agent_id, ""), "") or b"{}"

    async def replace(self, document: bytes) -> None:
        """`document` must be valid JSON."""
        before, limit = await self.dump(), self.limits.custom_store_bytes
        if document == before:
            return
        if not document.startswith(b"{"):
            raise InvalidStore("A store must be a JSON object.")
        if len(document) > max(limit, len(before)):
            raise StoreFull(f"The store would be larger than {limit:,} bytes (limit custom_store_bytes).")
        await self.cells.put(collection_of(self.agent_id, ""), "", document)

    async def merge(self, changes: Changes, *, wins: bool) -> list[str]:
        """Each top-level key is an item."""
        collection = collection_of(self.agent_id, "")
        if not (change := changes.get(collection, {}).get("")) or await self.cells.merge([(collection, "", change)]):
            return []
        before, after = (exact_json.decode(cell.value if cell else b"{}") for cell in change)
        merged = exact_json.decode(await self.dump())
        changed = [key for key in before | after if not _agree_on(key, before, after)]
        lost = [key for key in changed if not (wins or _agree_on(key, before, merged))]
        merged |= {
            key: edited_alike(*(each.get(key, GONE) for each in (merged, before, after)))
            for key in changed
            if key not in lost
        }
        document = exact_json.encode({key: value for key, value in merged.items() if value is not GONE})
        if not wins and len(document) > max(self.limits.custom_store_bytes, len(await self.dump())):
            return changed
        await self.cells.put(collection, "", document)
        return lost

    async def items_changed(self, collection: str, key: str, change: Change) -> list[ItemChange]:
        if collection != collection_of(self.agent_id, ""):
            # The config has since given this id to another kind of agent.
            return []
        before, after = [await large_json.read(cell.value if cell else b"{}") for cell in change]
        names = (name for name in before | after if not _agree_on(name, before, after))
        changes = (ItemChange([name], before.get(name, UNSET), after.get(name, UNSET)) for name in names)
        return await pacing.aside(sum(pacing.items_in(cell.value) for cell in change if cell), list, changes)

    async def count(self) -> int:
        values = (await large_json.read(await self.dump())).values()
        return sum(len(value) if isinstance(value, list | dict) else 1 for value in values)


class TypedStore(Store):
    """A built-in's store, declared as parts. Its JSON, validation and schema follow from them."""

    # Whether items move between its tables, so that a key is in one of them at most.
    items_move: ClassVar[bool] = False
    _declared: ClassVar[list[Part[Any]]] = []

    def __init_subclass__(cls) -> None:
        cls._declared = [*cls._declared, *(part for part in vars(cls).values() if isinstance(part, Part))]

    def __init__(self, cells: Cells, agent_id: str, limits: Limits) -> None:
        super().__init__(cells, agent_id, limits)
        self._public: dict[str, Part[Any]] = {}
        for declared in self._declared:
            part = declared.bound(cells, collection_of(agent_id, declared.name), limits.store_items)
            setattr(self, part.name, part)
            if not part.derived:
                self._public[part.name] = part

    @classmethod
    def schema(cls) -> dict[str, Any]:
        fields = [(part.name, part.json_type(), msgspec.UNSET) for part in cls._declared if not part.derived]
        return object_schema(msgspec.defstruct(cls.__name__, fields, forbid_unknown_fields=True))

    async def dump(self) -> bytes:
        return exact_json.encode({name: Raw(await part.as_json()) for name, part in self._public.items()})

    async def replace(self, document: bytes) -> None:
        try:
            written = msgspec.json.decode(document, type=dict[str, Raw])
        except msgspec.ValidationError:
            raise InvalidStore("A store must be a JSON object.") from None
        if unknown := written.keys() - self._public.keys():
            known = ", ".join(self._public) or "nothing"
            raise InvalidStore(f"The store has no place for {min(unknown)!r}. It holds {known}.")
        for name, part in self._public.items():
            await part.restore(written.get(name))

    async def count(self) -> int:
        return sum([await part.count() for part in self._public.values() if part.counted])

    async def items_changed(self, collection: str, key: str, change: Change) -> list[ItemChange]:
        changes = (part.item_changed(key, change) for part in self._public.values() if part.collection == collection)
        return [each for each in changes if each.before != each.after]

    async def merge(self, changes: Changes, *, wins: bool) -> list[str]:
        """What was appended goes at the end. A key is one item in all tables, and so changes in all or in none."""
        parts: list[Part[Any]] = [getattr(self, declared.name) for declared in self._declared]
        tables = [part.collection for part in self._public.values() if isinstance(part, Table) and self.items_move]
        items: dict[tuple[str, str], dict[str, Change]] = {}
        taken = ((part, part.take_appended(changes)) for part in parts if isinstance(part, Series))
        appended = await pacing.aside(count(changes), list, taken)
        for part in parts:
            async for key, change in pacing.paced(changes.get(part.collection, {}).items()):
                if isinstance(part, Table):
                    items.setdefault(("", key), dict.fromkeys(tables, Change(None, None)))[part.collection] = change
                elif change.after or await self.cells.get(part.collection, key) or not isinstance(part, Series):
                    items[part.name, key] = {part.collection: change}
        lost = []
        in_order = await pacing.aside(
            len(items), lambda: sorted(items.items(), key=lambda item: _last_position(item[1]))
        )
        for (name, key), by_collection in in_order:
            fits = await (self._adapt if wins else self._has_room)(parts, key, by_collection)
            edits = [(collection, key, change) for collection, change in by_collection.items()]
            if not (fits and await self.cells.merge(edits, wins=wins)):
                lost.append(name or key)
        for series, added in appended:
            async for item in pacing.paced(added):
                series.append_again(item)
            if added and series.counted:
                await series.trim(self.limits.store_items)
        return lost

    async def _has_room(self, parts: list[Part[Any]], key: str, item: dict[str, Change]) -> bool:
        for part in parts:
            before, after = item.get(part.collection, (None, None))
            if after and not before and await part.is_full():
                return False
        return True

    async def _adapt(self, parts: list[Part[Any]], key: str, item: dict[str, Change]) -> bool:
        """Fit an item's change to the value that it has here. False if the change makes no sense without the other."""
        was = next((before.value for before, _ in item.values() if before), None)
        present = next(filter(None, [await self.cells.get(collection, key) for collection in item]), None)
        for part in parts:
            before, after = item.get(part.collection, (None, None))
            if was and after and was not in (present, after.value):
                if (value := part.edited_alike(present, was, after.value)) is None:
                    return False
                item[part.collection] = Change(before, after._replace(value=value))
        return True


def _last_position(changes: dict[str, Change]) -> int:
    return max(after.position if after else 0 for _, after in changes.values())


def _agree_on(key: str, first: dict[str, Any], second: dict[str, Any]) -> bool:
    return is_same(first.get(key, GONE), second.get(key, GONE))
