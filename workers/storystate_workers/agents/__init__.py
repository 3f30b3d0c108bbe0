"""The built-in agents. Each module or folder here defines one subclass of `BuiltIn`."""

import sys
from functools import cache

from storystate.discovery import modules_in
from storystate_workers.engine.builtin import BuiltIn


@cache
def built_ins() -> dict[str, type[BuiltIn]]:
    modules_in(sys.modules[__name__])
    return {agent.name: agent for agent in sorted(BuiltIn.__subclasses__(), key=lambda agent: agent.name)}
