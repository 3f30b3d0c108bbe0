"""The terms by which a message is found for its date: its year, its month and its day."""

import re
from datetime import date

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAY = r"([0-9]{1,2})(?:st|nd|rd|th)?"
_NAMED = re.compile(rf"\b(?:{_DAY} (?:of )?)?({'|'.join(_MONTHS)})\b(?: {_DAY}\b)?", re.IGNORECASE | re.ASCII)
_ISO = re.compile(r"\b[0-9]{4}-([0-9]{2})-([0-9]{2})\b")
_YEAR = re.compile(r"\b(?:19|20)[0-9]{2}\b")
# "May" and "March" are verbs too.
_BEFORE_A_MONTH = re.compile(r"\b(?:in|of|last|early|late|mid|since|during|until|before|after|between|and)[ -]$", re.I)


def terms_of_date(day: date) -> list[str]:
    return [f"y{day.year}", f"m{day.month}", f"m{day.month}d{day.day}"]


def dates_in(text: str) -> list[str]:
    """The terms of the dates that a text names, in English or as ISO dates."""
    days = [(int(month), day) for month, day in _ISO.findall(text)]
    for found in _NAMED.finditer(text):
        day, name = found[1] or found[3], found[2].lower()
        if day or name not in ("may", "march") or _BEFORE_A_MONTH.search(text[: found.start()][-10:]):
            days.append((_MONTHS.index(name) + 1, day))
    terms = [f"y{year}" for year in _YEAR.findall(text)]
    for month, day in days:
        terms += [f"m{month}", f"m{month}d{int(day)}"] if day else [f"m{month}"]
    return list(dict.fromkeys(terms))
