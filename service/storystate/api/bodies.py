"""A JSON body, read into its route's struct: within the tenant's limits, and without holding up other requests."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Struct

from storystate import exact_json, json_pieces, pacing
from storystate.contracts.limits import Limits
from storystate.errors import TooLarge
from storystate.json_pieces import EARLIER, Piece, Span, Tree

# In Python a value takes about 100 bytes, even if it is written in two. So a body may have one for every so many bytes
# of `large_request_bytes`: fewer where the API builds them, and more where it only passes their text on.
BYTES_FOR_A_BUILT_VALUE, BYTES_FOR_ANY_VALUE = 32, 8
# As `Shape.as_text`.
WHOLE_BODY = "*"


class Shape(NamedTuple):
    kind: Any = Any
    # The field that is wanted as compact JSON. The struct gets an empty object or list for it.
    as_text: str | None = None
    # The list that may be only so long, and the name of that limit.
    batch: tuple[str, str] | None = None


class Body(NamedTuple):
    # Of the shape's kind. If it does not fit that, then enough plain values for Litestar to say why.
    value: Any
    text: bytes


async def read(content: bytes, shape: Shape, limits: Limits, make_room: Callable[[int], Awaitable[None]]) -> Body:
    """`make_room` is told how many values will be built."""
    if len(content) <= json_pieces.PIECE_BYTES and shape.as_text is None:
        return Body(_typed(exact_json.decode(content, limits.json_depth), shape.kind), b"")
    room = max(limits.large_request_bytes, Limits().large_request_bytes)
    # A request or a custom store may hold nothing but `0,`.
    most_built = max(room // BYTES_FOR_A_BUILT_VALUE, limits.request_bytes // 2)
    most = max(room // BYTES_FOR_ANY_VALUE, limits.custom_store_bytes // 2, most_built)
    spans, values = list[Span](), 0
    async for span in pacing.paced(json_pieces.spans(content, limits.json_depth)):
        if span is not None:
            spans.append(span)
            _check_values(values := values + span.values, most)
    await make_room(min(values, most_built))
    reader = _Reader(shape, limits, most_built)
    async for span in pacing.paced(spans):
        reader.add(Piece.read(content, span), span.values)
        if reader.is_wrong:
            break
    return reader.body()


class _Reader:
    def __init__(self, shape: Shape, limits: Limits, most_built: int) -> None:
        self.is_wrong = False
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
                if self.is_wrong:
                    return
        if names != [self._shape.as_text]:
            self._built += values
            _check_values(self._built, self._most_built)

    def body(self) -> Body:
        return Body(_typed(self._value, self._shape.kind), b"".join(self._texts))

    def _add_to_field(self, part: Piece) -> Any:
        if self._name == self._shape.as_text:
            if not part.before:
                self._texts.clear()
            self._texts.append(part.text())
            return type(part.value)() if isinstance(part.value, dict | list) else part.value
        self._convert_items(part)
        self._tree.add(part)
        if self._shape.batch and self._shape.batch[0] == self._name and isinstance(self._tree.value, list):
            field, name = self._shape.batch
            if len(self._tree.value) > (limit := getattr(self._limits, name)):
                raise TooLarge(f"A request may have {limit:,} `{field}` (limit {name}). Send the rest in another.")
        return self._tree.value

    def _convert_items(self, part: Piece) -> None:
        """Those that are whole. It drops their unknown fields, and finds a wrong one before any more are built."""
        container, item = _collections_of(self._shape.kind).get(self._name, (None, None))
        items: Any = part.value
        if type(part.value) is container:
            places = list(items if container is dict else range(len(items)))
            for place in places[bool(part.before) : max(0, len(places) - len(part.after[:2]))]:
                try:
                    items[place] = _convert(items[place], item)
                except msgspec.ValidationError:
                    self.is_wrong = True
                    return


def _check_values(count: int, most: int) -> None:
    if count > most:
        raise TooLarge(
            f"The body has more than {most:,} values, which is the most for the limit large_request_bytes. "
            "Send less at once."
        )


def _convert(value: Any, kind: Any) -> Any:
    """As lax as Litestar, which takes "5" for 5."""
    return msgspec.convert(value, kind, strict=False, str_keys=True)


def _typed(value: Any, kind: Any) -> Any:
    try:
        return _convert(value, kind)
    except msgspec.ValidationError:
        return value


@cache
def _collections_of(kind: Any) -> dict[str, tuple[type, Any]]:
    """For each of a struct's lists and maps: which of the two it is, and the kind of its items."""
    fields = get_type_hints(kind) if isinstance(kind, type) and issubclass(kind, Struct) else {}
    found = ((name, get_origin(each), get_args(each)) for name, each in fields.items())
    return {name: (container, inner[-1]) for name, container, inner in found if container in (list, dict)}
