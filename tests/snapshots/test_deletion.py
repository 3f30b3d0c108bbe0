import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from storystate.storage import deletion
from storystate.storage.keys import ERASED, Namespace
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.state.branching import fork
from storystate.storage.state.conversation import Conversation
from storystate.storage.state.record import ConversationRecord
from tests.chat.frontend import ask
from tests.harness.clients import MEMORY, STATS, Api, ok, problem, tool_call
from tests.harness.inside import as_tenant, until
from tests.harness.processes import frozen, wait_until
from tests.harness.provider import After
from tests.harness.snapshots import folder_of, lasting_data, save, traces, wipe_and_restore
from tests.harness.stored import namespace_of, stored_bytes

AGENTS = ({"id": MEMORY, "scope": "user"}, {"id": STATS, "debug": True})


def play(chat, word):
    """Leaves the word in every place that a conversation has."""
    chat.at(f"{word}-turn").say(f"{word} message")
    chat.calls(tool_call("set_stat", name=word, value=1), headers={"Idempotency-Key": word})
    ok(chat.put(f"/files/run/{word}.txt", content=word))
    return chat


def test_deleting_a_conversation_a_character_and_a_tenant_leaves_nothing(deployment, operator, author):
    character = author.character(*AGENTS, files={"notes.md": "heron"}, name="heron")
    kept = play(author.conversation(character, user="heron-user"), "heron")
    kept.call("set_memory", key="heron", value="heron")
    author.new_key("player", user="bob", conversation="later")
    save(deployment)
    before = lasting_data(deployment.redis)

    chat = play(author.conversation(character, "otter", user="heron-user"), "otter")
    assert len(traces(deployment, "otter")) > 8
    ok(chat.delete())
    assert traces(deployment, "otter") == []
    assert lasting_data(deployment.redis) == before

    assert stored_bytes(deployment, author) > 0
    ok(author.delete(f"/characters/{character}"))
    assert traces(deployment, "heron") == []
    assert stored_bytes(deployment, author) == 0

    play(author.chat(*AGENTS, user="ann"), "stoat")
    save(deployment)
    ok(operator.delete(f"/tenants/{author.tenant}"))
    assert traces(deployment, "stoat") == traces(deployment, author.tenant) == []
    assert lasting_data(deployment.redis) == {}
    assert {path.name for path in folder_of(deployment).iterdir()} == {"locks", "origin.json"}


def test_a_conversation_made_again_under_its_id_keeps_nothing_of_the_first(deployment, author):
    first = play(author.conversation(author.character(*AGENTS), "same"), "otter")
    save(deployment)
    ok(first.delete())
    author.conversation(first.character, "same").say("anew")
    assert traces(deployment, "otter") == []
    wipe_and_restore(deployment)
    assert first.texts() == ["anew"]


def test_erasing_a_user_leaves_nothing_of_them_and_all_of_everyone_else(deployment, operator, author, provider):
    characters = [author.character(*AGENTS) for _ in range(2)]
    neighbour = play(author.conversation(characters[0], user="u2"), "heron")
    stranger = operator.tenant()
    namesake = play(stranger.chat(*AGENTS, user="u1"), "stoat")
    namesake_key = stranger.new_key("player", user="u1")
    save(deployment)
    before = lasting_data(deployment.redis)

    chats = [play(author.conversation(each, f"otter-{n}", user="u1"), "otter") for n, each in enumerate(characters)]
    chats[0].call("set_memory", key="otter", value="otter")
    chats[0].fork()
    ok(chats[0].post("/runs", {"source": "log('otter')"}))
    provider.script("An otter.")
    ask(chats[1], "otter?", headers={"Idempotency-Key": "reply"})
    keys = [author.new_key("player", user="u1"), author.new_key("player", conversation=chats[1].id)]
    assert len(traces(deployment, "otter")) > 20

    ok(author.delete("/users/u1"))

    assert traces(deployment, "otter") == []
    assert lasting_data(deployment.redis) == before
    assert deployment.redis.exists(*namespace_of(deployment, author).user("u1").counters()) == 0
    for key in keys:
        problem(Api(author.url, key).get("/whoami"), 401)
    problem(author.get("/users/u1"), 404)
    problem(author.delete("/users/u1"), 404)
    assert (neighbour.stat("heron"), namesake.via(key=namesake_key).texts()) == (1, ["stoat message"])


