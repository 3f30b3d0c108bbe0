"""The CPU time that the worker spends on a sandbox's behalf."""

import time
from collections.abc import Awaitable, Callable, Generator
from types import coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class CpuMeter:
    """Counts only the awaited work's own steps, and not the other tasks that run between them."""

    seconds = 0.0

    @coroutine
    def measure(self, work: Awaitable[T]) -> Generator[Any, Any, T]:
        steps = work.__await__()
        resume: Callable[[Any], Any] = steps.send
        received: Any = None
        while True:
            started = time.thread_time()
            try:
                waiting_for = resume(received)
            except StopIteration as done:
                result: T = done.value
                return result
            finally:
                self.seconds += time.thread_time() - started
            try:
                resume, received = steps.send, (yield waiting_for)
            except BaseException as error:
                resume, received = steps.throw, error
