"""Lengths of story time, read from and written as words."""

import re
from datetime import datetime, timedelta
from decimal import Decimal

from storystate_workers.engine.failures import AgentError
from storystate_workers.lookup.folding import fold

EXAMPLES = "Write it like 35m, 1h, 2 days or 5 hours 30 minutes."
LONGEST_SPELLING = 100
# From the first day of the year 1 to the last of the year 9999.
MOST_MINUTES = (datetime.max - datetime.min) // timedelta(minutes=1)  # noqa: DTZ901

_MICROSECONDS_A_MINUTE = 60_000_000
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+"
_COUNTING = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_WORDS = {"half a": "0.5", "half an": "0.5", "a": "1", "an": "1"} | {
    word: str(number) for number, word in enumerate(_COUNTING, 1)
}
_AMOUNT = rf"{_NUMBER}|(?:{'|'.join(_WORDS)})\ "
_UNIT = r"(?:w(?:eeks?|ks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)(?![^\W\d])"
_PART = re.compile(rf"({_AMOUNT})\s*({_UNIT})", re.IGNORECASE)
_DURATION = rf"(?:{_AMOUNT})\s*{_UNIT}(?:[\s,]*(?:and\s+)?(?:{_AMOUNT})\s*{_UNIT})*"
_AT_THE_END = re.compile(rf"\s(in\s+)?({_DURATION})$", re.IGNORECASE)
# What precedes `two hours` or `an hour` in a duration that has been read only in part.
_UNFINISHED = re.compile(
    r"\b(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:quarters?|thirds?)\ of"
    rf"|(?:{_AMOUNT})\s*(?:hundred|thousand|fortnights?|months?|mos?|years?|yrs?|y),?(?:\s+and)?)\s*$",
    re.IGNORECASE,
)


def parse(text: str) -> Decimal:
    """In minutes, which is also what a bare number means."""
    text = re.sub(r"(?i)^in\s+", "", text.strip())
    if re.fullmatch(_NUMBER, text):
        text += "m"
    if len(text) > LONGEST_SPELLING or not re.fullmatch(_DURATION, text, re.IGNORECASE):
        raise AgentError(f"{text[:LONGEST_SPELLING]!r} is not a duration. {EXAMPLES}")
    seconds = sum(_amount(amount) * _SECONDS[unit.casefold()[0]] for amount, unit in _PART.findall(text))
    if seconds > MOST_MINUTES * 60:
        raise AgentError(f"{text!r} is longer than the calendar, which ends with the year 9999.")
    return minutes_of(span_of(Decimal(seconds) / 60))


def split_off(text: str) -> tuple[str, str] | None:
    """`Pizza delivery 1h 5m` gives `Pizza delivery` and `1h 5m`."""
    found = _AT_THE_END.search(text, max(0, len(text) - LONGEST_SPELLING))
    if not found:
        return None
    description, is_set_apart = text[: found.start()].strip(), found[1] is not None
    if not is_set_apart and _UNFINISHED.search(description[-LONGEST_SPELLING:]):
        return None
    return description, found[2]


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
    unit = next((unit for unit in ("day", "hour", "minute") if seconds >= _SECONDS[unit[0]]), "second")
    return f"about {_counted(int(seconds / _SECONDS[unit[0]] + 0.5), unit)}"


def _amount(text: str) -> Decimal:
    return Decimal(_WORDS.get(fold(text).strip(), text))


def _counted(amount: int, unit: str) -> str:
    return f"{amount:,} {unit}{'' if amount == 1 else 's'}"
