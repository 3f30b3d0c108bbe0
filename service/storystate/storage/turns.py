"""The tree of turns. A turn points to its latest commit, as a branch does in git."""

import time
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from storystate.contracts.conversations import TurnStatus, TurnView
from storystate.errors import NotFound
from storystate.storage.cells import Cells, Row

TURNS = "turns"


class Turn(Struct, array_like=True, omit_defaults=True):
    parent: str | None
    # The parent's commit when this turn began. The commits after it, up to `commit`, are this turn's own.
    base: int
    commit: int
    created: int = msgspec.field(default_factory=lambda: int(time.time()))
    status: TurnStatus = "complete"


_decode = msgspec.json.Decoder(Turn).decode


class Turns:
    def __init__(self, records: Cells) -> None:
        self._records = records

    async def fetch(self, *turn_ids: str) -> None:
        await self._records.fetch(TURNS, turn_ids)

    async def find(self, turn_id: str) -> Turn | None:
        stored = await self._records.get(TURNS, turn_id)
        return None if stored is None else _decode(stored)

    async def get(self, turn_id: str) -> Turn:
        if turn := await self.find(turn_id):
            return turn
        raise NotFound(f"The conversation has no turn {turn_id!r}. GET its /turns for those that it has.")

    async def put(self, turn_id: str, turn: Turn) -> None:
        await self._records.put(TURNS, turn_id, msgspec.json.encode(turn))

    async def delete(self, turn_id: str) -> None:
        await self._records.delete(TURNS, turn_id)

    async def all(self) -> dict[str, Turn]:
        return {row.key: _decode(row.value) for row in await self._records.scan(TURNS)}

    async def children(self, turn_id: str) -> dict[str, Turn]:
        own = await self._records.row(TURNS, turn_id)
        later = await self._records.scan(TURNS, after=own.position if own else None)
        return {row.key: turn for row in later if (turn := _decode(row.value)).parent == turn_id}

    async def page(self, after: int | None, limit: int) -> tuple[list[TurnView], int | None]:
        rows, end = await self._records.page(TURNS, after, limit)
        return [view for view in map(_view, rows) if view.status != "pending"], end


def _view(row: Row) -> TurnView:
    turn = _decode(row.value)
    return TurnView(row.key, turn.parent, datetime.fromtimestamp(turn.created, UTC), turn.status)
