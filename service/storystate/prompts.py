"""A client's request: its messages summed up for the workers, and with a briefing, the requests for the provider."""

from array import array
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import accumulate, compress, count, groupby, islice
from operator import sub
from threading import Lock

import msgspec
from cachetools import LRUCache, cached
from msgspec import Raw

from storystate.contracts.chat import Briefing, ChatMessage, ChatRequest, Handover, HistoryEnd, Said
from storystate.contracts.messages import text_of
from storystate.contracts.prompts import Piece, Spoken, Window
from storystate.layout import NO_ROOM, Layout, Sent, lay_out, size_of
from storystate.models.completion import Json, without
from storystate.models.failures import ModelProblem
from storystate.models.traits import SYSTEM_ROLES, with_one_system_message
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
CUT_RESULT = "… (cut off, to fit the context window)"
# The marks and sizes of so many runs of messages are remembered, in about 12 MB. Their texts are not.
RUN_MESSAGES, REMEMBERED_RUNS = 64, 8000

_DIALOGUE = frozenset({"user", "assistant", "tool"})
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
_LENGTH_FIELDS = ("max_completion_tokens", "max_tokens")

_split_object = msgspec.json.Decoder(dict[str, Raw]).decode
_split_array = msgspec.json.Decoder(list[Raw] | None).decode
_decode_message = msgspec.json.Decoder(ChatMessage).decode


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
        self.sizes = [*map(_size, messages[:start], self.texts), *sizes]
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


class Prompt:
    """The provider's requests for one reply."""

    def __init__(
        self,
        request: ChatRequest,
        body: bytes,
        context: Briefing,
        *,
        history: History | None = None,
        one_system_message: bool = False,
    ) -> None:
        self._request, self._briefing, self._one_system_message = request, context, one_system_message
        self.window, self.weight = context.window, weight_of(request, body)
        self._fields: Json = _split_object(body)
        self.client_tools = {tool.function.name for tool in request.tools or () if tool.function}
        self._tools = _split_array(self._fields.get("tools", b"null")) or []
        self.agent_tools = {name: tool for name, tool in context.tools.items() if name not in self.client_tools}
        self.offers_agent_tools = request.tool_choice != "none"
        if request.tool_choice == "none":
            self._fields["tool_choice"] = Raw(b'"none"')
        # The earlier handovers of this reply, which the next request will need again.
        self.handovers: list[Handover] = []
        history = history or History(request.messages)
        encoded = _split_array(self._fields["messages"]) or []
        sent = list(map(Sent, history.roles, encoded, history.texts, history.sizes))
        sent = self._resumed(sent) if context.is_stored else self._restored(sent)
        # A request of nothing but system messages says what is to come after the stored chat.
        at = 0 if history.opening == len(encoded) and context.is_stored else history.opening
        self._chat = [*sent[:at], *map(_recorded, context.earlier), *sent[at:]]
        self._omitted = history.places[context.omitted] - history.opening if context.omitted else 0
        # Of the last request, and the least that it could have been, in bytes.
        self.size = self.least_size = self._least_characters = 0

    def request(self, model: str, rounds: list[Json], *, with_tools: bool) -> Json:
        """`rounds` has the messages that the tool loop has added so far."""
        tools = self._offered_tools()
        request: Json = self._fields | {"model": model, "messages": self._fit(rounds).messages, "tools": tools}
        if self._one_system_message:
            request["messages"] = with_one_system_message(request["messages"])
        if self._request.stream:
            # The only field that is added: without it a stream reports no usage.
            options = _split_object(request["stream_options"]) if self._request.stream_options else {}
            request["stream_options"] = options | {"include_usage": True}
        if self.window.tokens and (self.window.answer_tokens or 0) > (left := self.window.left_after(self.size)):
            # Many providers count the longest answer against the window.
            request |= {name: left for name in _LENGTH_FIELDS if name in request}
        if not tools:
            return without(request, *_TOOL_FIELDS)
        if not with_tools:
            # Some providers refuse the results of calls in a request that has no tools.
            return request | {"tool_choice": "none"}
        if rounds and not (self._request.tool_choice == "required" and self.client_tools):
            # A forced call has been made, and forcing it again would never let the model answer.
            return without(request, "tool_choice")
        return request

    def could_fit(self, window: Window) -> bool:
        return not window.is_too_small_for(self._least_characters)

    def pieces(self) -> list[Piece]:
        """What the first request is made of, and what was left out of it."""
        layout, tokens = self._fit([]), self.window.tokens_in
        pieces = [
            Piece(part.source, part.text, tokens(size_of(part.text)), part.why, part.role, part.place is None)
            for part in layout.parts
        ]
        for at, sent in enumerate(self._chat):
            why = "The client sent it." if isinstance(sent.message, Raw) else "It is recorded on this branch."
            left_out = at in layout.dropped
            pieces.append(
                Piece("history", sent.text, tokens(sent.size), NO_ROOM if left_out else why, sent.role, left_out)
            )
        if tools := self._offered_tools():
            text, why = msgspec.json.encode(tools).decode(), "The model may call them."
            pieces.append(Piece("tools", text, tokens(sum(map(len, tools))), why, None, False))
        return pieces

    def _offered_tools(self) -> list[Raw]:
        return [*(self.agent_tools.values() if self.offers_agent_tools else ()), *self._tools]

    def _fit(self, rounds: list[Json]) -> Layout:
        tools, added = sum(map(len, self._offered_tools())), list(map(_made, rounds))
        room = None if self.window.room is None else self.window.room - tools
        chat = [*self._chat, *added]
        layout = lay_out(self._briefing.parts, chat, room, self._omitted)
        if room is not None and layout.size > room:
            chat = _with_shorter_results(chat, layout.dropped.stop, layout.size - room)
            layout = lay_out(self._briefing.parts, chat, room, self._omitted)
        self.size, self.least_size = layout.size + tools, layout.least_size + tools
        self._least_characters = layout.least_characters + tools
        if not self.could_fit(self.window):
            raise too_long(self.window, self.least_size)
        return layout

    def _restored(self, sent: list[Sent]) -> list[Sent]:
        """The client saw only the calls to its own tools. The model gets back all that it said and learnt."""
        messages, waiting = self._request.messages, list(self._briefing.handovers)
        if not waiting:
            return sent
        start = max((at for at, each in enumerate(sent) if each.role == "user"), default=0)
        restored = sent[:start]
        for message, own in zip(messages[start:], sent[start:], strict=True):
            call_ids = [call.get("id") for call in message.tool_calls or ()]
            if handover := next((each for each in waiting if each.call_ids == call_ids), None):
                waiting.remove(handover)
                self.handovers.append(handover)
                restored += map(_kept, handover.messages)
            else:
                restored.append(own)
        return restored

    def _resumed(self, sent: list[Sent]) -> list[Sent]:
        """With stored history the client sends only its last results, so the handovers keep the earlier ones."""
        results = [each.message for each in sent if each.role == "tool" and isinstance(each.message, Raw)]
        if not (results and self._briefing.handovers):
            return sent
        *earlier, last = self._briefing.handovers
        self.handovers = [*earlier, Handover(last.call_ids, [*last.messages, *results], last.notes)]
        kept = [_kept(message) for handover in self.handovers for message in handover.messages]
        return [*(each for each in sent if each.role in SYSTEM_ROLES), *kept]


