"""Holds what a step expects against what came."""

import json
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError

from storystate.scenarios.scenario import Expectation, StateExpectation, TextExpectation

AROUND = 60
STORE_CHARACTERS = 1000


class Read(NamedTuple):
    """A message that the model was given."""

    role: str
    text: str


@dataclass
class Came:
    # None if no model was asked for the reply.
    prompt: list[Read] | None = None
    reply: str | None = None
    stores: dict[str, Any] = field(default_factory=dict)
    # Calls that the model or a hook made, and lines that agents logged.
    log: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Miss:
    line: int
    expected: str
    got: str
    needs_prompt: bool = False


def judge(expectation: Expectation, came: Came) -> Miss | None:
    if isinstance(expectation, StateExpectation):
        return _judge_state(expectation, came.stores)
    if expectation.subject == "reply":
        return _judge_reply(expectation, came.reply or "")
    return _judge_prompt(expectation, came.prompt)


def shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _judge_reply(expectation: TextExpectation, reply: str) -> Miss | None:
    if (_flat(expectation.text) in _flat(reply)) == expectation.is_wanted:
        return None
    return Miss(expectation.line, _wish(expectation), shown(reply))


def _judge_prompt(expectation: TextExpectation, prompt: list[Read] | None) -> Miss | None:
    wanted = _flat(expectation.text)
    found = next((message for message in prompt or () if wanted in _flat(message.text)), None)
    if (found is not None) == expectation.is_wanted:
        return None
    if found is not None:
        got = f"a {found.role} message with {_around(_flat(found.text), wanted)}"
    elif prompt is None:
        got = "no prompt, since a hook replied and no model was asked"
    else:
        lines = [line for message in prompt for line in message.text.splitlines()]
        near = [line for line in lines if wanted.lower() in line.lower()] or get_close_matches(wanted, lines, 1)
        got = "the prompt below" + (f", whose nearest line is {shown(near[0][:300])}" if near else "")
    return Miss(expectation.line, _wish(expectation), got, needs_prompt=found is None)


def _judge_state(expectation: StateExpectation, stores: dict[str, Any]) -> Miss | None:
    agent, path = expectation.agent, expectation.path
    expected = f"{path} of {agent} to be {shown(expectation.value)}"
    if agent not in stores:
        return Miss(expectation.line, expected, f"no such agent. The character has: {', '.join(stores) or 'none'}")
    try:
        value = jmespath.search(path, stores[agent])
    except (JMESPathError, TypeError, ValueError) as error:
        return Miss(expectation.line, expected, f"an error: {error}")
    if _is_same(value, expectation.value):
        return None
    if value is not None:
        return Miss(expectation.line, expected, shown(value))
    store = shown(stores[agent])
    cut = store if len(store) <= STORE_CHARACTERS else f"{store[:STORE_CHARACTERS]}…"
    return Miss(expectation.line, expected, f"null. The store is {cut}")


def _is_same(one: Any, other: Any) -> bool:
    """As JSON has it, where true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _wish(expectation: TextExpectation) -> str:
    return f"the {expectation.subject} {'to' if expectation.is_wanted else 'not to'} have {shown(expectation.text)}"


def _flat(text: str) -> str:
    """YAML folds lines, so a difference in white space is rarely meant."""
    return " ".join(text.split())


def _around(text: str, part: str) -> str:
    start = max(0, text.index(part) - AROUND)
    end = text.index(part) + len(part) + AROUND
    return shown(f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}")
