"""Commands to Redis. Those issued at the same moment share one round trip and one fsync.

redis-py makes a connection, with TLS, Sentinel and the login, and hiredis parses it. Reading it through redis-py's
streams instead takes a task, a timer and a turn of the event loop for each answer.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from hashlib import sha1
from importlib.resources import files
from typing import Any, NamedTuple, Protocol

import hiredis
from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection, DefaultParser
from redis.exceptions import ReadOnlyError

from storystate.errors import Outcome, Unavailable
from storystate.storage.keys import SCRIPT_CONSTANTS

Argument = str | bytes | int | float

# How long whoever keeps trying waits between attempts.
RECONNECT_SECONDS = 0.2

_NEEDS = "-- needs: "
logger = logging.getLogger(__name__)
_pack: Callable[..., bytes] = hiredis.pack_command


ANSWER_SECONDS = 5
# A large write gets that much longer.
BYTES_PER_SECOND = 2_000_000

# Takes a command's result, which may be an error of Redis's, or `BROKEN`.
Receiver = Callable[[Any], None]
BROKEN = ConnectionResetError("The connection broke, or Redis fell silent.")

# Less than `ANSWER_SECONDS`, or the connection would be taken for dead.
REPLICATION_MS = 2000
# How a cluster's node refuses a command, unrun, for a slot that it does not serve just now.
ELSEWHERE = ("MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN")


def is_from_a_replica(error: Exception) -> bool:
    return isinstance(error, ReadOnlyError) or str(error).startswith("MASTERDOWN")


class Audience(Protocol):
    """The user of a pub/sub connection."""

    def hear(self, channel: bytes, message: bytes) -> None: ...

    def is_leaving(self, channel: bytes) -> bool: ...

    def lose_connection(self) -> None: ...


class Wire(asyncio.Protocol):
    """One open connection."""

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
            kind = result[0] if self._audience and isinstance(result, list) else None
            if self._audience and kind in (b"message", b"smessage"):
                self._audience.hear(result[1], result[2])
                continue
            # A cluster's node ends a subscription unasked when its slot has moved.
            if not self._receivers or (kind == b"sunsubscribe" and not self._is_leaving(result[1])):
                self._transport.abort()
                return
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

    def _is_leaving(self, channel: bytes) -> bool:
        return self._audience is not None and self._audience.is_leaving(channel)

    def _watch(self) -> None:
        """Counting its own turns, and not the time, keeps a stall of this process from looking like Redis's."""
        self._watching = asyncio.get_running_loop().call_later(1, self._watch)
        self._silent_seconds = self._silent_seconds + 1 if self._receivers else 0
        if self._silent_seconds > ANSWER_SECONDS + self._largest_write // BYTES_PER_SECOND:
            self._transport.abort()


class Source(NamedTuple):
    text: str
    sha: str

    @classmethod
    def of(cls, names: Sequence[str]) -> "Source":
        constants = "".join(f"local {name} = '{text}' " for name, text in (SCRIPT_CONSTANTS | {"TAG": ""}).items())
        text = constants + "\n".join(dict.fromkeys(_with_needs(names)))
        return cls(text, sha1(text.encode(), usedforsecurity=False).hexdigest())


def _with_needs(names: Sequence[str]) -> Iterator[str]:
    """A file may name others in a first line `-- needs: one, another`, and they come before it."""
    for name in names:
        text = (files(__package__) / "lua" / f"{name}.lua").read_text("utf-8")
        if text.startswith(_NEEDS):
            yield from _with_needs(text.partition("\n")[0].removeprefix(_NEEDS).split(", "))
        yield text


class Script:
    """A Lua script: the constants of keys.py, then the named files in lua/, each after those that it needs."""

    def __init__(self, *names: str) -> None:
        self._names = names
        self.source, self.sha = self.plain = Source.of(names)

    @cached_property
    def partitioned(self) -> Source:
        return Source.of(("partition", *self._names))


class RedisDown(Unavailable):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__("The database is not answering. Retry shortly.", outcome)


class Unreplicated(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "Too few of the database's replicas confirmed the write, so it may be lost. "
            "Retry with the same Idempotency-Key, and tell the operator if it lasts.",
            "unknown",
        )


