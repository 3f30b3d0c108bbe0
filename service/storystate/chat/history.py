"""A request's messages, compared with those that the conversation has recorded."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from storystate.chat.completion import Json
from storystate.contracts.chat import ChatContext, ChatMessage, HistoryEnd, Said
from storystate.contracts.messages import text_of
from storystate.storage.trails import TRAIL_LENGTH, before_replies, common_tail, is_reply, mark_of

# Of a history that is longer, only the end is recorded.
MAX_RECORDED = 10_000


class News(NamedTuple):
    # The ids of the recorded replies that the client has edited.
    superseded: list[str]
    heard: list[Said]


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
        omitted = len(self._spoken) - len(said)
        return _end(said, omitted, _end(said[:-1], omitted, None) if self._is_open else None)

    def news(self, branch: ChatContext) -> News:
        """What the branch does not have yet."""
        said = list(_said(self._spoken[-MAX_RECORDED:]))
        marks = [each.mark for each in said]
        start, superseded = _overlap(marks, branch)
        if start is None:
            # With nothing to line up on, only what follows the last reply is surely new.
            last_reply = max((index for index, mark in enumerate(marks) if is_reply(mark)), default=-1)
            known = (index + 1 for index in range(last_reply + 1) if marks[index] in branch.marks)
            start = max(known, default=0)
        is_prefilled = self._is_open and not superseded and bool(before_replies(marks))
        return News(superseded, said[start : len(said) - is_prefilled])


def _said(messages: Sequence[ChatMessage]) -> Iterator[Said]:
    for message in messages:
        text = text_of(message.content)
        if message.role == "assistant":
            yield reply_said(text, message.tool_calls or (), message.name)
        elif mark := mark_of("user", text):
            yield Said("user", message.name, text, mark)


def _end(said: list[Said], omitted: int, if_prefilled: HistoryEnd | None) -> HistoryEnd:
    backwards = said[::-1]
    since_reply = len(list(takewhile(lambda each: each.role == "user", backwards)))
    replies = takewhile(lambda each: each.role == "assistant", islice(backwards, since_reply, None))
    return HistoryEnd([each.mark for each in said], omitted, [each.text for each in replies][::-1], if_prefilled)


def _overlap(marks: list[str], branch: ChatContext) -> tuple[int | None, list[str]]:
    """Where in the history the branch ends, and which of the branch's last replies the history has in another form."""
    prompt = before_replies(branch.marks)
    replies = branch.marks[len(prompt) :]
    # A request at a known turn may be the very one that the turn has answered.
    may_repeat = branch.draft != branch.place.turn
    best: tuple[int, bool, bool, int] = (0, False, False, 0)
    for end in range(1, len(marks) + 1):
        window = marks[max(0, end - TRAIL_LENGTH) : end]
        best = max(best, (common_tail(window, branch.marks), True, end == branch.depth, end))
        if replies and (is_reply(marks[end]) if end < len(marks) else may_repeat):
            best = max(best, (common_tail(window, prompt), False, end == branch.depth - len(replies), end))
    length, is_exact, _, end = best
    if not length:
        return None, []
    if is_exact or end == len(marks):
        return end, []
    unchanged = common_tail(marks[end : end + len(replies)][::-1], replies[::-1])
    return end + unchanged, branch.replies[unchanged:]
