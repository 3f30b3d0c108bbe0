"""Runs custom agents written in Lua."""

import re
from pathlib import Path

from storystate_workers.sandboxes.hook_engine import Bridge, HookEngine, guest_request, in_script, read_outcome
from storystate_workers.sandboxes.hooks import Invocation, Outcome
from storystate_workers.sandboxes.lua.interpreter import Interpreter

_FOLDER = Path(__file__).parent


class LuaEngine(HookEngine):
    sees_stand_ins = re.compile(r"\b(?:next|raw[gs]et|[gs]etmetatable|load|_G|_ENV)\b")

    def __init__(self) -> None:
        super().__init__(_FOLDER / "rehearsal.lua")
        self._interpreter = Interpreter(_FOLDER / "agent.lua")

    def warm_up(self) -> None:
        super().warm_up()
        # A short call then ends before the next collection, which would write to every page that holds an object.
        self._interpreter.collect_garbage()

    def invoke(self, invocation: Invocation, bridge: Bridge) -> Outcome:
        self._interpreter.seed(invocation.seed)
        answer = self._interpreter.run(bridge, guest_request(invocation), invocation.store)
        return read_outcome(answer, in_script(invocation.script))


def load(cache: Path) -> LuaEngine:
    return LuaEngine()
