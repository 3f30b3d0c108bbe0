"""What runs for as long as its process does must outlast its own errors, and say so."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from storystate.errors import Problem

LOG_AGAIN_SECONDS = 60
# Too many requests, and unavailable. Neither is a fault of this process, and both pass.
PASSING = (429, 503)

logger = logging.getLogger(__name__)
_failing: set[str] = set()
_quiet_until: dict[tuple[object, ...], float] = {}


@contextmanager
def outlasting(loop: str) -> Iterator[None]:
    """Around one round of a loop, which then pauses as usual. An error ends the round and nothing more."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, Problem) and error.status in PASSING):
            _failing.add(loop)
            if should_log(loop, type(error)):
                logger.error("The loop %r failed, and goes on", loop, exc_info=error)
            return
    _failing.discard(loop)


def is_failing(loop: str) -> bool:
    """Whether its last round ended in an error that is not known to pass."""
    return loop in _failing


def should_log(*kind: object) -> bool:
    """A failure that lasts is logged once in `LOG_AGAIN_SECONDS`."""
    now = time.monotonic()
    if is_due := now >= _quiet_until.get(kind, now):
        _quiet_until[kind] = now + LOG_AGAIN_SECONDS
    return is_due
