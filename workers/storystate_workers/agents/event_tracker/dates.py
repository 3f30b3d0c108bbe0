"""Story dates. They have no time zone, and are written in English whatever the server's locale.

General date parsers guess, and would find a year in `14th of Harvest Moon, Year 1247`. Here a text is a date only
if all of it is one.
"""

import re
import unicodedata
from collections.abc import Iterator
from datetime import date, datetime, time

from storystate_workers.agents.event_tracker import languages
from storystate_workers.agents.event_tracker.languages import MONTHS
from storystate_workers.agents.event_tracker.translating import in_english
from storystate_workers.engine.failures import AgentError
from storystate_workers.lookup.stemming import DEFAULT_LANGUAGE, primary

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MORNING = time(9)
STORED = re.compile(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?)?$")

_MONTH_NUMBERS = {"sept": 9} | {
    spelling.lower(): number for number, name in enumerate(MONTHS, 1) for spelling in (name, name[:3])
}
_WEEKDAY_WORDS = {"tues", "thur", "thurs"} | {spelling.lower() for name in WEEKDAYS for spelling in (name, name[:3])}

_MONTH = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?"
_DAY = r"(?:the )?(?P<day>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
# `05` could be any century's, so a short year has no leading zero.
_YEAR = r"(?:(?:(?:in |of )?the )?year )?(?:ad )?(?P<year>[0-9]{4,}|[1-9][0-9]{0,2})(?: ad| ce)?"
_DATES = (
    r"(?P<year>[0-9]{3,})(?:[-/]|\. ?)(?P<month>[0-9]{1,2})(?:[-/]|\. ?)(?P<day>[0-9]{1,2})",
    r"(?P<first>[0-9]{1,2})(?:[-/]|\. ?)(?P<second>[0-9]{1,2})(?:[-/]|\. ?)(?P<year>[0-9]{3,})",
    r"(?P<year>[0-9]+)[年년] ?(?P<month>[0-9]{1,2})[月월] ?(?P<day>[0-9]{1,2})[日号號일]",
    rf"{_MONTH} {_DAY} {_YEAR}",
    rf"{_DAY}(?: of |[ -]){_MONTH}[ -]{_YEAR}",
)
# A zone is dropped: the story's clock shows the time as it was written.
_ZONE = "z|utc|gmt|[ecmp][sd]t|bst|ces?t|jst"
_TIME = (
    r"(?P<time>noon|midnight|(?P<hour>[0-9]{1,2})(?=:| ?[ap])"
    r"(?::(?P<minute>[0-9]{2})(?::(?P<seconds>[0-9]{2})(?:\.[0-9]+)?)?)?(?: ?(?P<half>[ap])\.?m\.?)?)"
    rf"(?: ?(?:{_ZONE}|[+-][0-9]{{2}}:?[0-9]{{2}}))?"
)
_WEEKDAY = rf"(?:{'|'.join(sorted(_WEEKDAY_WORDS))})\.?"
_ROUGHLY = "(?:about|around|approximately)"
_FORMS = [
    re.compile(form)
    for day in (rf"(?:{_WEEKDAY} )?{written}(?: {_WEEKDAY})?" for written in _DATES)
    for form in (rf"{day}(?:(?:t| | at | [-–—] )(?:{_ROUGHLY} )?{_TIME})?\.?", rf"{_TIME} (?:on )?{day}\.?")
]

# A text that has nothing but these words is an attempt at an ordinary date, not a calendar of its own.
_POINTING_WORDS = frozenset(
    {*_MONTH_NUMBERS, *_WEEKDAY_WORDS}
    | {"today", "tonight", "tomorrow", "yesterday", "now", "next", "following", "last", "later", "earlier", "ago"}
    | {"dawn", "morning", "noon", "afternoon", "evening", "dusk", "night", "midnight", "am", "pm", "in", "at"}
    | {"daybreak", "sunrise", "midday", "sunset", "sundown", "twilight", "nightfall", "clock", "年", "月", "日"}
    | {"minute", "minutes", "hour", "hours", "days", "weeks", "months", "years"}
)
_NUMBER_WORDS = "one|two|three|four|five|six|seven|eight|nine|ten"
_FILLER_WORDS = re.compile(
    r"an?|the|that|this|of|on|and|after|early|late|few|several|st|nd|rd|th|t|z|p|m|ad|ce"
    rf"|o|mid|just|shortly|before|half|quarter|past|to|same|[時时分点]|{_ROUGHLY}|{_ZONE}"
    rf"|{_NUMBER_WORDS}|day|week|month|year"
)
# Such as `Day 3, morning`.
_COUNTED = re.compile(rf"(?:day|night|week|year) (?:[0-9]+|{_NUMBER_WORDS})\b(?!:| ?[ap]\.?m\b)")


