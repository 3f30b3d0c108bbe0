"""A client's messages, summed up for the workers as marks and sizes."""

from array import array
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import accumulate, compress, count, groupby, islice
from operator import sub
from threading import Lock

import msgspec
from cachetools import LRUCache, cached

from storystate.contracts.chat import ChatMessage, HistoryEnd, Said
from storystate.contracts.messages import text_of
from storystate.contracts.prompts import Spoken
from storystate.layout import size_of
from storystate.models.completion import Json
from storystate.models.traits import SYSTEM_ROLES
from storystate.storage.state.turns import TRAIL_LENGTH, mark_of

# Of a history that is longer, only the end is recorded.
MAX_RECORDED = 10_000
# The last reply may be followed by a note in the assistant's name, and then by a prefill.
REPLY_RUNS = 3
# How much of the end of a user's message is searched for replies that it quotes.
QUOTING_CHARACTERS = 256 * 1024
# How much of a history's end the agents can read before it is recorded, beside the user's last message.
READABLE_MESSAGES, READABLE_CHARACTERS = 100, 64 * 1024
# What a picture or a file takes of the window, about 1,000 tokens, however long its data is.
ATTACHMENT_BYTES = 4000
# The marks and sizes of so many runs of messages are remembered, in about 12 MB. Their texts are not.
RUN_MESSAGES, REMEMBERED_RUNS = 64, 8000

_DIALOGUE = frozenset({"user", "assistant", "tool"})


class History:
    """What the user and the assistant have said, as the client tells it."""

    def __init__(self, messages: Sequence[ChatMessage]) -> None:
        self._messages, self.roles = messages, [each.role for each in messages]
        self._last_role = next(filter(_DIALOGUE.__contains__, reversed(self.roles)), None)
        dialogue = compress(count(), map(_DIALOGUE.__contains__, self.roles)) if len(messages) > MAX_RECORDED else ()
        start = max(list(dialogue)[:-MAX_RECORDED], default=-1) + 1
        self._omitted = start - sum(role not in ("user", "assistant") for role in self.roles[:start])
        self.texts = [each.content if type(each.content) is str else text_of(each.content) for each in messages]
        marks, sizes = _measured(messages[start:])
        self.sizes = [*map(size_of_message, messages[:start], self.texts), *sizes]
        # Where each of those that are marked stands among all the messages.
        self.places, self._marks = list(compress(count(start), marks)), list(filter(None, marks))
        self.opening = next((at for at, role in enumerate(self.roles) if role not in SYSTEM_ROLES), len(messages))

    def end(self) -> HistoryEnd:
        last = self._last(TRAIL_LENGTH)
        runs = (list(run) for role, run in groupby(reversed(last), lambda each: each.role) if role == "assistant")
        texts = {each.mark: each.text for run in islice(runs, REPLY_RUNS) for each in run}
        if all(each.role == "user" for each in last[:-1]):
            longest = max((each for each in last if each.role == "user"), key=lambda each: len(each.text), default=None)
            texts |= {longest.mark: longest.text[-QUOTING_CHARACTERS:]} if longest else {}
        return HistoryEnd(
            marks=self._marks,
            omitted=self._omitted,
            texts=texts,
            is_open=self._last_role == "assistant",
            brings_results=self._last_role == "tool",
            sizes=self._marked_sizes(),
            other_size=sum(self.sizes[: self.opening] if self.places else self.sizes),
            last=self._readable(),
        )

    def said(self, places: Iterable[int]) -> dict[int, Said]:
        """The messages at these places among the marks."""
        return {place: self._said(place) for place in places}

    def last_of_the_user(self) -> list[str]:
        """The texts of the user's last messages in a row."""
        runs = (run for role, run in groupby(reversed(self.places), self.roles.__getitem__) if role == "user")
        return [self.texts[at] for at in next(runs, ())]

    def users_among(self, news: Iterable[int | Said]) -> list[str]:
        added = (each if isinstance(each, Said) else self._said(each) for each in news)
        return [each.text for each in added if each.role == "user"]

    def _said(self, place: int) -> Said:
        at, mark = self.places[place], self._marks[place]
        return Said("user" if self.roles[at] == "user" else "assistant", self._messages[at].name, self.texts[at], mark)

    def _last(self, most: int) -> list[Said]:
        return list(map(self._said, range(len(self.places))[-most:]))

    def _marked_sizes(self) -> list[int]:
        """Of each marked message, with the unmarked ones after it."""
        if self.places and self.places[0] + len(self.places) == len(self.sizes):
            return self.sizes[self.places[0] :]
        totals = [0, *accumulate(self.sizes)]
        starts = [totals[at] for at in self.places]
        return list(map(sub, [*starts[1:], totals[-1]], starts))

    def _readable(self) -> list[Spoken]:
        last, room = list[Spoken](), READABLE_CHARACTERS
        for at in reversed(self.places[-READABLE_MESSAGES:]):
            if (room := room - len(text := self.texts[at])) < 0 and any(each.role == "user" for each in last):
                break
            last.append(Spoken(self.roles[at], self._messages[at].name, text[-QUOTING_CHARACTERS:]))
        return last[::-1]


def reply_said(text: str, calls: Sequence[Json], name: str | None = None) -> Said:
    return Said("assistant", name, text, _reply_mark(text, calls))


def size_of_message(message: ChatMessage, text: str) -> int:
    size = size_of(text)
    if isinstance(message.content, list):
        size += ATTACHMENT_BYTES * sum("text" not in part for part in message.content)
    return size + len(msgspec.json.encode(message.tool_calls)) if message.tool_calls else size


def _reply_mark(text: str, calls: Sequence[Json]) -> str:
    """A reply without text is recognised by its calls."""
    mark = mark_of("assistant", text.strip() or " ".join(str(call.get("id")) for call in calls))
    assert mark is not None
    return mark


def _measured(messages: Sequence[ChatMessage]) -> tuple[list[str], list[int]]:
    """Each message's mark, which is empty if it has none, and its size."""
    marks, sizes = list[str](), list[int]()
    for start in range(0, len(messages), RUN_MESSAGES):
        run = messages[start : start + RUN_MESSAGES]
        joined_marks, packed_sizes = (_measure_once if len(run) == RUN_MESSAGES else _measure)(run)
        marks += joined_marks.split(" ")
        sizes += packed_sizes
    return marks, sizes


def _measure(run: Sequence[ChatMessage]) -> tuple[str, Sequence[int]]:
    """In a form that takes little memory."""
    texts = [text_of(each.content) for each in run]
    marks = (
        _reply_mark(text, each.tool_calls or ()) if each.role == "assistant" else mark_of(each.role, text) or ""
        for each, text in zip(run, texts, strict=True)
    )
    return " ".join(marks), array("Q", map(size_of_message, run, texts))


def _digest(run: Sequence[ChatMessage]) -> bytes:
    try:
        encoded = msgspec.msgpack.encode(run)
    except OverflowError:
        # Slower, but it holds a number of any size.
        encoded = msgspec.json.encode(run)
    return sha256(encoded).digest()


# Frontends resend the whole history with every turn. Hashing a run at once costs an eighth of measuring its messages.
_measure_once = cached(LRUCache(REMEMBERED_RUNS), _digest, Lock())(_measure)