class Commands:
    """Somewhere to send commands. Cancelling an answer does not take its command back."""

    _was_reachable = True

    def call(self, *command: Argument) -> asyncio.Future[Any]:
        answer = asyncio.get_running_loop().create_future()
        self.add(command, partial(self._settle, answer))
        return answer

    def run(self, script: Script, keys: Sequence[str], *arguments: Argument) -> asyncio.Future[Any]:
        return self._evaluate(script.plain, (len(keys), *keys, *arguments))

    def add(self, command: tuple[Argument, ...], receiver: Receiver) -> None:
        raise NotImplementedError

    def _evaluate(self, source: Source, given: tuple[Argument, ...]) -> asyncio.Future[Any]:
        answer = asyncio.get_running_loop().create_future()

        def receive(result: Any) -> None:
            if isinstance(result, exceptions.NoScriptError):
                self.add(("EVAL", source.text, *given), partial(self._settle, answer))
            else:
                self._settle(answer, result)

        self.add(("EVALSHA", source.sha, *given), receive)
        return answer

    def _settle(self, answer: asyncio.Future[Any], result: Any) -> None:
        if not isinstance(result, Exception):
            self._was_reachable = True
            if not answer.done():
                answer.set_result(result)
        elif not answer.done():
            answer.set_exception(self._explained(result))

    def _explained(self, error: Exception) -> Exception:
        if error is BROKEN or isinstance(error, exceptions.ConnectionError):
            if self._was_reachable:
                logger.warning("Redis is not answering: %s", error)
            self._was_reachable = False
            return RedisDown("unknown" if error is BROKEN else "not_applied")
        refused = isinstance(error, exceptions.OutOfMemoryError) or is_from_a_replica(error)
        if refused or str(error).startswith(("MISCONF", "BUSY", "NOREPLICAS", *ELSEWHERE)):
            logger.error("Redis refused a command: %s", error)
            return Unavailable("The database is refusing writes. Retry shortly, and tell the operator if it lasts.")
        return error


class Line(Commands):
    """Commands in order, on a connection that is made when it is needed.

    Nothing is retried: after a broken connection only the caller knows whether that is safe.
    """

    def __init__(self, pool: ConnectionPool, audience: Audience | None = None) -> None:
        self._pool = pool
        self._audience = audience
        self._connection: AbstractConnection | None = None
        self._wire: Wire | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._unsent: list[bytes] = []
        self._receivers: list[Receiver] = []

    async def close(self) -> None:
        """Commands whose callers have gone are answered first."""
        if self._unsent or (self._wire and self._wire.is_busy):
            with suppress(Unavailable):
                await self.call("PING")
        await self._release()

    def add(self, command: tuple[Argument, ...], receiver: Receiver) -> None:
        self._unsent.append(_pack(command))
        self._receivers.append(receiver)
        if len(self._unsent) == 1:
            self._begin_batch()

    def _begin_batch(self) -> None:
        asyncio.get_running_loop().call_soon(self._send)

    def _send(self) -> None:
        # Noticing a hang-up before sending is what lets a failure be reported as not applied.
        if self._wire and self._wire.is_open:
            commands, receivers, self._unsent, self._receivers = self._unsent, self._receivers, [], []
            self._wire.send(b"".join(commands), receivers)
        else:
            self._connecting = asyncio.create_task(self._connect())

    async def _connect(self) -> None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._release()
                self._connection = await self._pool.get_connection()
        except Exception as error:
            # Whatever it is, since nothing else would answer these commands, or any after them.
            receivers, self._unsent, self._receivers = self._receivers, [], []
            for receive in receivers:
                receive(exceptions.ConnectionError(repr(error)))
        else:
            self._wire = Wire(self._connection, self._audience)
            self._send()

    async def _release(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await connection.disconnect(nowait=True)
            await self._pool.release(connection)


class ConfirmedLine(Line):
    """Gives a command's result only once `replicas` replicas have what it wrote.

    WAIT vouches for the writes of its own connection, and blocks that. So a batch ends with one, and what comes
    meanwhile gathers as the next.
    """

    def __init__(self, pool: ConnectionPool, replicas: int) -> None:
        super().__init__(pool)
        self._replicas = replicas
        self._is_waiting = False

    def _begin_batch(self) -> None:
        if not self._is_waiting:
            super()._begin_batch()

    def _send(self) -> None:
        if self._wire and self._wire.is_open:
            receivers, results = self._receivers, list[Any]()
            self._unsent.append(_pack(("WAIT", self._replicas, REPLICATION_MS)))
            self._receivers = [*[results.append] * len(receivers), partial(self._confirm, receivers, results)]
            self._is_waiting = True
        super()._send()

    def _confirm(self, receivers: list[Receiver], results: list[Any], count: Any) -> None:
        is_confirmed = isinstance(count, int) and count >= self._replicas
        for receive, result in zip(receivers, results, strict=True):
            receive(result if is_confirmed or isinstance(result, Exception) else Unreplicated())
        self._is_waiting = False
        if self._unsent:
            self._begin_batch()
