"""Reading the model's answer to a pass, and making its calls."""

import json
import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from storystate import exact_json
from storystate.contracts.activity import LogEntry
from storystate.contracts.limits import Limits
from storystate.contracts.tracking import EndPass
from storystate.models.dialects import THINKING_MARKUP
from storystate.storage.state import debug_log
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.passes import Pass
from storystate_workers.engine.agent import Outcome
from storystate_workers.engine.budget import cut
from storystate_workers.engine.rounds import call_key
from storystate_workers.engine.scene import Scene
from storystate_workers.replies import merging

# Stands for the agent in a log entry that is about the whole pass.
LOGGED_AS = "tracking"
LOGGED_CHARACTERS = 4000
# Arguments that a model words anew each time it makes the same call.
REMARKS = ("reason", "note")

_OPENING = re.compile(r'\{\s*"')
_read_value = json.JSONDecoder().raw_decode


class _Call(Struct):
    name: str = ""
    arguments: Any = {}


class _Findings(Struct):
    calls: list[_Call]
    summary: Any = ""


class Unusable(Exception):
    """The pass has failed, for this cause."""


async def apply(scene: Scene, pending: Pass, ending: EndPass) -> bool:
    """Whether the pass is done. If not, nothing has changed. A call that fails is left out, as a reply's would be."""
    conversation, log = scene.conversation, list[LogEntry]()
    head = conversation.record.head
    try:
        with scene.savepoint():
            if ending.failure is not None:
                raise Unusable(ending.failure)
            findings = findings_in(ending.answer, conversation.caller.limits)
            async with merging.beneath(scene, await _commit_at_start(conversation, pending)):
                outcomes = await _make(scene, findings.calls, pending)
            log += (_entry(conversation, call.name, call.arguments, each) for call, each in outcomes if not each.ok)
            if outcomes and len(log) == len(outcomes):
                raise Unusable("None of the model's calls could be made.")
        verdict = Outcome(None, True, str(findings.summary), ending.ms)
    except Unusable as cause:
        verdict = Outcome(None, False, str(cause), ending.ms)
    conversation.put_head_back(head)
    # Nobody waits for a pass, so nothing else would show its faults.
    if log or not verdict.ok or any(agent.debug for agent in scene.character.agents):
        details = {"model": pending.model, "answer": cut(ending.answer, LOGGED_CHARACTERS)}
        await debug_log.write(conversation.records, [*log, _entry(conversation, "pass", details, verdict)])
    return verdict.ok


async def _commit_at_start(conversation: Conversation, pending: Pass) -> int:
    """The one that the turn had when the pass was asked for."""
    commit = conversation.turn.commit
    if commit > pending.since:
        steps = await conversation.journal.steps(conversation.turn.base, commit)
        earlier = (step.number for step in steps if step.first_number <= pending.since)
        commit = max(earlier, default=conversation.turn.base)
    return commit


def findings_in(answer: str, limits: Limits) -> _Findings:
    try:
        findings = msgspec.convert(exact_json.decode(_object_in(answer).encode(), limits.json_depth), _Findings)
    except exact_json.BadJson as error:
        raise Unusable(f"The model's answer is {error}.") from None
    except msgspec.ValidationError as error:
        raise Unusable(f"The model's answer is JSON of the wrong shape: {error}.") from None
    if len(findings.calls) > limits.batch_calls:
        raise Unusable(f"The model made more than {limits.batch_calls:,} calls (limit batch_calls).")
    return findings


def _object_in(answer: str) -> str:
    """Without a schema to hold it, a model may think aloud, or put its JSON in a code fence or between sentences."""
    said = answer.rpartition(THINKING_MARKUP[1])[2]
    if not (opening := _OPENING.search(said)):
        raise Unusable("The model's answer is not JSON: it has no object with `calls`.")
    said = said[opening.start() :]
    with suppress(ValueError, RecursionError):
        _, end = _read_value(said)
        # Of two lists of calls, either may be the one that was meant.
        if '"calls"' not in said[end:]:
            return said[:end]
    return said


async def _make(scene: Scene, calls: list[_Call], pending: Pass) -> list[tuple[_Call, Outcome]]:
    tools, outcomes = {tool.name: tool for agent in scene.character.tracked_agents for tool in agent.tracked}, []
    made = Counter(
        call_key(tools[name], arguments, REMARKS) for name, arguments in map(astuple, pending.made) if name in tools
    )
    for call in calls:
        arguments = call.arguments if isinstance(call.arguments, str) else exact_json.encode(call.arguments).decode()
        if call.name not in tools:
            outcomes.append((call, Outcome(None, False, f"Error: There is no tool {call.name[:100]!r} in a pass.")))
        elif made[key := call_key(tools[call.name], arguments, REMARKS)]:
            # The model was told that the reply had made this call, and has listed it all the same.
            made[key] -= 1
        else:
            outcomes.append((call, await scene.call_tool(call.name, arguments)))
    return outcomes


def _entry(conversation: Conversation, name: str, args: Any, outcome: Outcome) -> LogEntry:
    if len(encoded := exact_json.encode(args)) > 2 * LOGGED_CHARACTERS:
        args = cut(encoded.decode(), LOGGED_CHARACTERS)
    agent, ok, text, ms = outcome
    when, turn, text = datetime.now(UTC), conversation.turn_id, cut(text, LOGGED_CHARACTERS)
    return LogEntry(when, agent or LOGGED_AS, "model", "tracking", name[:100], args, text, ms, ok, turn)
