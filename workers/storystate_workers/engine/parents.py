"""Which turn a client's history continues, when the client does not say.

Turns are found through an index and compared by their trails, so the cost does not grow with the conversation.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from storystate.contracts.chat import HistoryEnd, ParentSource
from storystate.contracts.conversations import START
from storystate.storage.conversation import Conversation
from storystate.storage.messages import Messages
from storystate.storage.trails import Trail, before_replies, common_tail, depth_key, is_reply

CANDIDATES_PER_KEY = 32
# Where only its text suggests that a message is an edit of a reply, it must be this close.
LIKELY_EDIT = 0.6
COMPARED_CHARACTERS = 10_000


class Inferred(NamedTuple):
    parent: str
    source: ParentSource


class _Match(NamedTuple):
    score: tuple[float, float]
    turn: str
    trail: Trail
    # The history is the whole branch, and not only its end.
    is_whole: bool
    # The history stops before the turn's last message, so it continues what the turn continued.
    stops_inside: bool = False


async def infer_parent(conversation: Conversation, history: HistoryEnd) -> Inferred:
    if not any(map(is_reply, history.marks)):
        return Inferred(START, "start")
    replied = len(_through_last_reply(history.marks))
    keys = {*history.marks[max(0, replied - 2) :], *before_replies(history.marks[:replied])[-1:]}
    keys.add(depth_key(history.omitted + replied))
    turns = await conversation.turns.indexed(keys, CANDIDATES_PER_KEY)
    trails = {turn_id: turn.trail for turn_id, turn in turns.items() if turn.trail}

    if matches := [match for turn_id, trail in trails.items() for match in _exact(history, turn_id, trail)]:
        parent = await _choose(conversation, matches)
        return Inferred(parent, "start" if parent == START else "match")
    if matches := await _edited(conversation, history, trails):
        return Inferred(await _choose(conversation, matches), "edited")
    if history.if_prefilled:
        return await infer_parent(conversation, history.if_prefilled)
    if not history.omitted and not before_replies(history.marks[:replied]):
        return Inferred(START, "start")
    return Inferred(conversation.record.head, "head")


def _through_last_reply(marks: Sequence[str]) -> Sequence[str]:
    return marks[: next(end for end in range(len(marks), 0, -1) if is_reply(marks[end - 1]))]


def _exact(history: HistoryEnd, turn_id: str, trail: Trail) -> Iterator[_Match]:
    """A match takes in the last reply. It may go on, where the user's messages were recorded ahead of the request."""
    replied = len(_through_last_reply(history.marks))
    ends = [(end, 0) for end in range(replied, len(history.marks) + 1)]
    ends += [(replied, dropped) for dropped in range(1, trail.own)]
    for end, dropped in ends:
        length = common_tail(history.marks[:end], trail.marks[: len(trail.marks) - dropped])
        if length > end - replied:
            is_whole = trail.depth - dropped == history.omitted + end
            if is_whole and length == min(end, len(trail.marks) - dropped):
                length = history.omitted + end
            yield _Match((length, 0), turn_id, trail, is_whole, dropped > 0)


async def _edited(conversation: Conversation, history: HistoryEnd, trails: dict[str, Trail]) -> list[_Match]:
    """The replies to the same messages, scored by how close their text is to the history's last."""
    prompt = before_replies(_through_last_reply(history.marks))
    lengths = {
        name: common_tail(prompt, before_replies(trail.marks)) for name, trail in trails.items() if trail.replies
    }
    longest = max(lengths.values(), default=0)
    if longest:
        siblings = {name: trails[name] for name, length in lengths.items() if length == longest}
    else:
        siblings = await _latest_swipes(conversation)
    messages, edited = Messages(conversation), _trigrams(history.replies)
    await messages.get_many([message_id for trail in siblings.values() for message_id in trail.replies])
    matches = []
    for turn_id, trail in siblings.items():
        closeness = _closeness(edited, _trigrams([reply.content for reply in await messages.get_many(trail.replies)]))
        if closeness >= LIKELY_EDIT or (longest and not history.if_prefilled):
            is_whole = trail.depth - len(trail.replies) == history.omitted + len(prompt)
            matches.append(_Match((longest, closeness), turn_id, trail, is_whole))
    return matches


async def _latest_swipes(conversation: Conversation) -> dict[str, Trail]:
    """For a history that is cut so short, or so changed, that it does not show what the reply answered."""
    await conversation.visit()
    prompt = before_replies((await Messages(conversation).trail()).marks)[-1:]
    turns = await conversation.turns.indexed(prompt, CANDIDATES_PER_KEY)
    return {turn_id: turn.trail for turn_id, turn in turns.items() if turn.trail and turn.trail.replies}


async def _choose(conversation: Conversation, matches: list[_Match]) -> str:
    top, head = max(match.score for match in matches), conversation.record.head
    tied = [match for match in matches if match.score == top]
    if len(tied) == 1 and tied[0].turn == head and not tied[0].stops_inside:
        return head
    await conversation.visit()
    messages = Messages(conversation)
    placers = await messages.placed_by([match.trail.last for match in tied])
    on_head = {match.turn for match, placer in zip(tied, placers, strict=True) if placer == match.turn}
    # Of equals, `max` takes the first, which here is the newest.
    best = max(reversed(tied), key=lambda match: (match.turn in on_head, match.is_whole, not match.stops_inside))
    if best.stops_inside:
        return (await conversation.turns.get(best.turn)).parent or START
    if best.turn not in on_head:
        return best.turn
    # Turns without messages, such as manual edits, may lie between this reply and the next.
    following = await messages.turn_after(best.trail.last)
    return head if following is None else (await conversation.turns.get(following)).parent or START


def _trigrams(texts: Sequence[str]) -> Counter[str]:
    """Unlike words, these can be counted in any script."""
    text = f" {' '.join(' '.join(texts)[:COMPARED_CHARACTERS].casefold().split())} "
    return Counter(text[start : start + 3] for start in range(len(text) - 2))


def _closeness(first: Counter[str], second: Counter[str]) -> float:
    return 2 * (first & second).total() / max(1, first.total() + second.total())
