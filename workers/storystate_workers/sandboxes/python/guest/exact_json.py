"""JSON that keeps the spelling of numbers, and names the place of anything that is not JSON."""

import json
import math
import re
from contextlib import suppress
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any

MAX_DEPTH = 200


class NotJson(TypeError):
    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path = ""

    def __str__(self) -> str:
        return f"{self.path} {self.problem}"


class SpelledFloat(float):
    """A number such as 1.10 that a float would write differently. Arithmetic on it gives a plain float."""

    text: str
    any_exist = False


def _number(text: str) -> float:
    number = float(text)
    if repr(number) == text:
        return number
    spelled = SpelledFloat(number)
    spelled.text = text
    SpelledFloat.any_exist = True
    return spelled


decode = json.JSONDecoder(parse_float=_number).decode
_encode_natively = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
# The end of any key that may have been a number, a boolean or None. It begins with a literal, to be found quickly.
_CONVERTED_KEY = re.compile(r'":(?:(?<=[0-9]":)|(?<=true":|null":)|(?<=false":))')


def encode(value: object, name: str) -> str:
    if not SpelledFloat.any_exist:
        # The native encoder is far quicker, but turns keys into strings. Reading its text back finds that out.
        with suppress(TypeError, ValueError, RecursionError):
            text = _encode_natively(value)
            encoded = text.encode()
            if not _CONVERTED_KEY.search(text) or json.loads(encoded) == value:
                return text
    try:
        return _encode(value, [])
    except NotJson as error:
        error.path = name + error.path
        raise


def _encode(value: object, parents: list[int]) -> str:
    if isinstance(value, str):
        return _encode_text(value)
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, dict | list | tuple):
        return _encode_container(value, parents)
    if isinstance(value, float | Decimal):
        return _encode_fraction(value)
    raise NotJson(f"is of type {type(value).__name__}, which JSON cannot hold")


def _encode_text(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise NotJson("is not valid Unicode text") from None
    return encode_basestring(text)


def _encode_fraction(number: float | Decimal) -> str:
    if isinstance(number, SpelledFloat):
        return number.text
    if not math.isfinite(number):
        raise NotJson(f"is {number}, which JSON cannot hold")
    return str(number)


def _encode_container(container: dict[Any, Any] | list[Any] | tuple[Any, ...], parents: list[int]) -> str:
    if id(container) in parents:
        raise NotJson("contains itself")
    if len(parents) >= MAX_DEPTH:
        raise NotJson(f"is nested more than {MAX_DEPTH} levels deep")
    parents.append(id(container))
    parts = []
    is_object = isinstance(container, dict)
    for key, item in container.items() if isinstance(container, dict) else enumerate(container):
        if is_object and not isinstance(key, str):
            raise NotJson(f"has the key {key!r}, but JSON keys are strings")
        try:
            text = _encode(item, parents)
            parts.append(f"{_encode_text(key)}:{text}" if isinstance(key, str) else text)
        except NotJson as error:
            error.path = (f".{key}" if is_object else f"[{key}]") + error.path
            raise
    parents.pop()
    return f"{{{','.join(parts)}}}" if is_object else f"[{','.join(parts)}]"
