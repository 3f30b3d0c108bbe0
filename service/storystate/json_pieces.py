"""Reading a large JSON document a piece at a time, since msgspec keeps the interpreter until it is done.

The document is cut at commas. A piece is made valid by opening again the brackets that were open before it, and closing
those that are open after it. Marks in these show which of its lists and objects go on in other pieces.
"""

import re
import secrets
from array import array
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from storystate import exact_json
from storystate.exact_json import ALL_BUT_BRACKETS, BRACKETS_AS_STEPS, BadJson, TooDeep

# The densest JSON of this size takes about two milliseconds. A longer string is still read whole.
PIECE_BYTES = 16 * 1024
LONGEST_NUMBER = 1024 * 1024

# No document has these, since nobody can guess them.
EARLIER, _LATER = secrets.token_hex(8), secrets.token_hex(8)
_OPENING = {ord("["): b"[", ord("{"): b'{"%b":' % EARLIER.encode()}
_CLOSING = {ord("["): b',"%b"]' % _LATER.encode(), ord("{"): b',"%b":0}' % _LATER.encode()}
_PLACE = re.compile(r"(?<=\(byte )\d+(?=\))")


class Span(NamedTuple):
    """Where a piece lies, and the brackets that are open before and after it."""

    start: int
    end: int
    before: bytes
    after: bytes
    values: int
    # Its texts have at least about this many bytes once their escapes are read.
    least_bytes: int
    # It has a long text that is not ASCII.
    is_wide: bool


def spans(data: bytes, max_depth: int, size: int = PIECE_BYTES) -> Iterator[Span | None]:
    """Builds nothing. None only says that time has passed within a long piece."""
    start = at = values = escaping = bare = 0
    before = brackets = b""
    in_string = is_wide = False
    while at < len(data):
        window = data[at : at + size]
        if at - start >= size:
            codes = window.count(b"\\u")
            escaping, is_wide = escaping + window.count(b"\\") + 4 * codes, is_wide or codes > 0 or not window.isascii()
        if b"\\" in window:
            window = window.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        is_last = at + len(window) == len(data)
        # An escape stays with what it escapes.
        parts = (window if is_last else window.removesuffix(b"\\")).split(b'"')
        is_cut = not is_last and _cut_at_last_comma(parts, in_string)
        at += sum(map(len, parts)) + len(parts) - 1
        outside = b'"'.join(parts[in_string::2]).translate(None, b" \t\r\n")
        in_string ^= not len(parts) % 2
        if (bare := bare + len(outside)) > LONGEST_NUMBER + size:
            raise BadJson(f"not usable JSON: a number or a word has more than {LONGEST_NUMBER:,} characters")
        values += sum(map(outside.count, b",[{")) - outside.count(b"[]") - outside.count(b"{}")
        brackets = _still_open(brackets, outside.translate(None, ALL_BUT_BRACKETS), max_depth)
        if is_last or (is_cut and not brackets) or brackets.strip(b"[{"):
            # If the brackets do not match, decoding the piece says where.
            yield Span(start, at + is_cut, before, b"", values, at - start - escaping, is_wide)
            return
        if is_cut:
            yield Span(start, at, before, brackets, values, at - start - escaping, is_wide)
            start, at, before = at, at + 1, brackets
            values, escaping, bare, is_wide = 1, 0, 0, False
        else:
            yield None


def _cut_at_last_comma(parts: list[bytes], in_string: bool) -> bool:
    """`parts` lie outside and inside strings by turns."""
    for index in reversed(range(in_string, len(parts), 2)):
        if b"," in parts[index]:
            parts[index:] = [parts[index].rpartition(b",")[0]]
            return True
    return False


def _still_open(were_open: bytes, brackets: bytes, max_depth: int) -> bytes:
    """With a closing bracket in it, if they do not match."""
    depths = list(accumulate(array("b", brackets.translate(BRACKETS_AS_STEPS)), initial=len(were_open)))
    if max(depths) > max_depth:
        raise TooDeep.past(max_depth)
    if min(depths) < 0:
        return b"]"
    left = were_open + brackets
    while left != (left := left.replace(b"[]", b"").replace(b"{}", b"")):
        pass
    return left


class Piece(NamedTuple):
    """A part of one value, still with its marks."""

    value: Any
    before: bytes
    after: bytes

    @classmethod
    def read(cls, data: bytes, span: Span) -> "Piece":
        opening = _opening(span.before)
        try:
            text = b"".join((opening, memoryview(data)[span.start : span.end], _closing(span.after)))
            value = exact_json.decode(text)
        except BadJson as error:
            shift = span.start - len(opening)
            raise BadJson(_PLACE.sub(lambda place: str(int(place[0]) + shift), str(error))) from None
        node = value
        for _ in span.after[1:]:
            node = _unfinished_child(node)
        return cls(value, span.before, span.after)

    def fields(self) -> Iterator[tuple[str, "Piece"]]:
        """Of an object. The name of one that began in an earlier piece is `EARLIER`."""
        names = list(self.value)[len(self.before) == 1 : -1 if self.after else None]
        for name in names:
            before, after = self.before[1:] if name == EARLIER else b"", self.after[1:] if name == names[-1] else b""
            yield name, Piece(self.value[name], before, after)

    def text(self) -> bytes:
        """Those of all the pieces, joined, are what `exact_json.encode` gives for the whole."""
        text = exact_json.encode(self.value)
        return text[len(_opening(self.before)) : len(text) - len(_closing(self.after))]


class Tree:
    """A value that is put together from its pieces, which it uses up."""

    def __init__(self) -> None:
        self.value: Any = None
        self._unfinished: list[Any] = []

    def add(self, piece: Piece) -> None:
        unfinished, node = [], piece.value
        for _ in piece.after:
            unfinished.append(node)
            node.pop(-1 if isinstance(node, list) else _LATER)
            node = next(reversed(node if isinstance(node, list) else node.values()))
        node = piece.value
        if not piece.before:
            self.value = node
        for level, whole in enumerate(self._unfinished):
            if level < len(unfinished) and unfinished[level] is node:
                unfinished[level] = whole
            part, node = node, node.pop(0 if isinstance(node, list) else EARLIER)
            (whole.extend if isinstance(whole, list) else whole.update)(part)
        self._unfinished = unfinished


def _opening(brackets: bytes) -> bytes:
    """A piece begins with its comma, so a value must come before it."""
    return b"".join(map(_OPENING.__getitem__, brackets)) + b"0" if brackets else b""


def _closing(brackets: bytes) -> bytes:
    return b"".join(map(_CLOSING.__getitem__, reversed(brackets)))


def _unfinished_child(node: Any) -> Any:
    """It is put last, where it is not already: a name that an object has twice keeps its first place."""
    if isinstance(node, list):
        return node[-2]
    name = next(name for name, child in reversed(node.items()) if _is_unfinished(child))
    for moved in (name, _LATER):
        node[moved] = node.pop(moved)
    return node[name]


def _is_unfinished(node: Any) -> bool:
    return _LATER in (node[-1:] if isinstance(node, list) else node if isinstance(node, dict) else ())
