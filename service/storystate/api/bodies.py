"""A JSON body, read into its route's struct: within the tenant's limits, and without holding up other requests."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import cache
from types import UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import msgspec
from litestar.exceptions import ValidationException
from msgspec import Struct

from storystate import exact_json, json_pieces, pacing
from storystate.contracts.limits import Limits
from storystate.errors import TooLarge
from storystate.json_pieces import EARLIER, Piece, Span, Tree

# What a value takes in Python, even if it is written in two bytes, and what one emoji adds to each character of a text.
VALUE_BYTES, WIDENING = 100, 3
# A body may have a value for every so many bytes of `large_request_bytes`: fewer where the API builds them, and more
# where it only passes their text on.
BYTES_FOR_A_BUILT_VALUE, BYTES_FOR_ANY_VALUE = 32, 8
# A text is read in one step. After a long one, the requests that it held up get time to end before the next.
LONG_TEXT_BYTES, REST_SECONDS = 4 * 1024 * 1024, 0.005
MOST_FIELDS = 10_000
LONGEST_FAULT = 500
# As `Shape.as_text`.
WHOLE_BODY = "*"

_USUAL = Limits()
_FIRST_INDEX = re.compile(r"(?<=^\[)\d+")


class Batch(NamedTuple):
    """A list or a map in a body, whose length one of the tenant's limits bounds."""

    field: str
    limit: str
    # The handler judges any length up to this, since what is stored already may stay past a lowered limit.
    tolerated: int = 0
    # For a map: gives what takes less memory than an item does.
    shrink: Callable[[Any], Any] | None = None


class Shape(NamedTuple):
    kind: Any = Any
    # The field that is wanted as compact JSON. The struct gets an empty object or list for it.
    as_text: str | None = None
    batch: Batch | None = None


class Body(NamedTuple):
    value: Any
    text: bytes


