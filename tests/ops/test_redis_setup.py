"""A Redis that is set up otherwise than advised: with an ACL, without INFO, or with an eviction policy."""

import re
import subprocess
from pathlib import Path

import pytest
import redis

from storystate.settings import StartupError
from storystate.storage.keys import Namespace
from storystate.storage.redis import permissions
from storystate.storage.state.journal import Journal, encode_commit
from tests.harness.clients import MEMORY, STATS, Api, Operator, ok, tool_call
from tests.harness.cluster import RedisCluster
from tests.harness.faults import write_through
from tests.harness.forking import ForkingDeployment
from tests.harness.inside import with_database
from tests.harness.pages import code_blocks
from tests.harness.processes import PATIENCE, STORYSTATE, RedisServer, environment, status_of, wait_until
from tests.harness.snapshots import command, wipe_and_restore
from tests.harness.writers import audit

pytestmark = pytest.mark.long

(ADVISED,) = code_blocks(Path("docs/operators/redis.md"), "acl")


def admit(url, *changes):
    """Makes the documented user, with these changes to its rules."""
    with redis.Redis.from_url(url) as client:
        client.execute_command("ACL", "SETUSER", "storystate", "reset", *ADVISED.split()[2:], *changes)


def as_that_user(url):
    return url.replace("://", "://storystate:PASSWORD@")


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "redis") as running:
        yield running


def check(url):
    with_database(as_that_user(url), permissions.check_permissions, replicas=1)


def test_the_documented_acl_is_enough_for_everything(server, tmp_path):
    assert " ".join(ADVISED.split()).endswith(permissions.RULES)
    admit(server.url)
    with ForkingDeployment(tmp_path, as_that_user(server.url), snapshot_seconds=0.4, erasure_seconds=1) as deployment:
        deployment.redis = redis.Redis.from_url(server.url)
        writers = write_through([], deployment, users=2)
        command(deployment, "snapshot")
        wipe_and_restore(deployment)
        assert audit(writers) == []
        operator = Operator(deployment.url)
        assert ok(operator.get("/ops/summary"))["redis_warnings"] == []
        ok(operator.delete(f"/tenants/{operator.all('/tenants', 'tenants')[0]['id']}"))
        wait_until(lambda: deployment.redis.info()["aof_rewrites"], "the deletion to be cleared")
        assert deployment.redis.acl_log() == []


