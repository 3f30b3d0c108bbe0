"""The connection to Redis. Commands issued at the same moment share one round trip and one fsync."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from hashlib import sha1
from importlib.resources import files
from typing import Any

import hiredis
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import NoScriptError, OutOfMemoryError, ReadOnlyError, RedisError, ResponseError

from storystate.errors import Outcome, Unavailable
from storystate.storage.pools import open_pool

Argument = str | bytes | int | float
Command = tuple[Argument, ...]

ANSWER_SECONDS = 5
# A large write gets that much longer.
BYTES_PER_SECOND = 2_000_000
CONNECTION_ERRORS = (RedisError, OSError, TimeoutError)

logger = logging.getLogger(__name__)
_pack_command: Callable[..., bytes] = hiredis.pack_command


class Script:
    """A Lua script, joined from the named files in lua/. The earlier files hold shared functions."""

    def __init__(self, *names: str) -> None:
        folder = files(__package__) / "lua"
        self.source = "\n".join((folder / f"{name}.lua").read_text("utf-8") for name in names)
        self.sha = sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class RedisDown(Unavailable):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__("The database is not answering. Retry shortly.", outcome)


class Line:
    """One connection, kept between uses, because checking one out of the pool costs a turn of the event loop."""

    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool
        self._held: AbstractConnection | None = None

    async def __aenter__(self) -> AbstractConnection:
        # Noticing a hang-up before sending is what lets a failure be reported as not applied.
        reader = self._held and self._held._reader
        if not reader or reader.at_eof() or reader.exception():
            await self._hang_up()
        self._held = self._held or await self._pool.get_connection()
        return self._held

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is not None:
            # Answers may still be on their way, and must not reach the next user.
            await self._hang_up()

    async def _hang_up(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            await held.disconnect(nowait=True)
            await self._pool.release(held)


class Database:
    def __init__(self, url: str) -> None:
        self.pool: ConnectionPool = open_pool(url)
        self._line = Line(self.pool)
        self._waiting: list[tuple[Command, asyncio.Future[Any]]] = []
        self._sender: asyncio.Task[None] | None = None
        self._was_reachable = True

    def call(self, *command: Argument) -> asyncio.Future[Any]:
        """Never retries: after a broken connection only the caller knows whether that is safe."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((command, answer))
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_waiting())
        return answer

    async def run(self, script: Script, keys: Sequence[str], *arguments: Argument) -> Any:
        try:
            return await self.call("EVALSHA", script.sha, len(keys), *keys, *arguments)
        except NoScriptError:
            return await self.call("EVAL", script.source, len(keys), *keys, *arguments)

    async def close(self) -> None:
        if self._sender is not None:
            await self._sender
        await self.pool.disconnect()

    async def _send_waiting(self) -> None:
        try:
            while self._waiting:
                batch, self._waiting = self._waiting, []
                await self._send(batch)
        finally:
            self._sender = None

    async def _send(self, batch: list[tuple[Command, asyncio.Future[Any]]]) -> None:
        outcome: Outcome = "not_applied"
        try:
            packed = pack([command for command, _ in batch])
            seconds = ANSWER_SECONDS + len(packed) / BYTES_PER_SECOND
            async with asyncio.timeout(seconds), self._line as connection:
                outcome = "unknown"
                await connection.send_packed_command(packed, check_health=False)
                for _, answer in batch:
                    await _read_into(answer, connection)
            self._was_reachable = True
        except CONNECTION_ERRORS as error:
            if self._was_reachable:
                logger.warning("Redis is not answering: %r", error)
            self._was_reachable = False
            # Those who queued up behind this batch would only wait for the same failure.
            unsent, self._waiting = self._waiting, []
            _fail(batch, outcome)
            _fail(unsent, "not_applied")


def pack(commands: Sequence[Command]) -> bytes:
    return b"".join(map(_pack_command, commands))


async def _read_into(answer: asyncio.Future[Any], connection: AbstractConnection) -> None:
    try:
        result = await connection.read_response()
    except ResponseError as error:
        if not answer.done():
            answer.set_exception(_explained(error))
    else:
        if not answer.done():
            answer.set_result(result)


def _explained(error: ResponseError) -> Exception:
    if isinstance(error, OutOfMemoryError | ReadOnlyError) or str(error).startswith(("MISCONF", "BUSY", "NOREPLICAS")):
        logger.error("Redis refused a command: %s", error)
        return Unavailable("The database is refusing writes. Retry shortly, and tell the operator if it lasts.")
    return error


def _fail(batch: list[tuple[Command, asyncio.Future[Any]]], outcome: Outcome) -> None:
    for _, answer in batch:
        if not answer.done():
            answer.set_exception(RedisDown(outcome))
