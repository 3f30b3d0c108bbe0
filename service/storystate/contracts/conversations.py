from datetime import datetime
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from storystate.contracts.jobs import Operation
from storystate.contracts.names import Id
from storystate.contracts.tracking import TrackingStatus

START = "start"
# Followed by an index, it is the id of a greeting's turn and of its message.
GREETING = "greeting-"

GreetingIndex = Annotated[int, Meta(ge=0, le=2**31)]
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


class CreateConversation(Operation, forbid_unknown_fields=True):
    character: Id | None = None
    user: Id | None = None
    source: ForkSource | None = field(default=None, name="from")
    # Unset, so that a request without them has the idempotency fingerprint that earlier releases gave it.
    persona: Persona | UnsetType | None = UNSET
    greeting: Annotated[GreetingIndex | None, Meta(description="Which greeting the story opens with.")] | UnsetType = (
        UNSET
    )


class ChangeConversation(Operation, forbid_unknown_fields=True):
    """A field that is left out stays, and null clears one."""

    persona: Persona | UnsetType | None = UNSET


class DeleteConversation(Operation):
    pass


class ConversationView(Struct):
    id: str
    character: str
    user: str | None
    head: str
    created: datetime
    persona: Persona | None = None
    greeting: int | None = None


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
