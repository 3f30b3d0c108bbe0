import re
import threading

from playwright.sync_api import expect

from tests.console.driver import MARKUP
from tests.harness.clients import MEMORY, STATS, ok, tool_call
from tests.harness.provider import DONE, HANG_UP, Refuse, Steps, calling, delta

GOLD = {f"{STATS}.agent.json": {"stats": {"gold": {"value": 100}}}}
GREETER = """
log("Who goes there?")
store.write("guests.txt", tools.call("user_input", {}).text)
"""


def spending(amount, text=None):
    return calling(tool_call("delta_stat", name="gold", delta=-amount), text=text)


def test_swipes_and_the_turn_tree_rewind_the_state(console, page, author, provider):
    chat = author.chat(STATS, files=GOLD)
    provider.script(spending(10), "A bed, then.", spending(30), f"The best room. {MARKUP}")
    console.playtest(chat)
    messages, stats = page.get_by_role("region", name="Messages"), console.glance("Stats")
    console.say("A room, please.")
    expect(messages.locator(".tool-call")).to_contain_text("gold is now 90")
    console.click("Regenerate")
    expect(messages).to_contain_text("2 / 2")
    console.shows_as_text(messages)
    tree = page.get_by_role("navigation", name="Turns")
    expect(tree.locator(".turn")).to_contain_text(["Start", "A bed, then.", "The best room."])
    expect(stats).to_contain_text("gold70")

    page.keyboard.press("Alt+,")
    expect(stats).to_contain_text("gold90")
    assert chat.texts() == ["A room, please.", "A bed, then."]
    page.reload()
    expect(messages.locator(".tool-call")).to_contain_text("gold is now 90")
    tree.get_by_role("button", name="The best room.").click()
    expect(stats).to_contain_text("gold70")
    console.click("Start", tree)
    expect(stats).to_contain_text("gold100")
    expect(messages.get_by_role("article")).to_have_count(0)
    assert chat.head() == "start"


def test_another_tab_sees_a_reply_s_tool_calls_in_their_places(console, page, author, provider):
    chat = author.chat(STATS, files=GOLD)
    provider.script(spending(10, "🍺🍺 Ale."), spending(5, "Bread."), "Enjoy.")
    asking = {"messages": [{"role": "user", "content": "Supper."}]}
    ok(chat.post("/chat/completions", asking, headers={"StoryState-Activity": "true"}))
    console.playtest(chat)
    parts = page.locator(".message.assistant > :not(h4)")
    expect(parts).to_have_text(["🍺🍺 Ale.", re.compile("now 90"), "Bread.", re.compile("now 85"), "Enjoy."])


def test_moving_the_head_fetches_only_the_stores_that_differ(console, page, author):
    chat = author.chat(STATS, MEMORY, files=GOLD)
    chat.command("memory set tide Low")
    chat.at("supper").call("delta_stat", name="gold", delta=-5)
    console.playtest(chat)
    answers = []
    page.on("response", lambda answer: "/stores" in answer.url and answers.append(answer))
    console.click("Start")
    expect(console.glance("Stats")).to_contain_text("gold100")
    expect(console.glance("Memories")).to_contain_text("Low")
    assert [store["agent"] for answer in answers for store in answer.json()["stores"]] == [STATS]


def test_a_reply_streams_can_be_stopped_and_a_failure_gives_the_message_back(console, page, author, provider):
    chat = author.chat(MEMORY)
    held = threading.Event()
    provider.script(Steps(delta(content="The tide"), held, DONE), Refuse(400), Steps(delta(content="Well"), HANG_UP))
    console.playtest(chat)
    console.say("Can I cross?")
    expect(page.locator(".streaming")).to_contain_text("The tide")
    console.click("Stop")
    expect(page.get_by_text("Interrupted")).to_be_visible()
    held.set()

    for text in ("And now?", "And later?"):
        console.say(text)
        expect(page.get_by_role("alert")).to_be_visible()
        expect(page.get_by_label("Message", exact=True)).to_have_value(text)
    assert chat.texts() == ["Can I cross?", "The tide"]


def test_a_message_that_another_client_left_unanswered_can_get_a_reply(console, page, author, provider):
    chat = author.chat(STATS, files=GOLD)
    chat.at("asked").say("Anyone there?")
    chat.command("stats set gold 7")
    provider.script("Only me.")
    console.playtest(chat)
    console.click("Get a reply")
    expect(console.button("Regenerate")).to_be_visible()
    assert (chat.texts(), chat.stat("gold")) == (["Anyone there?", "Only me."], 7)


