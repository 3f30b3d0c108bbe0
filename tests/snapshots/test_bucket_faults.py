"""Workers that share a bucket which is slow, hangs, or is killed."""

import random
import re
from functools import partial
from itertools import count
from threading import Event

import pytest

from tests.harness.bucket import Bucket, BucketServer
from tests.harness.clients import MEMORY, ok
from tests.harness.processes import PATIENCE, Deployment, paused, wait_until
from tests.harness.relay import CHUNK_BYTES, Relay
from tests.harness.snapshots import command, summary_of, until_saved, wipe_and_restore

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with BucketServer(tmp_path_factory.mktemp("seaweedfs")) as running:
        yield running


@pytest.fixture(scope="module")
def relay(server):
    with Relay(server.endpoint) as running:
        yield running


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, relay):
    settings = Bucket(relay.url, "faults").settings
    with Deployment(tmp_path_factory.mktemp("bucket"), workers=2, snapshot_seconds=0.4, **settings) as running:
        yield running


@pytest.fixture
def chat(deployment, author):
    chat = author.chat(MEMORY)
    chat.say("before")
    until_saved(deployment)
    return chat


def until_failing(deployment):
    wait_until(lambda: summary_of(deployment)["snapshot_failure"] == "io", "the failure")


def assert_loses_nothing(deployment, *chats):
    until_saved(deployment)
    texts = [chat.texts() for chat in chats]
    wipe_and_restore(deployment)
    assert [chat.texts() for chat in chats] == texts


def test_what_is_said_while_a_slow_bucket_is_being_written_is_not_lost(deployment, author, chat, relay, monkeypatch):
    def hold_puts(putting, said, chunk):
        if re.match(rb"PUT \S*/conversations/", chunk):
            putting.set()
            said.wait(PATIENCE)

    chats = [chat, *(author.conversation(chat.character) for _ in range(8))]
    for number in range(4):
        putting, said = Event(), Event()
        monkeypatch.setattr(relay, "watch", partial(hold_puts, putting, said))
        chat.say(f"before put {number}")
        assert putting.wait(PATIENCE)
        for each in chats:
            each.say(f"during put {number}")
        said.set()
    assert_loses_nothing(deployment, *chats)


def test_a_bucket_that_hangs_is_reported_and_holds_up_no_request(deployment, chat, server):
    with paused(server):
        chat.say("while it hangs")
        until_failing(deployment)
        chat.say("still")
        wait_until(lambda: summary_of(deployment)["snapshot_lag_seconds"] > 5, "the lag to show")
    assert_loses_nothing(deployment, chat)


def test_a_bucket_that_is_killed_in_a_put_keeps_the_snapshot_before(
    deployment, author, chat, server, relay, monkeypatch
):
    doomed, full_chunks = author.conversation(chat.character), count(1)
    until_saved(deployment)
    direct = Bucket(server.endpoint, "faults")
    before = {name: content for name, content in direct.contents().items() if name.endswith(".pack")}

    def kill_in_the_middle(chunk):
        if len(chunk) == CHUNK_BYTES and next(full_chunks) == 3:
            server.kill()

    monkeypatch.setattr(relay, "watch", kill_in_the_middle)
    chat.say(random.randbytes(200_000).hex())
    wait_until(lambda: server.popen.poll() is not None, "the kill")
    until_failing(deployment)
    assert any("Cannot write snapshots in s3://" in worker.output() for worker in deployment.workers)
    chat.say("while it is down")
    ok(doomed.delete())
    assert "Redis still has the data" in command(deployment, "snapshot", status=1)
    assert "Cannot use s3://" in command(deployment, "restore", "--check", status=1)

    # The workers are kept from it until the test has looked.
    with monkeypatch.context() as patch:
        patch.setattr(relay, "watch", refuse)
        server.start()
        assert direct.contents().items() >= before.items()
    assert_loses_nothing(deployment, chat)
    assert doomed.get().status_code == 404


def refuse(_):
    raise ConnectionError
