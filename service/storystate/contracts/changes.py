"""What a turn changed in the stores, and who did it."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct

from storystate.contracts.jobs import Operation

CauseKind = Literal["tool", "pass", "hook", "command", "edit", "run", "default"]


class Cause(Struct, omit_defaults=True):
    kind: CauseKind
    name: Annotated[str | None, Meta(description="Of the tool, the hook or the command.")] = None
    agent: Annotated[str | None, Meta(description="Whose hook it was.")] = None


class StoreChange(Struct, omit_defaults=True):
    agent: str
    path: Annotated[list[str], Meta(description="Of the item in the store. For a list's item, that of the list.")]
    causes: Annotated[list[Cause], Meta(description="Empty if the release that wrote it kept none.")]
    before: Annotated[Any, Meta(description="Missing if the item is new.")] = UNSET
    after: Annotated[Any, Meta(description="Missing if the item was deleted.")] = UNSET
    is_shared: Annotated[bool, Meta(description="The store is the user's, so no rewind undoes this.")] = False
    is_cut: Annotated[bool, Meta(description="A long name or value is given as the beginning of its text.")] = False


class TurnChanges(Struct):
    turn: str
    changes: Annotated[list[StoreChange], Meta(description="Oldest first, and those of shared stores last.")]
    has_earlier: Annotated[bool, Meta(description="The turn has more than fit in an answer.")] = False


class ListChanges(Operation):
    read_only = True
    turn: str
