"""Which of a file's functions are turn hooks.

Python and Lua export every function, and files from before there were turn hooks may have helpers with these names.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from storystate.contracts.characters import TurnHook
from storystate_workers.custom.manifest import TOOLS_API, Manifest, Mistake
from storystate_workers.sandboxes.languages import Language

SPELLINGS: dict[TurnHook, str] = {"onMessage": "on_?[mM]essage", "onReply": "on_?[rR]eply"}


class Found(NamedTuple):
    hooks: list[TurnHook]
    mistakes: list[Mistake]


def function_of(hook: TurnHook, language: Language) -> str:
    return language.message_hook if hook == "onMessage" else language.reply_hook


def find_turn_hooks(source: str, language: Language, manifest: Manifest, functions: Collection[str]) -> Found:
    found = Found([], [])
    if manifest.hooks is not False:
        for hook, spelling in SPELLINGS.items():
            if re.search(spelling, source):
                _consider(hook, _code_of(source, language), language, manifest, functions, found)
    if manifest.hooks and not found.hooks:
        names = f"{language.message_hook} or {language.reply_hook}"
        message = f"@hooks needs the function {names}, which must be {language.export_hint}."
        found.mistakes.append(Mistake(manifest.lines["hooks"], message, "warning"))
    if manifest.rewrites and "onReply" not in found.hooks:
        message = (
            f"@rewrites does nothing without the hook {language.reply_hook}, which must be {language.export_hint}."
        )
        found.mistakes.append(Mistake(manifest.lines["rewrites"], message, "warning"))
    return found


def _consider(
    hook: TurnHook, code: str, language: Language, manifest: Manifest, functions: Collection[str], found: Found
) -> None:
    name = function_of(hook, language)
    if name not in functions:
        near = re.search(rf"\b(?:def|function|const|let|var)[ \t]+({SPELLINGS[hook]})\b", code)
        if near and not _is_handler(near[1], manifest) and not _use_of(near[1], code):
            message = f"{near[1]} is never run. As a hook it must be named {name}, and be {language.export_hint}."
            found.mistakes.append(Mistake(_line(code, near), message, "warning"))
        return
    asks_for_it = manifest.hooks or (hook == "onReply" and manifest.rewrites)
    if not asks_for_it and _is_handler(name, manifest):
        return
    could_be_older = TOOLS_API not in manifest.apis and (
        manifest.tools or manifest.commands or language.load_hook in functions
    )
    if not asks_for_it and could_be_older and (use := _use_of(name, code)):
        message = (
            f"The file uses {name} itself, so it is taken for a helper and is not run with each reply. "
            "Add `@hooks true` if it is a hook, or `@hooks false` if it is not."
        )
        found.mistakes.append(Mistake(_line(code, use), message, "warning"))
    else:
        found.hooks.append(hook)


def _is_handler(name: str, manifest: Manifest) -> bool:
    return any(command.function == name for command in manifest.commands)


def _use_of(name: str, code: str) -> re.Match[str] | None:
    """A call, or a place in a table of functions."""
    uses = rf"\b(?:def|function)[ \t*]+{name}|(?P<use>(?<![\w$])(?<![\w)\]][.:]){name}\(|[:=] ?{name}\s{{0,99}}[,}}])"
    return next((match for match in re.finditer(uses, code) if match["use"]), None)


def _code_of(source: str, language: Language) -> str:
    """Without comments and strings, and with the same line numbers."""
    if language.not_code is None:
        return source
    return language.not_code.sub(lambda match: " " + "\n" * match[0].count("\n"), source)


def _line(code: str, match: re.Match[str]) -> int:
    return code.count("\n", 0, match.start()) + 1
