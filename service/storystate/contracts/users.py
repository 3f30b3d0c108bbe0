"""All that is held about one user."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from storystate.contracts.activity import DebugLog
from storystate.contracts.conversations import TurnView
from storystate.contracts.messages import Message
from storystate.contracts.names import JsonObject
from storystate.contracts.tenants import KeyView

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


class SharedExport(Struct):
    """The stores and files that the user's conversations with one character share."""

    character: str
    stored: Stored


class UserExport(Struct):
    user: str
    keys: list[KeyView]
    shared: list[SharedExport]
    # Last, because they are streamed into the open end of the document.
    conversations: list[ConversationExport]
