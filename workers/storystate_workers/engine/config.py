"""A character's config.json."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from storystate import pacing
from storystate.contracts.characters import CONFIG_FILE, Scope
from storystate.contracts.names import Id, explained
from storystate.contracts.prompts import CardSource, ContextTokens, HistorySource, Insert
from storystate.contracts.tracking import TrackingMode
from storystate.errors import Invalid
from storystate.storage.tenancy.characters import CharacterFiles
from storystate_workers.engine.options import option
from storystate_workers.engine.texts import Unreadable, read_json
from storystate_workers.lookup.stemming import DEFAULT_LANGUAGE

BUILT_IN_PREFIX = "studio."
ACKNOWLEDGED_KEY = "acknowledgedAgents"
MAX_AGENTS = 200
MAX_NOTES = 100

_LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}([\-_][A-Za-z0-9]{1,8}){0,8}")


class AgentEntry(Struct, rename="camel"):
    id: Id
    implementation: Id | None = None
    context_file: str | None = None
    scope: Scope = "conversation"
    debug: bool = False
    # The whole entry as written, with the keys that only its agent knows.
    config: Any = {}

    @property
    def implemented_by(self) -> str:
        return self.implementation or self.id

    @property
    def is_instance(self) -> bool:
        return self.implemented_by != self.id

    @property
    def is_custom(self) -> bool:
        return not self.implemented_by.startswith(BUILT_IN_PREFIX)

    @property
    def is_tracked(self) -> bool:
        return self.config.get("track") is not False

    @property
    def is_public(self) -> bool:
        return self.config.get("public") is True

    @property
    def derived_name(self) -> str:
        return self.id.split(".", 1)[-1].replace(".", "_").replace("-", "_")


class _Known(Struct):
    agents: Annotated[list[str | dict[str, Any]], Meta(max_length=MAX_AGENTS)] | None = None
    acknowledged: list[str] = msgspec.field(default_factory=list, name=ACKNOWLEDGED_KEY)


class ChatOptions(Struct, frozen=True, rename="camel"):
    """The object `chat`."""

    tracking: Annotated[
        TrackingMode | None,
        option(
            "Tracking",
            "How state is kept. A second request suits models that call tools badly.",
            labels={
                "auto": "Tool calls, if the model has them",
                "tools": "Tool calls only",
                "after": "A second request after each reply",
                "both": "Tool calls and a second request",
            },
            unset="As set for the provider",
        ),
    ] = None
    tracking_model: Annotated[
        Annotated[str, Meta(min_length=1, max_length=500)] | None,
        option("Model for tracking and summaries", unset="The reply's"),
    ] = None
    card: Annotated[
        CardSource,
        option(
            "The card is sent by",
            "Choose the frontend if it has the card too, or the model gets it twice.",
            labels={"service": "StoryState", "client": "The frontend"},
        ),
    ] = "service"
    history: Annotated[
        HistorySource,
        option("Earlier messages come from", labels={"client": "The frontend", "stored": "The stored chat"}),
    ] = "client"
    context_tokens: Annotated[
        ContextTokens | None, option("Window", "How many tokens the model can read.", unset="The provider's")
    ] = None
    no_reply: Annotated[
        Literal["start", "head"],
        option(
            "A chat without any reply",
            "Let it go on if the frontend sends only its newest message.",
            labels={"start": "Begins the story again", "head": "Goes on with the story"},
        ),
    ] = "start"


class Settings(Struct):
    """The keys of the config that are neither its agents nor its card."""

    language: Annotated[
        str,
        Meta(pattern=f"^{_LANGUAGE_TAG.pattern}$"),
        option("Language", "A tag such as de or pt-BR, for searches and dates."),
    ] = DEFAULT_LANGUAGE
    chat: Annotated[ChatOptions, option("Chat")] = ChatOptions()


@dataclass(frozen=True)
class Config:
    document: dict[str, Any]
    entries: list[AgentEntry]
    acknowledged: list[str]
    chat: ChatOptions = field(default_factory=ChatOptions)
    # What is wrong in `chat`, and was left out.
    chat_faults: list[str] = field(default_factory=list)
    # The keys that hold something else than they should, as they may for an author who had another use for them.
    key_faults: list[str] = field(default_factory=list)
    notes: list[Insert] = field(default_factory=list)

    @property
    def language(self) -> str:
        """A BCP 47 tag, in lower case."""
        written = self.document.get("language")
        return DEFAULT_LANGUAGE if written is None or self.language_faults else written.lower().replace("_", "-")

    @property
    def language_faults(self) -> list[str]:
        """Never a reason to refuse the config, which may use the key for something else."""
        written = self.document.get("language")
        if written is None or (isinstance(written, str) and _LANGUAGE_TAG.fullmatch(written)):
            return []
        return ['`language` must be a BCP 47 tag, such as "de" or "pt-BR".']

    @property
    def custom_code(self) -> set[str]:
        return {entry.implemented_by for entry in self.entries if entry.is_custom}

    @property
    def unverified(self) -> bool:
        return not self.custom_code.issubset(self.acknowledged)


def is_context_file(path: str) -> bool:
    return any(segment.startswith(".") for segment in path.split("/"))


def parse_config(content: bytes, max_depth: int | None = None) -> Config:
    try:
        document = read_json(CONFIG_FILE, content, max_depth)
        known = msgspec.convert(document, _Known)
    except Unreadable as error:
        raise Invalid(str(error)) from None
    except msgspec.ValidationError as error:
        raise Invalid(f"{CONFIG_FILE} is wrong: {error}.") from None
    entries = [_entry(*numbered) for numbered in enumerate(known.agents or ())]
    key_faults: list[str] = []
    chat, notes = _chat_options(document.get("chat"), key_faults), _notes(document.get("notes"), key_faults)
    return Config(document, entries, known.acknowledged, *chat, key_faults, notes)


async def read_config(files: CharacterFiles, max_depth: int | None = None) -> Config:
    content = await files.read(CONFIG_FILE)
    return await pacing.aside(pacing.items_in(content), parse_config, content, max_depth)


def _notes(written: Any, faults: list[str]) -> list[Insert]:
    try:
        return msgspec.convert(written, Annotated[list[Insert], Meta(max_length=MAX_NOTES)] | None) or []
    except msgspec.ValidationError as error:
        faults.append(f"`notes` must be a list of {{text, depth, role}}: {error}.")
        return []


def _chat_options(written: Any, key_faults: list[str]) -> tuple[ChatOptions, list[str]]:
    """A stored or imported character may use the key for something else, and must still open."""
    if not isinstance(written, dict):
        key_faults += [] if written is None else ["`chat` must be an object."]
        return ChatOptions(), []
    options, faults = {}, list[str]()
    for each in msgspec.structs.fields(ChatOptions):
        value, is_number = written.get(each.encode_name, each.default), each.name == "context_tokens"
        try:
            options[each.name] = msgspec.convert(value, each.type)
        except msgspec.ValidationError:
            right = _choices(each.type) or ("a positive number of tokens" if is_number else "a name")
            is_meant = type(value) is (int if is_number else str)
            (faults if is_meant else key_faults).append(f"`chat.{each.encode_name}` must be {right}.")
    return ChatOptions(**options), faults


def _choices(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return " or ".join(f'"{choice}"' for choice in get_args(kind))
    return "".join(map(_choices, get_args(kind)))


def _entry(index: int, written: str | dict[str, Any]) -> AgentEntry:
    config = {"id": written} if isinstance(written, str) else written
    try:
        return msgspec.convert(config | {"config": config}, AgentEntry)
    except msgspec.ValidationError as error:
        where = f"In {CONFIG_FILE}, agents[{index}] ({config.get('id')!r:.200})"
        raise Invalid(f"{where} is wrong: {explained(str(error))}.") from None
