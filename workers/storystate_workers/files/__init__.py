"""An agent's files: `store` in a run, `studio.files` in a hook, and the file routes."""
