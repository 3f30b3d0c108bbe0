"""Keeping what a built-in says within the tenant's limit."""

from collections.abc import Sequence

ROOM_FOR_NOTE = 200
# No result can show more than this many lines, so no more are read for one.
MOST_LISTED = 2000


def listing(records: Sequence[str], limit: int, hint: str = "", total: int | None = None) -> str:
    """The first whole records that fit, one to a line, and how many of `total` are left out."""
    total = len(records) if total is None else total
    whole = "\n".join(records)
    if len(whole) <= limit and total == len(records):
        return whole
    shown, room = [], limit - ROOM_FOR_NOTE
    for record in records:
        if (room := room - len(record) - 1) < 0:
            break
        shown.append(record)
    if not shown and records:
        shown = [cut(records[0], limit - ROOM_FOR_NOTE)]
    if total > len(shown):
        shown.append(f"({total - len(shown):,} more not shown.{' ' + hint if hint else ''})")
    return "\n".join(shown)


def cut(text: str, limit: int) -> str:
    """For a single record that is too long."""
    if len(text) <= limit:
        return text
    note = f"… (cut off; {len(text):,} characters in all)"
    return text[: limit - len(note)] + note


def bullet(text: str) -> str:
    """A list item. Its further lines are indented, so that a user's text cannot pass for a heading or an item."""
    return "- " + "\n  ".join(text.splitlines())
