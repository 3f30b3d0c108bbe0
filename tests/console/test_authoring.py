import json
from decimal import Decimal
from io import BytesIO

import pytest
from PIL import Image
from playwright.sync_api import expect

from storystate_workers.agents.lorebook.entries import Logic, Phrase
from storystate_workers.agents.lorebook.reading import read_book
from tests.console.test_characters import BELL, add_agent, save, text_of
from tests.harness.clients import MEMORY, STATS, ok
from tests.importing.files import card

pytestmark = pytest.mark.long

LOOKUP = {"id": "char.lore", "implementation": "studio.context-access", "contextFile": ".lore.txt"}


@pytest.fixture
def editor(console, page):
    console.without_monaco()
    return page.locator(".plain-editor textarea")


def view_of(author, character):
    return ok(author.get(f"/characters/{character}"))


def paths_of(author, character):
    return {file["path"] for file in view_of(author, character)["files"]}


def type_fields(page, *texts):
    for text in texts:
        page.keyboard.type(text)
        page.keyboard.press("Tab")


def book(key):
    return json.dumps({"entries": {"0": {"key": [key], "content": f"All about the {key}."}}}).encode()


def test_an_upload_becomes_a_lookup_whose_fault_shows_in_config(console, page, author, editor):
    character = author.character()
    console.open("characters", character, "data")
    console.drop("spells.json", b'[{"name": ')
    expect(console.button("Add the dot")).to_be_visible()
    console.tab("Config")
    add_agent(console, "Database lookup")
    console.submit("Add Database lookup", name="spells")
    expect(page.get_by_role("alert")).to_contain_text(".spells.json")

    page.get_by_role("link", name="Open the file").click()
    expect(editor).to_have_value('[{"name": ')
    console.drop("spells.json", b'[{"name": "Light"}]')
    console.submit("Replace .spells.json")
    console.click("Rename file")
    console.submit("Rename .spells.json", name=".magic.json")
    view = view_of(author, character)
    assert (view["diagnostics"], view["config"]["agents"][0]["contextFile"]) == ([], ".magic.json")
    assert paths_of(author, character) == {"config.json", ".magic.json"}


def test_a_deletion_spares_a_newer_save_and_takes_its_agents_out_of_the_config(console, page, author, editor):
    character = author.character(MEMORY, LOOKUP, "inn.bell", files={".lore.txt": "Old", "agents/bell.js": BELL})
    console.open("characters", character, "data")
    expect(editor).to_have_value("Old")
    ok(author.put(f"/characters/{character}/files/.lore.txt", content="New"))
    console.click("Delete file")
    console.click("Delete")
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    assert text_of(author, character, ".lore.txt") == "New"
    console.click("Cancel")

    console.tab("Agents")
    console.click("Delete file")
    expect(console.dialog("Delete agents/bell.js")).to_contain_text("taken out of the config: inn.bell")
    console.submit("Delete agents/bell.js")
    view = view_of(author, character)
    assert (view["diagnostics"], view["config"]["agents"]) == ([], [MEMORY, LOOKUP])


def test_starters_clash_neither_with_each_other_nor_with_an_unsaved_config(console, page, author, editor):
    console.open("characters", author.character(name="inn"), "config", "config.json")
    editor.fill('{"name": "Draft", "agents": []}')
    console.tab("Agents")
    for name in ("oaths.lua", "old-debts.js", "vows.lua"):
        console.click("New agent")
        console.submit("New agent", name=name)
        console.click("Add to config")
        console.submit("Add to config")
    with page.expect_response("**/files/config.json"):
        console.click("Dismiss")
    console.tab("Config")
    page.get_by_role("link", name="Open the file").click()
    expect(page.get_by_label("Text of config.json")).to_be_visible()
    save(page)
    view = view_of(author, "inn")
    assert (view["config"]["name"], view["diagnostics"], view["unverified"]) == ("Draft", [], False)
    assert [command["word"] for command in view["commands"]] == ["release", "release_old_debts", "release_vows"]


