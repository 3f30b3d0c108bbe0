import json

import pytest

from tests.harness.clients import STATS, ok
from tests.importing.files import card, paths, send, text_of, zipped
from tests.importing.test_archives import PROJECT
from tests.importing.test_cards import BOOK, WORLD

OWN_NOTE = {"text": "Mind the gold.", "depth": 1, "role": "system"}


@pytest.fixture(autouse=True)
def edited(author):
    ok(send(author, card(character_book=BOOK, post_history_instructions="Be brief.", nickname="Odi")))
    config = ok(send(author, WORLD, name="harbour"))["config"]
    config["agents"][1]["scanDepth"] = 9
    config |= {"agents": [STATS, *config["agents"], "my.hello"], "notes": [*config["notes"], OWN_NOTE], "mine": 1}
    for path, content in (PROJECT | {"config.json": json.dumps(config)}).items():
        ok(author.put(f"/characters/odile/files/{path}", content=content.encode()))
    ok(author.post("/characters/odile/acknowledge"))


def agents(imported):
    return [agent["id"] for agent in imported["agents"]]


def test_a_new_edition_of_the_card_keeps_what_the_author_added(author):
    edition = card(description="New.", character_book={"entries": BOOK["entries"][:1]}, post_history_instructions="Go.")
    imported = ok(send(author, edition, keep=True))
    assert agents(imported) == [STATS, "char.lore", "book.lore", "char.harbour", "book.harbour", "my.hello"]
    config = imported["config"]
    assert (config["agents"][2]["scanDepth"], config["mine"], "nickname" in config) == (9, 1, False)
    assert config["notes"] == [{"text": "Go.", "depth": 0, "role": "system"}, OWN_NOTE]
    assert (imported["unverified"], imported["diagnostics"]) == (False, [])
    assert "New." in text_of(author, "instructions.md")
    assert "instructions.md" in imported["notes"][0]
    assert "rains" not in text_of(author, ".lore.book.json")


def test_the_old_cards_book_goes_with_it(author):
    answer = send(author, card(), keep=True)
    assert agents(ok(answer)) == [STATS, "char.harbour", "book.harbour", "my.hello"]
    assert ".lore.txt" not in paths(answer)


def test_code_that_the_import_changes_must_be_acknowledged_again(author):
    files = {"config.json": '{"acknowledgedAgents": ["my.hello"]}', "agents/lib/greet.js": "const greet = () => 1;"}
    assert ok(send(author, zipped(files), keep=True))["unverified"] is True


def test_without_keep_the_loss_is_named(author):
    [note] = ok(send(author, card()))["notes"]
    assert f"`?keep=true` prevents: {STATS}, char.harbour" in note
    assert ok(send(author, card()))["notes"] == []
