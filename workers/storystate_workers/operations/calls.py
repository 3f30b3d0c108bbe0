import re

from storystate.contracts.calls import (
    CallTools,
    CommandResult,
    CommandsRun,
    Preload,
    Preloaded,
    RunCommands,
    ToolMessage,
    ToolResult,
    ToolsCalled,
)
from storystate.contracts.jobs import Answer
from storystate.contracts.mcp import ListTools
from storystate.contracts.prompts import Spoken, Unrecorded
from storystate.errors import TooLarge
from storystate_workers.engine.agent import Outcome
from storystate_workers.engine.preload import preload
from storystate_workers.replies.briefing import parts_for_preload
from storystate_workers.replies.window import assumed_sight
from storystate_workers.work import Work, handles

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


@handles(Preload)
async def give_context(work: Work, request: Preload) -> Answer:
    scene = await work.enter(request.turn, request.parent)
    last = await scene.messages.recent(1) if request.message else []
    if request.message and [(each.role, each.content) for each in last] != [("user", request.message)]:
        scene.unrecorded = Unrecorded([Spoken("user", None, request.message)], added=1)
    scene.sight = await assumed_sight(scene, request.budget)
    blocks, inserts = await parts_for_preload(scene)
    loaded, tools = await preload(scene, request.budget, given=blocks), scene.character.tool_definitions
    return Answer.of(Preloaded(scene.conversation.turn_id, loaded.context, loaded.blocks, tools, inserts))


@handles(ListTools)
async def list_tools(work: Work, _: ListTools) -> Answer:
    return Answer.of((await work.character(await work.conversation())).tool_definitions)


@handles(CallTools)
async def call_tools(work: Work, request: CallTools) -> Answer:
    if len(request.tool_calls) > (limit := work.caller.limits.batch_calls):
        raise TooLarge(f"A batch may have {limit:,} calls (limit batch_calls). Send the rest in another request.")
    scene = await work.enter(request.turn, request.parent)
    answer = ToolsCalled(scene.conversation.turn_id, [], [], scene.toasts)
    for index, call in enumerate(request.tool_calls):
        call_id = f"call_{index}" if call.id is None else call.id
        outcome = await scene.call_tool(call.function.name or "", call.function.arguments)
        answer.messages.append(ToolMessage(tool_call_id=call_id, content=outcome.text))
        answer.results.append(ToolResult(call_id, outcome.agent, outcome.ok, outcome.ms))
    return Answer.of(answer)


@handles(RunCommands)
async def run_commands(work: Work, request: RunCommands) -> Answer:
    lines = _LINE.findall(request.script.removeprefix("\ufeff"))
    if len(lines) > (limit := work.caller.limits.script_lines):
        raise TooLarge(f"A script may have {limit:,} lines (limit script_lines). Send the rest in another request.")
    scene = await work.enter(request.turn, request.parent)
    answer = CommandsRun(scene.conversation.turn_id, [], "", scene.toasts)
    room = most = work.caller.limits.large_request_bytes
    full = f"The output so far is over {most:,} bytes (limit large_request_bytes). Send the rest in another request."
    for index, line in enumerate(map(str.strip, lines)):
        if line:
            outcome = await scene.run_command(line) if room >= 0 else Outcome(None, False, full)
            room -= len(outcome.text.encode())
            answer.results.append(CommandResult(index + 1, line, outcome.ok, outcome.text))
            if not outcome.ok:
                answer.remaining = "".join(lines[index:])
                break
    return Answer.of(answer)