def test_each_node_of_a_cluster_is_checked_and_watched(tmp_path):
    with RedisCluster(tmp_path, replicas=0) as cluster:
        url, odd = as_that_user(cluster.url), cluster.nodes[2]
        for node in cluster.nodes:
            admit(node.url, *["resetchannels"] * (node is odd))
        with pytest.raises(StartupError, match=f":{odd.port} denies this user SPUBLISH, SSUBSCRIBE on the channels"):
            check(cluster.url)
        admit(odd.url)
        odd.ask("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
        with ForkingDeployment(tmp_path, url, snapshot_seconds=0.4) as deployment:
            assert audit(write_through([], deployment, users=1)) == []
            assert [node.ask("ACL", "LOG") for node in cluster.nodes] == [[]] * 3
            text = scraped(Operator(deployment.url))
            for node in cluster.nodes:
                assert f'storystate_redis_node_evicts{{node="127.0.0.1:{node.port}"}} {float(node is odd)}' in text
                assert f'storystate_redis_node_partitions{{node="127.0.0.1:{node.port}"}} 8.0' in text

            # Or a load balancer would stop the requests that the other primaries can serve.
            odd.kill()
            assert status_of(f"{deployment.url}/readyz") == 200
            odd.start()


@pytest.mark.parametrize(
    "arguments", [["api", "--port", "0"], ["worker"], ["serve", "--port", "0"]], ids=lambda a: a[0]
)
def test_a_user_without_channels_is_refused_at_start(server, tmp_path, arguments):
    admit(server.url, "resetchannels")
    env = environment(redis_url=as_that_user(server.url), data_dir=tmp_path)
    ended = subprocess.run([STORYSTATE, *arguments], env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 1
    assert ended.stderr.splitlines()[-1] == (
        f"Error: The ACL of Redis at 127.0.0.1:{server.port} denies this user PUBLISH, SUBSCRIBE on the channels ss:*. "
        f"Give it these rules: {permissions.RULES}"
    )


def test_channels_that_are_taken_away_later_leave_no_half_commit(server, tmp_path):
    admit(server.url)
    with ForkingDeployment(tmp_path, as_that_user(server.url)) as deployment:
        chat = Operator(deployment.url).tenant().chat(STATS)
        chat.call("set_stat", name="gold", value=0)
        earning = {"tool_calls": [tool_call("delta_stat", name="gold", delta=1)]}

        def earn():
            return chat.post("/tool-calls", earning, headers={"Idempotency-Key": "once"})

        with redis.Redis.from_url(server.url) as client:
            client.execute_command("ACL", "SETUSER", "storystate", "resetchannels")
            assert earn().status_code == 200
            client.execute_command("ACL", "SETUSER", "storystate", "&ss:*")
        wait_until(lambda: earn().is_success, "the service to come back")
        chat.call("delta_stat", name="gold", delta=1)
        assert chat.stat("gold") == 2


def test_a_walk_ends_at_a_commit_that_is_its_own_parent(server):
    """An earlier release could leave one, when a denied PUBLISH cut its script short."""
    owner = Namespace("any").conversation("any")

    async def walk(database):
        await database.call("HSET", owner.journal, 1, encode_commit(0, {}), 2, encode_commit(2, {}))
        await Journal(database, owner, "epoch").steps(2, 1)

    with pytest.raises(redis.ResponseError, match=r"The commit 2 in \S+ is damaged"):
        with_database(server.url, walk)


def test_a_refusal_names_what_is_missing(server):
    for changes, missing in {
        "resetkeys": "every command on the keys ss:*",
        "resetkeys ~ss:q:*": "every command on the keys ss:*",
        "-@scripting": "EVAL and EVALSHA",
        "-xadd -xread -time": "XADD, XREAD on the keys ss:*; TIME",
    }.items():
        admit(server.url, *changes.split())
        with pytest.raises(StartupError, match=re.escape(f"denies this user {missing}. ")):
            check(server.url)


def test_every_command_in_the_source_is_checked_at_start(server):
    with redis.Redis.from_url(server.url) as client:
        known = {name.upper() for name in client.command_list()}
    # These list the keys of commands, used or not.
    tables = {"cluster.py", "partition.lua", "permissions.py"}
    files = [file for file in Path("service/storystate/storage").rglob("*.[lp][uy]*") if file.suffix != ".pyc"]
    texts = [file.read_bytes() for file in files if file.name not in tables]
    used = {word.decode() for text in texts for word in re.findall(rb"""["']([A-Z]+)["']""", text) if word in known}
    assert len(used) > 40
    unchecked = []
    for name in sorted(used - {*permissions.OPTIONAL, "SPUBLISH"}):
        admit(server.url, f"-{name}")
        try:
            check(server.url)
            unchecked.append(name)
        except StartupError as refusal:
            assert name in str(refusal)  # noqa: PT017
    assert unchecked == [], "Add them to storage/redis/permissions.py."


def scraped(operator):
    answer = Api(operator.url, operator.key, "").get("/metrics")
    assert answer.status_code == 200
    return answer.text


def test_an_eviction_policy_is_reported(server, tmp_path):
    with redis.Redis.from_url(server.url) as client:
        client.config_set("maxmemory-policy", "volatile-lru")
    with ForkingDeployment(tmp_path, server.url) as deployment:
        operator, metric = Operator(deployment.url), f'storystate_redis_node_evicts{{node="127.0.0.1:{server.port}"}}'
        (warning,) = ok(operator.get("/ops/summary"))["redis_warnings"]
        assert "volatile-lru" in warning
        assert all(warning in process.output() for process in (*deployment.apis, *deployment.workers))
        assert f"{metric} 1.0" in scraped(operator)

        deployment.redis.config_set("maxmemory-policy", "noeviction")
        assert ok(operator.get("/ops/summary"))["redis_warnings"] == []
        assert f"{metric} 0.0" in scraped(operator)


def test_without_info_only_redis_s_own_figures_are_missing(server, tmp_path):
    admit(server.url, "-info")
    with ForkingDeployment(tmp_path, as_that_user(server.url)) as deployment:
        operator = Operator(deployment.url)
        chat = operator.tenant().chat(MEMORY)
        chat.command("memory set tide Low")
        command(deployment, "snapshot")
        ok(chat.delete())
        text, summary = scraped(operator), ok(operator.get("/ops/summary"))
        assert "storystate_workers 1.0" in text
        assert f'storystate_redis_node_reporting{{node="127.0.0.1:{server.port}"}} 0.0' in text
        assert not re.search("storystate_redis_(node_)?(durable|memory)", text)
        assert (summary["workers"], summary["redis_nodes"][0]["state"]) == (1, None)
        assert "does not answer INFO" in summary["redis_warnings"][0]
        assert '"error"' not in "".join(process.output() for process in (*deployment.apis, *deployment.workers))
