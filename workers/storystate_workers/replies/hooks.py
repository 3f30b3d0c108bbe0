"""Running the agents' turn hooks, in the order of the config. One that fails is skipped."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.scene import Scene


class HookResult(NamedTuple):
    """A hook that returns nothing has none."""

    agent: str
    kind: Literal["note", "reply", "rewrite", "failure"]
    text: str


async def on_message(scene: Scene, text: str) -> list[HookResult]:
    """The first hook that replies is the last to run."""
    results = []
    for agent in scene.character.agents:
        if agent.hears_messages:
            try:
                reaction = await scene.hook(agent, "hook", "onMessage", partial(agent.on_message, text=text))
            except AgentError as error:
                results.append(HookResult(agent.id, "failure", error.message))
                continue
            if reaction and reaction.is_reply:
                return [*results, HookResult(agent.id, "reply", reaction.text)]
            if reaction:
                results.append(HookResult(agent.id, "note", reaction.text))
    return results


async def on_reply(scene: Scene, text: str, *, is_whole: bool = True) -> list[HookResult]:
    """Each gets the reply as the one before has left it. Only those that rewrite get one that is not whole."""
    results, before = [], scene.unrecorded
    for agent in scene.character.agents:
        if agent.hears_replies and (is_whole or agent.rewrites):
            scene.unrecorded = before.with_reply(text)
            try:
                rewritten = await scene.hook(agent, "hook", "onReply", partial(agent.on_reply, text=text))
            except AgentError as error:
                results.append(HookResult(agent.id, "failure", error.message))
                continue
            if rewritten is not None:
                results.append(HookResult(agent.id, "rewrite", text := rewritten))
    return results


def reply_in(results: Sequence[HookResult]) -> str | None:
    """The reply as the hooks leave it, if they have given or changed it."""
    return next((each.text for each in reversed(results) if each.kind in ("reply", "rewrite")), None)
