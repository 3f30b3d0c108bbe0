import asyncio
import time
from collections.abc import Iterator, Set
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from storystate.contracts.characters import CONFIG_FILE, Diagnostic
from storystate.models.completion import Completion, Json, add_usage, arguments_of, name_of
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.engine.agent import Context, ms_since
from storystate_workers.engine.builtin import BuiltIn, tool
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.options import option

MAX_ROUNDS = 16
MAX_DEPTH = 3
# For one call from outside, with all the sub-agents that it leads to.
MAX_MODEL_REQUESTS = 32


class Brief(Struct, rename="camel"):
    prompt: Annotated[
        str, Meta(min_length=1), option("Its instructions", "It sees neither the card nor the chat.", holds="prose")
    ]
    description: str | None = None
    tools: Annotated[list[str], option("Tools that it may call", holds="tools")] = []
    model: Annotated[str | None, option("Model", unset="The provider's")] = None
    max_rounds: Annotated[int, Meta(ge=1, le=MAX_ROUNDS), option("Most rounds of tool calls")] = 4


@dataclass
class _Delegation:
    """One call from outside."""

    # The sub-agents that are at work, outermost first.
    chain: list[str] = field(default_factory=list)
    requests: int = 0


@dataclass
class _Cost:
    rounds: int = 0
    usage: Json = field(default_factory=dict)


_delegation: ContextVar[_Delegation | None] = ContextVar("delegation", default=None)


class SubAgent(BuiltIn):
    """A tool that hands a task to a second model, which has a prompt of its own and only the tools granted to it."""

    name = "studio.sub-agent"
    options_type = Brief
    composable = True
    may_be_slow = True
    guidance = "Hand a task to a helper's tool when it is that helper's job, and say all that it needs to know."

    def __init__(self, entry: AgentEntry, files: CharacterFiles) -> None:
        super().__init__(entry, files)
        try:
            self._brief = msgspec.convert(entry.config, Brief)
            self.granted = set(self._brief.tools) - {entry.derived_name}
        except msgspec.ValidationError as error:
            self.note_fault("error", f"The sub-agent {self.id!r} is wrong: {error}.")

    def check_grants(self, tools: Set[str]) -> list[Diagnostic]:
        if self._faults:
            return []
        known = tools - {self.entry.derived_name}
        return [
            Diagnostic(
                CONFIG_FILE,
                None,
                "warning",
                f"The sub-agent {self.id!r} is granted {name!r}, which is not the tool of another agent. "
                f"The tools are: {', '.join(sorted(known)) or 'none'}.",
            )
            for name in self._brief.tools
            if name not in known
        ]

    @tool
    async def delegate(
        self,
        context: Context[Any],
        input: Annotated[  # noqa: A002
            str, Meta(min_length=1, description="The task, with all that is needed for it: the chat is not passed on.")
        ],
    ) -> str:
        """Hand a task to a helper, and get its answer."""
        started, cost, seconds = time.perf_counter(), _Cost(), context.limits.call_seconds
        result, ok = "The call was stopped.", False
        try:
            with self._joined() as delegation:
                async with asyncio.timeout(seconds):
                    result, ok = await self._converse(context, input, delegation, cost), True
            return result
        except TimeoutError:
            result = f"The helper took more than {seconds:g} s (limit call_seconds), and nothing changed."
            raise AgentError(result) from None
        except AgentError as error:
            result = error.detail
            raise
        finally:
            summary = {"input": input, "model": self._brief.model, "rounds": cost.rounds, "usage": cost.usage}
            context.log("callModel", self.entry.derived_name, summary, result, ms_since(started), ok=ok)

    @contextmanager
    def _joined(self) -> Iterator[_Delegation]:
        delegation = _delegation.get() or _Delegation()
        if self.id in delegation.chain:
            raise AgentError("This helper is already at work on the task that led here. Do without it.")
        if len(delegation.chain) >= MAX_DEPTH:
            raise AgentError(f"Helpers may be nested only {MAX_DEPTH} deep. Do without this one.")
        delegation.chain.append(self.id)
        token = _delegation.set(delegation)
        try:
            yield delegation
        finally:
            _delegation.reset(token)
            delegation.chain.pop()

    async def _converse(self, context: Context[Any], task: str, delegation: _Delegation, cost: _Cost) -> str:
        brief, offered = self._brief, context.tools.definitions
        messages: list[Json] = [{"role": "system", "content": brief.prompt}, {"role": "user", "content": task}]
        while True:
            request: Json = {"model": brief.model, "messages": messages}
            may_call = bool(offered) and cost.rounds < brief.max_rounds
            if offered:
                # Some providers refuse the results of calls in a request that has no tools.
                request |= {"tools": offered} if may_call else {"tools": offered, "tool_choice": "none"}
            completion = await self._round(context, request, delegation, cost)
            if completion.is_cut_off or not completion.tool_calls or not may_call:
                if not completion.text.strip():
                    cause = "was cut off" if completion.is_cut_off else "gave no answer"
                    raise AgentError(f"The helper {cause}, and nothing changed. Give it a smaller task.")
                return completion.text
            if len(completion.tool_calls) > (limit := context.limits.batch_calls):
                raise AgentError(f"The helper made more than {limit:,} calls at once (limit batch_calls).")
            messages.append(completion.message_to_send_back)
            for call in completion.tool_calls:
                result = await self._call(context, call)
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            context.tools.end_round()

    async def _round(self, context: Context[Any], request: Json, delegation: _Delegation, cost: _Cost) -> Completion:
        if delegation.requests >= MAX_MODEL_REQUESTS:
            raise AgentError(f"The helpers asked the model {MAX_MODEL_REQUESTS} times, and nothing changed.")
        delegation.requests += 1
        started = time.perf_counter()
        completion = await context.model.ask(request)
        cost.rounds += 1
        add_usage(cost.usage, completion.usage)
        details = {"round": cost.rounds, "calls": list(map(name_of, completion.tool_calls)), "usage": completion.usage}
        context.log("round", self.entry.derived_name, details, completion.text, ms_since(started))
        return completion

    async def _call(self, context: Context[Any], call: Json) -> str:
        name, arguments = name_of(call), arguments_of(call)
        _, ok, result, ms = await context.tools.call(name, arguments)
        context.log("grantedTool", name[:100], arguments, result, ms, ok=ok)
        return result
