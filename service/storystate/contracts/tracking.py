"""Tracking: a second request, the pass, which finds what a reply has changed in the state."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from storystate.contracts.jobs import Operation

TrackingMode = Literal["auto", "tools", "after", "both"]
TrackingStatus = Literal["pending", "done", "failed"]


class MadeCall(Struct, array_like=True):
    name: str
    # As JSON.
    arguments: str


class PassOrder(Struct):
    """Asks for a pass after the reply that it comes with."""

    # The reply's. The character may name another for tracking.
    model: str
    # The calls that the model made by itself. The worker adds those of agents.
    made: list[MadeCall] = []
    # The reply is the last part of one that stopped for the client's tools.
    is_resumed: bool = False
    # How many of the reply's first characters were an earlier reply, which this one has gone on with.
    tracked: int = 0
    # The reply's, in tokens.
    window: int | None = None


class TrackRequest(Struct, forbid_unknown_fields=True):
    model: Annotated[
        str | None, Meta(description="Default: the character's `trackingModel`, the reply's model, or the provider's.")
    ] = None


class TrackTurn(Operation):
    turn: str
    model: str | None


class EndPass(Operation):
    """With the model's answer, or else with why there is none."""

    turn: str
    # None for whichever pass is pending.
    pass_id: str | None
    answer: str = ""
    failure: str | None = None
    ms: float = 0