def test_unsaved_text_is_named_by_playtest_delete_and_export(console, page, author):
    console.open("characters", author.character(), "instructions")
    page.get_by_label("Text of instructions.md").fill("Unsaved")
    console.tab("Playtest")
    expect(page.get_by_text("does not have your unsaved changes to instructions.md")).to_be_visible()
    console.click("Delete character")
    expect(console.dialog("Delete")).to_contain_text("unsaved changes to instructions.md")
    console.click("Cancel")
    console.click("Export")
    console.submit("Unsaved changes")
    page.get_by_label("JSON card").check()
    with page.expect_download() as download:
        console.click("Download")
    assert json.loads(download.value.path().read_text())["spec"] == "chara_card_v3"


def test_an_import_replaces_only_by_choice_and_shows_its_notes(console, page, author):
    author.character(MEMORY, name="mara", files={"prices.md": "Five"})
    mara = {"spec": "chara_card_v2", "data": {"name": "Mara", "extensions": {"guild/voice": "low"}}}
    console.open()
    console.drop("mara.json", json.dumps(mara).encode())
    page.get_by_label("Id", exact=True).press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("exists already")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Update it")).to_be_focused()
    assert "card.json" not in paths_of(author, "mara")
    page.keyboard.press("Space")
    console.submit("Import mara.json")
    expect(console.dialog("Import notes")).to_contain_text("guild/voice")
    console.click("Continue")
    expect(page.get_by_role("heading", level=1)).to_have_text("Mara")
    assert {"card.json", "prices.md"} <= paths_of(author, "mara")


def test_lorebooks_are_added_beside_each_other(console, page, author, editor):
    character = author.character()
    console.open()
    console.drop("Harbour.json", book("quay"))
    console.submit("Import Harbour.json")
    console.tab("Data")
    console.drop("hills.json", book("cairn"))
    console.enter(console.dialog("Import hills.json"), name="harbour")
    console.click("Import")
    console.click("Cancel", console.dialog("Replace the book harbour"))
    expect(page.get_by_role("alert")).to_contain_text("another name")
    console.submit("Import hills.json", name="hills")
    assert "quay" in text_of(author, character, ".harbour.book.json")
    assert "cairn" in text_of(author, character, ".hills.book.json")


def test_a_card_is_written_without_json_on_a_phone(console, page, author):
    character, picture = author.character(MEMORY), BytesIO()
    Image.new("RGB", (40, 60), "teal").save(picture, "JPEG")
    page.set_viewport_size({"width": 375, "height": 740})
    console.open("characters", character, "card")
    with page.expect_file_chooser() as chooser:
        console.click("Choose a picture…")
    chooser.value.set_files({"name": "me.jpg", "mimeType": "image/jpeg", "buffer": picture.getvalue()})
    expect(page.get_by_role("img", name="Avatar")).to_be_visible()
    console.enter(page, name="Odile", tags="inn\n harbour\n", scenario="A wet night.", description="Keeps an inn.")
    for noun, text in (("greeting", "Wipe your boots."), ("greeting", "We are full."), ("note", "Be brief.")):
        console.button(f"Add a {noun}").press("Enter")
        page.keyboard.type(text)
    console.button("Remove greeting").first.click()
    page.get_by_label("Depth").fill("2")
    ok(author.put(f"/characters/{character}/files/config.json", content='{"creator": "Theirs"}'))
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Odile")
    assert view_of(author, character)["config"] == {
        "creator": "Theirs",
        "name": "Odile",
        "tags": ["inn", "harbour"],
        "greetings": ["We are full."],
        "notes": [{"text": "Be brief.", "depth": 2}],
    }
    assert (
        text_of(author, character, "instructions.md")
        == "## Description\n\nKeeps an inn.\n\n## Scenario\n\nA wet night.\n"
    )
    assert author.get(f"/characters/{character}/avatar").content == picture.getvalue()

    console.enter(page, creator="Mine")
    console.click("Save")
    expect(page.get_by_role("alert")).to_contain_text("“Creator” was changed elsewhere")
    console.click("Delete character")
    console.submit("Delete Odile")
    expect(page.get_by_role("heading", level=1)).to_have_text("Characters")


