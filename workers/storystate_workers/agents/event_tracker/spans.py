"""Reading a duration's words. General parsers skip what they do not know, and here all of a text counts or none."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, TypeVar

from storystate_workers.agents.event_tracker import languages
from storystate_workers.lookup.folding import UNSPACED, fold
from storystate_workers.lookup.stemming import primary

SECONDS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
MOST_PIECES_A_WORD = 8

T = TypeVar("T")
Word = tuple[str, ...]

# Months and years have no fixed length. They are known so that `1 month 2 days` is not taken for two days.
_UNFIXED = 0
_ENGLISH_UNITS = {
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), SECONDS["week"]),
    **dict.fromkeys(("d", "day", "days"), SECONDS["day"]),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), SECONDS["hour"]),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), SECONDS["minute"]),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), SECONDS["second"]),
    **dict.fromkeys(("fortnight", "fortnights"), 2 * SECONDS["week"]),
    **dict.fromkeys(("mo", "mos", "month", "months", "y", "yr", "yrs", "year", "years"), _UNFIXED),
}
_PIECE = re.compile(rf"\d+(?:[.,]\d+)*(?:/\d+)?|\.\d+|[^\W\d_{UNSPACED}](?:[^\W\d_{UNSPACED}]|[\u0900-\u0dff])*|\S")
_HYPHEN = re.compile(r"(?<=\w)[-‐‑](?=[^\W\d_])")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")


@dataclass(frozen=True)
class _Vocabulary:
    # In seconds.
    units: Mapping[Word, int]
    amounts: Mapping[Word, Fraction]
    # The units that need no amount, such as `полчаса`.
    spans: Mapping[Word, bool]
    joining: Mapping[Word, bool]
    between: Mapping[Word, bool]
    from_now: Mapping[Word, bool]
    is_english: bool


class Span(NamedTuple):
    seconds: Fraction
    # It has months or years too, which `seconds` leaves out.
    is_unfixed: bool = False


def read(text: str, language: str) -> Span | None:
    """None unless all of the text is a duration."""
    pieces = _pieces(text)
    # Most durations have digits and English units, and need no library.
    plain = _Reading(pieces, _vocabulary(language, is_full=False)).span()
    return plain or _Reading(pieces, _vocabulary(language, is_full=True)).span()


def is_large_number(word: str, language: str) -> bool:
    return _vocabulary(language, is_full=True).amounts.get(_pieces(word), 0) >= 100


def _pieces(text: str) -> Word:
    spaced = _VULGAR_FRACTION.sub(lambda found: f" {unicodedata.normalize('NFKC', found[0])}", text)
    return tuple(_PIECE.findall(_HYPHEN.sub(" ", fold(spaced).replace("⁄", "/"))))


@lru_cache(languages.KEPT_LANGUAGES)
def _vocabulary(language: str, *, is_full: bool) -> _Vocabulary:
    """English is understood in every story, and its units come first: `2d` is always two days."""
    is_english = primary(language) == "en"
    own = [languages.own_words("en"), languages.own_words(language)]
    spans = {name: 60 * minutes for name, minutes in own[1].get("spans", {}).items()}
    units: dict[str, int] = dict(spans)
    amounts: dict[str, int | str] = own[0]["amounts"] | own[1].get("amounts", {})
    from_now = ["in", *(word for each in own for word in each.get("from_now", ()))]
    if is_full:
        amounts = {**languages.number_words("en"), **languages.number_words(language), **amounts}
    if is_full and not is_english:
        known = languages.library_words(language)
        lengths = SECONDS | {"month": _UNFIXED, "year": _UNFIXED}
        units |= {name: seconds for unit, seconds in lengths.items() for name in known.get(unit, ())}
        from_now += known.get("in", ())
    units |= {counter + name: seconds for counter in own[1].get("counters", ()) for name, seconds in units.items()}
    return _Vocabulary(
        {_pieces(name): seconds for names in (units, _ENGLISH_UNITS) for name, seconds in names.items()},
        {_pieces(name): Fraction(amount) for name, amount in amounts.items()},
        _listed(spans),
        _listed(word for each in own for word in each.get("and", ())),
        _listed(word for each in own for word in each.get("between", ())),
        _listed(from_now),
        is_english,
    )


def _listed(words: Iterable[str]) -> dict[Word, bool]:
    return dict.fromkeys(map(_pieces, words), True)


class _Reading:
    """Each method takes what it recognises from the front of the text, and otherwise nothing."""

    def __init__(self, pieces: Word, words: _Vocabulary) -> None:
        self._rest, self._words = pieces, words

    def span(self) -> Span | None:
        is_from_now = bool(self._take(self._words.from_now))
        total, units = Fraction(0), list[int]()
        while not (units and self._is_at_end()):
            if units:
                self._skip(",")
                self._take(self._words.joining)
            before, amount = self._rest, self._amount()
            unit = self._unit(amount)
            if unit is None:
                rest = self._remainder(before, units[-1]) if units else None
                return None if rest is None else Span(total + rest, _UNFIXED in units)
            if amount is None and (units or not self._may_stand_alone(before, is_from_now)):
                return None
            units.append(unit)
            total += unit * (1 if amount is None else amount)
        return Span(total, _UNFIXED in units)

    def _may_stand_alone(self, before: Word, is_from_now: bool) -> bool:
        """A unit without an amount, as in `hora y media` and `через час`."""
        unit = before[: len(before) - len(self._rest)]
        if unit in self._words.spans or (is_from_now and "".join(unit) not in _ENGLISH_UNITS):
            return True
        return _Reading(self._rest, self._words)._added_fraction() is not None

    def _remainder(self, before: Word, unit: int) -> Fraction | None:
        """What follows the last unit without one of its own: `an hour and a half`, `1h30`."""
        self._rest = before
        amount = self._amount()
        if amount is None or not self._is_at_end():
            return None
        if amount < 1 and ("/" in before[0] or not before[0][-1].isdigit()):
            return amount * unit
        is_count = amount.denominator == 1 and amount < 60 and before not in (("a",), ("an",))
        return amount * unit / 60 if is_count and unit in (SECONDS["hour"], SECONDS["minute"]) else None

    def _amount(self) -> Fraction | None:
        if (amount := self._digits()) is not None:
            if amount.denominator == 1 and self._rest and "/" in self._rest[0]:
                amount += self._digits() or 0
        elif (amount := self._spelled()) is None:
            return None
        if amount >= 1:
            amount += self._added_fraction() or 0
        return amount

    def _spelled(self) -> Fraction | None:
        amount = self._take(self._words.amounts)
        if amount is None or amount < 1:
            return amount
        before = self._rest
        is_joined = self._take(self._words.joining)
        more = self._take(self._words.amounts)
        if more is not None and amount % 100 == 0 and more < amount and more.denominator == 1:
            return amount + more
        if more is not None and not is_joined and amount * more < 1:
            # `three quarters`, `a half`
            return amount * more
        self._rest = before
        return amount

    def _added_fraction(self) -> Fraction | None:
        before = self._rest
        if self._take(self._words.joining) and (fraction := self._spelled()) is not None and fraction < 1:
            return fraction
        self._rest = before
        return None

    def _digits(self) -> Fraction | None:
        text = self._rest[0] if self._rest else ""
        if self._words.is_english:
            text = text.replace(",", "") if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text) else text
        elif re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
            # One and a half, or fifteen hundred.
            return None
        else:
            text = text.replace(",", ".")
        try:
            amount = Fraction(text)
        except (ValueError, ZeroDivisionError):
            return None
        self._rest = self._rest[1:]
        return amount

    def _unit(self, amount: Fraction | None) -> int | None:
        while amount is not None and amount < 1 and self._take(self._words.between):
            pass
        unit = self._take(self._words.units)
        self._skip(".")
        return unit

    def _is_at_end(self) -> bool:
        return not self._rest or (self._rest in self._words.from_now and self._rest != ("in",))

    def _skip(self, mark: str) -> None:
        self._rest = self._rest[1:] if self._rest[:1] == (mark,) else self._rest

    def _take(self, words: Mapping[Word, T]) -> T | None:
        for length in range(min(MOST_PIECES_A_WORD, len(self._rest)), 0, -1):
            if (found := words.get(self._rest[:length])) is not None:
                self._rest = self._rest[length:]
                return found
        return None
