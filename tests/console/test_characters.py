import json
import zipfile

import pytest
from playwright.sync_api import expect

from tests.console.driver import MARKUP
from tests.harness.clients import MEMORY, STATS, ok
from tests.harness.processes import wait_until

WRONG_ARGUMENT = "2345"
BELL = '/**\n * @agent inn.bell\n * @preload true\n */\nexport function onLoad() {\n  return "Ding";\n}\n'


@pytest.fixture
def editor(console, page):
    """The plain editor, as in an installation without Monaco."""
    console.without_monaco()
    return page.locator(".plain-editor textarea")


def save(page):
    page.keyboard.press("Control+s")
    expect(page.locator(".pane > header .badge")).to_have_text("Saved")


def add_agent(console, title):
    console.click("Add an agent")
    console.page.get_by_role("radio", name=title).check()
    console.submit("Add an agent")


def text_of(author, character, path):
    return author.get(f"/characters/{character}/files/{path}").text


def test_a_preset_makes_a_character_that_can_be_played_and_exported(console, page, author):
    console.open()
    console.click("New character")
    page.get_by_label("Adventure or RPG").check()
    console.submit("New character", name=MARKUP, id="赤い竜")
    console.shows_as_text(page.get_by_role("heading", level=1))
    assert STATS in ok(author.get("/characters/赤い竜"))["config"]["agents"]
    assert "delta_stat" in text_of(author, "赤い竜", "instructions.md")

    console.tab("Playtest")
    console.click("Begin a conversation")
    console.submit("New conversation")
    expect(console.glance("Quests")).to_contain_text("Nothing yet")
    console.click("Export")
    with page.expect_download() as download:
        console.submit("Export")
    with zipfile.ZipFile(download.value.path()) as archive:
        assert json.loads(archive.read("config.json"))["name"] == MARKUP

    console.tab("Characters")
    console.shows_as_text(page.get_by_role("heading", level=2))
    console.click("New character")
    console.enter(console.dialog("New character"), name="赤い竜")
    console.click("Create")
    expect(page.get_by_role("alert")).to_contain_text("already")


def test_a_dropped_card_is_imported_and_replaces_nothing_unasked(console, page, author):
    author.character(MEMORY, name="mara")
    console.open()
    console.drop("Mara.json", json.dumps({"spec": "chara_card_v2", "data": {"name": "Mara of the Reeds"}}).encode())
    console.click("Import")
    expect(page.get_by_role("alert")).to_contain_text("mara exists already")
    console.submit("Import Mara.json", id="reeds")
    expect(page.get_by_role("heading", level=1)).to_have_text("Mara of the Reeds")
    assert ok(author.get("/characters/mara"))["config"] == {"agents": [MEMORY]}


def test_the_config_saves_on_ctrl_s_and_shows_refusals_and_conflicts(console, page, author, editor):
    character = author.character(MEMORY)
    console.open("characters", character, "config")
    page.get_by_role("link", name="Edit as JSON").click()
    editor.fill('{"agents": ["studio.memory-stor"]}')
    page.keyboard.press("Control+s")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'studio.memory-store'?")

    editor.fill('{"agents": []}')
    save(page)

    ok(author.put(f"/characters/{character}/files/config.json", content='{"name": "Theirs"}'))
    editor.fill('{"name": "Mine"}')
    page.keyboard.press("Control+s")
    console.click("Compare")
    expect(console.dialog("Two versions")).to_contain_text("Theirs")
    assert "Theirs" in text_of(author, character, "config.json")
    page.get_by_label("Replace it with mine").check()
    console.submit("Two versions")
    expect(page.get_by_role("heading", level=1)).to_have_text("Mine")


def test_an_agent_that_is_removed_and_added_finds_its_store_again(console, page, author):
    chat = author.chat({"id": MEMORY, "scope": "user"}, user="ada")
    chat.command("memory set tide Low")
    console.open("characters", chat.character, "config")
    console.click("Remove Memories")
    console.submit("Remove Memories")
    assert chat.preload()["context"] == ""
    page.reload()
    add_agent(console, "Memories")
    assert chat.memories() == {"tide": "Low"}


def test_a_new_agent_is_unlisted_and_then_unverified_until_dismissed(console, page, author, editor):
    console.open("characters", author.character(name="inn"), "agents")
    console.click("New agent")
    console.submit("New agent", name="promises.lua")
    assert "@agent inn.promises" in editor.input_value()
    expect(page.get_by_text("inn.promises is not active")).to_be_visible()
    expect(console.button("Dismiss")).to_have_count(0)

    console.click("Add to config")
    console.submit("Add to config")
    expect(page.get_by_text("is not active")).to_have_count(0)
    console.click("Dismiss")
    expect(console.button("Dismiss")).to_have_count(0)
    view = ok(author.get("/characters/inn"))
    assert (view["unverified"], view["agents"][0]["active"]) == (False, True)


