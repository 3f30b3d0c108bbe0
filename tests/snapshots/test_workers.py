"""What workers do on their own."""

import re
import resource
import sys

import pytest

from tests.harness.clients import MEMORY, Api, ok
from tests.harness.processes import ADMIN_KEY, Deployment, wait_until
from tests.harness.snapshots import command, files_in, folder_of, holds, summary_of, until_saved, wipe


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("eager"), snapshot_seconds=0.2, erasure_seconds=0.4) as running:
        yield running


def test_an_erased_user_leaves_the_snapshots_and_the_append_only_file(deployment, author):
    chat = author.chat({"id": MEMORY, "scope": "user"}, user="erased-user")
    chat.say("erased-message")
    chat.call("set_memory", key="erased-key", value="erased-value")
    author.new_key("player", user="erased-user")
    author.conversation(chat.character, user="bob").say("kept-message")
    until_saved(deployment)
    places = (folder_of(deployment), deployment.folder / "redis" / "appendonlydir")
    assert all(holds(place, "erased-") for place in places)
    # Compression could hide the text from this test.
    deployment.redis.config_set("rdbcompression", "no")

    ok(author.delete("/users/erased-user"))

    for place in places:
        wait_until(lambda place=place: holds(place, "erased-") is False, f"{place} to be cleared")
        wait_until(lambda place=place: holds(place, "kept-message"))


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_full_disk_is_reported_and_loses_nothing(deployment, author):
    chat, [worker] = author.chat(MEMORY), deployment.workers
    chat.say("before")
    until_saved(deployment)
    stories = folder_of(deployment) / "stories"
    before = files_in(stories)
    unlimited = resource.prlimit(worker.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (200_000, unlimited[1]))
    try:
        chat.say("long " * 100_000)
        wait_until(lambda: summary_of(deployment)["snapshot_failure"] == "disk_full", "the failure")
        assert "Cannot write snapshots" in worker.output()
        metrics = Api(deployment.url, ADMIN_KEY, "")
        failures = re.compile(r'storystate_snapshot_failures_total{reason="disk_full"} [1-9]')
        wait_until(lambda: failures.search(metrics.get("/metrics").text), "the count of failures")
        wait_until(lambda: re.search(r"storystate_snapshot_lag_seconds [1-9]", metrics.get("/metrics").text), "the lag")
        assert len(chat.texts()) == 2
        assert all((stories / name).read_bytes() == content for name, content in before.items())
    finally:
        resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, unlimited)
    until_saved(deployment)
    assert holds(folder_of(deployment), "long long")


def test_workers_keep_the_snapshots_of_a_wiped_redis_and_go_on_after_the_restore(deployment, author):
    chat = author.chat(MEMORY)
    chat.say("before the wipe")
    until_saved(deployment)
    before = files_in(folder_of(deployment))
    wipe(deployment)
    wait_until(lambda: summary_of(deployment)["snapshot_failure"] == "foreign_folder", "the failure")
    assert "storystate restore" in deployment.workers[0].output()
    assert files_in(folder_of(deployment)) == before
    command(deployment, "restore")
    chat.say("after the restore")
    wait_until(lambda: holds(folder_of(deployment), "after the restore"))
