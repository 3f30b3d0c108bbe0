"""The languages of custom agents. Each is a folder here whose package defines `LANGUAGE`."""

import importlib
import pkgutil
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from storystate_workers import sandboxes

# A string in quotes, which ends with its line at the latest.
QUOTED = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""


@dataclass(frozen=True, kw_only=True)
class Language:
    name: str
    suffix: str
    folder: Path
    """Holds `starters/`: `plain` and `composable` with the suffix."""
    declarations: Path | None = None
    """The bridge's types, for the author's editor."""
    engine: str
    """Answers a `hooks.Invocation` with a `hooks.Outcome`."""
    compiler: str | None = None
    """An engine that first turns a `hooks.Script` into a `hooks.Compiled`."""
    manifest: re.Pattern[str]
    """Finds the comments that may hold the manifest, with their text in the group `text`."""
    manifest_hint: str
    export_hint: str
    """Completes "a hook must be ..."."""
    load_hook: str
    tool_hook: str
    message_hook: str = "on_message"
    reply_hook: str = "on_reply"
    not_code: re.Pattern[str] | None = None
    """Finds comments and strings. It runs in the worker, so it must not backtrack."""
    loads_libraries: bool = False


@cache
def languages() -> dict[str, Language]:
    packages = (
        importlib.import_module(f"{sandboxes.__name__}.{module.name}")
        for module in pkgutil.iter_modules(sandboxes.__path__)
        if module.ispkg
    )
    return {package.LANGUAGE.name: package.LANGUAGE for package in packages if hasattr(package, "LANGUAGE")}


def language_of(path: str) -> Language | None:
    suffix = PurePosixPath(path).suffix
    return next((language for language in languages().values() if language.suffix == suffix), None)
