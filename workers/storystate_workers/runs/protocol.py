"""What the worker and a run's sandbox share. The sandbox imports this, so it imports little."""

from hashlib import blake2b

from msgspec import Raw, Struct

# The error that makes the program's side report its state and then repeat the call.
CHECKPOINT = "checkpoint"
DIVERGED = "diverged"
# `var` as it is now, in case the run is killed. It is not recorded, and a replay sends none.
DRAFT = "draft"


class RecordedCall(Struct, array_like=True):
    digest: str
    # `{"value": ...}` or `{"error": "..."}`.
    answer: Raw


class Request(Struct):
    source: str
    # Two JSON objects, for guest/run.lua.
    vars: bytes
    options: bytes
    # JSON arrays of `RecordedCall`.
    recording: list[bytes]
    # The call from which `cpu_seconds` counts. Before it the replay's budget does.
    stretch_begins: int | None
    cpu_seconds: float
    replay_cpu_seconds: float


def digest_of(name: str, arguments: bytes) -> str:
    return blake2b(name.encode() + arguments, digest_size=8).hexdigest()