def weight_of(request: ChatRequest, body: bytes) -> int:
    """In the items of `pacing.aside`. A story of a few thousand turns is still quicker without a thread."""
    return max(len(request.messages) // 4, len(request.tools or ()), len(body) // 1024)


def too_long(window: Window, size: int) -> ModelProblem:
    detail = (
        f"The instructions, the tools and the user's last message take about {window.tokens_in(size):,} tokens, "
        f"and the model's window of {window.tokens:,} must also hold the answer. Shorten them, or lower `max_tokens`."
    )
    return ModelProblem(400, "context_length_exceeded", detail)


def reply_said(text: str, calls: Sequence[Json], name: str | None = None) -> Said:
    return Said("assistant", name, text, _reply_mark(text, calls))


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
    return " ".join(marks), array("Q", map(_size, run, texts))


def _digest(run: Sequence[ChatMessage]) -> bytes:
    try:
        encoded = msgspec.msgpack.encode(run)
    except OverflowError:
        # Slower, but it holds a number of any size.
        encoded = msgspec.json.encode(run)
    return sha256(encoded).digest()


# Frontends resend the whole history with every turn. Hashing a run at once costs an eighth of measuring its messages.
_measure_once = cached(LRUCache(REMEMBERED_RUNS), _digest, Lock())(_measure)


def _size(message: ChatMessage, text: str) -> int:
    size = size_of(text)
    if isinstance(message.content, list):
        size += ATTACHMENT_BYTES * sum("text" not in part for part in message.content)
    return size + len(msgspec.json.encode(message.tool_calls)) if message.tool_calls else size


def _recorded(spoken: Spoken) -> Sent:
    return Sent(spoken.role, {"role": spoken.role, "content": spoken.content}, spoken.content, size_of(spoken.content))


def _kept(encoded: Raw) -> Sent:
    message = _decode_message(encoded)
    text = text_of(message.content)
    return Sent(message.role, encoded, text, _size(message, text))


def _made(message: Json) -> Sent:
    """One of this reply's. Reasoning goes back with it, and takes room too."""
    return Sent(message["role"], message, text_of(message.get("content")), len(msgspec.json.encode(message)))


def _with_shorter_results(chat: list[Sent], start: int, excess: int) -> list[Sent]:
    """Of the results from `start` on, the longest lose their ends first. That includes those of handovers."""
    shortened = list(chat)
    results = [(at, sent) for at, sent in enumerate(chat[start:], start) if sent.role == "tool"]
    for at, sent in sorted(results, key=lambda numbered: -numbered[1].size):
        if excess > 0 and len(sent.text) > len(CUT_RESULT):
            fields = _split_object(sent.message) if isinstance(sent.message, Raw) else sent.message
            length = max(0, size_of(sent.text) - excess - size_of(CUT_RESULT))
            text = sent.text.encode()[:length].decode(errors="ignore") + CUT_RESULT
            size = sent.size - size_of(sent.text) + size_of(text)
            shortened[at], excess = Sent("tool", fields | {"content": text}, text, size), excess - sent.size + size
    return shortened
