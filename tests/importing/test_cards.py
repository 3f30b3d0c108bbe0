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
        personality="Dry.{{// a secret about {{char}} }}",
        scenario=None,
        mes_example="<START>\r\n<USER>: Beds?\r\n{{char}}: Five gold.\r\n<START>",
        post_history_instructions="Never speak for {{User}}.",
        alternate_greetings=["{{char}} looks at {{user}}.{{// and {{char}} lies}}"],
        extensions={"depth_prompt": {"prompt": "{{char}} is tired.", "depth": "2", "role": 1}, "fav": True},
        creator_notes="By the harbour guild.",
        character_book=None,
    )
    imported = ok(send(author, document))
    assert imported["notes"] == []
    assert imported["config"] == {
        "name": "Odile",
        "greetings": ["Wipe your boots.", "Odile looks at User."],
        "notes": [
            {"text": "Odile is tired.", "depth": 2, "role": "user"},
            {"text": "Never speak for {{User}}.", "depth": 0, "role": "system"},
        ],
        "agents": [],
    }
    assert text_of(author, "instructions.md").split("\n\n") == [
        "You are Odile. Stay in character, and write only your own part of the story. Be brief.",
        *("## Description", "Odile keeps an inn for {{user}}."),
        *("## Personality", "Dry.{{// a secret about {{char}} }}"),
        *("## Example dialogue", "[Example chat, which is not part of the story]\n<USER>: Beds?\nOdile: Five gold.\n"),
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
        (b"RIFF\0\0\0\0WEBPVP8 {", "a WEBP picture"),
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
    assert "rains" not in text_of(author, "instructions.md")
    assert imported["config"]["agents"][1] == {
        "id": "book.lore",
        "implementation": "studio.lorebook",
        "contextFile": ".lore.book.json",
    }
    assert json.loads(text_of(author, ".lore.book.json")) == BOOK
    assert "floods at dusk" in author.conversation("odile").call("lore", query="road")


@pytest.mark.parametrize("book", [WORLD, {"spec": "lorebook_v3", "data": {"entries": [*WORLD["entries"].values()]}}])
def test_a_lorebook_is_added_to_a_character_once(author, book):
    author.character(MEMORY, name="odile", files={"instructions.md": "Be kind."})
    for _ in range(2):
        answer = send(author, book, name="harbour")
    assert paths(answer) == [".harbour.book.json", ".harbour.txt", "config.json", "instructions.md"]
    assert [agent["id"] for agent in ok(answer)["agents"]] == [MEMORY, "char.harbour", "book.harbour"]
    assert text_of(author, ".harbour.txt") == "## bell\nKeywords: bell, tower\nIt sank in 1871.\n"
    assert "1871" in author.conversation("odile").call("harbour", query="tower")


def test_a_keyword_finds_the_whole_of_a_long_entry(author):
    ok(send(author, card()))
    ok(send(author, {"entries": [{"keys": ["saga"], "content": "And so on. " * 150 + "{{char}} won."}]}))
    assert author.conversation("odile").call("lorebook", query="saga").endswith("Odile won.")


def test_a_lorebook_can_begin_a_character_but_overwrites_nothing_else(author):
    assert paths(send(author, WORLD, "new")) == [".lorebook.book.json", ".lorebook.txt", "config.json"]
    author.character(name="odile", files={".lorebook.txt": "Mine."})
    assert "another `name`" in problem(send(author, WORLD), 409)
    assert send(author, WORLD, name="../x").is_client_error


def test_a_card_from_a_careless_editor(author):
    entries = [{"keys": ["bell", None], "content": "It sank.", "enabled": 1}, {"content": "A ghost.", "enabled": 0}]
    document = card(alternate_greetings=[None, "Hello."], character_book={"entries": entries})
    assert ok(send(author, document))["config"]["greetings"] == ["Wipe your boots.", "Hello."]
    assert text_of(author, ".lore.txt") == "## bell\nKeywords: bell\nIt sank.\n"
    assert ok(send(author, {"name": "Tam", "personality": "Shy."}))["config"]["name"] == "Tam"


def test_a_second_book_joins_under_its_own_name_and_otherwise_replaces_the_first(author):
    ok(send(author, WORLD))
    imported = ok(send(author, BOOK, name="road"))
    assert [agent["id"] for agent in imported["agents"]] == ["char.lorebook", "book.lorebook", "char.road", "book.road"]
    assert imported["notes"] == []
    assert "1871" in text_of(author, ".lorebook.book.json")
    assert "replaced the book named 'lorebook'" in ok(send(author, BOOK))["notes"][0]
    assert "1871" not in text_of(author, ".lorebook.book.json")


def test_a_separate_books_constant_entries_are_in_the_context(author):
    ok(send(author, BOOK))
    assert "It always rains." in author.conversation("odile").preload()["context"]


def test_the_search_gives_a_names_own_entry_first_and_nothing_that_is_barred(author):
    entries = [
        {"keys": [f"place{n}"], "content": "Old Maren was here. " * (n < 40) + "So on. " * 30} for n in range(250)
    ]
    entries[3]["keys"].append("maren")
    entries[200] = {"keys": ["Maren", "the widow"], "comment": "Widow Maren", "content": "She keeps the light."}
    entries[201] = {"keys": ["Maren"], "content": "@@dont_activate\nA draft."}
    ok(send(author, card(character_book={"entries": entries})))
    heading, first, *_ = author.conversation("odile").call("lore", query="maren").split("\n- ")
    assert heading.startswith("43 matches")
    assert first.endswith("She keeps the light.…")
    assert "draft" not in text_of(author, ".lore.txt")


def test_lore_stays_with_its_greeting_when_a_blank_one_is_left_out(author):
    entries = [{"constant": True, "content": f"@@is_greeting {place}\n{place}"} for place in range(3)]
    document = card(3, first_mes="", alternate_greetings=["Sit.", "Out."], character_book={"entries": entries})
    imported = ok(send(author, document))
    assert imported["config"]["greetings"] == ["Sit.", "Out."]
    assert "blank greeting" in imported["notes"][0]
    exported = ok(author.get("/characters/odile/export", format="json"))["data"]
    assert (exported["first_mes"], exported["alternate_greetings"]) == ("Sit.", ["Out."])
    for book in (json.loads(text_of(author, ".lore.book.json")), exported["character_book"]):
        assert [each["content"] for each in book["entries"]] == [
            *("@@is_greeting 3\n0", "@@is_greeting 0\n1", "@@is_greeting 1\n2")
        ]


def test_a_cards_notes_are_played_even_if_one_is_deeper_than_any_history(author):
    deep = {"depth_prompt": {"prompt": "Tired.", "depth": 99_999}}
    assert ok(send(author, card(extensions=deep, post_history_instructions="Mind {{user}}.")))["notes"] == []
    inserts = author.conversation("odile").preload()["inserts"]
    assert {each["text"]: each.get("depth", 0) for each in inserts} == {"Tired.": 10_000, "Mind User.": 0}


def test_half_of_a_character_is_replaced(author):
    imported = ok(send(author, card(first_mes="Hi \ud83d and 😀")))
    assert imported["config"]["greetings"] == ["Hi \ufffd and 😀"]
    assert "U+FFFD" in imported["notes"][0]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"extensions": {"regex_scripts": [{"findRegex": "a"}]}}, "regex scripts (`regex_scripts`) are not run"),
        ({"extensions": {"risuai": {"triggerscript": [{"type": "start"}]}}}, "RisuAI's triggers"),
        ({"extensions": {"guild/voice": "low"}}, "no effect: guild/voice"),
        ({"extensions": {"world": "Harbour"}}, "'Harbour' but does not hold it"),
        ({"extensions": {"storystate": {"files": 5}}}, "`storystate` is damaged"),
        ({"group_only_greetings": ["All of you."]}, "`group_only_greetings`"),
        ({"character_book": {"entries": [{"content": "A", "extensions": {"vectorized": True}}]}}, "`vectorized`"),
        ({"character_book": {"entries": [{"content": "@@guild_only 1\nA"}]}}, "`@@guild_only`"),
        ({"character_book": {"entries": [{"content": "A"}], "token_budget": 500}}, "`token_budget`"),
        ({"assets": [{"type": "icon", "uri": "https://example.com/a.png"}]}, "not fetched: https://example.com/a.png"),
        ({"assets": [{"type": "icon", "uri": "embeded://a.png"}]}, "does not hold: a.png"),
    ],
)
def test_what_has_no_effect_is_named(author, fields, named):
    assert named in "\n".join(ok(send(author, card(3, **fields)))["notes"])


def test_a_card_of_a_later_version_imports_with_a_note(author):
    assert "version 3.5" in ok(send(author, card(3) | {"spec_version": "3.5"}))["notes"][0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: b'{"entries": [' + b"{}," * 12_000_000 + b"{}]}",
        lambda: zipped({"card.json": b"PK\1\2"}) + b"PK\1\2" * 200_000,
    ],
    ids=["json", "zip"],
)
def test_a_file_far_past_a_limit_is_refused_without_being_read(author, make):
    assert "(limit " in problem(send(author, make()), 413)
