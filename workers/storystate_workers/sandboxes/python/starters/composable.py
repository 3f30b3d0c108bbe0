"""
@agent mychar.starter
@description Draws a random line from a file. List it in config.json once for each file:
  {"id": "mychar.rumours", "implementation": "mychar.starter", "contextFile": ".rumours.txt"}
  The tool takes its name from the entry's id, here rumours.

@tool draw
@tool-description Draw an entry at random. None comes up twice until all have been drawn.
@debug true
"""

import random
from typing import Any

from studio import Context, Studio


async def on_tool_call(
    tool_name: str, args: dict[str, Any], store: dict[str, list[str]], studio: Studio, context: Context
) -> str:
    text = await studio.context.readFile(context.config["contextFile"])
    entries = [line.strip() for line in text.splitlines() if line.strip()]
    if not entries:
        return "The file has no entries."

    # Each entry of config.json has a store of its own.
    drawn = store.setdefault("drawn", [])
    if set(entries) <= set(drawn):
        drawn.clear()
    drawn.append(random.choice([entry for entry in entries if entry not in drawn]))
    return drawn[-1]
