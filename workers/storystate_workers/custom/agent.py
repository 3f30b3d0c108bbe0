"""An author's agent, as the engine sees it."""

import time
from collections.abc import Sequence, Set
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple

from storystate import exact_json
from storystate.contracts.characters import CONFIG_FILE, Diagnostic, TurnHook
from storystate.contracts.jobs import Caller
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.custom import manifest, nesting
from storystate_workers.custom.bridge import Bridge
from storystate_workers.custom.program import LONGEST_MESSAGE, Faulted, Program
from storystate_workers.custom.results import as_text, error_of, failed, read_store, read_value
from storystate_workers.engine.agent import Agent, Command, Context, Reaction, Tool, ms_since
from storystate_workers.engine.budget import Block
from storystate_workers.engine.config import AgentEntry, is_context_file
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.services import Services
from storystate_workers.engine.store import Store
from storystate_workers.sandboxes.hooks import SEED_BYTES

# The agents whose load hook has had its first run.
STARTED = "/started"
NO_TEXT = b'""'
# Enough that going back and forth between swipes finds the same bytes.
KEPT_TEXTS = 16


class _Returned(NamedTuple):
    value: Any
    # It may depend on the chat or on other agents.
    has_looked_outside: bool


class CustomAgent(Agent):
    may_be_slow = True

    def __init__(self, entry: AgentEntry, files: CharacterFiles, program: Program, *, has_siblings: bool) -> None:
        super().__init__(entry, files)
        self._program = program
        self._manifest = declared = program.manifest
        self.debug = entry.debug or declared.debug
        # The entry of an older agent may use the key for something else.
        self.is_public = entry.is_public and declared.public
        self.fixed_context = "\n".join(declared.context)
        self.tools = [self._offered(tool) for tool in declared.tools]
        self.tracked = self.tools
        self._tools = {offered.name: tool for offered, tool in zip(self.tools, declared.tools, strict=True)}
        prefix = f"{entry.derived_name}_" if has_siblings and entry.is_instance else ""
        self.commands = [
            Command(prefix + command.word, f"{prefix}{command.word} {command.description}".strip())
            for command in declared.commands
        ]
        self._handlers = {prefix + command.word: command.function for command in declared.commands}
        self.hooks: list[TurnHook] = []
        self.granted = set(self._listed_tools() or ()) - self._tools.keys()

    def use_hooks(self, hooks: Sequence[TurnHook]) -> None:
        """`hooks` are what checking found when the character was saved."""
        self.hooks = list(hooks)
        self.hears_messages, self.hears_replies = "onMessage" in hooks, "onReply" in hooks
        self.rewrites = self.hears_replies and self._manifest.rewrites

    def _listed_tools(self) -> list[str] | None:
        """None if the entry's `tools` has the wrong shape. Without the tag, that key is the author's own."""
        listed = self.entry.config.get("tools", []) if manifest.TOOLS_API in self._manifest.apis else []
        return listed if isinstance(listed, list) and all(isinstance(name, str) for name in listed) else None

    def _offered(self, tool: manifest.Tool) -> Tool:
        name, description = tool.name, tool.description or self._manifest.description
        if self.entry.is_instance and len(self._manifest.tools) > 1:
            name = f"{self.entry.derived_name}_{tool.name}"
        elif self.entry.is_instance:
            name, written = self.entry.derived_name, self.entry.config.get("description")
            description = written if isinstance(written, str) else description
        return Tool(name, description, exact_json.decode(tool.parameters))

    async def check(self, services: Services, caller: Caller) -> list[Diagnostic]:
        found, path = await self._program.check(services, caller), self.entry.context_file
        self.use_hooks(self._program.turn_hooks)
        if path is not None and not (path in self.files.index and is_context_file(path)):
            message = f"The contextFile of {self.id!r} must be a file whose name begins with a dot, but is {path!r}."
            if path not in self.files.index:
                message = f"The contextFile of {self.id!r}, {path!r}, is missing."
            return [*found, Diagnostic(CONFIG_FILE, None, "error", message)]
        return found

    def check_grants(self, tools: Set[str]) -> list[Diagnostic]:
        listed, others = self._listed_tools(), tools - self._tools.keys()
        if listed is None:
            faults = [f"The `tools` of {self.id!r} must be a list of tools' names, and is ignored."]
        elif not listed and manifest.TOOLS_API in self._manifest.apis:
            faults = [f"{self.id!r} has `@api {manifest.TOOLS_API}`, but its entry lists no `tools` for it to call."]
        else:
            faults = [
                f"{self.id!r} is granted {name[:100]!r}, which is not the tool of another agent. "
                f"The tools are: {', '.join(sorted(others)) or 'none'}."
                for name in [name for name in listed if name not in others][: manifest.MAX_MISTAKES]
            ]
        return [Diagnostic(CONFIG_FILE, None, "warning", fault) for fault in faults]

    async def prepare(self, context: Context[Store]) -> None:
        if not await self._has_load_hook(context):
            return
        # The note must be taken back exactly when the first run's writes are, and a user's store never is.
        conversation = context.scene.conversation
        cells = conversation.state if context.store.cells is conversation.state else conversation.records
        if await cells.get(STARTED, self.id) is None:
            await self._remember(context, await self._run_load_hook(context))
            await cells.put(STARTED, self.id, b"1")

    async def load(self, context: Context[Store], budget: int) -> Block | None:
        if self._manifest.preload is False or not await self._has_load_hook(context):
            return None
        text = await context.cache.get(await self._state_digest(context))
        if text is None:
            text = await self._refresh(context)
        return Block.of_text(exact_json.decode(text)) if text != NO_TEXT else None

    async def call(self, context: Context[Store], tool: str, arguments: dict[str, Any]) -> str:
        declared = self._tools[tool]
        value, _ = await self._run(
            context, self._program.language.tool_hook, [declared.name, arguments], declared.parameters
        )
        return "Done." if value is None else as_text(value)

    async def command(self, context: Context[Store], word: str, text: str) -> str:
        usage, _ = await self._run(context, self._handlers[word], [text])
        if isinstance(usage, str) and usage:
            raise AgentError(usage)
        return ""

    async def on_message(self, context: Context[Store], text: str) -> Reaction | None:
        hook = self._program.language.message_hook
        match await self._run_turn_hook(context, hook, text):
            case str(note) if note.strip():
                return Reaction(note)
            case {"reply": str(reply)} if reply.strip():
                return Reaction(reply, is_reply=True)
            case None | bool() | str() | {"reply": None}:
                return None
            case other if other == {}:
                return None
        raise failed(f"{hook} must return text, an object whose `reply` has text, or nothing")

    async def on_reply(self, context: Context[Store], text: str) -> str | None:
        hook = self._program.language.reply_hook
        value = await self._run_turn_hook(context, hook, text)
        if isinstance(value, str):
            if self.rewrites:
                return value
            if value != text:
                context.log("log", "log", None, f"(What {hook} returned is not used without `@rewrites true`.)")
        elif self.rewrites and not isinstance(value, bool | None):
            raise failed(f"{hook} must return text or nothing")
        return None

    async def _run_turn_hook(self, context: Context[Store], hook: str, text: str) -> Any:
        started = time.perf_counter()
        value, _ = await self._run(context, hook, [text])
        context.log("hook", hook, text, "" if value is None else as_text(value), ms_since(started))
        return value

    async def _has_load_hook(self, context: Context[Store]) -> bool:
        try:
            functions = await self._program.function_names(context.sandbox)
        except Faulted as failure:
            raise error_of(failure.fault) from None
        return self._program.language.load_hook in functions

    async def _run_load_hook(self, context: Context[Store]) -> _Returned:
        """The value is the text, as JSON."""
        value, outside = await self._run(context, self._program.language.load_hook, [])
        return _Returned(NO_TEXT if value is None or value is False else exact_json.encode(as_text(value)), outside)

    async def _refresh(self, context: Context[Store]) -> bytes:
        with context.dry_run():
            loaded = await self._run_load_hook(context)
        await self._remember(context, loaded)
        return bytes(loaded.value)

    async def _remember(self, context: Context[Store], loaded: _Returned) -> None:
        if not loaded.has_looked_outside:
            await context.cache.put(await self._state_digest(context), loaded.value, keep=KEPT_TEXTS)

    @cached_property
    def _code_digest(self) -> bytes:
        paths = [self._program.script.path, *self._manifest.libraries, *filter(is_context_file, self.files.index)]
        versions = {path: self.files.index[path].digest for path in sorted(paths)}
        return blake2b(exact_json.encode([self.entry.config, versions])).digest()

    async def _state_digest(self, context: Context[Store]) -> str:
        state = await context.store.dump() + await context.files.fingerprint()
        return blake2b(state, digest_size=16, key=self._code_digest).hexdigest()

    async def _run(
        self, context: Context[Store], hook: str, arguments: list[Any], parameters: bytes | None = None
    ) -> _Returned:
        """Call a hook, keep the store as it left it, and give what it returned."""
        before = await context.store.dump()
        try:
            with nesting.running(self.id) as calls, Bridge(context, self._manifest.apis, calls) as bridge:
                outcome = await self._program.call(
                    context.sandbox,
                    hook,
                    bridge.answer,
                    arguments=exact_json.encode(arguments),
                    parameters=parameters,
                    store=before,
                    context=self._describe(context),
                    seed=context.chance.randbytes(SEED_BYTES),
                )
        except Faulted as failure:
            raise error_of(failure.fault) from None
        if outcome.bad_arguments:
            problems = "; ".join(outcome.bad_arguments)[:LONGEST_MESSAGE]
            raise AgentError(f"The arguments are wrong: {problems}. Correct them and call again.")
        value = read_value(outcome.value, context.limits)
        if outcome.store != before:
            await context.store.replace(read_store(outcome.store, before, context.limits))
        return _Returned(value, bridge.has_looked_outside)

    def _describe(self, context: Context[Store]) -> bytes:
        where = context.where
        return exact_json.encode(
            {
                "agentId": self.id,
                "characterId": where.character,
                "conversationId": where.conversation,
                "user": where.user,
                "turn": where.turn,
                "config": self.entry.config,
            }
        )
