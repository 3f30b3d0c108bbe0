"""The console's pages of the manual, followed as they are written."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from storystate.console import STATIC
from tests.harness.clients import MEMORY
from tests.harness.pages import run_shell_examples

AUTHORING = Path("docs/authors/console.md")
PLAYTEST = Path("docs/authors/playtest.md")
OPERATING = Path("docs/operators/console.md")


def keys_for(effect):
    (cell,) = re.findall(rf"^\| (.*) \| {effect} \|$", PLAYTEST.read_text(), re.MULTILINE)
    return cell.split(", ")


@pytest.mark.usefixtures("monaco", "charts")
def test_the_commands_for_monaco_and_charts_work():
    run_shell_examples(AUTHORING)
    run_shell_examples(OPERATING)


@pytest.mark.parametrize("manual", [AUTHORING, PLAYTEST, OPERATING], ids=str)
def test_every_label_that_a_page_names_is_in_the_console(manual):
    source = "".join(file.read_text() for file in STATIC.rglob("*.js") if not file.is_relative_to(STATIC / "monaco"))
    labels = re.findall(r"\*\*(.+?)\*\*", manual.read_text())
    assert labels
    assert [label for label in labels if f'"{label}' not in source] == []


def test_the_link_and_the_shortcuts_work(console, page, author, provider):
    chat = author.chat({"id": MEMORY, "debug": True})
    provider.script("First.", "Second.")
    (place,) = re.findall(r"`(#/characters/.*?)`", PLAYTEST.read_text())
    (query,) = re.findall(r"`(\?key=KEY)`", AUTHORING.read_text())
    link = (place + query).replace("CHARACTER", chat.character).replace("CONVERSATION", chat.id)
    page.goto(f"{console.url}/console{link.replace('KEY', author.key)}")
    console.say("Well?")
    assert author.key not in page.url

    expect(console.button("Regenerate")).to_be_visible()
    swipes = [*keys_for("Regenerate"), *keys_for("Previous and next swipe")]
    for keys, position in zip(swipes, ["2 / 2", "1 / 2", "2 / 2"], strict=True):
        page.keyboard.press(keys)
        expect(page.locator(".swipe-bar")).to_contain_text(position)
    for keys, title in zip(keys_for("Agent stores and agent log"), ["Agent stores", "Agent log"], strict=True):
        page.keyboard.press(keys)
        expect(console.dialog(title)).to_be_visible()
        page.keyboard.press("Escape")
        expect(console.dialog(title)).to_have_count(0)