def test_an_imported_card_is_edited_field_by_field_and_exported_with_those_edits(console, page, author):
    written = {
        "description": "{{char}} keeps an inn.\r\nIt leaks.",
        "personality": "Gruff.",
        "mes_example": "<START>\n{{user}}: Beds?",
        "first_mes": "Well, {{user}}?",
        "creator": "The guild",
        "character_version": "1",
    }
    ok(author.post("/characters/odile/import", card(**written)))
    console.open("characters", "odile", "card")
    expect(page.get_by_label("Example dialogue")).to_have_value(written["mes_example"])
    expect(page.get_by_label("Greeting", exact=True)).to_have_value("Well, {{user}}?")
    expect(page.get_by_label("Card version")).to_have_value("1")
    console.enter(page, personality="Kind.\n## Scenario")
    console.click("Save")
    expect(page.get_by_role("alert")).to_contain_text("“## Scenario” would begin that field")

    theirs = text_of(author, "odile", "instructions.md").replace("Beds?", "Rooms?")
    ok(author.put("/characters/odile/files/instructions.md", content=theirs))
    edits = {"personality": "Kind.", "scenario": "A wet night.", "creator": "", "character_version": "2"}
    console.enter(page, **edits)
    page.get_by_label("Greeting", exact=True).fill("Well, {{user}}? Sit.")
    console.click("Save")
    expect(page.get_by_text("Saved the card.")).to_be_visible()
    wanted = written | edits | {"first_mes": "Well, {{user}}? Sit.", "mes_example": "<START>\n{{user}}: Rooms?"}
    exported = ok(author.get("/characters/odile/export", format="json"))["data"]
    assert {field: exported[field] for field in wanted} == wanted

    ok(author.put("/characters/odile/files/instructions.md", content=theirs.replace("Gruff", "Theirs")))
    console.enter(page, personality="Mine.")
    console.click("Save")
    expect(page.get_by_role("alert")).to_contain_text("“Personality” was changed elsewhere")


def test_advice_on_an_agent_goes_ahead_of_the_cards_fields(console, page, author):
    character = author.character(MEMORY, files={"instructions.md": "Be Odile.\n\n## Scenario\n\nA wet night.\n"})
    console.open("characters", character, "instructions")
    console.click("Insert the advice on Memories")
    save(page)
    opening, scenario = text_of(author, character, "instructions.md").split("## Scenario")
    assert ("set_memory" in opening, scenario) == (True, "\n\nA wet night.\n")


def test_stats_get_rules_and_starting_values_and_the_rest_of_the_config_stays(console, page, author):
    exact = "12345678901234567890.10"
    config = f'{{"agents": [{{"id": "{STATS}", "mine": {exact}, "stats": {{"luck": {{"max": 7.0}}}}}}]}}'
    route = f"/characters/{(character := author.character())}/files/config.json"
    ok(author.put(route, content=config))
    console.open("characters", character, "config")
    console.click("Options of Stats")
    console.button("Add a rule").press("Enter")
    type_fields(page, "HP", "0", "20.5")
    page.get_by_label("Stop at a bound").last.check()
    page.get_by_label("Players may see its store").check()
    ok(author.put(route, content=config.replace('"mine"', '"debug": true, "mine"')))
    console.submit("Options of Stats")
    console.click("Starting values of Stats")
    console.button("Add a stat").press("Enter")
    type_fields(page, "HP", "12")
    console.submit("Starting values")
    page.get_by_role("combobox", name="Tracking").select_option(label="A second request after each reply")
    console.click("Save")
    expect(page.get_by_text("Saved the settings.")).to_be_visible()

    rules = {"luck": {"max": "7.0"}, "HP": {"min": 0, "max": "20.5", "clamp": True}}
    assert json.loads(text_of(author, character, "config.json"), parse_float=str) == {
        "agents": [{"id": STATS, "debug": True, "mine": exact, "stats": rules, "public": True}],
        "chat": {"tracking": "after"},
    }
    chat = author.conversation(character)
    assert "HP is now 20.5 (was 12)" in str(chat.call("delta_stat", name="HP", delta=50))

    console.click("Options of Stats")
    page.get_by_label("Highest").last.fill("30")
    ok(author.put(route, content=text_of(author, character, "config.json").replace("20.5", "25")))
    console.click("Save", console.dialog("Options of Stats"))
    expect(page.get_by_role("alert")).to_contain_text("“Stats” was changed elsewhere")


