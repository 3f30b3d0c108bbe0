"""What may follow a field's name in a filter, and which values pass."""

import operator
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import yaml

from storystate_workers.engine.failures import AgentError

QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')"""

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,100}(?:\.[0-9]{1,100})?|\.[0-9]{1,100})(?:[eE][+-]?[0-9]{1,3})?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}(?:-[0-9]{2})?")
_COMPARISON = re.compile(r"([<>]=?)\s*(.*)")
_RANGE = re.compile(rf"({_DATE.pattern}|{_NUMBER.pattern}) ?\.\. ?(?!\.)({_DATE.pattern}|{_NUMBER.pattern})")
_LIST_ITEM = re.compile(rf"\s*({QUOTED}|[^,]*)\s*(?:,|$)")
_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass(frozen=True)
class Equals:
    text: str

    @cached_property
    def number(self) -> Decimal | None:
        return Decimal(self.text) if _NUMBER.fullmatch(self.text) else None

    def passes(self, value: Any) -> bool:
        if isinstance(value, str):
            return caseless(value) == self.text
        if isinstance(value, bool):
            return _BOOLEANS.get(self.text) is value
        return self.text == "null" if value is None else bool(value == self.number)


@dataclass(frozen=True)
class HasText:
    # Such as `str.startswith`.
    relation: Callable[[str, str], bool]
    text: str

    def passes(self, value: Any) -> bool:
        return isinstance(value, str | int | Decimal) and self.relation(caseless(str(value)), self.text)


@dataclass(frozen=True)
class Compares:
    """With numbers, or with ISO dates, which are in order as text. A date is also compared with a bare year."""

    bounds: list[tuple[str, Decimal | str]]

    def passes(self, value: Any) -> bool:
        for relation, bound in self.bounds:
            ordered = _comparable(value, bound)
            if ordered is None or not _RELATIONS[relation](ordered, bound):
                return False
        return True

    def applies_to(self, value: Any) -> bool:
        return _comparable(value, self.bounds[0][1]) is not None


@dataclass(frozen=True)
class Present:
    def passes(self, value: Any) -> bool:
        return value is not None


@dataclass(frozen=True)
class OneOf:
    tests: "list[Test]"


@dataclass(frozen=True)
class Not:
    test: "Test"


@dataclass(frozen=True)
class LiteralOr:
    """Text that stands for itself if a record has exactly that value, and otherwise for the operator that it spells.

    Quotes around `">300"` may protect it from the operators, or only make it valid YAML.
    """

    literal: Equals
    otherwise: "Test"


Test = Equals | HasText | Compares | Present | OneOf | Not | LiteralOr


def caseless(text: str) -> str:
    """Also without the stray and no-break spaces that spreadsheets leave."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def unquoted(text: str) -> str:
    """Quoted text is the one part of a query that means what it does in YAML, escapes and all."""
    if not re.fullmatch(QUOTED, text):
        return text
    try:
        # PyYAML leaves JSON's spelling of an emoji as two surrogates.
        return str(yaml.safe_load(text)).encode("utf-16", "surrogatepass").decode("utf-16")
    except (yaml.YAMLError, ValueError, OverflowError):
        raise AgentError(
            f"`{text[:100]}` has an unknown escape or a control character. A backslash is plain in single quotes."
        ) from None


def parse_test(text: str) -> Test:
    if (inside := unquoted(text)) == text:
        return _negatable(text)
    literal = _equals(text)
    try:
        return literal if (spelt := _negatable(inside)) == literal else LiteralOr(literal, spelt)
    except AgentError:
        return literal


def _negatable(text: str) -> Test:
    if text.startswith("!") and (rest := text[1:].removeprefix("=").strip()):
        return Not(_listable(rest))
    return _listable(text)


def _listable(text: str) -> Test:
    if not text.startswith("["):
        return _single(text)
    items = [item for found in _LIST_ITEM.findall(text[1:-1]) if (item := found.strip())]
    if not text.endswith("]") or not items:
        raise AgentError(f"`{text[:100]}` is not a list such as [A, B]. Put a value that begins with [ in quotes.")
    return OneOf([_single(item) for item in items])


def _single(text: str) -> Test:
    if text == "*":
        return LiteralOr(Equals(text), Present())
    if comparison := _COMPARISON.fullmatch(text):
        return Compares([(comparison[1], _bound(comparison[2], text))])
    if ends := _RANGE.fullmatch(text):
        low, high = _bound(ends[1], text), _bound(ends[2], text)
        if type(low) is not type(high) or _RELATIONS[">"](low, high):
            raise AgentError(f"The range `{text}` must go from a lower number or date to a higher one.")
        return Compares([(">=", low), ("<=", high)])
    if text.startswith("~") and text != "~":
        return HasText(operator.contains, _operand(text[1:]))
    if text.strip("."):
        if text.startswith("...") and text.endswith("..."):
            return HasText(operator.contains, _operand(text[3:-3]))
        if text.startswith("..."):
            return HasText(str.endswith, _operand(text[3:]))
        if text.endswith("..."):
            return HasText(str.startswith, _operand(text[:-3]))
    return _equals(text)


def _equals(text: str) -> Equals:
    return Equals(_operand(text))


def _operand(text: str) -> str:
    return caseless(unquoted(text.strip()))


def _bound(written: str, whole: str) -> Decimal | str:
    text = unquoted(written)
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    if _DATE.fullmatch(text):
        return text
    raise AgentError(
        f"`{whole[:100]}` must compare with one plain number, as in >300, or a date, as in >1975-06-30. "
        "For both ends write 200..400."
    )


def _comparable(value: Any, bound: Decimal | str) -> Decimal | int | str | None:
    if isinstance(value, str):
        value = value.strip()
    if isinstance(bound, str):
        return value[: len(bound)] if isinstance(value, str) and _DATE.match(value) else None
    if isinstance(value, str) and 1000 <= bound <= 9999 and _DATE.match(value):
        return int(value[:4])
    if isinstance(value, str):
        return Decimal(value) if _NUMBER.fullmatch(value) else None
    return value if isinstance(value, int | Decimal) and not isinstance(value, bool) else None
