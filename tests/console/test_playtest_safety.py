"""A playtest loses nothing, does nothing twice, and leaves a store whole."""

import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.harness.clients import MEMORY, STATS
from tests.harness.provider import DONE, Say, Steps, delta

pytestmark = pytest.mark.long

LOCATION = "studio.location"
GOLD = {f"{STATS}.agent.json": {"stats": {"gold": {"value": 100}}}}
GAME = Path(__file__).parents[2] / "examples/sunken-vault/game.lua"


def lose_answer(route):
    route.fetch()
    route.abort()


def test_a_message_returns_to_the_box_only_if_it_was_not_kept(console, page, author, provider):
    chat, held = author.chat(MEMORY), threading.Event()
    provider.script(*(Steps(delta(content=text), held, DONE) for text in ("\n\n", " ", "The tide")))
    console.playtest(chat)
    box = page.get_by_label("Message", exact=True)
    for leave in (lambda: console.click("Stop"), page.reload):
        with page.expect_response("**/chat/completions"):
            console.say("Can I cross?")
        expect(box).to_have_value("")
        leave()
        expect(box).to_have_value("Can I cross?")

    box.press("Enter")
    expect(page.locator(".streaming")).to_contain_text("The tide")
    console.tab("Config")
    console.tab("Playtest")
    expect(page.get_by_text("Interrupted")).to_be_visible()
    expect(console.button("Put it back")).to_have_count(0)
    expect(box).to_have_value("")
    held.set()
    assert chat.texts() == ["Can I cross?", "The tide"]


def test_a_reply_that_ran_out_of_tokens_says_so_after_a_reload(console, page, author, provider):
    chat = author.chat(MEMORY)
    provider.script(Say("The tide is", finish="length"))
    console.playtest(chat)
    console.say("Can I cross?")
    expect(page.get_by_text("Cut short")).to_be_visible()
    page.reload()
    expect(page.locator(".message.assistant")).to_contain_text("Cut short")


def test_state_says_that_it_is_stale_and_catches_up(console, page, author):
    chat = author.chat(STATS, files=GOLD)
    with page.expect_response("**/events"):
        console.playtest(chat)
    page.route("**/v1/**/stores**", lambda route: route.abort())
    page.route("**/v1/**/stores/*", lambda route: route.abort())
    chat.command("stats set gold 7")
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    page.unroute_all()
    expect(console.glance("Stats")).to_contain_text("gold7")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_commands_and_calls_that_are_retried_after_a_lost_answer_run_once(console, page, author):
    chat = author.chat(STATS, files=GOLD)
    console.playtest(chat)
    for route in ("**/commands", "**/tool-calls"):
        page.route(route, lose_answer, times=1)
    console.click("Commands")
    page.get_by_role("textbox", name="Commands").fill("stats delta gold -1")
    console.click("Run")
    expect(page.get_by_role("alert")).to_be_visible()
    console.click("Run")
    expect(page.get_by_role("log")).to_contain_text("gold is now 99")
    page.keyboard.press("Escape")

    console.click("Tools")
    page.get_by_role("combobox", name="Tool").select_option("delta_stat")
    page.get_by_label("name", exact=True).fill("gold")
    page.get_by_label("delta", exact=True).fill("-10")
    console.click("Call")
    expect(page.get_by_role("alert")).to_be_visible()
    console.click("Call")
    expect(page.get_by_role("log", name="Results")).to_contain_text("gold is now 89")
    assert chat.stat("gold") == 89


def test_a_new_name_is_trimmed_and_reaches_all_of_its_store(console, page, author):
    chat = author.chat(STATS, LOCATION)
    chat.command("stats set gold 50\nstats delta gold -5 a bed")
    chat.call("move_to", location="Inn")
    panel = console.store_panel(chat)
    expect(panel.locator(".toggle")).to_have_count(2)
    for toggle in panel.locator(".toggle").all():
        toggle.click()
    console.click("Edit gold")
    console.enter(panel, name="  ")
    console.click("Save")
    expect(panel.get_by_role("alert")).to_have_text("Name cannot be blank.")
    console.click("Cancel")
    console.edit("Edit gold", name=" coins ", value="47")
    console.edit("Edit Inn", name="Tavern")
    history = [(each["name"], each["delta"]) for each in chat.store(STATS)["history"]]
    assert history == [("coins", 50), ("coins", -5), ("coins", 0), ("coins", 2)]
    assert chat.store(LOCATION)["history"] == ["Tavern"]
    assert "Current location: Tavern" in chat.preload()["context"]


def test_an_empty_store_can_be_the_default(console, author):
    chat = author.chat(STATS, files=GOLD)
    console.store_panel(chat)
    console.click("Delete gold")
    console.click("Set default")
    console.submit("Set the default")
    assert author.conversation(chat.character).store(STATS)["stats"] == {}


def test_the_example_game_is_won_with_a_new_run_s_defaults(console, page, author):
    chat = author.chat(STATS, "studio.random", files={"game.lua": GAME.read_text()})
    console.playtest(chat)
    console.click("Runs")
    console.click("New run")
    expect(page.get_by_label("set_stat")).not_to_be_checked()
    console.submit("New run")

    def move(oil, text):
        expect(page.get_by_text(f"Oil for {oil} moves. What now?", exact=True)).to_be_visible()
        page.get_by_label("Your answer").fill(text)
        page.get_by_label("Your answer").press("Enter")

    for used, text in enumerate(["go north", "search", "go south", "go east"]):
        move(12 - used, text)
    move(8, "dial " + page.get_by_text("you read the number").first.text_content().split("number ")[1][:3])
    expect(page.get_by_text("Succeeded", exact=True)).to_be_visible()
    assert chat.stat("gold") >= 3
