"""Writing a built-in agent: a tool is a typed method, whose signature is its schema and docstring its description."""

import inspect
import re
import typing
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import Struct, structs

from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.engine.agent import Agent, Command, Context, Tool
from storystate_workers.engine.budget import cut
from storystate_workers.engine.config import AgentEntry
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.options import NoOptions
from storystate_workers.engine.schemas import object_schema
from storystate_workers.engine.store import TypedStore

# The longest list of values that is put in a schema.
MOST_CHOICES = 200

Method = Callable[..., Awaitable[str]]
M = TypeVar("M", bound=Method)


S = TypeVar("S", bound=Struct)


@dataclass(frozen=True)
class _ToolMethod:
    tool: Tool
    arguments: type[msgspec.Struct]
    method: Method


def tool(method: M) -> M:
    """For `async def name(self, context, ...) -> str`. The model sees `max_results` as `maxResults`."""
    hints = typing.get_type_hints(method, include_extras=True)
    fields = [
        (name, hints[name], msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default)
        for name, parameter in list(inspect.signature(method).parameters.items())[2:]
    ]
    arguments = msgspec.defstruct("Arguments", fields, kw_only=True, rename="camel")
    schema = object_schema(arguments)
    schema["properties"] = {name: _for_models(wanted) for name, wanted in schema["properties"].items()}
    declared = Tool(method.__name__, " ".join((method.__doc__ or "").split()), schema)
    vars(method)["declares"] = _ToolMethod(declared, arguments, method)
    return method


def tracked(description: str, *optional: str) -> Callable[[M], M]:
    """Above `@tool`, for one that writes. A tracking pass gets it with this description, and of its optional arguments
    only those named, since small models do best with few words.
    """

    def declare(method: M) -> M:
        vars(method)["in_pass"] = _shortened(vars(method)["declares"].tool, description, optional)
        return method

    return declare


def command(word: str, usage: str | None = None) -> Callable[[M], M]:
    """For `async def name(self, context, text) -> str`, where `text` is the rest of the line."""

    def declare(method: M) -> M:
        vars(method)["declares"] = Command(word, usage or word)
        return method

    return declare


class BuiltIn(Agent):
    """The subclass's docstring describes the agent to authors."""

    name: ClassVar[str]
    store_type: ClassVar[type[TypedStore]] = TypedStore
    # The keys of its entry that it reads itself. The console makes a form of them.
    options_type: ClassVar[type[Struct]] = NoOptions
    # Whether its entry needs a `contextFile`, and whether it may have the scope `user`.
    reads_file: ClassVar[bool] = False
    follows_users: ClassVar[bool] = True
    # A paragraph to suggest for the character's system prompt.
    guidance: ClassVar[str] = ""
    # A composable agent has at most one tool, which each instance offers under a name derived from its id.
    composable: ClassVar[bool] = False

    _tool_methods: dict[str, _ToolMethod]
    _command_methods: ClassVar[dict[str, Method]]

    def __init_subclass__(cls) -> None:
        declared = [(method.declares, method) for method in vars(cls).values() if hasattr(method, "declares")]
        cls._tool_methods = {each.tool.name: each for each, _ in declared if isinstance(each, _ToolMethod)}
        cls._command_methods = {each.word: method for each, method in declared if isinstance(each, Command)}
        cls.tools = [each.tool for each in cls._tool_methods.values()]
        cls.tracked = [method.in_pass for _, method in declared if hasattr(method, "in_pass")]
        cls.commands = [each for each, _ in declared if isinstance(each, Command)]

    def __init__(self, entry: AgentEntry, files: CharacterFiles) -> None:
        super().__init__(entry, files)
        if self.composable and self._tool_methods:
            (only,) = self._tool_methods.values()
            description = entry.config.get("description")
            if not isinstance(description, str):
                description = self.describe_instance(only.tool.description)
            self.tools = [replace(only.tool, name=entry.derived_name, description=description)]
            self._tool_methods = {entry.derived_name: only}

    def describe_instance(self, description: str) -> str:
        """What the model is told about an instance whose entry has no `description`."""
        return description

    async def call(self, context: Context[Any], tool: str, arguments: dict[str, Any]) -> str:
        declared = self._tool_methods[tool]
        result = await declared.method(self, context, **_checked(declared, arguments))
        return cut(result, context.limits.tool_result_chars)

    async def command(self, context: Context[Any], word: str, text: str) -> str:
        return cut(await self._command_methods[word](self, context, text), context.limits.tool_result_chars)


def _shortened(full: Tool, description: str, optional: Sequence[str]) -> Tool:
    properties = {name: full.parameters["properties"][name] for name in (*full.parameters["required"], *optional)}
    return Tool(full.name, description, full.parameters | {"properties": properties})


def restricted(offered: Tool, argument: str, choices: Sequence[str]) -> Tool:
    """The tool, with an argument that takes only these values."""
    properties = offered.parameters["properties"]
    properties = properties | {argument: properties[argument] | {"enum": list(choices)}}
    return replace(offered, parameters=offered.parameters | {"properties": properties})


def _for_models(wanted: dict[str, Any]) -> dict[str, Any]:
    """Several providers refuse `anyOf` with null, and enums without a type."""
    options = [option for option in wanted.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        wanted = options[0] | {key: value for key, value in wanted.items() if key != "anyOf"}
    if "enum" in wanted:
        wanted = {"type": "string"} | wanted
    return {key: value for key, value in wanted.items() if value is not None}


def _checked(declared: _ToolMethod, arguments: dict[str, Any]) -> dict[str, Any]:
    properties = declared.tool.parameters["properties"]
    if unknown := arguments.keys() - properties.keys():
        raise AgentError(f"There is no argument `{min(unknown)[:100]}`. The tool takes {_listed(properties)}.")
    try:
        return msgspec.structs.asdict(msgspec.convert(arguments, declared.arguments))
    except msgspec.ValidationError as error:
        cause, _, place = str(error).rpartition(" - at `$.")
        if not cause:
            raise AgentError(f"{error}. The tool takes {_listed(properties)}.") from None
        name = re.split(r"\W", place)[0]
        raise AgentError(
            f"The argument `{name}` {_fault(properties[name], cause)}. Correct it and call again."
        ) from None


def _fault(wanted: dict[str, Any], cause: str) -> str:
    if "enum" in wanted:
        return f"must be one of {', '.join(wanted['enum'])}"
    return "must be a number" if "decimal" in cause.lower() else f"is wrong: {cause}"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "no arguments"


def trimmed(text: str, argument: str) -> str:
    if not text.strip():
        raise AgentError(f"The argument `{argument}` is blank. Fill it in and call again.")
    return text.strip()


def amended(record: S, **fields: str | None) -> S:
    """The record with the fields that were given, and the others as they were."""
    return structs.replace(record, **{name: text for name, text in fields.items() if text is not None})
