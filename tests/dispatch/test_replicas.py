"""Two API replicas and two workers, with parts of them stopped or killed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from storystate.storage import keys
from tests.harness.clients import MEMORY, RANDOM, STATS, Api, Operator, ok, problem, tool_call
from tests.harness.processes import Deployment, frozen, wait_until

pytestmark = pytest.mark.long

ADD_ONE = {"tool_calls": [tool_call("delta_stat", name="n", delta=1)]}


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("replicas"), apis=2, workers=2) as running:
        yield running


@pytest.fixture
def chat(replicas):
    wait_until(lambda: replicas.redis.zcard(keys.WORKERS) >= 2, "both workers")
    replicas.wait_until_ready()
    return Operator(replicas.url).tenant().chat(STATS, RANDOM)


@pytest.fixture
def threads():
    with ThreadPoolExecutor(40) as pool:
        yield pool


@contextmanager
def without_subscriptions(replicas):
    replicas.redis.execute_command("ACL", "SETUSER", "default", "-subscribe")
    try:
        replicas.redis.client_kill_filter(_type="pubsub")
        yield
    finally:
        replicas.redis.execute_command("ACL", "SETUSER", "default", "+subscribe")


def wait_for_jobs(replicas, count):
    wait_until(lambda: replicas.redis.zcard(keys.JOBS) == count, f"{count} jobs")


def totals(chat):
    return [change["value"] for change in chat.store(STATS)["history"]]


def test_concurrent_calls_through_two_replicas_all_count_once(replicas, chat, threads):
    answers = threads.map(lambda url: chat.via(url).call("delta_stat", name="n", delta=1), replicas.urls * 20)
    assert sorted(int(answer.split()[3]) for answer in answers) == list(range(1, 41))
    assert (chat.stat("n"), totals(chat)) == (40, list(range(1, 41)))


def test_writes_apply_in_the_order_in_which_they_arrived(replicas, chat, threads):
    with frozen(replicas):
        sent = []
        for number in range(1, 11):
            sent.append(threads.submit(chat.via(replicas.urls[number % 2]).call, "set_stat", name="n", value=number))
            wait_for_jobs(replicas, number)
    assert all(call.result() for call in sent)
    assert totals(chat) == list(range(1, 11))


def test_a_repeat_during_the_first_request_shares_its_answer(replicas, chat, threads):
    body = {"tool_calls": [*ADD_ONE["tool_calls"], tool_call("roll_dice", query="10d1000000")]}
    key = {"Idempotency-Key": "k"}
    with frozen(replicas):
        sent = [threads.submit(chat.via(url).post, "/tool-calls", body, headers=key) for url in replicas.urls * 2]
        wait_for_jobs(replicas, 1)
        job = keys.JOB_PREFIX + replicas.redis.zrange(keys.JOBS, 0, 0)[0].decode()
        wait_until(lambda: replicas.redis.hget(job, "waiters").count(b"ss:") == 4, "every repeat to join")
        problem(chat.post("/tool-calls", ADD_ONE, headers=key), 422)
    assert len({str(ok(call.result())) for call in sent}) == 1
    assert chat.stat("n") == 1


def test_a_job_whose_worker_is_killed_is_done_once_by_another(replicas, chat, threads):
    doomed, survivor = replicas.workers
    with frozen(replicas, survivor):
        # A stopped worker could still be handed the job by the claim that it had already sent.
        wait_until(lambda: replicas.redis.info("clients")["blocked_clients"] <= 1, "the survivor's claim to lapse")
        script = {"script": "stats delta n 1\n" * 5000}
        first = threads.submit(chat.post, "/commands", script)
        wait_for_jobs(replicas, 1)
        job = keys.JOB_PREFIX + replicas.redis.zrange(keys.JOBS, 0, 0)[0].decode()
        wait_until(lambda: replicas.redis.hget(job, "attempts"), "the job to be claimed")
        doomed.kill()
        assert replicas.redis.exists(job)
        second = threads.submit(chat.post, "/tool-calls", ADD_ONE)
        wait_for_jobs(replicas, 2)
    doomed.start()
    ok(first.result())
    assert ok(second.result())["messages"][0]["content"] == "n is now 5001 (was 5000)."


def test_a_failed_job_does_not_block_the_next(replicas, chat, threads):
    with frozen(replicas):
        failing = threads.submit(chat.post, "/tool-calls", ADD_ONE | {"turn": "t1", "parent": "nowhere"})
        wait_for_jobs(replicas, 1)
        following = threads.submit(chat.post, "/tool-calls", ADD_ONE)
        wait_for_jobs(replicas, 2)
    problem(failing.result(), 404)
    ok(following.result())
    assert totals(chat) == [1]


def test_a_job_past_its_deadline_never_applies_and_is_not_kept_as_the_answer(replicas, chat):
    impatient = replicas.add_api(job_timeout=0.3)
    replicas.wait_until_ready()
    key = {"Idempotency-Key": "k"}
    with frozen(replicas):
        late = chat.via(replicas.urls.pop()).post("/tool-calls", ADD_ONE, headers=key)
    impatient.stop()
    problem(late, 504)
    assert late.json()["outcome"] == "not_applied"
    replicas.wait_until_ready()
    ok(chat.post("/tool-calls", ADD_ONE, headers=key))
    assert totals(chat) == [1]


def test_a_lost_reply_is_found_and_forgotten_scripts_are_sent_again(replicas, chat):
    replicas.redis.script_flush()
    with without_subscriptions(replicas):
        assert chat.call("delta_stat", name="n", delta=1) == "n is now 1 (a new stat)."
    assert totals(chat) == [1]


def test_a_read_whose_replies_are_all_lost_ends_at_the_deadline(replicas, chat):
    impatient = replicas.add_api(job_timeout=1)
    replicas.wait_until_ready()
    with without_subscriptions(replicas):
        late = chat.via(replicas.urls.pop()).get("/stores")
    impatient.stop()
    problem(late, 504)


def test_a_reply_larger_than_a_subscribers_buffer_arrives(replicas):
    chat, memories = Operator(replicas.url).tenant().chat(MEMORY), {"essay": "x" * 2_000_000}
    replicas.redis.config_set("client-output-buffer-limit", "pubsub 1mb 0 0")
    assert chat.set_store(MEMORY, {"memories": memories})["store"]["memories"] == chat.memories() == memories
    assert max(replicas.redis.memory_usage(key) or 0 for key in replicas.redis.scan_iter("*:reply:*")) < 1_000_000


def test_a_key_revoked_on_one_replica_fails_on_the_other(replicas):
    author = Operator(replicas.url).tenant()
    issued = ok(author.post("/keys", {"role": "player"}))
    player = Api(replicas.urls[1], issued["key"])
    ok(player.get("/whoami"))
    ok(author.delete(f"/keys/{issued['id']}"))
    wait_until(lambda: player.get("/whoami").status_code == 401, "the revocation")


def test_without_workers_the_answer_is_503_until_one_returns(replicas, chat):
    for worker in replicas.workers:
        worker.kill()
    refused = chat.post("/tool-calls", ADD_ONE)
    assert "No worker" in problem(refused, 503)
    assert (refused.json()["outcome"], refused.headers["retry-after"]) == ("not_applied", "1")
    problem(Api(replicas.url, None, "").get("/readyz"), 503)
    for worker in replicas.workers:
        worker.start()
    replicas.wait_until_ready()
    ok(chat.post("/tool-calls", ADD_ONE))
    assert totals(chat) == [1]


def test_without_redis_the_answer_is_503_and_nothing_acknowledged_is_lost(replicas, chat):
    ok(chat.post("/tool-calls", ADD_ONE))
    replicas.redis_server.kill()
    refused = chat.post("/tool-calls", ADD_ONE)
    assert "database" in problem(refused, 503)
    assert refused.json()["outcome"] == "not_applied"
    public = Api(replicas.url, None, "")
    assert (public.get("/healthz").status_code, public.get("/readyz").status_code) == (200, 503)
    replicas.redis_server.start()
    replicas.wait_until_ready()
    ok(chat.post("/tool-calls", ADD_ONE))
    assert totals(chat) == [1, 2]
