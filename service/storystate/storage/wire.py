"""One open connection to Redis. redis-py makes it, with TLS, Sentinel and the login, and hiredis parses it.

Reading it through redis-py's streams instead takes a task, a timer and a turn of the event loop for each answer.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

import hiredis
from redis.asyncio.connection import AbstractConnection, DefaultParser
from redis.exceptions import ReadOnlyError

ANSWER_SECONDS = 5
# A large write gets that much longer.
BYTES_PER_SECOND = 2_000_000

# Takes a command's result, which may be an error of Redis's, or `BROKEN`.
Receiver = Callable[[Any], None]
BROKEN = ConnectionResetError("The connection broke, or Redis fell silent.")


def is_from_a_replica(error: Exception) -> bool:
    return isinstance(error, ReadOnlyError) or str(error).startswith("MASTERDOWN")


class Audience(Protocol):
    """The user of a pub/sub connection."""

    def hear(self, channel: bytes, message: bytes) -> None: ...

    def lose_connection(self) -> None: ...


class Wire(asyncio.Protocol):
    def __init__(self, connection: AbstractConnection, audience: Audience | None) -> None:
        assert connection._writer is not None
        self._transport: Any = connection._writer.transport
        self._displaced = self._transport.get_protocol()
        self._transport.set_protocol(self)
        self._audience = audience
        self._reader = hiredis.Reader(replyError=DefaultParser.parse_error)
        self._receivers: deque[Receiver] = deque()
        self._silent_seconds = self._largest_write = 0
        self._watch()

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    @property
    def is_busy(self) -> bool:
        return bool(self._receivers)

    def send(self, commands: bytes, receivers: list[Receiver]) -> None:
        self._largest_write = max(len(commands), self._largest_write if self._receivers else 0)
        self._receivers += receivers
        self._transport.write(commands)

    def data_received(self, data: bytes) -> None:
        self._silent_seconds = 0
        self._reader.feed(data)
        while (result := self._reader.gets()) is not False:
            if self._audience and isinstance(result, list) and result[0] == b"message":
                self._audience.hear(result[1], result[2])
                continue
            if isinstance(result, Exception) and is_from_a_replica(result):
                # After a failover, a new connection finds the new primary.
                self._transport.abort()
            self._receivers.popleft()(result)

    def connection_lost(self, error: Exception | None) -> None:
        self._watching.cancel()
        self._displaced.connection_lost(None)
        while self._receivers:
            self._receivers.popleft()(BROKEN)
        if self._audience:
            self._audience.lose_connection()

    def _watch(self) -> None:
        """Counting its own turns, and not the time, keeps a stall of this process from looking like Redis's."""
        self._watching = asyncio.get_running_loop().call_later(1, self._watch)
        self._silent_seconds = self._silent_seconds + 1 if self._receivers else 0
        if self._silent_seconds > ANSWER_SECONDS + self._largest_write // BYTES_PER_SECOND:
            self._transport.abort()
