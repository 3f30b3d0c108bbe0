"""An agent's store: a JSON object to the outside, cells on the inside."""

from abc import ABC, abstractmethod
from typing import Any

from storystate import exact_json
from storystate.contracts.limits import Limits
from storystate.contracts.stores import Beginning
from storystate.storage.cells import Cells
from storystate_workers.engine.failures import InvalidStore, StoreFull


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
