"""One attempt at a reply: open a draft, loop over the model and its tools, then complete the draft or discard it."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Self

import msgspec
from msgspec import Raw, Struct

from storystate.chat.transcript import Transcript, closing_chunks, opening_chunks
from storystate.contracts.chat import (
    Briefing,
    CallOnDraft,
    ChatRequest,
    CompleteDraft,
    DiscardDraft,
    DraftCall,
    Handover,
    OpenDraft,
    Place,
    ReadBriefing,
    ReplyToolsCalled,
)
from storystate.contracts.jobs import Answer, Caller, Operation
from storystate.contracts.messages import KeptCall
from storystate.contracts.tracking import MadeCall, PassOrder, TrackingMode
from storystate.dispatch.dispatcher import Dispatcher
from storystate.errors import Problem, Unavailable
from storystate.models.client import Models, TenantModels
from storystate.models.completion import Completion, Json, arguments_of, name_of
from storystate.models.failures import ModelProblem, Refusal
from storystate.prompts import History, Prompt, reply_said
from storystate.storage.keys import Namespace
from storystate.storage.queue.kept_answers import HOLD_MS, KeptAnswer
from storystate.storage.redis.database import Database
from storystate.storage.tenancy.tenants import Tenant

POLL_SECONDS = 0.1
# A draft outlives the time that its reply may take by this factor, which leaves room for the last job.
LEASE_FACTOR = 1.5
NO_TEXT = "The model called tools and then wrote nothing, twice. Nothing changed. Retry, or raise `max_tokens`."
# How long an ending process waits for its stopped replies to be recorded.
CLOSING_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class Ask:
    tenant: Tenant
    caller: Caller
    conversation: str
    request: ChatRequest
    body: bytes
    turn: str | None
    parent: str | None
    idempotency_key: str | None
    show_activity: bool
    tracking: TrackingMode | None = None

    @property
    def records(self) -> bool:
        return self.request.tool_choice != "none"

    @property
    def fingerprint(self) -> str:
        headers = msgspec.json.encode(["chat", self.turn, self.parent, self.show_activity])
        return blake2b(headers + self.body, digest_size=16).hexdigest()


class _Kept(Struct):
    place: Place
    answer: Json


class Stopped(Unavailable):
    """The client has gone, or the process is ending."""


class Attempt:
    def __init__(self, ask: Ask, models: Models, dispatcher: Dispatcher) -> None:
        self.place: Place | None = None
        # The chunks of a streamed reply, and then None.
        self.chunks = asyncio.Queue[Json | None]()
        self._ask = ask
        self._id = secrets.token_hex(8)
        self._settings = models.settings
        self._database = models.database
        self._dispatcher = dispatcher
        self._models = TenantModels(models, ask.tenant)
        self._model = self._models.choose(ask.request.model)
        self._history = History(ask.request.messages)
        send = self.chunks.put_nowait if ask.request.stream else None
        self._transcript = Transcript(f"chatcmpl-{self._id}", self._model, send, show_activity=ask.show_activity)
        self._calls: list[KeptCall] = []
        self._applied: list[str] = []
        self._prompt: Prompt | None = None
        self._tracking: TrackingMode = "tools"
        self._stopped = False
        self._deadline = time.monotonic() + self._settings.chat_timeout
        self._waiting: asyncio.Timeout | None = None

    async def run(self) -> Json:
        try:
            if self._ask.idempotency_key is None or not self._ask.records:
                return self._close(await self._reply())
            return await self._reply_once(self._ask.idempotency_key)
        finally:
            self.chunks.put_nowait(None)

    def stop(self) -> None:
        """Only waiting for the model is cut short. A job always runs to its end, so what it did is known."""
        self._stopped = True
        if self._waiting is not None and not self._waiting.expired():
            self._waiting.reschedule(0)

    async def _reply_once(self, idempotency_key: str) -> Json:
        conversation = Namespace(self._ask.caller.namespace).conversation(self._ask.conversation)
        kept, fingerprint = KeptAnswer(self._database, conversation, idempotency_key, self._id), self._ask.fingerprint
        async with self._stoppable():
            while (stored := await kept.claim(fingerprint)) == b"":  # noqa: ASYNC110 (another process writes it)
                await asyncio.sleep(POLL_SECONDS)
        if stored is not None:
            first = msgspec.json.decode(stored, type=_Kept)
            self.place = first.place
            return self._close(first.answer, is_repeat=True)
        renewing = asyncio.create_task(_renew(kept))
        try:
            return self._close(await self._reply())
        except Exception:
            await kept.release()
            raise
        finally:
            renewing.cancel()

    async def _reply(self) -> Json:
        ask, history, seconds = self._ask, self._history.end(), self._settings.chat_timeout
        self._deadline = time.monotonic() + seconds
        # Both in one round trip.
        await asyncio.gather(self._models.check_quota(), self._models.traits(self._model))
        if not ask.records:
            return (await self._converse(await self._open(ReadBriefing(ask.turn, ask.parent, history))))[0]
        opening = OpenDraft(self._id, ask.turn or self._id, ask.parent, history, seconds * LEASE_FACTOR)
        briefing = await self._open(opening)
        try:
            return await self._write(briefing)
        except Exception:
            # If this fails too, the draft's lease runs out.
            with suppress(Problem):
                await self._submit(DiscardDraft(briefing.draft, self._id))
            raise

    async def _open(self, operation: Operation) -> Briefing:
        briefing = (await self._submit(operation)).decode(Briefing)
        self.place = briefing.place
        return briefing

    async def _write(self, briefing: Briefing) -> Json:
        try:
            (answer, handovers), interrupted = await self._converse(briefing), False
        except Stopped:
            if not (self._ask.request.stream and self._transcript.text.strip()):
                raise
            answer, handovers, interrupted = self._transcript.answer([], is_cut_short=True), [], True
        key, news = self._ask.idempotency_key, briefing.news
        await self._submit(
            CompleteDraft(
                draft=briefing.draft,
                attempt=self._id,
                turn=briefing.place.turn,
                interrupted=interrupted,
                news=news,
                said=self._history.said(each for each in (*news.heard, *news.reworded.values()) if type(each) is int),
                reply=reply_said(self._transcript.text, answer["choices"][0]["message"].get("tool_calls", ())),
                # A reply that was stopped may not have come to tell what its calls did.
                calls=self._calls if self._ask.show_activity or interrupted else [],
                handovers=msgspec.json.encode(handovers) if handovers else None,
                kept=None if key is None else (key, msgspec.json.encode(_Kept(briefing.place, answer))),
                track=None if handovers else self._pass_order(),
                after_handover=bool(self._prompt and self._prompt.handovers),
            )
        )
        return answer

    async def _converse(self, briefing: Briefing) -> tuple[Json, list[Handover]]:
        """The tool loop. It ends when the model calls nothing, or calls a tool of the client's."""
        transcript, rounds = self._transcript, list[Json]()
        prompt = self._prompt = Prompt(self._ask.request, self._ask.body, briefing)
        has_called = self._ask.records and bool(prompt.handovers)
        await self._choose_tracking(briefing, prompt)
        for number in range(1, self._settings.chat_rounds + 2):
            with_tools = number <= self._settings.chat_rounds
            completion = await self._round(prompt, rounds, with_tools=with_tools)
            if not (completion.tool_calls and with_tools and self._ask.records) or completion.is_cut_off:
                break
            has_called, theirs = True, [call for call in completion.tool_calls if _is_clients(call, prompt)]
            if not prompt.offers_agent_tools:
                # The pass finds what changed, and must not find it done.
                completion.message["tool_calls"] = theirs
                if not theirs:
                    break
            ours = [call for call in completion.tool_calls if not _is_clients(call, prompt)]
            rounds += [completion.message_to_send_back, *await self._call_tools(briefing, ours, number)]
            if theirs:
                handover = Handover([call["id"] for call in theirs], [Raw(msgspec.json.encode(m)) for m in rounds])
                return transcript.answer(theirs), [*prompt.handovers, handover]
            await self._models.check_quota()
        if has_called and not transcript.text.strip():
            await self._models.check_quota()
            await self._round(prompt, rounds, with_tools=False)
            if not transcript.text.strip():
                raise ModelProblem(502, "empty_reply", NO_TEXT)
        return transcript.answer([]), []

    async def _choose_tracking(self, briefing: Briefing, prompt: Prompt) -> None:
        if not (self._ask.records and briefing.tools):
            return
        mode = self._tracking = self._ask.tracking or briefing.tracking or self._models.provider.tracking or "auto"
        if mode in ("auto", "both"):
            async with self._stoppable():
                if "tools" in (await self._models.listed_traits(self._model)).refuses:
                    self._tracking = "after"
        prompt.offers_agent_tools = self._tracking != "after"

    async def _round(self, prompt: Prompt, rounds: list[Json], *, with_tools: bool) -> Completion:
        transcript, request = self._transcript, prompt.request(self._model, rounds, with_tools=with_tools)
        text_calls = prompt.agent_tools.keys() if self._ask.records else frozenset()
        try:
            async with self._stoppable():
                completion = await self._models.complete(
                    request, transcript.forward, retry=not transcript.has_output, text_calls=text_calls
                )
        except Refusal as refusal:
            if "tools" not in refusal.causes or rounds or transcript.text or not prompt.offers_agent_tools:
                raise
            if self._tracking == "tools":
                refusal.detail += " For a model without tools, use the tracking mode `auto` or `after`."
                raise
            self._tracking, prompt.offers_agent_tools = "after", False
            return await self._round(prompt, rounds, with_tools=with_tools)
        transcript.end_round(completion)
        return completion

    async def _call_tools(self, briefing: Briefing, calls: list[Json], round_number: int) -> list[Json]:
        if not calls:
            return []
        batch = [DraftCall(call["id"], name_of(call), arguments_of(call)) for call in calls]
        self._transcript.note("tool_calls", round_number, calls=batch)
        answer = await self._submit(CallOnDraft(briefing.draft, self._id, batch, self._applied))
        called = answer.decode(ReplyToolsCalled)
        self._transcript.note("tool_results", round_number, results=called.results, toasts=called.toasts)
        self._applied, offset = called.applied, len(self._transcript.text)
        self._calls += [
            KeptCall(offset, call.name, call.arguments, result.ok, result.ms, result.content)
            for call, result in zip(batch, called.results, strict=True)
        ]
        return [{"role": "tool", "tool_call_id": result.id, "content": result.content} for result in called.results]

    def _pass_order(self) -> PassOrder | None:
        if self._tracking not in ("after", "both") or self._prompt is None:
            return None
        earlier = [msgspec.json.decode(message) for each in self._prompt.handovers for message in each.messages]
        made = [MadeCall(name_of(call), arguments_of(call)) for each in earlier for call in each.get("tool_calls", ())]
        made += [MadeCall(call.name, call.arguments) for call in self._calls if call.ok]
        return PassOrder(self._model, made, is_resumed=bool(earlier))

    def _close(self, answer: Json, *, is_repeat: bool = False) -> Json:
        request = self._ask.request
        if request.stream:
            with_usage = bool(request.stream_options and request.stream_options.include_usage)
            closing = closing_chunks(answer, has_role=is_repeat or self._transcript.has_output, with_usage=with_usage)
            for chunk in (*(opening_chunks(answer) if is_repeat else ()), *closing):
                self.chunks.put_nowait(chunk)
        return answer

    async def _submit(self, operation: Operation) -> Answer:
        return (await self._dispatcher.to_conversation(self._ask.caller, self._ask.conversation, operation)).checked()

    @asynccontextmanager
    async def _stoppable(self) -> AsyncIterator[None]:
        seconds = self._settings.chat_timeout
        try:
            if self._stopped:
                raise TimeoutError
            async with asyncio.timeout(self._deadline - time.monotonic()) as self._waiting:
                yield
        except TimeoutError:
            if self._stopped:
                raise Stopped("The reply was stopped before it was written. Retry.") from None
            raise ModelProblem(504, "timeout", f"The reply took more than {seconds:g} s. Retry.") from None
        finally:
            self._waiting = None


