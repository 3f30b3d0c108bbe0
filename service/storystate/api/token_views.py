"""What a token is shown of messages, runs, replies and events."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from storystate.api.request import ApiRequest
from storystate.contracts.activity import Event
from storystate.contracts.messages import Message
from storystate.contracts.public_state import ListPublicEvents
from storystate.contracts.runs import RunSummary, RunView
from storystate.models.completion import Json
from storystate.storage.state.conversation import Conversation

R = TypeVar("R", bound=RunSummary)

EVENTS = ("head", "tracking", "run")
AGENTS_EVENTS = ("store", "toast")
# The others hold files' paths, and tools' arguments and results.
RUN_EVENTS = ("log", "user_message")
RUN_FAILED = "The run failed. Its author can find the cause."


def message(whole: Message) -> Message:
    return replace(whole, calls=[])


def run(whole: R) -> R:
    shown = replace(whole, agent="", path=None, error=whole.error and RUN_FAILED)
    if isinstance(shown, RunView):
        shown.vars = Raw(b"{}")
    return shown


def completion(whole: Json) -> Json:
    """An answer or a chunk. A provider may add the prompt, its price, or reasoning that goes over the hidden state."""
    shown = _only(whole, "id", "object", "created", "model") | {"choices": list(map(_choice, whole["choices"]))}
    if "usage" in whole:
        shown["usage"] = _only(whole["usage"], "prompt_tokens", "completion_tokens", "total_tokens")
    return shown


async def hidden_events(request: ApiRequest, conversation: Conversation, events: Sequence[Event]) -> set[int]:
    agents: dict[str, list[str]] = {}
    if any(event.type in AGENTS_EVENTS for event in events):
        listed = await request.services.dispatcher.to_conversation(
            request.caller, conversation.record.id, ListPublicEvents()
        )
        agents = listed.decode(dict[str, list[str]])
    return {event.id for event in events if not _is_heard(event, agents)}


def _is_heard(event: Event, agents: dict[str, list[str]]) -> bool:
    if event.type in agents:
        return msgspec.json.decode(event.data)["agent"] in agents[event.type]
    return event.type in EVENTS


def _choice(whole: Json) -> Json:
    said = {
        name: _only(whole[name], "role", "name", "content", "refusal") for name in ("message", "delta") if name in whole
    }
    return _only(whole, "index", "finish_reason") | said


def _only(whole: Json, *names: str) -> dict[str, Any]:
    return {name: whole[name] for name in names if name in whole}
