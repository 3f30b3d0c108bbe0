"""What runs for as long as its process does must outlast its own errors, and say so."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import TTLCache

from storystate.errors import Problem

LOG_AGAIN_SECONDS = 60
# Each damaged snapshot is a failure of its own.
REMEMBERED_FAILURES = 1000
# Too many requests, and unavailable. Neither is a fault of this process, and both pass.
PASSING = (429, 503)

logger = logging.getLogger(__name__)
_failing: set[str] = set()
_logged: TTLCache[tuple[object, ...], bool] = TTLCache(REMEMBERED_FAILURES, LOG_AGAIN_SECONDS)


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
    if is_due := kind not in _logged:
        _logged[kind] = True
    return is_due
