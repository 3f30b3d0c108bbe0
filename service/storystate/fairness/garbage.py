"""Python times its full collections by counting objects, which suits neither kind of large request or job.

One of many values would be walked again and again as it grows, with the loop at a stand. One of many bytes is few
objects, and if a cycle holds it, it would stay until thousands of others had come.
"""

import asyncio
import gc

NEVER = 2**30
# Lets the tasks that served a request end.
SETTLING_SECONDS = 0.01


_usual_thresholds = gc.get_threshold()


def hold_off_collections(is_held_off: bool) -> None:
    """The full ones. Those that `Litter` asks for still happen."""
    gc.set_threshold(*_usual_thresholds[:2], NEVER if is_held_off else _usual_thresholds[2])


class Litter:
    """Has the garbage collected each time that work of `most` bytes in all has ended."""

    def __init__(self, most: int) -> None:
        self._most, self._size = most, 0

    def add(self, size: int) -> None:
        self._size += size
        if self._size > self._most:
            self._size = 0
            asyncio.get_running_loop().call_later(SETTLING_SECONDS, gc.collect)
