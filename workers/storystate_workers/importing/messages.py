"""The import engine's requests and answers."""

from typing import Generic, TypeVar

from msgspec import Struct

from storystate.contracts.limits import Limits
from storystate.errors import ProblemDocument

T = TypeVar("T")

ENGINE = "storystate_workers.importing.engine"


class ReadCharacter(Struct, tag=True):
    content: bytes
    # For a lorebook: what to call it, and the character whom it joins.
    lorebook_name: str
    character_name: str
    limits: Limits


class ReadChat(Struct, tag=True):
    content: bytes
    limits: Limits


class Project(Struct, tag=True):
    """All of a character's files, its config among them."""

    files: dict[str, bytes]


class Lore(Struct, tag=True):
    """A file to search, and the config's entry for the agent that searches it."""

    text: bytes
    entry: dict[str, str | int]
    # The whole book, from which entries are put into prompts.
    book: bytes = b""

    @property
    def path(self) -> str:
        return str(self.entry["contextFile"])


class Parsed(Struct, Generic[T]):
    value: T | None = None
    problem: ProblemDocument | None = None
    notes: list[str] = []
