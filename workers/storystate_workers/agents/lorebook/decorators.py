"""The lines such as `@@depth 4` with which an entry of a V3 card may begin."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from storystate_workers.agents.lorebook.entries import DEEPEST_SCAN, Key

DEEPEST = 10_000

_LINE = re.compile(r"\s*@@(@?)(\w+)([^\n]*)\n?")
_COMMA = re.compile(r"(?<!\\),")
_PLACES = {"before_desc": "before", "after_desc": "after", "personality": "after", "scenario": "after"}
_FLAGS: dict[str, dict[str, Any]] = {
    "activate": {"forced": True, "off": ""},
    "dont_activate": {"off": "It has @@dont_activate."},
    "keep_activate_after_match": {"after_match": "keep"},
    "dont_activate_after_match": {"after_match": "never"},
    "ignore_on_max_context": {"dropped_first": True},
}
_NUMBERS = {"activate_only_after": "only_after", "activate_only_every": "only_every", "is_greeting": "greeting"}
_KEYS = {"additional_keys": "additional_keys", "exclude_keys": "excluded_keys"}
# Where two set the same field, the higher one holds.
_PRECEDENCE = {"reverse_depth": 1, "depth": 2, "position": 3, "activate": 4}

Fields = dict[str, Any]
KeyReader = Callable[[list[str]], tuple[Key, ...]]


class Decorated(NamedTuple):
    content: str
    # The entry's fields that the decorators set.
    fields: Fields
    # Those that had no effect, and no fallback that had.
    ignored: list[str]


def undecorated(content: str, read_keys: KeyReader) -> Decorated:
    chosen: dict[str, Fields] = {}
    ignored: list[str] = []
    at, wants_fallback = 0, False
    while line := _LINE.match(content, at):
        at, is_fallback, name = line.end(), bool(line[1]), line[2].lower()
        if is_fallback and not wants_fallback:
            continue
        fields = _fields(name, line[3].strip(), read_keys)
        wants_fallback = fields is None
        if fields is not None:
            chosen.setdefault(name, fields)
            if is_fallback:
                ignored.pop()
        elif not is_fallback:
            ignored.append(f"@@{name[:50]}")
    merged: Fields = {}
    for name in sorted(chosen, key=lambda name: _PRECEDENCE.get(name, 0)):
        merged |= chosen[name]
    return Decorated(content[at:].lstrip("\r\n") if at else content, merged, ignored)


def _fields(name: str, value: str, read_keys: KeyReader) -> Fields | None:
    if name in _FLAGS:
        return _FLAGS[name]
    if name == "position" and value in _PLACES:
        return {"place": _PLACES[value]}
    if name == "role" and value in ("system", "user", "assistant"):
        return {"role": value}
    if name in _KEYS and value:
        return {_KEYS[name]: read_keys([key.replace("\\,", ",") for key in _COMMA.split(value)])}
    if not re.fullmatch(r"-?[0-9]{1,9}", value):
        return None
    number = max(0, int(value))
    if name in ("depth", "reverse_depth"):
        return {"place": "depth", "depth": min(number, DEEPEST), "from_start": name == "reverse_depth"}
    if name == "scan_depth":
        return {"scan_depth": min(number, DEEPEST_SCAN)}
    return {_NUMBERS[name]: number} if name in _NUMBERS else None
