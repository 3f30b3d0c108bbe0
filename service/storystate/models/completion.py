"""One answer of a model, put together from a stream's chunks or read whole."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from storystate import exact_json
from storystate.models.dialects import ENDING_NAMES

Json = dict[str, Any]

# Fields that arrive whole, and that some providers repeat in every chunk. Other text arrives in pieces.
_WHOLE = frozenset({"role", "id", "type", "name", "format", "signature", "thought_signature"})
# Of the parts of a message that have no index, these kinds come in fragments.
_FRAGMENTED = ("text", "thinking", "reasoning.text", "reasoning.summary")
MAX_ARGUMENT_DEPTH = 200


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
    # The assistant's message with every field that the provider sent.
    message: Json = field(default_factory=lambda: {"role": "assistant", "content": None})
    finish_reason: str | None = None
    usage: Json = field(default_factory=dict)
    # The rest of the answer and of its choice, such as `model` and `logprobs`.
    envelope: Json = field(default_factory=dict)
    choice: Json = field(default_factory=dict)
    is_usage_estimated: bool = False
    # The calls that have had each index, since some providers give all of them the same.
    _call_at: dict[int | None, list[Json]] = field(default_factory=dict)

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

    @property
    def message_to_send_back(self) -> Json:
        """Some providers refuse arguments that are no JSON object, though their own model wrote them."""
        calls = [
            call | {"function": call["function"] | {"arguments": "{}" if parsed(call) is None else arguments_of(call)}}
            if call["type"] == "function"
            else call
            for call in self.tool_calls
        ]
        return self.message | {"tool_calls": calls} if calls else self.message

    def add(self, chunk: Json) -> None:
        """Take in a chunk, or a whole answer."""
        self.envelope |= without(chunk, "choices", "usage")
        self.usage = chunk.get("usage") or self.usage
        for choice in (chunk.get("choices") or ())[:1]:
            if ending := choice.get("finish_reason"):
                self.finish_reason = ENDING_NAMES.get(ending.lower(), ending)
            self.choice |= without(choice, "delta", "message", "finish_reason")
            if delta := choice.get("delta"):
                merge(self.message, without(delta, "tool_calls"))
                earlier = self.tool_calls
                for piece in delta.get("tool_calls") or ():
                    if not self._repeats(piece, earlier, is_last=bool(ending)):
                        merge(self._call_for(piece), without(piece, "index"))
            elif message := choice.get("message"):
                self.message |= message

    def name_calls(self, prefix: str) -> None:
        """Fill in what some providers leave out of a call, and then refuse to be sent back without."""
        taken = set[str]()
        for number, call in enumerate(self.tool_calls):
            if not call.get("id") or call["id"] in taken:
                call["id"] = f"{prefix}{number}"
            taken.add(call["id"])
            call["type"] = call.get("type") or "function"
            if call["type"] == "function":
                function = call["function"] = call.get("function") or {}
                function["name"] = function.get("name") or ""
                if function.get("arguments") is None:
                    function["arguments"] = ""

    def add_written(self, calls: list[Json]) -> None:
        """Calls that were written as text. A provider that has parsed one too may have left its text in."""
        made = [(name_of(call), parsed(call)) for call in self.tool_calls]
        if new := [call for call in calls if (name_of(call), parsed(call)) not in made]:
            self.message["tool_calls"] = [*self.tool_calls, *new]

    def _repeats(self, piece: Json, earlier: list[Json], *, is_last: bool) -> bool:
        """Without an id, only its standing in the last chunk tells a repeat from an equal call."""
        call_id, beside = piece.get("id"), self._call_at.get(piece.get("index"), ())
        for call in earlier if name_of(piece) else ():
            is_beside = any(call is each for each in beside)
            is_same = (call_id == call.get("id") and (is_beside or is_last)) if call_id else is_beside and is_last
            has_same = parsed(piece) == parsed(call) if arguments_of(piece) else is_last
            if is_same and has_same and name_of(piece) == name_of(call) and parsed(call) is not None:
                return True
        return False

    def _call_for(self, piece: Json) -> Json:
        calls, call_id = self._call_at.setdefault(piece.get("index"), []), piece.get("id")
        fitting = (call for call in reversed(calls) if not call_id or call.get("id", call_id) == call_id)
        call, name, text = next(fitting, None), name_of(piece), arguments_of(piece).lstrip()
        if call is not None and name and name_of(call) not in ("", name):
            call = None
        elif call is not None and text.startswith("{") and (so_far := parsed(call)) is not None:
            if so_far:
                call = {"function": {"name": name_of(call)}}
                calls.append(call)
                self.message["tool_calls"] = [*self.tool_calls, call]
            else:
                # The empty object only held the place of the arguments.
                del call["function"]["arguments"]
        if call is None:
            calls.append(call := {})
            self.message["tool_calls"] = [*self.tool_calls, call]
        return call


def text_in(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return content or ""


def name_of(call: Json) -> str:
    return str((call.get("function") or {}).get("name") or "")


def arguments_of(call: Json) -> str:
    arguments = (call.get("function") or {}).get("arguments")
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return exact_json.encode(arguments).decode()


def parsed(call: Json) -> Json | None:
    """The call's arguments, if they are a whole JSON object."""
    if (text := arguments_of(call).strip()).endswith("}"):
        with suppress(exact_json.BadJson):
            arguments: Json = exact_json.decode(text.encode(), MAX_ARGUMENT_DEPTH)
            return arguments
    return None


def without(fields: Json, *names: str) -> Json:
    # Several times as quick as a comprehension, and done often for every chunk.
    rest = fields.copy()
    for name in names:
        if name in rest:
            del rest[name]
    return rest


def merge(whole: Json, piece: Json) -> None:
    for name, value in piece.items():
        known = whole.get(name)
        if value is None or (value == "" and (name in _WHOLE or known)):
            continue
        if isinstance(value, dict):
            whole[name] = known if isinstance(known, dict) else {}
            merge(whole[name], value)
        elif isinstance(value, list) or (isinstance(known, list) and isinstance(value, str)):
            whole[name] = _parts(known)
            for part in _parts(value):
                _add_part(whole[name], part)
        elif isinstance(value, str) and isinstance(known, str) and name not in _WHOLE:
            whole[name] = known + value
        else:
            whole[name] = value


def _parts(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else []


def _add_part(parts: list[Any], part: Any) -> None:
    """A fragment, such as one of a model's reasoning, joins the part that it continues."""
    if not isinstance(part, dict):
        parts.append(part)
        return
    if part.get("index") is not None:
        candidates = [each for each in parts if isinstance(each, dict) and each.get("index") == part["index"]]
    else:
        is_open = parts and isinstance(parts[-1], dict) and not parts[-1].get("signature")
        candidates = parts[-1:] if is_open and part.get("type") in _FRAGMENTED else []
    for known in reversed(candidates):
        if all(part.get(name) in (None, known.get(name) or part.get(name)) for name in ("type", "id")):
            merge(known, part)
            return
    parts.append(known := {})
    merge(known, part)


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
