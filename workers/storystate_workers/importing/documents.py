"""JSON as other programs write it, and the wording of an import's notes."""

from collections.abc import Collection
from typing import Any, TypeVar

import msgspec

from storystate import exact_json
from storystate.errors import Invalid
from storystate_workers.engine.texts import read_json

T = TypeVar("T")

Json = dict[str, Any]

MOST_NAMED = 5


def read_document(what: str, content: bytes, max_depth: int, notes: list[str]) -> Any:
    return read_json(what, mended(content, notes), max_depth)


def mended(content: bytes, notes: list[str]) -> bytes:
    """JavaScript writes half of a surrogate pair when text is cut inside an emoji."""
    whole = b"".join(exact_json.mended_stretches(content))
    if whole != content:
        notes.append("Half of a character, such as a cut emoji, was replaced by U+FFFD.")
    return whole


def as_text_file(text: str) -> bytes:
    """JSON can hold a NUL, for which a text file would be taken for UTF-16."""
    return text.replace("\0", "").encode()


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
