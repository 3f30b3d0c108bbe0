"""JavaScript modules, on QuickJS."""

import re
from pathlib import Path

from storystate_workers.sandboxes.languages import QUOTED, Language

LANGUAGE = Language(
    name="javascript",
    suffix=".js",
    folder=Path(__file__).parent,
    declarations=Path(__file__).with_name("studio.d.ts"),
    engine=f"{__name__}.engine",
    manifest=re.compile(r"^[^\S\r\n]*/\*(?P<text>.*?)(?:\*/|\Z)", re.DOTALL | re.MULTILINE),
    manifest_hint="a /** ... */ comment",
    export_hint="exported by name, as in `export function`",
    load_hook="onLoad",
    tool_hook="onToolCall",
    message_hook="onMessage",
    reply_hook="onReply",
    not_code=re.compile(rf"//[^\n]*|/\*.*?(?:\*/|\Z)|{QUOTED}", re.DOTALL),
    loads_libraries=True,
)
