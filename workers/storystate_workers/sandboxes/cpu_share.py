"""Keeps an author's code from spending the CPU time that a call was given for its store."""

import math
import time

from storystate_workers.sandboxes.confinement import allow_cpu

# A timer of zero would never fire.
_AN_INSTANT = 1e-6


class CpuShare:
    """Guests can forge `begin` and `end`, so no sequence of them goes past the call's own limit."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._call_ends = time.process_time() + allow_cpu(seconds)

    def begin(self) -> None:
        self._allow(self._seconds)

    def end(self) -> None:
        self._allow(math.inf)

    def _allow(self, seconds: float) -> None:
        # The kernel looks at the timer once a tick, so one that is set again and again would never go off.
        if (left := self._call_ends - time.process_time()) > _AN_INSTANT:
            allow_cpu(min(seconds, left))
