"""Reads the manifest in an agent's opening comment. It is text only: nothing here runs the file."""

import difflib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from storystate_workers.engine.texts import unseen_in
from storystate_workers.sandboxes.languages import Language

MODEL_API = "studio.model"
TOOLS_API = "studio.tools"
MAX_MANIFEST_CHARACTERS = 200_000
MAX_MISTAKES = 50
NO_PARAMETERS = b'{"type":"object","properties":{}}'

_APIS = (MODEL_API, TOOLS_API, "studio.context", "studio.files", "studio.messages")
_DOCUMENTATION_TAGS = ("author", "copyright", "example", "file", "license", "see", "since", "version")

_MARGIN = re.compile(r"\s*(?:\*+|--)?\s*")
_TAG = re.compile(r"@([A-Za-z][\w-]{0,40})(?:\s+|$)")
_AGENT_TAG = re.compile(r"@agent(?![\w-])")
AGENT_ID = re.compile(r"[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)+")
_FUNCTION = re.compile(r"(?!\d)[\w$]+")
# Code that is copied from a page often has no-break spaces, which JavaScript allows and JSON does not.
_STRING_OR_SPACE = re.compile(r'("(?:[^"\\]|\\.)*+"?)|[^\S\n]')
_LIBRARY = re.compile(r"[\w-][\w.-]*")


@dataclass(frozen=True)
class Mistake:
    line: int
    message: str
    severity: Literal["error", "warning"] = "error"


@dataclass
class Tool:
    name: str
    line: int
    description: str = ""
    parameters: bytes = NO_PARAMETERS
    parameters_line: int | None = None


@dataclass(frozen=True)
class Command:
    word: str
    function: str
    description: str
    line: int


@dataclass
class Manifest:
    agent: str | None = None
    description: str = ""
    tools: list[Tool] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    context: list[str] = field(default_factory=list)
    apis: set[str] = field(default_factory=set)
    libraries: dict[str, int] = field(default_factory=dict)
    """The path of each, and the line that asks for it."""
    preload: bool | None = None
    debug: bool = False
    lines: dict[str, int] = field(default_factory=dict)
    """Where each tag first appears."""
    mistakes: list[Mistake] = field(default_factory=list)
    hooks: bool | None = None
    rewrites: bool = False
    public: bool = False


@dataclass
class _Tag:
    name: str
    line: int
    lines: list[str]

    @property
    def word(self) -> str:
        return self.lines[0]

    @property
    def paragraph(self) -> str:
        """Its text as far as the first blank line, after which a comment may go on in prose."""
        return "\n".join(self.lines).partition("\n\n")[0].replace("\n", " ").strip()


class _Wrong(Exception):
    def __init__(self, message: str, severity: Literal["error", "warning"] = "error", *, lines_down: int = 0) -> None:
        super().__init__(message)
        self.severity = severity
        self.lines_down = lines_down


def parse_manifest(source: str, language: Language) -> Manifest:
    manifest, source = Manifest(), re.sub(r"\r\n?", "\n", source)
    comment = next((c for c in language.manifest.finditer(source) if _AGENT_TAG.search(c["text"])), None)
    if comment is None:
        message = f"There is no manifest. Begin the file with {language.manifest_hint} that has @agent and an id."
        return Manifest(mistakes=[Mistake(1, message)])
    first_line = source.count("\n", 0, comment.start("text")) + 1
    if len(comment["text"]) > MAX_MANIFEST_CHARACTERS:
        message = f"The manifest is longer than {MAX_MANIFEST_CHARACTERS:,} characters."
        return Manifest(mistakes=[Mistake(first_line, message)])

    for tag in _tags(comment["text"], first_line):
        try:
            _READERS.get(tag.name, _unknown)(manifest, tag)
        except _Wrong as wrong:
            manifest.mistakes.append(Mistake(tag.line + wrong.lines_down, str(wrong), wrong.severity))
            if len(manifest.mistakes) == MAX_MISTAKES:
                manifest.mistakes.append(Mistake(tag.line, "There are too many mistakes to read any further."))
                break
        manifest.lines.setdefault(tag.name, tag.line)
    if "agent" not in manifest.lines:
        manifest.mistakes.append(
            Mistake(first_line, f"@agent must begin a line of the manifest.{unseen_in(comment['text'])}")
        )
    if manifest.libraries and not language.loads_libraries:
        message = "@lib is ignored: only JavaScript and TypeScript agents can load libraries."
        manifest.mistakes += [Mistake(line, message, "warning") for line in manifest.libraries.values()]
        manifest.libraries = {}
    return manifest


def _tags(text: str, first_line: int) -> Iterator[_Tag]:
    tag = None
    for number, line in enumerate(text.split("\n"), first_line):
        line = _MARGIN.sub("", line, count=1).rstrip()
        if opening := _TAG.match(line):
            if tag:
                yield tag
            tag = _Tag(opening[1], number, [line[opening.end() :]])
        elif tag:
            tag.lines.append(line)
    if tag:
        yield tag


def _agent(manifest: Manifest, tag: _Tag) -> None:
    if "agent" in manifest.lines:
        raise _Wrong("A file holds one agent, but this is a second @agent.")
    if not AGENT_ID.fullmatch(tag.word):
        raise _Wrong(
            f"{tag.word[:80]!r} cannot be an agent's id. Use a namespace, a dot and a name, such as "
            "mychar.inventory, in letters, digits, - and _."
        )
    manifest.agent = tag.word