def read(text: str, language: str = DEFAULT_LANGUAGE) -> datetime | None:
    """None for a date in a calendar of the story's own. Refuses an ordinary date that is unclear or impossible.

    It may block while it loads a language.
    """
    plain = " ".join(re.sub("[,()]", " ", unicodedata.normalize("NFKC", text).lower()).split())
    is_attempt = False
    for english in _readings(plain, language):
        if found := next(filter(None, (form.fullmatch(english) for form in _FORMS)), None):
            try:
                return datetime.combine(_date(text, found.groupdict(), language), _time(found.groupdict()))
            except (ValueError, OverflowError):
                raise AgentError(f"{text!r} is not in the calendar of the years 1 to 9999. Check each part.") from None
        if _COUNTED.match(english):
            return None
        is_attempt |= _is_attempt(english)
    if is_attempt:
        raise AgentError(
            f"{text!r} is incomplete or ambiguous. Give the year, month and day, and any time by the clock, "
            "as in 1905-12-04 7:30 AM."
        )
    return None


def _readings(plain: str, language: str) -> Iterator[str]:
    """The text as it is, then translated from the story's language, then from any whose month it names."""
    yield plain
    if primary(language) != "en" and (english := in_english(plain, language)):
        yield english
    # Only with a day and a year: `Mars 3` may well be a label.
    if not _is_attempt(plain) and len(re.findall(r"(?<![\d:])\d++(?!:)", plain)) > 1:
        yield from filter(None, (in_english(plain, other) for other in languages.naming_a_month(plain)))


def _is_attempt(english: str) -> bool:
    words = set(re.findall(r"[^\W\d_]+", english))
    others = words - _POINTING_WORDS
    return not words or (others != words and all(map(_FILLER_WORDS.fullmatch, others)))


def written(moment: datetime) -> str:
    """Such as `Sunday, December 3, 1905, 9:30 AM`."""
    clock = f"{moment.hour % 12 or 12}:{moment.minute:02} {'AM' if moment.hour < 12 else 'PM'}"
    return f"{WEEKDAYS[moment.weekday()]}, {MONTHS[moment.month - 1]} {moment.day}, {moment.year}, {clock}"


def stored(moment: datetime) -> str:
    return moment.isoformat(timespec="auto" if moment.second or moment.microsecond else "minutes")


def from_stored(text: str) -> datetime:
    """A day alone begins at 9:00 AM. Raises ValueError."""
    if not STORED.fullmatch(text):
        raise ValueError(f"Expected a date such as 1905-12-03T09:00, without a time zone, but got {text[:50]!r}")
    return datetime.fromisoformat(text) if "T" in text else datetime.combine(date.fromisoformat(text), MORNING)


def _date(text: str, parts: dict[str, str], language: str) -> date:
    year = int(parts["year"])
    if "first" not in parts:
        return date(year, _MONTH_NUMBERS.get(parts["month"]) or int(parts["month"]), int(parts["day"]))
    first, second = int(parts["first"]), int(parts["second"])
    if first != second and {first, second} <= set(range(1, 13)):
        order = languages.date_order(language)
        if order in ("DMY", "MDY"):
            return date(year, second, first) if order == "DMY" else date(year, first, second)
        raise AgentError(
            f"{text!r} is ambiguous: it could be {MONTHS[first - 1]} {second} or {MONTHS[second - 1]} {first}. "
            "Name the month, or write year-month-day."
        )
    return date(year, min(first, second), max(first, second))


def _time(parts: dict[str, str]) -> time:
    if not parts["hour"]:
        return {"noon": time(12), "midnight": time(0)}.get(parts["time"], MORNING)
    hour = int(parts["hour"])
    if parts["half"]:
        if hour > 12 and parts["half"] == "a":
            raise ValueError
        hour = hour if hour > 12 else hour % 12 + (12 if parts["half"] == "p" else 0)
    return time(hour, int(parts["minute"] or 0), int(parts["seconds"] or 0))
