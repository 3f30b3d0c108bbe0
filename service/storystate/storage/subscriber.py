"""One pub/sub connection for a whole process."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from redis.asyncio.connection import AbstractConnection

from storystate.storage.database import CONNECTION_ERRORS, Database, Line, pack

# Called with a message, or with None once subscribed, since messages may have been missed until then.
Listener = Callable[[bytes | None], None]

QUIET_SECONDS = 5
RECONNECT_SECONDS = 0.2


class Subscriber:
    def __init__(self, database: Database) -> None:
        self._line = Line(database.pool)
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

    async def run(self) -> None:
        while True:
            try:
                async with self._line as connection, asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._follow_listeners(connection))
                    tasks.create_task(self._deliver(connection))
            except* CONNECTION_ERRORS:
                await asyncio.sleep(RECONNECT_SECONDS)

    async def _follow_listeners(self, connection: AbstractConnection) -> None:
        subscribed: set[bytes] = set()
        while True:
            self._changed.clear()
            wanted = set(self._listeners)
            commands = [("SUBSCRIBE", name) for name in wanted - subscribed]
            commands += [("UNSUBSCRIBE", name) for name in subscribed - wanted]
            subscribed = wanted
            await connection.send_packed_command(pack(commands), check_health=False)
            await self._changed.wait()

    async def _deliver(self, connection: AbstractConnection) -> None:
        pinged = False
        while True:
            match await connection.read_response(timeout=QUIET_SECONDS):
                case None if pinged:
                    raise TimeoutError
                case None:
                    await connection.send_command("PING")
                    pinged = True
                    continue
                case [b"message" | b"subscribe" as kind, channel, data]:
                    for listener in tuple(self._listeners.get(channel, ())):
                        listener(data if kind == b"message" else None)
            pinged = False
