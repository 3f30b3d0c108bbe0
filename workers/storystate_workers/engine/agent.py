"""The interface through which built-in and sandboxed agents meet the engine."""

import re
import time
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import Raw

from storystate import exact_json
from storystate.contracts.activity import CallPath
from storystate.contracts.calls import FunctionDefinition, Toast, ToolDefinition
from storystate.contracts.characters import Diagnostic
from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.engine.budget import Block
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.services import Services
from storystate_workers.engine.store import Store

if TYPE_CHECKING:
    from storystate_workers.engine.scene import Scene

S_co = TypeVar("S_co", bound=Store, covariant=True)


_NUMBER = re.compile(r"[+-]?([0-9]{1,100}(\.[0-9]{0,100})?|\.[0-9]{1,100})([eE][+-]?[0-9]{1,2})?")
_JSON_TYPES = {"array": list, "object": dict, "boolean": bool}


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    # A JSON Schema for an object.
    parameters: dict[str, Any]

    def definition(self) -> ToolDefinition:
        parameters = Raw(exact_json.encode(self.parameters))
        return ToolDefinition(function=FunctionDefinition(self.name, self.description, parameters))


@dataclass(frozen=True, slots=True)
class Command:
    # Without the `@`.
    word: str
    usage: str


@dataclass(slots=True)
class Context(Generic[S_co]):
    """What an agent has during one call. The engine takes its writes and toasts back if the call fails."""

    agent: "Agent"
    store: S_co
    path: CallPath
    # For the agents that reach beyond their store: messages, files, and other agents' tools.
    scene: "Scene"

    @property
    def limits(self) -> Limits:
        return self.scene.conversation.caller.limits

    @property
    def services(self) -> Services:
        return self.scene.services

    def toast(self, text: str) -> None:
        self.scene.toasts.append(Toast(self.agent.id, text))

    def log(self, kind: str, name: str, args: Any, result: str, ms: float = 0, *, ok: bool = True) -> None:
        """Kept only if the agent has debug on, and then even if the call fails."""
        self.scene.log(self.agent, self.path, kind, name, args, result, ms, ok=ok)


class Agent:
    """One entry of a character's config. It is made once for each version of the character and serves every
    conversation, so it keeps nothing about any of them. It reports failure by raising `AgentError`.
    """

    tools: Sequence[Tool] = ()
    commands: Sequence[Command] = ()
    # Context that never depends on state. It comes first, so that providers can cache it.
    fixed_context: str = ""

    def __init__(self, entry: AgentEntry, files: CharacterFiles) -> None:
        self.id = entry.id
        self.entry = entry
        self.files = files
        self.debug = entry.debug

    async def check(self, services: Services, caller: Caller) -> list[Diagnostic]:
        """Runs when the character is saved. An error leaves the agent inactive."""
        return []

    def check_grants(self, tools: Set[str]) -> list[Diagnostic]:
        """Runs when the character is saved, with the names of all its tools, for an agent that calls some."""
        return []

    async def prepare(self, context: Context[Any]) -> None:
        """Runs before each use. Its writes are kept even if that use fails."""

    async def load(self, context: Context[Any], budget: int) -> Block | None:
        """The agent's part of the preload. There is no use in reading more than `budget` characters."""
        return None

    async def call(self, context: Context[Any], tool: str, arguments: dict[str, Any]) -> str:
        raise NotImplementedError

    async def command(self, context: Context[Any], word: str, text: str) -> str:
        raise NotImplementedError


def ms_since(started: float) -> float:
    """For logs and results. `started` is a reading of `time.perf_counter`."""
    return round((time.perf_counter() - started) * 1000, 2)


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
