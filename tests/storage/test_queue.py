import asyncio

import pytest
import redis

from storystate.contracts.jobs import Answer, Caller
from storystate.contracts.limits import Limits
from storystate.errors import Invalid
from storystate.storage.queue.jobs import LATE, Idempotency, JobQueue, Ticket
from storystate.storage.redis.transaction import Transaction
from tests.harness.inside import with_database
from tests.harness.processes import RedisServer, wait_until

# With one slot, a count that is out by one stops all of the tenant's work.
CALLER = Caller("tenant", "namespace", Limits(concurrent_jobs=1))


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path, "--repl-diskless-sync-delay", "0") as running:
        yield running


def on(server, scenario):
    return with_database(server.url, lambda database: scenario(JobQueue(database)))


def ask(server, *command):
    with redis.Redis.from_url(server.url) as client:
        return client.execute_command(*command)


def ticket(name, key=None):
    return Ticket(name, "channel", "conversation", True, key and Idempotency(key, "request"), False)


async def send(queue, name, key=None, timeout_ms=60_000):
    await queue.heartbeat("worker", [])
    return await queue.enqueue(ticket(name, key), CALLER, f"the words of {name}".encode(), timeout_ms, 100)


async def count_once(queue, name):
    transaction = Transaction()
    transaction.add("INCR", "commits")
    await queue.finish(name, Answer(200, name.encode()), transaction)


async def claimed(queue):
    return [claim.id for claim in await queue.claim(10)]


def test_a_job_that_outlives_its_deadline_cannot_let_its_retries_run_twice(server):
    async def scenario(queue):
        # Redis or the workers were away for many times the deadline.
        await send(queue, "first", "key", timeout_ms=1)
        await asyncio.sleep(0.05)
        jobs = {await send(queue, "second", "key")}
        await queue.finish("first", LATE)
        jobs.add(await send(queue, "third", "key"))
        return jobs, (await queue.state()).jobs

    assert on(server, scenario) == ({"first", "third"}, 1)


@pytest.mark.parametrize("cause", ["it is late", "its caller was told that no worker runs"])
def test_a_job_that_is_answered_as_not_applied_never_commits(server, cause):
    async def scenario(queue):
        await send(queue, "job", timeout_ms=-1 if cause == "it is late" else 60_000)
        if cause != "it is late":
            await queue.leave("worker")
            assert b"not_applied" in await queue.check(ticket("job"), "job")
        await count_once(queue, "job")
        return (await queue.state()).jobs

    assert on(server, scenario) == 0
    assert ask(server, "GET", "commits") is None


def test_another_request_cannot_join_a_waiting_job_by_its_key(server):
    async def scenario(queue):
        await send(queue, "first", "key")
        other = ticket("other")._replace(idempotency=Idempotency("key", "another request"))
        await queue.enqueue(other, CALLER, b"", 60_000, 100)

    with pytest.raises(Invalid, match="different request"):
        on(server, scenario)


def test_nothing_is_written_to_disk_until_a_job_ends(server, tmp_path):
    def on_disk():
        return b"".join(file.read_bytes() for file in tmp_path.rglob("*.aof"))

    async def scenario(queue):
        waiting = asyncio.create_task(claimed(queue))
        await send(queue, "first", "key")
        assert (await waiting or await claimed(queue)) == ["first"]
        assert on_disk() == b""
        await count_once(queue, "first")

    on(server, scenario)
    assert b"commits" in on_disk()
    assert b"the words" not in on_disk()


def test_a_caller_whose_subscription_stayed_on_a_demoted_primary_hears_its_reply(server, tmp_path, request):
    successor = RedisServer(tmp_path / "replica", "--replicaof", "127.0.0.1", str(server.port))
    request.addfinalizer(successor.stop)
    wait_until(lambda: ask(successor, "INFO")["master_link_status"] == "up", "the replica")

    async def scenario(queue):
        await send(queue, "first")
        await count_once(queue, "first")

    with redis.Redis.from_url(server.url) as client, client.pubsub(ignore_subscribe_messages=True) as listening:
        listening.subscribe("channel")
        ask(successor, "REPLICAOF", "NO", "ONE")
        ask(server, "REPLICAOF", "127.0.0.1", successor.port)
        wait_until(lambda: ask(server, "INFO")["master_link_status"] == "up", "the demotion")
        on(successor, scenario)
        assert wait_until(listening.get_message, "the reply")["data"].startswith(b"first")


@pytest.mark.parametrize("copied_by", ["rewrite", "replica"])
def test_jobs_that_ended_after_the_queue_was_copied_do_not_come_back(server, tmp_path, request, copied_by):
    async def fill(queue):
        await send(queue, "committed", "key 1")
        await send(queue, "withdrawn", timeout_ms=1)
        await send(queue, "unanswered", "key 2")

    async def end_two(queue):
        await count_once(queue, "committed")
        assert await queue.check(ticket("withdrawn"), "withdrawn")

    on(server, fill)
    if copied_by == "rewrite":
        ask(server, "BGREWRITEAOF")
        wait_until(lambda: not ask(server, "INFO")["aof_rewrite_in_progress"], "the rewrite")
        on(server, end_two)
        server.kill()
        server.start()
        survivor = server
    else:
        survivor = RedisServer(tmp_path / "replica", "--replicaof", "127.0.0.1", str(server.port))
        request.addfinalizer(survivor.stop)
        wait_until(lambda: ask(survivor, "INFO")["master_link_status"] == "up", "the replica")
        on(server, end_two)
        written = ask(server, "INFO")["master_repl_offset"]
        wait_until(lambda: ask(survivor, "INFO")["slave_repl_offset"] >= written, "replication")
        ask(survivor, "REPLICAOF", "NO", "ONE")
    assert ask(survivor, "ZCARD", "ss:q:jobs") == 3
    assert ask(survivor, "HGET", "ss:q:job:committed", "payload") is None

    async def go_on(queue):
        # A worker that was in the middle of each tries to commit it.
        for name in ("committed", "withdrawn", "unanswered"):
            await count_once(queue, name)
        assert b"committed" in await send(queue, "repeat", "key 1")
        assert await send(queue, "retry", "key 2") == "retry"
        assert await claimed(queue) == ["retry"]
        await count_once(queue, "retry")
        return (await queue.state()).jobs

    assert on(survivor, go_on) == 0
    assert ask(survivor, "GET", "commits") == b"2"
