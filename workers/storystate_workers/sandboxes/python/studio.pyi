"""The bridge that StoryState gives to agents written in Python: `from studio import Context, Studio`."""

# ruff: noqa: N802, N803, N815

from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar

_T = TypeVar("_T")
_Call: TypeAlias = Coroutine[Any, Any, _T]

class StudioError(Exception):
    """The host refused a bridge call, or could not complete it."""

class _Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str

class _Files(Protocol):
    """The agent's own files. Like its store, they follow the conversation's turns. Lines count from 1."""

    def write(self, path: str, contents: str, /) -> _Call[None]: ...
    def append(self, path: str, contents: str, /) -> _Call[None]: ...
    def str_replace(self, path: str, old: str, new: str, /) -> _Call[None]: ...
    def delete(self, path: str, /) -> _Call[None]: ...
    def read(self, path: str, start: int = ..., end: int = ..., /) -> _Call[str]: ...
    def read_numbered(self, path: str, start: int = ..., end: int = ..., /) -> _Call[str]: ...
    def glob(self, pattern: str, /) -> _Call[list[str]]: ...
    def exists(self, path: str, /) -> _Call[bool]: ...

class _ContextFiles(Protocol):
    def readFile(self, path: str, /) -> _Call[str]:
        """Read one of the character's files whose name begins with a dot."""

class _ChatMessage(TypedDict):
    role: str
    name: str | None
    content: str

class _Messages(Protocol):
    def recent(self, n: int) -> _Call[list[_ChatMessage]]:
        """The branch's last `n` messages, oldest first. During a reply they end with the message that it answers."""

class _Tools(Protocol):
    def call(self, name: str, args: Mapping[str, Any] | None = ...) -> _Call[str]:
        """Needs `@api studio.tools` in the manifest, and the tool in the entry's `tools`. Gives the tool's text."""

class Studio(Protocol):
    context: _ContextFiles
    files: _Files
    messages: _Messages
    tools: _Tools

    def log(self, *values: object) -> None:
        """Add a line to the agent's log, as `print` does."""

    def toast(self, text: str) -> None:
        """Show a short notice to the player."""

    def callModel(self, prompt: str, messages: Sequence[_Message] = ..., maxTokens: int | None = ...) -> _Call[str]:
        """Needs `@api studio.model` in the manifest."""

class Context(dict[str, Any]):
    agentId: str
    characterId: str
    conversationId: str
    user: str | None
    turn: str
    config: dict[str, Any]
    """The agent's entry in config.json."""
