"""Moving characters and chats in and out."""

import re
from datetime import datetime
from typing import Literal

from msgspec import Struct

from storystate.contracts.characters import CharacterView
from storystate.contracts.jobs import Operation
from storystate.contracts.messages import MessageRole

CardFormat = Literal["charx", "png", "json"]

# Where macOS hides the picture that a folder was given.
FOLDER_ICON = "Icon\r"
# What editors, version control and file managers leave in a folder.
_CLUTTER = frozenset(
    {".git", ".gitignore", ".hg", ".svn", ".idea", ".vscode", ".venv", ".storystate"}
    | {".env", ".env.local", ".env.development", ".env.production"}
    | {"node_modules", "__pycache__", "__MACOSX", ".DS_Store", FOLDER_ICON, "Thumbs.db", "desktop.ini"}
)
# Conversations, logs, and the twin that macOS gives a file.
_PRIVATE = re.compile(r"conversation_[0-9]+(\..+)?\.json|.+\.agent-log\.json|\._.*")


def is_shared(path: str) -> bool:
    """Whether a file in a character's folder belongs to the character, and so goes with it."""
    names = path.split("/")
    return _CLUTTER.isdisjoint(names) and not _PRIVATE.fullmatch(names[-1])


class ImportCharacter(Operation):
    content: bytes
    lorebook_name: str
    create_only: bool = False
    keep: bool = False


class CharacterImported(CharacterView):
    # What was skipped, or has no effect.
    notes: list[str]


class ExportCard(Operation):
    read_only = True

    format: CardFormat


class ImportChat(Operation):
    content: bytes
    append: bool


class Swipe(Struct, array_like=True):
    text: str
    time: datetime | None


class ChatLine(Struct, array_like=True):
    """One message of a chat that was held elsewhere, in each of its versions."""

    role: MessageRole
    name: str | None
    swipes: list[Swipe]
    # The version from which the chat went on.
    chosen: int
    hidden: bool = False


class ChatImported(Struct, omit_defaults=True):
    turn: str
    turns: int
    messages: int
    notes: list[str] = []
