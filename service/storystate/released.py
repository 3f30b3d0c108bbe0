"""Keeps the released import paths and names working, wherever their code lives today.

| Row | Meaning |
|---|---|
| `"old.module": "new.module"` | The old path gives the same module object. A package's modules each have a row. |
| `"old.module:name": "new.module:name"` | A name that moved. The old module may be gone, have moved or still exist. |
| `"old.module:old": "new"` | A name that changed within its module |
| `"module:Class.old": "new"` | A renamed member. With `"module:name"` on the right, that object becomes the member. |
| `"old.module:Class.method(old)": "new"` | A renamed parameter, of a function, method or constructor alike |

A row takes effect when what it names on the left is imported. So a member's row names today's module and class, to
reach objects however a program came by them. A parameter's row wraps the function, so it names an old path or an old
name, which the product never imports. A function that has neither keeps its parameters' names.

`tests/released/test_python_names.py` says which rows are missing.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.abc import Loader
else:
    # Every sandbox's parent imports this module, and importlib.abc would bring in dozens more for it to fork.
    Loader = object

ALIASES: dict[str, str] = {
    "storystate.api.access:KEY_MAKER": "AUTHOR_OR_OPERATOR",
    "storystate.api.guard": "storystate.api.access",
    "storystate.api.request:Call": "ApiRequest",
    "storystate.api.routes.chat:ParentHeader": "storystate.api.chat_headers:ParentHeader",
    "storystate.api.routes.chat:TurnHeader": "storystate.api.chat_headers:TurnHeader",
    "storystate.api.routes.users:CLOSING": "storystate.storage.released:EXPORT_CLOSING",
    "storystate.chat.completion": "storystate.models.completion",
    "storystate.chat.failures": "storystate.models.failures",
    "storystate.chat.history": "storystate.history",
    "storystate.chat.history:News": "storystate_workers.operations.released_chat:News",
    "storystate.chat.models": "storystate.models.client",
    "storystate.chat.models:BYTES_PER_TOKEN": "storystate.models.metering:BYTES_PER_TOKEN",
    "storystate.chat.models:SECONDS_PER_DAY": "storystate.models.metering:SECONDS_PER_DAY",
    "storystate.chat.models:TenantModels.check_quota": "storystate.models.released:check_quota",
    "storystate.chat.models:TenantModels.complete": "storystate.models.released:complete",
    "storystate.chat.prompt": "storystate.prompts",
    "storystate.chat.provider": "storystate.models.provider",
    "storystate.chat.provider:MAX_QUOTED_CHARACTERS": "storystate.models.failures:MAX_QUOTED_CHARACTERS",
    "storystate.chat.retries": "storystate.models.retries",
    "storystate.chat.settings": "storystate.models.settings",
    "storystate.contracts.chat:AbandonReply": "storystate_workers.operations.released_chat:AbandonReply",
    "storystate.contracts.chat:BeginReply": "storystate_workers.operations.released_chat:BeginReply",
    "storystate.contracts.chat:CallReplyTools": "storystate_workers.operations.released_chat:CallReplyTools",
    "storystate.contracts.chat:ChatContext": "storystate_workers.operations.released_chat:ChatContext",
    "storystate.contracts.chat:FinishReply": "storystate_workers.operations.released_chat:FinishReply",
    "storystate.contracts.chat:ReadChatContext": "storystate_workers.operations.released_chat:ReadChatContext",
    "storystate.contracts.jobs:Reply": "Answer",
    "storystate.history:History.news": "storystate_workers.operations.released_chat:news_for",
    "storystate.storage.agent_files": "storystate.storage.state.agent_files",
    "storystate.storage.api_keys": "storystate.storage.tenancy.api_keys",
    "storystate.storage.append_only_file": "storystate.storage.redis.append_only_file",
    "storystate.storage.branch_feed": "storystate.storage.state.branch_feed",
    "storystate.storage.branching": "storystate.storage.state.branching",
    "storystate.storage.cells": "storystate.storage.state.cells",
    "storystate.storage.characters": "storystate.storage.tenancy.characters",
    "storystate.storage.conversation": "storystate.storage.state.conversation",
    "storystate.storage.conversation:indexes_of": "storystate.storage.state.record:indexes_of",
    "storystate.storage.database": "storystate.storage.redis.database",
    "storystate.storage.debug_log": "storystate.storage.state.debug_log",
    "storystate.storage.drafts": "storystate.storage.state.drafts",
    "storystate.storage.drafts:AT_ONCE": "storystate.storage.released:OVERDUE_AT_ONCE",
    "storystate.storage.drafts:Listing": "storystate.storage.released:Listing",
    "storystate.storage.drafts:OPEN_DRAFTS": "storystate.storage.keys:OPEN_DRAFTS",
    "storystate.storage.drafts:overdue": "storystate.storage.released:overdue",
    "storystate.storage.drafts:unlist": "storystate.storage.released:unlist",
    "storystate.storage.due_runs:DUE": "storystate.storage.keys:OPEN_RUNS",
    "storystate.storage.due_runs:Due": "storystate.storage.released:Due",
    "storystate.storage.due_runs:GRACE_SECONDS": "storystate.storage.state.runs:GRACE_SECONDS",
    "storystate.storage.due_runs:LEASE_SECONDS": "storystate.storage.queue.agenda:LEASE_SECONDS",
    "storystate.storage.due_runs:claim": "storystate.storage.released:claim",
    "storystate.storage.due_runs:schedule": "storystate.storage.released:schedule",
    "storystate.storage.due_runs:unschedule": "storystate.storage.released:unschedule",
    "storystate.storage.events": "storystate.storage.state.events",
    "storystate.storage.events:read": "read_events",
    "storystate.storage.events:write": "write_events",
    "storystate.storage.format": "storystate.storage.redis.format",
    "storystate.storage.indexes": "storystate.storage.redis.indexes",
    "storystate.storage.journal": "storystate.storage.state.journal",
    "storystate.storage.journal:Journal.changes(mark)": "stamp",
    "storystate.storage.journal:Journal.commit_at(mark)": "stamp",
    "storystate.storage.kept_answers": "storystate.storage.queue.kept_answers",
    "storystate.storage.keys:kept_replies": "kept_answers",
    "storystate.storage.keys:kept_reply": "kept_answer",
    "storystate.storage.keys:reply_channel": "answer_channel",
    "storystate.storage.listing": "storystate.storage.state.listing",
    "storystate.storage.listing:list_conversations": "storystate.storage.released:list_conversations",
    "storystate.storage.memos": "storystate.storage.state.memos",
    "storystate.storage.messages": "storystate.storage.state.messages",
    "storystate.storage.metrics": "storystate.storage.tenancy.metrics",
    "storystate.storage.metrics:redis_state": "storystate.storage.released:redis_state",
    "storystate.storage.pools": "storystate.storage.redis.pools",
    "storystate.storage.queue.jobs:Ticket.reply_key": "answer_key",
    "storystate.storage.queue:Claim": "storystate.storage.queue.jobs:Claim",
    "storystate.storage.queue:DELETION_ROOM": "storystate.storage.queue.jobs:DELETION_ROOM",
    "storystate.storage.queue:IDEMPOTENCY_KEEP_MS": "storystate.storage.queue.jobs:IDEMPOTENCY_KEEP_MS",
    "storystate.storage.queue:Idempotency": "storystate.storage.queue.jobs:Idempotency",
    "storystate.storage.queue:JobQueue": "storystate.storage.queue.jobs:JobQueue",
    "storystate.storage.queue:JobQueue.finish(reply)": "answer",
    "storystate.storage.queue:JobQueue.withdraw(reply)": "answer",
    "storystate.storage.queue:KEY_REUSED": "storystate.storage.queue.jobs:KEY_REUSED",
    "storystate.storage.queue:LATE": "storystate.storage.queue.jobs:LATE",
    "storystate.storage.queue:LEASE_MS": "storystate.storage.queue.jobs:LEASE_MS",
    "storystate.storage.queue:LISTEN_MS": "storystate.storage.queue.jobs:LISTEN_MS",
    "storystate.storage.queue:NO_WORKER": "storystate.storage.queue.jobs:NO_WORKER",
    "storystate.storage.queue:QueueState": "storystate.storage.queue.jobs:QueueState",
    "storystate.storage.queue:REPLY_KEEP_MS": "storystate.storage.queue.jobs:ANSWER_KEEP_MS",
    "storystate.storage.queue:Ticket": "storystate.storage.queue.jobs:Ticket",
    "storystate.storage.rate_limit": "storystate.storage.tenancy.allowances",
    "storystate.storage.runs": "storystate.storage.state.runs",
    "storystate.storage.sandbox_slots": "storystate.storage.queue.sandbox_slots",
    "storystate.storage.sandbox_slots:line_key": "storystate.storage.keys:sandbox_line",
    "storystate.storage.shared_state": "storystate.storage.state.shared_state",
    "storystate.storage.shared_state:SharedState(mark)": "stamp",
    "storystate.storage.shelves": "storystate.storage.state.shelves",
    "storystate.storage.shelves:Mark": "Stamp",
    "storystate.storage.shelves:Reading(mark)": "stamp",
    "storystate.storage.shelves:get_all": "storystate.storage.released:get_all",
    "storystate.storage.snapshots.changes:is_unsaved": "storystate.storage.released:is_unsaved",
    "storystate.storage.snapshots.folders:Step": "storystate.storage.snapshots.stores:Step",
    "storystate.storage.snapshots.saving:MAX_STEPS": "storystate.storage.snapshots.writing:MAX_STEPS",
    "storystate.storage.snapshots.saving:PART_BYTES": "storystate.storage.snapshots.writing:PART_BYTES",
    "storystate.storage.snapshots.saving:SCAN_ATTEMPTS": "storystate.storage.snapshots.writing:SCAN_ATTEMPTS",
    "storystate.storage.snapshots.saving:Snapshots.folder": "store",
    "storystate.storage.splices": "storystate.storage.state.splices",
    "storystate.storage.state.cells:Cells.adopt": "storystate.storage.released:adopt",
    "storystate.storage.state.record:ConversationRecord.mark": "stamp",
    "storystate.storage.state.shelves:Reading.mark": "stamp",
    "storystate.storage.subscriber": "storystate.storage.redis.subscriber",
    "storystate.storage.tenants": "storystate.storage.tenancy.tenants",
    "storystate.storage.token_usage": "storystate.storage.tenancy.allowances",
    "storystate.storage.token_usage:count": "storystate.storage.released:count_tokens",
    "storystate.storage.token_usage:used_today": "tokens_used_today",
    "storystate.storage.trails": "storystate.storage.state.turns",
    "storystate.storage.trails:Comparer": "storystate_workers.replies.differences:Comparer",
    "storystate.storage.trails:Overlap": "storystate_workers.replies.differences:Overlap",
    "storystate.storage.trails:after_last_reply": "storystate_workers.replies.differences:after_last_reply",
    "storystate.storage.transaction": "storystate.storage.redis.transaction",
    "storystate.storage.transcripts": "storystate.storage.state.transcripts",
    "storystate.storage.turns": "storystate.storage.state.turns",
    "storystate.storage.wire": "storystate.storage.redis.lines",
    "storystate.telemetry.traffic": "storystate.telemetry.timings",
    "storystate.telemetry.traffic:record": "record_traffic",
    "storystate.telemetry.traffic:summarize": "summarize_traffic",
    "storystate.storage.users:export_conversation": "storystate.storage.released:export_conversation",
    "storystate.storage.users:export_shared": "storystate.storage.released:export_shared",
    "storystate_workers.agents.character_stats:DIGITS": "storystate_workers.agents.character_stats.store:DIGITS",
    "storystate_workers.agents.character_stats:StatChange": (
        "storystate_workers.agents.character_stats.store:StatChange"
    ),
    "storystate_workers.agents.event_tracker.events:MARKS": "WARNINGS",
    "storystate_workers.agents.event_tracker.events:Mark": "WarningMinutes",
    "storystate_workers.agents.event_tracker.events:mark_of": "warning_for",
    "storystate_workers.agents.history_search.index": "storystate_workers.engine.history.index",
    "storystate_workers.agents.history_search.indexes": "storystate_workers.engine.history.indexes",
    "storystate_workers.agents.history_search.indexes:LONG_BUILD_MESSAGES": "SHORT_BUILD_MESSAGES",
    "storystate_workers.agents.history_search.indexes:LONG_BUILDS_AT_ONCE": "BUILDS_AT_ONCE",
    "storystate_workers.agents.history_search.query": "storystate_workers.engine.history.query",
    "storystate_workers.agents.history_search.searching": "storystate_workers.engine.history.searching",
    "storystate_workers.agents.history_search.searching:CLUSTER_CHARS": (
        "storystate_workers.engine.history.locating:CLUSTER_CHARS"
    ),
    "storystate_workers.agents.history_search.searching:search_branch": "storystate_workers.released:search_branch",
    "storystate_workers.agents.memory_store:MOST_SEARCH_WORDS": "storystate_workers.lookup.ranking:MOST_FRAGMENTS",
    "storystate_workers.agents.memory_store:matches": "storystate_workers.released:memory_matches",
    "storystate_workers.chores": "storystate_workers.background",
    "storystate_workers.chores.abandoned_drafts": "storystate_workers.background.abandoned_drafts",
    "storystate_workers.chores.abandoned_drafts:PAUSE_SECONDS": "storystate_workers.background.tending:LOOK_SECONDS",
    "storystate_workers.chores.due_runs": "storystate_workers.background.due_runs",
    "storystate_workers.chores.due_runs:LOOK_SECONDS": "storystate_workers.background.tending:LOOK_SECONDS",
    "storystate_workers.chores.erasure": "storystate_workers.background.erasure",
    "storystate_workers.chores.liveness": "storystate_workers.background.liveness",
    "storystate_workers.chores.memos": "storystate_workers.background.memos",
    "storystate_workers.chores.search_indexes": "storystate_workers.background.search_indexes",
    "storystate_workers.chores.snapshots": "storystate_workers.background.snapshots",
    "storystate_workers.chores.snapshots:LOG_AGAIN_SECONDS": "storystate.loops:LOG_AGAIN_SECONDS",
    "storystate_workers.custom.agent:CAUSE_CHARACTERS": "storystate_workers.custom.results:CAUSE_CHARACTERS",
    "storystate_workers.custom.agent:RESULT_LIMIT_FACTOR": "storystate_workers.custom.results:RESULT_LIMIT_FACTOR",
    "storystate_workers.custom.agent:TEXTS": "storystate_workers.engine.cache:TEXTS",
    "storystate_workers.custom.program:Program.functions": "storystate_workers.released:program_functions",
    "storystate_workers.custom.program:Program.invoke": "storystate_workers.released:invoke_program",
    "storystate_workers.engine.builtin:built_ins": "storystate_workers.agents:built_ins",
    "storystate_workers.engine.character:BYTES_BESIDE_FILES": "storystate_workers.work:BYTES_BESIDE_FILES",
    "storystate_workers.engine.character:CACHED_BYTES": "storystate_workers.work:CACHED_BYTES",
    "storystate_workers.engine.character:TOOL_NAME": "storystate_workers.characters.compiling:TOOL_NAME",
    "storystate_workers.engine.character:active_character": "storystate_workers.characters.compiling:active_character",
    "storystate_workers.engine.character:compile_character": (
        "storystate_workers.characters.compiling:compile_character"
    ),
    "storystate_workers.engine.character:load_character": "storystate_workers.work:load_character",
    "storystate_workers.engine.fields": "storystate_workers.engine.builtin",
    "storystate_workers.engine.model:complete": "storystate_workers.released:complete",
    "storystate_workers.engine.parents": "storystate_workers.replies.alignment",
    "storystate_workers.engine.parents:COMPARED_CHARACTERS": "storystate_workers.replies.matching:COMPARED_CHARACTERS",
    "storystate_workers.engine.parents:LIKELY_EDIT": "storystate_workers.replies.matching:LIKELY_EDIT",
    "storystate_workers.engine.parents:PIECE_LENGTH": "storystate_workers.replies.matching:PIECE_LENGTH",
    "storystate_workers.engine.parents:infer_parent": "storystate_workers.operations.released_chat:infer_parent",
    "storystate_workers.engine.results": "storystate_workers.engine.budget",
    "storystate_workers.engine.savepoint": "storystate_workers.engine.scene",
    "storystate_workers.engine.saving": "storystate_workers.characters.saving",
    "storystate_workers.engine.timing": "storystate_workers.engine.agent",
    "storystate_workers.engine.typed_store": "storystate_workers.engine.store",
    "storystate_workers.engine.work": "storystate_workers.work",
    "storystate_workers.files.calls:FileCalls": "storystate_workers.released:FileCalls",
    "storystate_workers.importing.macros:expand": "storystate.card_macros:as_plain_text",
    "storystate_workers.lookup.context_file": "storystate_workers.engine.context_file",
    "storystate_workers.lookup.patterns": "storystate_workers.engine.patterns",
    "storystate_workers.lookup.patterns:filter_jmespath": "storystate_workers.released:filter_jmespath",
    "storystate_workers.lookup.patterns:find_regex": "storystate_workers.released:find_regex",
    "storystate_workers.operations.chat:abandon": "storystate_workers.operations.released_chat:abandon",
    "storystate_workers.operations.chat:begin": "storystate_workers.operations.released_chat:begin",
    "storystate_workers.operations.chat:call_tools": "storystate_workers.operations.released_chat:call_tools",
    "storystate_workers.operations.chat:finish": "storystate_workers.operations.released_chat:finish",
    "storystate_workers.operations.chat:read_context": "storystate_workers.operations.released_chat:read_context",
    "storystate_workers.runs.protocol:AnsweredCall": "storystate_workers.released:AnsweredCall",
    "storystate_workers.sandboxes.slots": "storystate.fairness.slots",
    "storystate_workers.sandboxes.wire:HostCall": "storystate_workers.released:HostCall",
    "storystate_workers.sandboxes.wire:HostReply": "HostAnswer",
}


def resolve(target: str) -> Any:
    """The object that `module` or `module:name` stands for."""
    module, _, name = target.partition(":")
    return reduce(getattr, name.split(".") if name else (), import_module(module))


class AliasFinder:
    """An import hook. It leaves every module that the table does not name to Python's own finders."""

    def __init__(self, aliases: Mapping[str, str]) -> None:
        self._moves: dict[str, str] = {}
        self._rows: dict[str, dict[str, str]] = defaultdict(dict)
        for old, new in aliases.items():
            module, _, name = old.partition(":")
            if name:
                self._rows[module][name] = new
            else:
                self._moves[old] = new
                # A module is also an attribute of its package.
                package, _, name = old.rpartition(".")
                self._rows[package][name] = f"{old}:"

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in self._moves:
            return ModuleSpec(name, _Loader(lambda _: self._stand_in(name)))
        if name not in self._rows:
            return None
        spec = PathFinder.find_spec(name, path)
        # A folder that only its __pycache__ kept from being deleted is found too, but has no loader.
        if spec is None or spec.loader is None:
            return ModuleSpec(name, _Loader(lambda empty: self.apply(name, empty)), is_package=True)
        own = spec.loader

        def execute(module: ModuleType) -> None:
            module.__loader__ = spec.loader = own
            own.exec_module(module)
            self.apply(name, module)

        spec.loader = _Loader(execute, own)
        return spec

    def apply(self, path: str, module: ModuleType) -> None:
        """Carry out the rows of `path` on the module that serves it."""
        rows = self._rows.get(path, {})
        for old, new in rows.items():
            if old.isidentifier():
                vars(module).setdefault("__getattr__", _OldNames(module)).targets[old] = new
        # Parameters come last, since their rows may go through old members.
        for old in sorted((old for old in rows if not old.isidentifier()), key=lambda old: "(" in old):
            name, *members = old.partition("(")[0].split(".")
            change = partial(_change, module, [name, *members], old.partition("(")[2].removesuffix(")"), rows[old])
            if name in rows:
                module.__getattr__.waiting[name].append(change)  # type: ignore[attr-defined]
            else:
                change()

    def _stand_in(self, old: str) -> None:
        # An import gives whatever is in sys.modules once its loader has run.
        sys.modules[old] = module = import_module(self._moves[old])
        self.apply(old, module)


