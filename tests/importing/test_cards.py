import json

import pytest

from tests.harness.clients import MEMORY, ok, problem
from tests.importing.files import card, paths, picture, send, text_of, zipped

BOOK = {
    "entries": [
        {"keys": ["causeway", "road"], "content": "@@depth 4\nIt floods at dusk, says {{char}}.", "enabled": True},
        {"keys": [], "comment": "Tone", "content": "It always rains.", "constant": True},
        {"keys": ["cellar"], "content": "A smuggler hides there.", "enabled": False},
    ]
}
WORLD = {
    "entries": {
        "0": {"key": ["bell"], "keysecondary": ["tower"], "comment": "", "content": "It sank in 1871."},
        "1": {"key": ["ghost"], "content": "There is none.", "disable": True},
    }
}


def test_a_cards_text_becomes_the_instructions(author):
    document = card(
        system_prompt="{{original}} Be brief.",
        personality="Dry.{{// not for the model}}",
        scenario=None,
        mes_example="<USER>: Beds?\r\n<BOT>: Five gold.",
        post_history_instructions="Never speak for {{User}}.",
        alternate_greetings=["{{char}} looks up."],
        creator_notes="By the harbour guild.",
        character_book=None,
    )
    imported = ok(send(author, document))
    assert imported["config"] == {"name": "Odile", "greetings": ["Wipe your boots.", "Odile looks up."], "agents": []}
    assert text_of(author, "instructions.md").split("\n\n") == [
        "You are Odile. Stay in character, and write only your own part of the story. Be brief.",
        *("## Description", "Odile keeps an inn for User."),
        *("## Personality", "Dry."),
        *("## A typical opening", "Wipe your boots."),
        *("## Example dialogue", "User: Beds?\nOdile: Five gold."),
        *("## Above all", "Never speak for User.\n"),
    ]
    assert json.loads(text_of(author, "card.json")) == document


V3 = card(3, name="オディール", nickname="Odi")


def text_after_the_pixels(png):
    start, pixels, end = (png.index(kind) - 4 for kind in (b"tEXt", b"IDAT", b"IEND"))
    return png[:start] + png[pixels:end] + png[start:pixels] + png[end:]


@pytest.mark.parametrize(
    ("content", "kept"),
    [
        pytest.param(b"\xef\xbb\xbf" + json.dumps(V3, indent=2).encode(), [], id="json"),
        pytest.param(V3["data"], [], id="v1"),
        pytest.param(picture(chara=card(), ccv3=V3), ["avatar.png"], id="ccv3 wins"),
        pytest.param(picture(compressed=True, chara=V3), ["avatar.png"], id="compressed"),
        pytest.param(text_after_the_pixels(picture(chara=V3)), ["avatar.png"], id="text last"),
        pytest.param(
            zipped({"card.json": json.dumps(V3), "assets/icon/1.png": "x", "agents/x.js": ""}),
            ["assets/icon/1.png"],
            id="charx",
        ),
        pytest.param(b"\xff\xd8\xff\xd9" + zipped({"card.json": json.dumps(V3)}), [], id="charx after a jpeg"),
    ],
)
def test_every_container_gives_the_same_character(author, content, kept):
    answer = send(author, content)
    assert paths(answer) == [*kept, "card.json", "config.json", "instructions.md"]
    assert ok(answer)["config"]["name"] == "オディール"
    assert "Odi keeps an inn" in text_of(author, "instructions.md")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (card(name=" "), "`name` is empty"),
        (picture(chara=card(name="")), "`name` is empty"),
        (card(description=["a"]), "$.data.description"),
        ({"spec": "chara_card_v2"}, "`data`"),
        (picture(), "no `ccv3` or `chara`"),
        (picture(chara=card())[:100], "cut short"),
        (picture(chara=[]), "Expected `object`"),
        (json.dumps(card()).encode("utf-16"), "UTF-16"),
        (json.dumps(card()).encode()[:-5], "not valid JSON"),
        (b'{"entries": ' + b"[" * 5000, "json_depth"),
        ({"entries": {}}, "no entry"),
        ({"entries": [{"content": 5}]}, "entries[0].content"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_card_names_the_cause_and_leaves_nothing_half_made(author, content, cause):
    assert cause in problem(send(author, content), 422)
    assert author.all("/characters", "characters") == []


def test_a_cards_lorebook_can_be_searched(author):
    imported = ok(send(author, card(character_book=BOOK)))
    assert imported["diagnostics"] == []
    assert "It covers: causeway, Tone." in imported["tools"][0]["function"]["description"]
    assert text_of(author, ".lore.txt") == (
        "## causeway\nKeywords: causeway, road\nIt floods at dusk, says Odile.\n\n## Tone\nIt always rains.\n"
    )
    assert "## Lore\n\nIt always rains.\n\nLook" in text_of(author, "instructions.md")
    assert "floods at dusk" in author.conversation("odile").call("lore", query="road")


@pytest.mark.parametrize("book", [WORLD, {"spec": "lorebook_v3", "data": {"entries": [*WORLD["entries"].values()]}}])
def test_a_lorebook_is_added_to_a_character_once(author, book):
    author.character(MEMORY, name="odile", files={"instructions.md": "Be kind."})
    for _ in range(2):
        answer = send(author, book, name="harbour")
    assert paths(answer) == [".harbour.txt", "config.json", "instructions.md"]
    assert [agent["id"] for agent in ok(answer)["agents"]] == [MEMORY, "char.harbour"]
    assert text_of(author, ".harbour.txt") == "## bell\nKeywords: bell, tower\nIt sank in 1871.\n"
    assert "1871" in author.conversation("odile").call("harbour", query="tower")


def test_a_keyword_finds_the_whole_of_a_long_entry(author):
    ok(send(author, card()))
    ok(send(author, {"entries": [{"keys": ["saga"], "content": "And so on. " * 150 + "{{char}} won."}]}))
    assert author.conversation("odile").call("lorebook", query="saga").endswith("Odile won.")


def test_a_lorebook_can_begin_a_character_but_overwrites_nothing_else(author):
    assert paths(send(author, WORLD, "new")) == [".lorebook.txt", "config.json"]
    author.character(name="odile", files={".lorebook.txt": "Mine."})
    assert "another `name`" in problem(send(author, WORLD), 409)
    assert send(author, WORLD, name="../x").is_client_error


def test_a_card_from_a_careless_editor(author):
    entries = [{"keys": ["bell", None], "content": "It sank.", "enabled": 1}, {"content": "A ghost.", "enabled": 0}]
    document = card(alternate_greetings=[None, "Hello."], character_book={"entries": entries})
    assert ok(send(author, document))["config"]["greetings"] == ["Wipe your boots.", "Hello."]
    assert text_of(author, ".lore.txt") == "## bell\nKeywords: bell\nIt sank.\n"
    assert ok(send(author, {"name": "Tam", "personality": "Shy."}))["config"]["name"] == "Tam"
