"""An agent's files in a conversation."""

from msgspec import Struct

from storystate.contracts.conversations import AtTurn
from storystate.contracts.jobs import Operation


class FileEntry(Struct):
    path: str
    size: int


class FilePage(Struct):
    agent: str
    turn: str
    files: list[FileEntry]
    next_cursor: str | None


class FileSaved(Struct):
    agent: str
    turn: str
    path: str
    size: int


class ListFiles(Operation):
    """Its answer's `next_cursor` is the page's last path."""

    read_only = True
    agent: str
    turn: str | None
    after: str | None
    limit: int


class ReadFile(Operation):
    read_only = True
    agent: str
    path: str
    turn: str | None


class EditFile(AtTurn):
    agent: str
    path: str
    # None deletes the file.
    content: bytes | None
    if_match: str | None = None
