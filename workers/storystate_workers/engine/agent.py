"""The interface through which built-in and sandboxed agents meet the engine."""

import time
from collections.abc import Callable, Sequence, Set
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from random import Random
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar, cast

from msgspec import Raw

from storystate import exact_json
from storystate.contracts.activity import CallPath
from storystate.contracts.calls import FunctionDefinition, Toast, ToolDefinition
from storystate.contracts.characters import CONFIG_FILE, Diagnostic
from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.contracts.prompts import PromptPart, Unrecorded
from storystate.storage.state.agent_files import AgentFiles
from storystate.storage.state.conversation import Conversation
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.engine import inner_calls
from storystate_workers.engine.budget import Block
from storystate_workers.engine.cache import Cache
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.history.searching import BranchMessages, Sight
from storystate_workers.engine.history.table_terms import Source, tables
from storystate_workers.engine.job_memory import CallId, JobMemory
from storystate_workers.engine.macros import Macros
from storystate_workers.engine.model import Model
from storystate_workers.engine.parts import Item, Items
from storystate_workers.engine.patterns import SandboxedPatterns
from storystate_workers.engine.sandboxing import TenantSandbox
from storystate_workers.engine.services import Services
from storystate_workers.engine.store import Changes, Store

T = TypeVar("T")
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


@dataclass(frozen=True, slots=True)
class Example:
    """A worked example for the model that tracks: an exchange, and what it should answer."""

    user: str
    reply: str
    summary: str
    # Each a tool's name and its arguments.
    calls: Sequence[tuple[str, dict[str, Any]]] = ()
    # As the agent's block would show it.
    state: str = ""


class Outcome(NamedTuple):
    """Of a tool call or a command."""

    agent: str | None
    ok: bool
    text: str
    ms: float = 0


class Reaction(NamedTuple):
    """An agent's, to the user's message: a note for the model, or the reply itself."""

    text: str
    is_reply: bool = False


class Where(NamedTuple):
    character: str
    conversation: str
    user: str | None
    turn: str


class ToolRounds(Protocol):
    async def call(self, name: str, arguments: str) -> Outcome: ...

    def end_round(self) -> list[str]: ...


class Stage(Protocol):
    """What a context makes its capabilities from. `Scene` is the one, and it imports this module."""

    services: Services
    conversation: Conversation
    memory: JobMemory
    toasts: list[Toast]
    sight: Sight
    unrecorded: Unrecorded

    @property
    def messages(self) -> BranchMessages: ...

    @property
    def language(self) -> str: ...

    @property
    def macros(self) -> Macros: ...

    @property
    def tool_definitions(self) -> list[ToolDefinition]: ...

    async def call_tool(self, name: str, arguments: str, *, is_authors: bool = False) -> Outcome: ...

    def rounds(self) -> ToolRounds: ...

    def count_writes(self) -> int: ...

    def files_of(self, agent_id: str) -> AgentFiles: ...

    def source_of(self, agent_id: str, collection: str) -> Source: ...

    def dry_run(self) -> AbstractContextManager[None]: ...

    def log(
        self, agent: "Agent", path: CallPath, kind: str, name: str, args: Any, result: str, ms: float, *, ok: bool
    ) -> None: ...


class GrantedTools:
    """The tools of other agents that one agent may call."""

    def __init__(self, scene: Stage, granted: Set[str]) -> None:
        self._scene, self._rounds = scene, scene.rounds()
        self.definitions = [each for each in scene.tool_definitions if each.function.name in granted]

    async def call(self, name: str, arguments: str, *, is_authors: bool = False) -> Outcome:
        """`arguments` is JSON text. The call runs inside the job that holds the conversation, so waits for nothing."""
        names = [each.function.name for each in self.definitions]
        if name not in names:
            return Outcome(None, False, f"Error: You have no tool {name[:100]!r}. Yours are: {', '.join(names)}.")
        scene, writes = self._scene, self._scene.count_writes()
        call = partial(scene.call_tool, is_authors=True) if is_authors else self._rounds.call
        outcome = await call(name, arguments)
        if outcome.ok and scene.count_writes() > writes:
            inner_calls.note(scene.conversation, name, arguments)
        return outcome

    def end_round(self) -> None:
        """For a model's calls: a writing call that its next round repeats is not applied again."""
        self._rounds.end_round()


