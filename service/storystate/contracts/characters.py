from typing import Any, Literal

from msgspec import Struct

from storystate.contracts.calls import ToolDefinition
from storystate.contracts.jobs import Operation
from storystate.contracts.names import JsonObject

CONFIG_FILE = "config.json"
INSTRUCTIONS_FILE = "instructions.md"
DEFAULT_STORE_SUFFIX = ".agent.json"

Scope = Literal["conversation", "user"]
TurnHook = Literal["onMessage", "onReply"]


class BinaryFile(Struct, forbid_unknown_fields=True):
    base64: bytes


class CharacterUpload(Struct, forbid_unknown_fields=True):
    config: dict[str, Any] | None = None
    files: dict[str, str | BinaryFile] = {}


class Diagnostic(Struct, frozen=True):
    path: str
    line: int | None
    severity: Literal["error", "warning"]
    message: str

    def __str__(self) -> str:
        """In the form that compilers use, and that editors make a link of."""
        place = self.path if self.line is None else f"{self.path}:{self.line}"
        return f"{place}: {self.severity}: {self.message}"


class CommandView(Struct, frozen=True):
    word: str
    agent: str
    usage: str


class AgentView(Struct):
    id: str
    implementation: str
    scope: Scope
    active: bool
    debug: bool
    # Found when the character is saved, so that a reply need run no code to know.
    hooks: list[TurnHook] = []


class FileView(Struct):
    path: str
    size: int


class CharacterView(Struct):
    id: str
    config: JsonObject
    tools: list[ToolDefinition]
    commands: list[CommandView]
    diagnostics: list[Diagnostic]
    unverified: bool
    agents: list[AgentView]
    files: list[FileView]


class Profile(Struct):
    id: str
    name: str
    greetings: list[str]
    tags: list[str]
    creator: str
    creator_notes: str
    # By ISO 639-1 code.
    creator_notes_multilingual: dict[str, str]
    avatar: str | None


class CardFront(Struct):
    # With their macros, as a conversation plays them.
    greetings: list[str]
    # The config's, or else the imported card's.
    character_version: str


class CharacterDetails(Struct):
    name: str | None
    agents: list[str]
    has_errors: bool
    unverified: bool


class CharacterSummary(Struct, omit_defaults=True):
    id: str
    details: CharacterDetails | None = None


class CharacterPage(Struct):
    characters: list[CharacterSummary]
    next_cursor: str | None


class SaveCharacter(Operation):
    files: dict[str, bytes]
    create_only: bool = False


class EditCharacterFile(Operation):
    path: str
    # None deletes the file.
    content: bytes | None
    if_match: str | None = None
    create_only: bool = False


class Acknowledge(Operation):
    pass
