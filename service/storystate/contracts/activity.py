"""What a conversation reports about itself: the debug log and the event stream."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

CallPath = Literal["model", "user"]


class LogEntry(Struct):
    time: datetime
    agent: str
    path: CallPath
    kind: str
    name: str
    args: Any
    result: str
    ms: float
    ok: bool = True
    turn: str | None = None


class DebugLog(Struct):
    entries: list[LogEntry]
    injections: dict[str, str]


class Event(Struct):
    id: int
    type: str
    data: bytes
