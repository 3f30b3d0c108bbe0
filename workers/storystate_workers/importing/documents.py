"""JSON as other programs write it, and the wording of an import's notes."""

import re
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec

from storystate.errors import Invalid
from storystate_workers.engine.texts import read_json

T = TypeVar("T")

Json = dict[str, Any]

MOST_NAMED = 5

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]|\xed[\xa0-\xbf]")
# An escaped backslash and a whole pair are matched so that they are passed over.
_HALF_CHARACTER = re.compile(
    rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2}|\xed[\xa0-\xbf][\x80-\xbf])",
    re.IGNORECASE,
)


def read_document(what: str, content: bytes, max_depth: int, notes: list[str]) -> Any:
    return read_json(what, mended(content, notes), max_depth)


def mended(content: bytes, notes: list[str]) -> bytes:
    """JavaScript writes half of a surrogate pair when text is cut inside an emoji."""
    if not _SURROGATE.search(content):
        return content
    whole = _HALF_CHARACTER.sub(lambda found: "\ufffd".encode() if found[1] else found[0], content)
    if whole != content:
        notes.append("Half of a character, such as a cut emoji, was replaced by U+FFFD.")
    return whole


def checked(what: str, document: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"{what} is wrong: {error}.") from None


def object_in(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Json]:
    """Those of a list, or of an object that numbers them."""
    values = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [each for each in values if isinstance(each, dict)]


def whole_number(value: Any, default: int) -> int:
    """Editors write 4 also as `"4"` and as `4.0`."""
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return default


def renamed(document: Json, names: dict[str, str], source: str) -> Json:
    """The fields that have a card's name under that name, and the rest in the source's extension."""
    known = {names[key]: value for key, value in document.items() if key in names and value is not None}
    rest = {key: value for key, value in document.items() if key not in names and key != "extensions"}
    extensions = object_in(document.get("extensions"))
    return known | {"extensions": extensions | ({source: object_in(extensions.get(source)) | rest} if rest else {})}


def listed(names: Collection[str]) -> str:
    shown = ", ".join(name[:200] for name in list(names)[:MOST_NAMED])
    return shown if len(names) <= MOST_NAMED else f"{shown} and {len(names) - MOST_NAMED:,} more"
