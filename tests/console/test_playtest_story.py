"""What an author sets up, looks into and takes away from a playtest."""

import pytest
from playwright.sync_api import expect

from storystate.scenarios.scenario import ScriptedCall, read_scenario
from tests.harness.clients import MEMORY, STATS, ok, tool_call, unique
from tests.harness.provider import calling
from tests.summaries.telling import SUMMARY, chapters, story

pytestmark = pytest.mark.long

GOLD = {f"{STATS}.agent.json": {"stats": {"gold": {"value": 100}}}}
PAY = tool_call("delta_stat", name="gold", delta=-5)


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


def test_a_reply_s_changes_are_shown_after_a_reload(console, page, author, provider):
    chat = author.conversation(author.character(STATS, MEMORY, files=GOLD, options={"history": "stored"}))
    provider.script("Welcome.", calling(PAY), "A bed, then.")
    console.playtest(chat)
    for text in ("Hello.", "A room."):
        console.say(text)
        expect(console.button("Regenerate")).to_be_visible()
    expect(page.get_by_text("A bed, then.").last).to_be_attached()
    assert chat.texts() == ["Hello.", "Welcome.", "A room.", "A bed, then."]
    page.reload()
    console.click("Inspect")
    console.click("Changes")
    expect(page.get_by_role("region", name="Changes to Stats")).to_contain_text("100 95")
    expect(page.get_by_role("region", name="Changes to Memories")).to_have_count(0)
    expect(page.locator(".changes .tool-call")).to_contain_text("delta_stat")


def test_a_playtest_is_saved_as_a_scenario(console, page, author, provider):
    chat = author.chat(STATS, files=GOLD, persona={"name": "Tam"})
    provider.script(calling(PAY, text="Five."), "Sleep: well 🌙")
    console.playtest(chat)
    console.say('A "room",\nplease.')
    expect(console.button("Regenerate")).to_be_visible()
    console.click("Save as a scenario")
    console.submit("Save as a scenario", name="A room")
    content = author.get(f"/characters/{chat.character}/files/tests/a-room.yaml").content
    scenario = read_scenario(content)
    (step,) = scenario.steps
    assert (scenario.opening, step.text) == ({"persona": {"name": "Tam"}}, 'A "room",\nplease.')
    paying = ScriptedCall("delta_stat", {"name": "gold", "delta": -5})
    assert [(each.text, each.calls) for each in step.rounds] == [("Five.", (paying,)), ("Sleep: well 🌙", ())]
    assert [(each.path, each.value) for each in step.expectations] == [('stats."gold".value', 95)]
