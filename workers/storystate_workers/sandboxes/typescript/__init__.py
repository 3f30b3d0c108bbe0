"""TypeScript: compiled once, in a sandbox of its own, and then run as JavaScript."""

from dataclasses import replace
from pathlib import Path

from storystate_workers.sandboxes import javascript

LANGUAGE = replace(
    javascript.LANGUAGE,
    name="typescript",
    suffix=".ts",
    folder=Path(__file__).parent,
    compiler=f"{__name__}.engine",
)
