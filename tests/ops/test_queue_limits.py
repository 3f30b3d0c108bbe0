import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from storystate.storage.keys import sandbox_line
from tests.harness.clients import MEMORY, ok, problem
from tests.harness.processes import wait_until
from tests.harness.provider import After
from tests.harness.stored import full


@pytest.fixture
def asking(operator, provider):
    """Has each conversation call `ask`, and holds the model's answers until the block ends."""

    @contextmanager
    def hold(*chats):
        answer = threading.Event()
        provider.fallback = lambda _: After(answer, "Yes.")
        with ThreadPoolExecutor(len(chats)) as threads:
            calls = [threads.submit(chat.call, "ask") for chat in chats]
            try:
                wait_until(lambda: queue(operator)["jobs"] == len(chats) and provider.open_requests, "a full queue")
                yield
            finally:
                answer.set()
        assert [call.result() for call in calls] == ["Yes."] * len(chats)

    return hold


def queue(operator):
    return ok(operator.get("/ops/summary", limit=1))["queue"]


def test_a_tenant_with_too_many_waiting_is_refused_alone(replicas, operator, author, oracle, asking):
    chat, neighbour = author.conversation(oracle), operator.tenant().chat(MEMORY)
    operator.limit(author, queued_jobs=3)
    with asking(chat, chat, chat):
        refused = chat.via(replicas.urls[1]).post("/preload", headers={"Idempotency-Key": "k"})
        assert "queued_jobs" in problem(refused, 429)
        assert refused.headers["retry-after"]
        neighbour.call("set_memory", key="a", value="1")
    ok(chat.post("/preload", headers={"Idempotency-Key": "k"}))


def test_a_full_queue_sheds_load_and_recovers(operator, author, oracle, asking):
    chat, neighbour = author.conversation(oracle), operator.tenant().chat(MEMORY)
    with asking(*[chat] * 8):
        refused = neighbour.post("/commands", {"script": "memory set a 1"})
        assert "more work waiting" in problem(refused, 503)
        assert (refused.json()["outcome"], refused.headers["retry-after"]) == ("not_applied", "1")
        assert queue(operator)["oldest_seconds"] > 0
    assert neighbour.memories() == {}


def test_deleting_works_when_both_queues_are_full(operator, author, oracle, asking):
    chat, other = author.conversation(oracle), author.chat(MEMORY, files={"notes.txt": "x"})
    other.at("t1").say("Hello.")
    operator.limit(author, queued_jobs=8)
    with asking(*[chat] * 8):
        problem(other.post("/preload"), 429)
        ok(other.delete("/turns/t1"))
        ok(author.delete(f"/characters/{other.character}/files/notes.txt"))
        ok(other.delete())


def test_a_full_redis_refuses_writes_and_lets_conversations_be_deleted(replicas, author):
    chat = author.chat(MEMORY)
    with full(replicas.redis):
        assert "refusing writes" in problem(chat.post("/commands", {"script": "memory set a 1"}), 503)
        ok(chat.delete())
        problem(chat.get(), 404)
        ok(author.delete(f"/characters/{chat.character}"))


def test_a_tenant_at_its_concurrent_jobs_leaves_the_other_worker_free(operator, author, oracle, provider, asking):
    chats, neighbour = [author.conversation(oracle) for _ in range(3)], operator.tenant().chat(MEMORY)
    operator.limit(author, concurrent_jobs=1)
    with asking(*chats):
        neighbour.call("set_memory", key="a", value="1")
        assert len(provider.requests) == 1


def test_workers_share_a_tenants_sandboxes(replicas, operator, author, oracle, provider, asking):
    chats = [author.conversation(oracle) for _ in range(2)]
    operator.limit(author, concurrent_sandboxes=1)
    with asking(*chats):
        wait_until(lambda: replicas.redis.zcard(sandbox_line(author.tenant)) == 2, "the other worker to wait its turn")
        assert len(provider.requests) == 1
