"""What each language calls months, units and numbers.

The libraries take a third of a second and 30 MB to load, so each is imported at its first use. Call from a thread.
"""

import re
import threading
import tomllib
from contextlib import suppress
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from storystate_workers.lookup.folding import fold
from storystate_workers.lookup.stemming import primary
from storystate_workers.lookup.terms import runs

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
KEPT_LANGUAGES = 64

# Their months are known in any story. More would claim the months of invented calendars.
_COMMON = ("de", "fr", "es", "pt", "it", "nl", "ru", "uk", "pl", "cs", "sv", "da", "nb", "fi", "ro", "hu", "el", "tr")
# Turkish for April, but more often the Hebrew month.
_CLAIMED = "nisan"
_LIBRARY_NAMES = {"no": "nb", "zh-tw": "zh-Hant", "zh-hk": "zh-Hant"}
_SPELLED = (*range(1, 100), *range(100, 1001, 10))
# dateparser fills its caches without a lock.
_translating = threading.Lock()


@cache
def _table() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files(__package__).joinpath("languages.toml").read_text("utf-8"))


def own_words(language: str) -> dict[str, Any]:
    """The language's entry in languages.toml."""
    return _table().get(primary(language), {})


def library_words(language: str) -> dict[str, Any]:
    """By their English: `hour`, `may`, `in`. Empty for an unknown language."""
    return dict(locale.info) if (locale := _locale(language)) else {}


def number_words(language: str) -> dict[str, int]:
    """In every gender and case."""
    from unicode_rbnf import RbnfEngine

    with suppress(ValueError):
        spell = RbnfEngine.for_language(primary(language)).format_number
        return {word: number for number in _SPELLED for word in spell(number).text_by_ruleset.values()}
    return {}


def date_order(language: str) -> str | None:
    """Such as `DMY`. English has one only with its region."""
    if language in ("en", "en-us"):
        return "MDY" if language == "en-us" else None
    locale = _locale(language)
    return locale.info.get("date_order") if locale and locale.shortname != "en" else None


def naming_a_month(text: str) -> list[str]:
    """The common languages in which a word of the text is a month. A short form counts only with its dot."""
    folded = fold(text)
    named = {*runs(folded), *re.findall(r"[^\W\d_]+\.", folded)} - {_CLAIMED}
    return ["ko"] if "월" in text else [language for language in _COMMON if named & _month_names(language)]


def translated(text: str, language: str) -> str | None:
    """Word for word into English, or None if any word is not one of the language's words for dates."""
    from dateparser.conf import settings

    locale = _locale(language)
    with _translating:
        if locale is None or not locale.is_applicable(text, settings=settings):
            return None
        return str(locale.translate(text, settings=settings))


@cache
def _month_names(language: str) -> set[str]:
    words, found = library_words(language), set()
    for month in MONTHS:
        names = {fold(name) for name in words[month.lower()]}
        short = {name for name in names if len(name) < 4 and any(other.startswith(name) for other in names - {name})}
        found |= (names - short) | {f"{name}." for name in short}
    # Some languages number their months in Roman numerals.
    return {name for name in found if len(name.rstrip(".")) > 2 and name.strip("ivx.")}


@lru_cache(KEPT_LANGUAGES)
def _locale(language: str) -> Any:
    from dateparser.languages.loader import default_loader

    first, *rest = language.split("-")
    subtags = [each.title() if len(each) == 4 else each.upper() for each in rest]
    names = ["-".join([first, *subtags[:count]]) for count in range(len(subtags), -1, -1)]
    for name in names:
        with _translating, suppress(ValueError):
            return default_loader.get_locale(_LIBRARY_NAMES.get(name.lower(), name))
    return None
