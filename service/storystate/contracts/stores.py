from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from storystate.contracts.characters import Scope
from storystate.contracts.conversations import AtTurn
from storystate.contracts.jobs import Operation
from storystate.contracts.names import JsonObject

Beginning = Literal["start", "now"]


class StoreView(Struct):
    agent: str
    turn: str
    scope: Scope
    count: int
    store: JsonObject
    view: dict[str, Any]
    etag: str


class StoreList(Struct):
    turn: str
    stores: list[StoreView]
    errors: Annotated[dict[str, str], Meta(description="By agent, why its store is not in the list.")] = {}


class StoreUpload(Struct):
    """Other fields are ignored, so that what GET gave can be edited and sent back."""

    store: dict[str, Any]


class DefaultChoice(Struct, forbid_unknown_fields=True):
    begin: Annotated[Beginning, Meta(description="For story time: where new conversations begin.")] = "start"


class DefaultSaved(Struct):
    agent: str
    path: str
    store: JsonObject


class ListStores(Operation):
    read_only = True
    turn: str | None
    # Each is AGENT:ETAG.
    known: list[str] = []


class ReadStore(Operation):
    read_only = True
    agent: str
    turn: str | None


class ReplaceStore(AtTurn):
    agent: str
    document: bytes
    if_match: str | None = None


class PatchStore(AtTurn):
    agent: str
    patch: bytes
    if_match: str | None = None


class PreviewPatch(PatchStore):
    read_only = True


class SaveDefault(Operation):
    agent: str
    turn: str | None
    begin: Beginning
