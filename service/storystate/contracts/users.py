"""All that is held about one user."""

from datetime import datetime
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from storystate.contracts.activity import DebugLog
from storystate.contracts.conversations import Metadata, Persona, TurnView
from storystate.contracts.limits import Count, UserLimits
from storystate.contracts.messages import Message
from storystate.contracts.names import JsonObject
from storystate.contracts.tenants import KeyView
from storystate.contracts.usage import UsageEntry

Stored = Annotated[
    list[JsonObject], Meta(description="Everything as it is stored, in the form of a snapshot's entries.")
]


class ConversationExport(Struct):
    id: str
    character: str
    head: str
    created: datetime
    stores: Annotated[dict[str, JsonObject], Meta(description="By agent, at the head.")]
    turns: list[TurnView]
    messages: Annotated[list[Message], Meta(description="Those of every branch.")]
    log: DebugLog
    stored: Stored
    persona: Persona | None = None
    title: str | None = None
    metadata: Metadata = None
    version: int | None = None
    cast: list[str] = []


class SharedExport(Struct):
    """The stores and files that the user's conversations with one character share."""

    character: str
    stored: Stored


class UserLimitsChange(Struct, forbid_unknown_fields=True):
    """Null removes a limit. One that is left out stays."""

    replies_per_minute: Count | UnsetType | None = UNSET
    model_tokens_per_day: Count | UnsetType | None = UNSET
    requests_per_second: Count | UnsetType | None = UNSET
    conversations: Count | UnsetType | None = UNSET
    stored_bytes: Count | UnsetType | None = UNSET


class UserChange(Struct, forbid_unknown_fields=True):
    limits: UserLimitsChange


class UserView(Struct):
    user: str
    limits: UserLimits


class UserExport(Struct):
    user: str
    keys: list[KeyView]
    shared: list[SharedExport]
    conversations: list[ConversationExport]
    limits: UserLimits = UserLimits()
    usage: list[UsageEntry] = []
