"""Characters and lorebooks that are not Character Cards or World Info."""

import json

import pytest

from tests.harness.clients import ok, problem
from tests.importing.files import picture, send, text_of, zipped

PYGMALION = {
    "char_name": "Odile",
    "char_persona": "Keeps an inn.",
    "char_greeting": "Wipe your boots.",
    "world_scenario": "A wet night.",
    "example_dialogue": "Five gold.",
}
AGNAI_BOOK = {
    "kind": "memory",
    "name": "Harbour",
    "entries": [
        {"name": "Bell", "entry": "It sank.", "keywords": ["bell", "ring*"], "weight": 7, "enabled": True},
        {"name": "Ghost", "entry": "There is none.", "keywords": ["bell"], "weight": 1, "enabled": False},
        {"name": "Tone", "entry": "It rains.", "keywords": [], "constant": True},
    ],
}
AGNAI = {
    "kind": "character",
    "name": "Odile",
    "description": "Not for the model.",
    "persona": {"kind": "wpp", "attributes": {"work": ["Keeps an inn."]}},
    "greeting": "Wipe your boots.",
    "scenario": "A wet night.",
    "sampleChat": "Five gold.",
    "characterBook": AGNAI_BOOK,
}
RISU_ENTRIES = [
    {"key": "bell, ringing", "secondkey": "", "content": "It sank.", "insertorder": 7, "mode": "normal"},
    {"key": "folder:1", "content": "", "mode": "folder"},
    {"key": "", "content": "It rains.", "alwaysActive": True, "mode": "normal"},
]
RISU = {
    "name": "Odile",
    "desc": "Keeps an inn.",
    "firstMessage": "Wipe your boots.",
    "scenario": "A wet night.",
    "exampleMessage": "Five gold.",
    "globalLore": RISU_ENTRIES,
}
NOVELAI = {
    "lorebookVersion": 5,
    "categories": [{"id": "drafts", "enabled": False}],
    "entries": [
        {
            "text": "It sank.",
            "keys": ["heard & ringing"],
            "displayName": "Bell",
            "contextConfig": {"budgetPriority": 7},
        },
        {"text": "There is none.", "keys": ["ringing"], "enabled": True, "category": "drafts"},
        {"text": "It rains.", "keys": [], "forceActivation": True},
    ],
}
SCENARIO = {
    "narrative": "A wet night.",
    "firstMessages": [{"characterID": "o", "text": "Wipe your boots."}],
    "exampleMessages": [{"characterID": "o", "text": "#{user}: Beds?\n#{character}: Five gold."}],
}
BACKYARD = {
    "manifest.json": json.dumps(
        {"characters": ["characters/o/character.json"], "scenarios": ["scenarios/1.json", "scenarios/2.json"]}
    ),
    "characters/o/character.json": json.dumps(
        {
            "name": "Odi",
            "displayName": "Odile",
            "persona": "Keeps an inn.",
            "loreItems": [{"key": "bell, tower", "value": "It sank."}],
            "images": [{"path": "images/a.png", "label": ""}],
        }
    ),
    "characters/o/images/a.png": picture(),
    "scenarios/1.json": json.dumps(SCENARIO),
    "scenarios/2.json": json.dumps(
        {"narrative": "Dawn.", "firstMessages": [{"text": "Up, {user}."}], "messages": [{}]}
    ),
}


@pytest.mark.parametrize(
    "content",
    [PYGMALION, picture(chara=PYGMALION), AGNAI, RISU, zipped(BACKYARD)],
    ids=["pygmalion", "pygmalion png", "agnai", "risuai", "backyard"],
)
def test_a_character_imports(author, content):
    imported = ok(send(author, content))
    assert (imported["config"]["name"], imported["config"]["greetings"][0]) == ("Odile", "Wipe your boots.")
    assert imported["diagnostics"] == []
    instructions = text_of(author, "instructions.md")
    assert all(text in instructions for text in ("Keeps an inn.", "A wet night.", "Five gold."))
    assert "Not for the model" not in instructions
    assert ok(author.get("/characters/odile/export", format="json"))["data"]["scenario"] == "A wet night."


def test_a_backyard_archive_brings_its_lore_its_picture_and_every_first_message(author):
    imported = ok(send(author, zipped(BACKYARD)))
    assert imported["config"]["greetings"] == ["Wipe your boots.", "Up, User."]
    assert "{{user}}: Beds?\nOdi: Five gold." in text_of(author, "instructions.md")
    assert "Keywords: bell, tower" in text_of(author, ".lore.txt")
    assert author.get("/characters/odile/avatar").content == picture()
    assert "The chats in scenarios/2.json were left out." in imported["notes"]
    lacking = {path: content for path, content in BACKYARD.items() if path != "scenarios/1.json"}
    assert "lacks 'scenarios/1.json'" in problem(send(author, zipped(lacking)), 422)


@pytest.mark.parametrize(
    "content",
    [NOVELAI, picture(naidata=NOVELAI), AGNAI_BOOK, {"type": "risu", "ver": 1, "data": RISU_ENTRIES}, AGNAI, RISU],
    ids=["novelai", "novelai png", "agnai", "risuai", "in an agnai card", "in a risuai card"],
)
def test_a_lorebook_plays(author, content):
    imported = ok(send(author, content))
    assert imported["diagnostics"] == []
    book = json.loads(text_of(author, imported["config"]["agents"][1]["contextFile"]))
    assert book["entries"][0]["insertion_order"] == 7
    chat = author.conversation("odile")
    assert "It sank." not in json.dumps(chat.preload())
    chat.say("I heard a ringing.")
    context = json.dumps(chat.preload())
    assert ("It sank." in context, "It rains." in context, "There is none." in context) == (True, True, False)
