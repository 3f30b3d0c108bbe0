"""Accepts the usual arguments under the usual schemas, at a small part of what a validator costs a fresh process."""

from collections.abc import Callable
from typing import Any

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}


def plainly_fits(schema: Any, value: Any) -> bool:
    """False says nothing: only the validator finds fault, and knows the other keywords."""
    try:
        return _fits(schema, value)
    except (AttributeError, KeyError, TypeError, RecursionError):
        return False


def _fits(schema: Any, value: Any) -> bool:
    return all(_KEYWORDS[keyword](rule, value, schema) for keyword, rule in schema.items())


def _always(*_: object) -> bool:
    return True


_KEYWORDS: dict[str, Callable[[Any, Any, Any], bool]] = {
    "title": _always,
    "description": _always,
    "default": _always,
    "examples": _always,
    "type": lambda name, value, _: type(value) in _TYPES[name],
    "enum": lambda choices, value, _: type(value) is str and type(choices) is list and value in choices,
    "minimum": lambda bound, value, _: value >= bound,
    "maximum": lambda bound, value, _: value <= bound,
    "minLength": lambda bound, value, _: len(value) >= bound,
    "maxLength": lambda bound, value, _: len(value) <= bound,
    "minItems": lambda bound, value, _: len(value) >= bound,
    "maxItems": lambda bound, value, _: len(value) <= bound,
    "items": lambda inner, value, _: all(_fits(inner, item) for item in value),
    "required": lambda names, value, _: all(name in value for name in names),
    "properties": lambda inner, value, _: all(_fits(inner[name], value[name]) for name in value.keys() & inner.keys()),
    "additionalProperties": lambda _, value, schema: value.keys() <= schema["properties"].keys(),
}
