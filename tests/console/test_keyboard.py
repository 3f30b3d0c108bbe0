"""Playtest's and the operator's dialogs and charts, by keyboard alone and at a phone's width."""

import pytest
from playwright.sync_api import expect

from tests.harness.clients import MEMORY
from tests.harness.processes import ADMIN_KEY

pytestmark = pytest.mark.long

UNFIT_CONTROLS = """dialog => [...dialog.querySelectorAll("button, input, select, textarea")]
  .filter(each => each.checkVisibility())
  .filter(each => !(each.ariaLabel || each.labels.length || (each.matches("button") && each.textContent))
    || each.getBoundingClientRect().right > innerWidth)
  .map(each => each.outerHTML)"""


@pytest.fixture(autouse=True)
def phone(page):
    page.set_viewport_size({"width": 375, "height": 700})


def opens_and_closes(console, *buttons):
    for name in buttons:
        console.button(name).press("Enter")
        dialog = console.page.get_by_role("dialog")
        expect(dialog.locator(":focus-visible")).to_be_visible()
        assert dialog.evaluate(UNFIT_CONTROLS) == [], name
        console.page.keyboard.press("Escape")
        expect(dialog).to_have_count(0)
        expect(console.button(name)).to_be_focused()


def test_playtest_s_dialogs_take_the_focus_and_give_it_back(console, page, author):
    chat = author.chat({"id": MEMORY, "debug": True})
    chat.at("first").say("Hello.", {"role": "assistant", "content": "Welcome."})
    console.playtest(chat)
    opens_and_closes(console, "New conversation", "Fork conversation", "Delete conversation", "Save as a scenario")
    opens_and_closes(console, "Persona", "Commands", "Agents", "Log", "Settings")
    console.button("Turns").press("Enter")
    opens_and_closes(console, "Discard this turn")
    for key, turn in [("Home", "Start"), ("End", "Welcome.")]:
        page.keyboard.press(key)
        expect(console.button(turn)).to_be_focused()
    console.button("Inspect").press("Enter")
    opens_and_closes(console, "Edit Memories")
    console.button("Runs").press("Enter")
    opens_and_closes(console, "New run")


def test_the_operator_s_dialogs_take_the_focus_and_give_it_back(console, author):
    console.open("tenants", key=ADMIN_KEY)
    opens_and_closes(console, "New tenant")
    console.open("tenants", author.tenant, key=ADMIN_KEY)
    opens_and_closes(console, "New key", "Revoke", "Delete tenant")
    console.open("usage")
    opens_and_closes(console, "A user's limits…")


@pytest.mark.usefixtures("charts")
def test_the_arrow_keys_move_through_a_chart(console, page):
    console.open("usage")
    expect(page.locator("canvas")).to_be_visible()
    today, yesterday, *_ = page.locator("details td:first-child").all_text_contents()
    for key, day in [("ArrowLeft", today), ("ArrowLeft", yesterday), ("ArrowRight", today)]:
        page.get_by_role("img", name="Tokens a day").press(key)
        expect(page.locator(".u-legend")).to_contain_text(day)
