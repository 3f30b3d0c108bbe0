"""Decoding a data file a few rows at a time.

A thread keeps the GIL through any one call into C, so decoding a large file at once would stop the event loop.
"""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from storystate import exact_json
from storystate_workers.agents.agent_db.sheets import is_sheet, read_sheet
from storystate_workers.engine.texts import Unreadable, read_json, read_text

ROWS_AT_ONCE = 200

# As .xlsx, .ods and .numbers files begin.
_ZIP = b"PK\x03\x04"
_outermost = msgspec.json.Decoder(list[Raw] | dict[str, Raw]).decode


def read_rows(path: str, content: bytes, max_depth: int) -> list[Any]:
    """A CSV file's rows, a JSON file's array, or the first array in its object."""
    if content.startswith(_ZIP):
        raise Unreadable(path, None, "a workbook or a zip, which is not read. Save the sheet as CSV in UTF-8.")
    if is_sheet(path, text := read_text(path, content)):
        return read_sheet(path, text)
    with suppress(msgspec.DecodeError, exact_json.BadJson, RecursionError):
        rows, depth = _outermost(text), max_depth
        if isinstance(rows, dict):
            arrays = (_outermost(raw) for raw in rows.values() if memoryview(raw)[0] == ord("["))
            rows, depth = next(arrays, {}), depth - 1
        if isinstance(rows, list):
            batches = (b",".join(rows[start : start + ROWS_AT_ONCE]) for start in range(0, len(rows), ROWS_AT_ONCE))
            return [row for batch in batches for row in exact_json.decode(b"[%b]" % batch, depth)]
    # A fault is looked for in the whole file, where its line can be told.
    read_json(path, content, max_depth)
    raise Unreadable(path, None, "neither a JSON array of records nor an object with such an array in it.")