def test_a_fork_made_during_an_erasure_is_erased_too(deployment, author, monkeypatch):
    chat, delete, forks = play(author.chat(*AGENTS, user="ann"), "otter"), deletion.delete_conversation, []

    async def fork_first(*arguments):
        monkeypatch.undo()
        forks.append(chat.fork())
        await delete(*arguments)

    monkeypatch.setattr(deletion, "delete_conversation", fork_first)
    as_tenant(deployment, author, lambda database, by: deletion.erase_user(database, Namespace(by.namespace), "ann"))
    assert [each.get().status_code for each in forks] == [404]
    assert traces(deployment, "otter") == []


def test_a_fork_that_was_read_before_an_erasure_cannot_commit_after_it(deployment, author):
    chat = play(author.chat(*AGENTS, user="ann"), "otter")

    async def fork_slowly(database, caller):
        source, transaction = await Conversation.open(database, caller, chat.id), Transaction()
        await source.visit()
        record = ConversationRecord(id="copy", character=chat.character, user="ann")
        copy = await Conversation.create(database, caller, record, source.character_version)
        await fork(source, copy, transaction, history=True)
        await copy.save(transaction)
        ok(author.delete("/users/ann"))
        await transaction.commit(database)

    with pytest.raises(Stale):
        as_tenant(deployment, author, fork_slowly)


def test_erasing_a_user_withdraws_their_waiting_jobs(deployment, author):
    chat, message = author.chat(MEMORY, user="ann"), {"messages": [{"role": "user", "content": "otter"}]}
    with ThreadPoolExecutor() as threads, frozen(deployment):
        waiting = threads.submit(chat.post, "/messages", message, headers={"Idempotency-Key": "k"})
        wait_until(lambda: deployment.redis.zcard("ss:q:jobs"), "the job")
        ok(author.delete("/users/ann"))
        assert traces(deployment, "otter") == []
        assert "erased" in problem(waiting.result(), 404)
    deployment.wait_until_ready()


def test_a_job_that_begins_during_an_erasure_is_withdrawn_too(deployment, author, namespace, monkeypatch):
    chat, delete, waiting = author.chat(MEMORY, user="ann"), deletion.delete_conversation, []

    async def send_first(*arguments):
        waiting.append(threads.submit(chat.post, "/messages", {"messages": [{"role": "user", "content": "otter"}]}))
        await until(lambda: deployment.redis.zcard("ss:q:jobs"))
        await delete(*arguments)

    monkeypatch.setattr(deletion, "delete_conversation", send_first)
    with ThreadPoolExecutor() as threads, frozen(deployment):
        as_tenant(deployment, author, lambda database, _: deletion.erase_user(database, namespace, "ann"))
        assert deployment.redis.zcard("ss:q:jobs") == 0
    assert "erased" in problem(waiting[0].result(), 404)
    deployment.wait_until_ready()


@pytest.mark.parametrize("held", ["a token", "limits"])
def test_erasing_a_user_without_stories_still_has_the_append_only_file_rewritten(deployment, author, held):
    if held == "a token":
        author.token("ann")
    else:
        ok(author.patch("/users/ann", {"limits": {"conversations": 1}}))
    assert not deployment.redis.exists(ERASED)
    ok(author.delete("/users/ann"))
    assert deployment.redis.hexists(ERASED, "since")


def test_deleting_a_tenant_leaves_no_reply_of_a_job_that_was_running(deployment, operator, author, provider):
    answer = threading.Event()
    provider.attach(operator, author).script(After(answer, "An otter."))
    chat = author.chat({"id": "my.sage", "implementation": "studio.sub-agent", "prompt": "Advise.", "description": "."})
    calls = {"tool_calls": [tool_call("sage", input="Well?")]}
    with ThreadPoolExecutor() as threads:
        running = threads.submit(chat.post, "/tool-calls", calls, headers={"Idempotency-Key": "k"})
        wait_until(lambda: provider.open_requests, "the call to begin")
        ok(operator.delete(f"/tenants/{author.tenant}"))
        answer.set()
        assert "deleted" in problem(running.result(), 404)
    assert traces(deployment, "otter") == []
