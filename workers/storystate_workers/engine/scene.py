"""A character's agents at one turn of one conversation."""

import asyncio
import logging
import time
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any, Self, TypeVar

from storystate import exact_json, pacing
from storystate.cards import display_name
from storystate.contracts.activity import CallPath, LogEntry
from storystate.contracts.calls import Toast, ToolDefinition
from storystate.contracts.changes import CauseKind
from storystate.contracts.prompts import Unrecorded
from storystate.errors import NotFound, Problem
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.state import debug_log, drafts
from storystate.storage.state.agent_files import AgentFiles
from storystate.storage.state.causes import UNKNOWN, caused_by
from storystate.storage.state.cells import Cells
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.shared_state import SharedState
from storystate_workers.engine import shared_writes
from storystate_workers.engine.agent import Agent, Context, Outcome, Tool, ms_since
from storystate_workers.engine.arguments import parse_arguments
from storystate_workers.engine.budget import Block, cut
from storystate_workers.engine.character import Character
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.defaults import GIVEN, agents_with_defaults, give_first, give_new
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.history.searching import BranchMessages, Sight
from storystate_workers.engine.history.table_terms import Source
from storystate_workers.engine.job_memory import JobMemory
from storystate_workers.engine.macros import Macros
from storystate_workers.engine.outline_store import OutlineStore
from storystate_workers.engine.rounds import Rounds
from storystate_workers.engine.seeding import seed_of
from storystate_workers.engine.services import Services
from storystate_workers.engine.store import Store, agent_of

# In the shared state: the agents whose default has been applied for this user.
SEEDED = "/seeded"
LOGGED_CHARACTERS = 16_000

T = TypeVar("T")

logger = logging.getLogger(__name__)


class Savepoint:
    """Takes back the writes, toasts and move of the head made inside it if an exception leaves."""

    def __init__(self, conversation: Conversation, all_cells: list[Cells], toasts: list[Toast]) -> None:
        self._record, self._head = conversation.record, conversation.record.head
        self._toasts, self._toast_count = toasts, len(toasts)
        self._writes = [(cells, cells.writes) for cells in all_cells]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is not None:
            self.roll_back()

    @property
    def has_writes(self) -> bool:
        return any(cells.writes > count for cells, count in self._writes)

    def roll_back(self) -> None:
        for cells, count in self._writes:
            cells.roll_back(count)
        del self._toasts[self._toast_count :]
        self._record.head = self._head