@dataclass
class Context(Generic[S_co]):
    """What an agent has during one call. The engine takes its writes and toasts back if the call fails.

    An agent reaches beyond its store through the capabilities here, each of which is made at its first use.
    `scene` and `services` are public only for programs that were written before there were any.
    """

    agent: "Agent"
    store: S_co
    path: CallPath
    scene: Stage
    # What is being called, and with what, as JSON values.
    call: tuple[Any, ...] = ()
    # The call is a person's command, or comes from an author's code. Rules that bind a model do not hold for it.
    is_authors: bool = False

    @property
    def services(self) -> Services:
        return self.scene.services

    @property
    def caller(self) -> Caller:
        return self.scene.conversation.caller

    @property
    def limits(self) -> Limits:
        return self.scene.conversation.caller.limits

    @property
    def where(self) -> Where:
        record = self.scene.conversation.record
        return Where(record.character, record.id, record.user, self.scene.conversation.turn_id)

    @property
    def language(self) -> str:
        """The story's, as a BCP 47 tag in lower case."""
        return self.scene.language

    @property
    def messages(self) -> BranchMessages:
        return self.scene.messages

    @property
    def sight(self) -> Sight:
        return self.scene.sight

    @property
    def revised_messages(self) -> list[str]:
        """The ids of the recorded messages that the request in hand rewords or drops."""
        return [*self.scene.unrecorded.dropped, *self.scene.unrecorded.reworded]

    @property
    def macros(self) -> Macros:
        return self.scene.macros

    @cached_property
    def tools(self) -> GrantedTools:
        return GrantedTools(self.scene, self.agent.granted)

    @cached_property
    def model(self) -> Model:
        return Model(self.services, self.caller, self.scene.conversation.record.payer, self.scene.memory, self._call_id)

    @cached_property
    def chance(self) -> Random:
        """Draws the same numbers if the job runs again, and others in every other call."""
        return self.scene.memory.chance(self._call_id)

    @cached_property
    def files(self) -> AgentFiles:
        """The agent's own, which have the scope of its store. The character's are `agent.files`."""
        return self.scene.files_of(self.agent.id)

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.scene.conversation.records, self.agent.id)

    @cached_property
    def sandbox(self) -> TenantSandbox:
        return TenantSandbox(self.services, self.caller)

    @cached_property
    def patterns(self) -> SandboxedPatterns:
        return SandboxedPatterns(self.sandbox)

    def dry_run(self) -> AbstractContextManager[None]:
        """Takes back the writes and toasts made inside it."""
        return self.scene.dry_run()

    async def matching(self, part: Items[T], text_of: Callable[[Item[T]], str], limit: int) -> list[Item[T]]:
        """The items of a part of the store that match the user's message, the best first."""
        if (cue := await self.messages.cue()) is None:
            return []
        source, kept = self.scene.source_of(self.agent.id, part.collection), await self.services.shared(tables)
        rows = await kept.best(source, lambda row: text_of(part.item_of(row)), cue, self.language, limit)
        return list(map(part.item_of, rows))

    def toast(self, text: str) -> None:
        self.scene.toasts.append(Toast(self.agent.id, text))

    def log(self, kind: str, name: str, args: Any, result: str, ms: float = 0, *, ok: bool = True) -> None:
        """Kept only if the agent has debug on, and then even if the call fails."""
        self.scene.log(self.agent, self.path, kind, name, args, result, ms, ok=ok)

    @cached_property
    def _call_id(self) -> CallId:
        return self.scene.memory.identify(self.agent.id, *self.call)


