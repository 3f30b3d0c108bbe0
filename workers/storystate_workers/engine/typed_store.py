"""A built-in's store, declared as parts. Its JSON, validation and schema follow from them."""

from typing import Any, ClassVar

import msgspec
from msgspec import Raw

from storystate import exact_json
from storystate.contracts.limits import Limits
from storystate.storage.cells import Cells
from storystate_workers.engine.failures import InvalidStore
from storystate_workers.engine.parts import Part
from storystate_workers.engine.schemas import object_schema
from storystate_workers.engine.store import Store, collection_of


class TypedStore(Store):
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
