"""An agent's store: a JSON object to the outside, cells on the inside."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import msgspec
from msgspec import Raw

from storystate import exact_json
from storystate.contracts.limits import Limits
from storystate.contracts.stores import Beginning
from storystate.storage.state.cells import Cells
from storystate_workers.engine.failures import InvalidStore, StoreFull
from storystate_workers.engine.parts import Part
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

    async def view(self) -> dict[str, Any]:
        """Values that are derived from the store, for editors to show."""
        return {}

    async def as_default(self, begin: Beginning) -> bytes:
        """What new conversations should start from."""
        return await self.dump()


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

    async def count(self) -> int:
        values = exact_json.decode(await self.dump()).values()
        return sum(len(value) if isinstance(value, list | dict) else 1 for value in values)


class TypedStore(Store):
    """A built-in's store, declared as parts. Its JSON, validation and schema follow from them."""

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
        return exact_json.encode({name: await part.dump() for name, part in self._public.items()})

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
