from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from storystate.contracts.conversations import AtTurn
from storystate.contracts.jobs import Operation
from storystate.contracts.names import Id

MessageRole = Literal["system", "developer", "user", "assistant", "tool"]
# The other roles hold instructions and the results of tools.
SPOKEN_ROLES = ("user", "assistant")


def text_of(content: str | list[dict[str, Any]] | None) -> str:
    """The text of a message's content, which OpenAI's format also allows as a list of parts."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return content or ""


class NewMessage(Struct):
    role: MessageRole
    content: str | list[dict[str, Any]] | None
    id: Id | None = None
    name: str | None = None
    time: datetime | None = None

    def __post_init__(self) -> None:
        self.content = text_of(self.content)
        if self.time is not None:
            try:
                self.time = self.time.replace(tzinfo=self.time.tzinfo or UTC).astimezone(UTC)
            except OverflowError:
                raise ValueError("Expected a `time` within the years 1 to 9999 in UTC") from None


class KeptCall(Struct):
    """An agent's tool call, made after `offset` code points of its reply's text."""

    offset: int
    name: str
    arguments: str
    ok: bool
    ms: float
    content: str


class Message(Struct, omit_defaults=True):
    id: str
    role: MessageRole
    name: str | None
    content: str
    turn: str
    time: datetime
    calls: list[KeptCall] = []
    # An imported chat had it hidden from the model.
    hidden: bool = False
    # The reply ran out of tokens.
    cut_short: bool = False


class AddMessages(AtTurn):
    messages: list[NewMessage]


class MessagesAdded(Struct):
    turn: str
    ids: list[str]


class MessagePage(Struct):
    turn: str
    messages: list[Message]
    next_cursor: str | None


class MessageEdit(Struct, forbid_unknown_fields=True):
    content: str


class EditMessage(Operation):
    id: str
    content: str


class DeleteMessage(Operation):
    id: str
