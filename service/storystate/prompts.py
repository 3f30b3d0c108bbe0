"""A client's messages: summed up for the workers, and laid out with the character's parts for the provider."""

from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import msgspec
from msgspec import Raw

from storystate.contracts.chat import Briefing, ChatMessage, ChatRequest, Handover, HistoryEnd, Said
from storystate.contracts.messages import text_of
from storystate.contracts.prompts import PromptPart
from storystate.models.completion import Json, without
from storystate.models.traits import SEPARATOR, SYSTEM_ROLES, with_one_system_message
from storystate.storage.state.turns import TRAIL_LENGTH, mark_of

# Of a history that is longer, only the end is recorded.
MAX_RECORDED = 10_000
# The last reply may be followed by a note in the assistant's name, and then by a prefill.
REPLY_RUNS = 3
# How much of the end of a user's message is searched for replies that it quotes.
QUOTING_CHARACTERS = 256 * 1024

_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")

_split_object = msgspec.json.Decoder(dict[str, Raw]).decode
_split_array = msgspec.json.Decoder(list[Raw] | None).decode


class Sent(NamedTuple):
    """A message of the client's, which stays the bytes that it sent."""

    role: str
    encoded: Raw


class History:
    """What the user and the assistant have said, as the client tells it."""

    def __init__(self, messages: Sequence[ChatMessage]) -> None:
        dialogue = [message for message in messages if message.role in ("user", "assistant", "tool")]
        self._is_open = bool(dialogue) and dialogue[-1].role == "assistant"
        self._said = [said for message in dialogue[-MAX_RECORDED:] if (said := _said(message))]
        self._omitted = sum(message.role != "tool" for message in dialogue[:-MAX_RECORDED])

    def end(self) -> HistoryEnd:
        last = self._said[-TRAIL_LENGTH:]
        runs = (list(run) for role, run in groupby(reversed(last), lambda each: each.role) if role == "assistant")
        texts = {each.mark: each.text for run in islice(runs, REPLY_RUNS) for each in run}
        if all(each.role == "user" for each in last[:-1]):
            longest = max((each for each in last if each.role == "user"), key=lambda each: len(each.text), default=None)
            texts |= {longest.mark: longest.text[-QUOTING_CHARACTERS:]} if longest else {}
        return HistoryEnd([each.mark for each in self._said], self._omitted, texts, self._is_open)

    def said(self, places: Iterable[int]) -> dict[int, Said]:
        """The messages at these places among the marks."""
        return {place: self._said[place] for place in places}


class Prompt:
    """The provider's requests for one reply."""

    def __init__(
        self, request: ChatRequest, body: bytes, context: Briefing, *, one_system_message: bool = False
    ) -> None:
        self._request = request
        self._fields: Json = _split_object(body)
        self.client_tools = {tool.function.name for tool in request.tools or () if tool.function}
        self._tools = _split_array(self._fields.get("tools", b"null")) or []
        self.agent_tools = {name: tool for name, tool in context.tools.items() if name not in self.client_tools}
        self.offers_agent_tools = request.tool_choice != "none"
        if request.tool_choice == "none":
            self._fields["tool_choice"] = Raw(b'"none"')
        # The earlier handovers of this reply, which the next request will need again.
        self.handovers: list[Handover] = []
        self._messages = lay_out(context.parts, self._sent(context.handovers))
        if one_system_message:
            self._messages = with_one_system_message(self._messages)

    def request(self, model: str, rounds: list[Json], *, with_tools: bool) -> Json:
        """`rounds` has the messages that the tool loop has added so far."""
        tools = [*(self.agent_tools.values() if self.offers_agent_tools else ()), *self._tools]
        request: Json = self._fields | {"model": model, "messages": [*self._messages, *rounds], "tools": tools}
        if self._request.stream:
            # The only field that is added: without it a stream reports no usage.
            options = _split_object(request["stream_options"]) if self._request.stream_options else {}
            request["stream_options"] = options | {"include_usage": True}
        if not tools:
            return without(request, *_TOOL_FIELDS)
        if not with_tools:
            # Some providers refuse the results of calls in a request that has no tools.
            return request | {"tool_choice": "none"}
        if rounds and not (self._request.tool_choice == "required" and self.client_tools):
            # A forced call has been made, and forcing it again would never let the model answer.
            return without(request, "tool_choice")
        return request

    def _sent(self, handovers: list[Handover]) -> list[Sent]:
        """The client saw only the calls to its own tools. The model gets back all that it said and learnt."""
        messages, waiting = self._request.messages, list(handovers)
        encoded = _split_array(self._fields["messages"]) or []
        sent = [Sent(message.role, raw) for message, raw in zip(messages, encoded, strict=True)]
        start = _last_of("user", sent) or 0
        restored = sent[:start]
        for message, own in zip(messages[start:], sent[start:], strict=True):
            call_ids = [call.get("id") for call in message.tool_calls or ()]
            if handover := next((each for each in waiting if each.call_ids == call_ids), None):
                waiting.remove(handover)
                self.handovers.append(handover)
                restored += (Sent("assistant", raw) for raw in handover.messages)
            else:
                restored.append(own)
        return restored


def lay_out(parts: Sequence[PromptPart], sent: Sequence[Sent]) -> list[Raw | Json]:
    """The provider's messages. In each place the parts go by priority, and neighbours of one role share a message.

    Late parts stand just before the user's last message, so that a change in them leaves the cached prefix whole.
    """
    messages: list[Raw | Json] = [message.encoded for message in sent]
    ordered = sorted(parts, key=lambda part: -part.priority)
    opening, late = ([part for part in ordered if part.place == place] for place in ("opening", "late"))
    own_opening = next((place for place, message in enumerate(sent) if message.role not in SYSTEM_ROLES), len(sent))
    last_user = _last_of("user", sent)
    at = own_opening if last_user is None else last_user
    messages[at:at] = _messages_of(late)
    return [*_messages_of(opening), *messages]


def reply_said(text: str, calls: Sequence[Json], name: str | None = None) -> Said:
    """A reply without text is recognised by its calls."""
    mark = mark_of("assistant", text.strip() or " ".join(str(call.get("id")) for call in calls))
    assert mark is not None
    return Said("assistant", name, text, mark)


def _said(message: ChatMessage) -> Said | None:
    text = message.content if isinstance(message.content, str) else text_of(message.content)
    if message.role == "assistant":
        return reply_said(text, message.tool_calls or (), message.name)
    mark = mark_of(message.role, text)
    return Said("user", message.name, text, mark) if mark else None


def _last_of(role: str, sent: Sequence[Sent]) -> int | None:
    return next((place for place in reversed(range(len(sent))) if sent[place].role == role), None)


def _messages_of(parts: Sequence[PromptPart]) -> list[Json]:
    runs = groupby(parts, lambda part: part.role)
    return [{"role": role, "content": SEPARATOR.join(part.text for part in run)} for role, run in runs]
