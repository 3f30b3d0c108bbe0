from concurrent.futures import ThreadPoolExecutor
from itertools import product, takewhile

import pytest

from storystate.storage import keys
from storystate.storage.queue.kept_answers import AT_ONCE
from tests.harness.clients import MEMORY, Operator, ok, problem, unique
from tests.harness.processes import Deployment, frozen, wait_until
from tests.harness.stored import root_of


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("full")) as running:
        yield running


@pytest.fixture
def chat(own):
    yield Operator(own.url).tenant().chat(MEMORY)
    own.redis.config_set("maxmemory", 0)


def kept(deployment):
    return {key for key in deployment.redis.scan_iter("*:reply:*") if deployment.redis.hget(key, "fingerprint")}


def test_a_write_that_was_queued_before_redis_filled_is_refused_and_frees_its_lane(own, chat):
    with ThreadPoolExecutor() as threads, frozen(own):
        writing = threads.submit(chat.post, "/commands", {"script": "memory set a 1"})
        wait_until(lambda: own.redis.zcard("ss:q:jobs"), "the job")
        own.redis.config_set("maxmemory", 1)
    assert "refusing writes" in problem(writing.result(), 503)
    ok(chat.delete())


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "again"}])
def test_a_full_redis_answers_a_repeated_deletion_and_keeps_nothing_of_it(own, chat, headers):
    own.redis.config_set("maxmemory", 1)
    ok(chat.delete())
    before = set(own.redis.scan_iter("*:reply:*"))
    problem(chat.delete(headers=headers), 404)
    assert set(own.redis.scan_iter("*:reply:*")) <= before


def test_deletions_that_change_nothing_cannot_keep_replies_past_the_allowance(own):
    chat = Operator(own.url).tenant(kept_reply_bytes_per_day=10).chat(MEMORY)
    before = kept(own)
    for _ in range(5):
        problem(chat.delete("/messages/missing", headers={"Idempotency-Key": unique("key")}), 404)
    assert len(kept(own) - before) == 1
    for _ in range(2):
        ok(chat.delete(headers={"Idempotency-Key": "the real one"}))


def test_waiting_jobs_are_bounded_by_their_size_but_one_alone_and_a_deletion_get_in(own):
    operator = Operator(own.url)
    author = operator.tenant(queued_bytes=10_000)
    chat, doomed, body = author.chat(), author.chat(), {"messages": [{"role": "user", "content": "x" * 20_000}]}
    with ThreadPoolExecutor() as threads, frozen(own):
        first = threads.submit(chat.post, "/messages", body)
        wait_until(lambda: operator.usage_of(author)["queued_bytes"] > 20_000, "the job")
        assert "limit queued_bytes" in problem(chat.post("/messages", body), 429)
        deleting = threads.submit(doomed.delete)
        wait_until(lambda: own.redis.zcard("ss:q:jobs") == 2, "the deletion")
    ok(first.result()), ok(deleting.result())
    assert operator.usage_of(author)["queued_bytes"] == 0
    ok(chat.post("/messages", body))


def test_no_script_of_a_deletion_removes_many_kept_answers(own):
    author = Operator(own.url).tenant()
    chats = [author.chat(MEMORY) for _ in range(2)]
    roots = [root_of(own, author, chat) for chat in chats]
    count = 3 * AT_ONCE + 1
    with own.redis.pipeline(transaction=False) as pipeline:
        for root, number in product(roots, range(count)):
            pipeline.hset(key := keys.kept_answer(root, f"old{number}"), "reply", "{}")
            pipeline.zadd(keys.kept_answers(root), {key: 2**50 + number})
        pipeline.execute()

    with own.redis.monitor() as monitor:
        ok(chats[0].delete())
        ok(author.delete(f"/characters/{chats[1].character}"))
        own.redis.echo("done")
        removed = [0]
        for each in takewhile(lambda each: each["command"] != "ECHO done", monitor.listen()):
            if each["client_type"] != "lua":
                removed.append(0)
            elif each["command"].startswith("UNLINK"):
                removed[-1] += each["command"].count(":reply:old")
    assert (max(removed), sum(removed)) == (AT_ONCE, 2 * count)
    assert own.redis.keys("*:reply:old*") == []
