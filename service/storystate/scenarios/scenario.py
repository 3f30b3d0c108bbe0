"""A scenario, and reading one from its file."""

from dataclasses import dataclass, field
from typing import Any, Literal

import jmespath
from jmespath.exceptions import JMESPathError

from storystate.scenarios.nodes import Node

Action = Literal["user", "swipe", "command"]
ACTIONS: tuple[Action, ...] = ("user", "swipe", "command")
TEXT_EXPECTATIONS = ("prompt", "not_prompt", "reply", "not_reply")


@dataclass(frozen=True)
class ScriptedCall:
    name: str
    arguments: Any


@dataclass(frozen=True)
class Round:
    line: int
    text: str | None = None
    calls: tuple[ScriptedCall, ...] = ()


@dataclass(frozen=True)
class TextExpectation:
    line: int
    subject: Literal["prompt", "reply"]
    text: str
    is_wanted: bool


@dataclass(frozen=True)
class StateExpectation:
    line: int
    agent: str
    path: str
    value: Any


Expectation = TextExpectation | StateExpectation


@dataclass(frozen=True)
class Step:
    number: int
    line: int
    action: Action
    # The user's message or the command. Empty for a swipe.
    text: str
    # None lets the real provider answer.
    rounds: list[Round] | None
    expectations: list[Expectation]


@dataclass(frozen=True)
class Scenario:
    steps: list[Step]
    seed: int = 0
    # More fields for the conversation, as the API takes them.
    opening: dict[str, Any] = field(default_factory=dict)


def read_scenario(content: bytes) -> Scenario:
    """Raises `Malformed`."""
    root = Node.root(content)
    fields = root.fields(("steps", "seed", "persona", "greeting"))
    if "steps" not in fields or fields["steps"].is_empty or not fields["steps"].items():
        raise root.wrong("has no `steps`.")
    steps: list[Step] = []
    for number, node in enumerate(fields["steps"].items(), 1):
        steps.append(step := _step(number, node := node.named(f"Step {number}")))
        if step.action == "swipe" and all(earlier.action != "user" for earlier in steps):
            raise node.wrong("is a swipe, but there is no reply yet. Put a `user` step before it.")
    opening: dict[str, Any] = {}
    if "persona" in fields:
        opening["persona"] = _persona(fields["persona"])
    if "greeting" in fields:
        opening["greeting"] = fields["greeting"].whole_number()
    return Scenario(steps, fields["seed"].whole_number() if "seed" in fields else 0, opening)


def _persona(node: Node) -> dict[str, str]:
    fields = node.fields(("name", "description"))
    if "name" not in fields:
        raise node.wrong("needs a `name`.")
    return {name: value.text() for name, value in fields.items()}


def _step(number: int, node: Node) -> Step:
    fields = node.fields((*ACTIONS, "model", "expect"))
    actions = [action for action in ACTIONS if action in fields]
    if len(actions) != 1:
        found = " and ".join(f"`{action}`" for action in actions) or "none"
        raise node.wrong(f"must have one of `user`, `swipe` and `command`, but has {found}.")
    action = actions[0]
    if action == "swipe" and fields["swipe"].json() not in (True, "yes"):
        raise fields["swipe"].wrong("must be `true`.")
    expectations = _expectations(fields["expect"]) if "expect" in fields else []
    if action == "command" and any(isinstance(each, TextExpectation) for each in expectations):
        raise fields["expect"].wrong("can only have `state`, since a command has no prompt or reply.")
    rounds = None
    if "model" in fields:
        rounds = [_round(each.named(f"{node.place}, round {n}")) for n, each in enumerate(fields["model"].items(), 1)]
    return Step(number, node.line, action, "" if action == "swipe" else fields[action].text(), rounds, expectations)


def _round(node: Node) -> Round:
    if not node.is_mapping:
        return Round(node.line, node.text())
    written = node.fields()
    if written.keys().isdisjoint(("calls", "call", "text")):
        raise node.wrong("must be text, or a mapping with `calls` or `text`. Put text in quotes if it has `: `.")
    fields = node.fields(("calls", "text"))
    calls = tuple(map(_call, fields["calls"].items())) if "calls" in fields else ()
    if not calls and "text" not in fields:
        raise node.wrong("has neither a call nor text.")
    return Round(node.line, fields["text"].text() if "text" in fields else None, calls)


def _call(node: Node) -> ScriptedCall:
    fields = node.fields(("name", "arguments"))
    if "name" not in fields:
        raise node.wrong("has a call without a `name`.")
    arguments = {} if "arguments" not in fields or fields["arguments"].is_empty else fields["arguments"].fields()
    return ScriptedCall(fields["name"].text(), {name: value.json() for name, value in arguments.items()})


def _expectations(node: Node) -> list[Expectation]:
    found: list[Expectation] = []
    for kind, value in node.fields((*TEXT_EXPECTATIONS, "state")).items():
        if kind == "state":
            found += [each for agent, paths in value.fields().items() for each in _states(agent, paths)]
            continue
        for item in value.items():
            if not (text := item.text().strip()):
                raise item.wrong("has an empty text, which is in everything.")
            subject: Literal["prompt", "reply"] = "prompt" if kind.endswith("prompt") else "reply"
            found.append(TextExpectation(item.line, subject, text, is_wanted=kind == subject))
    return found


def _states(agent: str, node: Node) -> list[StateExpectation]:
    found = []
    for path, value in node.fields().items():
        try:
            jmespath.compile(path)
        except (JMESPathError, ValueError, RecursionError):
            hint = 'A name with a space, a hyphen or an accent needs double quotes, as in stats."hit points".value.'
            raise value.wrong(f"is not JMESPath. {hint}") from None
        if value.is_empty:
            raise value.wrong("has no value. Write `PATH: VALUE`, with `null` for what must be missing.")
        found.append(StateExpectation(value.line, agent, path, value.json()))
    return found