class Agent:
    """One entry of a character's config. It is made once for each version of the character and serves every
    conversation, so it keeps nothing about any of them. It reports failure by raising `AgentError`.
    """

    tools: Sequence[Tool] = ()
    commands: Sequence[Command] = ()
    # The names of the other agents' tools that it may call.
    granted: Set[str] = frozenset()
    # Context that never depends on state. It comes first, so that providers can cache it.
    fixed_context: str = ""
    # Its calls give another result each time, so an equal one is no repeat.
    draws_by_chance: bool = False
    # Its calls run a sandbox or ask a model.
    may_be_slow: bool = False
    # The tools that may write, as a tracking pass is told of them, and worked examples of their use.
    tracked: Sequence[Tool] = ()
    examples: Sequence[Example] = ()
    # The names of the macros that it gives a value, in lower case.
    macros: Set[str] = frozenset()
    # The most characters that its parts take, if they tell of the messages that are out of the context's `sight`.
    looks_back: int = 0
    # It brings back what matches the user's message. Then the agents that have `reorder` do so for their blocks.
    recalls: bool = False
    reorders: bool = False
    # Whether it has `parts`, `on_message` and `on_reply`, and whether the last may replace the reply.
    gives_parts: bool = False
    hears_messages: bool = False
    hears_replies: bool = False
    rewrites: bool = False

    def __init__(self, entry: AgentEntry, files: CharacterFiles) -> None:
        self.id = entry.id
        self.entry = entry
        self.files = files
        self.debug = entry.debug
        # Whether players may read its store.
        self.is_public = entry.is_public
        self._faults: list[Diagnostic] = []

    def note_fault(self, severity: Literal["error", "warning"], message: str) -> None:
        """In the entry, for `check` to report. A constructor must not raise, since a saved character has to open."""
        self._faults.append(Diagnostic(CONFIG_FILE, None, severity, message))

    async def check(self, services: Services, caller: Caller) -> list[Diagnostic]:
        """Runs when the character is saved. An error leaves the agent inactive."""
        return [*self._faults]

    def meet(self, agents: Set[str]) -> None:
        """Runs once, with the ids of all the config's agents, for a default that depends on them."""

    def check_grants(self, tools: Set[str]) -> list[Diagnostic]:
        """Runs when the character is saved, with the names of all its tools, for an agent that calls some."""
        return []

    async def prepare(self, context: Context[Any]) -> None:
        """Runs before each use. Its writes are kept even if that use fails."""

    async def load(self, context: Context[Any], budget: int) -> Block | None:
        """The agent's part of the preload. There is no use in reading more than `budget` characters."""
        return None

    async def reorder(self, context: Context[Any], block: Block) -> Block:
        """For an agent that `reorders`, if recall is on and its block has to be cut: the block, led by what matters."""
        raise NotImplementedError

    async def parts(self, context: Context[Any], *, explain: bool) -> Sequence[PromptPart]:
        """What it adds to a prompt beside its block. To `explain` is to give reasons, and what is left out too."""
        raise NotImplementedError

    async def macro(self, context: Context[Any], name: str, argument: str) -> str:
        raise NotImplementedError

    async def on_message(self, context: Context[Any], text: str) -> Reaction | None:
        raise NotImplementedError

    async def on_reply(self, context: Context[Any], text: str) -> str | None:
        raise NotImplementedError

    async def callable_in_pass(self, context: Context[Any]) -> Sequence[Tool]:
        """The tracked tools, narrowed to what the state allows, so that a small model has fewer ways to go wrong."""
        return self.tracked

    async def merge(self, store: Any, changes: Changes, *, wins: bool) -> list[str]:
        """As `Store.merge`, for an agent whose entry bears on it."""
        return await cast(Store, store).merge(changes, wins=wins)

    async def call(self, context: Context[Any], tool: str, arguments: dict[str, Any]) -> str:
        raise NotImplementedError

    async def command(self, context: Context[Any], word: str, text: str) -> str:
        raise NotImplementedError


def ms_since(started: float) -> float:
    """For logs and results. `started` is a reading of `time.perf_counter`."""
    return round((time.perf_counter() - started) * 1000, 2)