def test_diagnostics_come_on_a_switch_and_on_a_save_and_block_export(console, page, author, editor):
    character = author.character("inn.bell", files={"agents/bell.js": BELL})
    console.open("characters", character, "agents")
    console.drop("tide.lua", b"--[[\n@agent inn.tide\n]]\n")
    expect(editor).to_have_value("--[[\n@agent inn.tide\n]]\n")
    broken = "--[[\n@agent inn.tide\n]]\nlocal = 1\n"
    editor.fill(broken)
    page.get_by_role("button", name="bell.js").click()
    diagnostics = page.get_by_role("list", name="Diagnostics")
    expect(diagnostics).to_contain_text("agents/tide.lua, line 4")
    assert "local" not in text_of(author, character, "agents/tide.lua")

    console.tab("Data")
    console.tab("Agents")
    page.get_by_role("button", name="tide.lua").click()
    expect(editor).to_have_value(broken)
    editor.fill("\n" + broken)
    save(page)
    expect(diagnostics).to_contain_text("line 5")
    console.click("Export")
    console.click("Download")
    expect(console.dialog("Export").get_by_role("alert")).to_contain_text("tide.lua")


def test_libraries_and_data_files_are_added_and_keep_their_bytes(console, page, author, editor):
    character = author.character()
    console.open("characters", character, "agents")
    console.tab("Libraries")
    with page.expect_file_chooser() as chooser:
        console.click("Import library…")
    chooser.value.set_files({"name": "dice.js", "mimeType": "text/javascript", "buffer": b"var dice = 6;"})
    expect(page.get_by_text("@lib dice")).to_be_visible()
    assert text_of(author, character, "agents/lib/dice.js") == "var dice = 6;"

    console.tab("Data")
    console.drop(".lore #1?.txt", b"One\r\nTwo\r\n")
    expect(editor).to_have_value("One\nTwo\n")
    editor.fill("One\nThree\n")
    save(page)
    assert text_of(author, character, ".lore%20%231%3F.txt") == "One\r\nThree\r\n"
    console.drop(".legacy.txt", "赤シャツ".encode("shift_jis"))
    expect(page.get_by_text("It is not UTF-8 text.")).to_be_visible()
    console.click("Delete file")
    console.submit("Delete .legacy.txt")
    expect(page.get_by_role("list", name="Files").get_by_role("listitem")).to_have_count(1)


@pytest.mark.usefixtures("monaco")
def test_monaco_checks_types_as_you_type_completes_the_bridge_and_saves(console, page, author):
    typed = "/**\n * @agent inn.bell\n */\ndeclare const studio: Studio;\nconsole.log(1);\nexport {};\n"
    character = author.character(files={"agents/bell.ts": typed})
    console.open("characters", character, "agents")
    frame = page.frame_locator("iframe")

    def type_at_the_end(of, text):
        expect(frame.locator(".view-lines")).to_contain_text(of)
        frame.locator(".view-lines").click()
        page.keyboard.press("Control+End")
        page.keyboard.type(text)

    def expect_type_errors(*codes):
        found = "monaco.editor.getModelMarkers({ resource: monaco.editor.getEditors()[0].getModel().uri })"
        errors = (
            f"{found}.filter(({{ severity }}) => severity === monaco.MarkerSeverity.Error).map(({{ code }}) => code)"
        )
        expect(frame.locator(".squiggly-error").first).to_be_visible()
        wait_until(lambda: page.frames[1].evaluate(errors) == list(codes), f"only the errors {codes}")

    type_at_the_end("inn.bell", "studio.toast(7);")
    expect_type_errors(WRONG_ARGUMENT)
    save(page)
    assert text_of(author, character, "agents/bell.ts") == typed + "studio.toast(7);"
    console.drop("oar.js", b"/** @agent inn.oar */\nexport const onLoad = (store) => library.of(store, Math.abs('7'));")
    expect(frame.locator(".view-lines")).to_contain_text("inn.oar")
    expect_type_errors(WRONG_ARGUMENT)
    console.drop("tide.lua", b"--[[\n@agent inn.tide\n]]\n", on=frame.locator(".view-lines"))
    type_at_the_end("inn.tide", "studio.files.")
    expect(frame.locator(".suggest-widget")).to_contain_text("read_numbered")
    page.keyboard.press("Escape")
    expect(frame.locator(".suggest-widget")).to_be_hidden()
    page.keyboard.press("Escape")
    expect(page.locator("[data-focus=save]")).to_be_focused()


def test_a_first_save_does_not_replace_a_file_made_meanwhile(console, page, author):
    character = author.character()
    console.open("characters", character, "instructions")
    page.get_by_label("Text of instructions.md").fill("Mine")
    ok(author.put(f"/characters/{character}/files/instructions.md", content="Theirs"))
    page.keyboard.press("Control+s")
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    assert text_of(author, character, "instructions.md") == "Theirs"


def test_a_new_file_does_not_replace_one_made_at_the_last_moment(console, page, author, editor):
    def let_a_rival_in_first(route):
        if route.request.method == "PUT":
            ok(author.put(route.request.url.partition("/v1")[2], content="Theirs"))
        route.continue_()

    character = author.character()
    console.open("characters", character, "data")
    page.route("**/files/*", let_a_rival_in_first)
    console.click("New file")
    console.enter(console.dialog("New data file"), name=".lore.txt")
    console.click("Create")
    expect(page.get_by_role("alert")).to_contain_text(".lore.txt exists already")
    console.click("Cancel")
    console.drop(".map.txt", b"Mine")
    expect(console.dialog("Replace .map.txt")).to_be_visible()
    assert [text_of(author, character, name) for name in (".lore.txt", ".map.txt")] == ["Theirs", "Theirs"]
    console.submit("Replace .map.txt")
    expect(editor).to_have_value("Mine")
