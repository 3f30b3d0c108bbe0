from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from storystate.contracts.jobs import Operation
from storystate.contracts.names import Id
from storystate.contracts.tracking import TrackingStatus

START = "start"

TurnStatus = Literal["complete", "pending", "interrupted"]


class AtTurn(Operation, kw_only=True, forbid_unknown_fields=True):
    turn: Annotated[Id | None, Meta(description="A known turn, or a new one. Default: the head.")] = None
    parent: Annotated[Id | None, Meta(description="Where a new turn begins. Default: the head.")] = None


class ForkSource(Struct, forbid_unknown_fields=True):
    conversation: Id
    turn: Id | None = None
    messages: bool = True


class Persona(Struct, forbid_unknown_fields=True):
    """Whom the user plays."""

    name: Annotated[str, Meta(pattern=r"\S", max_length=200)]
    description: Annotated[str, Meta(max_length=20_000)] = ""


class CreateConversation(Operation, forbid_unknown_fields=True):
    character: Id | None = None
    user: Id | None = None
    source: ForkSource | None = field(default=None, name="from")


class DeleteConversation(Operation):
    pass


class ConversationView(Struct):
    id: str
    character: str
    user: str | None
    head: str
    created: datetime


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
