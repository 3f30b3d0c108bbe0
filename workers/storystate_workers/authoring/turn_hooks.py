"""Tries a character's turn hooks on one text, and says what a reply would make of their results."""

from functools import partial

from storystate.contracts.prompts import Spoken, Unrecorded
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.scene import Scene


async def try_message(scene: Scene, text: str) -> tuple[bool, str]:
    agents = [agent for agent in scene.character.agents if agent.hears_messages]
    messages = [*scene.unrecorded.last, Spoken("user", None, text)]
    scene.unrecorded = Unrecorded(messages, len(messages))
    ok, lines = True, []
    for agent in agents:
        try:
            reaction = await scene.hook(agent, "hook", "onMessage", partial(agent.on_message, text=text))
        except AgentError as error:
            ok = False
            lines.append(f"{agent.id} is skipped: {error.message}")
            continue
        if reaction and reaction.is_reply:
            lines.append(f"{agent.id} replies: {reaction.text}")
            break
        if reaction:
            lines.append(f"{agent.id} notes for the model: {reaction.text}")
    return (ok, "\n".join(lines)) if agents else (False, "No active agent has the hook onMessage.")


async def try_reply(scene: Scene, text: str) -> tuple[bool, str]:
    agents = [agent for agent in scene.character.agents if agent.hears_replies]
    ok, lines = True, []
    for agent in agents:
        try:
            rewritten = await scene.hook(agent, "hook", "onReply", partial(agent.on_reply, text=text))
        except AgentError as error:
            ok = False
            lines.append(f"{agent.id} is skipped: {error.message}")
            continue
        if rewritten is not None:
            text = rewritten
            lines.append(f"{agent.id} rewrites it: {text}")
    return (ok, "\n".join(lines)) if agents else (False, "No active agent has the hook onReply.")


TURN_HOOKS = {"onMessage": try_message, "on_message": try_message, "onReply": try_reply, "on_reply": try_reply}
