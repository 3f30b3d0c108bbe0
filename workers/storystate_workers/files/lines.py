"""Ranges of lines. They count from 1, and both ends are included."""

import re

from storystate_workers.sandboxes.limits import HostError

MAX_NUMBERED_LINES = 1_000_000


def check_range(start: int | None, end: int | None) -> None:
    if start is None:
        if end is not None:
            raise HostError("start is required when end is given")
    elif start < 1:
        raise HostError(f"start must be at least 1, and is {start}")
    elif end is not None and end < start:
        raise HostError(f"end ({end}) must not be before start ({start})")


def select(text: str, start: int, end: int | None) -> str:
    return _with_endings(text, start, end).removesuffix("\n")


def numbered(text: str, start: int, end: int | None) -> str:
    if not (chosen := _with_endings(text, start, end)):
        return ""
    chosen = chosen.removesuffix("\n")
    if (count := chosen.count("\n") + 1) > MAX_NUMBERED_LINES:
        raise HostError(f"at most {MAX_NUMBERED_LINES:,} lines can be numbered at once; give start and end")
    width = len(str(start + count - 1))
    return "\n".join(f"{number:>{width}}| {line}" for number, line in enumerate(chosen.split("\n"), start))


def _with_endings(text: str, start: int, end: int | None) -> str:
    """Does not split the text, since a list of short lines would take many times its size in the worker."""
    begins = _skip(text, 0, start - 1)
    ends = len(text) if end is None else _skip(text, begins, end - start + 1)
    return text[begins:ends].replace("\r\n", "\n")


def _skip(text: str, offset: int, lines: int) -> int:
    skipped = re.compile(rf"(?:[^\n]*+\n){{{min(lines, len(text))}}}+").match(text, offset)
    return skipped.end() if skipped else len(text)
