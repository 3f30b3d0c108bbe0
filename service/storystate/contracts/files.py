"""An agent's files in a conversation."""

from msgspec import Struct

from storystate.contracts.conversations import AtTurn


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


class EditFile(AtTurn):
    agent: str
    path: str
    # None deletes the file.
    content: bytes | None
    if_match: str | None = None
    create_only: bool = False
