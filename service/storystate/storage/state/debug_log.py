"""What agents with debug on did, and the context that they last gave. It does not rewind."""

from decimal import Decimal

import msgspec

from storystate import exact_json
from storystate.contracts.activity import DebugLog, LogEntry
from storystate.storage.state.cells import Cells

KEPT_ENTRIES = 100
ENTRIES = "log"
INJECTIONS = "injections"
COLLECTIONS = (ENTRIES, INJECTIONS)

_decode_entry = msgspec.json.Decoder(LogEntry, float_hook=Decimal).decode


async def write(records: Cells, entries: list[LogEntry]) -> None:
    for entry in entries[-KEPT_ENTRIES:]:
        records.append(ENTRIES, exact_json.encode(entry))
    await records.trim(ENTRIES, KEPT_ENTRIES)


async def note_injection(records: Cells, agent: str, text: str) -> None:
    await records.put(INJECTIONS, agent, msgspec.json.encode(text))


async def read(records: Cells) -> DebugLog:
    entries = await records.scan(ENTRIES, reverse=True)
    injections = await records.scan(INJECTIONS)
    return DebugLog(
        [_decode_entry(row.value) for row in entries],
        {row.key: msgspec.json.decode(row.value, type=str) for row in injections},
    )
