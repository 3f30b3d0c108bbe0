from typing import Any

import msgspec


def object_schema(struct: type[msgspec.Struct]) -> dict[str, Any]:
    """A struct's JSON Schema, with the struct at the top and decimals as the numbers that they are in JSON."""
    schema = msgspec.json.schema(struct)
    definitions = _with_numbers(schema["$defs"])
    top: dict[str, Any] = definitions.pop(struct.__name__)
    del top["title"]
    return top | ({"$defs": definitions} if definitions else {})


def _with_numbers(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_with_numbers, node))
    if not isinstance(node, dict):
        return node
    if node.get("format") == "decimal":
        return {key: value for key, value in node.items() if key != "format"} | {"type": "number"}
    return {key: _with_numbers(value) for key, value in node.items()}
