"""Every screen and dialog of an author's, on a phone and without a pointer."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.test_characters import BELL
from tests.harness.clients import STATS, ok
from tests.importing.files import card

pytestmark = pytest.mark.long

MOST_TABS = 60
# For each tab, the buttons that open a dialog.
OPENERS = {
    "card": ["Export", "Delete character"],
    "config": ["Add an agent", "Starting values of Stats", "Options of Stats", "Remove Stats"],
    "instructions": [],
    "lore": ["Options", "New book", "Update the copy", "New entry", "Edit quay", "Delete quay"],
    "agents": ["New agent", "Rename file", "Delete file", "Add to config"],
    "libraries": [],
    "data": ["New file"],
    "versions": ["Publish…", "Compare version 1", "Restore version 1", "Delete version 1"],
}
UNNAMED = """(root) => [...root.querySelectorAll("input, select, textarea, button, a")]
  .filter((each) => !(each.labels?.length || each.ariaLabel || (each.matches("button, a") && each.textContent)))
  .map((each) => each.outerHTML)"""
OVERHANGING = """(root) => [...root.querySelectorAll("*")]
  .filter((each) => each.checkVisibility() && each.getBoundingClientRect().right > innerWidth + 1)
  .map((each) => each.outerHTML.slice(0, 100))"""


@pytest.fixture
def character(console, page, author):
    console.without_monaco()
    page.set_viewport_size({"width": 375, "height": 740})
    entry = {"id": STATS, "stats": {"HP": {"min": 0}}}
    character = author.character(entry, files={"agents/bell.js": BELL})
    ok(author.post(f"/characters/{character}/import", {"entries": [{"keys": ["quay"], "content": "It floods."}]}))
    ok(author.post(f"/characters/{character}/versions"))
    return character


def check_fit(screen):
    assert screen.evaluate(UNNAMED) == []
    assert screen.evaluate(OVERHANGING) == []


def tab_to(control):
    """Forwards only, so that controls must be reached in their order."""
    expect(control).to_be_visible()
    for _ in range(MOST_TABS):
        if control.evaluate("(each) => each.matches(':focus-visible')"):
            return expect(control).to_have_css("outline-style", "solid")
        control.page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {control}")


def open_and_leave(page, opener):
    tab_to(opener)
    page.keyboard.press("Enter")
    dialog = page.get_by_role("dialog")
    expect(dialog.locator(":focus")).to_have_count(1)
    check_fit(dialog)
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)
    expect(opener).to_be_focused()


def test_each_dialog_is_reached_fits_and_gives_the_focus_back(console, page, character):
    console.open()
    open_and_leave(page, console.button("New character"))
    check_fit(page.get_by_role("main"))
    for tab, openers in OPENERS.items():
        page.goto("about:blank")
        console.open("characters", character, tab)
        check_fit(page.get_by_role("main"))
        for name in openers:
            open_and_leave(page, console.button(name))


def test_the_focus_stays_near_what_was_renamed_or_deleted(console, page, character):
    console.open("characters", character, "agents")
    tab_to(console.button("Rename file"))
    page.keyboard.press("Enter")
    page.keyboard.press("Control+a")
    page.keyboard.type("gong.js\n")
    expect(page.get_by_label("Text of agents/gong.js")).to_be_visible()
    expect(console.button("Rename file")).to_be_focused()

    console.open("characters", character, "versions")
    tab_to(console.button("Delete version 1"))
    page.keyboard.press("Enter")
    tab_to(console.button("Delete"))
    page.keyboard.press("Enter")
    expect(console.button("Publish…")).to_be_focused()


def test_a_card_is_imported(console, page):
    page.set_viewport_size({"width": 375, "height": 740})
    console.open()
    with page.expect_file_chooser() as chooser:
        tab_to(console.button("Import…"))
        page.keyboard.press("Enter")
    content = json.dumps(card(extensions={"guild/voice": "low"})).encode()
    chooser.value.set_files({"name": "odile.json", "mimeType": "application/json", "buffer": content})
    check_fit(console.dialog("Import odile.json"))
    page.keyboard.press("Enter")
    check_fit(console.dialog("Import notes"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Odile")
