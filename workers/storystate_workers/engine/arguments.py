"""Reading the arguments of a tool call as a model writes them."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from storystate import exact_json
from storystate_workers.engine.failures import AgentError

_NUMBER = re.compile(r"[+-]?([0-9]{1,100}(\.[0-9]{0,100})?|\.[0-9]{1,100})([eE][+-]?[0-9]{1,2})?")
_JSON_TYPES = {"array": list, "object": dict, "boolean": bool}


def parse_arguments(text: str, schema: dict[str, Any], max_depth: int) -> dict[str, Any]:
    """Forgives the slips of a model that have only one meaning."""
    try:
        arguments = exact_json.decode(text.strip().encode() or b"{}", max_depth)
    except exact_json.BadJson as error:
        raise AgentError(f"The arguments are {error}. Call again with one complete JSON object.") from None
    arguments = {} if arguments in (None, "", []) else _mended(arguments, {"type": "object"}, max_depth)
    if not isinstance(arguments, dict):
        raise AgentError("The arguments must be a JSON object with a property for each parameter.")
    properties, required = schema.get("properties"), schema.get("required")
    if not isinstance(properties, dict):
        return arguments
    mended = {}
    for name, value in arguments.items():
        wanted = properties.get(name)
        if not isinstance(wanted, dict):
            mended[name] = value
        elif value is not None or not _is_optional_without_null(name, wanted, required):
            mended[name] = _mended(value, wanted, max_depth)
    return mended


def _is_optional_without_null(name: str, wanted: dict[str, Any], required: Any) -> bool:
    """Models write null for a parameter that they mean to leave out."""
    is_required = isinstance(required, list) and name in required
    return not is_required and isinstance(wanted.get("type"), str) and wanted["type"] != "null"


def _mended(value: Any, wanted: dict[str, Any], max_depth: int) -> Any:
    kind = wanted.get("type")
    if isinstance(value, str):
        value = _from_text(value, kind, wanted.get("enum"), max_depth)
    elif kind == "string" and isinstance(value, int | Decimal):
        value = exact_json.encode(value).decode()
    if kind == "integer" and isinstance(value, Decimal) and value.adjusted() < 100 and value == value.to_integral():
        return int(value)
    return value


def _from_text(text: str, kind: Any, choices: Any, max_depth: int) -> Any:
    if isinstance(choices, list) and text not in choices:
        plain = _plain(text)
        close = [choice for choice in choices if isinstance(choice, str) and _plain(choice) == plain]
        if len(close) == 1:
            return close[0]
    if kind in ("number", "integer") and _NUMBER.fullmatch(number := text.strip().replace("−", "-")):
        return int(number) if number.lstrip("+-").isdigit() else Decimal(number)
    if kind in ("array", "object", "boolean"):
        with suppress(exact_json.BadJson):
            value = exact_json.decode((text.lower() if kind == "boolean" else text).encode(), max_depth)
            if isinstance(value, _JSON_TYPES[kind]):
                return value
    return text


def _plain(choice: str) -> str:
    return re.sub(r"[\s_-]+", " ", choice).strip().casefold()
