"""One attempt at a reply: open a draft, play the rounds, then complete the draft or discard it."""

import asyncio
import secrets
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from storystate import pacing
from storystate.chat.admission import Admission
from storystate.chat.ask import Ask
from storystate.chat.outbox import Outbox
from storystate.chat.patience import Patience
from storystate.chat.rounds import Outgrown, Rounds
from storystate.chat.screening import Flagged, Screen
from storystate.chat.transcript import Transcript, closing_chunks, opening_chunks
from storystate.contracts.chat import (
    Briefing,
    CompleteDraft,
    DiscardDraft,
    Handover,
    HearReply,
    OpenDraft,
    Place,
    PreviewDraft,
    ReadBriefing,
    ReplyOptions,
)
from storystate.contracts.jobs import Answer, Operation
from storystate.contracts.prompts import PromptView
from storystate.contracts.tracking import TrackingMode
from storystate.dispatch.dispatcher import Dispatcher
from storystate.errors import Invalid, Problem, Unavailable
from storystate.history import History, reply_said
from storystate.models.client import Models, TenantModels
from storystate.models.completion import Json, add_usage
from storystate.models.moderation import Moderator
from storystate.prompts import Prompt, weight_of
from storystate.storage.keys import Namespace
from storystate.storage.queue.kept_answers import KeptAnswer

POLL_SECONDS = 0.1
# A draft outlives the time that its reply may take by this factor, which leaves room for the last job.
LEASE_FACTOR = 1.5


class _Kept(Struct):
    place: Place
    answer: Json


class Stopped(Unavailable):
    """The client has gone, or the process is ending."""


