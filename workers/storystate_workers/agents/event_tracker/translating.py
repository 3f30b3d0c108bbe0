"""Turning a date in another language into the English that `dates` reads."""

import re
from collections.abc import Iterable

from storystate_workers.agents.event_tracker import languages

_MONTH = "|".join(languages.MONTHS).lower()
# Forms that the library would leave half translated.
_BEFORE = [
    (r"’", "'"),
    (r"(?<![0-9])([0-9]{1,4})\. ?([0-9]{1,2})\. ?([0-9]+)", r"\1-\2-\3"),
    (r"^am (?=[0-9]|\w+ )", ""),
    (r"(?<=[0-9])(?:\.?[oa°]|-?го|-?е)(?= )", ""),
    (r"\b([ap])\. ?m\.?", r"\1m"),
    (r"(?<![0-9:.])([0-9]{1,2})\.([0-9]{2})(?![0-9.])", r"\1:\2"),
    (r"(?<=:[0-9]{2}) ?(?:uhr|uur|heures?|horas?|h)\b", ""),
    (r"(?<![0-9])([0-9]{1,2}) ?(?:uhr|uur|heures?|horas?|h|[时時点點]) ?([0-9]{2})(?![0-9])分?", r"\1:\2"),
    (r"(?<![0-9])([0-9]{1,2}) ?(?:(?:uhr|uur|heures?|horas?|h)\b|[时時点點](?![間间0-9半]))", r"\1:00"),
]
# The other languages' order and punctuation.
_AFTER = [
    (r"\.(?![0-9])", " "),
    (r"\s+", " "),
    (r"(?<=[0-9]{3}) year\b", ""),
    (r"\bin year\b", "year"),
    (rf"([0-9]{{3,}}) ({_MONTH}) ([0-9]{{1,2}})\b(?!:)", r"\3 \2 \1"),
    (r"\b([ap]m) ([0-9:]+) ?$", r"\2 \1"),
]


def in_english(plain: str, language: str) -> str | None:
    """None if the text has a word that is not of dates in that language."""
    own = languages.own_words(language)
    text, vague = _without(own.get("vague", ()), _rewritten(plain, _BEFORE))
    text, _ = _without(own.get("fillers", ()), text)
    english = languages.translated(text, language) if text else ""
    if english is None:
        return None
    # Any English time of day has the date refused, with the advice to give the time by the clock.
    return _rewritten(english, _AFTER) + (" evening" if vague else "")


def _rewritten(text: str, rules: list[tuple[str, str]]) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def _without(words: Iterable[str], text: str) -> tuple[str, int]:
    """And how many there were."""
    pattern = "|".join(rf"\b{re.escape(word)}\b" for word in words)
    rest, count = re.subn(pattern, " ", text) if pattern else (text, 0)
    return " ".join(rest.split()), count
