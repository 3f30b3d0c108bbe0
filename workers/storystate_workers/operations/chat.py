"""The jobs that a chat reply is made of. The API asks the model between them."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import dropwhile

from storystate.contracts.chat import (
    CallOnDraft,
    CompleteDraft,
    DiscardDraft,
    HearReply,
    News,
    OpenDraft,
    Place,
    PreviewDraft,
    ReadBriefing,
    ReplyToolResult,
    ReplyToolsCalled,
    Said,
)
from storystate.contracts.jobs import Answer
from storystate.contracts.messages import KeptCall
from storystate.storage.queue.kept_answers import KeptAnswer
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state import drafts
from storystate.storage.state.branching import discard_turn
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages, added_by
from storystate.storage.state.turns import Lease
from storystate_workers.engine import inner_calls
from storystate_workers.engine.agent import Outcome
from storystate_workers.engine.budget import cut
from storystate_workers.engine.scene import Scene
from storystate_workers.replies import appending, end_users, hooks, merging
from storystate_workers.replies.alignment import Alignment
from storystate_workers.replies.briefing import HANDOVERS, brief
from storystate_workers.summaries import planning
from storystate_workers.tracking import starting
from storystate_workers.work import Work, handles

# What a reply's message keeps of its tool calls.
KEPT_CALLS, KEPT_CHARACTERS = 50, 2000


@handles(ReadBriefing)
async def read_briefing(work: Work, request: ReadBriefing) -> Answer:
    """For a request that is no part of the story, such as for a title or a summary."""
    conversation = await work.conversation()
    is_stored = await _is_stored(work, conversation, request)
    if request.turn is not None and await conversation.turns.find(request.turn):
        place = Place(request.turn, request.turn, "header")
    elif request.parent is not None:
        place = Place(request.parent, request.parent, "header")
    elif is_stored:
        place = Place(conversation.record.head, conversation.record.head, "head")
    else:
        parent, source = await (await Alignment.of(conversation, request.history)).find_subject()
        place = Place(parent, parent, source)
    await conversation.visit(place.turn)
    news = (
        await appending.news_in(request.history, Messages(conversation), request.options.speaker)
        if is_stored
        else News()
    )
    work.memory.is_preview = request.options.explain
    return Answer.of(
        await brief(await work.scene(conversation), place, request.history, news, request.options, is_reply=False)
    )


@handles(OpenDraft)
async def open_draft(work: Work, request: OpenDraft) -> Answer:
    conversation = await work.conversation()
    place, alignment = await begin_draft(work, conversation, request)
    scene = await work.scene(conversation)
    async with _withholding(scene):
        if alignment is None:
            news = await appending.news_in(request.history, Messages(conversation), request.options.speaker)
        else:
            news = await alignment.news(may_repeat=conversation.turn_id != place.turn)
        briefing = await brief(scene, place, request.history, news, request.options, is_reply=True)
    if work.caller.by_token:
        await end_users.check_draft(conversation, briefing)
    return Answer.of(briefing)


@handles(PreviewDraft)
async def preview_draft(work: Work, request: PreviewDraft) -> Answer:
    """The very same work, of which nothing is kept."""
    work.transaction, work.memory.is_preview = Transaction(), True
    return await open_draft(work, request)


@handles(CallOnDraft)
async def call_on_draft(work: Work, request: CallOnDraft) -> Answer:
    scene = await _resume(work, request)
    async with _withholding(scene):
        return Answer.of(await run_calls(scene, request))


@handles(HearReply)
async def run_reply_hooks(work: Work, request: HearReply) -> Answer:
    scene = await _resume(work, request)
    async with _withholding(scene):
        rewritten = hooks.reply_in(await hooks.on_reply(scene, request.text, is_whole=request.is_whole))
    return Answer.of(request.text if rewritten is None else rewritten)


@handles(CompleteDraft)
async def complete_draft(work: Work, request: CompleteDraft) -> Answer:
    conversation = await work.conversation()
    # The background does this too, but it does not know of the drafts that a restore has brought back.
    await drafts.discard_expired(conversation)
    lease = await drafts.resume(conversation, request.draft, request.attempt)
    origin = await drafts.origin_of(conversation, after_handover=request.after_handover)
    rebase = await drafts.rebase(conversation, request.turn, lease, origin)
    await drafts.complete(conversation, request.turn, interrupted=request.interrupted)
    if rebase is not None:
        # Any defaults that a move has brought are among the draft's writes.
        await merging.land(
            await work.scene(conversation, catches_up=False), rebase, hands_over=request.handovers is not None
        )
    await _record(Messages(conversation), request, lease, rebase)
    if lease.is_moderated:
        await drafts.announce_held(conversation)
    if request.handovers is None:
        await conversation.state.delete(*HANDOVERS)
        if any(agent.granted for agent in (await work.character(conversation)).agents):
            made = await inner_calls.take(conversation)
            if request.track is not None:
                request.track.made += made
    else:
        await conversation.state.put(*HANDOVERS, request.handovers)
        await drafts.hand_over(conversation, origin)
    if request.kept is not None:
        key, answer = request.kept
        KeptAnswer(conversation.database, conversation.keys, key, request.attempt).keep(work.transaction, answer)
    if request.track is not None and request.reply.text.strip():
        heard = (each if isinstance(each, Said) else request.said[each] for each in request.news.heard)
        is_asked = request.track.is_resumed or any(said.role == "user" for said in heard)
        await starting.after_reply(work, conversation, request.track, is_asked=is_asked)
    await planning.after_reply(work, conversation, request.model, request.context_tokens)
    drafts.strike_off(conversation, work.transaction, request.attempt)
    return Answer(204)


@handles(DiscardDraft)
async def discard_draft(work: Work, request: DiscardDraft) -> Answer:
    conversation = await work.conversation_at(None)
    if await drafts.is_held(conversation, request.draft, request.attempt):
        await discard_turn(conversation, request.draft)
    drafts.strike_off(conversation, work.transaction, request.attempt)
    return Answer(204)


async def begin_draft(work: Work, conversation: Conversation, request: OpenDraft) -> tuple[Place, Alignment | None]:
    """Leaves the conversation at the draft. A stored history has no alignment."""
    known, aligning = await asyncio.gather(
        conversation.turns.find_for_draft(request.turn), Alignment.of(conversation, request.history)
    )
    alignment = None if await _is_stored(work, conversation, request) else aligning
    if known is not None and known.status != "pending":
        # Entering checks the parent.
        await conversation.enter(request.turn, request.parent)
        place, draft, base = Place(request.turn, known.parent, "header"), f"draft-{request.attempt}", request.turn
    else:
        if known is not None:
            # An earlier attempt under this id has died, or its client has given up on it.
            await discard_turn(conversation, request.turn)
        if request.parent is not None:
            place, draft, base = Place(request.turn, request.parent, "header"), request.turn, request.parent
        elif alignment is None:
            base = conversation.record.head
            place, draft = Place(request.turn, base, "head"), request.turn
        else:
            base, source = await alignment.find_parent(lambda: _no_reply(work, conversation))
            place, draft = Place(request.turn, base, source), request.turn
    lease = Lease(request.attempt, time.time() + request.seconds, is_moderated=request.options.is_moderated)
    await drafts.begin(conversation, work.transaction, draft, base, lease)
    return place, alignment


async def run_calls(scene: Scene, request: CallOnDraft) -> ReplyToolsCalled:
    limit = scene.conversation.caller.limits.batch_calls
    too_many = Outcome(None, False, f"Error: Only {limit:,} calls run at once. Make this one again.")
    called, rounds = ReplyToolsCalled([], scene.toasts), scene.rounds(request.applied)
    for index, call in enumerate(request.calls):
        outcome = await rounds.call(call.name, call.arguments) if index < limit else too_many
        called.results.append(ReplyToolResult(call.id, outcome.agent, outcome.ok, outcome.ms, outcome.text))
    called.applied = rounds.end_round()
    return called


async def _resume(work: Work, request: CallOnDraft | HearReply) -> Scene:
    conversation = await work.conversation()
    await drafts.resume(conversation, request.draft, request.attempt)
    scene = await work.scene(conversation)
    scene.unrecorded = request.unrecorded
    return scene


async def _is_stored(work: Work, conversation: Conversation, request: OpenDraft | ReadBriefing) -> bool:
    return (request.options.history or (await work.character(conversation)).config.chat.history) == "stored"


async def _no_reply(work: Work, conversation: Conversation) -> str:
    return (await work.character(conversation)).config.chat.no_reply


def _withholding(scene: Scene) -> AbstractAsyncContextManager[None]:
    return merging.withholding(scene) if scene.has_shared_state else nullcontext()


async def _record(messages: Messages, request: CompleteDraft, lease: Lease, rebase: drafts.Rebase | None) -> None:
    """Where the history would replace a message that was edited by its id meanwhile, that edit wins."""
    news, said = request.news, request.said
    heard = [each if isinstance(each, Said) else said[each] for each in news.heard]
    kept = await messages.edited_since(lease.position, [*news.dropped, *news.reworded]) if lease.position else set()
    if kept and kept.intersection(news.dropped, replies := (await messages.trail()).replies):
        kept.update(replies)
        heard = list(dropwhile(lambda each: each.role == "assistant", heard))
    if reworded := {each: said[place] for each, place in news.reworded.items() if each not in kept}:
        await messages.reword(reworded)
    dropped, posted = [each for each in news.dropped if each not in kept], added_by(rebase.inherited if rebase else ())
    calls = _shortened(request.calls)
    await messages.add_exchange(
        dropped, heard, request.reply, calls, news.compared, posted, cut_short=request.cut_short
    )
    if rebase and rebase.messages:
        await messages.bring(rebase.messages, exchange=max(1, len(heard)) + 1)


def _shortened(calls: Sequence[KeptCall]) -> Sequence[KeptCall]:
    for call in calls[:KEPT_CALLS]:
        call.arguments, call.content = cut(call.arguments, KEPT_CHARACTERS), cut(call.content, KEPT_CHARACTERS)
    return calls[:KEPT_CALLS]
