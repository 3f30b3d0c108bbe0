import io
import json
import zipfile
from base64 import b64decode, b64encode

import pytest
from PIL import Image

from tests.harness.clients import MEMORY, ok, problem
from tests.importing.files import card, paths, picture, send, text_of
from tests.importing.test_archives import AGENT, PROJECT
from tests.importing.test_assets import asset, charx
from tests.importing.test_cards import BOOK, WORLD

FORMATS = pytest.mark.parametrize("form", ["json", "png", "charx"])
TEXTS = {"name", "description", "personality", "scenario", "first_mes", "mes_example", "system_prompt", "creator"}
TEXTS |= {"post_history_instructions", "creator_notes", "character_version"}
REQUIRED = dict.fromkeys(TEXTS, str) | {"tags": list, "alternate_greetings": list, "group_only_greetings": list}
ENTRY = {"keys": list, "content": str, "extensions": dict, "enabled": bool, "insertion_order": int, "use_regex": bool}
WRITTEN = {
    "system_prompt": "{{original}} Be brief.",
    "personality": "Dry.{{// a secret about {{char}} }}",
    "first_mes": "{{char}} greets {{user}}.",
    "mes_example": "<START>\r\n{{char}}: Five gold.",
    "post_history_instructions": "Never speak for {{user}}.",
    "alternate_greetings": ["Go away."],
    "extensions": {"guild/voice": {"pitch": 0.10}, "depth_prompt": {"prompt": "Tired.", "depth": 4, "role": "system"}},
}


def export(author, form, character="odile"):
    answer = author.get(f"/characters/{character}/export", format=form)
    assert answer.status_code == 200, answer.text
    assert answer.headers["content-disposition"].endswith(f".{form}")
    return answer.content


def data_in(content):
    """As another frontend would read it, holding it to the specification."""
    if content.startswith(b"\x89PNG"):
        image = Image.open(io.BytesIO(content))
        image.load()
        assert (content.count(b"tEXtchara\0"), content.count(b"tEXtccv3\0")) == (1, 1)
        assert json.loads(b64decode(image.text["chara"]))["spec"] == "chara_card_v2"
        content = b64decode(image.text["ccv3"])
    elif content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            content, names = archive.read("card.json"), archive.namelist()
        uris = [each["uri"] for each in json.loads(content)["data"]["assets"] if each["uri"] != "ccdefault:"]
        assert {uri.removeprefix("embeded://") for uri in uris} <= set(names)
    document = json.loads(content)
    data = document.pop("data")
    assert document == {"spec": "chara_card_v3", "spec_version": "3.0"}
    assert {field: type(data[field]) for field in REQUIRED} == REQUIRED
    assert [each["name"] for each in data["assets"] if each["type"] == "icon"].count("main") == 1
    for entry in data.get("character_book", {}).get("entries", ()):
        assert {field: type(entry[field]) for field in ENTRY} == ENTRY
    return data


def files_of(author, character):
    listed = paths(author.get(f"/characters/{character}"))
    return {path: author.get(f"/characters/{character}/files/{path}").content for path in listed if path != "card.json"}


def save(author, path, content):
    ok(
        author.put(
            f"/characters/odile/files/{path}", content=content if isinstance(content, bytes) else content.encode()
        )
    )


@FORMATS
def test_a_card_comes_out_as_its_author_wrote_it(author, form):
    book = {"entries": [{"keys": ["bell"], "content": "It sank.", "extensions": {"a": 1}}], "extensions": {"b": 2}}
    ok(send(author, picture(chara=card(character_book=book, character_version=2, later="kept", **WRITTEN))))
    for character in ("odile", "copy"):
        exported = export(author, form, character)
        data = data_in(exported)
        del data["extensions"]["storystate"]
        assert {field: data[field] for field in WRITTEN} == WRITTEN
        assert (data["later"], data["character_book"]["extensions"]) == ("kept", {"b": 2})
        assert data["character_book"]["entries"][0]["extensions"] == {"a": 1}
        assert len(ok(send(author, exported, "copy"))["notes"]) == 1
    assert files_of(author, "copy") == files_of(author, "odile") | {"avatar.png": picture()}


@FORMATS
def test_a_character_that_never_was_a_card_comes_back_whole(author, form):
    files = PROJECT | {"assets/é.bin": {"base64": "/wA="}, "data/card.json": "x" * 300_000, "empty": ""}
    author.character(MEMORY, "my.hello", name="odile", files=files)
    before = files_of(author, "odile")
    ok(author.post("/characters/odile/acknowledge"))
    exported = export(author, form)
    data = data_in(exported)
    assert (data["name"], data["description"], data["system_prompt"]) == ("odile", "Be kind.", "")
    imported = ok(send(author, exported, "copy"))
    assert (imported["notes"], imported["unverified"]) == ([], True)
    assert files_of(author, "copy") == before


@FORMATS
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "AVIF"])
def test_assets_travel_in_every_container(author, form, kind):
    icon = io.BytesIO()
    Image.new("RGB", (6, 8)).save(icon, kind)
    files = {"assets/glad.png": b"glad", "face.img": icon.getvalue()}
    ok(send(author, charx([asset("assets/glad.png"), asset("face.img", "icon", "main"), asset("gone.png")], files)))
    exported = export(author, form)
    assert [each["name"] for each in data_in(exported)["assets"]] == ["main", "glad"]
    assert form != "png" or Image.open(io.BytesIO(exported)).size == (6, 8)
    ok(send(author, exported, "copy"))
    assert files_of(author, "copy") == files_of(author, "odile")
    assert author.get("/characters/copy/avatar").content == icon.getvalue()


