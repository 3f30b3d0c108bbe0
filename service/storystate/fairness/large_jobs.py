"""A worker runs one large job of a tenant's at a time, since each holds several copies of its data in memory.

Few jobs know their size when they begin. One becomes large when it is about to load much, and waits for its turn there.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar
from weakref import WeakValueDictionary

from storystate.fairness.garbage import hold_off_collections
from storystate.fairness.time_slices import working_for

# What a job may load without a turn.
SMALL_BYTES = 8 * 1024 * 1024
# A job that takes longer is probably waiting, for a model or for the very job that is next, and loses its turn.
TURN_SECONDS = 20

T = TypeVar("T")
Tidying = Callable[[], Awaitable[None]]

_locks: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()


class _Job:
    def __init__(self) -> None:
        self.is_large = False
        self.task = asyncio.current_task()
        self.tidyings = set[Tidying]()
        self._turn: tuple[asyncio.Lock, asyncio.TimerHandle] | None = None

    async def take_turn(self) -> None:
        self.is_large = True
        lock = _locks.setdefault(working_for.get(), asyncio.Lock())
        await lock.acquire()
        self._turn = lock, asyncio.get_running_loop().call_later(TURN_SECONDS, self.end_turn)
        _in_turn.add(self)
        hold_off_collections(True)

    def end_turn(self) -> None:
        if self._turn:
            (lock, timer), self._turn = self._turn, None
            timer.cancel()
            lock.release()
            _in_turn.remove(self)
            hold_off_collections(bool(_in_turn))


_in_turn = set[_Job]()
_job: ContextVar[_Job | None] = ContextVar("job", default=None)


async def as_one_job(work: Callable[[], Awaitable[T]]) -> T:
    token = _job.set(job := _Job())
    try:
        return await work()
    finally:
        _job.reset(token)
        try:
            for tidy in job.tidyings:
                await tidy()
        finally:
            job.end_turn()


async def take_turn() -> None:
    """Until the job ends. Outside a job it does nothing."""
    if (job := _own_job()) and not job.is_large:
        await job.take_turn()


def tidy_afterwards(tidy: Tidying) -> None:
    if job := _own_job():
        job.tidyings.add(tidy)


def _own_job() -> _Job | None:
    """None in a task that a job has started, which may outlive it, or hold a lock that another job waits for."""
    job = _job.get()
    return job if job and job.task is asyncio.current_task() else None
