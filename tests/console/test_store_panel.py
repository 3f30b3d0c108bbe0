from decimal import Decimal

from playwright.sync_api import expect

from tests.console.driver import MARKUP
from tests.harness.clients import MEMORY, STATS, ok

TRACKER, QUESTS, TODOS = "studio.event-tracker", "studio.quest-log", "studio.todo-list"
NPCS, LOCATION = "studio.npc-tracker", "studio.location"


def with_memories(author, memories):
    chat = author.chat(MEMORY)
    chat.set_store(MEMORY, {"memories": memories})
    return chat


def test_edits_save_at_once_and_deletions_wait_for_the_panel_to_close(console, page, author):
    chat = with_memories(author, {"tide": "At dusk", "debt": "Nine gold", "a/b~c": MARKUP, "__proto__": "Plain"})
    panel = console.store_panel(chat)
    console.shows_as_text(panel)
    console.edit("Edit a/b~c", value="Two\nlines")
    console.edit("Add memory", name=MARKUP, value="New")
    expect(panel.locator(".count")).to_have_text("5")
    console.click("Edit tide")
    page.keyboard.type("never saved")
    page.keyboard.press("Escape")

    for button in ("Delete tide", "Delete debt", "Delete __proto__", "Restore tide"):
        console.click(button)
    expect(panel.get_by_text("Nine gold")).to_have_css("text-decoration-line", "line-through")
    assert len(chat.memories()) == 5
    page.keyboard.press("Escape")
    expect(panel).to_have_count(0)
    assert chat.memories() == {"tide": "At dusk", "a/b~c": "Two\nlines", MARKUP: "New"}


def test_a_change_made_meanwhile_is_shown_and_not_overwritten(console, page, author):
    chat = with_memories(author, {"tide": "At dusk", "debt": "Nine gold", "coat": "Wet"})
    # With no events, only the write itself can find out.
    page.route("**/events", lambda route: route.abort())
    panel = console.store_panel(chat)
    console.click("Delete debt")
    console.click("Delete coat")
    console.click("Edit tide")
    console.enter(panel, value="At noon")
    chat.command("memory set tide At dawn\nmemory set debt Ten gold\nmemory set bell Cracked")
    page.keyboard.press("Control+Enter")
    expect(panel.get_by_role("alert")).to_contain_text("At dawn")
    assert chat.memories()["tide"] == "At dawn"
    console.click("Replace it with mine")
    expect(panel.locator(".inline-editor")).to_have_count(0)

    console.click("Close", panel)
    expect(panel.get_by_role("listitem").filter(has_text="Not deleted")).to_contain_text("Ten gold")
    assert chat.memories() == {"tide": "At noon", "debt": "Ten gold", "bell": "Cracked"}
    console.click("Delete anyway")
    console.close(panel)
    assert "debt" not in chat.memories()


def test_ten_thousand_items_are_paged_filtered_and_patched_one_at_a_time(console, page, author):
    chat = with_memories(author, {f"fact {number}": f"Value {number}" for number in range(10_000)})
    panel = console.store_panel(chat)
    console.click("Next page")
    expect(panel).to_contain_text("51–100 of 10,000")
    expect(panel.get_by_role("listitem")).to_have_count(50)
    panel.get_by_role("searchbox").fill("value 9876")
    with page.expect_request(lambda request: request.method == "PATCH") as sent:
        console.edit("Edit fact 9876", value="Changed")
    assert sent.value.post_data_json == [{"op": "replace", "path": "/memories/fact 9876", "value": "Changed"}]


def test_stats_stay_exact_have_a_history_and_become_the_default(console, page, author):
    chat = author.chat(STATS)
    panel = console.store_panel(chat)
    chat.command("stats set gold 50\nstats delta gold -5 a bed")
    expect(panel).to_contain_text("a bed")
    console.edit("Edit gold", value="0.10000000000000000001")
    console.click("History of gold")
    expect(panel.get_by_role("img", name="Chart of gold over 3 changes")).to_be_visible()
    expect(panel.get_by_role("row", name="edited by hand")).to_contain_text("-44.89999999999999999999")
    console.click("Set default")
    console.submit("Set the default")
    assert author.conversation(chat.character).stat("gold") == Decimal("0.10000000000000000001")


