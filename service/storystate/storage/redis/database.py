"""Commands to Redis. Those issued at the same moment share one round trip and one fsync.

redis-py makes a connection, with TLS, Sentinel and the login, and hiredis parses it. Reading it through redis-py's
streams instead takes a task, a timer and a turn of the event loop for each answer.
"""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import Context
from functools import partial
from hashlib import sha1
from importlib.resources import files
from typing import Any, Protocol

import hiredis
from redis import exceptions
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection, DefaultParser
from redis.exceptions import ReadOnlyError

from storystate.errors import Outcome, Unavailable
from storystate.loops import outlasting
from storystate.storage.keys import SCRIPT_CONSTANTS
from storystate.storage.redis.pools import open_pool

Argument = str | bytes | int | float

# How long whoever keeps trying waits between attempts.
RECONNECT_SECONDS = 0.2

logger = logging.getLogger(__name__)
_pack: Callable[..., bytes] = hiredis.pack_command


ANSWER_SECONDS = 5
# A large write gets that much longer.
BYTES_PER_SECOND = 2_000_000

# Takes a command's result, which may be an error of Redis's, or `BROKEN`.
Receiver = Callable[[Any], None]
BROKEN = ConnectionResetError("The connection broke, or Redis fell silent.")


# Called with a message, or with None once subscribed, since messages may have been missed until then.
Listener = Callable[[bytes | None], None]

QUIET_SECONDS = 5


def is_from_a_replica(error: Exception) -> bool:
    return isinstance(error, ReadOnlyError) or str(error).startswith("MASTERDOWN")


class Audience(Protocol):
    """The user of a pub/sub connection."""

    def hear(self, channel: bytes, message: bytes) -> None: ...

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


class Script:
    """A Lua script: the constants of keys.py, then the named files in lua/. Earlier files hold shared functions."""

    def __init__(self, *names: str) -> None:
        folder = files(__package__) / "lua"
        constants = "".join(f"local {name} = '{text}' " for name, text in SCRIPT_CONSTANTS.items())
        self.source = constants + "\n".join((folder / f"{name}.lua").read_text("utf-8") for name in names)
        self.sha = sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class RedisDown(Unavailable):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__("The database is not answering. Retry shortly.", outcome)


class Line:
    """Commands in order, on a connection that is made when it is needed.

    Cancelling an answer does not take its command back. Nothing is retried: after a broken connection only the caller
    knows whether that is safe.
    """

    def __init__(self, pool: ConnectionPool, audience: Audience | None = None) -> None:
        self._pool = pool
        self._audience = audience
        self._connection: AbstractConnection | None = None
        self._wire: Wire | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._unsent: list[bytes] = []
        self._receivers: list[Receiver] = []
        self._was_reachable = True

    def call(self, *command: Argument) -> asyncio.Future[Any]:
        answer = asyncio.get_running_loop().create_future()
        self._add(command, partial(self._settle, answer))
        return answer

    def run(self, script: Script, keys: Sequence[str], *arguments: Argument) -> asyncio.Future[Any]:
        answer, given = asyncio.get_running_loop().create_future(), (len(keys), *keys, *arguments)

        def receive(result: Any) -> None:
            if isinstance(result, exceptions.NoScriptError):
                self._add(("EVAL", script.source, *given), partial(self._settle, answer))
            else:
                self._settle(answer, result)

        self._add(("EVALSHA", script.sha, *given), receive)
        return answer

    async def close(self) -> None:
        """Commands whose callers have gone are answered first."""
        if self._unsent or (self._wire and self._wire.is_busy):
            with suppress(Unavailable):
                await self.call("PING")
        await self._release()

    def _add(self, command: tuple[Argument, ...], receiver: Receiver) -> None:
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
        if refused or str(error).startswith(("MISCONF", "BUSY", "NOREPLICAS")):
            logger.error("Redis refused a command: %s", error)
            return Unavailable("The database is refusing writes. Retry shortly, and tell the operator if it lasts.")
        return error


class Database(Line):
    """A process's main line. Commands that block, and pub/sub, need another from `pool`."""

    def __init__(self, url: str) -> None:
        self.pool = open_pool(url)
        super().__init__(self.pool)

    async def info(self, *sections: str) -> dict[str, str]:
        lines = (await self.call("INFO", *sections)).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    async def close(self) -> None:
        """Ends the other lines too."""
        await super().close()
        await self.pool.disconnect()

    def _begin_batch(self) -> None:
        """A command that finds Redis idle goes at once, since batching pays only under load."""
        if self._wire and not self._wire.is_busy:
            self._send()
        else:
            super()._begin_batch()


def pairs(flat: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Redis gives a hash as one list of fields and values."""
    return zip(flat[::2], flat[1::2], strict=True)


class Subscriber:
    """One pub/sub connection for a whole process."""

    def __init__(self, database: Database) -> None:
        self._line = Line(database.pool, self)
        self._subscribed: set[bytes] = set()
        self._listeners: dict[bytes, list[Listener]] = {}
        self._changed = asyncio.Event()

    @contextmanager
    def listening(self, channel: str, listener: Listener) -> Iterator[None]:
        name = channel.encode()
        listeners = self._listeners.setdefault(name, [])
        listeners.append(listener)
        self._changed.set()
        try:
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[name]
                self._changed.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # A context of its own, or it would belong to the trace of whichever request first needed it.
        listening = asyncio.create_task(self.run(), context=Context())
        try:
            yield
        finally:
            listening.cancel()
            await asyncio.wait([listening])

    async def run(self) -> None:
        try:
            while True:
                self._changed.clear()
                has_caught_up = False
                with outlasting("subscriber"):
                    await self._catch_up(self._subscribed)
                    has_caught_up = True
                if has_caught_up:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(QUIET_SECONDS):
                            await self._changed.wait()
                else:
                    await asyncio.sleep(RECONNECT_SECONDS)
        finally:
            await self._line.close()

    def hear(self, channel: bytes, message: bytes | None) -> None:
        for listener in tuple(self._listeners.get(channel, ())):
            listener(message)

    def lose_connection(self) -> None:
        self._subscribed = set()
        self._changed.set()

    async def _catch_up(self, subscribed: set[bytes]) -> None:
        """The ping finds out about a connection that has died without a word."""
        added, dropped = self._listeners.keys() - subscribed, subscribed - self._listeners.keys()
        await asyncio.gather(
            self._line.call("PING"),
            *(self._line.call("SUBSCRIBE", channel) for channel in added),
            *(self._line.call("UNSUBSCRIBE", channel) for channel in dropped),
        )
        subscribed ^= added | dropped
        for channel in added:
            self.hear(channel, None)