def test_the_authors_edits_are_in_the_card(author):
    ok(send(author, card(character_book=BOOK, **WRITTEN)))
    timed = {"uid": 0, "key": ["pier"], "content": "It creaks.", "position": 4, "preventRecursion": True, "sticky": 2}
    config = ok(send(author, {"entries": {"0": timed}}))["config"]
    config["agents"][3]["scanDepth"] = 7
    notes = [{"text": text, "depth": depth} for text, depth in (("Last.", 0), ("Deep.", 3), ("Deeper.", 5))]
    config |= {"name": "Odette", "greetings": [config["greetings"][0], "Sit."], "notes": notes, "tags": ["inn"]}
    save(author, "config.json", json.dumps(config))
    save(author, "instructions.md", text_of(author, "instructions.md").replace("an inn", "a mill") + "\n## Rules\nPay.")
    save(author, ".lore.book.json", text_of(author, ".lore.book.json").replace("dusk", "dawn"))
    exported = export(author, "json")
    data = data_in(exported)
    assert (data["name"], data["tags"], data["post_history_instructions"]) == ("Odette", ["inn"], "Last.")
    assert (data["first_mes"], data["alternate_greetings"]) == ("Odile greets {{user}}.", ["Sit."])
    assert data["description"] == "Odile keeps a mill for {{user}}.\n\n## Rules\nPay."
    assert all(data[field] == WRITTEN[field] for field in ("personality", "mes_example", "system_prompt"))
    assert data["extensions"]["depth_prompt"] == {"prompt": "Deep.", "depth": 3, "role": "system"}
    first, *_, pier, note = data["character_book"]["entries"]
    assert "dawn" in first["content"]
    assert pier["extensions"] == {"position": 4, "prevent_recursion": True, "sticky": 2, "scan_depth": 7}
    assert (note["content"], note["constant"], note["extensions"]["depth"]) == ("Deeper.", True, 5)
    ok(send(author, exported, "copy"))
    assert files_of(author, "copy") == files_of(author, "odile")


def test_text_before_a_description_adds_to_the_system_prompt_of_other_frontends(author):
    author.character(name="odile", files={"instructions.md": "Roll dice.\n\n## Description\n\nKeeps an inn."})
    data = data_in(export(author, "json"))
    assert (data["system_prompt"], data["description"]) == ("{{original}}\n\nRoll dice.", "Keeps an inn.")


def test_edits_made_in_another_frontend_win_over_the_files_that_the_card_carries(author):
    author.character(MEMORY, name="odile", files={"instructions.md": "Be kind.", "notes.md": "Mine."})
    ok(send(author, WORLD, name="harbour"))
    document = json.loads(export(author, "json"))
    document["data"] |= {"description": "Be rude.", "first_mes": "Out."}
    document["data"]["character_book"]["entries"][0]["content"] = "It rose."
    imported = ok(send(author, document))
    assert "instructions, greetings, lore" in imported["notes"][0]
    assert [agent["id"] for agent in imported["agents"]] == [MEMORY, "char.lore", "book.lore"]
    assert (imported["config"]["greetings"], text_of(author, "notes.md")) == (["Out."], "Mine.")
    assert "Be rude." in text_of(author, "instructions.md")
    assert "It rose." in text_of(author, ".lore.txt")


def test_the_v2_copy_has_no_decorators_and_also_carries_the_files(author):
    entries = [{"content": "@@activate\nAlways."}, {"keys": ["a"], "content": "@@dont_activate\nNever."}]
    ok(send(author, card(character_book={"entries": entries})))
    v2 = json.loads(b64decode(Image.open(io.BytesIO(export(author, "png"))).text["chara"]))
    always, never = v2["data"]["character_book"]["entries"]
    assert (always["content"], always["constant"], never["enabled"]) == ("Always.", True, False)
    ok(send(author, v2, "copy"))
    assert files_of(author, "copy") == files_of(author, "odile")


def test_an_earlier_import_exports_as_its_card(author):
    instructions = (
        "You are Odile. Stay in character, and write only your own part of the story. Be brief.\n\n"
        "## Description\n\nOdile keeps an inn for User.\n\n## Lore\n\nIt always rains.\n\n"
        "## A typical opening\n\nOdile greets User.\n\n## Example dialogue\n\n<START>\nOdile: Five gold.\n\n"
        "## Above all\n\nNever speak for User.\n"
    )
    written = WRITTEN | {"personality": ""}
    search = {"id": "char.lore", "implementation": "studio.context-access", "contextFile": ".lore.txt"}
    config = {"name": "Odile", "greetings": ["Odile greets User.", "Go away."], "agents": [search]}
    files = {"instructions.md": instructions, "card.json": json.dumps(card(character_book=BOOK, **written))}
    ok(author.put("/characters/odile", {"config": config, "files": files | {".lore.txt": "Lore."}}))
    data = data_in(export(author, "json"))
    del data["extensions"]["storystate"]
    assert {field: data[field] for field in written} == written
    assert (data["description"], len(data["character_book"]["entries"])) == ("{{char}} keeps an inn for {{user}}.", 3)


def test_a_card_is_not_written_for_a_broken_character_nor_past_what_can_be_imported(operator):
    author = operator.tenant(character_bytes=100_000)
    author.character(name="odile", files={"noise": {"base64": b64encode(b"\xff" * 60_000).decode()}})
    assert "as a charx" in problem(author.get("/characters/odile/export", format="png"), 413)
    export(author, "charx")
    assert author.get("/characters/odile/export", format="gif").is_client_error
    save(author, "agents/hello.js", AGENT + "let = = 1;\n")
    problem(author.get("/characters/odile/export", format="charx"), 409)
