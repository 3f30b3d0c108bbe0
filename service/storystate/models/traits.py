"""What one model has turned out to refuse, and a request without it."""

from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError
from msgspec import Raw, Struct

from storystate.models.completion import Json, without
from storystate.models.dialects import LISTED_TOOLS, LISTED_WINDOW

SEPARATOR = "\n\n"
SYSTEM_ROLES = ("system", "developer")
# These shape the answer, so they are dropped only from a request that StoryState itself has composed.
ANSWER_FEATURES = frozenset({"json_schema", "response_format", "temperature"})

_REFUSES = "refuses:"


@dataclass
class Traits:
    refuses: set[str] = field(default_factory=set)
    # In tokens.
    window: int | None = None
    # The time until which the provider's list of models need not be read again.
    listed_until: float = 0
    # As the provider's usage has shown.
    bytes_per_token: float | None = None
    # The window that a refusal has shown, which holds whatever anyone chooses.
    most: int | None = None

    @classmethod
    def of(cls, stored: dict[str, str]) -> "Traits":
        refuses = {name.removeprefix(_REFUSES) for name in stored if name.startswith(_REFUSES)}
        window, ratio = int(stored.get("window", 0)) or None, float(stored.get("bytes_per_token", 0)) or None
        return cls(refuses, window, float(stored.get("listed_until", 0)), ratio, int(stored.get("most", 0)) or None)

    @classmethod
    def listed_in(cls, entry: Json, until: float) -> "Traits":
        has_tools = next((found for found in _values(LISTED_TOOLS, entry) if type(found) is bool), True)
        window = next((found for found in _values(LISTED_WINDOW, entry) if type(found) is int and found > 0), None)
        return cls(set() if has_tools else {"tools"}, window, until)

    def stored(self) -> dict[str, str]:
        """Each fact is a field of its own, so that processes which learn at once do not undo each other."""
        facts = {"window": self.window, "listed_until": self.listed_until, "bytes_per_token": self.bytes_per_token}
        facts |= {"most": self.most} | {_REFUSES + name: 1 for name in self.refuses}
        return {name: str(value) for name, value in facts.items() if value}

    def add(self, other: "Traits") -> None:
        self.refuses |= other.refuses
        self.window = other.window or self.window
        self.most = other.most or self.most
        self.bytes_per_token = other.bytes_per_token or self.bytes_per_token
        self.listed_until = max(self.listed_until, other.listed_until)


class _Role(Struct):
    role: str = ""


def adapted(request: Json, refused: Set[str]) -> Json:
    """Tools stay: only the caller knows how to do without them."""
    if "stream_options" in refused:
        request = without(request, "stream_options")
    if "max_tokens" in refused and "max_tokens" in request:
        request = {"max_completion_tokens": request["max_tokens"]} | without(request, "max_tokens")
    if "later_system_message" in refused:
        request = request | {"messages": with_one_system_message(request["messages"])}
    if "json_schema" in refused and "response_format" in request:
        request = request | {"response_format": {"type": "json_object"}}
    return without(request, *refused & {"response_format", "temperature"}) if refused else request


def with_one_system_message(messages: Sequence[Raw | Json]) -> list[Raw | Json]:
    """The opening ones become one. A later one keeps its place, as a part of the user's message beside it."""
    merged: list[Raw | Json] = []
    last_role, takes_user = "", False
    for message in messages:
        role = msgspec.json.decode(message, type=_Role).role if isinstance(message, Raw) else message["role"]
        is_system = role in SYSTEM_ROLES
        if is_system and last_role in ("user", *SYSTEM_ROLES):
            merged[-1] = _joined(merged[-1], message, kept=merged[-1])
            takes_user = last_role == "user"
        elif is_system and merged:
            merged.append(_fields(message) | {"role": "user"})
            last_role, takes_user = "user", True
        elif role == "user" and takes_user:
            merged[-1], takes_user = _joined(merged[-1], message, kept=message), False
        else:
            merged.append(message)
            last_role, takes_user = role, False
    return merged


def _joined(first: Raw | Json, second: Raw | Json, kept: Raw | Json) -> Json:
    contents = [_fields(message).get("content") or "" for message in (first, second)]
    if all(isinstance(content, str) for content in contents):
        return _fields(kept) | {"content": SEPARATOR.join(filter(None, contents))}
    parts = [each if isinstance(each, list) else [{"type": "text", "text": each}] for each in contents if each]
    return _fields(kept) | {"content": [part for listed in parts for part in listed]}


def _fields(message: Raw | Json) -> Json:
    return msgspec.json.decode(message, type=Json) if isinstance(message, Raw) else message


def _values(paths: Iterable[str], entry: Json) -> Iterator[Any]:
    for path in paths:
        with suppress(JMESPathError):
            yield jmespath.search(path, entry)
