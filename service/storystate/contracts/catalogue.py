from typing import Annotated, Any

from msgspec import Meta, Struct

from storystate.contracts.calls import ToolDefinition
from storystate.contracts.characters import CommandView
from storystate.contracts.jobs import Operation


class BuiltInView(Struct):
    id: str
    description: str
    composable: Annotated[bool, Meta(description="It is used through instances, each of which names its tool.")]
    deprecated: bool
    guidance: Annotated[str, Meta(description="A paragraph to suggest for the character's instructions.")]
    tools: list[ToolDefinition]
    commands: list[CommandView]
    store_schema: dict[str, Any]
    options_schema: Annotated[
        dict[str, Any], Meta(description="Of its entry in a config, with labels for a form.")
    ] = {}


class Preset(Struct):
    id: str
    name: str
    agents: Annotated[list[str], Meta(description="Their ids. `entries` has their options too.")]
    composable: Annotated[list[str], Meta(description="To be added as an instance for each data file.")]
    entries: Annotated[list[str | dict[str, Any]], Meta(description="Ready to be the `agents` of a config.")] = []


class Catalogue(Struct):
    agents: list[BuiltInView]
    presets: list[Preset]
    settings_schema: Annotated[dict[str, Any], Meta(description="Of a config's `language` and `chat`.")] = {}
    custom_options_schema: Annotated[dict[str, Any], Meta(description="Of a custom agent's entry.")] = {}


class ReadCatalogue(Operation):
    read_only = True
