"""A request's messages, compared with those that the conversation has recorded."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice, takewhile
from typing import NamedTuple

from storystate.contracts.chat import ChatContext, ChatMessage, HistoryEnd, Said
from storystate.contracts.messages import text_of
from storystate.models.completion import Json
from storystate.storage.state.turns import TRAIL_LENGTH, Comparer, after_last_reply, before_replies, is_reply, mark_of

# Of a history that is longer, only the end is recorded.
MAX_RECORDED = 10_000
# The last reply may be followed by a note in the assistant's name, and then by a prefill.
REPLY_RUNS = 3


class News(NamedTuple):
    # The ids of the recorded messages that the client has edited or moved.
    superseded: list[str]
    heard: list[Said]


class _Difference(NamedTuple):
    # Where the history's new messages begin.
    start: int
    # Places in the branch.
    edited: Sequence[int] = ()
    moved: Sequence[int] = ()


def reply_said(text: str, calls: Sequence[Json], name: str | None = None) -> Said:
    """A reply without text is recognised by its calls."""
    mark = mark_of("assistant", text.strip() or " ".join(str(call.get("id")) for call in calls))
    assert mark is not None
    return Said("assistant", name, text, mark)


class History:
    def __init__(self, messages: Sequence[ChatMessage]) -> None:
        dialogue = [message for message in messages if message.role in ("user", "assistant", "tool")]
        self._is_open = bool(dialogue) and dialogue[-1].role == "assistant"
        self._spoken = [
            message
            for message in dialogue
            if message.role == "assistant" or (message.role == "user" and text_of(message.content).strip())
        ]

    def end(self) -> HistoryEnd:
        said = list(_said(self._spoken[-TRAIL_LENGTH:]))
        runs = (list(run) for role, run in groupby(reversed(said), lambda each: each.role) if role == "assistant")
        texts = {each.mark: each.text for run in islice(runs, REPLY_RUNS) for each in run}
        return HistoryEnd([each.mark for each in said], len(self._spoken) - len(said), texts, self._is_open)

    def news(self, branch: ChatContext) -> News:
        """What the branch does not have yet."""
        said = list(_said(self._spoken[-MAX_RECORDED:]))
        marks = [each.mark for each in said]
        start, edited, moved = _lined_up(marks, branch) or _unaligned(marks, branch)
        is_prefill = self._is_open and bool(before_replies(marks)) and not (edited and _only_replies(marks[start:]))
        return News([branch.ids[place] for place in (*edited, *moved)], said[start : len(said) - is_prefill])


def _said(messages: Sequence[ChatMessage]) -> Iterator[Said]:
    for message in messages:
        text = text_of(message.content)
        if message.role == "assistant":
            yield reply_said(text, message.tool_calls or (), message.name)
        elif mark := mark_of("user", text):
            yield Said("user", message.name, text, mark)


def _only_replies(marks: Sequence[str]) -> bool:
    return all(map(is_reply, marks))


def _lined_up(marks: list[str], branch: ChatContext) -> _Difference | None:
    """Finds where in the history the branch ends, or else what its last replies answered."""
    comparer, prompt = Comparer(marks), before_replies(branch.marks)
    replies = branch.marks[len(prompt) :]
    # A request at a known turn may be the very one that the turn has answered.
    may_repeat = branch.draft != branch.place.turn
    edits = _places_of_edits(marks, branch, len(replies))
    best: tuple[int, bool, bool, int, list[int]] = (0, False, False, 0, [])
    for end in range(1, len(marks) + 1):
        length, moved = comparer.ends_with(end, branch.marks)
        best = max(best, (length, True, end + len(moved) == branch.depth, end, moved))
        if replies and (end in edits if end < len(marks) else may_repeat):
            length, moved = comparer.leads_up_to(end, prompt)
            best = max(best, (length, False, end + len(moved) == branch.depth - len(replies), end, moved))
    length, is_exact, _, end, moved = best
    if not length:
        return None
    if is_exact or end == len(marks):
        return _Difference(end, moved=moved)
    pairs = enumerate(zip(marks[end:], replies, strict=False))
    unchanged = next((count for count, (sent, known) in pairs if sent != known), min(len(replies), len(marks) - end))
    return _Difference(end + unchanged, range(len(prompt) + unchanged, len(branch.marks)), moved)


def _places_of_edits(marks: list[str], branch: ChatContext, replies: int) -> set[int]:
    """Where the history may have the branch's last replies in another form."""
    if branch.edit is not None:
        end = _after_last(branch.edit, marks)
        return set(takewhile(lambda place: is_reply(marks[place]), reversed(range(end))))
    kept_until = _after_last(branch.marks[-1], marks) if replies else len(marks)
    return {place for place in range(max(0, kept_until - replies), len(marks)) if is_reply(marks[place])}


def _after_last(mark: str, marks: list[str]) -> int:
    return next((end for end in range(len(marks), 0, -1) if marks[end - 1] == mark), 0)


def _unaligned(marks: list[str], branch: ChatContext) -> _Difference:
    """For a history that is cut so short, or so changed, that it does not show where the branch ends."""
    if branch.edit is not None:
        replies = range(len(before_replies(branch.marks)), len(branch.marks))
        start = _after_last(branch.edit, marks) - 1
        return _Difference(start, [place for place in replies if branch.marks[place] not in marks])
    # Only what follows the last reply is surely new.
    known = (index + 1 for index in range(after_last_reply(marks)) if marks[index] in branch.marks)
    return _Difference(max(known, default=0))