def test_without_a_provider_a_form_calls_tools_and_the_context_follows(console, page, author):
    chat = author.chat(STATS, files=GOLD)
    console.playtest(chat)
    console.click("Call a tool")
    page.get_by_role("combobox", name="Tool").select_option("delta_stat")
    console.click("Call")
    expect(page.get_by_role("log", name="Results")).to_contain_text("Refused")
    page.get_by_label("name", exact=True).fill("gold")
    page.get_by_label("delta", exact=True).fill("-.00000000000000000001")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("log", name="Results")).to_contain_text("gold is now 99.99999999999999999999")

    console.click("Context")
    expect(page.get_by_label("Preload text")).to_contain_text("99.99999999999999999999")
    chat.command("stats set 体力 7")
    expect(page.get_by_label("Preload text")).to_contain_text("体力: 7")
    context = chat.preload()["context"]
    assert page.get_by_label("Preload text").text_content() == context
    expect(page.get_by_text(f"{len(context)} characters, {len(context.encode())} B")).to_be_visible()


def test_turns_are_chosen_by_keyboard_and_can_be_discarded_or_forked_from(console, page, author):
    chat = author.chat(STATS, files=GOLD)
    for turn in ("supper", "bed"):
        chat.at(turn).call("delta_stat", name="gold", delta=-5)
    console.playtest(chat)
    console.click("Discard this turn")
    console.submit("Discard")
    assert chat.head() == "supper"
    console.button("supper").press("ArrowUp")
    page.keyboard.press("Enter")
    expect(console.button("Start")).to_have_attribute("aria-current", "true")
    expect(console.button("Start")).to_be_focused()

    console.click("Fork conversation")
    console.submit("Fork", id="aside")
    chooser = page.get_by_role("combobox", name="Conversation")
    expect(chooser).to_have_value("aside")
    expect(console.glance("Stats")).to_contain_text("gold100")
    console.click("Delete conversation")
    console.submit("Delete aside")
    expect(chooser).to_have_value(chat.id)


def test_the_command_dialog_keeps_what_has_not_run(console, page, author):
    chat = author.chat(STATS)
    console.playtest(chat)
    script = page.get_by_role("textbox", name="Commands")
    page.keyboard.press("@")
    script.fill("stats set HP 20\nstats delta HP lots\nstats set gold 5")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("“stats delta HP lots” failed")
    expect(script).to_have_value("stats delta HP lots\nstats set gold 5")
    assert list(chat.store(STATS)["stats"]) == ["HP"]
    script.fill("stats delta HP -3")
    page.keyboard.press("Escape")

    console.click("Settings")
    console.submit("Settings", commandKey="/")
    page.reload()
    box = page.get_by_label("Message", exact=True)
    box.press_sequentially("@a/")
    expect(box).to_have_value("@a/")
    box.clear()
    box.press("/")
    expect(script).to_have_value("stats delta HP -3")
    page.keyboard.press("Control+Enter")
    expect(console.dialog("Agent commands")).to_contain_text("HP is now 17")
    expect(script).to_have_value("")


def test_the_log_is_offered_only_with_debug_and_shows_text_as_text(console, page, author):
    console.playtest(author.chat(MEMORY))
    expect(console.button("Log")).to_have_count(0)
    chat = author.chat({"id": MEMORY, "debug": True})
    chat.call("set_memory", key="sign", value=MARKUP)
    chat.command("memory get sign")
    console.playtest(chat)
    console.click("Log")
    newest, oldest = (console.dialog("Agent log").locator("tbody tr").nth(index) for index in (0, 1))
    expect(newest.get_by_role("img", name="From a command")).to_be_visible()
    expect(oldest.get_by_role("img", name="From the model")).to_be_visible()
    for place in (newest, oldest, page.get_by_role("region", name="Context injection")):
        console.shows_as_text(place)


def test_another_client_s_toasts_and_changes_arrive_live(console, page, author):
    chat = author.chat("studio.event-tracker")
    with page.expect_response("**/events"):
        console.playtest(chat)
    chat.call("add_event", description=MARKUP, duration="30m")
    expect(console.glance("Story time")).to_contain_text("30 minutes")
    chat.call("advance_time", minutes=30)
    console.shows_as_text(page.get_by_role("status"))


def test_a_run_shows_its_events_takes_input_and_leaves_files(console, page, author):
    console.playtest(author.chat(files={"greeter.lua": GREETER}))
    console.click("Runs")
    console.click("New run")
    console.submit("New run")
    expect(page.get_by_role("list", name="Events")).to_contain_text("Who goes there?")
    page.get_by_label("Your answer").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Succeeded", exact=True)).to_be_visible()
    page.get_by_role("button", name="guests.txt").click()
    console.shows_as_text(console.dialog("guests.txt"))


def test_a_narrow_screen_reaches_every_column_without_scrolling_sideways(console, page, author):
    chat = author.chat({"id": MEMORY, "debug": True})
    chat.call("set_memory", key="long", value="x" * 300)
    chat.say("y" * 300)
    page.set_viewport_size({"width": 360, "height": 700})
    console.playtest(chat)
    for column, part in [("Turns", ".turn-tree"), ("Inspect", ".state"), ("Chat", ".composer")]:
        expect(page.locator(part)).to_be_hidden()
        console.click(column)
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
