"""Lengths of story time, read from and written as words."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import isodate

from storystate_workers.agents.event_tracker import spans
from storystate_workers.agents.event_tracker.spans import SECONDS, Span
from storystate_workers.engine.failures import AgentError
from storystate_workers.lookup.stemming import DEFAULT_LANGUAGE

EXAMPLES = "Write it like 35m, 1h, 2 days or 5 hours 30 minutes."
LONGEST_SPELLING = 100
# From the first day of the year 1 to the last of the year 9999.
MOST_MINUTES = (datetime.max - datetime.min) // timedelta(minutes=1)  # noqa: DTZ901

_MICROSECONDS_A_MINUTE = 60_000_000
_BARE_NUMBER = re.compile(r"\d+(?:[.,]\d+)?|\.\d+")
_IN = re.compile(r"^in\s+", re.IGNORECASE)
_ISO = re.compile(r"P(?=T?[0-9])[0-9.,WDTHMSY]+", re.IGNORECASE)
# `1:30` alone could be hours or minutes.
_CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d)| ?(?:h|hrs?|hours?))", re.IGNORECASE)
_WORD_START = re.compile(r"(?<=\s)\S")
# What precedes `two hours` or `an hour` in a duration that has been read only in part.
_UNFINISHED = re.compile(r"\b(?:(?:quarter|third|fifth|tenth)s? of|thousand,?(?:\s+and)?)$", re.IGNORECASE)


def parse(text: str, language: str = DEFAULT_LANGUAGE) -> Decimal:
    """In minutes, which is also what a bare number means. It may block while it loads a language."""
    text = _IN.sub("", text.strip())
    span = _span(f"{text}m" if _BARE_NUMBER.fullmatch(text) else text, language)
    if span is None or span.is_unfixed:
        reason = " Months and years have no fixed length." if span else ""
        raise AgentError(f"{text[:LONGEST_SPELLING]!r} is not a duration.{reason} {EXAMPLES}")
    if span.seconds > MOST_MINUTES * 60:
        raise AgentError(f"{text!r} is longer than the calendar, which ends with the year 9999.")
    return minutes_of(timedelta(microseconds=round(span.seconds * 1_000_000)))


def split_off(text: str, language: str = DEFAULT_LANGUAGE) -> tuple[str, str] | None:
    """`Pizza delivery 1h 5m` gives `Pizza delivery` and `1h 5m`."""
    for word in _WORD_START.finditer(text, max(0, len(text) - LONGEST_SPELLING)):
        description, duration = text[: word.start()].strip(), text[word.start() :]
        if span := _span(_IN.sub("", duration), language):
            is_cut = not _IN.match(duration) and _is_unfinished(description[-LONGEST_SPELLING:], language)
            return None if span.is_unfixed or is_cut else (description, _IN.sub("", duration))
    return None


def _is_unfinished(description: str, language: str) -> bool:
    return bool(_UNFINISHED.search(description)) or spans.is_large_number(description.rpartition(" ")[2], language)


def _span(text: str, language: str) -> Span | None:
    if len(text) > LONGEST_SPELLING:
        return None
    if clock := _CLOCK.fullmatch(text):
        return Span(Fraction(int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3] or 0)))
    return _iso_span(text) if _ISO.fullmatch(text) else spans.read(text, language)


def _iso_span(text: str) -> Span | None:
    try:
        length = isodate.parse_duration(text.upper())
    except (ValueError, OverflowError):
        return None
    if isinstance(length, timedelta):
        return Span(Fraction(length // timedelta.resolution, 1_000_000))
    return Span(Fraction(0), is_unfixed=True)


def span_of(minutes: Decimal) -> timedelta:
    return timedelta(microseconds=round(minutes * _MICROSECONDS_A_MINUTE))


def minutes_of(span: timedelta) -> Decimal:
    """With just enough digits for `span_of` to give the span back."""
    minutes = round(Decimal(span // timedelta.resolution) / _MICROSECONDS_A_MINUTE, 8)
    return Decimal(f"{minutes.normalize():f}")


def spoken(span: timedelta) -> str:
    """Such as `1 day 2 hours 5 minutes`. Seconds are told only within an hour."""
    seconds = round(abs(span).total_seconds())
    amounts = {
        "day": seconds // 86_400,
        "hour": seconds // 3600 % 24,
        "minute": seconds // 60 % 60,
        "second": seconds % 60 if seconds < 3600 else 0,
    }
    return " ".join(_counted(amount, unit) for unit, amount in amounts.items() if amount) or "0 minutes"


def roughly(span: timedelta) -> str:
    """Rounded to its largest unit, such as `about 3 hours`."""
    seconds = abs(span).total_seconds()
    unit = next((unit for unit in ("day", "hour", "minute") if seconds >= SECONDS[unit]), "second")
    return f"about {_counted(int(seconds / SECONDS[unit] + 0.5), unit)}"


def _counted(amount: int, unit: str) -> str:
    return f"{amount:,} {unit}{'' if amount == 1 else 's'}"
