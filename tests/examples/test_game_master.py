import json
import re
from pathlib import Path

import pytest

from storystate.projects import read_project
from tests.harness.clients import ok, tool_call
from tests.harness.provider import calling

FOLDER = Path("examples/game-master")


@pytest.fixture
def saved(author):
    return ok(author.put("/characters/gm", {"files": read_project(FOLDER)}))


def test_it_uses_every_built_in_and_names_only_real_tools(author, saved):
    assert saved["diagnostics"] == []
    built_ins = {agent["id"] for agent in ok(author.get("/agents"))["agents"] if not agent["deprecated"]}
    assert {agent["implementation"] for agent in saved["agents"]} == built_ins
    named = set(re.findall(r"[a-z]+_[a-z]+", (FOLDER / "instructions.md").read_text()))
    assert len(named) > 3
    assert named <= {tool["function"]["name"] for tool in saved["tools"]}


def test_an_opening_scene(author, saved):
    chat = author.conversation("gm")
    context = chat.preload()["context"]
    assert re.findall("^## (.*)", context, re.MULTILINE) == [
        *("Memories", "Stats", "Story time", "Quests", "Todos", "NPCs", "Location")
    ]
    found = json.loads(chat.call("goods", query="uses: caves\nshillings: <4", fields=["name"]))
    assert found["records"] == [{"name": "Manila rope, twenty fathoms"}]
    assert "gone by morning" in chat.call("gazetteer", query="Seal Kirk")
    assert "Fired 5 minutes ago: Dusk" in chat.call("advance_time", minutes=100, note="asked around the quay")
    assert "Monday, December 4, 1905, 12:00 AM" in chat.call("find_event", query="When is the steamer due?")


def test_the_referee_can_roll(author, saved, provider):
    chat = author.conversation("gm")
    provider.script(calling(tool_call("roll_dice", query="d20+2")), "The jump succeeds.")
    assert chat.call("referee", input="The player jumps for the ladder.") == "The jump succeeds."
    assert [roll["query"] for roll in chat.store("studio.random")["history"]] == ["d20+2"]
