"""The file calls of sandboxed code: `store` in a run, and `studio.files` in a hook."""
