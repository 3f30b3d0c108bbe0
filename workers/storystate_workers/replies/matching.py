"""Finding the turns whose branches end as a history does, word for word or but for an edit of the last reply.

They are found through an index and compared by their trails, so the cost does not grow with the conversation.
"""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from storystate.contracts.chat import HistoryEnd, ParentSource
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.messages import Messages
from storystate.storage.state.record import kept_id
from storystate.storage.state.turns import EMPTY_REPLY, Trail, Turn, before_replies, depth_key, is_reply
from storystate_workers.replies.differences import (
    Comparer,
    Meeting,
    after_last_reply,
    meet_at_replies,
    places_of_notes,
)

CANDIDATES_PER_KEY = 32
# Where only its text suggests that a message is an edit of a reply, it must be this close.
LIKELY_EDIT = 0.5
# Any two long texts in one language share most of their shorter pieces.
PIECE_LENGTH = 5
COMPARED_CHARACTERS = 10_000


class Match(NamedTuple):
    score: tuple[float, float]
    turn: str
    trail: Trail
    # The history is the whole branch, and not only its end.
    is_whole: bool
    meeting: Meeting
    # The history stops before the turn's last message, so it continues what the turn continued.
    stops_inside: bool = False


class _Found(NamedTuple):
    # None for a history that has no reply.
    source: ParentSource | None
    # The best matches, oldest first.
    tied: Sequence[Match] = ()


async def find_matches(conversation: Conversation, history: HistoryEnd, replied: int, notes: Set[str]) -> _Found:
    """Takes the last of the history's first `replied` messages for its last reply."""
    if not replied:
        return _Found("head" if history.omitted else None)
    marks = history.marks
    if marks[replied - 1] not in history.texts:
        return _Found("head")
    prompt, earlier = before_replies(marks[:replied]), after_last_reply(marks[: replied - 1])
    keys = {*marks[max(0, replied - 2) :], *prompt[-1:], depth_key(history.omitted + replied)}
    turns = await conversation.turns.indexed(keys, CANDIDATES_PER_KEY)
    trails = {turn_id: _without(notes, turn.trail) for turn_id, turn in turns.items() if turn.trail}

    if matches := [match for turn_id, trail in trails.items() for match in _exact(history, replied, turn_id, trail)]:
        if all(match.stops_inside and match.score[0] < replied for match in matches):
            # The client wrote this message, and has sent it in another place before.
            without = await find_matches(conversation, history, earlier, notes)
            if _is_note({match.turn: turns[match.turn] for match in matches}, without):
                return without
        return _Found("match", _best(matches))
    may_be_prefill = history.is_open and replied == len(marks)
    if matches := await _edited(conversation, history, replied, trails, must_be_close=may_be_prefill):
        return _Found("edited", _best(matches))
    if may_be_prefill:
        return await find_matches(conversation, history, earlier, notes)
    is_greeting = not history.omitted and (not prompt or any(_opens_with(trail, prompt) for trail in trails.values()))
    return _Found("start" if is_greeting else "head")


async def find_edit(messages: Messages, history: HistoryEnd, trail: Trail) -> str | None:
    """The mark of the history's message that reads like the trail's last reply, if that reply itself is missing."""
    unknown = [mark for mark in history.texts if is_reply(mark) and mark in history.marks and mark not in trail.marks]
    if not (trail.replies and unknown) or trail.marks[-1] in history.marks:
        return None
    replies = [reply.content for reply in await messages.get_many(trail.replies)]
    # A client joins a reply that it has had continued.
    forms = _pieces(replies), _pieces(replies[-1:])
    sent = {mark: _pieces([history.texts[mark]]) for mark in unknown}
    closeness, mark = max((_closeness(pieces, form), mark) for mark, pieces in sent.items() for form in forms)
    return mark if closeness >= LIKELY_EDIT else None


def holds_many_chats(conversation: Conversation) -> bool:
    record = conversation.record
    return record.id == kept_id(conversation.caller, record.user, record.character)


async def find_earlier(conversation: Conversation, history: HistoryEnd, replied: int, notes: Set[str]) -> _Found:
    """Where the head may be another chat's, a history that has no recorded reply is a new chat."""
    while replied := after_last_reply(history.marks[: replied - 1]):
        if (found := await find_matches(conversation, history, replied, notes)).source == "match":
            return found
    return _Found("start")


def _without(notes: Set[str], trail: Trail) -> Trail:
    if not (skipped := places_of_notes(trail.marks[:-1], notes)):
        return trail
    marks = [mark for place, mark in enumerate(trail.marks) if place not in skipped]
    own = trail.own - sum(place >= len(trail.marks) - trail.own for place in skipped)
    return replace(trail, marks=marks, depth=trail.depth - len(skipped), own=own)


def _best(matches: list[Match]) -> list[Match]:
    top = max(match.score for match in matches)
    return [match for match in matches if match.score == top]


