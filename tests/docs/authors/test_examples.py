"""The examples in docs/authors/, run as they are written."""

import json
import re
import shutil
import textwrap
from pathlib import Path

import pytest

from tests.chat.frontend import ask, assistant, user
from tests.cli.test_scenarios import play
from tests.docs.reader import follow, pages_with_results
from tests.harness.clients import STATS, ok, tool_call
from tests.harness.pages import code_blocks
from tests.harness.processes import wait_until
from tests.harness.provider import calling
from tests.harness.runs import Run
from tests.summaries.telling import is_for_summary

AUTHORS = Path("docs/authors")
# These are followed in a browser, by tests/console/.
CONSOLE_PAGES = (AUTHORS / "console.md", AUTHORS / "playtest.md")
SHELL_PAGES = [
    # Each of that page's commands starts a process and a sandbox.
    pytest.param(page, marks=[pytest.mark.long] if page.name == "writing-agents.md" else [])
    for page in pages_with_results(AUTHORS)
    if page not in CONSOLE_PAGES
]
STORES_IN_ORDER = ("memory-store", "character-stats", "quest-log", "todo-list", "npc-tracker", "location", "random")


def blocks(page, language):
    return code_blocks(AUTHORS / f"{page}.md", language)


def json_blocks(page):
    return [json.loads(block) for block in blocks(page, "json")]


def chat_with(author, config, files=None, **conversation):
    """The character must save without so much as a warning."""
    assert ok(author.put("/characters/shown", {"config": config, "files": files or {}}))["diagnostics"] == []
    return author.conversation("shown", **conversation)


def prompt_of(chat, text):
    request = ok(chat.post("/prompt", {"messages": [user(text)]}, headers={"StoryState-History": "stored"}))["request"]
    return [message["content"] for message in request["messages"]]


@pytest.mark.parametrize("page", SHELL_PAGES, ids=str)
def test_the_shell_examples_give_the_results_shown(page, author, tmp_path):
    follow(page, author, tmp_path)


def test_the_config_greets_and_puts_its_note_last(author):
    chat = chat_with(author, *json_blocks("characters"), greeting=0, persona={"name": "Tam"})
    prompt = prompt_of(chat, "Hello.")
    assert ("Wipe your boots, Tam." in prompt, prompt[-2:]) == (True, ["Hello.", "Keep each reply short."])
    assert list(ok(chat.get("/state"))["stores"]) == [STATS]


def test_the_stores_are_real(author):
    stores = [shown for shown in json_blocks("agents") if "id" not in shown] + json_blocks("story-time")
    agents = [f"studio.{name}" for name in (*STORES_IN_ORDER, "event-tracker")]
    chat = author.chat(*agents)
    for agent, shown in zip(agents, stores, strict=True):
        assert chat.put(f"/stores/{agent}", {"store": shown}).json()["store"] == shown


def test_the_stat_rules_bind_the_model(author):
    chat = chat_with(author, {"agents": [shown for shown in json_blocks("agents") if "id" in shown]})
    chat.refusal("delta_stat", name="gold", delta=-1)
    chat.refusal("set_stat", name="luck", value=1)
    chat.call("set_stat", name="HP", value=99)
    assert chat.stat("HP") == 20


def test_every_built_in_is_listed_and_its_tools_are_named(author):
    listing, manual = (AUTHORS / "agents.md").read_text(), "".join(map(Path.read_text, AUTHORS.glob("*.md")))
    agents = ok(author.get("/agents"))["agents"]
    assert [agent["id"] for agent in agents if f"`{agent['id']}`" not in listing] == []
    tools = {tool["function"]["name"] for agent in agents if not agent["composable"] for tool in agent["tools"]}
    assert "roll_dice" in tools
    assert tools - set(re.findall(r"`(\w+)[(`]", manual)) == set()


def test_every_dice_query_in_the_table_rolls(author):
    table = (AUTHORS / "agents.md").read_text().split("| Query | Rolls |")[1].split("\n\n")[0]
    queries = re.findall(r"`(\d[^`]*|d\d+|２ｄ６)`", table.replace("\\|", "|"))
    chat = author.chat("studio.random")
    assert len(queries) > 15
    assert all(json.loads(chat.call("roll_dice", query=query))["rolls"] for query in queries)


def test_the_dates_and_durations_are_read_as_the_page_says(author):
    page, chat = (AUTHORS / "story-time.md").read_text(), author.chat("studio.event-tracker")
    rows = page.split("| Given to `set_date` | Result |\n|---|---|\n")[1].splitlines()[:4]
    timed, untimed, refused, labels = (re.findall(r"`(.+?)`", row) for row in rows)
    for dates, kind, at_nine in ((timed, "keyframe", False), (untimed, "keyframe", True), (labels, "label", False)):
        for date in dates:
            chat.call("set_date", date=date)
            move = chat.store("studio.event-tracker")["log"][-1]
            assert (move["kind"], move.get("date", "").endswith("T09:00")) == (kind, at_nine), date
    for date in refused:
        chat.refusal("set_date", date=date)
    for duration in re.findall(r"`(.+?)`", re.search(r"A duration is made of [^:]*:(.*?)`\.\s", page, re.DOTALL)[0]):
        chat.call("add_event", description="Ferry", duration=duration)


