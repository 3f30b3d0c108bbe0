"""Requests that are large enough to be staged, journalled in parts and sent as parcels."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.clients import MEMORY, STATS, Operator, ok, problem
from tests.harness.processes import Deployment, wait_until
from tests.harness.stored import full, stored_bytes

STAGED, PARCELS = "ss:t:*:staged:*", "ss:in-transit:*"


def memories(count, text):
    return {f"fact {number}": f"{text} {number} ".ljust(400, ".") for number in range(count)}


def said(count):
    return [{"role": "user", "content": f"{number} ".ljust(400, ".")} for number in range(count)]


def test_a_large_store_is_rewound_forked_and_discarded_whole(deployment, author):
    chat, first, second = author.chat(MEMORY), memories(3000, "first"), memories(2500, "second")
    assert chat.at("one").set_store(MEMORY, {"memories": first})["store"]["memories"] == first
    size = stored_bytes(deployment, author)
    chat.at("two").set_store(MEMORY, {"memories": second})
    fork = chat.fork()
    assert list(fork.memories().items()) == list(second.items())
    earlier = chat.fork(turn="one")
    assert earlier.memories() == first
    fork.move_head("one")
    assert list(fork.memories().items()) == list(first.items())
    for each in (fork, earlier):
        ok(each.delete(""))
    ok(chat.delete("/turns/two"))
    assert (chat.memories(), stored_bytes(deployment, author)) == (first, size)


def test_a_story_goes_on_after_its_one_very_long_message_is_cut_short(author):
    chat = author.chat(MEMORY)
    chat.call("set_memory", key="mood", value="calm")
    (long,) = chat.say("long " * 1_800_000)
    ok(chat.patch(f"/messages/{long}", {"content": "Short."}))
    chat.at("next").say("And then.")
    assert (chat.texts(), chat.memories()) == (["Short.", "And then."], {"mood": "calm"})


def test_a_large_write_past_the_quota_changes_nothing(operator):
    chat = operator.tenant(stored_bytes=500_000).chat(MEMORY)
    assert "stored_bytes" in problem(chat.post("/messages", {"messages": said(3000)}), 413)
    assert chat.texts() == []


def test_a_long_history_is_answered_as_it_stands_on_each_branch(author):
    """A worker keeps its text, and follows it from one commit to another."""
    chat = author.chat(STATS)

    def reasons(at):
        return [change["reason"] for change in at.store(STATS)["history"]]

    chat.at("long").script("stats delta gold 1 wages\n" * 100)
    wages = reasons(chat)
    assert wages == ["wages"] * 100
    for swipe in ("toll", "bribe"):
        chat.at(swipe, "long").command(f"stats delta gold -1 {swipe}")
        assert reasons(chat) == [*wages, swipe]
    assert reasons(chat.at("long")) == wages
    patched = ok(chat.patch(f"/stores/{STATS}", [{"op": "replace", "path": "/stats/gold/value", "value": 7}]))
    assert patched == chat.read(STATS) == chat.fork().read(STATS)
    assert reasons(chat) == [*wages, "bribe", "edited by hand"]
    ok(chat.patch(f"/stores/{STATS}", [{"op": "replace", "path": "/history/3/reason", "value": "a gift"}]))
    assert reasons(chat)[2:5] == ["wages", "a gift", "wages"]
    ok(chat.delete("/turns/bribe"))
    assert reasons(chat) == wages


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("large")) as running:
        yield running


@pytest.mark.long
@pytest.mark.parametrize("victim", ["worker", "redis"])
def test_a_kill_during_a_large_write_shows_none_of_it_and_a_retry_applies_it_once(own, victim):
    chat, messages = Operator(own.url).tenant().chat(MEMORY), said(10_000)
    chat.say("Before.")
    worker = own.workers[0]

    def post():
        return chat.post("/messages", content=json.dumps({"messages": messages}), headers={"Idempotency-Key": "once"})

    with ThreadPoolExecutor(1) as threads:
        first = threads.submit(post)
        wait_until(lambda: own.redis.keys(STAGED), "the write to be staged")
        worker.send(signal.SIGSTOP)
        left = set(own.redis.keys(STAGED))
        process = worker if victim == "worker" else own.redis_server
        process.kill()
        process.start()
        assert chat.texts() == ["Before."]
        worker.send(signal.SIGCONT)
        assert first.result().status_code in (200, 503)
    own.wait_until_ready()
    ids = ok(post())["ids"]
    assert ok(post())["ids"] == ids
    wait_until(lambda: not left.intersection(own.redis.keys(STAGED)), "the copies to go")

    own.redis_server.kill()
    own.redis_server.start()
    own.wait_until_ready()
    assert chat.texts() == ["Before.", *(message["content"] for message in messages)]
    assert own.redis.keys(STAGED) + own.redis.keys(PARCELS) == []


@pytest.mark.long
def test_a_redis_without_room_for_a_copy_still_takes_a_write_that_shrinks_the_data(own):
    chat = Operator(own.url).tenant().chat({"id": MEMORY, "scope": "user"}, user="ann")
    chat.set_store(MEMORY, {"memories": memories(20_000, "old")})
    wait_until(lambda: not own.redis.keys(PARCELS), "the parcels to go")
    with full(own.redis, own.redis.info("memory")["used_memory"] + 6_000_000):
        chat.set_store(MEMORY, {})
    assert chat.memories() == {}
