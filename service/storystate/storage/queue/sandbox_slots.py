"""Each tenant's `concurrent_sandboxes`, shared by all workers. lua/sandbox_line.lua keeps the line.

A worker keeps a ticket after a call, and uses it for the next without asking Redis, unless someone is waiting.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import Context
from time import monotonic

from storystate.loops import outlasting
from storystate.storage import keys
from storystate.storage.redis.database import Database, Script, Subscriber
from storystate.waiting import set_or_timed_out

LEASE_SECONDS = 4
RENEW_SECONDS = 1
KEEP_IDLE_SECONDS = 5

_KEEPING = "sandbox slots"
_VISIT = Script("sandbox_line")


class SandboxSlots:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lines: dict[str, _Line] = {}
        self._keepers: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        subscriber = Subscriber(self._database)
        with subscriber.listening(keys.SANDBOX_CHANNEL, self._hear):
            try:
                async with subscriber.running():
                    yield
            finally:
                keepers, lines = list(self._keepers), list(self._lines.values())
                for keeper in keepers:
                    keeper.cancel()
                await asyncio.gather(*keepers, return_exceptions=True)
                await asyncio.gather(*(line.leave() for line in lines))

    @asynccontextmanager
    async def hold(self, tenant: str, cap: int) -> AsyncIterator[None]:
        key = keys.sandbox_line(tenant)
        if (line := self._lines.get(key)) is None:
            line = self._lines[key] = _Line(self._database, key, cap)
            keeper = asyncio.create_task(self._keep(line), context=Context())
            self._keepers.add(keeper)
            keeper.add_done_callback(self._keepers.discard)
        ticket = await line.take(cap)
        try:
            yield
        finally:
            line.put_back(ticket)

    async def _keep(self, line: "_Line") -> None:
        try:
            await line.keep()
        finally:
            del self._lines[line.key]

    def _hear(self, message: bytes | None) -> None:
        if message and (line := self._lines.get(message.decode())):
            line.news.set()


class _Line:
    """One worker's tickets in one tenant's line."""

    def __init__(self, database: Database, key: str, cap: int) -> None:
        self._database, self.key, self._cap = database, key, cap
        self.news = asyncio.Event()
        # Those that wait or are in use, each with the future that says when it may run.
        self._active: dict[bytes, asyncio.Future[None]] = {}
        self._idle_since: dict[bytes, float] = {}
        self._returned: list[bytes] = []
        self._admitted: set[bytes] = set()
        self._uncrowded_until = 0.0

    async def take(self, cap: int) -> bytes:
        if cap != self._cap:
            self._cap, self._uncrowded_until = cap, 0
        turn = asyncio.Future[None]()
        if self._idle_since and self._may_keep_tickets():
            ticket, _ = self._idle_since.popitem()
            turn.set_result(None)
        else:
            ticket = secrets.token_hex(8).encode()
            self.news.set()
        self._active[ticket] = turn
        try:
            await turn
        except BaseException:
            self.put_back(ticket)
            raise
        return ticket

    def put_back(self, ticket: bytes) -> None:
        del self._active[ticket]
        if ticket in self._admitted and self._may_keep_tickets():
            self._idle_since[ticket] = monotonic()
        else:
            self._returned.append(ticket)
            self.news.set()

    async def keep(self) -> None:
        """Returns once the worker has no ticket left."""
        while self._active or self._idle_since or self._returned:
            await set_or_timed_out(self.news, RENEW_SECONDS)
            self.news.clear()
            with outlasting(_KEEPING):
                try:
                    await self._visit()
                except Exception as failure:
                    self._give_up(failure)
                    raise

    async def leave(self) -> None:
        self._uncrowded_until = 0
        with outlasting(_KEEPING):
            await self._visit()

    async def _visit(self) -> None:
        asked = monotonic()
        self._return_idle()
        returned, self._returned = self._returned, []
        crowded, admitted = await self._database.run(
            _VISIT,
            [self.key, keys.ticket_expiries(self.key)],
            *(keys.SANDBOX_CHANNEL, self._cap, LEASE_SECONDS * 1000, len(returned)),
            *(*returned, *self._active, *self._idle_since),
        )
        self._admitted = set(admitted)
        self._uncrowded_until = 0 if crowded else asked + LEASE_SECONDS / 2
        for ticket, turn in self._active.items():
            if ticket in self._admitted and not turn.done():
                turn.set_result(None)
        self._return_idle()
        if self._returned:
            self.news.set()

    def _give_up(self, failure: Exception) -> None:
        self._uncrowded_until = 0
        self._idle_since.clear()
        for turn in self._active.values():
            if not turn.done():
                turn.set_exception(failure)

    def _return_idle(self) -> None:
        for ticket, since in tuple(self._idle_since.items()):
            if not self._may_keep_tickets() or monotonic() > since + KEEP_IDLE_SECONDS:
                del self._idle_since[ticket]
                self._returned.append(ticket)

    def _may_keep_tickets(self) -> bool:
        """Nobody was waiting at the last visit, and that was too recent for a lease to have run out."""
        return monotonic() < self._uncrowded_until
