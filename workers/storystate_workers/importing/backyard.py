"""Backyard's `.byaf`: a zip whose manifest names a character and its scenarios. It becomes a V3 card."""

import posixpath
import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from storystate.cards import EMBEDDED, texts_in
from storystate_workers.importing.documents import Json, checked, listed

T = TypeVar("T")

MANIFEST_FILE = "manifest.json"

_NAME = re.compile(r"#?(?<!\{)\{(character|user)\}(?!\})", re.IGNORECASE)


class _Author(Struct):
    name: str = ""


class _Manifest(Struct):
    characters: Annotated[list[str], Meta(min_length=1)]
    scenarios: list[str] = []
    author: _Author | None = None


class _LoreItem(Struct):
    key: str = ""
    value: str = ""


class _Image(Struct):
    path: str
    label: str = ""


class _Character(Struct, rename="camel"):
    name: str = ""
    display_name: str = ""
    persona: str = ""
    lore_items: list[_LoreItem] = []
    images: list[_Image] = []


class _Message(Struct):
    text: str = ""


class _Scenario(Struct, rename="camel"):
    formatting_instructions: str = ""
    narrative: str = ""
    first_messages: list[_Message] = []
    example_messages: list[_Message] = []
    messages: list[Any] = []
    background_image: str | None = None

    @property
    def definition(self) -> object:
        return self.formatting_instructions, self.narrative, self.example_messages


def card_in(document_at: Callable[[str], Any], notes: list[str]) -> Json:
    def read(path: str, kind: type[T]) -> T:
        return checked(f"The Backyard archive's {path}", document_at(path), kind)

    manifest = read(MANIFEST_FILE, _Manifest)
    character = read(manifest.characters[0], _Character)
    scenarios = {path: read(path, _Scenario) for path in dict.fromkeys(manifest.scenarios)}
    first = next(iter(scenarios.values()), _Scenario())
    greetings = [_with_macros(each.text) for scenario in scenarios.values() for each in scenario.first_messages]
    notes += _left_out(manifest, scenarios, first)
    data = {
        "name": character.display_name or character.name,
        "nickname": character.name,
        "description": _with_macros(character.persona),
        "scenario": _with_macros(first.narrative),
        "system_prompt": _with_macros(first.formatting_instructions),
        "mes_example": "".join(f"<START>\n{_with_macros(each.text)}\n" for each in first.example_messages),
        "first_mes": greetings[0] if greetings else "",
        "alternate_greetings": greetings[1:],
        "creator": manifest.author.name if manifest.author else "",
        "character_book": {"entries": [_entry(*each) for each in enumerate(character.lore_items)], "extensions": {}},
        "assets": _assets(posixpath.dirname(manifest.characters[0]), character, first),
    }
    return {"spec": "chara_card_v3", "spec_version": "3.0", "data": data}


def _left_out(manifest: _Manifest, scenarios: dict[str, _Scenario], first: _Scenario) -> list[str]:
    notes = ["Backyard's model, sampler settings and grammar were left out."] if scenarios else []
    if others := manifest.characters[1:]:
        notes.append(f"Only the first character was imported, and not {listed(others)}.")
    if differing := [path for path, scenario in scenarios.items() if scenario.definition != first.definition]:
        notes.append(
            f"Of the later scenarios, only the first messages were imported, as greetings: {listed(differing)}."
        )
    if played := [path for path, scenario in scenarios.items() if scenario.messages]:
        notes.append(f"The chats in {listed(played)} were left out.")
    return notes


def _entry(place: int, item: _LoreItem) -> Json:
    keys = texts_in(_with_macros(item.key).split(","))
    return {"keys": keys, "content": _with_macros(item.value), "enabled": True, "insertion_order": place}


def _assets(folder: str, character: _Character, scenario: _Scenario) -> list[Json]:
    found = [
        ("icon", f"{image.label} {place}".strip() if place else "main", posixpath.join(folder, image.path))
        for place, image in enumerate(character.images)
    ]
    if scenario.background_image:
        found.append(("background", "main", scenario.background_image))
    return [
        {"type": kind, "name": name, "uri": EMBEDDED + posixpath.normpath(path), "ext": path.rpartition(".")[2].lower()}
        for kind, name, path in found
    ]


def _with_macros(text: str) -> str:
    return _NAME.sub(lambda found: "{{user}}" if found[1].lower() == "user" else "{{char}}", text)
