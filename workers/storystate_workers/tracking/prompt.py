"""The request of a pass. All that is the same for every exchange comes first, so that providers can cache it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from storystate import exact_json
from storystate.contracts.messages import Message
from storystate.contracts.tracking import MadeCall
from storystate.models.completion import Json
from storystate_workers.engine.agent import Agent, Example, Tool

INSTRUCTION = (
    "You keep the records of a roleplay. Read the exchange, say in one sentence what really happened, and then list "
    "the calls that record it, as JSON. Record only what happened just now. Questions, prices, offers, plans and "
    "stories of the past change nothing: then the list is empty."
)
UNEVENTFUL = (
    Example(
        "What are you asking for that saddle?",
        '"Sixty gold, friend."',
        "The player only asked a question. Changes: none.",
    ),
    Example(
        "One day I want to see the capital.",
        '"I went as a boy. It took us two days," he says.',
        "The player only chatted. Changes: none.",
    ),
    Example(
        "Carry your parcel? Not a chance.",
        "The clerk sighs and turns away.",
        "The player only refused an offer. Changes: none.",
    ),
    Example(
        "I lean on the fence and whistle.",
        "A crow eyes you from the field.",
        "The player only looked around. Changes: none.",
    ),
    Example(
        "Is that bridge safe?",
        '"Fall off it, and it will cost you 8 HP."',
        "The player only asked a question, and got a warning. Changes: none.",
    ),
    Example("Nice to see you again!", "She laughs and waves back.", "The player only chatted. Changes: none."),
)
MOST_CALLS = 12
MOST_TOKENS = 2000
# Of a schema, what every provider takes. llama.cpp, for one, cannot make a grammar for a long `maxLength`.
_PORTABLE = ("type", "enum", "required")


class Exchange(NamedTuple):
    state: str
    messages: Sequence[Message]
    made: Sequence[MadeCall]


def request_for(agents: Sequence[Agent], callable_now: Sequence[Tool], exchange: Exchange) -> Json:
    listed = "\n".join(_described(tool, in_full=agent.entry.is_custom) for agent in agents for tool in agent.tracked)
    system = "\n\n".join([INSTRUCTION, f"Tools:\n{listed}", *filter(None, (agent.fixed_context for agent in agents))])
    messages = [{"role": "system", "content": system}]
    for example in _examples(agents):
        calls = [{"name": name, "arguments": arguments} for name, arguments in example.calls]
        messages += [
            {"role": "user", "content": _told(example.state, [("user", example.user), ("assistant", example.reply)])},
            {"role": "assistant", "content": json.dumps({"summary": example.summary, "calls": calls})},
        ]
    told = _told(exchange.state, [(message.role, message.content) for message in exchange.messages], exchange.made)
    return {
        "messages": [*messages, {"role": "user", "content": told}],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "tracking", "schema": _schema(callable_now)},
        },
        "temperature": 0,
        "max_tokens": MOST_TOKENS,
    }


def _described(tool: Tool, *, in_full: bool) -> str:
    """An author's tool has no worked example, so its schema must explain it."""
    if in_full:
        return f"- {tool.name}: {tool.description} Arguments: {exact_json.encode(tool.parameters).decode()}"
    return f"- {tool.name}({', '.join(tool.parameters['properties'])}): {tool.description}"


def _examples(agents: Sequence[Agent]) -> list[Example]:
    """Some uneventful ones get a whole state, or a small model takes the sight of one as a reason to change it."""
    state = "\n\n".join(agent.examples[0].state for agent in agents if agent.examples and agent.examples[0].state)
    uneventful = [replace(each, state=state) if place % 2 else each for place, each in enumerate(UNEVENTFUL)]
    return _interleaved([uneventful, *(agent.examples for agent in agents)])


def _interleaved(lists: Sequence[Sequence[Example]]) -> list[Example]:
    """Each list is spread over the whole, since a small model goes on with whatever kind of answer came in a run."""
    placed = [((place + 0.5) / len(each), example) for each in lists for place, example in enumerate(each)]
    return [example for _, example in sorted(placed, key=lambda pair: pair[0])]


def _told(state: str, messages: Sequence[tuple[str, str]], made: Sequence[MadeCall] = ()) -> str:
    lines = [f"{state}\n\n## Exchange"] if state else []
    lines += (f"{'Player' if role == 'user' else 'Reply'}: {text}" for role, text in messages)
    if made:
        lines += ["\nThese calls were already made, and the state has them. Do not make them again:"]
        lines += (f"- {call.name} {call.arguments}" for call in made)
    return "\n".join(lines)


def _schema(tools: Sequence[Tool]) -> Json:
    calls = [
        _object(name={"const": tool.name}, arguments=_portable({"type": "object"} | tool.parameters)) for tool in tools
    ]
    return _object(
        summary={"type": "string"}, calls={"type": "array", "maxItems": MOST_CALLS, "items": {"anyOf": calls}}
    )


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _portable(schema: Any) -> Json:
    """It may allow more than the tool does, which checks its arguments anyway."""
    if not isinstance(schema, dict):
        return {}
    kept = {name: schema[name] for name in _PORTABLE if name in schema}
    if properties := schema.get("properties"):
        kept["properties"] = {name: _portable(each) for name, each in properties.items()}
    if "items" in schema:
        kept["items"] = _portable(schema["items"])
    return kept
