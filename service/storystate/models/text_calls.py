"""Tool calls that a model writes as text, taken out of that text as it streams by."""

import json
import re
from collections.abc import Iterator, Set
from decimal import Decimal
from functools import cache
from typing import Any

from storystate import exact_json
from storystate.models.completion import Json, text_in
from storystate.models.dialects import CALL_MARKUP, THINKING_MARKUP

_THINK, _THOUGHT = THINKING_MARKUP
_OPENINGS = (*CALL_MARKUP, _THINK)
# What may stand between an opening and its JSON: a code fence, or the tool's name.
_LEAD = re.compile(r"\s*(?:```(?:json)?\s*)?(?:(?P<name>[\w-]{1,64})\s*(?:>|\[ARGS\])?\s*)?(?=[{\[])")
_COULD_LEAD = re.compile(r"\s*(?:`{1,3}\s*)?[\w-]{0,64}\s*>?\s*(?:[{\[]|$)|\s*```json")
_TRAIL = re.compile(r"\s*(?:```)?\s*")
_NAME = re.compile(r'"name"\s*:\s*"([\w-]{1,64})"')
# Qwen's newer models put a tag around the function and around each argument, in place of JSON.
_FUNCTION = "<function="
_TAGGED = re.compile(r"\s*<function=(?P<name>[\w-]{1,64})>\s*(?=<parameter=|</function>)")
_PARAMETER = re.compile(r"([^>]{1,64})>\n?(.*?)\n?</parameter>", re.DOTALL)
LEAD_LENGTH = 200
# Openings that begin no call. Each may be read to the end of the text, and a model in a loop writes thousands.
MOST_FALSE_STARTS = 100

_read_value = json.JSONDecoder(parse_float=Decimal, parse_constant=str, strict=False).raw_decode


class TextCalls:
    """Only calls to the `known` tools are taken. Text is held back for as long as it may be one."""

    def __init__(self, known: Set[str]) -> None:
        self.calls: list[Json] = []
        self._known = known
        self._held = ""
        self._is_thinking = False
        self._false_starts = 0

    def filtered(self, chunk: Json) -> Json:
        for choice in (chunk.get("choices") or ())[:1]:
            message = choice.get("delta") or choice.get("message") or {}
            if (text := text_in(message)) and isinstance(message["content"], str):
                message["content"] = self.feed(text, is_last=not choice.get("delta"))
        return chunk

    def feed(self, text: str, *, is_last: bool = False) -> str:
        """What can be shown by now."""
        if not (self._held or "<" in text or "[" in text):
            return text
        self._held += text
        return "".join(self._release(is_last))

    def _release(self, is_last: bool) -> Iterator[str]:
        while self._held and self._false_starts < MOST_FALSE_STARTS:
            # A model that thinks of a call has not made it.
            awaited = (_THOUGHT,) if self._is_thinking else _OPENINGS
            if not (found := _any_of(awaited).search(self._held)):
                yield self._take(len(self._held) - (0 if is_last else _begun(self._held, awaited)))
                return
            opening = found[0]
            yield self._take(found.start())
            if opening in THINKING_MARKUP:
                self._is_thinking = opening == _THINK
                yield self._take(len(opening))
            elif (length := self._read_call(opening, is_last)) is None:
                return
            elif length:
                self._take(length)
            else:
                self._false_starts += 1
                yield self._take(len(opening))
        yield self._take(len(self._held))

    def _take(self, length: int) -> str:
        taken, self._held = self._held[:length], self._held[length:]
        return taken

    def _read_call(self, opening: str, is_last: bool) -> int | None:
        """How much of the held text was a call. None if that cannot be told yet."""
        held, ending = self._held, CALL_MARKUP[opening]
        start = held[len(opening) : len(opening) + LEAD_LENGTH]
        if ending and (first := start.lstrip()[: len(_FUNCTION)]) and _FUNCTION.startswith(first):
            return self._read_tagged(opening, ending) if is_last or ending in held else None
        if not _COULD_LEAD.match(start):
            return 0
        if not is_last and not (ending and ending in held):
            return None
        if not (lead := _LEAD.match(held, len(opening))):
            return 0
        try:
            value, end = _read_value(held, lead.end())
            calls = [(lead["name"], value)] if lead["name"] else list(map(_name_and_arguments, _listed(value)))
            if not is_last and ending not in held[end:]:
                return None
            if (trail := _TRAIL.match(held, end)) and ending and ending.startswith(held[trail.end() :][: len(ending)]):
                end = trail.end() + len(ending)
        except (ValueError, ArithmeticError, RecursionError):
            if not is_last:
                # The ending may stand inside a string.
                return None
            # The model hears what is wrong with its arguments, as it would with any call.
            broken = (held.partition(ending)[0] if ending else held)[lead.end() :]
            named = _NAME.search(broken)
            calls, end = [(lead["name"] or (named and named[1]), broken)], lead.end() + len(broken) + len(ending)
        if not any(isinstance(name, str) and name in self._known for name, _ in calls):
            return 0
        self.calls += (_call(str(name or ""), arguments) for name, arguments in calls)
        return end

    def _read_tagged(self, opening: str, ending: str) -> int:
        """Each argument is text, which the tool's schema turns into a number or a list."""
        call = self._held.partition(ending)[0]
        if not (tagged := _TAGGED.match(call, len(opening))) or tagged["name"] not in self._known:
            return 0
        arguments = [_PARAMETER.match(each) for each in call.split("<parameter=")[1:]]
        # The model hears of a call that is broken, and no part of it runs.
        whole = {each[1]: each[2] for each in arguments if each} if all(arguments) and "</function>" in call else call
        self.calls.append(_call(tagged["name"], whole))
        return len(call) + len(ending)


@cache
def _any_of(texts: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, texts)))


def _begun(text: str, openings: tuple[str, ...]) -> int:
    """How many of the text's last characters may be the beginning of one."""
    return max((size for each in openings for size in range(1, len(each)) if text.endswith(each[:size])), default=0)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _name_and_arguments(call: Any) -> tuple[Any, Any]:
    match call:
        case {"function": {"name": _} as inner}:
            return _name_and_arguments(inner)
        case {"name": name}:
            return name, call.get("arguments", call.get("parameters", {}))
    return None, {}


def _call(name: str, arguments: Any) -> Json:
    try:
        text = arguments if isinstance(arguments, str) else exact_json.encode(arguments).decode()
        return {"function": {"name": name.encode().decode(), "arguments": text.encode().decode()}}
    except UnicodeError:
        # Half of a character, which Python's parser lets through.
        return {"function": {"name": name.encode(errors="replace").decode(), "arguments": json.dumps(str(arguments))}}
