"""JSON in which decimals and large integers keep every digit."""

import re
from array import array
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate
from typing import Any

import msgspec

encode = msgspec.json.Encoder(decimal_format="number").encode
_decode = msgspec.json.Decoder(float_hook=Decimal).decode

# Indenting can make deeply nested JSON 65 times as long.
LARGEST_INDENTED = 2 * 1024 * 1024

_HALF_CHARACTER = re.compile(rb"(?i)\\ud(?:[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w\\ud)[c-f]\w\w)")
# Apart, since a pattern that begins with fixed bytes is found ten times as quickly.
_ESCAPED_HALF, _ENCODED_HALF = re.compile(rb"\\u[dD][89a-fA-F]"), re.compile(rb"\xed[\xa0-\xbf]")
# An escaped backslash and a whole pair are matched so that they are passed over.
_HALF_OR_WHOLE = re.compile(
    rb"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2}|\xed[\xa0-\xbf][\x80-\xbf])"
)
BRACKETS_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


class BadJson(ValueError):
    """The message completes a sentence such as "The body is ..."."""


class TooDeep(BadJson):
    @classmethod
    def past(cls, max_depth: int) -> "TooDeep":
        return cls(f"nested more than {max_depth} levels deep (limit json_depth)")


def decode(data: bytes, max_depth: int | None = None) -> Any:
    """Pass `max_depth` for any text that comes from outside."""
    if max_depth is not None and nests_deeper(data, max_depth):
        raise TooDeep.past(max_depth)
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadJson(f"not valid JSON: {_half_character(data) or error}") from None
    except ArithmeticError:
        raise BadJson("not usable JSON: a number's exponent is out of range") from None


def mended_stretches(data: bytes, size: int = 16 * 1024) -> Iterator[bytes]:
    """About `size` bytes at a time. Half of a character becomes U+FFFD, for text that is worth more than exactness."""
    at = 0
    while at < len(data):
        end = min(at + size, len(data))
        # An escape that begins in this stretch belongs to it, so the search looks a whole pair further.
        kept, reach = list[bytes](), end + len(rb"\ud83d\ude00")
        if _ESCAPED_HALF.search(data, at, reach) or _ENCODED_HALF.search(data, at, reach) or data[end - 1] == ord("\\"):
            for found in _HALF_OR_WHOLE.finditer(data, at, reach):
                if found.start() >= end:
                    break
                kept += data[at : found.start()], "\ufffd".encode() if found[1] else found[0]
                at = found.end()
        yield b"".join([*kept, data[at:end]])
        at = max(at, end)


def _half_character(data: bytes) -> str | None:
    """JavaScript writes half of a surrogate pair when text is cut inside an emoji, which msgspec calls truncation."""
    half = _HALF_CHARACTER.search(data.replace(b"\\\\", b"  "))
    return half and f"{half[0].decode()} is half of a character, such as a cut emoji (byte {half.start()})"


def nests_deeper(data: bytes, limit: int) -> bool:
    if data.count(b"[") + data.count(b"{") <= limit:
        return False
    outside_strings = b"".join(data.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    steps = array("b", outside_strings.translate(BRACKETS_AS_STEPS, ALL_BUT_BRACKETS))
    return any(map(limit.__lt__, accumulate(steps)))


def has_more_values(value: Any, most: int) -> bool:
    """Looks at no more of them than that."""
    found = [value]
    for each in found:
        if isinstance(each, list | dict):
            if len(found) + len(each) > most:
                return True
            found += each.values() if isinstance(each, dict) else each
    return False


def pretty(data: bytes) -> bytes:
    indented = msgspec.json.format(data, indent=2) if len(data) <= LARGEST_INDENTED else data
    return indented + b"\n"


def as_file(value: Any) -> bytes:
    """The form in which JSON is saved for people to edit."""
    return pretty(encode(value))
