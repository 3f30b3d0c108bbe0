import json
import subprocess

import pytest

from storystate.projects import project_files
from storystate_workers.authoring.scaffold import add_agent
from storystate_workers.sandboxes.languages import languages
from tests.harness.clients import tool_call
from tests.harness.processes import PATIENCE, STORYSTATE, environment
from tests.harness.provider import MODEL, ScriptedProvider, calling


def agent(folder, *arguments, status=0, **settings):
    done = subprocess.run(
        [STORYSTATE, "agent", *arguments],
        cwd=folder,
        env=environment(**settings),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("language", languages().values(), ids=languages())
def test_both_starters_work_on_a_server(author, tmp_path, language):
    add_agent(tmp_path, "my.promises", language, composable=False)
    add_agent(tmp_path, "my.deck", language, composable=True)
    files = {path: content.decode() for path, content in project_files(tmp_path).items()}
    assert author.put("/characters/c", {"files": files}).json()["diagnostics"] == []

    chat = author.conversation("c")
    chat.call("note_promise", who="Mara", what="Mend the sail")
    assert chat.preload()["context"] == "## Promises\n1. Mara: Mend the sail"
    assert chat.script("release 2")["results"][0]["output"] == "Usage: release NUMBER"
    chat.command("release 1")
    assert chat.preload()["context"] == ""
    drawn = [chat.call("deck_rumours") for _ in range(3)]
    assert set(drawn[:2]) == set(files[".rumours.txt"].splitlines()) > {drawn[2]}


def test_an_author_can_make_try_break_and_check_an_agent_without_a_server(tmp_path):
    (tmp_path / "config.json").write_text('{"voice": "dry", "agents": ["studio.random"]}')
    agent(tmp_path, "new", "my.promises", "--language", "lua")
    config = json.loads((tmp_path / "config.json").read_text())
    assert config == {"voice": "dry", "agents": ["studio.random", "my.promises"]}

    shown = agent(tmp_path, "try", "--stores", "s.json", ".", "note_promise", '{"who": "Mara", "what": "Row"}')
    for words in ("Noted the promise that Mara made.", "1 promises are open", '+      "who": "Mara"'):
        assert words in shown
    assert "Mara is released." in agent(tmp_path, "try", "--stores", "s.json", ".", "@release", "1")

    source = tmp_path / "agents/promises.lua"
    source.write_text(text := source.read_text() + "= =")
    assert f"agents/promises.lua:{len(text.splitlines())}: error: " in agent(tmp_path, "check", status=1)
    assert "already has" in agent(tmp_path, "new", "my.promises", "--language", "lua", status=1)
    assert source.read_text() == text


def test_a_lone_file_can_be_tried_with_a_model_and_a_failure_shows_its_line(tmp_path):
    (tmp_path / "a.js").write_text("""/** @agent my.a
        @api studio.model
        @tool go */ export async function onToolCall(tool, args, store, studio) {
            throw new Error(await studio.callModel("How is the well?"));
        }""")
    with ScriptedProvider(lambda _: "wet") as provider:
        shown = agent(tmp_path, "try", "a.js", "go", status=1, model_url=provider.url, model=MODEL)
    assert "agents/a.js:4: Error: wet" in shown
    assert "agents/a.js:4: Error: dry" in agent(tmp_path, "try", "a.js", "go", "--model-reply", "dry", status=1)


def test_a_sub_agent_can_be_tried_with_the_tools_that_it_is_granted(tmp_path):
    clerk = {"id": "my.clerk", "implementation": "studio.sub-agent", "prompt": "Keep notes.", "tools": ["set_memory"]}
    (tmp_path / "config.json").write_text(json.dumps({"agents": ["studio.memory-store", clerk | {"model": "small"}]}))
    with ScriptedProvider() as provider:
        provider.script(calling(tool_call("set_memory", key="well", value="dry")), "Noted.")
        shown = agent(tmp_path, "try", ".", "clerk", '{"input": "The well is dry."}', model_url=provider.url)
    assert "Result\n  Noted." in shown
    assert '+    "well": "dry"' in shown


def test_turn_hooks_can_be_tried(tmp_path):
    (tmp_path / "a.js").write_text("""/** @agent my.a
        @rewrites true */
        export async function onMessage(text, store, studio) {
            store.heard = (await studio.messages.recent(5)).map((message) => `${message.role}: ${message.content}`);
            return text === "/help" ? { reply: "Ask me." } : text === "?" ? 5 : "Be brief.";
        }
        export async function onReply(text, store, studio) {
            return `${text.toUpperCase()} after ${(await studio.messages.recent(1))[0].content}`;
        }""")
    assert "Turn hooks: my.a (onMessage, onReply)" in agent(tmp_path, "check", "a.js")
    shown = agent(tmp_path, "try", "a.js", "onMessage", "A room", "--said", "Hello", "--said", "Evening")
    for words in ("notes for the model: Be brief.", '"assistant: Evening"', '"user: A room"'):
        assert words in shown
    assert "replies: Ask me." in agent(tmp_path, "try", "a.js", "onMessage", "/help")
    assert "onMessage must return text" in agent(tmp_path, "try", "a.js", "onMessage", "?", status=1)
    assert "rewrites it: SLEEP after Sleep" in agent(tmp_path, "try", "a.js", "on_reply", "Sleep", "--said", "Hello")
