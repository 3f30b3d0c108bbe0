"""Nothing that was acknowledged is lost or doubled. `make bench ARGS=failovers` runs more of the same."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from threading import Event

import pytest

from tests.harness.clients import MEMORY, STATS, Operator, ok, tool_call
from tests.harness.cluster import RedisCluster
from tests.harness.faults import SETTINGS, cut_off, failovers, resharding, write_through
from tests.harness.forking import ForkingDeployment
from tests.harness.processes import wait_until
from tests.harness.programs import installed
from tests.harness.provider import MODEL, After, ScriptedProvider
from tests.harness.sentinel import Sentinels
from tests.harness.writers import audit

pytestmark = pytest.mark.long


def test_a_cluster_keeps_every_write_through_failovers_and_a_resharding(tmp_path):
    with (
        RedisCluster(tmp_path) as cluster,
        ForkingDeployment(tmp_path, cluster.url, redis_replicas=1, **SETTINGS) as deployment,
    ):
        writers = write_through(chain(failovers(cluster, 2), resharding(cluster, 3)), deployment, users=3)
        assert any(writer.failed_attempts for writer in writers)
        assert audit(writers) == []


def test_valkey_keeps_every_write_while_whole_slots_move(tmp_path):
    with (
        RedisCluster(tmp_path, program=installed("valkey-server")) as cluster,
        ForkingDeployment(tmp_path, cluster.url, redis_replicas=1, **SETTINGS) as deployment,
    ):
        assert audit(write_through(resharding(cluster, 4, move=cluster.move_whole), deployment, users=3)) == []


def test_sentinel_keeps_every_write_through_failovers(tmp_path):
    with (
        Sentinels(tmp_path) as servers,
        ForkingDeployment(tmp_path, servers.url, redis_replicas=1, **SETTINGS) as deployment,
    ):
        writers = write_through(failovers(servers, 2), deployment, users=3)
        assert all(writer.failed_attempts for writer in writers)
        assert audit(writers) == []


def test_the_service_leaves_the_old_primary_when_sentinel_announces_the_new_one(tmp_path):
    with Sentinels(tmp_path, sentinels=1) as servers, ForkingDeployment(tmp_path, servers.url) as deployment:
        chat, old = Operator(deployment.url).tenant().chat(), servers.nodes[0]
        servers.switch(old)
        # Without the sentinel's orders the old one would take writes for ever, so only its word can move the service.
        old.ask("ACL", "SETUSER", "default", "-replicaof", "-slaveof", "-client|kill")
        message = {"messages": [{"role": "user", "content": "after the switch"}]}
        wait_until(lambda: chat.post("/messages", message, headers={"Idempotency-Key": "once"}).is_success)
        assert old.ask("ROLE")[0] == "master"
        old.kill()
        assert chat.texts() == ["after the switch"]


def test_a_retry_is_not_answered_from_a_write_that_no_replica_has(tmp_path):
    """On Valkey, as on Redis since 7.2, WAIT vouches only for what its own connection has changed."""
    with (
        Sentinels(tmp_path, sentinels=1, program=installed("valkey-server")) as servers,
        ForkingDeployment(tmp_path, servers.url, redis_replicas=1) as deployment,
        ScriptedProvider() as provider,
        ThreadPoolExecutor(20) as threads,
    ):
        operator, once, may_answer = Operator(deployment.url), {"Idempotency-Key": "once"}, Event()
        author = operator.tenant()
        provider.attach(operator, author)
        provider.script(After(may_answer, "Well met."))
        character = author.character({"id": MEMORY, "scope": "user"})
        chats = [author.conversation(character, user=f"user-{number}") for number in range(5)]
        greeting = {"model": MODEL, "messages": [{"role": "user", "content": "Hello."}]}
        reply = partial(chats[0].post, "/chat/completions", greeting, headers=once)
        remembering = {"tool_calls": [tool_call("set_memory", key="tide", value="low")]}
        writes = {
            "a user's store": partial(chats[1].post, "/tool-calls", remembering, headers=once),
            "a title": partial(chats[2].patch, "", {"title": "Tides"}),
            "a deletion": partial(chats[3].delete, headers=once),
            "an erasure": partial(author.delete, "/users/user-4"),
            "a conversation": partial(author.put, "/conversations/new", {"character": character}),
            "a character": partial(author.put, "/characters/new", {"config": {"agents": [STATS]}}),
            "a file": partial(author.put, f"/characters/{author.character()}/files/notes.md", content=b"Low tide."),
            "a version": partial(author.post, f"/characters/{author.character()}/versions", {}),
            "a user's limits": partial(author.patch, "/users/ann", {"limits": {"stored_bytes": 100_000}}),
            "a user's tokens": partial(author.delete, "/users/ann/tokens"),
            "a token": partial(author.post, "/tokens", {"user": "bob"}),
            "a tenant's limits": partial(operator.patch, f"/tenants/{author.tenant}", {"limits": {"queued_jobs": 99}}),
        }
        author.token("ann")
        first_reply = threads.submit(reply)
        wait_until(lambda: provider.requests, "the model to be asked")

        def statuses():
            return dict(zip(writes, threads.map(lambda write: write().status_code, writes.values()), strict=True))

        with cut_off(servers.nodes[0], servers.nodes[1:]):
            may_answer.set()
            first = statuses() | {"a reply": first_reply.result().status_code}
            writes["a reply"] = reply
            assert first == statuses() == dict.fromkeys(writes, 503)
        servers.wait_until_whole()
        assert ok(reply())["choices"][0]["message"]["content"] == "Well met."
