"""Which of a chat's messages the model sees: those of the request, and of the branch, that its window holds."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from math import inf
from typing import Self

from msgspec.structs import replace

from storystate.contracts.chat import HistoryEnd, News, ReplyOptions, Said
from storystate.contracts.conversations import GREETING
from storystate.contracts.messages import Message
from storystate.contracts.prompts import Priority, PromptPart, Spoken, Unrecorded
from storystate.layout import CHAT_SHARE, size_of, size_of_parts
from storystate.storage.state.messages import BRANCH, Messages
from storystate.storage.state.turns import before_replies, is_reply, mark_of
from storystate_workers.engine.history.searching import Sight
from storystate_workers.engine.scene import Scene
from storystate_workers.replies.appending import overlap
from storystate_workers.replies.differences import after_last_reply

# In the state: how many of the branch's first messages the last reply's prompt left out.
CUT = ("/chat", "cut")
# A full window is emptied to this share, so that its beginning then stays put, and cached, for many replies.
AFTER_A_CUT = 0.6
# A cut that leaves less than this was made for a smaller window.
TOO_EMPTY = 0.4
# With stored history there has to be some bound. A smaller model's refusal corrects it.
ASSUMED_TOKENS = 128_000
ASSUMED_MESSAGES = 20
FIRST_PAGE, LONGEST_PAGE = 40, 2000


class ChatInView:
    """The request's messages, and with stored history the branch's before them. Sizes are in bytes."""

    def __init__(self, scene: Scene, history: HistoryEnd, options: ReplyOptions, *, is_reply: bool) -> None:
        config, window = scene.character.config.chat, options.window
        self.is_stored = (options.history or config.history) == "stored"
        tokens = options.context_tokens or config.context_tokens or window.tokens
        tokens = tokens or (ASSUMED_TOKENS if self.is_stored else None)
        self.window = replace(window, tokens=min(filter(None, (tokens, options.most_tokens)), default=None))
        # Recorded messages that go ahead of the request's, and how many of the request's first are left out.
        self.earlier: list[Spoken] = []
        self.omitted = 0
        # The text that the reply goes on with.
        self.begun = ""
        self._scene, self._history, self._messages = scene, history, Messages(scene.conversation)
        tracking = options.tracking or config.tracking or options.usual_tracking
        tools = scene.character.encoded_tools.values() if is_reply and tracking != "after" else ()
        self._fixed = history.other_size + options.tools_size + sum(map(len, tools))
        # The branch's messages that have been read, the newest first, and where to read on.
        self._read: list[Message] = []
        self._sizes: list[int] = []
        self._after: int | None = None
        self._has_more = self.is_stored
        # The ids of those that the request or a handover has too.
        self._repeated: Sequence[str] = ()
        self.sends_card = (options.card or config.card) == "service"

    @classmethod
    async def of(
        cls, scene: Scene, history: HistoryEnd, news: News, options: ReplyOptions, *, is_reply: bool, handovers: int = 0
    ) -> Self:
        """Also tells the scene of the messages that are not recorded yet."""
        chat = cls(scene, history, options, is_reply=is_reply)
        scene.unrecorded = _unrecorded(history, news if is_reply or chat.is_stored else _after_replies(history))
        if chat.is_stored:
            await chat._meet_branch(news, handovers)
        elif chat.sends_card:
            await chat._supply_greeting(news)
        return chat

    @property
    def room(self) -> int:
        """For the parts and the older messages together."""
        return (self.window.room or 0) - self._fixed - sum(self._history.sizes[self._asked :])

    def room_beside(self, parts: Sequence[PromptPart]) -> int | None:
        """What is left once the parts that must be sent have their room. None if the window is not known."""
        required = size_of_parts(part for part in parts if part.priority >= Priority.INSTRUCTIONS)
        return None if self.window.room is None else self.room - required

    async def size_within(self, room: int) -> int:
        """Of the older messages, as far as they could fit in `room`."""
        return sum(await self._older_sizes(room))

    async def choose(self, parts_size: int, budgets: Sequence[int]) -> list[int | None]:
        """Settles what is seen. Gives the room for agents with these budgets for what is not, the first first."""
        older, shares = await self._older_sizes(self.room), list[int | None]([None] * len(budgets))
        count, kept = await self._scene.messages.count(), len(older)
        hidden = count - kept - len(self._history.sizes[self._asked :])
        if self.window.room is not None:
            room = self.room - parts_size
            if budgets and (hidden > 0 or self._has_more or sum(older) > room):
                spare = max(0, room - min(sum(older), room * CHAT_SHARE))
                ends = [int(min(spare, end * self._bytes_per_character())) for end in accumulate(budgets, initial=0)]
                shares = [end - start for start, end in pairwise(ends)]
                room -= ends[-1]
            kept = await self._cut(older, room, hidden)
        self.omitted = max(0, self._asked - kept)
        seen = self._read[: max(0, kept - self._asked)][::-1]
        self.earlier = [Spoken(each.role, each.name, each.content) for each in seen]
        if budgets:
            self._scene.sight = await self._sight(seen)
        return shares

    @cached_property
    def _asked(self) -> int:
        """Where the request has the user's last message. From there on, nothing is left out."""
        return max(0, len(before_replies(self._history.marks)) - 1)

    async def _meet_branch(self, news: News, handovers: int) -> None:
        history, (trail, ids) = self._history, await self._messages.trail_with_ids()
        self._repeated = ids[len(ids) - overlap(history.marks, trail) :]
        if history.brings_results:
            # The handovers have these replies, with their calls. Those before them may be other speakers'.
            self._repeated = trail.replies[-handovers:]
        elif history.is_open and history.last:
            self.begun = history.last[-1].content
        elif news.dropped:
            self.begun = "".join(each.content for each in await self._messages.get_many(news.dropped))
        if news.dropped:
            self._scene.unrecorded = self._scene.unrecorded.with_reply(self.begun)

    async def _supply_greeting(self, news: News) -> None:
        """If the conversation opened with one, and the request lacks nothing else."""
        marks, record = self._history.marks, self._scene.conversation.record
        if (record.greeting is None and record.origin is None) or not marks or is_reply(marks[0]):
            return
        match await self._messages.first(2):
            case [first, *rest] if first.id.startswith(GREETING) and first.id not in news.dropped:
                is_next = all(each.mark == marks[0] for each in rest)
                if first.mark not in marks and (is_next or await self._scene.messages.count() == len(marks) + 1):
                    self._read = await self._messages.get_many([first.id])

    async def _older_sizes(self, enough: int) -> list[int]:
        """Of the messages before the user's last, the newest first. The branch is read until they pass `enough`."""
        sent = self._history.sizes[: self._asked][::-1]
        while True:
            self._sizes += [size_of(message.content) for message in self._read[len(self._sizes) :]]
            if (lacking := enough - sum(sent) - sum(self._sizes)) < 0 or not self._has_more:
                return [*sent, *self._sizes]
            # The messages so far tell how many more are needed, so a window of any size takes two pages or three.
            expected = int(1.1 * lacking * len(self._sizes) / sum(self._sizes)) + 8 if self._sizes else FIRST_PAGE
            limit = len(self._repeated) + min(expected, LONGEST_PAGE)
            rows, self._after = await self._scene.conversation.state.page(BRANCH, self._after, limit, reverse=True)
            found = await self._messages.get_many([row.key for row in rows if row.key not in self._repeated])
            # A tool's result cannot be sent without its call.
            self._read += (each for each in found if each.role != "tool" and each.content and not each.hidden)
            self._has_more = self._after is not None

    async def _cut(self, older: list[int], room: int, hidden: int) -> int:
        """How many of the `older` messages are kept. The branch has about `hidden` more before them."""
        if not self._has_more and sum(older) <= room:
            return len(older)
        state, totals = self._scene.conversation.state, [0, *accumulate(older)]
        kept = hidden + len(older) - int(await state.get(*CUT) or 0)
        if not (0 <= kept <= len(older) and TOO_EMPTY * room <= totals[kept] <= room):
            kept = sum(total <= AFTER_A_CUT * room for total in totals[1:])
            by_user = [not is_reply(mark) for mark in reversed(self._history.marks[: self._asked])]
            # In a group chat the characters may talk for long among themselves, and each answers the one before.
            is_group = bool(self._scene.conversation.record.cast)
            by_user += (is_group or message.role == "user" for message in self._read)
            kept = next((count for count in range(kept, 0, -1) if by_user[count - 1]), 0)
            if not self._history.marks:
                # The branch's last exchange is what the reply answers, or goes on with.
                kept = max(kept, next((count for count, each in enumerate(by_user, 1) if each), len(older)))
            await state.put(*CUT, b"%d" % (hidden + len(older) - kept))
        return kept

    async def _sight(self, earlier: Sequence[Message]) -> Sight:
        state, marks = self._scene.conversation.state, self._history.marks[self.omitted :]
        if earlier:
            first = await state.row(BRANCH, earlier[0].id)
        else:
            seen, (last, _) = set(marks), await self._messages.last(len(marks))
            first_id = next((message.id for message in last if message.mark in seen), None)
            first = await state.row(BRANCH, first_id) if first_id else None
        if first and not await state.scan(BRANCH, 1, after=first.position, reverse=True):
            return Sight()
        quoted = [text for mark, text in self._history.texts.items() if not is_reply(mark)]
        return Sight(
            first.position if first else inf,
            "".join(quoted),
            marks={*marks, *await self._messages.marks_of([each.id for each in earlier])},
            whole_room=self.window.room,
        )

    def _bytes_per_character(self) -> float:
        """Of the story's script. It is rounded, so that the room for the chat does not change with each message."""
        text = "".join([each.content for each in self._history.last[-8:]] + [each.content for each in self._read[:8]])
        return round(len(text.encode()) / len(text)) if text else 1


