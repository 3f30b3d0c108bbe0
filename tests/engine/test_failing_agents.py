"""A bug in one built-in costs the request that agent, and nothing else."""

import pytest

from storystate.storage.state.conversation import Conversation
from storystate.storage.state.shelves import SEPARATOR
from storystate_workers.engine.agent import Agent
from storystate_workers.engine.character import Character
from storystate_workers.engine.preload import preload
from storystate_workers.engine.scene import Scene
from storystate_workers.work import load_character
from tests.chat.frontend import ask
from tests.harness.clients import MEMORY, STATS, ok, problem
from tests.harness.inside import as_worker

TRACKER = "studio.event-tracker"


@pytest.fixture
def damaged(deployment, author, namespace):
    """The event tracker's cells hold what it never wrote. They are the user's, of which a worker remembers none."""
    chat = author.chat({"id": TRACKER, "scope": "user"}, STATS, user="mara")
    chat.call("advance_time", minutes=5)
    chat.command("stats set HP 7")
    shelf = namespace.shared(chat.character, "mara").values
    for field, stored in deployment.redis.hgetall(shelf).items():
        if field.startswith(TRACKER.encode()) and SEPARATOR.encode() in field:
            deployment.redis.hset(shelf, field, stored.split()[0] + b" true")
    return chat


def test_a_preload_names_the_agent_that_failed_and_loads_the_others(deployment, damaged):
    logged = deployment.workers[0].output().count(f"The agent {TRACKER} failed")
    failed, loaded = damaged.preload()["blocks"]
    assert (failed["agent"], failed["text"], loaded.get("error")) == (TRACKER, "", None)
    assert "operator's log" in failed["error"]
    assert "HP: 7" in loaded["text"]
    assert "ValidationError" in deployment.workers[0].output().split(f"The agent {TRACKER} failed")[logged + 1]


def test_a_reply_goes_on_without_it(damaged, provider):
    provider.script("Good evening.")
    assert ask(damaged, "Hello.").text == "Good evening."
    assert "HP: 7" in str(provider.requests[0]["messages"])


def test_the_list_of_stores_has_the_others_and_says_which_is_missing(damaged):
    listed = ok(damaged.get("/stores"))
    assert ([view["agent"] for view in listed["stores"]], list(listed["errors"])) == ([STATS], [TRACKER])


def test_an_export_of_the_stores_is_refused_rather_than_given_without_it(damaged):
    assert TRACKER in problem(damaged.get("/export"), 500)


@pytest.mark.parametrize("step", ["prepare", "load"])
def test_what_it_wrote_before_it_failed_is_taken_back(deployment, author, step):
    chat = author.chat(MEMORY)

    async def write_and_fail(self, context, *_):
        await context.store.memories.put("half", "done")
        context.toast("Half done.")
        raise KeyError("a bug")

    async def work(services, caller):
        conversation = await Conversation.open(services.database, caller, chat.id)
        await conversation.visit()
        saved = await load_character(services, caller, chat.character, conversation.character_version)
        buggy = type("Buggy", (Agent,), {step: write_and_fail})(saved.entry(MEMORY), saved.files)
        character = Character(saved.files, saved.config, [buggy], saved.store_types)
        scene = await Scene.open(services, conversation, character)
        (block,) = (await preload(scene, None)).blocks
        return bool(block.error), conversation.state.changes(), scene.toasts

    assert as_worker(deployment, author, work) == (True, {}, [])