def _is_clients(call: Json, prompt: Prompt) -> bool:
    return bool(call["type"] != "function" or name_of(call) in prompt.client_tools)


async def _renew(kept: KeptAnswer) -> None:
    while True:
        await asyncio.sleep(HOLD_MS / 4000)
        await kept.renew()


class Attempts:
    """The replies that one API process is writing. Each has a task of its own, since it may outlive its request."""

    def __init__(self, models: Models) -> None:
        self.models = models
        self._running: dict[asyncio.Task[Json], Attempt] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, database: Database) -> AsyncIterator[Self]:
        async with Models.open(database) as models:
            attempts = cls(models)
            yield attempts
            for attempt in attempts._running.values():
                attempt.stop()
            if attempts._running:
                await asyncio.wait(list(attempts._running), timeout=CLOSING_SECONDS)

    def start(self, attempt: Attempt, until: Callable[[], Coroutine[Any, Any, None]] | None) -> asyncio.Task[Json]:
        """The attempt is stopped when `until` returns."""
        task = asyncio.create_task(attempt.run())
        self._running[task] = attempt
        task.add_done_callback(self._forget)
        if until is not None:
            watching = asyncio.create_task(until())
            watching.add_done_callback(lambda _: attempt.stop())
            task.add_done_callback(lambda _: watching.cancel())
        return task

    def _forget(self, task: asyncio.Task[Json]) -> None:
        del self._running[task]
        if not task.cancelled():
            # A failure is for the client to hear of, and it may have gone.
            task.exception()
