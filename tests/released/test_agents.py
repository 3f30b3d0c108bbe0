"""Characters and agents that were written for the release. If a test here fails, mend the code."""

import json
import re
import subprocess
import sys

import pytest

from storystate.projects import read_project
from tests.harness.clients import Chat, Operator, ok, tool_call
from tests.harness.processes import PATIENCE, STORYSTATE, environment
from tests.harness.provider import ScriptedProvider, calling
from tests.released import plays
from tests.released.interface import Comparison, tools_digest
from tests.released.release import TODAY, MixedDeployment, recorded, unpack, with_built_ins
from tests.snapshots.story import without_additions

every_language = pytest.mark.parametrize("language", plays.SUFFIXES)


@pytest.fixture(scope="module")
def characters(tmp_path_factory):
    return unpack("characters.tar.gz", tmp_path_factory.mktemp("characters"))


def save(author, folder):
    saved = ok(author.put(f"/characters/{folder.name}", {"files": read_project(folder)}))
    assert saved["diagnostics"] == []
    return saved


def assert_as_released(seen, name):
    released = recorded("plays.json")[name]
    assert without_additions(seen, released) == released
    assert seen["store"] == released["store"]


@every_language
def test_an_agent_gets_from_the_bridge_what_the_release_gave(author, provider, language):
    assert_as_released(plays.probe(author, provider, language), language)


def test_a_built_in_reaches_the_scene_and_the_services_as_in_the_release(tmp_path):
    with MixedDeployment(tmp_path) as deployment, ScriptedProvider() as provider:
        deployment.start_worker(with_built_ins(sys.executable))
        operator = Operator(deployment.start_api(TODAY))
        author = operator.tenant()
        assert_as_released(plays.herald(author, provider.attach(operator, author)), "herald")


@every_language
def test_the_starters_that_the_release_wrote_work(author, characters, language):
    folder = characters / "starters" / language
    save(author, folder)
    chat = author.conversation(language)
    assert chat.call("note_promise", who="Mara", what="Mend the sail") == "Noted the promise that Mara made."
    assert "1. Mara: Mend the sail" in chat.preload()["context"]
    assert chat.script("release 1")["toasts"][0]["text"] == "Mara is released."
    entry = json.loads((folder / "config.json").read_text())["agents"][-1]
    drawn = chat.call(entry["id"].partition(".")[2].replace("-", "_"))
    assert drawn in (folder / entry["contextFile"]).read_text().splitlines()


def test_the_built_ins_have_every_released_tool_argument_and_command(author, characters):
    old, new = recorded("tools.json"), tools_digest(save(author, characters / "examples/game-master"))
    assert old.keys() - new.keys() == set()
    comparison = Comparison(old, new)
    assert [fault for name in old for fault in comparison.schema(old[name], new[name], name, is_request=True)] == []


def test_the_released_game_master_is_played(author, provider, characters):
    save(author, characters / "examples/game-master")
    chat = author.conversation("game-master")
    headings = re.findall("^## (.*)", chat.preload()["context"], re.MULTILINE)
    assert headings == ["Memories", "Stats", "Story time", "Quests", "Todos", "NPCs", "Location"]
    found = json.loads(chat.call("goods", query="uses: caves\nshillings: <4", fields=["name"]))
    assert found["records"] == [{"name": "Manila rope, twenty fathoms"}]
    assert "gone by morning" in chat.call("gazetteer", query="Seal Kirk")
    assert "Dusk" in chat.call("advance_time", minutes=100)
    provider.script(calling(tool_call("roll_dice", query="d20+2")), "The jump succeeds.")
    assert chat.call("referee", input="The player jumps.") == "The jump succeeds."
    assert [roll["query"] for roll in chat.store("studio.random")["history"]] == ["d20+2"]


def test_the_released_vault_is_pushed_and_won_with_its_own_client(author, characters):
    def output_of(*command, typed=""):
        options = {"env": environment(url=author.url, key=author.key), "text": True, "timeout": PATIENCE}
        return subprocess.run(command, input=typed, stdout=subprocess.PIPE, check=True, **options).stdout

    game = characters / "examples/sunken-vault"
    output_of(STORYSTATE, "push", game)
    number = re.search(r"the number (\d+)", output_of(sys.executable, game / "play.py", typed="go north\nsearch\n"))[1]
    ending = output_of(sys.executable, game / "play.py", typed=f"go south\ngo east\ndial {number}\n")
    assert f"carry out {Chat(author.url, author.key, 'vault', game.name).stat('gold')} gold" in ending
