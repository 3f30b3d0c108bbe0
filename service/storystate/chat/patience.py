"""How long an attempt waits for others, such as the model: until its deadline, or until it is interrupted."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from storystate.models.failures import ModelProblem


class Patience:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._interruption: Exception | None = None
        self._waiting: asyncio.Timeout | None = None
        self.renew()

    def renew(self) -> None:
        self._deadline = time.monotonic() + self._seconds

    def interrupt(self, cause: Exception) -> None:
        """The first cause ends the present wait, and every later one."""
        self._interruption = self._interruption or cause
        if self._waiting is not None and not self._waiting.expired():
            self._waiting.reschedule(0)

    @asynccontextmanager
    async def waiting(self) -> AsyncIterator[None]:
        try:
            if self._interruption:
                raise TimeoutError
            async with asyncio.timeout(self._deadline - time.monotonic()) as self._waiting:
                yield
        except TimeoutError:
            if self._interruption:
                raise self._interruption from None
            raise ModelProblem(504, "timeout", f"The reply took more than {self._seconds:g} s. Retry.") from None
        finally:
            self._waiting = None
