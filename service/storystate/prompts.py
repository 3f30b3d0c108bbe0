"""The requests for the provider, made from a client's request and a worker's briefing."""

import msgspec
from msgspec import Raw

from storystate.contracts.chat import Briefing, ChatMessage, ChatRequest, Handover
from storystate.contracts.messages import text_of
from storystate.contracts.prompts import Piece, Spoken, Window
from storystate.history import History, size_of_message
from storystate.layout import NO_ROOM, Layout, Sent, lay_out, size_of
from storystate.models.completion import Json, without
from storystate.models.failures import ModelProblem
from storystate.models.traits import SYSTEM_ROLES, with_one_system_message

CUT_RESULT = "… (cut off, to fit the context window)"

_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
_LENGTH_FIELDS = ("max_completion_tokens", "max_tokens")

_split_object = msgspec.json.Decoder(dict[str, Raw]).decode
_split_array = msgspec.json.Decoder(list[Raw] | None).decode
_decode_message = msgspec.json.Decoder(ChatMessage).decode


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


def _recorded(spoken: Spoken) -> Sent:
    return Sent(spoken.role, {"role": spoken.role, "content": spoken.content}, spoken.content, size_of(spoken.content))


def _kept(encoded: Raw) -> Sent:
    message = _decode_message(encoded)
    text = text_of(message.content)
    return Sent(message.role, encoded, text, size_of_message(message, text))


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
