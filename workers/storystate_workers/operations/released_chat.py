"""The chat jobs of the first release, which its API processes still send during an upgrade, and its classes for them.

Such a process lines the history up itself. Its next job may reach a worker of its own release, which knows nothing of
withheld writes, so these drafts write to the user's stores at once.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from msgspec import Raw, Struct
from msgspec.structs import replace

from storystate.contracts import chat as current
from storystate.contracts.calls import ToolCall
from storystate.contracts.chat import Briefing, Handover, HistoryEnd, OnDraft, Place, Said
from storystate.contracts.jobs import Answer, Operation
from storystate.contracts.messages import KeptCall
from storystate.contracts.prompts import PromptPart, Spoken, Window
from storystate.history import History
from storystate.storage.state import drafts
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages
from storystate.storage.state.turns import Trail
from storystate_workers.engine.budget import SEPARATOR
from storystate_workers.operations import chat
from storystate_workers.replies.alignment import Alignment, Inferred, without_prefill
from storystate_workers.replies.briefing import brief
from storystate_workers.replies.differences import meet
from storystate_workers.replies.matching import find_edit
from storystate_workers.work import Work, handles

OPTIONS = current.ReplyOptions(history="client")


class ReadChatContext(Operation):
    read_only = True

    turn: str | None
    parent: str | None
    history: HistoryEnd


class BeginReply(current.OpenDraft):
    pass


class CallReplyTools(OnDraft):
    calls: list[ToolCall]


class FinishReply(OnDraft):
    turn: str
    interrupted: bool
    superseded: list[str]
    heard: list[Said]
    reply: Said
    handovers: bytes | None
    kept: tuple[str, bytes] | None
    calls: list[KeptCall] = []


class AbandonReply(current.DiscardDraft):
    pass


class ChatContext(Struct):
    place: Place
    draft: str
    fixed: str
    state: str
    tools: dict[str, Raw]
    handovers: list[Handover]
    marks: list[str]
    depth: int
    ids: list[str]
    edit: str | None
    # So that a `Prompt` can be made from it, as from a briefing.
    window: ClassVar[Window] = Window()
    is_stored: ClassVar[bool] = False
    earlier: ClassVar[Sequence[Spoken]] = ()
    omitted: ClassVar[int] = 0

    @property
    def parts(self) -> list[PromptPart]:
        parts = PromptPart("fixed", self.fixed, "system", "opening"), PromptPart("state", self.state, "system", "late")
        return [part for part in parts if part.text]


class News(NamedTuple):
    superseded: list[str]
    heard: list[Said]


@handles(ReadChatContext)
async def read_context(work: Work, request: ReadChatContext) -> Answer:
    answer = await chat.read_briefing(
        work, current.ReadBriefing(request.turn, request.parent, request.history, OPTIONS)
    )
    return Answer.of(_context(answer.decode(Briefing), Trail(), [], None))


@handles(BeginReply)
async def begin(work: Work, request: BeginReply) -> Answer:
    conversation = await work.conversation()
    place, _ = await chat.begin_draft(work, conversation, replace(request, options=OPTIONS))
    scene, messages = await work.scene(conversation), Messages(conversation)
    briefing = await brief(scene, place, request.history, current.News(), OPTIONS, is_reply=False)
    trail, ids = await messages.trail_with_ids()
    return Answer.of(_context(briefing, trail, ids, await find_edit(messages, request.history, trail)))


@handles(CallReplyTools)
async def call_tools(work: Work, request: CallReplyTools) -> Answer:
    conversation = await work.conversation()
    await drafts.resume(conversation, request.draft, request.attempt)
    calls = [
        current.DraftCall(each.id or "", each.function.name or "", each.function.arguments) for each in request.calls
    ]
    job = current.CallOnDraft(request.draft, request.attempt, calls)
    return Answer.of(await chat.run_calls(await work.scene(conversation), job))


@handles(FinishReply)
async def finish(work: Work, request: FinishReply) -> Answer:
    news = current.News(dropped=request.superseded, heard=[*request.heard])
    fields = ("draft", "attempt", "turn", "interrupted", "reply", "handovers", "kept", "calls")
    job = current.CompleteDraft(news=news, said={}, **{name: getattr(request, name) for name in fields})
    return await chat.complete_draft(work, job)


@handles(AbandonReply)
async def abandon(work: Work, request: AbandonReply) -> Answer:
    return await chat.discard_draft(work, request)


async def infer_parent(conversation: Conversation, history: HistoryEnd) -> Inferred:
    async def no_reply() -> str:
        return "start"

    return await (await Alignment.of(conversation, history)).find_parent(no_reply)


def news_for(self: History, branch: ChatContext) -> News:
    """`History.news`."""
    history = self.end()
    may_repeat = branch.draft != branch.place.turn
    meeting = meet(history.marks, Trail(branch.marks, branch.depth), branch.edit, may_repeat=may_repeat)
    heard: Sequence[int] = without_prefill(history, meeting, range(meeting.end, len(history.marks)))
    superseded = branch.ids[len(branch.ids) - meeting.lacking :] if meeting.replaces else []
    return News(superseded, list(self.said(heard).values()))


def _context(briefing: Briefing, trail: Trail, ids: list[str], edit: str | None) -> ChatContext:
    fixed, state = (
        SEPARATOR.join(part.text for part in briefing.parts if part.place in places)
        for places in (("before", "opening", "after"), ("late", "depth"))
    )
    sent = briefing.tools, briefing.handovers
    return ChatContext(briefing.place, briefing.draft, fixed, state, *sent, trail.marks, trail.depth, ids, edit)
