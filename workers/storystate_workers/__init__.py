"""Everything that executes: the engine, agents, sandboxes and runs."""