def test_the_macros_expand_as_shown(author):
    written, expanded = blocks("macros", "text")
    files = {"instructions.md": written, f"{STATS}.agent.json": '{"stats": {"gold": {"value": 50}}}'}
    chat = chat_with(author, {"name": "Odile", "agents": [STATS]}, files, persona={"name": "Tam"})
    first_line = prompt_of(chat, "Hello.")[0].splitlines()[0].strip()
    assert first_line in [expanded.strip().replace("wary", mood) for mood in ("wary", "amused", "bored")]


def test_a_long_story_is_summed_up_and_recalled_as_shown(author, provider):
    provider.fallback = lambda request: "A boat was sold." if is_for_summary(request) else "Go on."
    chat, day = chat_with(author, *json_blocks("long-stories")), {"time": "2025-03-09T18:00:00Z"}
    question, answer = user("Who bought the boat?"), assistant("A salt merchant called Oswin Pike.")
    chat.say(question | day | {"name": "Tom"}, answer | day | {"name": "Mara"})
    chat.say(*[user("Hm."), assistant("Well.")] * 10)
    (shown,) = blocks("long-stories", "text")
    assert shown.strip() in chat.preload(message="Who has the boat now?")["context"]
    wait_until(lambda: "A boat was sold." in chat.preload()["context"], "the first chapter")


def test_the_filter_finds_what_its_comment_says(author):
    cook, pilot = {"role": "cook"}, {"role": "pilot"}
    ships = [
        {"name": "red", "guns": 2, "colour": "dark red"},
        {"name": "crewed", "guns": 2, "crew": [cook, pilot]},
        {"name": "unarmed", "guns": 0, "colour": "red", "crew": [cook, pilot]},
        {"name": "short-handed", "guns": 2, "crew": [cook]},
    ]
    entry = {"id": "char.ships", "implementation": "studio.agent-db", "contextFile": ".ships.json"}
    found = author.chat(entry, files={".ships.json": ships}).call("ships", query=blocks("databases", "text")[0])
    assert [ship["name"] for ship in json.loads(found)["records"]] == ["red", "crewed"]


def test_the_referee_settles_a_blow(author, provider):
    chat = chat_with(author, *json_blocks("sub-agents"))
    provider.script(calling(tool_call("delta_stat", name="HP", delta=-3)), "The blow lands.")
    assert (chat.call("referee", input="Tam strikes."), chat.stat("HP")) == ("The blow lands.", -3)


def test_the_tab_has_a_tool_a_command_and_context(author):
    chat = chat_with(author, {"agents": ["tavern.tab"]}, {"agents/tab.js": blocks("writing-agents", "js")[0]})
    assert chat.call("charge", crowns=3) == "The tab stands at 3 crowns."
    assert chat.preload()["context"] == "The guest owes 3 crowns."
    assert chat.script("@settle")["toasts"][0]["text"] == "Paid 3 crowns."


def test_each_entry_of_a_composable_agent_reads_its_own_file(author):
    starters = next(each for each in ok(author.get("/languages"))["languages"] if each["suffix"] == ".js")["starters"]
    deck = starters["composable"].replace(starters["agent"], "inn.deck")
    files = {"agents/deck.js": deck, ".rumours.txt": "The bell rang.", ".menu.txt": "Eel pie"}
    chat = chat_with(author, *json_blocks("writing-agents"), files)
    assert (chat.call("rumours"), chat.call("daily_menu")) == ("The bell rang.", "Eel pie")


def test_the_candle_burns_answers_and_rewrites(author, provider):
    chat = chat_with(author, *json_blocks("turn-hooks"), {"agents/candle.js": blocks("turn-hooks", "js")[0]})
    chat.set_store("tavern.candle", {"turns": 9})
    provider.script("It is dark. (OOC: sorry)")
    stored = {"StoryState-History": "stored"}
    assert (ask(chat, "Hello.", headers=stored).text, chat.stat("candles")) == ("It is dark.", -1)
    assert "The candle gutters out." in json.dumps(provider.requests[0])
    assert ask(chat, "/candle", headers=stored).text == "It has burned for 10 turns."


def test_var_holds_what_the_example_put_there(author):
    assert Run(author.chat(), *blocks("runs", "lua")).result == {"party": [{"name": "Ines", "hp": 12}]}


def test_the_diary_is_written(author):
    chat = author.chat()
    assert Run(chat, *blocks("files", "lua")).result == {}
    assert chat.get("/files/run/diary/day-1.txt").text == "Rain.\nMore rain.\n"


@pytest.mark.long
def test_the_expectation_that_compares_holds_only_once_gold_is_spent(tmp_path):
    """tests/cli/test_scenarios.py plays the page's other example."""
    folder = shutil.copytree("examples/innkeeper", tmp_path / "odile", ignore=shutil.ignore_patterns("tests"))
    (folder / "tests").mkdir()
    expectation = textwrap.indent(blocks("scenarios", "yaml")[1], " " * 6)
    for name, gold in (("spent", 49), ("kept", 50)):
        scenario = f"steps:\n  - command: stats set gold {gold}\n    expect:\n{expectation}"
        (folder / f"tests/{name}.yaml").write_text(scenario)
    shown = play(status=1, cwd=folder)
    assert "PASS tests/spent.yaml" in shown
    assert "FAIL tests/kept.yaml" in shown
