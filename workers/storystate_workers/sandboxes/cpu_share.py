"""Keeps an author's code from spending the CPU time that a call was given for its store."""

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
        allow_cpu(min(self._seconds, self._left()))

    def end(self) -> None:
        allow_cpu(self._left())

    def _left(self) -> float:
        return max(self._call_ends - time.process_time(), _AN_INSTANT)
