"""The summary: chapters, each of which tells of a stretch of a branch's messages."""

from typing import NamedTuple

from msgspec import Struct

from storystate.contracts.jobs import Operation

# How every request for a chapter begins, so that a scripted provider can tell it from a reply's.
OPENING = "You write the summary of a long story"


class Chapter(Struct, frozen=True, kw_only=True):
    """It belongs to no branch, and holds for any that has its messages."""

    # A digest of all that it was made from.
    key: str
    # The ids of its first and last messages, how many it covers, and the sum of their ids' hashes.
    first: str
    last: str
    count: int
    checksum: int
    # The ids of the messages that it was made from, or else the keys of the chapters.
    messages: list[str] = []
    chapters: list[str] = []
    text: str = ""
    # A person wrote it, or one that it was made from, so other branches do not take it up.
    is_edited: bool = False


class Stretch(NamedTuple):
    """Positions on a branch."""

    # Of the message before it, or 0.
    after: int
    first: int
    last: int


class Placed(NamedTuple):
    chapter: Chapter
    stretch: Stretch


class Setback(Struct):
    cause: str
    # There is no use in trying again until something changes.
    is_lasting: bool = False
    # The tokens for the day are used up.
    is_quota: bool = False
    retry_after: float = 0


class AdvanceSummary(Operation):
    """With a chapter that the model has written, with why there is none, or only to bring the head up to date."""

    chapter: Chapter | None = None
    setback: Setback | None = None
