"""A book's entries, whichever format they were written in, and the options that they are read under."""

from enum import IntEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from storystate.contracts.prompts import PromptRole
from storystate_workers.engine.options import option

DEEPEST_SCAN = 1000
LARGEST_BUDGET = 1_000_000

Place = Literal["before", "after", "depth"]


class Options(Struct, frozen=True, rename="camel"):
    scan_depth: Annotated[
        int, Meta(ge=0, le=DEEPEST_SCAN), option("Messages to scan for keys", unset="The book's, or 2")
    ] = 2
    recursive: Annotated[bool, option("Entries activate each other", unset="As the book says, or yes")] = True
    case_sensitive: Annotated[bool, option("Keys match case", "For entries that do not say.")] = False
    match_whole_words: Annotated[bool, option("Keys match whole words", "For entries that do not say.")] = True
    budget: Annotated[int, Meta(ge=0, le=LARGEST_BUDGET), option("Budget", "Characters of lore in one prompt.")] = 8000
    placement: Annotated[
        Literal["book", "late"],
        option(
            "Entries stand",
            "Late lore spares a provider's cache.",
            labels={"book": "Where each says", "late": "Before the last message"},
        ),
    ] = "book"


class Phrase(Struct, frozen=True, cache_hash=True, gc=False):
    """A key of plain text. None stands for the book's option."""

    text: str
    case_sensitive: bool | None = None
    whole_words: bool | None = None

    def __str__(self) -> str:
        return f'"{self.text}"'


class Pattern(Struct, frozen=True, cache_hash=True, gc=False):
    """A key that is a JavaScript regular expression. It may span messages, so the scan depth is part of it."""

    text: str
    flags: str = ""
    scan_depth: int | None = None

    def __str__(self) -> str:
        return f"/{self.text}/{self.flags}"


Key = Phrase | Pattern
# For each key that occurs, how many messages back it last did. 1 is the last message, and 0 an active entry's text.
Found = dict[Key, int]


class Logic(IntEnum):
    """What the secondary keys must do, numbered as in World Info."""

    AND_ANY = 0
    NOT_ALL = 1
    NOT_ANY = 2
    AND_ALL = 3


class Entry(Struct, frozen=True, kw_only=True, eq=False, gc=False):
    id: str
    # Its place in the file.
    number: int
    # Of all that was written, since an edit ends the entry's timers.
    digest: str
    title: str
    content: str
    # Why it never activates, if so.
    off: str = ""

    constant: bool = False
    # By `@@activate`.
    forced: bool = False
    keys: tuple[Key, ...] = ()
    secondary_keys: tuple[Key, ...] = ()
    logic: Logic = Logic.AND_ANY
    additional_keys: tuple[Key, ...] = ()
    excluded_keys: tuple[Key, ...] = ()
    scan_depth: int | None = None
    probability: float = 100

    groups: tuple[str, ...] = ()
    group_override: bool = False
    group_weight: float = 100
    group_scoring: bool = False

    exclude_recursion: bool = False
    prevent_recursion: bool = False
    # From 1 on, it waits for that level of recursion.
    recursion_level: int = 0

    # In messages.
    sticky: int = 0
    cooldown: int = 0
    delay: int = 0
    # In the character's messages.
    only_after: int = 0
    only_every: int = 0
    after_match: Literal["keep", "never"] | None = None
    greeting: int | None = None

    order: float = 100
    place: Place = "before"
    depth: int = 4
    # The depth counts from the first message.
    from_start: bool = False
    role: PromptRole = "system"
    ignores_budget: bool = False
    dropped_first: bool = False

    @property
    def all_keys(self) -> tuple[Key, ...]:
        return (*self.keys, *self.secondary_keys, *self.additional_keys, *self.excluded_keys)

    @property
    def is_timed(self) -> bool:
        return bool(self.sticky or self.cooldown or self.after_match)

    def __str__(self) -> str:
        return f"{self.id} ({self.title})" if self.title else self.id
