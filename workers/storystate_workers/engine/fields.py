"""Turning a tool's arguments into the fields of a record."""

from typing import TypeVar

from msgspec import Struct, structs

from storystate_workers.engine.failures import AgentError

S = TypeVar("S", bound=Struct)


def trimmed(text: str, argument: str) -> str:
    if not text.strip():
        raise AgentError(f"The argument `{argument}` is blank. Fill it in and call again.")
    return text.strip()


def amended(record: S, **fields: str | None) -> S:
    """The record with the fields that were given, and the others as they were."""
    return structs.replace(record, **{name: text for name, text in fields.items() if text is not None})
