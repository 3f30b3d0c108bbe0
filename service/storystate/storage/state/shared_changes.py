"""What each turn changed in its user's stores, which have no journal. It is only ever shown, and never replayed.

It lies in the conversation's records, because a fork, which may be another user's, must not get it.
"""

from collections.abc import AsyncIterable
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from storystate import exact_json
from storystate.contracts.changes import StoreChange
from storystate.storage.state.cells import Cells

# By turn.
SHARED_CHANGES = "shared-changes"
TURN_BYTES = 16 * 1024
VALUE_BYTES = 2000
NAME_CHARACTERS = 200


class Noted(Struct, array_like=True):
    newest_first: list[StoreChange] = []
    has_earlier: bool = False


_decode = msgspec.json.Decoder(Noted, float_hook=Decimal).decode


async def read(records: Cells, turn_id: str) -> Noted:
    stored = await records.get(SHARED_CHANGES, turn_id)
    return _decode(stored) if stored else Noted()


async def add(records: Cells, turn_id: str, newest_first: AsyncIterable[StoreChange]) -> None:
    """The turn keeps the latest that fit."""
    noted, room = Noted(), TURN_BYTES

    def keep(change: StoreChange) -> bool:
        nonlocal room
        room -= len(exact_json.encode(change))
        if room >= 0:
            noted.newest_first.append(change)
        return room >= 0

    async for change in newest_first:
        if not keep(_shortened(change)):
            break
    if room < TURN_BYTES:
        earlier = await read(records, turn_id)
        noted.has_earlier = room < 0 or not all(map(keep, earlier.newest_first)) or earlier.has_earlier
        await records.put(SHARED_CHANGES, turn_id, exact_json.encode(noted))


def _shortened(change: StoreChange) -> StoreChange:
    path = [name[:NAME_CHARACTERS] for name in change.path]
    before, after = _beginning(change.before), _beginning(change.after)
    is_cut = before is not change.before or after is not change.after or path != change.path
    return replace(change, path=path, before=before, after=after, is_cut=is_cut)


def _beginning(value: Any) -> Any:
    if value is UNSET or len(text := exact_json.encode(value)) <= VALUE_BYTES:
        return value
    return text[:VALUE_BYTES].decode(errors="ignore") + "…"