class _Loader(Loader):
    def __init__(self, execute: Callable[[ModuleType], None], own: object = None) -> None:
        self._execute = execute
        self._own = own

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self._execute(module)

    def __getattr__(self, name: str) -> Any:
        """`python -m` asks the file's own loader for its code."""
        return getattr(self._own, name)


class _OldNames:
    """A module's `__getattr__`. A target is imported only when it is asked for, so it may be in either package."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module
        self.targets: dict[str, str] = {}
        # The changes that wait for the first use of an old name.
        self.waiting: dict[str, list[Callable[[], None]]] = defaultdict(list)

    def __call__(self, name: str) -> Any:
        if name in self.targets:
            for change in self.waiting.pop(name, ()):
                change()
            new = self.targets[name]
            # A function's wrapper is left in the module, under the old name.
            return vars(self._module).get(name) or (resolve(new) if ":" in new else getattr(self._module, new))
        if name == "__all__":
            names = [old for old, new in self.targets.items() if not new.endswith(":")]
            return [*(own for own in vars(self._module) if not own.startswith("_")), *names]
        raise AttributeError(f"module {self._module.__name__!r} has no attribute {name!r}")


class OldMember:
    """Stands in a class for a member of another name, or for an adapter from another module."""

    def __init__(self, new: str) -> None:
        self.new = new

    def __get__(self, instance: object, owner: type) -> Any:
        if ":" not in self.new:
            return getattr(owner if instance is None else instance, self.new)
        adapter = resolve(self.new)
        return adapter.__get__(instance, owner) if hasattr(adapter, "__get__") else adapter

    def __set__(self, instance: object, value: object) -> None:
        if ":" in self.new:
            resolve(self.new).__set__(instance, value)
        else:
            setattr(instance, self.new, value)


def _change(module: ModuleType, path: list[str], parameter: str, new: str) -> None:
    owner = reduce(getattr, path[:-1], module)
    if parameter:
        _accept_keyword(owner, path[-1], parameter, new)
    else:
        setattr(owner, path[-1], OldMember(new))


def _accept_keyword(owner: Any, name: str, old: str, new: str) -> None:
    if isinstance(member := vars(owner).get(name), OldMember):
        name = member.new
    if isinstance(found := getattr(owner, name), type):
        owner, name = found, "__new__" if issubclass(found, tuple) else "__init__"
    found = vars(owner).get(name) or getattr(owner, name)
    function = getattr(found, "__func__", found)
    if not isinstance(function, FunctionType):
        raise TypeError(f"{owner.__name__}.{name} is not written in Python, so its old name needs an adapter.")

    @wraps(function)
    def accepting(*arguments: Any, **keywords: Any) -> Any:
        if old in keywords:
            keywords[new] = keywords.pop(old)
        return function(*arguments, **keywords)

    setattr(owner, name, accepting if found is function else type(found)(accepting))


_finder = AliasFinder(ALIASES)


def install(package: str) -> None:
    """Called by each top-level package, which is already being imported and so never reaches the hook."""
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.apply(package, sys.modules[package])
