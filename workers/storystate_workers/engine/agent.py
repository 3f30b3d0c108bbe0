"""The interface through which built-in and sandboxed agents meet the engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import Raw

from storystate import exact_json
from storystate.contracts.activity import CallPath
from storystate.contracts.calls import FunctionDefinition, Toast, ToolDefinition
from storystate.contracts.characters import Diagnostic
from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.storage.characters import CharacterFiles
from storystate_workers.engine.budget import Block
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.services import Services
from storystate_workers.engine.store import Store

if TYPE_CHECKING:
    from storystate_workers.engine.scene import Scene

S_co = TypeVar("S_co", bound=Store, covariant=True)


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

    async def prepare(self, context: Context[Any]) -> None:
        """Runs before each use. Its writes are kept even if that use fails."""

    async def load(self, context: Context[Any], budget: int) -> Block | None:
        """The agent's part of the preload. There is no use in reading more than `budget` characters."""
        return None

    async def call(self, context: Context[Any], tool: str, arguments: dict[str, Any]) -> str:
        raise NotImplementedError

    async def command(self, context: Context[Any], word: str, text: str) -> str:
        raise NotImplementedError