class Scene:
    def __init__(
        self,
        services: Services,
        conversation: Conversation,
        character: Character,
        shared: SharedState | None,
        memory: JobMemory | None = None,
    ) -> None:
        self.services = services
        self.conversation = conversation
        self.character = character
        self.memory = memory or JobMemory()
        self.toasts: list[Toast] = []
        self.unrecorded = Unrecorded()
        self.sight = Sight()
        # To whom the journal credits the calls that a model makes.
        self.calls_by: CauseKind = "tool"
        self._shared = shared
        self._all_cells = [conversation.state, *([shared.cells] if shared else [])]
        self._stores: dict[str, Store] = {}
        self._log: list[LogEntry] = []
        self._has_called = False

    @classmethod
    async def open(
        cls,
        services: Services,
        conversation: Conversation,
        character: Character,
        memory: JobMemory | None = None,
        *,
        catches_up: bool = True,
    ) -> Self:
        record, shared = conversation.record, None
        if record.user is not None and any(entry.scope == "user" for entry in character.config.entries):
            caller, reservation = conversation.caller, memory.reservation if memory else None
            shared = await SharedState.open(services.database, caller, record.character, record.user, reservation)
        scene = cls(services, conversation, character, shared, memory)
        if catches_up:
            await scene.catch_up()
        return scene

    async def catch_up(self) -> None:
        """Give the defaults of the version that the story was moved to. Each turn gets them when it is next used."""
        conversation, moves = self.conversation, self.conversation.record.moves
        if not moves or await conversation.state.get(GIVEN, "") == b"%d" % moves:
            return
        for agent_id in agents_with_defaults(self.character):
            if self.character.entry(agent_id):
                await self.store_of(agent_id)
            with self.crediting("default"):
                await give_new(self.character, agent_id, self.cells_of(agent_id), conversation)
        await conversation.state.put(GIVEN, "", b"%d" % moves)

    @property
    def tool_definitions(self) -> list[ToolDefinition]:
        return self.character.tool_definitions

    @property
    def language(self) -> str:
        return self.character.config.language

    @property
    def has_shared_state(self) -> bool:
        return self._shared is not None

    @property
    def messages(self) -> BranchMessages:
        return BranchMessages(self.services, self.conversation, self.unrecorded, self.language)

    @cached_property
    def macros(self) -> Macros:
        record = self.conversation.record
        return Macros(
            character=display_name(self.character.config.document, record.character),
            user=record.persona.name if record.persona else "User",
            persona=(record.persona and record.persona.description) or "",
            seed=seed_of(record.id) or record.lineage,
            chance=self.memory.chance(self.memory.identify("", "macros")),
            # A cycle would leave all that the job has read to the garbage collector.
            from_state=partial(type(self)._macro, weakref.proxy(self)),
        )

    def cells_of(self, agent_id: str) -> Cells:
        """Where an agent's store and files lie, which its scope decides."""
        entry = self.character.entry(agent_id)
        return self._shared.cells if self._shared and entry and entry.scope == "user" else self.conversation.state

    def files_of(self, agent_id: str) -> AgentFiles:
        """Get them anew for each call, since they count what one call may write."""
        return AgentFiles(self.cells_of(agent_id), agent_id, self.conversation.caller.limits)

    def source_of(self, agent_id: str, collection: str) -> Source:
        return Source(
            self.conversation, self.cells_of(agent_id), collection, self._shared.stamp if self._shared else None
        )

    async def store_of(self, agent_id: str) -> Store:
        if agent_id not in self._stores:
            self._stores[agent_id] = self._open_store(agent_id)
        store = self._stores[agent_id]
        if store.cells is not self.conversation.state and await store.cells.get(SEEDED, agent_id) is None:
            await store.cells.put(SEEDED, agent_id, b"1")
            # How the store begins is not the doing of the call that first opens it.
            with store.cells.crediting(UNKNOWN):
                await give_first(self.character, agent_id, store.cells, store.limits)
        return store

    async def load(self, agent: Agent, budget: int) -> Block | None:
        return await self.hook(agent, "load", "onLoad", lambda context: agent.load(context, budget))

    async def hook(self, agent: Agent, kind: str, name: str, act: Callable[[Context[Store]], Awaitable[T]]) -> T:
        """For what the engine asks of an agent by itself. A failure is logged and leaves nothing behind."""
        try:
            with contained(agent.entry):
                context = await self._prepared(agent, "model", kind, name)
                with self.savepoint(), self.crediting("hook", "onLoad" if kind == "load" else name, agent.id):
                    return await act(context)
        except AgentError as error:
            self.log(agent, "model", kind, name, None, error.detail, 0, ok=False)
            raise

    async def call_tool(self, name: str, arguments: str, *, is_authors: bool = False) -> Outcome:
        """`arguments` is JSON text. What goes wrong is in the outcome, in words for the model."""
        if name not in self.character.tools:
            return Outcome(None, False, f"Error: {_unknown('tool', name, self.character.tools)}")
        agent, tool = self.character.tools[name]
        try:
            parsed = parse_arguments(arguments, tool.parameters, self.conversation.caller.limits.json_depth)
        except AgentError as error:
            self.log(agent, "model", "tool", name, arguments, error.detail, 0, ok=False)
            return Outcome(agent.id, False, f"Error: {error.message}")

        def act(context: Context[Store]) -> Awaitable[str]:
            context.is_authors = is_authors
            return agent.call(context, name, parsed)

        return await self._use(agent, "model", name, parsed, act)

    def rounds(self, applied: Iterable[str] = ()) -> Rounds:
        return Rounds(self.character, self.call_tool, self.count_writes, applied)

    def count_writes(self) -> int:
        return sum(cells.writes for cells in self._all_cells)

    async def callable_in_pass(self, agent: Agent) -> Sequence[Tool]:
        with contained(agent.entry):
            return await agent.callable_in_pass(Context(agent, await self.store_of(agent.id), "model", self))

    async def run_command(self, line: str) -> Outcome:
        typed, text = [*line.split(None, 1), ""][:2]
        typed = typed.removeprefix("@").lower()
        if typed not in self.character.commands:
            return Outcome(None, False, _unknown("command", typed, self.character.commands))
        agent, word = self.character.commands[typed]
        return await self._use(agent, "user", word, text, lambda context: agent.command(context, word, text))

    @contextmanager
    def at(self, state: Cells) -> Iterator[None]:
        """Inside, the agents work on another state of the conversation."""
        conversation, present = self.conversation, self.conversation.state
        try:
            conversation.state, self._all_cells[0], self._stores = state, state, {}
            yield
        finally:
            conversation.state, self._all_cells[0], self._stores = present, present, {}

    @contextmanager
    def crediting(self, kind: CauseKind, *names: str) -> Iterator[None]:
        """The turn's changes name this as the cause of what is written inside."""
        causes, shared = caused_by(kind, *names), self._shared
        with self.conversation.state.crediting(causes), shared.cells.crediting(causes) if shared else nullcontext():
            yield

    def savepoint(self) -> Savepoint:
        return Savepoint(self.conversation, self._all_cells, self.toasts)

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        with self.savepoint() as savepoint:
            yield
        savepoint.roll_back()

    def log(
        self,
        agent: Agent,
        path: CallPath,
        kind: str,
        name: str,
        args: Any,
        result: str,
        ms: float,
        *,
        ok: bool,
    ) -> None:
        # Nothing else shows that a turn hook was skipped.
        if not (agent.debug or (kind == "hook" and not ok)):
            return
        if len(encoded := exact_json.encode(args)) > LOGGED_CHARACTERS:
            args = cut(encoded.decode(), LOGGED_CHARACTERS)
        result, turn = cut(result, LOGGED_CHARACTERS), self.conversation.turn_id
        self._log.append(LogEntry(datetime.now(UTC), agent.id, path, kind, name, args, result, ms, ok, turn))

    async def save(self, transaction: Transaction) -> None:
        conversation = self.conversation
        changed = {agent_of(collection) for cells in self._all_cells for collection in await cells.collect()}
        for agent_id in sorted(changed - {""}):
            drafts.announce(conversation, "store", {"agent": agent_id})
        for toast in self.toasts:
            drafts.announce(conversation, "toast", {"agent": toast.agent, "text": toast.text})
        if self._log:
            await debug_log.write(conversation.records, self._log)
        if (shared := self._shared) and shared.cells.writes:
            await pacing.aside(shared.cells.writes, shared.save, transaction)
            await shared_writes.note(conversation, self.character, shared.cells)
            conversation.note_freed(shared.freed_bytes)
        await conversation.save(transaction)

    async def _macro(self, name: str, argument: str) -> str | None:
        for agent in self.character.agents:
            if name in agent.macros:
                return await agent.macro(Context(agent, await self.store_of(agent.id), "model", self), name, argument)
        return None

    def _open_store(self, agent_id: str) -> Store:
        if self.character.entry(agent_id) is None:
            enabled = ", ".join(entry.id for entry in self.character.config.entries) or "none"
            raise NotFound(f"The character's config does not list the agent {agent_id!r}. It lists: {enabled}.")
        store = self.character.store_type(agent_id)(self.cells_of(agent_id), agent_id, self.conversation.caller.limits)
        if isinstance(store, OutlineStore):
            store.conversation = self.conversation
        return store

    async def _prepared(self, agent: Agent, path: CallPath, *call: Any) -> Context[Store]:
        store = await self.store_of(agent.id)
        with self.savepoint(), self.crediting("hook", "onLoad", agent.id):
            await agent.prepare(Context(agent, store, path, self, ("prepare",)))
        return Context(agent, store, path, self, call, is_authors=path == "user")

    async def _use(
        self,
        agent: Agent,
        path: CallPath,
        name: str,
        args: Any,
        act: Callable[[Context[Store]], Awaitable[str]],
    ) -> Outcome:
        if self._has_called:
            # A call that finds its data in memory never waits, so many would shut out other jobs and the deadline.
            await asyncio.sleep(0)
        self._has_called = True
        started, ok = time.perf_counter(), False
        cause = self.calls_by if path == "model" else "command"
        # What a tool does for a hook, a run or another tool is their doing.
        is_nested = bool(self.conversation.state.causes.usual)
        try:
            with contained(agent.entry):
                context = await self._prepared(agent, path, name, args)
                with self.savepoint() as savepoint, nullcontext() if is_nested else self.crediting(cause, name):
                    text = logged = await act(context)
            ok = True
            if savepoint.has_writes:
                self.conversation.move_head()
        except AgentError as error:
            text, logged = f"Error: {error.message}" if path == "model" else error.detail, error.detail
        ms = ms_since(started)
        self.log(agent, path, "tool" if path == "model" else "command", name, args, logged, ms, ok=ok)
        return Outcome(agent.id, ok, text, ms)


@contextmanager
def contained(entry: AgentEntry) -> Iterator[None]:
    """Turns a bug in one agent into that agent's `AgentError`, so that the others and the request go on."""
    try:
        yield
    except (AgentError, Problem, Stale):
        raise
    except Exception:
        logger.exception("The agent %s failed", entry.implemented_by)
        raise AgentError("The agent failed, and nothing changed. The operator's log has the cause.") from None


def _unknown(kind: str, name: str, known: dict[str, Any]) -> str:
    name = name[:100]
    close = get_close_matches(name, known, 1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return f"There is no {kind} {name!r}.{hint} The {kind}s are: {', '.join(known) or 'none'}."