def test_every_built_in_is_added_by_its_form(console, page, author):
    character = author.character(files={".a.json": '{"entries": [{"keys": ["bell"], "content": "It rings."}]}'})
    agents = [agent for agent in ok(author.get("/agents"))["agents"] if not agent["deprecated"]]
    console.open("characters", character, "config")
    for number, agent in enumerate(sorted(agents, key=lambda agent: agent["composable"])):
        console.click("Add an agent")
        page.locator(f"[value='{agent['id']}']").check()
        console.submit("Add an agent")
        if agent["composable"]:
            for option in agent["options_schema"]["properties"].values():
                expect(page.get_by_role("dialog")).to_contain_text(option["title"])
            if "prompt" in agent["options_schema"]["required"]:
                page.get_by_label("Its instructions").fill("Roll for it.")
                page.get_by_label("roll_dice").check()
            console.submit("Add ", name=f"tool{number}")
    view = view_of(author, character)
    assert view["diagnostics"] == []
    assert sorted(agent["implementation"] for agent in view["agents"]) == [agent["id"] for agent in agents]
    assert view["config"]["agents"][-1]["tools"] == ["roll_dice"]


def test_a_restore_asks_before_it_replaces_a_newer_save(console, page, author):
    character = author.character(files={"instructions.md": "Old"})
    ok(author.post(f"/characters/{character}/versions"))
    console.open("characters", character, "versions")
    console.click("Restore version 1")
    ok(author.put(f"/characters/{character}/files/instructions.md", content="Theirs"))
    for _ in range(2):
        console.click("Restore")
        console.click("Cancel", console.dialog("There is a newer save"))
        expect(page.get_by_role("alert")).to_contain_text("Nothing was changed")
    assert text_of(author, character, "instructions.md") == "Theirs"
    console.click("Restore")
    console.click("Restore anyway")
    expect(page.get_by_text("Restored version 1.")).to_be_visible()
    assert text_of(author, character, "instructions.md") == "Old"


def test_a_version_is_published_compared_and_restored(console, page, author):
    character = author.character(files={"instructions.md": "One\nTwo\nThree\nFour"})
    console.open("characters", character, "versions")
    console.click("Publish…")
    console.submit("Publish a version", note="First night")
    expect(page.get_by_role("table")).to_contain_text("First night")
    ok(author.put(f"/characters/{character}/files/instructions.md", content="Zero\nOne\nThree\nFive"))
    console.click("Compare version 1")
    changes = console.dialog("Compare versions")
    expect(changes.locator("del")).to_have_text(["Two", "Four"])
    expect(changes.locator("ins")).to_have_text(["Zero", "Five"])
    console.close(changes)

    console.click("Restore version 1")
    page.get_by_label("Publish the working copy first").check()
    console.submit("Restore version 1")
    assert text_of(author, character, "instructions.md").startswith("One")
    assert author.get(f"/characters/{character}/versions/2/files/instructions.md").text.startswith("Zero")
    console.click("Compare version 2")
    console.enter(changes, to="1")
    expect(changes.locator("ins")).to_have_text(["Two", "Four"])
    console.enter(changes, to="2")
    expect(changes).to_contain_text("They are the same.")
    console.close(changes)
    console.click("Delete version 1")
    console.submit("Delete version 1")
    expect(page.get_by_role("table")).not_to_contain_text("First night")


