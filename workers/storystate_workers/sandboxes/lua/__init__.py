"""Lua 5.4, through lupa."""

import re
from pathlib import Path

from storystate_workers.sandboxes.languages import QUOTED, Language

LANGUAGE = Language(
    name="lua",
    suffix=".lua",
    folder=Path(__file__).parent,
    engine=f"{__name__}.engine",
    manifest=re.compile(r"^[^\S\r\n]*--\[\[(?P<text>.*?)(?:\]\]|\Z)", re.DOTALL | re.MULTILINE),
    manifest_hint="a --[[ ... ]] comment",
    export_hint="a global function, not a local one",
    load_hook="on_load",
    tool_hook="on_tool_call",
    not_code=re.compile(rf"(?:--)?\[(={{0,9}})\[.*?(?:\]\1\]|\Z)|--[^\n]*|{QUOTED}", re.DOTALL),
)
