"""Workers that archive by themselves."""

import re
from itertools import chain

import pytest

from tests.harness.archive import count_archived, is_archived
from tests.harness.bucket import BucketServer
from tests.harness.clients import Api, Operator, ok, problem
from tests.harness.cluster import RedisCluster
from tests.harness.faults import SETTINGS, kills, write_through
from tests.harness.forking import ForkingDeployment
from tests.harness.processes import ADMIN_KEY, paused, wait_until
from tests.harness.runs import Run
from tests.harness.snapshots import command
from tests.harness.writers import audit

pytestmark = pytest.mark.long

# Shorter than the writers' pauses, so that each of their requests races an archiving or wakes its conversation.
AT_ONCE = SETTINGS | {"archive_seconds": 0.03}
ASK = 'var.name = tools.call("user_input", {prompt = "Your name?"}).text'


def measured(deployment, series):
    found = re.search(rf"^storystate_{series} (\S+)", Api(deployment.url, ADMIN_KEY, "").get("/metrics").text, re.M)
    return float(found[1]) if found else 0


def test_a_bucket_that_is_down_or_damaged_gives_503_and_loses_nothing(tmp_path):
    with BucketServer(tmp_path / "seaweedfs") as server:
        bucket = server.new_bucket()
        with ForkingDeployment(tmp_path, archive_seconds=0.2, **bucket.settings) as deployment:
            author = Operator(deployment.url).tenant()
            chat = author.chat("studio.history-search", user="ann")
            chat.say("The bell sank.")
            wait_until(lambda: is_archived(deployment, author, chat), "the archiving")
            [name] = bucket.names("/conversations/")
            sound, once = bucket.contents()[name], {"Idempotency-Key": "once"}
            body = {"messages": [{"role": "user", "content": "It rang."}]}

            bucket.objects.put(name, sound[:-1] + bytes([sound[-1] ^ 1]))
            assert "missing or damaged" in problem(chat.get("/messages"), 503)
            bucket.objects.put(name, sound)
            server.kill()
            refused = chat.post("/messages", body, headers=once)
            assert "not answering" in problem(refused, 503)
            assert refused.json()["outcome"] == "not_applied"
            assert [each["id"] for each in author.all("/conversations", "conversations")] == [chat.id]
            server.start()

            wait_until(lambda: chat.post("/messages", body, headers=once).is_success, "the store")
            wait_until(lambda: is_archived(deployment, author, chat), "the next archiving")
            assert chat.texts() == ["The bell sank.", "It rang."]
            wait_until(lambda: is_archived(deployment, author, chat), "the last archiving")
            assert "sank" in chat.call("search_history", query="bell")
            for reason in ("damaged", "store"):
                assert measured(deployment, f'archive_failures_total{{reason="{reason}",step="wake"}}') > 0
            assert name in deployment.workers[0].output()


def test_a_wait_that_expires_wakes_its_conversation(tmp_path):
    with ForkingDeployment(tmp_path, archive_seconds=0.1) as deployment:
        author = Operator(deployment.url).tenant(run_wait_seconds=3)
        chat = author.chat()
        with chat.events() as events:
            run = Run(chat, ASK)
            wait_until(lambda: is_archived(deployment, author, chat), "the archiving")
            assert [next(events)[2]["status"] for _ in range(2)] == ["waiting", "failed"]
        assert "limit run_wait_seconds" in run.refresh().error


def assert_keeps_every_write(deployment, faults):
    def hold_writers_up():
        """Or they might never be idle for long enough."""
        with paused(*deployment.apis):
            wait_until(lambda: count_archived(deployment), "an archiving")

    writers = write_through(chain(faults, [hold_writers_up]), deployment, users=2)
    wait_until(lambda: count_archived(deployment) == len(writers), "every conversation to be archived")
    wait_until(lambda: measured(deployment, "wake_duration_seconds_count") > 0, "wake-ups under the writes")
    command(deployment, "snapshot")
    assert audit(writers) == []
    return writers


def test_every_write_outlives_sigkill_between_archivings(tmp_path):
    with ForkingDeployment(tmp_path, **AT_ONCE) as deployment:
        assert_keeps_every_write(deployment, kills(deployment, 6))


def test_a_cluster_archives_to_a_bucket_through_a_failover_an_erasure_and_a_restore(tmp_path, bucket):
    with (
        RedisCluster(tmp_path / "cluster") as cluster,
        ForkingDeployment(tmp_path, cluster.url, redis_replicas=1, **AT_ONCE, **bucket.settings) as deployment,
    ):
        writers = assert_keeps_every_write(deployment, [lambda: cluster.fail_over(cluster.primaries[0])])
        wait_until(lambda: count_archived(deployment) == len(writers), "the next archiving")
        author = Api(deployment.url, writers[0].chat.key)

        ok(author.delete("/users/user-0"))

        assert count_archived(deployment) == len(author.all("/conversations", "conversations", order="recent")) == 5
        wait_until(lambda: len(bucket.names("/conversations/")) == 5, "the removal")

        command(deployment, "snapshot")
        for worker in deployment.workers:
            worker.stop()
        for primary in cluster.primaries:
            primary.ask("FLUSHALL")
        command(deployment, "restore")
        assert count_archived(deployment) == 5
        for worker in deployment.workers:
            worker.start()
        deployment.wait_until_ready()
        assert audit(writers[5:]) == []
