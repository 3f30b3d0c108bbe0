"""Tries a character's turn hooks on one text, and says what a reply would make of their results."""

from storystate.contracts.prompts import Spoken, Unrecorded
from storystate_workers.engine.scene import Scene
from storystate_workers.replies import hooks

_WORDS = {"note": "notes for the model", "reply": "replies", "rewrite": "rewrites it", "failure": "is skipped"}


async def try_message(scene: Scene, text: str) -> tuple[bool, str]:
    if not any(agent.hears_messages for agent in scene.character.agents):
        return False, "No active agent has the hook onMessage."
    messages = [*scene.unrecorded.last, Spoken("user", None, text)]
    scene.unrecorded = Unrecorded(messages, len(messages))
    return _told(await hooks.on_message(scene, text))


async def try_reply(scene: Scene, text: str) -> tuple[bool, str]:
    if not any(agent.hears_replies for agent in scene.character.agents):
        return False, "No active agent has the hook onReply."
    return _told(await hooks.on_reply(scene, text))


def _told(results: list[hooks.HookResult]) -> tuple[bool, str]:
    lines = (f"{each.agent} {_WORDS[each.kind]}: {each.text}" for each in results)
    return all(each.kind != "failure" for each in results), "\n".join(lines)


TURN_HOOKS = {"onMessage": try_message, "on_message": try_message, "onReply": try_reply, "on_reply": try_reply}
