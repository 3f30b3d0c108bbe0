"""What a job keeps from one attempt to the next, so that it repeats nothing that cannot be taken back.

An attempt that meets `Stale` loses its writes, and the job runs again on fresh state. The model has been paid by
then, and its words may tell of a roll. So both are tied to their call, which fresh state leaves alone.
"""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from random import Random
from typing import Any, NewType

from storystate import exact_json
from storystate.models.completion import Completion, Json
from storystate.storage.state.shared_state import Reservation
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.seeding import secret_for_job

# Tells one call from the others of its job, and is the same in each attempt.
CallId = NewType("CallId", bytes)


@dataclass
class _Request:
    asking: asyncio.Task[Completion]
    seconds: float = 0


@dataclass
class JobMemory:
    """One attempt's view. Only a repeated attempt has a `reservation`."""

    reservation: Reservation | None = None
    # How long the answers that this attempt got from memory had taken to come.
    seconds_spared: float = 0
    # The job only shows what would happen, and must cost nothing.
    is_preview: bool = False
    # The `usage` of every request to a model, in all attempts.
    spent: Json = field(default_factory=dict)
    _secret: bytes = field(default_factory=partial(os.urandom, 32))
    _requests: dict[tuple[CallId, int], _Request] = field(default_factory=dict)
    _unclaimed: set[tuple[CallId, int]] = field(default_factory=set)
    _equal_calls: defaultdict[bytes, int] = field(default_factory=partial(defaultdict, int))

    @classmethod
    def for_job(cls, subject: str, operation: str) -> "JobMemory":
        return cls(_secret=secret_for_job(subject, operation))

    def for_next_attempt(self) -> "JobMemory":
        reservation = self.reservation or Reservation()
        return JobMemory(
            reservation,
            spent=self.spent,
            _secret=self._secret,
            _requests=self._requests,
            _unclaimed=set(self._requests),
        )

    @property
    def has_caught_up(self) -> bool:
        """Whether this attempt is a repeat, and has used every answer that the earlier ones got."""
        return self.reservation is not None and not self._unclaimed

    def identify(self, *call: Any) -> CallId:
        """`call` is JSON values, such as an agent, a tool and arguments. Equal calls are numbered."""
        digest = blake2b(exact_json.encode(call), digest_size=16).digest()
        self._equal_calls[digest] += 1
        return CallId(b"%b%d" % (digest, self._equal_calls[digest]))

    def chance(self, call_id: CallId) -> Random:
        return Random(blake2b(call_id, key=self._secret).digest())

    async def answer(
        self, call_id: CallId, number: int, ask: Callable[[], Coroutine[Any, Any, Completion]]
    ) -> Completion:
        """Asks only the first time. A refusal is remembered like an answer."""
        if self.is_preview:
            raise AgentError("No model is asked while a prompt is only shown.")
        if (request := self._requests.get((call_id, number))) is not None:
            self._unclaimed.discard((call_id, number))
            self.seconds_spared += request.seconds
            if request.asking.cancelled():
                raise AgentError("The model did not answer within the time of a call (limit call_seconds).")
            return await request.asking
        # Rivals should not wait for a model: if they write meanwhile, the next attempt is quick. But one that has
        # left the earlier ones' path may do so every time, and would never be done asking.
        if self.reservation and self.has_caught_up:
            self.reservation.let_lapse()
        started = time.monotonic()
        request = self._requests[call_id, number] = _Request(asyncio.create_task(ask()))
        try:
            return await request.asking
        finally:
            request.seconds = time.monotonic() - started
