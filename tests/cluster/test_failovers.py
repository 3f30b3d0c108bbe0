"""Nothing that was acknowledged is lost or doubled. `make bench ARGS=failovers` runs more of the same."""

from itertools import chain

import pytest

from tests.harness.clients import Operator
from tests.harness.cluster import RedisCluster
from tests.harness.faults import SETTINGS, failovers, resharding, write_through
from tests.harness.forking import ForkingDeployment
from tests.harness.processes import wait_until
from tests.harness.programs import installed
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
