"""Aligning a client's history with the conversation: which turn it goes on from, and what it has that is new there.

The match that picks a turn also says where the history meets that turn's branch.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import replace

from storystate.contracts.chat import HistoryEnd, News, ParentSource, Said
from storystate.contracts.conversations import START
from storystate.storage.keys import digest
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages, Placed
from storystate.storage.state.turns import TRAIL_LENGTH, Trail, before_replies, is_reply
from storystate_workers.replies.differences import (
    SURE_RUN,
    WIDEST_GAP,
    Meeting,
    after_last_reply,
    compare,
    meet,
    places_of_notes,
)
from storystate_workers.replies.flattened import Exchange, last_messages, said
from storystate_workers.replies.matching import (
    CANDIDATES_PER_KEY,
    Match,
    find_earlier,
    find_edit,
    find_matches,
    holds_many_chats,
    is_users,
)

# In the records: the marks of the messages that the client has been seen to move, as it does with notes.
NOTES = ("/chat", "notes")
KEPT_NOTES = 16
# Sums up a history that has no words, but only images or system messages.
WORDLESS = "0:"


class Inferred(NamedTuple):
    parent: str
    source: ParentSource


class Alignment:
    """Find the parent, unless the request names it. Then, with the conversation at the draft, ask for the news."""

    def __init__(self, conversation: Conversation, history: HistoryEnd, notes: list[str]) -> None:
        self._conversation = conversation
        self._messages = Messages(conversation)
        self._notes = notes
        skipped = places_of_notes(history.marks, set(notes))
        # What each of the marks stands for.
        self._sent: list[int | Said] = list(range(len(history.marks)))
        self._history = replace(
            history, marks=list(history.marks), is_open=history.is_open and len(history.marks) - 1 not in skipped
        )
        for place in sorted(skipped, reverse=True):
            del self._sent[place], self._history.marks[place]
        self._meeting: Meeting | None = None

    @classmethod
    async def of(cls, conversation: Conversation, history: HistoryEnd) -> Self:
        stored = await conversation.records.get(*NOTES)
        return cls(conversation, history, msgspec.json.decode(stored or b"[]", type=list[str]))

    async def find_parent(self, no_reply: Callable[[], Awaitable[str]]) -> Inferred:
        """`no_reply` gives the character's choice for a history without a reply."""
        inferred = await self._by_last_reply()
        if (inferred is None or inferred.source != "match") and await self._unflatten():
            inferred = await self._by_last_reply(may_be_new=False)
        if inferred and (self._meeting or inferred.source == "head"):
            return inferred
        choice, as_sent = await no_reply(), (self._history, self._sent)
        if await self._unpin(choice) or inferred is None:
            inferred = await self._without_reply(choice)
        if inferred.parent == START:
            # A first turn records what is pinned, by which the later ones know it.
            self._history, self._sent = as_sent
        return inferred

    async def find_subject(self) -> Inferred:
        """The turn that a request outside the story is about. One for a title is often a single message."""
        inferred = await self._by_last_reply()
        return inferred if inferred and inferred.source != "start" else Inferred(self._conversation.record.head, "head")

    async def news(self, *, may_repeat: bool) -> News:
        """With `may_repeat`, the history may be the very one that the branch's last reply answered."""
        history, marks, unchanged = self._history, self._history.marks, await self._known_to_agree()
        branch, is_whole = await self._messages.last(max(TRAIL_LENGTH, len(marks) - unchanged + WIDEST_GAP))
        stale = places_of_notes([message.mark for message in branch], set(self._notes))
        stale = {place for place in stale if not branch[place].ends_turn}
        dropped = [branch[place].id for place in stale]
        branch = [message for place, message in enumerate(branch) if place not in stale]

        meeting = self._meeting or await self._meet(branch, may_repeat)
        start = min(unchanged, meeting.end)
        from_start = is_whole and not (start or history.omitted)
        found = compare(marks[start:], branch, meeting._replace(end=meeting.end - start), from_start=from_start)
        if found.notes:
            notes = [*(mark for mark in self._notes if mark not in found.notes), *sorted(found.notes)]
            await self._conversation.records.put(*NOTES, msgspec.json.encode(notes[-KEPT_NOTES:]))
        reworded = {message_id: self._sent[start + place] for message_id, place in found.reworded.items()}
        heard = without_prefill(history, meeting, [start + place for place in found.heard])
        compared = _summed_up(marks, len(marks) - TRAIL_LENGTH) if meeting.is_sure else ""
        return News(
            dropped=dropped + found.dropped,
            reworded={message_id: place for message_id, place in reworded.items() if isinstance(place, int)},
            heard=[self._sent[place] for place in heard],
            compared=compared if marks else WORDLESS,
        )

    async def _by_last_reply(self, *, may_be_new: bool = True) -> Inferred | None:
        history = self._history
        earlier = max(0, len(history.marks) - TRAIL_LENGTH)
        tail = replace(history, marks=history.marks[earlier:], omitted=history.omitted + earlier)
        replied, notes = after_last_reply(tail.marks), set(self._notes)
        source, tied = await find_matches(self._conversation, tail, replied, notes)
        if source == "head" and replied and may_be_new and holds_many_chats(self._conversation):
            source, tied = await find_earlier(self._conversation, tail, replied, notes)
        if not tied:
            return source and Inferred(START if source == "start" else self._conversation.record.head, source)
        best, parent = await self._choose(tied)
        if not best.stops_inside:
            self._meeting = best.meeting._replace(end=best.meeting.end + earlier)
        return Inferred(parent, "start" if parent == START else source or "match")

    async def _choose(self, tied: Sequence[Match]) -> tuple[Match, str]:
        conversation, head = self._conversation, self._conversation.record.head
        if len(tied) == 1 and tied[0].turn == head and not tied[0].stops_inside:
            return tied[0], head
        await conversation.visit()
        placers = await self._messages.placed_by([match.trail.last for match in tied])
        on_head = {match.turn for match, placer in zip(tied, placers, strict=True) if placer == match.turn}
        # Of equals, `max` takes the first, which here is the newest.
        best = max(reversed(tied), key=lambda match: (match.turn in on_head, match.is_whole, not match.stops_inside))
        if best.stops_inside:
            return best, await self._parent_of(best.turn)
        if best.turn not in on_head:
            return best, best.turn
        # Turns without messages, such as manual edits, may lie between this reply and the next.
        following = await self._messages.turn_after(best.trail.last)
        return best, head if following is None else await self._parent_of(following)

    async def _unflatten(self) -> bool:
        """If one message is a whole chat, go on with the last messages in it."""
        history, conversation = self._history, self._conversation
        marks = history.marks
        at = next((place for place, mark in enumerate(marks) if is_users(mark) and mark in history.texts), 0)
        is_alone = marks and marks[at] in history.texts and not any(map(is_reply, before_replies(marks)[at + 1 :]))
        if not is_alone or conversation.record.last_commit == 0:
            return False
        whole = Said("assistant" if is_reply(marks[at]) else "user", None, history.texts[marks[at]], marks[at])
        if not (found := last_messages(whole, *await self._last_exchanges(whole))):
            return False
        self._sent, self._meeting = [*found, *self._sent[at + 1 :]], None
        is_open = history.is_open if at + 1 < len(marks) else is_reply(found[-1].mark)
        texts = history.texts | {each.mark: each.text for each in found}
        self._history = HistoryEnd([*(each.mark for each in found), *marks[at + 1 :]], 1, texts, is_open)
        return True

    async def _last_exchanges(self, sent: Said) -> tuple[list[Exchange], Said | None]:
        """Those of the head's branch and of the newest turns, and the head's last reply."""
        await self._conversation.visit()
        (branch, _), turns = await asyncio.gather(
            self._messages.last(TRAIL_LENGTH), self._conversation.turns.newest(CANDIDATES_PER_KEY)
        )
        before = ["", *(message.mark for message in branch)]
        on_head = [(mark, each.id) for mark, each in zip(before, branch, strict=False) if is_reply(each.mark)]
        trails = [turn.trail for turn in turns if turn.trail and turn.trail.replies]
        pairs = {*on_head, *(("".join(trail.marks[-2:-1]), trail.replies[-1]) for trail in trails)}
        stored = await self._messages.get_many([*(each.id for each in branch), *(reply for _, reply in pairs)])
        by_id = {message.id: said(message.role, message.content) for message in stored}
        by_mark = {each.mark: by_id[each.id] for each in branch if each.id in by_id} | {sent.mark: sent}
        exchanges = [Exchange(by_mark.get(mark), by_id[reply]) for mark, reply in sorted(pairs) if reply in by_id]
        return exchanges, by_id.get(on_head[-1][1]) if on_head else None

    async def _unpin(self, no_reply: str) -> bool:
        """If the history has lost the greeting and has no reply but examples and notes, go on without those."""
        history, marks = self._history, self._history.marks
        if self._conversation.record.head == START:
            return False
        await self._conversation.visit()
        (last, _), first = await asyncio.gather(self._messages.last(TRAIL_LENGTH), self._messages.first(TRAIL_LENGTH))
        greeting = _greeting(first)
        # Without a greeting, the answer in an example looks like one.
        if greeting is None or (greeting.mark in marks and (no_reply == "start" or _opens(greeting, first))):
            return False
        notes = (each for earlier, each in pairwise(last) if is_reply(earlier.mark) and is_reply(each.mark))
        opening = (each for each in first if each.turn == first[0].turn)
        pinned = {each.mark for each in (*opening, *notes) if not each.ends_turn}
        if any(is_reply(mark) for mark in {*(before_replies(marks) if history.is_open else marks)} - pinned):
            return False
        start = len(list(takewhile(pinned.__contains__, marks)))
        if start and is_users(marks[start - 1]) and all(map(is_reply, marks[start:])):
            # The user says the same again.
            start -= 1
        kept = [place for place in range(start, len(marks)) if is_users(marks[place]) or marks[place] not in pinned]
        self._sent = [self._sent[place] for place in kept]
        is_open = history.is_open and len(marks) - 1 in kept
        self._history = replace(history, marks=[marks[place] for place in kept], is_open=is_open)
        return True

    async def _without_reply(self, no_reply: str) -> Inferred:
        """A new story, or one that the client has trimmed to the user's last words, or to none."""
        conversation, marks = self._conversation, self._history.marks
        asked = before_replies(marks)
        if conversation.record.head == START or (marks and not asked):
            return Inferred(START, "start")
        await conversation.visit()
        (last, _), first = await asyncio.gather(self._messages.last(TRAIL_LENGTH), self._messages.first(TRAIL_LENGTH))
        opening = list(takewhile(is_users, (message.mark for message in first)))
        # A new story would have its greeting.
        if no_reply != "head" and (
            _greeting(first) is None or (opening == asked if asked else await self._had_no_words(first[0]))
        ):
            return Inferred(START, "start")
        prompt = before_replies([message.mark for message in last])
        answered = prompt[after_last_reply(prompt) :]
        shared = min(len(asked), len(answered))
        # If the last reply answered these very words, this is a swipe of it.
        if len(prompt) < len(last) and shared and answered[-shared:] == asked[-shared:]:
            parent = await self._parent_of(last[len(prompt)].turn)
        elif last and not asked and await self._had_no_words(last[-1]):
            parent = await self._parent_of(last[-1].turn)
        else:
            return Inferred(conversation.record.head, "head")
        return Inferred(parent, "start" if parent == START else "match")

    async def _had_no_words(self, reply: Placed) -> bool:
        turn = await self._conversation.turns.find(reply.turn)
        return bool(turn and turn.trail and turn.trail.compared == WORDLESS)

    async def _meet(self, branch: Sequence[Placed], may_repeat: bool) -> Meeting:
        trail = await self._messages.trail()
        marks = [message.mark for message in branch[-TRAIL_LENGTH:]]
        edit = await find_edit(self._messages, self._history, trail)
        trail = Trail(marks, trail.depth - max(0, len(trail.marks) - len(marks)))
        return meet(self._history.marks, trail, edit, may_repeat=may_repeat)

    async def _known_to_agree(self) -> int:
        """How many of the history's first messages were compared when the parent was written, and are unchanged."""
        parent = await self._conversation.turns.get(self._conversation.turn.parent or START)
        count = int(parent.trail.compared.partition(":")[0] or 0) if parent.trail else 0
        is_same = parent.trail and parent.trail.compared == _summed_up(self._history.marks, count)
        # An edit is told by the messages before it.
        return max(0, count - SURE_RUN) if is_same else 0

    async def _parent_of(self, turn_id: str) -> str:
        """A turn that a fork has left behind, or `start` itself, leads to `start`."""
        turn = await self._conversation.turns.find(turn_id)
        return (turn and turn.parent) or START


def without_prefill(history: HistoryEnd, meeting: Meeting, heard: Sequence[int]) -> Sequence[int]:
    """The assistant's last words are the beginning of the reply to come, unless they are an edit of the last one."""
    is_edit = meeting.replaces and meeting.lacking and all(is_reply(history.marks[place]) for place in heard)
    return heard[:-1] if history.is_open and before_replies(history.marks) and not is_edit else heard


def _greeting(first: Sequence[Placed]) -> Placed | None:
    """A first reply that came with the first request, rather than as its answer or an edit of that."""
    sent = [
        each
        for each in first
        if is_reply(each.mark) and (each is first[0] or (each.turn == first[0].turn and not each.ends_turn))
    ]
    return next((each for each in sent if _opens(each, first)), sent[-1] if sent else None)


def _opens(reply: Placed, first: Sequence[Placed]) -> bool:
    """Unlike the reply in an example, it answers nobody."""
    place = first.index(reply)
    return place == 0 or is_reply(first[place - 1].mark)


def _summed_up(marks: Sequence[str], count: int) -> str:
    return f"{count}:{digest(*marks[:count])[:8]}" if count > 0 else ""
