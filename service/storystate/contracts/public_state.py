"""The part of a conversation's state that its author shows to players."""

from typing import Any

from msgspec import Struct

from storystate.contracts.jobs import Operation
from storystate.contracts.names import JsonObject


class PublicStore(Struct):
    store: JsonObject
    view: dict[str, Any]


class PublicState(Struct):
    turn: str
    stores: dict[str, PublicStore]


class ReadPublicState(Operation):
    read_only = True
    turn: str | None


class ListPublicEvents(Operation):
    """Answers, by an event's type, the agents whose events of that type a token may hear."""

    read_only = True
