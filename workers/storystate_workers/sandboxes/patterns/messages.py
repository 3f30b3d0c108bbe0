"""The pattern engine's requests and answers."""

from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")


class Find(msgspec.Struct, tag=True):
    pattern: str
    flags: str
    texts: list[str]
    spans_per_text: int


class Trial(msgspec.Struct, frozen=True, array_like=True):
    """A pattern, to be tried on all lines but `lines[gap_start:gap_end]`."""

    pattern: str
    flags: str
    gap_start: int = 0
    gap_end: int = 0


class Try(msgspec.Struct, tag=True):
    trials: list[Trial]
    lines: list[str]


class Filter(msgspec.Struct, tag=True):
    condition: str
    records: bytes


class CheckSchemas(msgspec.Struct, tag=True):
    schemas: list[bytes]


class Matches(msgspec.Struct, frozen=True, array_like=True):
    index: int
    """Which of the texts."""
    total: int
    spans: list[tuple[int, int]]
    """The first matches, as offsets in characters: `text[start:end]`."""


class Result(msgspec.Struct, Generic[T]):
    items: list[T] = []
    problem: str | None = None
