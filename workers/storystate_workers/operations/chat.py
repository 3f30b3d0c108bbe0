"""The jobs that a chat reply is made of. The API asks the model between them."""

import asyncio
import time

import msgspec

from storystate import exact_json
from storystate.contracts.characters import INSTRUCTIONS_FILE
from storystate.contracts.chat import (
    AbandonReply,
    BeginReply,
    CallReplyTools,
    ChatContext,
    FinishReply,
    Handover,
    HistoryEnd,
    Place,
    ReadChatContext,
    ReplyToolResult,
    ReplyToolsCalled,
)
from storystate.contracts.jobs import Answer
from storystate.errors import Conflict
from storystate.storage.queue.kept_answers import KeptAnswer
from storystate.storage.state import drafts
from storystate.storage.state.branching import discard_turn
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages
from storystate.storage.state.turns import Lease
from storystate_workers.engine.agent import Outcome
from storystate_workers.engine.budget import SEPARATOR, cut
from storystate_workers.engine.scene import Scene, preload
from storystate_workers.engine.texts import Unreadable, read_text
from storystate_workers.replies.alignment import Inferred, find_edit, infer_parent
from storystate_workers.work import Work, handles

# In the state: the handovers of the reply that waits for the client's tools.
HANDOVERS = ("/chat", "handovers")
# What a reply's message keeps of its tool calls.
KEPT_CALLS, KEPT_CHARACTERS = 50, 2000


@handles(ReadChatContext)
async def read_context(work: Work, request: ReadChatContext) -> Answer:
    conversation = await work.conversation()
    if request.turn is not None and await conversation.turns.find(request.turn):
        place = Place(request.turn, request.turn, "header")
    else:
        parent, source = await _parent(conversation, request)
        if source == "start":
            # A title or a summary often comes as one message, and is about the story so far.
            parent, source = conversation.record.head, "head"
        place = Place(parent, parent, source)
    await conversation.visit(place.turn)
    return Answer.of(await _context(await work.scene(conversation), place, request.history))


@handles(BeginReply)
async def begin(work: Work, request: BeginReply) -> Answer:
    conversation = await work.conversation()
    place, draft, base = await _place(conversation, request)
    lease = Lease(request.attempt, time.time() + request.seconds)
    await drafts.begin(conversation, work.transaction, draft, base, lease)
    return Answer.of(await _context(await work.scene(conversation), place, request.history))


@handles(CallReplyTools)
async def call_tools(work: Work, request: CallReplyTools) -> Answer:
    conversation = await work.conversation()
    await drafts.resume(conversation, request.draft, request.attempt)
    scene, limit = await work.scene(conversation), work.caller.limits.batch_calls
    too_many = Outcome(None, False, f"Error: Only {limit:,} calls run at once. Make this one again.")
    answer = ReplyToolsCalled([], scene.toasts)
    for index, call in enumerate(request.calls):
        outcome = (
            await scene.call_tool(call.function.name or "", call.function.arguments) if index < limit else too_many
        )
        answer.results.append(ReplyToolResult(call.id or "", outcome.agent, outcome.ok, outcome.ms, outcome.text))
    return Answer.of(answer)


@handles(FinishReply)
async def finish(work: Work, request: FinishReply) -> Answer:
    conversation = await work.conversation()
    # The chore does this too, but it does not know of the drafts that a restore has brought back.
    await drafts.discard_expired(conversation)
    await drafts.resume(conversation, request.draft, request.attempt)
    await drafts.complete(conversation, request.turn, interrupted=request.interrupted)
    calls = request.calls[:KEPT_CALLS]
    for call in calls:
        call.arguments, call.content = cut(call.arguments, KEPT_CHARACTERS), cut(call.content, KEPT_CHARACTERS)
    await Messages(conversation).add_exchange(request.superseded, request.heard, request.reply, calls)
    if request.handovers is None:
        await conversation.state.delete(*HANDOVERS)
    else:
        await conversation.state.put(*HANDOVERS, request.handovers)
    if request.kept is not None:
        key, answer = request.kept
        KeptAnswer(conversation.database, conversation.keys, key, request.attempt).keep(work.transaction, answer)
    drafts.strike_off(conversation, work.transaction, request.attempt)
    return Answer(204)


@handles(AbandonReply)
async def abandon(work: Work, request: AbandonReply) -> Answer:
    conversation = await work.conversation_at(None)
    if await drafts.is_held(conversation, request.draft, request.attempt):
        await discard_turn(conversation, request.draft)
    drafts.strike_off(conversation, work.transaction, request.attempt)
    return Answer(204)


async def _place(conversation: Conversation, request: BeginReply) -> tuple[Place, str, str]:
    """Where the reply belongs, the id of its draft, and the turn that the draft begins from."""
    known, (parent, source) = await asyncio.gather(
        conversation.turns.find_for_draft(request.turn), _parent(conversation, request)
    )
    if known is not None and known.status != "pending":
        # Entering checks the parent.
        await conversation.enter(request.turn, request.parent)
        return Place(request.turn, known.parent, "header"), f"draft-{request.attempt}", request.turn
    if known is not None:
        # An earlier attempt under this id has died, or its client has given up on it.
        await discard_turn(conversation, request.turn)
    return Place(request.turn, parent, source), request.turn, parent


async def _parent(conversation: Conversation, request: BeginReply | ReadChatContext) -> Inferred:
    if request.parent is not None:
        return Inferred(request.parent, "header")
    return await infer_parent(conversation, request.history)


async def _context(scene: Scene, place: Place, history: HistoryEnd) -> ChatContext:
    conversation, messages = scene.conversation, Messages(scene.conversation)
    instructions, (trail, ids), handovers, loaded = await asyncio.gather(
        _instructions(scene), messages.trail_with_ids(), conversation.state.get(*HANDOVERS), preload(scene, None)
    )
    return ChatContext(
        place=place,
        draft=conversation.turn_id,
        fixed=SEPARATOR.join(filter(None, (instructions, loaded.fixed))),
        state=loaded.state,
        tools={tool.function.name: msgspec.Raw(exact_json.encode(tool)) for tool in scene.character.tool_definitions},
        handovers=msgspec.json.decode(handovers or b"[]", type=list[Handover]),
        marks=trail.marks,
        depth=trail.depth,
        ids=ids,
        edit=await find_edit(messages, history, trail),
    )


async def _instructions(scene: Scene) -> str:
    files = scene.character.files
    if INSTRUCTIONS_FILE not in files.index:
        return ""
    try:
        return read_text(INSTRUCTIONS_FILE, await files.read(INSTRUCTIONS_FILE)).replace("\r\n", "\n").strip()
    except Unreadable as error:
        raise Conflict(f"The character's {error}") from None
