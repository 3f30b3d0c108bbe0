"""The life of a forked child: get ready, confine itself, serve one call."""

import os
import time
from abc import ABC, abstractmethod
from io import FileIO
from typing import NoReturn

import msgspec

from storystate_workers.sandboxes import confinement, wire

_START = msgspec.msgpack.Decoder(wire.Start)
_HOST_ANSWER = msgspec.msgpack.Decoder(wire.HostAnswer)


class Host:
    """The worker, as an engine reaches it. Arguments are a JSON array."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._socket = FileIO(descriptor, closefd=False)

    def call(self, name: str, arguments: bytes) -> bytes:
        """Block until the worker answers. Gives `{"value": ...}` or `{"error": "..."}`."""
        self.send(wire.Call(name, arguments, wants_answer=True))
        answer = _HOST_ANSWER.decode(self.receive())
        if answer.error is not None:
            return msgspec.json.encode({"error": answer.error})
        return b'{"value":%b}' % answer.value

    def notify(self, name: str, arguments: bytes) -> None:
        """A host call whose answer is not waited for."""
        self.send(wire.Call(name, arguments, wants_answer=False))

    def answer(self, value: object) -> None:
        self.send(wire.Answer(msgspec.Raw(wire.encoded(wire.MSGPACK, value))))

    def send(self, message: object) -> None:
        unsent = memoryview(wire.frame(message))
        while unsent:
            unsent = unsent[os.write(self._descriptor, unsent) :]

    def receive(self) -> bytearray:
        (length,) = wire.LENGTH.unpack(self._read(wire.LENGTH.size))
        return self._read(length)

    def _read(self, length: int) -> bytearray:
        received = bytearray(length)
        missing = memoryview(received)
        while missing:
            if not (count := self._socket.readinto(missing)):
                os._exit(0)
            missing = missing[count:]
        return received


class Engine(ABC):
    """Made once in the parent. Every child has its own copy, as it was before any call."""

    def warm_up(self) -> None:  # noqa: B027
        """Do harmless work in the parent, so that no child has to fill the caches that a first call finds empty."""

    def after_fork(self) -> None:  # noqa: B027
        """Seed whatever must differ between calls. Nothing else does, not even for the module `random`."""

    def limit_memory(self, extra_bytes: int) -> None:  # noqa: B027
        """For memory that grows by `mprotect`, which not every kernel counts against `RLIMIT_DATA`."""

    def rehearse(self) -> None:  # noqa: B027
        """Do harmless work like a call's, so that a spare has copied the pages that the call will write."""

    @abstractmethod
    def handle(self, request: bytes, host: Host) -> object:
        """Answer a MessagePack request with anything that msgspec can encode."""


def serve(engine: Engine, descriptor: int, *, parent: int, confined: bool, is_spare: bool = False) -> NoReturn:
    host = Host(descriptor)
    try:
        confinement.die_with(parent)
        confinement.close_descriptors(keep=descriptor)
        engine.after_fork()
        if is_spare:
            engine.rehearse()
        in_use = confinement.memory_in_use()
        if confined:
            confinement.confine()
        start = _START.decode(host.receive())
        confinement.limit(start.cpu_seconds, start.memory_bytes, in_use)
        engine.limit_memory(start.memory_bytes)
        host.answer(engine.handle(bytes(host.receive()), host))
        # Exiting is costly, so wait for the worker to end this process once the answer is on its way.
        time.sleep(1)
    except MemoryError:
        os._exit(wire.OUT_OF_MEMORY_EXIT)
    except Exception as error:
        host.send(wire.EngineFailure(type(error).__name__, str(error)))
    finally:
        os._exit(1)
