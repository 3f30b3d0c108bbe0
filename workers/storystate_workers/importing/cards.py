"""Character Cards. V2 and V3 keep their fields in `data`, and V1 has the same ones at the top."""

from typing import Any

from msgspec import Struct

from storystate import exact_json
from storystate.card_macros import as_plain_text, with_name
from storystate.cards import CARD_FILE, text_in
from storystate.contracts.characters import CONFIG_FILE, INSTRUCTIONS_FILE
from storystate.contracts.prompts import MAX_DEPTH
from storystate.errors import Invalid
from storystate_workers.importing import instructions, lorebooks
from storystate_workers.importing.documents import Json, as_text_file, checked, object_in, whole_number
from storystate_workers.importing.lorebooks import Lorebook

LORE_TOOL = "lore"
USUAL_DEPTH = 4
# SillyTavern writes a role as its name or as its place here.
ROLES = ("system", "user", "assistant")
# Marks the lore entries that an export makes of notes for which a card has no field.
NOTE_MARK = "storystate_note"

_FLAT_CARD_KEYS = {"first_mes", "personality", "mes_example"}


class Fields(Struct):
    """Card editors write null for what is empty."""

    name: str | None = None
    nickname: str | None = None
    system_prompt: str | None = None
    description: str | None = None
    personality: str | None = None
    scenario: str | None = None
    first_mes: str | None = None
    alternate_greetings: list[str | None] | None = None
    mes_example: str | None = None
    post_history_instructions: str | None = None
    character_book: Lorebook | None = None


class Card(Struct):
    data: Fields


def is_card(document: Any) -> bool:
    return isinstance(document, dict) and (_has_spec(document) or not _FLAT_CARD_KEYS.isdisjoint(document))


def data_of(document: Any) -> Json:
    """The part of the document that has the fields."""
    if _has_spec(document) and isinstance(document.get("data"), dict):
        document = document["data"]
    elif _has_spec(document) or not isinstance(document, dict):
        checked("The card", document, Card)
    return object_in(document)


def files_of(document: Any) -> dict[str, bytes]:
    """The card is kept too, with its credits and whatever else has no use here."""
    card = checked("The card", document, Card).data if _has_spec(document) else checked("The card", document, Fields)
    data = data_of(document)
    name, called = names_of(data)
    if not name:
        raise Invalid("The card's `name` is empty. Give the character a name, and import it again.")
    lore = _lore(data["character_book"], called) if card.character_book else []
    config: Json = {"name": name} | ({"nickname": called} if called != name else {})
    config["greetings"] = greetings_of(data, called)
    if notes := notes_of(data, called):
        config["notes"] = notes
    config["agents"] = [entry for entry, _ in lore]
    return {
        CONFIG_FILE: exact_json.as_file(config),
        INSTRUCTIONS_FILE: as_text_file(instructions.compose(texts_of(data), name, called)),
        CARD_FILE: exact_json.as_file(document),
    } | {entry["contextFile"]: content for entry, content in lore}


def names_of(data: Json) -> tuple[str, str]:
    """The character's name, and what `{{char}}` stands for."""
    name = " ".join(text_in(data.get("name")).split())
    return name, text_in(data.get("nickname")) or name


def texts_of(data: Json) -> dict[str, str]:
    return {field: text for field, text in data.items() if isinstance(text, str)}


def greetings_of(data: Json, called: str) -> list[str]:
    others = data.get("alternate_greetings")
    written = [data.get("first_mes"), *(others if isinstance(others, list) else ())]
    return list(filter(None, (as_plain_text(text_in(text), called) for text in written)))


def notes_of(data: Json, called: str) -> list[Json]:
    """For the config's `notes`."""
    deep = object_in(object_in(data.get("extensions")).get("depth_prompt"))
    depth, role = min(max(whole_number(deep.get("depth"), USUAL_DEPTH), 0), MAX_DEPTH), deep.get("role")
    if (role := text_in(role).lower() or role) not in ROLES:
        role = dict(enumerate(ROLES)).get(whole_number(role, 0), "system")
    written = [(deep.get("prompt"), depth, role), (data.get("post_history_instructions"), 0, "system")]
    return [
        {"text": with_name(text_in(text), called), "depth": depth, "role": role}
        for text, depth, role in written
        if as_plain_text(text_in(text), called)
    ]


def _lore(book: Json, called: str) -> list[tuple[Json, bytes]]:
    if isinstance(entries := book.get("entries"), list):
        book = book | {"entries": [entry for entry in entries if NOTE_MARK not in object_in(entry.get("extensions"))]}
    if not checked("The card's lorebook", book, Lorebook).in_use():
        return []
    return lorebooks.parts(lorebooks.standalone(book, LORE_TOOL, called), LORE_TOOL)


def _has_spec(document: Any) -> bool:
    return isinstance(document, dict) and str(document.get("spec")).startswith("chara_card")
