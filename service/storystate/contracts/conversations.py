from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field

from storystate import exact_json
from storystate.contracts.jobs import Operation
from storystate.contracts.names import Id
from storystate.contracts.tracking import TrackingStatus

START = "start"
# Followed by an index, it is the id of a greeting's turn and of its message.
GREETING = "greeting-"

METADATA_BYTES = 4096
_LARGE_METADATA = f"Expected `metadata` of at most {METADATA_BYTES:,} bytes"
PREVIEW_CHARACTERS = 200
LAST_VERSION = 2**31

Title = Annotated[str, Meta(max_length=200)]
Metadata = Annotated[Any, Meta(description="For the frontend: up to 4 KiB of JSON.")]
GreetingIndex = Annotated[int, Meta(ge=0, le=2**31)]
VersionChoice = Annotated[int, Meta(ge=1, le=LAST_VERSION)] | Literal["latest"]
Cast = Annotated[list[Id], Meta(max_length=32, description="The other characters who may speak.")]
TurnStatus = Literal["complete", "pending", "interrupted"]


class AtTurn(Operation, kw_only=True, forbid_unknown_fields=True):
    turn: Annotated[Id | None, Meta(description="A known turn, or a new one. Default: the head.")] = None
    parent: Annotated[Id | None, Meta(description="Where a new turn begins. Default: the head.")] = None


class ForkSource(Struct, forbid_unknown_fields=True):
    conversation: Id
    turn: Id | None = None
    messages: bool = True


class Persona(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Whom the user plays."""

    name: Annotated[str, Meta(pattern=r"\S", max_length=200)]
    description: Annotated[str, Meta(max_length=20_000)] | None = None


def _checked_metadata(metadata: Any) -> Any:
    """With floats for the request's decimals, which a job would carry as strings."""
    if metadata is UNSET:
        return metadata
    if exact_json.has_more_values(metadata, METADATA_BYTES):
        raise ValueError(_LARGE_METADATA)
    try:
        plain = msgspec.json.decode(exact_json.encode(metadata))
        msgspec.msgpack.encode(plain)
    except (msgspec.DecodeError, OverflowError):
        raise ValueError("Expected the numbers in `metadata` to fit 64 bits") from None
    if len(msgspec.json.encode(plain)) > METADATA_BYTES:
        raise ValueError(_LARGE_METADATA)
    return plain


class CreateConversation(Operation, forbid_unknown_fields=True):
    character: Id | None = None
    user: Id | None = None
    source: ForkSource | None = field(default=None, name="from")
    # Unset, so that a request without them has the idempotency fingerprint that earlier releases gave it.
    persona: Persona | UnsetType | None = UNSET
    greeting: Annotated[GreetingIndex | None, Meta(description="Which greeting the story opens with.")] | UnsetType = (
        UNSET
    )
    title: Title | UnsetType | None = UNSET
    metadata: Metadata = UNSET
    version: VersionChoice | UnsetType | None = UNSET
    cast: Cast | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        self.metadata = _checked_metadata(self.metadata)


class ChangeConversation(Operation, forbid_unknown_fields=True):
    """A field that is left out stays, and null clears one."""

    persona: Persona | UnsetType | None = UNSET
    title: Title | UnsetType | None = UNSET
    metadata: Metadata = UNSET
    version: VersionChoice | UnsetType | None = UNSET
    cast: Cast | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        self.metadata = _checked_metadata(self.metadata)


class DeleteConversation(Operation):
    pass


class WakeConversation(Operation):
    """Brings it back if it is archived."""

    read_only = True


class LastMessage(Struct):
    id: str
    role: str
    name: str | None
    content: Annotated[str, Meta(description=f"Its first {PREVIEW_CHARACTERS} characters.")]
    time: datetime


class ConversationView(Struct):
    id: str
    character: str
    user: str | None
    head: str
    created: datetime
    persona: Persona | None = None
    greeting: int | None = None
    title: str | None = None
    metadata: Metadata = None
    updated: Annotated[datetime | None, Meta(description="When it was last played or changed.")] = None
    last_message: Annotated[LastMessage | None, Meta(description="The user's or a reply, on the head's branch.")] = None
    version: Annotated[int | None, Meta(description="Null if it follows the working copy.")] = None
    cast: list[str] = []


class ConversationPage(Struct):
    conversations: list[ConversationView]
    next_cursor: str | None


class Head(Struct, forbid_unknown_fields=True):
    turn: Id


class MoveHead(Operation):
    turn: str
    if_match: str | None = None


class DiscardTurn(Operation):
    turn: str


class TurnView(Struct):
    id: str
    parent: str | None
    created: datetime
    status: TurnStatus
    tracking: TrackingStatus | None = None


class TurnPage(Struct):
    head: str
    turns: list[TurnView]
    next_cursor: str | None
