"""Tenants take turns at a process's event loop.

A step is what a coroutine does between two waits. Each time that the loop goes round, a tenant's steps run until they
have used its slice, and the rest wait for a later round. So however much one tenant has ready, another's step waits for
one slice of it. A step is never cut short, and one that is within the slice runs at once.
"""

import asyncio
import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Coroutine, Generator
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter
from types import coroutine
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

# A few ordinary jobs, so that their commits still share a round trip and an fsync.
SLICE_SECONDS = 0.002

T = TypeVar("T")

# Whose work the running task is.
working_for: ContextVar[str | None] = ContextVar("working_for", default=None)


@dataclass(slots=True)
class _Slice:
    seconds: float = 0
    steps: int = 0
    # A heap, so that a step which was woken in vain gets its place back.
    waiting: list[tuple[int, asyncio.Future[None]]] = field(default_factory=list)
    # Steps that have been woken, and have yet to run.
    woken: int = 0

    def renew(self) -> None:
        """Wakes about as many steps as will fit, going by those that did."""
        fitting = 1 + int(SLICE_SECONDS * self.steps / self.seconds) if self.seconds else 1
        self.seconds = self.steps = 0
        while self.waiting and self.woken < fitting:
            _, turn = heapq.heappop(self.waiting)
            if not turn.cancelled():
                turn.set_result(None)
                self.woken += 1


class _Round:
    """It lasts until its steps have taken a slice's time, so an idle loop is not woken just to begin the next."""

    def __init__(self) -> None:
        self.slices = defaultdict[str, _Slice](_Slice)
        self._seconds = 0.0
        self._is_ending = False

    def count_step(self, own: _Slice, seconds: float) -> None:
        own.seconds += seconds
        own.steps += 1
        self._seconds += seconds
        if max(own.seconds, self._seconds) >= SLICE_SECONDS:
            self._end_soon()

    def _end_soon(self) -> None:
        if not self._is_ending:
            self._is_ending = True
            asyncio.get_running_loop().call_soon(self._begin_next)

    def _begin_next(self) -> None:
        self._seconds, self._is_ending = 0, False
        for tenant, each in list(self.slices.items()):
            each.renew()
            if not each.woken:
                del self.slices[tenant]
        if self.slices:
            # Behind the steps that were woken.
            self._end_soon()


_rounds: WeakKeyDictionary[asyncio.AbstractEventLoop, _Round] = WeakKeyDictionary()
_tickets = itertools.count()


async def in_slices(tenant: str, work: Coroutine[Any, Any, T]) -> T:
    """Await `work` within the tenant's slices. A task that it starts is outside them, unless it too calls this."""
    loop = asyncio.get_running_loop()
    if loop not in _rounds:
        _rounds[loop] = _Round()
    token = working_for.set(tenant)
    try:
        return await _step_by_step(_rounds[loop], tenant, work)
    finally:
        working_for.reset(token)


@coroutine
def _step_by_step(present: _Round, tenant: str, work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
    resume: Callable[[Any], Any] = work.send
    received: Any = None
    while True:
        own = present.slices[tenant]
        if own.waiting or own.seconds >= SLICE_SECONDS:
            try:
                yield from _wait_for_turn(own).__await__()
            except BaseException as error:
                resume, received = work.throw, error
        started = perf_counter()
        try:
            waiting_for = resume(received)
        except StopIteration as done:
            result: T = done.value
            return result
        finally:
            present.count_step(own, perf_counter() - started)
        try:
            resume, received = work.send, (yield waiting_for)
        except GeneratorExit:
            work.close()
            raise
        except BaseException as error:
            resume, received = work.throw, error


async def _wait_for_turn(own: _Slice) -> None:
    ticket = next(_tickets)
    while True:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(own.waiting, (ticket, turn))
        try:
            await turn
        finally:
            if turn.done() and not turn.cancelled():
                own.woken -= 1
        if own.seconds < SLICE_SECONDS:
            return
