import ast
from pathlib import Path

import storystate_workers
from storystate.storage.state.conversation import Conversation
from storystate_workers.engine.agent import Context
from storystate_workers.engine.scene import Scene
from storystate_workers.work import load_character
from tests.custom.sources import agent_file
from tests.harness.clients import STATS
from tests.harness.inside import as_worker

WORKERS = Path(storystate_workers.__file__).parent


def test_no_agent_reaches_past_its_capabilities():
    reaching = [
        f"{file.relative_to(WORKERS)}: {ast.unparse(node)}"
        for folder in ("agents", "custom")
        for file in (WORKERS / folder).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in ("scene", "services")
    ]
    # `CustomAgent._marks`, which chooses where a load hook's first run is noted.
    assert reaching == ["custom/agent.py: context.scene"]


def test_a_program_from_before_capabilities_still_gets_what_it_asks_for(deployment, author):
    from storystate_workers.agents.history_search.searching import search_branch
    from storystate_workers.lookup.patterns import filter_jmespath, find_regex

    from storystate_workers.files.calls import FileCalls

    chat = author.chat(STATS, "t.a", files=agent_file("lua", "t.a", "", "function seven() return 7 end"))
    chat.say("The key is under the mat.")

    async def work(services, caller):
        conversation = await Conversation.open(services.database, caller, chat.id)
        await conversation.visit()
        character = await load_character(services, caller, chat.character, conversation.character_version)
        scene, custom = Scene(services, conversation, character, None), character.agents[1]
        context = Context(custom, await scene.store_of("t.a"), "model", scene)
        assert (await context.scene.call_tool("set_stat", '{"name": "HP", "value": 3}')).ok
        found = await search_branch(context.services, context.scene.conversation, "key", 5, is_regex=False)
        assert found.total == 1
        assert [match.index for match in await find_regex(services, caller, "b+", ["a", "b"], 1)] == [1]
        assert await filter_jmespath(services, caller, "n > `1`", b'[{"n": 1}, {"n": 2}]') == [1]
        await FileCalls(context.scene, "t.a").answer("write", b'["notes.txt", "Hello."]')
        assert await context.files.read("notes.txt") == b"Hello."
        assert "seven" in await custom._program.functions(services, caller)
        assert (await custom._program.invoke(services, caller, "seven")).value == b"7"

    as_worker(deployment, author, work)