class Attempt:
    def __init__(self, ask: Ask, models: Models, dispatcher: Dispatcher) -> None:
        self.place: Place | None = None
        self.chunks = Outbox()
        self._ask = ask
        self._id = secrets.token_hex(8)
        self._settings = models.settings
        self._database = models.database
        self._dispatcher = dispatcher
        self._models = TenantModels(models, ask.tenant)
        self._model = self._models.choose(ask.request.model)
        self._admission = Admission(models.database, ask.caller, ask.limited_user, self._id)
        self._history = History(ask.request.messages)
        moderator = Moderator(models, ask.tenant.moderation) if ask.tenant.moderation else None
        self._patience = Patience(self._settings.chat_timeout)
        self._screen = Screen(moderator, self.chunks.put_nowait, self._patience.interrupt)
        send = self._screen.take if ask.request.stream else None
        self._transcript = Transcript(f"chatcmpl-{self._id}", self._model, send, show_activity=ask.show_activity)

    async def run(self) -> Json:
        try:
            if self._ask.idempotency_key is None or not self._ask.records:
                return self._close(await self._reply())
            return await self._reply_once(self._ask.idempotency_key)
        except Flagged:
            self._transcript.has_output = self._screen.has_sent
            return self._close(self._transcript.filtered())
        finally:
            self._screen.close()
            self.chunks.close()

    async def preview(self) -> PromptView:
        """What `run` would ask the model first."""
        rounds = await self._rounds(await self._open(replace(await self._options(), explain=True)))
        prompt, traits = rounds.prompt, await self._models.traits(self._model)
        fields = await pacing.aside(prompt.weight, prompt.request, self._model, [], with_tools=True)
        request = self._models.as_sent(fields, traits)
        return PromptView(
            request, await pacing.aside(prompt.weight, prompt.pieces), prompt.window.tokens, rounds.briefing.reply
        )

    def stop(self) -> None:
        """Only waiting for the model is cut short. A job always runs to its end, so what it did is known."""
        self._patience.interrupt(Stopped("The reply was stopped before it was written. Retry."))

    async def _reply_once(self, idempotency_key: str) -> Json:
        conversation = Namespace(self._ask.caller.namespace).conversation(self._ask.conversation)
        kept, fingerprint = KeptAnswer(self._database, conversation, idempotency_key, self._id), self._ask.fingerprint
        most_bytes = self._ask.caller.later_limits.kept_bytes
        async with self._patience.waiting():
            # It is empty while another attempt writes it.
            while (stored := await kept.claim(fingerprint, most_bytes)) == b"":  # noqa: ASYNC110
                await asyncio.sleep(POLL_SECONDS)
        if stored is not None:
            first = msgspec.json.decode(stored, type=_Kept)
            self.place = first.place
            return self._close(first.answer, is_repeat=True)
        async with kept.held():
            answer = await self._reply()
            kept.note_size(len(msgspec.json.encode(answer)))
            return self._close(answer)

    async def _reply(self) -> Json:
        ask, seconds, answer = self._ask, self._settings.chat_timeout, None
        self._patience.renew()
        try:
            async with self._patience.waiting():
                # All in one round trip.
                admitted = self._admission.begin(len(ask.body), ask.request.answer_tokens, seconds)
                await asyncio.gather(admitted, self._models.traits(self._model))
                # Only now, since for a model that is not known this asks the provider, and stores what it says.
                options = await self._options()
                await self._screen.check_messages(self._history.last_of_the_user())
            answer = await self._reply_within_window(options)
            return answer
        finally:
            await self._admission.end(self._model, has_replied=answer is not None)

    async def _reply_within_window(self, options: ReplyOptions) -> Json:
        while True:
            try:
                return await self._reply_with(options)
            except Outgrown as outgrown:
                # What is summed up and recalled depends on what fits, so the reply begins again.
                options = replace(options, window=outgrown.window, most_tokens=outgrown.window.tokens)

    async def _options(self) -> ReplyOptions:
        window = await self._models.window(self._model, self._ask.request.answer_tokens)
        traits, size = await self._models.traits(self._model), self._ask.tools_size
        usual = "after" if "tools" in traits.refuses else self._models.provider.tracking
        options = replace(self._ask.options, is_moderated=self._ask.tenant.moderation is not None)
        return replace(options, usual_tracking=usual, window=window, most_tokens=traits.most, tools_size=size)

    async def _reply_with(self, options: ReplyOptions) -> Json:
        briefing = await self._open(options)
        try:
            news = (*briefing.news.heard, *briefing.news.reworded.values())
            await self._screen.check_messages(self._history.users_among(news))
            rounds = await self._rounds(briefing)
            if self._ask.records:
                return await self._write(rounds)
            await rounds.play(self._settings.chat_rounds)
            await self._screen.check_reply(answer := self._transcript.answer([]))
            return answer
        except Exception:
            # If this fails too, the draft's lease runs out.
            with suppress(Problem):
                if self._ask.records:
                    await self._submit(DiscardDraft(briefing.draft, self._id))
            raise

    async def _open(self, options: ReplyOptions) -> Briefing:
        ask, history, seconds = self._ask, self._history.end(), self._settings.chat_timeout * LEASE_FACTOR
        operation: Operation = ReadBriefing(ask.turn, ask.parent, history, options)
        if ask.records:
            kind = PreviewDraft if options.explain else OpenDraft
            operation = kind(self._id, ask.turn or self._id, ask.parent, history, seconds, options)
        briefing = (await self._submit(operation)).decode(Briefing)
        self.place, self._transcript.name, self._screen.begun = briefing.place, briefing.name, briefing.begun
        return briefing

    async def _rounds(self, briefing: Briefing) -> Rounds:
        ask, tracking = self._ask, None
        if not (ask.request.messages or briefing.earlier):
            raise Invalid("`messages` is empty. Send the user's message.")
        weight = weight_of(ask.request, ask.body)
        prompt = await pacing.aside(weight, Prompt, ask.request, ask.body, briefing, history=self._history)
        if ask.records:
            tracking = await self._tracking(briefing)
            prompt.offers_agent_tools = tracking != "after"
        assert briefing.payer is not None
        return Rounds(
            attempt=self._id,
            models=self._models.charging(self._admission.meter(briefing.payer, self._transcript.usage)),
            model=self._model,
            briefing=briefing,
            prompt=prompt,
            transcript=self._transcript,
            tracking=tracking,
            submit=self._submit,
            stoppable=self._patience.waiting,
        )

    async def _tracking(self, briefing: Briefing) -> TrackingMode:
        if not briefing.tools:
            return "tools"
        mode = self._ask.options.tracking or briefing.tracking or self._models.provider.tracking or "auto"
        if mode in ("auto", "both"):
            async with self._patience.waiting():
                if "tools" in (await self._models.listed_traits(self._model)).refuses:
                    return "after"
        return mode

    async def _write(self, rounds: Rounds) -> Json:
        briefing, transcript, key = rounds.briefing, self._transcript, self._ask.idempotency_key
        theirs, handovers, interrupted = list[Json](), list[Handover](), False
        transcript.is_held = briefing.rewrites
        try:
            if briefing.reply is None:
                theirs, handovers = await rounds.play(self._settings.chat_rounds)
            else:
                transcript.forward({"choices": [{"delta": {"content": briefing.reply}}]})
        except Stopped:
            if not (transcript.has_output and transcript.text.strip()):
                raise
            interrupted = True
        if (briefing.rewrites if handovers else briefing.hears_reply) and transcript.text.strip():
            await self._hear(rounds, is_whole=not handovers)
        answer, news = transcript.answer(theirs, is_cut_short=interrupted), briefing.news
        await self._screen.check_reply(answer)
        await self._submit(
            CompleteDraft(
                draft=briefing.draft,
                attempt=self._id,
                turn=briefing.place.turn,
                interrupted=interrupted,
                news=news,
                said=self._history.said(each for each in (*news.heard, *news.reworded.values()) if type(each) is int),
                reply=reply_said(_continued(briefing.begun, transcript.text), theirs, briefing.name),
                # A reply that was stopped may not have come to tell what its calls did.
                calls=rounds.calls if self._ask.show_activity or interrupted else [],
                handovers=msgspec.json.encode(handovers) if handovers else None,
                kept=None if key is None else (key, msgspec.json.encode(_Kept(briefing.place, answer))),
                track=None if handovers else rounds.pass_order(),
                after_handover=bool(rounds.prompt.handovers),
                model=self._model,
                context_tokens=self._ask.options.context_tokens,
                cut_short=not interrupted and answer["choices"][0]["finish_reason"] == "length",
            )
        )
        return answer

    async def _hear(self, rounds: Rounds, *, is_whole: bool) -> None:
        briefing, text = rounds.briefing, self._transcript.text
        if not briefing.rewrites:
            # What a hook does with the text, such as a toast, may be seen at once.
            await self._screen.check_reply(self._transcript.answer([]))
        answer = await self._submit(HearReply(briefing.draft, self._id, text, briefing.unrecorded, is_whole))
        if (heard := answer.decode(str)) != text:
            self._transcript.rewrite(heard)
            for call in rounds.calls:
                call.offset = 0

    def _close(self, answer: Json, *, is_repeat: bool = False) -> Json:
        request = self._ask.request
        if request.stream:
            with_usage = bool(request.stream_options and request.stream_options.include_usage)
            closing = closing_chunks(answer, has_role=is_repeat or self._transcript.has_output, with_usage=with_usage)
            for chunk in (*(opening_chunks(answer) if is_repeat else ()), *closing):
                self.chunks.put_nowait(chunk)
        return answer

    async def _submit(self, operation: Operation) -> Answer:
        # Any other job may lead to a request to a model, or to an answer that is given without this attempt.
        if not (isinstance(operation, CompleteDraft) and operation.track is None and operation.kept is None):
            await self._admission.settle()
        answer = await self._dispatcher.to_conversation(self._ask.caller, self._ask.conversation, operation)
        add_usage(self._transcript.usage, answer.usage or {})
        return answer.checked()


def _continued(begun: str, text: str) -> str:
    """A model that cannot go on inside its own message begins the next sentence without a space."""
    needs_space = begun.endswith((".", "!", "?", "*", '"', "”")) and text[:1].isalpha()
    return f"{begun} {text}" if needs_space else begun + text
