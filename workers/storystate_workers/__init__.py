"""Everything that executes: the engine, agents, sandboxes and runs."""

from storystate import released

released.install(__name__)
