"""Damaged commands, tool arguments and host calls, through HTTP. A refusal is fine, and a crash is not."""

from pathlib import Path

import pytest

from storystate.projects import read_project
from tests.custom.sources import agent_file
from tests.fuzz.mutations import AWKWARD, SCALE, dice, mutated
from tests.harness.clients import ok, tool_call

CRASH = "The operator's log has the cause"
COMMANDS = [
    *("memory set name Mara", 'memory get "old friend"', "memory delete name", "stats set Max HP 20 rested"),
    *("stats delta gold -1.5", "event storm from the north 1 hour 35 minutes", "events", "remove-event storm", "date"),
    *("add-offset 90m", "quests", "todos", "npcs", "location", "roll 2d6+3|100>5<30", "search /bo.t/"),
]
VALUES = [*AWKWARD, "", "x" * 300, "Mara", "35m", "9999-12-31 23:59", "0001-01-01", "price: >1", "price > `1`"]
VALUES += [None, True, 0, -1, 1, 0.5, 240, 10**9, 10**40, 1e-40, [], ["name"], [[]], {}, {"a": None}]


@pytest.fixture
def chat(author, provider):
    provider.fallback = lambda _: "A ruling."
    ok(author.put("/characters/gm", {"files": read_project(Path("examples/game-master"))}))
    chat = author.conversation("gm")
    chat.say("Mara sold the boat.")
    return chat


def assert_whole(chat):
    """Whatever was accepted must leave stores that can be shown, and saved again as they are."""
    assert not [block for block in chat.preload()["blocks"] if "error" in block]
    for store in ok(chat.get("/stores"))["stores"]:
        path = f"/stores/{store['agent']}"
        ok(chat.put(path, content=chat.get(path).content))


def test_commands(chat):
    for line in mutated(dice(), COMMANDS, 250):
        assert CRASH not in str(chat.script(line)["results"]), line
    assert_whole(chat)


def test_tool_arguments(chat):
    source, tools = dice(), [tool["function"] for tool in chat.preload()["tools"]]

    def any_call():
        tool = source.choice(tools)
        required = tool["parameters"].get("required", ())
        names = [name for name in tool["parameters"]["properties"] if name in required or source.random() < 0.4]
        return tool_call(tool["name"], **{name: source.choice(VALUES) for name in names})

    for _ in range(8 * SCALE):
        calls = [any_call() for _ in range(100)]
        for call, message in zip(calls, chat.calls(*calls)["messages"], strict=True):
            assert CRASH not in message["content"], call
        assert_whole(chat)


def test_host_calls(author, provider):
    provider.fallback = lambda _: "A ruling."
    code = Path(__file__).with_name("caller.js").read_text()
    chat = author.chat(
        "test.caller", files=agent_file("javascript", "test.caller", "@tool go\n@api studio.model", code)
    )
    source, values = dice(), [*VALUES, "a.txt", "a.txt", "**", [{"role": "user", "content": "hi"}]]
    files = ["write", "append", "str_replace", "delete", "read", "read_numbered", "glob", "exists"]
    names = ["log", "toast", "callModel", "context.readFile", *(f"files.{name}" for name in files)]
    for _ in range(10 * SCALE):
        calls = [[source.choice(names), source.choices(values, k=source.randint(0, 3))] for _ in range(60)]
        assert chat.call("go", calls=calls) == "60 calls", calls
