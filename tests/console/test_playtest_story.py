"""What an author sets up, looks into and takes away from a playtest."""

import json

import pytest
from playwright.sync_api import expect

from storystate.scenarios.scenario import read_scenario
from tests.cli.test_scenarios import play
from tests.console.driver import MARKUP, Console
from tests.harness.clients import MEMORY, STATS, ok, tool_call, unique
from tests.harness.processes import wait_until
from tests.harness.provider import calling
from tests.summaries.telling import SUMMARY, chapters, story
from tests.tracking.passes import call, ended, findings

pytestmark = pytest.mark.long

GOLD = {f"{STATS}.agent.json": {"stats": {"gold": {"value": 100}}}}
PAY = tool_call("delta_stat", name="gold", delta=-5)
CANDLE = {
    "agents/candle.js": """/**
 * @agent inn.candle
 */
export function onReply(text, store) { store.wax = (store.wax ?? 9) - 1; }
"""
}


@pytest.fixture(autouse=True)
def phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    yield
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_a_conversation_begins_with_a_greeting_and_a_persona_and_needs_no_provider(console, page, author):
    name, files = unique("inn"), {"instructions.md": "You serve {{user}}."}
    ok(author.put(f"/characters/{name}", {"config": {"greetings": ["Hello.", "Late, {{user}}."]}, "files": files}))
    console.open("characters", name, "playtest")
    console.click("Begin a conversation")
    console.submit("New conversation", greeting="1", persona="Tam")
    messages = page.get_by_role("region", name="Messages")
    expect(messages).to_contain_text("Late, Tam.")
    expect(messages).to_contain_text("STORYSTATE_MODEL_URL")
    console.click("Previous swipe")
    expect(messages).to_contain_text("Hello.")

    console.click("Persona")
    expect(page.locator("[name=persona]")).to_have_value("Tam")
    console.submit("Persona", persona="Ines", about="A cartographer.")
    console.click("See the prompt")
    expect(page.get_by_role("region", name="Sent")).to_contain_text("You serve Ines.")
    expect(page.get_by_role("region", name="Sent")).to_contain_text("A cartographer.")


def test_the_prompt_shows_what_a_small_window_leaves_out(console, page, author):
    chat = author.chat(STATS, files=GOLD | {"instructions.md": "You keep an inn."})
    ok(chat.post("/messages", {"messages": story(0, 20, words=150)}))
    console.playtest(chat)
    console.click("Inspect")
    console.click("Prompt")
    expect(page.get_by_role("region", name="Sent")).to_contain_text("gold: 100")
    left_out = page.get_by_role("region", name="Left out")
    expect(left_out).to_have_count(0)
    page.get_by_label("Window in tokens").fill("2500")
    page.keyboard.press("Enter")
    expect(page.get_by_role("img", name="of 2,500 tokens")).to_be_visible()
    left_out.locator("summary").press("Enter")
    expect(left_out.get_by_text("#0 word")).to_be_visible()
    expect(left_out).to_contain_text("room")


def test_a_chapter_of_the_summary_is_edited(console, page, author):
    chat = author.chat(SUMMARY)
    first, last = ok(chat.post("/messages", {"messages": story(0, 2)}))["ids"]
    chat.set_store(SUMMARY, {"chapters": [{"from": first, "to": last, "text": "They met."}]})
    console.playtest(chat)
    console.click("Inspect")
    expect(console.glance("Summary")).to_contain_text("They met.")
    console.click("Edit Summary")
    console.edit("Edit chapter 1", text="They quarrelled.")
    assert chapters(chat) == [{"from": first, "to": last, "text": "They quarrelled."}]


