"""What the tool answers: JSON that stays whole when it is cut to the tenant's limit."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, TypeVar

from storystate import exact_json
from storystate_workers.agents.agent_db.table import Column, Table
from storystate_workers.engine.budget import ROOM_FOR_NOTE
from storystate_workers.lookup.folding import fold

T = TypeVar("T")


def records(table: Table, kept: list[int], columns: list[Column], most: int, limit: int, caveat: str = "") -> str:
    wanted = [table.records[index] for index in kept[:most]]
    if columns:
        wanted = [{column.path: column.value(record) for column in columns} for record in wanted]
    shown = _fitting(wanted, limit - len(_text(caveat)) if caveat else limit)
    advice = "Ask for fewer `fields`, or narrow the filter."
    note = _note(len(shown), len(wanted), "records", advice)
    if caveat:
        note["note"] = f"{caveat} {note.get('note', '')}".strip()
    return _text({"total": len(kept), "records": shown} | note)


def schema(table: Table, limit: int) -> str:
    shown = _fitting(((field.path, field.type) for field in table.root.descendants()), limit)
    count = sum(1 for _ in table.root.descendants())
    note = _note(len(shown), count, "fields", "The innermost are left out.")
    return _text({"total": len(table.records), "fields": dict(shown)} | note)


def distinct(table: Table, column: Column, most: int | None, limit: int) -> str:
    column.require_plain_values()
    # The flag keeps true apart from 1.
    found = {
        (value, isinstance(value, bool))
        for record in table.records
        for value in column.values(record)
        if value is not None and not isinstance(value, dict)
    }
    wanted = sorted((value for value, _ in found), key=_order)[:most]
    shown = _fitting(wanted, limit - len(column.path))
    note = _note(len(shown), len(wanted), "values", "Use a filter to find others.")
    return _text({"field": column.path, "total": len(found), "values": shown} | note)


def _order(value: bool | int | Decimal | str) -> tuple[Any, ...]:
    return (2, fold(value), value) if isinstance(value, str) else (isinstance(value, bool), value)


def _fitting(items: Iterable[T], limit: int) -> list[T]:
    fitting, room = [], limit - ROOM_FOR_NOTE
    for item in items:
        if (room := room - len(_text(item)) - 1) < 0:
            break
        fitting.append(item)
    return fitting


def _note(shown: int, wanted: int, what: str, advice: str) -> dict[str, Any]:
    return {} if shown == wanted else {"note": f"Cut off: only {shown:,} of {wanted:,} {what} fit. {advice}"}


def _text(answer: Any) -> str:
    return exact_json.encode(answer).decode()