def _is_note(hearers: dict[str, Turn], without: _Found) -> bool:
    """An edited reply comes with the swipes of one turn. A note in the assistant's name comes again in the next."""
    if any(match.turn in hearers and not match.stops_inside for match in without.tied):
        return True
    return without.source != "head" and len({turn.parent for turn in hearers.values()}) > 1


def _opens_with(trail: Trail, prompt: Sequence[str]) -> bool:
    """Whether a first turn had these messages before its greeting, as it does with example dialogue."""
    opening = trail.marks[: after_last_reply(before_replies(trail.marks))]
    return trail.own == trail.depth and before_replies(opening) == prompt


def _exact(history: HistoryEnd, replied: int, turn_id: str, trail: Trail) -> Iterator[Match]:
    """A match takes in the last reply. It may go on, where the user's messages were recorded ahead of the request."""
    comparer, asked = Comparer(history.marks), len(list(takewhile(is_users, history.marks[replied:])))
    ends = [(end, 0) for end in range(replied, replied + asked + 1)]
    posted = min(trail.posted or 0, trail.own)
    ends += [(end, dropped) for end, _ in ends for dropped in range(1, posted + 1)]
    ends += [(replied, dropped) for dropped in range(posted + 1, trail.own)]
    if trail.marks[-1:] == [EMPTY_REPLY]:
        # Most clients leave an empty reply out, and the user writes on.
        ends += [(end, 1) for end in range(replied + 1, replied + asked)]
    for end, dropped in ends:
        length, moved = comparer.ends_with(end, trail.marks[: len(trail.marks) - dropped])
        if length > end - replied:
            is_whole = trail.depth - dropped - len(moved) == history.omitted + end
            if is_whole and length == min(end, len(trail.marks) - dropped - len(moved)):
                length = history.omitted + end
            # A history need not have the messages that were posted after a reply.
            cuts_off = dropped > posted
            meeting = Meeting(end, dropped, replaces=cuts_off)
            yield Match((length, 0), turn_id, trail, is_whole, meeting, stops_inside=cuts_off and end == replied)


def is_users(mark: str) -> bool:
    return not is_reply(mark)


async def _edited(
    conversation: Conversation, history: HistoryEnd, replied: int, trails: dict[str, Trail], *, must_be_close: bool
) -> list[Match]:
    """The replies to the same messages, scored by how close their text is to the history's last."""
    comparer, prompt = Comparer(history.marks), before_replies(history.marks[:replied])
    lengths = {
        name: comparer.leads_up_to(len(prompt), before_replies(trail.marks)).length
        for name, trail in trails.items()
        if trail.replies
    }
    longest = max(lengths.values(), default=0)
    if longest:
        siblings = {name: trails[name] for name, length in lengths.items() if length == longest}
    else:
        as_deep = {name: trails[name] for name in lengths if trails[name].depth == history.omitted + replied}
        siblings = as_deep | await _latest_swipes(conversation)
    # Users repeat themselves, so their line alone does not show the place of a reply that was rewritten whole.
    is_placed = longest > 0 and (longest == len(prompt) or any(map(is_reply, prompt[-longest:])))
    if not is_placed:
        siblings = {name: trail for name, trail in siblings.items() if trail.marks[-1] not in prompt}
    messages = Messages(conversation)
    edited = _pieces([history.texts.get(mark, "") for mark in history.marks[len(prompt) : replied]])
    await messages.get_many([message_id for trail in siblings.values() for message_id in trail.replies])
    matches = []
    for turn_id, trail in siblings.items():
        closeness = _closeness(edited, _pieces([reply.content for reply in await messages.get_many(trail.replies)]))
        if closeness >= LIKELY_EDIT or (is_placed and not must_be_close):
            is_whole = trail.depth - len(trail.replies) == history.omitted + len(prompt)
            meeting = meet_at_replies(history.marks, len(prompt), trail.marks[len(before_replies(trail.marks)) :])
            matches.append(Match((longest, closeness), turn_id, trail, is_whole, meeting))
    return matches


async def _latest_swipes(conversation: Conversation) -> dict[str, Trail]:
    """For a history that is cut so short, or so changed, that it does not show what the reply answered."""
    await conversation.visit()
    prompt = before_replies((await Messages(conversation).trail()).marks)[-1:]
    turns = await conversation.turns.indexed(prompt, CANDIDATES_PER_KEY)
    return {turn_id: turn.trail for turn_id, turn in turns.items() if turn.trail and turn.trail.replies}


def _pieces(texts: Sequence[str]) -> Counter[str]:
    """Unlike words, these can be counted in any script."""
    text = f" {' '.join(' '.join(texts)[:COMPARED_CHARACTERS].casefold().split())} "
    return Counter(text[start : start + PIECE_LENGTH] for start in range(max(1, len(text) - PIECE_LENGTH + 1)))


def _closeness(first: Counter[str], second: Counter[str]) -> float:
    return 2 * (first & second).total() / max(1, first.total() + second.total())