def test_each_reply_shows_who_changed_what_in_another_tab_and_after_a_reload(console, page, author, provider):
    options = {"history": "stored", "tracking": "both"}
    chat = author.conversation(author.character(STATS, MEMORY, "inn.candle", files=GOLD | CANDLE, options=options))
    provider.script(calling(PAY), "A bed, then.", findings(call("set_memory", key="guest", value=MARKUP)))
    console.playtest(chat)
    other = Console(page.context.new_page(), console.url, author.key)
    other.playtest(chat)
    console.say("A room.")
    lines = ["wax 8Hook onReply of inn.candle", f"guest {MARKUP}Tracking pass set_memory"]
    paid = "gold 100 → 95Tool call delta_stat"
    first = other.page.locator(".turn-changes").first
    expect(first.locator("li")).to_have_text([paid, *lines])
    chat.command("stats delta gold 1")
    changes = [paid, "gold 95 → 96Command stats", *lines]
    expect(first.locator("li")).to_have_text(changes)

    provider.script("Good night.", findings())
    console.say("Thanks.")
    expect(other.page.locator(".turn-changes li").last).to_contain_text("wax 8 → 7")
    page.reload()
    page.locator(".tool-call", has_text="gold is now 95").scroll_into_view_if_needed()
    page.locator(".turn-changes").first.locator("summary").press("Enter")
    expect(page.locator(".turn-changes [open] li")).to_have_text(changes)
    console.shows_as_text(page.locator(".turn-changes [open]"))
    console.click("Inspect")
    console.click("Changes")
    expect(page.locator(".inspector li")).to_have_text(["wax 8 → 7Hook onReply of inn.candle"])
    assert chat.texts() == ["A room.", "A bed, then.", "Thanks.", "Good night."]
    assert other.faults == []


def test_a_change_to_a_users_store_is_shown_after_a_reload(console, page, author, provider):
    chat = author.conversation(author.character({"id": MEMORY, "scope": "user"}), user="ann")
    provider.script(calling(tool_call("set_memory", key="guest", value="Tam")), "Welcome, Tam.")
    console.playtest(chat)
    console.say("I am Tam.")
    changes = page.locator(".turn-changes").first
    expect(changes.locator("li")).to_have_text(["guest TamTool call set_memory"])
    chat.call("set_memory", key="tale", value="long " * 500)
    page.reload()
    changes.locator("summary").press("Enter")
    expect(changes.locator("li")).to_contain_text(["guest TamTool call set_memory", "long long"])
    expect(changes.get_by_text("a swipe does not undo these")).to_be_visible()


def test_a_playtest_that_is_saved_as_a_scenario_passes(console, page, author, provider, tmp_path):
    config = {"agents": [STATS, "inn.candle"], "greetings": ["Late, {{user}}."], "chat": {"tracking": "both"}}
    files = {path: file if isinstance(file, str) else json.dumps(file) for path, file in (GOLD | CANDLE).items()}
    ok(author.put("/characters/inn", {"config": config, "files": files}))
    chat = author.conversation("inn", persona={"name": "Tam"}, greeting=0)
    chat.command('stats set "hit points" 0.1234567890123456789')
    # The second call repeats the first and is refused, and the tip is found by the pass.
    again, tip = PAY | {"id": "again"}, findings(call("delta_stat", name="gold", delta=-1))
    provider.script(
        calling(PAY, text="Five."),
        calling(again),
        "Sleep: well 🌙\x85",
        tip,
        calling(PAY | {"id": "ale"}),
        "Ale.",
        findings(),
    )
    console.playtest(chat)
    for text in ('A "room",\nplease.\x7f', "No"):
        console.say(text)
        wait_until(lambda text=text: text in chat.texts())
        assert ended(chat, chat.head()) == "done"
    expect(page.locator(".state")).to_contain_text("gold89")
    console.click("Save as a scenario")
    console.submit("Save as a scenario", name="A room")

    for listed in ok(author.get("/characters/inn"))["files"]:
        (file := tmp_path / listed["path"]).parent.mkdir(exist_ok=True)
        file.write_bytes(author.get(f"/characters/inn/files/{listed['path']}").content)
    scenario = read_scenario((tmp_path / "tests/a-room.yaml").read_bytes())
    assert scenario.opening == {"persona": {"name": "Tam"}, "greeting": 0}
    assert [step.text for step in scenario.steps[1:]] == ['A "room",\nplease.\x7f', 'stats set "gold" 94', "No"]
    assert [len(each.calls) for each in scenario.steps[1].rounds] == [1, 0]
    assert [each.path for each in scenario.steps[-1].expectations] == ['stats."gold".value', 'stats."hit points".value']
    shown = play(tmp_path)
    assert ("1 passed" in shown, "warning" in shown) == (True, False)
