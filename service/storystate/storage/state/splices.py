"""The difference between two long texts, found in near-linear time and usable in both directions."""

from typing import NamedTuple

ANCHOR_LENGTH = 48
MAX_DEPTH = 10


class Splice(NamedTuple):
    # Characters to keep between the previous splice and this one.
    keep: int
    removed: str
    inserted: str


def between(before: str, after: str) -> list[Splice]:
    splices = []
    done = 0
    for start, removed, inserted in _differences(before, after, 0, MAX_DEPTH):
        splices.append(Splice(start - done, removed, inserted))
        done = start + len(removed)
    return splices


def apply(text: str, splices: list[Splice], *, backwards: bool = False) -> str:
    parts = []
    done = 0
    for keep, removed, inserted in splices:
        if backwards:
            removed, inserted = inserted, removed
        parts += [text[done : done + keep], inserted]
        done += keep + len(removed)
    return "".join([*parts, text[done:]])


def _differences(before: str, after: str, offset: int, depth: int) -> list[tuple[int, str, str]]:
    """Trim the equal ends, then split at a passage that both sides still have."""
    head = _common_start(before, after)
    before, after, offset = before[head:], after[head:], offset + head
    tail = _common_start(before[::-1], after[::-1])
    before, after = before[: len(before) - tail], after[: len(after) - tail]
    if not before and not after:
        return []
    if depth == 0 or (anchor := _anchor(before, after)) is None:
        return [(offset, before, after)]
    here, there = anchor
    return [
        *_differences(before[:here], after[:there], offset, depth - 1),
        *_differences(before[here:], after[there:], offset + here, depth - 1),
    ]


def _anchor(before: str, after: str) -> tuple[int, int] | None:
    """Where a passage from `before` stands in each text. In repetitive text, the nearest match wins."""
    if min(len(before), len(after)) < 2 * ANCHOR_LENGTH:
        return None
    for here in (len(before) // 2, len(before) // 4, len(before) * 3 // 4):
        passage = before[here : here + ANCHOR_LENGTH]
        matches = after.find(passage, here), after.rfind(passage, 0, here + ANCHOR_LENGTH)
        if distances := [(abs(there - here), there) for there in matches if there >= 0]:
            return here, min(distances)[1]
    return None


def _common_start(one: str, other: str) -> int:
    """A binary search, because comparing slices is far quicker than comparing characters in Python."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
