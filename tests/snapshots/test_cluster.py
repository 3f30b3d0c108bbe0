"""Snapshots of a Redis Cluster, and moving a deployment to one and back."""

import json
import shutil

import pytest

from storystate.storage.redis.cluster import TAGS
from tests.harness.clients import MEMORY, Operator, ok
from tests.harness.cluster import RedisCluster
from tests.harness.processes import Deployment, wait_until
from tests.harness.snapshots import command, files_in, folder_of, holds, save, summary_of
from tests.released import saga
from tests.released.release import unpack

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def running_cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster"), replicas=0) as running:
        yield running


@pytest.fixture
def cluster(running_cluster):
    for node in running_cluster.nodes:
        node.ask("FLUSHALL")
    return running_cluster


def test_the_releases_data_moves_to_a_cluster_and_a_bucket_and_back(cluster, bucket, deployment, tmp_path):
    data = unpack("stored.tar.gz", tmp_path) / "data"
    told, admin_key = json.loads((tmp_path / "saga.json").read_text()), (data / "admin.key").read_text().strip()
    command(deployment, "restore", redis_url=cluster.url, data_dir=data)
    command(deployment, "snapshot", "--to", bucket.url, redis_url=cluster.url, data_dir=data, **bucket.variables)
    shutil.rmtree(data)

    with Deployment(tmp_path, cluster.url, admin_key=admin_key, **bucket.settings) as grown:
        saga.assert_same_answers(told["answers"], saga.answers(grown.url, told))
        saga.go_on(Operator(grown.url, admin_key), told)
        played = saga.answers(grown.url, told)
    assert not folder_of(grown).exists()

    command(deployment, "restore", **bucket.settings)
    assert saga.answers(deployment.url, told) == played


def test_every_partition_is_saved_and_none_that_was_wiped_passes_for_deleted(cluster, tmp_path):
    with Deployment(tmp_path, cluster.url, snapshot_seconds=86_400) as deployment:
        wait_until((folder_of(deployment) / "origin.json").exists, "the worker's first round")
        author = Operator(deployment.url).tenant()
        character = author.character({"id": MEMORY, "scope": "user"})
        chats = [author.conversation(character, f"chat-{n}", user=f"user-{n}") for n in range(2 * len(TAGS))]
        for chat in chats:
            chat.call("set_memory", key="mine", value=f"({chat.id})")
        assert summary_of(deployment)["snapshot_pending"] == 3 + 2 * len(chats)
        save(deployment)
        ok(author.delete("/users/user-0"))
        command(deployment, "snapshot", "--all")
        stored_bytes = summary_of(deployment)["tenants"][0]["stored_bytes"]
        assert (summary_of(deployment)["snapshot_pending"], holds(folder_of(deployment), "(chat-0)")) == (0, False)

        before = files_in(folder_of(deployment))
        cluster.nodes[-1].ask("FLUSHALL")
        assert "storystate restore" in command(deployment, "snapshot", "--all", status=1)
        assert files_in(folder_of(deployment)) == before

        for node in cluster.nodes:
            node.ask("FLUSHALL")
        stranger = cluster.primary_of(cluster.nodes[0].ask("CLUSTER", "KEYSLOT", "x"))
        stranger.ask("SET", "x", "another application's")
        assert "not empty" in command(deployment, "restore", status=1)
        stranger.ask("DEL", "x")
        command(deployment, "restore")
        deployment.wait_until_ready()
        assert summary_of(deployment)["tenants"][0]["stored_bytes"] == stored_bytes
        for chat in chats[1:]:
            chat.say("after the restore")
            assert chat.memories() == {"mine": f"({chat.id})"}
        save(deployment)
        assert holds(folder_of(deployment), "after the restore")
