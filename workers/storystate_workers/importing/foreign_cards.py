"""The characters of Pygmalion, Agnai and RisuAI, each turned into a V2 card."""

from typing import Any

from storystate.cards import text_in, texts_in
from storystate_workers.importing import foreign_books
from storystate_workers.importing.documents import Json, object_in, renamed

_SHARED = {name: name for name in ("name", "nickname", "scenario", "personality", "tags", "creator")} | {
    "systemPrompt": "system_prompt",
    "postHistoryInstructions": "post_history_instructions",
    "alternateGreetings": "alternate_greetings",
    "characterVersion": "character_version",
}
_AGNAI = _SHARED | {
    "greeting": "first_mes",
    "sampleChat": "mes_example",
    # It is shown in lists, and no model reads it.
    "description": "creator_notes",
    "characterBook": "character_book",
}
_RISU = _SHARED | {
    "desc": "description",
    "firstMessage": "first_mes",
    "exampleMessage": "mes_example",
    "creatorNotes": "creator_notes",
}
_PYGMALION = {
    "char_name": "name",
    "char_persona": "description",
    "char_greeting": "first_mes",
    "world_scenario": "scenario",
    "example_dialogue": "mes_example",
}


def as_card(document: Any) -> Any:
    """Any other document is given back as it is."""
    if not isinstance(document, dict) or "spec" in document:
        return document
    if isinstance(document.get("persona"), dict):
        return v2_card(_from_agnai(document))
    if "firstMessage" in document or "globalLore" in document:
        return v2_card(_from_risu(document))
    if "char_name" in document or "char_persona" in document:
        return _from_pygmalion(document)
    return document


def v2_card(data: Json) -> Json:
    return {"spec": "chara_card_v2", "spec_version": "2.0", "data": data}


def _from_pygmalion(document: Json) -> Json:
    """Some editors write a flat card's fields as well, and those win."""
    gaps = {new: document[old] for old, new in _PYGMALION.items() if document.get(old) and not document.get(new)}
    # They repeat the personality as the persona.
    if gaps.get("description") == document.get("personality"):
        gaps.pop("description", None)
    return {"first_mes": ""} | document | gaps


def _from_agnai(document: Json) -> Json:
    document = dict(document)
    persona, insert, avatar = document.pop("persona"), document.pop("insert", None), text_in(document.get("avatar"))
    assets: Json = {}
    if avatar.startswith("data:image/"):
        assets = {"assets": [{"type": "icon", "name": "main", "uri": document.pop("avatar"), "ext": "unknown"}]}
    data = renamed(document, _AGNAI, "agnai") | assets
    attributes = {name: texts_in(values) for name, values in object_in(persona.get("attributes")).items()}
    if persona.get("kind") == "text":
        data["description"] = "\n".join(attributes.get("text", ()))
    else:
        data["description"] = "\n".join(f"{name}: {', '.join(values)}" for name, values in attributes.items() if values)
    if object_in(insert).get("prompt"):
        data["extensions"]["depth_prompt"] = insert
    return data


def _from_risu(document: Json) -> Json:
    document = dict(document)
    lore, note, depth = (document.pop(key, None) for key in ("globalLore", "replaceGlobalNote", "depth_prompt"))
    data = renamed(document, _RISU, "risuai")
    if lore:
        data["character_book"] = foreign_books.from_risu(lore)
    if note:
        data["post_history_instructions"] = note
    if depth:
        data["extensions"]["depth_prompt"] = depth
    return data
