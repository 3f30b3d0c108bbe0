"""The store panel writes what the user meant, and nothing else."""

import pytest
from playwright.sync_api import expect

from tests.harness.clients import MEMORY, STATS, ok

pytestmark = pytest.mark.long

CELLAR, TRACKER, QUESTS = "inn.cellar", "studio.event-tracker", "studio.quest-log"


@pytest.fixture
def cellar(author):
    return author.chat(CELLAR, files={"agents/cellar.lua": f"--[[\n@agent {CELLAR}\n]]\n"})


def test_json_keeps_its_key_order_and_digits_through_an_edit(console, cellar):
    racks = '{"z":1.10,"10":{"b":"\\"7\\": x","2":9007199254740993},"__proto__":{"a":1E+400},"1":"old"}'
    ok(cellar.put(f"/stores/{CELLAR}", content=f'{{"store":{{"racks":{racks}}}}}'))
    before = cellar.get(f"/stores/{CELLAR}").text
    panel = console.store_panel(cellar)
    expect(panel.get_by_role("region", name="racks").locator(".name")).to_have_text(["z", "10", "__proto__", "1"])
    console.click("Edit racks")
    console.enter(panel, text=panel.locator("[name=text]").input_value().replace("old", "new"))
    console.close(panel)
    after = cellar.get(f"/stores/{CELLAR}").text
    assert after.partition('"etag"')[0] == before.partition('"etag"')[0].replace("old", "new")


def test_fields_that_were_not_touched_keep_their_line_breaks(console, author):
    chat = author.chat(QUESTS)
    quest = {"title": "Two\nlines", "description": "From\r\nWindows"}
    chat.set_store(QUESTS, {"active": {"errand": quest}})
    console.store_panel(chat)
    console.edit("Edit errand", status="failed")
    assert chat.store(QUESTS)["history"] == {"errand": quest | {"status": "failed"}}


def test_typing_survives_live_changes_and_a_deletion_meanwhile(console, page, author):
    chat = author.chat(MEMORY, STATS)
    chat.command("memory set tide Low")
    panel = console.store_panel(chat)
    panel.get_by_role("heading", name="Memories").click()
    console.click("Edit tide")
    panel.locator("[name=value]").fill("At")
    with page.expect_request(f"**/stores/{MEMORY}"):
        chat.set_store(MEMORY, {"memories": {"bell": "Cracked"}})
    expect(panel).to_contain_text("Cracked")
    page.keyboard.type(" noon")
    page.keyboard.press("Control+Enter")
    console.click("Add it again")
    console.close(panel)
    assert chat.memories() == {"bell": "Cracked", "tide": "At noon"}


def test_marks_and_editors_follow_their_items_when_a_list_shifts(console, page, cellar):
    cellar.set_store(CELLAR, {"casks": ["ale", "cider", "mead", "rum"]})
    panel = console.store_panel(cellar)
    console.click("Delete item 4")
    console.click("Edit item 2")
    console.enter(panel, text="perry")
    cellar.set_store(CELLAR, {"casks": ["cider", "mead", "rum"]})
    expect(console.button("Restore item 3")).to_be_visible()
    console.close(panel)
    assert cellar.store(CELLAR) == {"casks": ["perry", "mead"]}


def test_rewriting_a_list_does_not_move_a_mark_to_another_item(console, cellar):
    cellar.set_store(CELLAR, {"casks": ["ale", "cider", "mead"]})
    panel = console.store_panel(cellar)
    console.click("Delete item 1")
    console.edit("Edit casks", text='["mead", "cider", "ale"]')
    console.close(panel)
    assert cellar.store(CELLAR) == {"casks": ["mead", "cider"]}


def test_clearing_the_time_log_spares_a_record_made_meanwhile(console, page, author):
    chat = author.chat(TRACKER)
    chat.command("add-offset 5m")
    page.route("**/events", lambda route: route.abort())
    panel = console.store_panel(chat)
    console.click("Edit story start")
    page.get_by_label("Clear the log").check()
    chat.command("add-offset 7m")
    console.click("Save")
    expect(panel.get_by_role("alert")).to_contain_text("The log was changed meanwhile")
    assert len(chat.store(TRACKER)["log"]) == 2
    console.click("Cancel")
    console.click("Delete record 1")
    console.click("Apply now")
    expect(panel.get_by_role("region", name="Time log").get_by_role("listitem")).to_contain_text(["7 min"])
    expect(console.button("Restore record 1")).to_have_count(0)
    assert [record["minutes"] for record in chat.store(TRACKER)["log"]] == [7]


def test_a_failed_close_keeps_the_deletions_and_the_typed_text(console, page, author):
    chat = author.chat(MEMORY)
    chat.set_store(MEMORY, {"memories": {"tide": "Low", "debt": "Nine gold"}})
    panel = console.store_panel(chat)
    console.click("Delete debt")
    console.click("Edit tide")
    console.enter(panel, value="High")
    page.route(f"**/stores/{MEMORY}", lambda route: route.abort())
    console.click("Close", panel)
    expect(panel.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute(f"**/stores/{MEMORY}")
    console.close(panel)
    assert chat.memories() == {"tide": "High"}


def test_a_store_of_many_records_is_one_paged_list_that_works_by_keyboard(console, page, cellar):
    cellar.set_store(CELLAR, {f"cask {number}": {"litres": number} for number in range(100)})
    panel = console.store_panel(cellar)
    expect(panel.get_by_role("listitem")).to_have_count(50)
    console.button("Next page").press("Enter")
    expect(panel).to_contain_text("litres: 99")
    expect(console.button("Previous page")).to_be_focused()
    panel.get_by_role("searchbox").fill("cask 77")
    page.keyboard.press("Escape")
    expect(panel.get_by_role("listitem")).to_have_count(50)


def test_saving_again_after_a_lost_answer_adds_the_item_once(console, page, cellar):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    cellar.set_store(CELLAR, {"casks": ["ale"]})
    page.route("**/events", lambda route: route.abort())
    panel = console.store_panel(cellar)
    console.click("Add item")
    console.enter(panel, text="rum")
    page.route(f"**/stores/{CELLAR}", lose_the_answer, times=1)
    console.click("Save")
    expect(panel.get_by_role("alert")).to_contain_text("cannot be reached")
    console.close(panel)
    assert cellar.store(CELLAR) == {"casks": ["ale", "rum"]}
