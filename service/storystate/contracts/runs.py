"""Runs: executions of a Lua program, which can wait for the operator."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from storystate.contracts.conversations import AtTurn
from storystate.contracts.jobs import Operation
from storystate.contracts.names import Id, JsonObject

USER_INPUT = "user_input"

RunStatus = Literal["running", "waiting", "succeeded", "failed", "cancelled"]
Seq = Annotated[int, Meta(ge=0, le=2**53)]


class RunLimits(Struct, forbid_unknown_fields=True):
    lua_log_events: Annotated[
        int, Meta(ge=0, le=2**53, description="How often the run may call `log`, up to the tenant's limit.")
    ] = 1024


class RunRequest(AtTurn):
    source: Annotated[str | None, Meta(description="The Lua program. Give this or `path`.")] = None
    path: Annotated[str | None, Meta(description="A file of the character that holds the program.")] = None
    agent: Annotated[Id, Meta(description="Whose files `store` reaches.")] = "run"
    vars: Annotated[dict[str, Any], Meta(description="What `var` begins with.")] = {}
    tools: Annotated[list[str], Meta(description="The character's tools that the run may call.")] = []
    limits: RunLimits | None = None


class RunInput(Struct, forbid_unknown_fields=True):
    text: str
    seq: Annotated[Seq | None, Meta(description="The wait being answered. Any other wait refuses the input.")] = None


class RunSummary(Struct):
    id: str
    status: RunStatus
    agent: str
    path: str | None
    turn: str
    created: datetime
    error: str | None
    seq: Annotated[int | None, Meta(description="While waiting: the `seq` of the event that asked for input.")]
    prompt: Annotated[str | None, Meta(description="While waiting: the `prompt` that `user_input` was given.")]
    expires: Annotated[datetime | None, Meta(description="While waiting: when the run fails if nobody answers.")]
    revision: Annotated[int, Meta(description="Grows each time that the run commits.")]


class RunView(RunSummary):
    vars: JsonObject


class RunPage(Struct):
    runs: list[RunSummary]
    next_cursor: str | None


class RunEvent(Struct, omit_defaults=True):
    seq: int
    time: datetime
    type: Literal["log", "store", "tool_call", "user_message"]
    message: Annotated[str | None, Meta(description="For `log`.")] = None
    text: Annotated[str | None, Meta(description="For `user_message`.")] = None
    op: Annotated[str | None, Meta(description="For `store`: the call, such as `append`.")] = None
    path: Annotated[str | None, Meta(description="For `store`: the path or pattern.")] = None
    name: Annotated[str | None, Meta(description="For `tool_call`.")] = None
    args: Any = None
    ok: bool | None = None
    result: str | None = None
    error: str | None = None


class RunEventPage(Struct):
    events: list[RunEvent]
    next_cursor: str | None


class StartRun(AtTurn):
    source: str | None
    path: str | None
    agent: str
    vars: bytes
    tools: list[str]
    log_events: int


class AnswerRun(Operation):
    run: str
    text: str
    seq: int | None


class ContinueRun(Operation):
    """Does nothing unless the run is still at this revision."""

    run: str
    revision: int


class CancelRun(Operation):
    run: str


class FailRun(Operation):
    """Does nothing unless the run is still at this revision."""

    run: str
    revision: int
    error: str
