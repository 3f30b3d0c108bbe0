"""Ranges of lines. They count from 1, and both ends are included."""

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


def select(text: str, start: int, end: int | None) -> list[str]:
    text = text.replace("\r\n", "\n")
    if not text:
        return []
    lines = text.removesuffix("\n").split("\n", -1 if end is None else min(end, len(text)))
    return lines[start - 1 : end]


def numbered(lines: list[str], start: int) -> str:
    if len(lines) > MAX_NUMBERED_LINES:
        raise HostError(f"at most {MAX_NUMBERED_LINES:,} lines can be numbered at once; give start and end")
    width = len(str(start + len(lines) - 1))
    return "\n".join(f"{number:>{width}}| {line}" for number, line in enumerate(lines, start))
