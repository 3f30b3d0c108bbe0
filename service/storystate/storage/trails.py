"""How a branch's messages end, in a form that a client's history can be compared with."""

from base64 import urlsafe_b64encode
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from msgspec import Struct

TRAIL_LENGTH = 32

_USER, _REPLY = "u", "a"


class Trail(Struct, array_like=True):
    # The marks of the last messages, oldest first.
    marks: list[str] = []
    # How many messages the whole branch has.
    depth: int = 0
    # How many of the marks this turn added.
    own: int = 0
    # The ids of the last message, and of the replies since the user last spoke.
    last: str = ""
    replies: list[str] = []

    def index_keys(self) -> set[str]:
        """A history finds the turn by a message of its own, by what it answered, or by its length."""
        return {*self.marks[len(self.marks) - self.own :], *before_replies(self.marks)[-1:], depth_key(self.depth)}


def mark_of(role: str, text: str) -> str | None:
    """None for the roles that clients insert and move at will. Spacing is ignored, because clients trim and join."""
    kind = {"user": _USER, "assistant": _REPLY}.get(role)
    if kind is None or (kind == _USER and not text.strip()):
        return None
    return kind + urlsafe_b64encode(blake2b("".join(text.split()).encode(), digest_size=6).digest()).decode()


def depth_key(depth: int) -> str:
    return f"#{depth}"


def is_reply(mark: str) -> bool:
    return mark.startswith(_REPLY)


def before_replies(marks: Sequence[str]) -> Sequence[str]:
    """Up to the user's last message."""
    end = len(marks)
    while end and is_reply(marks[end - 1]):
        end -= 1
    return marks[:end]


def after_last_reply(marks: Sequence[str]) -> int:
    return next((end for end in range(len(marks), 0, -1) if is_reply(marks[end - 1])), 0)


class Overlap(NamedTuple):
    length: int
    # Where the branch has messages that the history now has further on.
    moved: list[int]


class Comparer:
    """Lines a history up with branches. Clients inject notes at a fixed distance from the end, so those move."""

    def __init__(self, history: Sequence[str]) -> None:
        self._history = history
        self._last_place = {mark: place for place, mark in enumerate(history)}

    def ends_with(self, end: int, branch: Sequence[str]) -> Overlap:
        """As `leads_up_to`, but the branch's last message cannot be one that has moved."""
        is_same = end and branch and self._history[end - 1] == branch[-1]
        return self.leads_up_to(end, branch) if is_same else Overlap(0, [])

    def leads_up_to(self, end: int, branch: Sequence[str]) -> Overlap:
        """How far back the branch agrees with the history's first `end` messages."""
        length, moved, skipped = 0, list[int](), list[int]()
        for place in reversed(range(len(branch))):
            if length < end and branch[place] == self._history[end - length - 1]:
                # Only an agreement before them shows that they were not just cut off.
                length, moved, skipped = length + 1, moved + skipped, []
            elif self._last_place.get(branch[place], -1) >= end:
                skipped.append(place)
            else:
                break
        return Overlap(length, moved)
