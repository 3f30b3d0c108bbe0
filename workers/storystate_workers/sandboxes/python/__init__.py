"""CPython on WASI, built by componentize-py and run by wasmtime."""

import re
from pathlib import Path

from storystate_workers.sandboxes.languages import QUOTED, Language

LANGUAGE = Language(
    name="python",
    suffix=".py",
    folder=Path(__file__).parent,
    declarations=Path(__file__).with_name("studio.pyi"),
    engine=f"{__name__}.engine",
    manifest=re.compile(r"^[rRuU]?(\"\"\"|''')(?P<text>.*?)(?:\1|\Z)", re.DOTALL | re.MULTILINE),
    manifest_hint="the module's docstring",
    export_hint="defined at the top level",
    load_hook="on_load",
    tool_hook="on_tool_call",
    not_code=re.compile(rf"#[^\n]*|(\"{{3}}|'{{3}}).*?(?:\1|\Z)|(?<!f)(?:{QUOTED})", re.DOTALL),
)