async def read(content: bytes, shape: Shape, limits: Limits, make_room: Callable[[int], Awaitable[None]]) -> Body:
    """`make_room` is told how many bytes the values will take, beyond those of the body."""
    if len(content) <= json_pieces.PIECE_BYTES and shape.as_text is None:
        return Body(_convert(exact_json.decode(content, limits.json_depth), shape.kind), b"")
    room = max(limits.large_request_bytes, _USUAL.large_request_bytes)
    # A request or a custom store may hold nothing but `0,`.
    most_built = max(room // BYTES_FOR_A_BUILT_VALUE, limits.request_bytes // 2)
    most = max(room // BYTES_FOR_ANY_VALUE, limits.custom_store_bytes // 2, most_built)
    # That of a file in base64, in a piece with other values.
    longest = max(room, limits.request_bytes, limits.file_bytes) * 4 // 3 + 2 * json_pieces.PIECE_BYTES
    spans, values = list[Span](), 0
    async for span in pacing.paced(json_pieces.spans(content, limits.json_depth)):
        if span is not None:
            spans.append(span)
            _check_values(values := values + span.values, most)
            if span.least_bytes > longest:
                raise TooLarge(f"A text in the body is larger than {limits.file_bytes:,} bytes (limit file_bytes).")
    # A text that is shrunk is let go at once.
    wide = 0 if shape.batch and shape.batch.shrink else sum(span.least_bytes for span in spans if span.is_wide)
    await make_room(VALUE_BYTES * min(values, most_built) + WIDENING * wide)
    reader = _Reader(shape, limits, most_built)
    async for span in pacing.paced(spans):
        reader.add(Piece.read(content, span), span.values)
        if span.end - span.start > LONG_TEXT_BYTES:
            await asyncio.sleep(REST_SECONDS)
    return reader.body()


class _Reader:
    def __init__(self, shape: Shape, limits: Limits, most_built: int) -> None:
        self._shape, self._limits, self._most_built = shape, limits, most_built
        self._built = 0
        self._value: Any = None
        self._texts: list[bytes] = []
        # The field that the last piece ended in, or the body if that is no object.
        self._name, self._tree = WHOLE_BODY, Tree()

    def add(self, piece: Piece, values: int) -> None:
        if not isinstance(piece.value, dict) or self._shape.as_text == WHOLE_BODY:
            self._value = self._add_to_field(piece)
            names = [WHOLE_BODY]
        else:
            self._value, names = self._value or {}, []
            for name, part in piece.fields():
                if name != EARLIER:
                    self._name, self._tree = name, Tree()
                self._value[self._name] = self._add_to_field(part)
                names.append(self._name)
            if len(self._value) > MOST_FIELDS:
                raise TooLarge(f"A body may have {MOST_FIELDS:,} fields. Send only those that the route takes.")
        if names != [self._shape.as_text]:
            self._built += values
            _check_values(self._built, self._most_built)

    def body(self) -> Body:
        return Body(_convert(self._value, self._shape.kind), b"".join(self._texts))

    def _add_to_field(self, part: Piece) -> Any:
        if self._name == self._shape.as_text:
            if not part.before:
                self._texts.clear()
            self._texts.append(part.text())
            return type(part.value)() if isinstance(part.value, dict | list) else part.value
        batch = self._shape.batch if self._shape.batch and self._shape.batch.field == self._name else None
        self._convert_items(part, batch.shrink if batch else None)
        self._tree.add(part)
        if batch and isinstance(self._tree.value, list | dict):
            limit = getattr(self._limits, batch.limit)
            if len(self._tree.value) > max(limit, batch.tolerated):
                raise TooLarge(f"A request may have {limit:,} `{batch.field}` (limit {batch.limit}). Send fewer.")
        return self._tree.value

    def _convert_items(self, part: Piece, shrink: Callable[[Any], Any] | None) -> None:
        """Those that are whole. It drops their unknown fields, and finds a wrong one before any more are built."""
        container, kind = _collections_of(self._shape.kind).get(self._name, (None, None))
        items: Any = part.value
        if type(part.value) is not container:
            return
        # A piece that goes on from another begins with that one's last item, and an unfinished one ends with a mark.
        whole = slice(bool(part.before), max(0, len(items) - len(part.after[:2])))
        if container is list:
            first = len(self._tree.value) if part.before else 0
            items[whole] = _convert(items[whole], list[kind], self._name, first)  # type: ignore[valid-type]
        else:
            for name in list(items)[whole]:
                item = _convert(items[name], kind, f"{self._name}[...]")
                items[name] = shrink(item) if shrink else item


def _check_values(count: int, most: int) -> None:
    if count > most:
        raise TooLarge(
            f"The body has more than {most:,} values, which is the most for the limit large_request_bytes. "
            "Send less at once."
        )


def _convert(value: Any, kind: Any, field: str = "", first: int = 0) -> Any:
    """As lax as Litestar, which takes "5" for 5, but would find a fault by converting the whole body twice more.

    `value` may be that of a field, or its items from the `first` on.
    """
    try:
        return msgspec.convert(value, kind, strict=False, str_keys=True)
    except msgspec.ValidationError as error:
        fault = str(error)
    message, is_placed, path = fault.rpartition(" - at `$")
    if not is_placed:
        message, path = fault, ""
    path = _FIRST_INDEX.sub(lambda index: str(int(index[0]) + first), path.removesuffix("`"))
    key = (field + path).removeprefix(".")
    raise ValidationException(extra=[{"key": key or "data", "message": message[:LONGEST_FAULT], "source": "body"}])


@cache
def _collections_of(kind: Any) -> dict[str, tuple[type, Any]]:
    """For each of a struct's lists and maps: which of the two it is, and the kind of its items."""
    fields = get_type_hints(kind) if isinstance(kind, type) and issubclass(kind, Struct) else {}
    return {
        name: (get_origin(choice), get_args(choice)[-1])
        for name, hint in fields.items()
        for choice in (get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint])
        if get_origin(choice) in (list, dict)
    }
