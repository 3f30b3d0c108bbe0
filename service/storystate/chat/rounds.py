"""The rounds of one reply: the model is asked, its calls are run, and it is asked again."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

import msgspec
from msgspec import Raw

from storystate import pacing
from storystate.chat.transcript import Transcript
from storystate.contracts.chat import Briefing, CallOnDraft, DraftCall, Handover, ReplyToolsCalled
from storystate.contracts.jobs import Answer, Operation
from storystate.contracts.messages import KeptCall
from storystate.contracts.prompts import Window
from storystate.contracts.tracking import MadeCall, PassOrder, TrackingMode
from storystate.models.client import ChargedModels
from storystate.models.completion import Completion, Json, arguments_of, name_of
from storystate.models.failures import ModelProblem, Refusal
from storystate.prompts import Prompt

# In bytes. A prompt that can lose less is not sent again.
WORTH_CUTTING = 200
NO_TEXT = "The model called tools and then wrote nothing, twice. Nothing changed. Retry, or raise `max_tokens`."


class Outgrown(Exception):
    """The model's window is smaller than the briefing was made for, and nothing has been written yet."""

    def __init__(self, window: Window) -> None:
        self.window = window


@dataclass(kw_only=True)
class Rounds:
    attempt: str
    models: ChargedModels
    model: str
    briefing: Briefing
    prompt: Prompt
    transcript: Transcript
    # None for a request that is no part of the story, whose calls do not run.
    tracking: TrackingMode | None
    submit: Callable[[Operation], Awaitable[Answer]]
    # Waiting for the model happens inside it.
    stoppable: Callable[[], AbstractAsyncContextManager[None]]
    calls: list[KeptCall] = field(default_factory=list)
    # What the rounds have added to the prompt.
    _messages: list[Json] = field(default_factory=list)
    _applied: list[str] = field(default_factory=list)

    async def play(self, most_rounds: int) -> tuple[list[Json], list[Handover]]:
        """Until the model calls nothing, or tools of the client's. Gives those calls, and what is then to be kept."""
        prompt, has_called = self.prompt, bool(self.tracking and self.prompt.handovers)
        for number in range(1, most_rounds + 2):
            with_tools = number <= most_rounds
            completion = await self._ask(with_tools=with_tools)
            if not (completion.tool_calls and with_tools and self.tracking) or completion.is_cut_off:
                break
            has_called, theirs = True, [call for call in completion.tool_calls if self._is_clients(call)]
            if not prompt.offers_agent_tools:
                # The pass finds what changed, and must not find it done.
                completion.message["tool_calls"] = theirs
                if not theirs:
                    break
            ours = [call for call in completion.tool_calls if not self._is_clients(call)]
            self._messages += [completion.message_to_send_back, *await self._call(ours, number)]
            if theirs:
                kept = [Raw(msgspec.json.encode(message)) for message in self._messages]
                return theirs, [*prompt.handovers, Handover([call["id"] for call in theirs], kept, self.briefing.notes)]
            await self.models.check_quota()
        if has_called and not self.transcript.text.strip():
            await self.models.check_quota()
            await self._ask(with_tools=False)
            if not self.transcript.text.strip():
                raise ModelProblem(502, "empty_reply", NO_TEXT)
        return [], []

    def pass_order(self) -> PassOrder | None:
        if self.tracking not in ("after", "both") or self.briefing.reply is not None:
            return None
        earlier = [msgspec.json.decode(message) for each in self.prompt.handovers for message in each.messages]
        made = [MadeCall(name_of(call), arguments_of(call)) for each in earlier for call in each.get("tool_calls", ())]
        made += [MadeCall(call.name, call.arguments) for call in self.calls if call.ok]
        tracked = len(self.briefing.begun) if self.briefing.news.dropped else 0
        return PassOrder(self.model, made, is_resumed=bool(earlier), tracked=tracked, window=self.prompt.window.tokens)

    async def _ask(self, *, with_tools: bool) -> Completion:
        prompt, transcript = self.prompt, self.transcript
        request = await pacing.aside(prompt.weight, prompt.request, self.model, self._messages, with_tools=with_tools)
        text_calls = prompt.agent_tools.keys() if self.tracking else frozenset()
        written = transcript.text
        try:
            async with self.stoppable():
                completion = await self.models.complete(
                    request, transcript.forward, retry=not transcript.has_output, text_calls=text_calls
                )
        except Refusal as refusal:
            if transcript.text != written or not self._give_in(refusal):
                raise
            return await self._ask(with_tools=with_tools)
        transcript.end_round(completion)
        await self.models.calibrate(self.model, prompt.window, prompt.size, completion)
        return completion

    def _give_in(self, refusal: Refusal) -> bool:
        """Changes what the model has refused, if that can be done."""
        prompt, is_first = self.prompt, not (self._messages or self.transcript.text)
        if refusal.code == "context_length_exceeded":
            window = self.models.narrow(prompt.window, refusal, prompt.size, prompt.least_size)
            if prompt.size - prompt.least_size < WORTH_CUTTING or not prompt.could_fit(window):
                return False
            if is_first:
                raise Outgrown(window)
            prompt.window = window
            return True
        if not ("tools" in refusal.causes and is_first and prompt.offers_agent_tools):
            return False
        if self.tracking == "tools":
            refusal.detail += " For a model without tools, use the tracking mode `auto` or `after`."
            return False
        self.tracking, prompt.offers_agent_tools = "after", False
        return True

    async def _call(self, calls: list[Json], round_number: int) -> list[Json]:
        if not calls:
            return []
        batch, briefing = [DraftCall(call["id"], name_of(call), arguments_of(call)) for call in calls], self.briefing
        self.transcript.note("tool_calls", round_number, calls=batch)
        answer = await self.submit(CallOnDraft(briefing.draft, self.attempt, batch, self._applied, briefing.unrecorded))
        called = answer.decode(ReplyToolsCalled)
        self.transcript.note("tool_results", round_number, results=called.results, toasts=called.toasts)
        self._applied, offset = called.applied, len(briefing.begun) + len(self.transcript.text)
        self.calls += [
            KeptCall(offset, call.name, call.arguments, result.ok, result.ms, result.content)
            for call, result in zip(batch, called.results, strict=True)
        ]
        return [{"role": "tool", "tool_call_id": result.id, "content": result.content} for result in called.results]

    def _is_clients(self, call: Json) -> bool:
        return bool(call["type"] != "function" or name_of(call) in self.prompt.client_tools)