def _description(manifest: Manifest, tag: _Tag) -> None:
    manifest.description = f"{manifest.description} {tag.paragraph}".strip()


def _tool(manifest: Manifest, tag: _Tag) -> None:
    manifest.tools.append(Tool(tag.word, tag.line))
    if len(tag.word.split()) != 1:
        raise _Wrong("@tool takes one name. Describe the tool in a @tool-description line below it.")


def _current_tool(manifest: Manifest, tag: _Tag) -> Tool:
    if not manifest.tools:
        raise _Wrong(f"@{tag.name} must follow the @tool that it belongs to.")
    return manifest.tools[-1]


def _tool_description(manifest: Manifest, tag: _Tag) -> None:
    tool = _current_tool(manifest, tag)
    tool.description = f"{tool.description} {tag.paragraph}".strip()


def _tool_params(manifest: Manifest, tag: _Tag) -> None:
    tool = _current_tool(manifest, tag)
    if tool.parameters_line is not None:
        raise _Wrong(f"The tool {tool.name} already has @tool-params, on line {tool.parameters_line}.")
    tool.parameters_line = tag.line
    text = _STRING_OR_SPACE.sub(lambda found: found[1] or " ", "\n".join(tag.lines))
    start = len(text) - len(text.lstrip())
    try:
        _, end = json.JSONDecoder().raw_decode(text, start)
        schema = msgspec.json.decode(text[start:end])
    except json.JSONDecodeError as error:
        lines_down = min(error.lineno - 1, text.rstrip().count("\n"))
        raise _Wrong(
            f"@tool-params is not valid JSON: {error.msg}.{unseen_in(text[error.pos : error.pos + 1])}",
            lines_down=lines_down,
        ) from None
    except (ValueError, RecursionError) as error:
        raise _Wrong(f"@tool-params is not valid JSON: {error}.") from None
    if text[end:].partition("\n")[0].strip():
        raise _Wrong("@tool-params has text after its closing brace.", lines_down=text.count("\n", 0, end))
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise _Wrong('@tool-params must be the JSON Schema of an object: {"type": "object", "properties": ...}.')
    tool.parameters = msgspec.json.encode({"type": "object", **schema}) if schema else NO_PARAMETERS


def _command(manifest: Manifest, tag: _Tag) -> None:
    word, function, description = [*tag.word.split(maxsplit=2), "", "", ""][:3]
    word = word.removeprefix("@")
    if not word or not _FUNCTION.fullmatch(function):
        raise _Wrong("@command takes a word and the function that handles it, such as: @command @inv showItems")
    manifest.commands.append(Command(word, function, description, tag.line))


def _switch(tag: _Tag, severity: Literal["error", "warning"] = "error") -> bool:
    if tag.word.lower() not in ("", "true", "false"):
        raise _Wrong(f"@{tag.name} takes true or false.", severity)
    return tag.word.lower() != "false"


def _preload(manifest: Manifest, tag: _Tag) -> None:
    manifest.preload = _switch(tag)


def _debug(manifest: Manifest, tag: _Tag) -> None:
    manifest.debug = _switch(tag)


def _hooks(manifest: Manifest, tag: _Tag) -> None:
    # Only a warning, as for an unknown tag: a saved agent may have the word in its comment, and must stay active.
    manifest.hooks = _switch(tag, "warning")


def _rewrites(manifest: Manifest, tag: _Tag) -> None:
    manifest.rewrites = _switch(tag, "warning")


def _public(manifest: Manifest, tag: _Tag) -> None:
    # A bare `@public` is JSDoc's, and an older agent that has it never agreed to show its store.
    manifest.public = _switch(tag, "warning") and bool(tag.word)


def _context(manifest: Manifest, tag: _Tag) -> None:
    manifest.context.append(tag.paragraph)


def _api(manifest: Manifest, tag: _Tag) -> None:
    named = set(tag.word.replace(",", " ").split())
    manifest.apis |= named
    if not named or not named <= set(_APIS):
        hint = f"To call the model, use @api {MODEL_API}, and to call tools, @api {TOOLS_API}."
        raise _Wrong(f"@api {tag.word[:80]} grants nothing. {hint}", "warning")


def _lib(manifest: Manifest, tag: _Tag) -> None:
    if not _LIBRARY.fullmatch(tag.word):
        raise _Wrong("@lib takes the name of one file in agents/lib, such as: @lib dice for agents/lib/dice.js")
    manifest.libraries.setdefault(f"agents/lib/{tag.word.removesuffix('.js')}.js", tag.line)


def _unknown(manifest: Manifest, tag: _Tag) -> None:
    if tag.name not in _DOCUMENTATION_TAGS:
        hint = "".join(f" Did you mean @{name}?" for name in difflib.get_close_matches(tag.name, _READERS, 1))
        raise _Wrong(f"@{tag.name} is not a manifest tag, and is ignored.{hint}", "warning")


_READERS: dict[str, Callable[[Manifest, _Tag], None]] = {
    "agent": _agent,
    "description": _description,
    "tool": _tool,
    "tool-description": _tool_description,
    "tool-params": _tool_params,
    "command": _command,
    "preload": _preload,
    "context": _context,
    "api": _api,
    "lib": _lib,
    "debug": _debug,
    "hooks": _hooks,
    "rewrites": _rewrites,
    "public": _public,
}
