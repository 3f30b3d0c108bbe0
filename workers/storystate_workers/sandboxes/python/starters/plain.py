"""
@agent mychar.starter
@description Keeps the promises that characters have made.

@tool note_promise
@tool-description Record a promise as soon as someone makes one.
@tool-params {
  "type": "object",
  "properties": {
    "who": {"type": "string", "description": "Who made the promise"},
    "what": {"type": "string", "description": "What they promised to do"}
  },
  "required": ["who", "what"]
}

@command @release release NUMBER: let someone off a promise
@preload true
@debug true
"""

from typing import Any

from studio import Studio

Store = dict[str, Any]


def on_load(store: Store) -> str | None:
    """The text that the model sees before the conversation, or None for none."""
    promises = store.get("promises", [])
    lines = [f"{number}. {promise['who']}: {promise['what']}" for number, promise in enumerate(promises, 1)]
    return "\n".join(["## Promises", *lines]) if lines else None


def on_tool_call(tool_name: str, args: dict[str, Any], store: Store, studio: Studio) -> str:
    """The arguments already match @tool-params. The model reads what this returns."""
    store.setdefault("promises", []).append({"who": args["who"], "what": args["what"]})
    studio.log(f"{len(store['promises'])} promises are open")
    return f"Noted the promise that {args['who']} made."


def release(args: str, store: Store, studio: Studio) -> str | None:
    """Return None for success, or a string that says how to use the command."""
    promises = store.get("promises", [])
    if not args.isdecimal() or not 1 <= int(args) <= len(promises):
        return "Usage: release NUMBER"
    studio.toast(f"{promises.pop(int(args) - 1)['who']} is released.")
    return None
