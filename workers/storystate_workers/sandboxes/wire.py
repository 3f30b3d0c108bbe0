"""The messages between the worker and its sandbox processes."""

import struct
from enum import IntEnum

import msgspec

# On a parent's control socket: a signal, a child's number and, for an exit, the exit code.
CONTROL = struct.Struct("!BQi")


class Control(IntEnum):
    READY = 1
    READY_UNCONFINED = 2
    FORK = 3
    KILL = 4
    EXITED = 5
    DEMOTE = 6
    FORK_SPARE = 7


OUT_OF_MEMORY_EXIT = 12

# On a child's socket: this length, then that many bytes of MessagePack.
LENGTH = struct.Struct("!I")

JSON = msgspec.json.Encoder()
MSGPACK = msgspec.msgpack.Encoder()


class Start(msgspec.Struct, array_like=True):
    """The worker's first message. The engine's request is the second, read once these limits hold."""

    cpu_seconds: float
    memory_bytes: int


class Call(msgspec.Struct, tag=True, array_like=True):
    """From the child to the worker, which gives a `HostAnswer` if one is wanted."""

    name: str
    arguments: bytes
    wants_answer: bool


class HostAnswer(msgspec.Struct, array_like=True):
    value: bytes = b"null"
    error: str | None = None


class Answer(msgspec.Struct, tag=True, array_like=True):
    value: msgspec.Raw


class EngineFailure(msgspec.Struct, tag=True, array_like=True):
    kind: str
    detail: str


def encoded(encoder: msgspec.json.Encoder | msgspec.msgpack.Encoder, value: object, offset: int = 0) -> bytearray:
    """For use under a memory limit, where msgspec's `encode` crashes and its `encode_into` raises MemoryError."""
    buffer = bytearray(offset)
    encoder.encode_into(value, buffer, offset)
    return buffer


def frame(message: object) -> bytearray:
    framed = encoded(MSGPACK, message, LENGTH.size)
    LENGTH.pack_into(framed, 0, len(framed) - LENGTH.size)
    return framed
