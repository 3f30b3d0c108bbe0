"""Corrects a model's unambiguous slips against a JSON Schema, such as "-3" for -3."""

from typing import Any

import msgspec

_TYPE_NAMES: dict[type, set[str]] = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}


def correct(schema: Any, value: Any) -> Any:
    """Gives `value` itself when there is nothing to correct."""
    if not isinstance(schema, dict):
        return value
    if not _fits(schema, value):
        value = _retype(schema, value)
    if isinstance(value, list):
        items = [correct(schema.get("items"), item) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if isinstance(value, dict):
        return _correct_properties(schema, value)
    return value


def _fits(schema: Any, value: object) -> bool:
    if not isinstance(schema, dict) or "type" not in schema:
        return True
    wanted = schema["type"]
    return not _TYPE_NAMES[type(value)].isdisjoint([wanted] if isinstance(wanted, str) else wanted)


def _retype(schema: dict[str, Any], value: object) -> object:
    meant = value
    if isinstance(value, str):
        try:
            meant = msgspec.json.decode(value.strip().removeprefix("+"))
        except msgspec.DecodeError:
            return value
    if isinstance(meant, float) and meant.is_integer() and not _fits(schema, meant):
        meant = int(meant)
    if _fits(schema, meant):
        return meant
    return str(value) if type(value) in (int, float) and _fits(schema, "") else value


def _correct_properties(schema: dict[str, Any], value: dict[str, Any]) -> dict[str, Any]:
    properties, required = schema.get("properties", {}), schema.get("required", ())
    corrected = {
        name: correct(properties.get(name), item)
        for name, item in value.items()
        # Models often send null for an optional argument that they mean to leave out.
        if item is not None or name in required or _fits(properties.get(name), None)
    }
    unchanged = len(corrected) == len(value) and all(corrected[name] is value[name] for name in value)
    return value if unchanged else corrected