async def assumed_sight(scene: Scene, budget: int | None) -> Sight:
    """For a preload, which is not told how much of the chat the frontend sends."""
    conversation, agents = scene.conversation, scene.character.agents
    if not (wanted := [agent.looks_back for agent in agents if agent.looks_back]):
        return Sight()
    rows = await conversation.state.scan(BRANCH, ASSUMED_MESSAGES + 1, reverse=True)
    if len(rows) <= ASSUMED_MESSAGES:
        return Sight()
    marks = {*await Messages(conversation).marks_of([row.key for row in rows[:-1]])}
    marks.update(mark_of(each.role, each.content) for each in scene.unrecorded.last)
    # What passes its share of the budget would be left out whole.
    budget = conversation.caller.limits.preload_budget if budget is None else budget
    share = budget // min(len(agents), len(wanted) + 1)
    return Sight(rows[-2].position, room=share if max(wanted) > share else None, marks=marks)


def _after_replies(history: HistoryEnd) -> News:
    return News(heard=list(range(after_last_reply(history.marks), len(history.marks))))


def _unrecorded(history: HistoryEnd, news: News) -> Unrecorded:
    """Only the history's last messages have come with their texts."""
    at_hand = dict(enumerate(history.last, len(history.marks) - len(history.last)))
    heard = (
        Spoken(each.role, each.name, each.text) if isinstance(each, Said) else at_hand.get(each) for each in news.heard
    )
    reworded = {each: at_hand[place].content if place in at_hand else None for each, place in news.reworded.items()}
    return Unrecorded(list(filter(None, heard)), len(news.heard), [*news.dropped], reworded)
