"""One answer of a model, put together from a stream's chunks or read whole."""

from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from storystate import exact_json

Json = dict[str, Any]

# Fields that arrive whole, and that some providers repeat in every chunk. Other text arrives in pieces.
_WHOLE = frozenset({"role", "id", "type", "name", "thought_signature"})


class _Function(Struct):
    name: str | None = None


class _Call(Struct):
    id: str | None = None
    index: int | None = None
    function: _Function | None = None


class _Message(Struct):
    content: str | list[Json] | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None


class AnswerShape(Struct):
    """What a chunk or a whole answer is checked against. It then stays a dict, so that unknown fields survive."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None


@dataclass
class Completion:
    # The assistant's message with every field that the provider sent, fit to be sent back.
    message: Json = field(default_factory=lambda: {"role": "assistant", "content": None})
    finish_reason: str | None = None
    usage: Json = field(default_factory=dict)
    # The rest of the answer and of its choice, such as `model` and `logprobs`.
    envelope: Json = field(default_factory=dict)
    choice: Json = field(default_factory=dict)
    _call_at: dict[int | None, Json] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return text_in(self.message)

    @property
    def tool_calls(self) -> list[Json]:
        return self.message.get("tool_calls") or []

    @property
    def is_cut_off(self) -> bool:
        """If so, its last tool call may be half written, even where the arguments happen to parse."""
        return self.finish_reason in ("length", "content_filter")

    def add(self, chunk: Json) -> None:
        """Take in a chunk, or a whole answer."""
        self.envelope |= without(chunk, "choices", "usage")
        self.usage = chunk.get("usage") or self.usage
        for choice in (chunk.get("choices") or ())[:1]:
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            self.choice |= without(choice, "delta", "message", "finish_reason")
            if delta := choice.get("delta"):
                merge(self.message, without(delta, "tool_calls"))
                for piece in delta.get("tool_calls") or ():
                    merge(self._call_for(piece), without(piece, "index"))
            elif message := choice.get("message"):
                self.message |= message

    def name_calls(self, prefix: str) -> None:
        """Fill in what some providers leave out of a call, and then refuse to be sent back without."""
        for number, call in enumerate(self.tool_calls):
            call["id"] = call.get("id") or f"{prefix}{number}"
            call["type"] = call.get("type") or "function"
            if call["type"] == "function":
                function = call["function"] = call.get("function") or {}
                function["name"] = function.get("name") or ""
                if function.get("arguments") is None:
                    function["arguments"] = ""

    def _call_for(self, piece: Json) -> Json:
        """Parallel calls can share an index, and then only the id tells them apart."""
        index, call_id = piece.get("index"), piece.get("id")
        call = self._call_at.get(index)
        if call is not None and call_id and call.get("id", call_id) != call_id:
            call = next((known for known in self.tool_calls if known.get("id") == call_id), None)
        if call is None:
            call = {}
            self.message["tool_calls"] = [*self.tool_calls, call]
        self._call_at[index] = call
        return call


def text_in(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return content or ""


def name_of(call: Json) -> str:
    return str((call.get("function") or {}).get("name") or "")


def arguments_of(call: Json) -> str:
    arguments = (call.get("function") or {}).get("arguments", "")
    return arguments if isinstance(arguments, str) else exact_json.encode(arguments).decode()


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def merge(whole: Json, piece: Json) -> None:
    for name, value in piece.items():
        known = whole.get(name)
        if value is None or (name in _WHOLE and value == ""):
            continue
        if isinstance(value, dict):
            whole[name] = known if isinstance(known, dict) else {}
            merge(whole[name], value)
        elif isinstance(value, str | list) and type(known) is type(value) and name not in _WHOLE:
            whole[name] = known + value  # type: ignore[operator]
        else:
            whole[name] = value


def add_usage(total: Json, usage: Json) -> None:
    """Sum every count, the nested ones such as `cached_tokens` too."""
    for name, value in usage.items():
        known = total.get(name)
        if isinstance(value, dict):
            total[name] = known if isinstance(known, dict) else {}
            add_usage(total[name], value)
        elif type(value) in (int, float) and type(known) in (int, float):
            total[name] = known + value
        elif known is None:
            total[name] = value
