"""When a provider wants to be asked again."""

import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

# A client is better off hearing of a longer wait than sitting through it.
LONGEST_WAIT_SECONDS = 20
FIRST_BACKOFF_SECONDS = 0.4

_NUMBER = re.compile(r"\d{1,15}(?:\.\d+)?")
_DURATION_PART = re.compile(rf"({_NUMBER.pattern})(ms|s|m|h)")
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """In seconds. The headers' names must be case-insensitive or in lower case."""
    if _NUMBER.fullmatch(milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    names = ["retry-after"] + [
        f"x-ratelimit-reset-{kind}"
        for kind in ("requests", "tokens")
        if headers.get(f"x-ratelimit-remaining-{kind}") == "0"
    ]
    return next((max(0, wait) for name in names if (wait := _seconds(headers.get(name, ""))) is not None), None)


def wait_before_retry(status: int, headers: Mapping[str, str], attempt: int) -> float | None:
    """None if there is no use in asking again."""
    if (status != 429 and status < 500) or headers.get("x-should-retry") == "false":
        return None
    if (asked := asked_wait(headers)) is None:
        return min(LONGEST_WAIT_SECONDS, FIRST_BACKOFF_SECONDS * 2.0**attempt * random.uniform(0.75, 1.25))
    return asked if asked <= LONGEST_WAIT_SECONDS else None


def _seconds(text: str) -> float | None:
    """From a number of seconds, a Unix time in seconds or milliseconds, a duration such as 6m0s, or an HTTP date."""
    if _NUMBER.fullmatch(text):
        number = float(text)
        return number if number < 1e9 else (number if number < 1e12 else number / 1000) - time.time()
    with suppress(ValueError):
        return parsedate_to_datetime(text).timestamp() - time.time()
    parts = _DURATION_PART.findall(text)
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts) if parts else None
