"""The agent interface and the toolkit for writing one. It imports no agent.

| To | Read |
|---|---|
| Write a built-in | `agent` and `builtin`, then `store` and `parts` for its data |
| Word its results | `budget`, `paging`, `ids`, `failures` |
| See what its context can do | `model`, `cache`, `macros`, `sandboxing`, `patterns`, `history/` |
| Follow a call | `scene`, `arguments`, `rounds`, `inner_calls`, `job_memory`; for a block of context, `preload` |
| Follow a character's files | `character`, `config`, `defaults`, `context_file`, `texts` |
"""
