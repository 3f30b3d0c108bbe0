"""The threads behind `asyncio.to_thread`, shared between tenants."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar

from storystate.fairness.time_slices import working_for

THREADS, THREADS_FOR_A_TENANT = 32, 4

P = ParamSpec("P")
T = TypeVar("T")


class TenantThreads(ThreadPoolExecutor):
    """Each tenant has a line of its own, which only a few threads serve."""

    def __init__(self) -> None:
        super().__init__(THREADS)
        self._lines: defaultdict[str, deque[tuple[Future[Any], Callable[[], Any]]]] = defaultdict(deque)
        self._serving: Counter[str] = Counter()
        self._lock = threading.Lock()

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if (tenant := working_for.get()) is None:
            return super().submit(function, *args, **kwargs)
        future = Future[T]()
        with self._lock:
            if self._serving[tenant] < THREADS_FOR_A_TENANT:
                super().submit(self._serve, tenant)
                self._serving[tenant] += 1
            self._lines[tenant].append((future, partial(function, *args, **kwargs)))
        return future

    def _serve(self, tenant: str) -> None:
        while waiting := self._next(tenant):
            future, work = waiting
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)

    def _next(self, tenant: str) -> tuple[Future[Any], Callable[[], Any]] | None:
        with self._lock:
            if line := self._lines[tenant]:
                return line.popleft()
            self._serving[tenant] -= 1
            if not self._serving[tenant]:
                del self._serving[tenant], self._lines[tenant]
            return None