def test_edits_to_the_time_log_ripple_until_a_keyframe(console, page, author):
    chat = author.chat(TRACKER)
    panel = console.store_panel(chat)
    console.edit("Edit story start", date="1905-12-03")
    expect(panel.locator(".story-date")).to_contain_text("Sunday, December 3, 1905, 9:00 AM")
    console.edit("Add record", minutes="30", note="breakfast")
    console.edit("Add record", minutes="15")
    console.edit("Add event", description="The ferry", minutes="120")
    console.edit("Edit record 1", minutes="90")
    dates = panel.get_by_role("region", name="Time log").locator(".when")
    expect(dates).to_contain_text(["10:30 AM", "10:45 AM"])
    expect(panel.get_by_role("region", name="Coming events").locator(".badge")).to_have_text("1 hour")
    console.edit("Add record", kind="keyframe", time="11:00")
    console.edit("Edit record 1", minutes="5")
    expect(dates).to_contain_text(["9:05 AM", "9:20 AM", "11:00 AM"])

    console.click("Delete record 1")
    console.click("Delete record 2")
    console.click("Set default")
    page.get_by_label("At the current moment").check()
    console.submit("Set the default")
    assert [record["kind"] for record in chat.store(TRACKER)["log"]] == ["keyframe"]
    fresh = author.conversation(chat.character).read(TRACKER)
    assert (fresh["store"]["start"], fresh["store"]["log"]) == ("1905-12-03T11:00", [])
    assert fresh["view"]["events"]["the_ferry"]["remaining_minutes"] == 45

    console.click("Edit story start")
    page.get_by_label("Clear the log").check()
    console.enter(panel, date="1066-10-14")
    console.close(panel)
    assert (chat.store(TRACKER)["start"], chat.store(TRACKER)["log"]) == ("1066-10-14T09:00", [])


def test_a_struck_record_moves_later_dates_before_anything_is_deleted(console, author):
    chat = author.chat(TRACKER)
    log = [{"kind": "advance", "minutes": minutes} for minutes in (30, 5, 10)]
    events = {"ferry": {"description": "The ferry", "minutes": 20}}
    chat.set_store(TRACKER, {"start": "1905-12-03T09:00", "log": log, "events": events})
    before = chat.store(TRACKER)
    panel = console.store_panel(chat)
    dates = panel.get_by_role("region", name="Time log").locator("li:not(.deleted) .when")
    console.click("Delete record 1")
    expect(dates).to_contain_text(["9:05 AM", "9:15 AM"])
    console.click("Delete record 3")
    expect(panel.locator(".story-date")).to_contain_text("9:05 AM")
    expect(panel.get_by_role("region", name="Coming events").locator(".badge")).to_have_text("1 hour")
    console.click("Restore record 1")
    expect(dates).to_contain_text(["9:30 AM", "9:35 AM"])
    assert chat.store(TRACKER) == before
    chat.command("add-offset 2m")
    expect(dates).to_contain_text(["9:30 AM", "9:35 AM", "9:37 AM"])


def test_quests_todos_npcs_and_places_have_their_own_editors(console, author):
    chat = author.chat(QUESTS, TODOS, NPCS, LOCATION)
    panel = console.store_panel(chat)
    for title in ("Quests", "Todos", "NPCs", "Location"):
        panel.get_by_role("heading", name=title, exact=True).click()
    console.edit("Add quest", title="赤い竜", description="Find it")
    console.edit("Edit 赤い竜", status="failed")
    console.edit("Add todo", content="Buy rope", priority="high")
    console.edit("Add NPC", name=MARKUP, disposition="Wary")
    console.edit("Add place", name="Quay", description="Slippery")
    console.edit("Edit current location", name="Quay")
    console.shows_as_text(panel.get_by_role("region", name="NPCs"))
    quest = {"title": "赤い竜", "description": "Find it", "status": "failed"}
    assert chat.store(QUESTS) == {"active": {}, "history": {"赤い竜": quest}}
    assert chat.store(TODOS)["open"] == {"buy_rope": {"content": "Buy rope", "priority": "high", "status": "pending"}}
    assert chat.store(NPCS)["npcs"][MARKUP]["disposition"] == "Wary"
    assert "Slippery" in chat.preload()["context"]


def test_a_custom_store_is_edited_as_text_and_keeps_its_other_values(console, author):
    chat = author.chat("inn.cellar", files={"agents/cellar.lua": "--[[\n@agent inn.cellar\n]]\n"})
    store = (
        '{"store": {"seed": 12345678901234567890, "casks": [{"ale": 1.10}, "cider", "mead", "rum"], "sign": "Open"}}'
    )
    ok(chat.put("/stores/inn.cellar", content=store))
    panel = console.store_panel(chat)
    expect(panel).to_contain_text("ale: 1.10")
    console.edit("Edit sign", text="Shut")
    console.edit("Add item", type="json", text='{"wine": 2}')
    console.click("Delete item 2")
    console.click("Delete item 4")
    console.close(panel)
    casks = [{"ale": Decimal("1.10")}, "mead", {"wine": 2}]
    assert chat.store("inn.cellar") == {"seed": 12345678901234567890, "casks": casks, "sign": "Shut"}
