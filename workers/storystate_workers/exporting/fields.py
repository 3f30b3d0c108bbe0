"""A card's fields, from a character's files. What was not edited since an import is as the card had it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from storystate.cards import CARD_FILE, front_of, greetings, text_in, texts_in
from storystate.contracts.characters import INSTRUCTIONS_FILE
from storystate.errors import Invalid
from storystate_workers.engine.config import Config
from storystate_workers.engine.texts import Unreadable, read_json, read_text
from storystate_workers.exporting import books
from storystate_workers.importing import cards, instructions
from storystate_workers.importing.documents import Json, object_in, objects_in, whole_number

V1_FIELDS = ("name", "description", "personality", "scenario", "first_mes", "mes_example")
TEXT_FIELDS = (
    *V1_FIELDS,
    "system_prompt",
    "post_history_instructions",
    "creator",
    "creator_notes",
    "character_version",
)
LIST_FIELDS = ("tags", "alternate_greetings", "group_only_greetings")
V3_FIELDS = ("assets", "nickname", "creator_notes_multilingual", "source", "creation_date", "modification_date")
# Those that config.json may set under the same names.
CREDITS = ("tags", "creator", "creator_notes", "character_version")


def imported_card(files: Mapping[str, bytes]) -> Json | None:
    """The `data` of the card that the character came from."""
    with suppress(Unreadable, Invalid):
        if CARD_FILE in files and cards.is_card(document := read_json(CARD_FILE, files[CARD_FILE], None)):
            data = cards.data_of(document)
            return _from_flat_card(data) if data is document else data
    return None


def data_of(character_id: str, files: Mapping[str, bytes], config: Config, card: Json) -> Json:
    name, called = cards.names_of(card)
    written = read_text(INSTRUCTIONS_FILE, files.get(INSTRUCTIONS_FILE, b"")).replace("\r\n", "\n")
    sections = instructions.take_apart(written, cards.texts_of(card), name, called)
    # An import of that time put nothing of these into the config.
    is_earlier_import = not sections.keys().isdisjoint(("first_mes", "post_history_instructions"))
    data = card | {field: sections[field] for field in instructions.FIELDS}
    data |= {field: config.document[field] for field in CREDITS if field in config.document}
    data["name"] = text_in(config.document.get("name")) or character_id
    data["nickname"] = text_in(config.document.get("nickname")) or (card.get("nickname") if is_earlier_import else None)
    data["extensions"] = dict(object_in(card.get("extensions")))
    if texts_in(config.document.get("greetings")) != cards.greetings_of(card, called):
        first, *others = greetings(config.document, front_of(files.get(CARD_FILE, b""))) or [""]
        data |= {"first_mes": first, "alternate_greetings": others}
    notes = [note for note in objects_in(config.document.get("notes")) if text_in(note.get("text"))]
    if is_earlier_import:
        notes = (
            cards.notes_of(card | {"post_history_instructions": sections.get("post_history_instructions")}, called)
            + notes
        )
    spare = [] if notes == cards.notes_of(card, called) else _place_notes(data, notes)
    data["character_book"] = books.one_book(files, config, object_in(card.get("character_book")), spare)
    return _well_typed(data)


def _from_flat_card(card: Json) -> Json:
    """V3 allows an application's own fields only among the extensions."""
    known = {*TEXT_FIELDS, *LIST_FIELDS, *V3_FIELDS, "character_book", "extensions"}
    own = {key: value for key, value in card.items() if key not in known}
    data = {"creator_notes": own.get("creatorcomment")} | {key: card[key] for key in card if key in known}
    return data | {"extensions": own | object_in(card.get("extensions"))}


def _place_notes(data: Json, notes: list[Json]) -> list[Json]:
    """Gives those for which a card has no field."""
    notes = [
        {"text": note["text"], "depth": whole_number(note.get("depth"), 0), "role": note.get("role", "system")}
        for note in notes
    ]
    last = [note for note in notes if (note["depth"], note["role"]) == (0, "system")]
    deep = [note for note in notes if note not in last]
    data["post_history_instructions"] = "\n\n".join(note["text"] for note in last)
    before = object_in(data["extensions"].pop("depth_prompt", None))
    if deep:
        first = deep[0]
        data["extensions"]["depth_prompt"] = before | {
            "prompt": first["text"],
            "depth": first["depth"],
            "role": first["role"],
        }
    return deep[1:]


def _well_typed(data: Json) -> Json:
    """The specification requires fields and types that many cards lack."""
    typed: Json = {field: _as_text(data.get(field)) for field in TEXT_FIELDS}
    for field in LIST_FIELDS:
        value = data.get(field)
        typed[field] = list(map(_as_text, value)) if isinstance(value, list) else texts_in(value)
    translated = object_in(data.get("creator_notes_multilingual"))
    optional = {
        "nickname": text_in(data.get("nickname")) or None,
        "source": texts_in(data.get("source")) if "source" in data else None,
        "creator_notes_multilingual": {code: _as_text(text) for code, text in translated.items()} or None,
        "creation_date": whole_number(data["creation_date"], 0) if "creation_date" in data else None,
    }
    merged = typed | data | typed | optional
    return {
        key: value for key, value in merged.items() if value is not None or key not in (*optional, "character_book")
    }


def _as_text(value: Any) -> str:
    return "" if value is None else str(value)
