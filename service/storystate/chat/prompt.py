"""What the provider is asked: the client's request, with the character's context and tools worked in."""

import msgspec
from msgspec import Raw

from storystate.contracts.chat import ChatContext, ChatRequest, Handover
from storystate.models.completion import Json, without

_SYSTEM_ROLES = ("system", "developer")
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")

_split_object = msgspec.json.Decoder(dict[str, Raw]).decode
_split_array = msgspec.json.Decoder(list[Raw] | None).decode


class Prompt:
    """Whatever the client sent stays the bytes that it sent."""

    def __init__(self, request: ChatRequest, body: bytes, context: ChatContext, *, one_system_message: bool) -> None:
        self._request = request
        self._fields: Json = _split_object(body)
        self.client_tools = {tool.function.name for tool in request.tools or () if tool.function}
        self._tools = _split_array(self._fields.get("tools", b"null")) or []
        if request.tool_choice != "none":
            self._tools = [tool for name, tool in context.tools.items() if name not in self.client_tools] + self._tools
        # The earlier handovers of this reply, which the next request will need again.
        self.handovers: list[Handover] = []
        self._messages = self._with_context(context, one_system_message)

    def request(self, model: str, rounds: list[Json], *, with_tools: bool) -> Json:
        """`rounds` has the messages that the tool loop has added so far."""
        request: Json = self._fields | {"model": model, "messages": [*self._messages, *rounds], "tools": self._tools}
        if self._request.stream:
            # The only field that is added: without it a stream reports no usage.
            options = _split_object(request["stream_options"]) if self._request.stream_options else {}
            request["stream_options"] = options | {"include_usage": True}
        if not (with_tools and self._tools):
            return without(request, *_TOOL_FIELDS)
        if rounds and not (self._request.tool_choice == "required" and self.client_tools):
            # A forced call has been made, and forcing it again would never let the model answer.
            return without(request, "tool_choice")
        return request

    def _with_context(self, context: ChatContext, one_system_message: bool) -> list[Raw | Json]:
        """The state goes just before the user's last message, so that a change in it leaves the cached prefix whole."""
        roles = [message.role for message in self._request.messages]
        messages: list[Raw | Json] = [*(_split_array(self._fields["messages"]) or ())]
        opening = next((index for index, role in enumerate(roles) if role not in _SYSTEM_ROLES), len(roles))
        last_user = max((index for index, role in enumerate(roles) if role == "user"), default=None)
        late = opening if last_user is None else last_user
        messages[late:] = self._with_handovers(messages, late, context.handovers)
        fixed, state = context.fixed, context.state
        if one_system_message and last_user is None:
            fixed, state = "\n\n".join(filter(None, (fixed, state))), ""
        if state and one_system_message:
            messages[late] = self._prefixed(messages[late], late, state)
        elif state:
            messages.insert(late, {"role": "system", "content": state})
        if fixed and one_system_message and opening:
            messages[0] = self._prefixed(messages[0], 0, fixed)
        elif fixed:
            messages.insert(0, {"role": "system", "content": fixed})
        return messages

    def _with_handovers(self, messages: list[Raw | Json], start: int, handovers: list[Handover]) -> list[Raw | Json]:
        """The client saw only the calls to its own tools. The model gets back all that it said and learnt."""
        restored: list[Raw | Json] = []
        waiting = list(handovers)
        for message, sent in zip(self._request.messages[start:], messages[start:], strict=True):
            call_ids = [call.get("id") for call in message.tool_calls or ()]
            if handover := next((each for each in waiting if each.call_ids == call_ids), None):
                waiting.remove(handover)
                self.handovers.append(handover)
                restored += handover.messages
            else:
                restored.append(sent)
        return restored

    def _prefixed(self, sent: Raw | Json, index: int, text: str) -> Json:
        fields: Json = _split_object(msgspec.json.encode(sent))
        content = self._request.messages[index].content
        if isinstance(content, list):
            return fields | {"content": [{"type": "text", "text": text}, *content]}
        return fields | {"content": f"{text}\n\n{content or ''}"}