def test_a_new_lorebook_gets_an_entry_that_a_sentence_activates(console, page, author):
    character = author.character()
    console.open("characters", character, "lore")
    console.click("New book")
    console.submit("New book", name="world")
    console.click("New entry")
    console.enter(console.dialog("New entry"), comment="The bell")
    console.submit("New entry", key="bell\n/chimes?/", content="It lies under the weir.")
    for sentence, outcome in (("I hear chimes", "Its key /chimes?/"), ("All is quiet", "no entry")):
        page.get_by_label("Try a sentence").fill(sentence)
        page.keyboard.press("Enter")
        expect(page.get_by_role("region", name="Activated entries")).to_contain_text(outcome)
    assert ok(author.get("/conversations", character=character))["conversations"] == []
    console.click("Delete The bell")
    console.submit("Delete The bell")
    expect(page.get_by_text("0 entries")).to_be_visible()


@pytest.mark.parametrize(
    "entries",
    [
        {"0": {"uid": 0, "key": ["bell"], "content": "It rings.", "selective": False, "useProbability": False}},
        [{"keys": ["bell"], "content": "It rings.", "position": "before_char", "extensions": {"sticky": 9}}],
    ],
    ids=["World Info", "card"],
)
def test_the_engine_reads_an_entrys_advanced_fields_as_the_form_wrote_them(console, page, author, entries):
    character = author.character()
    ok(author.post(f"/characters/{character}/import?name=bells", {"entries": entries}))
    console.open("characters", character, "lore")
    typed = {"keysecondary": "toll\npeal", "selectiveLogic": "3", "scanDepth": "5", "caseSensitive": "true"}
    typed |= {"matchWholeWords": "false", "position": "4", "depth": "2", "role": "1", "order": "7.5"}
    typed |= {"probability": "40", "group": "sounds", "groupWeight": "30", "sticky": "1", "cooldown": "2"}
    typed |= {"delay": "3", "delayUntilRecursion": "1"}
    ticked = ("ignoreBudget", "groupOverride", "useGroupScoring", "preventRecursion", "excludeRecursion")

    def unfolded():
        console.click("Edit bell")
        for summary in console.dialog("Edit entry").locator("summary").all():
            summary.press("Enter")

    unfolded()
    for name in ticked:
        page.locator(f"[name={name}]").check()
    console.submit("Edit entry", **typed)
    (entry,) = read_book(json.loads(text_of(author, character, ".bells.book.json"), parse_float=Decimal)).entries
    assert entry.secondary_keys == tuple(
        Phrase(key, case_sensitive=True, whole_words=False) for key in ("toll", "peal")
    )
    assert (entry.logic, entry.scan_depth, entry.order, entry.probability) == (Logic.AND_ALL, 5, 7.5, 40)
    assert (entry.place, entry.depth, entry.role, entry.groups, entry.group_weight) == (
        "depth",
        2,
        "user",
        ("sounds",),
        30,
    )
    assert (entry.sticky, entry.cooldown, entry.delay, entry.recursion_level) == (1, 2, 3, 1)
    assert all((entry.ignores_budget, entry.group_override, entry.group_scoring))
    assert all((entry.prevent_recursion, entry.exclude_recursion))
    unfolded()
    assert {name: page.locator(f"[name={name}]").input_value() for name in typed} == typed


def test_one_of_5000_entries_is_found_and_edited_and_the_rest_stays(console, page, author):
    character = author.character()
    entries = {str(n): {"uid": n, "key": [f"isle{n}"], "content": f"Rock {n}.", "sticky": 2} for n in range(5000)}
    ok(author.post(f"/characters/{character}/import?name=isles", {"entries": entries}))
    console.open("characters", character, "lore")
    expect(page.get_by_role("list", name="Entries").get_by_role("listitem")).to_have_count(50)
    page.get_by_label("Search entries").fill("ISLE4321")
    console.click("Edit isle4321")
    entries["7"]["content"] = "Theirs."
    ok(author.put(f"/characters/{character}/files/.isles.book.json", content=json.dumps({"entries": entries})))
    console.submit("Edit entry", content="Puffins.")
    entries["4321"]["content"] = "Puffins."
    assert json.loads(text_of(author, character, ".isles.book.json")) == {"entries": entries}
    console.click("Update the copy")
    console.submit("Update the copy")
    assert "Puffins." in text_of(author, character, ".isles.txt")
