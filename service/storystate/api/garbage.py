"""Python times its full collections by counting objects, which suits neither kind of large request.

One of many values would be walked again and again as it grows, with the loop at a stand. One of many bytes is few
objects, and if a cycle holds it, it would stay until thousands of others had come.
"""

import asyncio
import gc

NEVER = 2**30
# Lets the tasks that served a request end.
SETTLING_SECONDS = 0.01


class Collector:
    def __init__(self, most_litter: int) -> None:
        self._most_litter, self._litter = most_litter, 0
        self._usual = gc.get_threshold()

    def hold_off(self, is_held_off: bool) -> None:
        """Those that `note_litter` asks for still happen."""
        gc.set_threshold(*self._usual[:2], NEVER if is_held_off else self._usual[2])

    def note_litter(self, size: int) -> None:
        """A request that held so many bytes has ended."""
        self._litter += size
        if self._litter > self._most_litter:
            self._litter = 0
            asyncio.get_running_loop().call_later(SETTLING_SECONDS, gc.collect)
