"""Snapshots on a real S3 server."""

import math
import random
import re

import pytest

from storystate.storage import keys
from storystate.storage.snapshots import buckets, saving
from storystate.storage.snapshots.buckets import Objects
from storystate.storage.snapshots.owners import Owner
from storystate.storage.snapshots.reading import read_whole
from storystate.storage.snapshots.saving import Round
from storystate.storage.snapshots.stores import Postponed
from tests.harness.clients import MEMORY, ok, problem
from tests.harness.snapshots import (
    assert_restores_as_it_is,
    command,
    one_round,
    restored_texts,
    save,
    store_of,
    wipe,
    with_snapshots,
)
from tests.harness.stored import root_of
from tests.snapshots import story

pytestmark = pytest.mark.long

CONVERSATIONS = "/conversations/"


@pytest.fixture
def deployment(deployment, bucket, monkeypatch):
    monkeypatch.setattr(deployment, "settings", deployment.settings | bucket.settings)
    save(deployment)
    return deployment


@pytest.fixture
def requests(monkeypatch):
    """The kinds of those made about conversations."""
    made = []

    def noting(kind, send):
        def noted(objects, name, *arguments):
            made.extend([kind] * (CONVERSATIONS in name))
            return send(objects, name, *arguments)

        return noted

    for kind in ("get", "put", "names"):
        monkeypatch.setattr(Objects, kind, noting(kind, getattr(Objects, kind)))
    return made


def noise():
    """Too much for one object, however it is compressed."""
    return random.randbytes(buckets.INSIDE_BYTES + 20_000).hex()


def failing_once(monkeypatch, method, ending):
    """The next such request for a conversation fails. Returns a function that lets it arrive after all."""
    send, held = getattr(Objects, method), []

    def fail(objects, name, *arguments):
        if not re.search(f"/conversations/.*{ending}", str(name)):
            return send(objects, name, *arguments)
        monkeypatch.setattr(Objects, method, send)
        held.extend([objects, name, *arguments])
        raise OSError("timed out")

    monkeypatch.setattr(Objects, method, fail)
    return lambda: send(*held)


def test_a_wiped_redis_is_restored_from_a_bucket(deployment, bucket):
    told = story.Remembered(deployment)
    assert f"{bucket.url} are up to date" in command(deployment, "snapshot")
    assert "tenants: 2" in command(deployment, "restore", "--check")
    assert_restores_as_it_is(deployment)
    told.assert_unchanged()
    story.go_on(deployment.url, told.keys)
    assert_restores_as_it_is(deployment)


def test_a_new_conversation_costs_one_request_and_a_change_two(deployment, author, bucket, requests):
    chat, text = author.chat(MEMORY), " ".join(f"word{n}" for n in range(5000))
    chat.say(text)
    save(deployment)
    chat.say("more")
    save(deployment)
    assert requests == ["put", "get", "put"]
    [pack] = bucket.contents(CONVERSATIONS).values()
    assert len(pack) < len(text) / 2


def test_erasure_leaves_no_object(deployment, operator, author, bucket):
    chat = author.chat({"id": MEMORY, "scope": "user"}, user="ann")
    save(deployment)
    ok(author.delete("/users/ann"))
    save(deployment)
    without_ann = set(bucket.contents())
    author.conversation(chat.character, user="ann").say(noise())
    author.new_key("player", user="ann")
    save(deployment)
    assert len(bucket.contents(CONVERSATIONS)) == 2

    ok(author.delete("/users/ann"))
    save(deployment)
    assert set(bucket.contents()) == without_ann
    ok(operator.delete(f"/tenants/{author.tenant}"))
    save(deployment)
    assert list(bucket.contents()) == ["origin.json"]


@pytest.mark.parametrize("failure", [None, "put", "delete"])
def test_a_conversation_made_again_keeps_no_object_of_the_first(deployment, author, bucket, monkeypatch, failure):
    chat = author.chat(MEMORY)
    chat.say(noise())
    if failure == "put":
        failing_once(monkeypatch, "put", "pack")
    one_round(deployment)
    ok(chat.delete())
    author.conversation(chat.character, chat.id).say("ballast " * 2000)
    if failure == "delete":
        failing_once(monkeypatch, "delete", "zst")
        assert one_round(deployment).failures
    save(deployment)
    assert len(bucket.contents(CONVERSATIONS)) == 1
    assert restored_texts(deployment, chat) == ["ballast " * 2000]


def test_a_put_that_arrives_after_a_deletion_is_removed_too(deployment, author, bucket, monkeypatch):
    chat, arrive = author.chat(MEMORY), failing_once(monkeypatch, "put", "pack")
    assert one_round(deployment).failures
    ok(chat.delete())
    save(deployment)
    arrive()
    assert bucket.contents(CONVERSATIONS)
    # As when its time is up.
    deployment.redis.delete(keys.snapshot_writers(root_of(deployment, author, chat)))
    save(deployment)
    assert (bucket.contents(CONVERSATIONS), one_round(deployment).saved) == ({}, 0)


def test_a_put_that_arrives_late_does_not_undo_a_newer_one(deployment, author, monkeypatch):
    chat = author.chat(MEMORY)
    save(deployment)
    chat.say("first")
    arrive = failing_once(monkeypatch, "put", "pack")
    assert one_round(deployment).failures
    chat.say("second")
    save(deployment)
    with pytest.raises(Postponed):
        arrive()
    assert restored_texts(deployment, chat) == ["first", "second"]


def test_writers_take_turns(deployment, author):
    chat = author.chat(MEMORY)
    owner = Owner.of(root_of(deployment, author, chat))

    async def beside_another(snapshots, _):
        async with snapshots.locked(owner.digest[0], 0):
            await snapshots.save(this := Round(math.inf))
        return this

    assert with_snapshots(deployment, beside_another).postponed
    assert conversations_in_store(deployment) == []
    save(deployment)
    assert read_whole(store_of(deployment), owner).record.id == chat.id


def conversations_in_store(deployment):
    return [owner for owner in store_of(deployment).owners() if owner.kind == "conversations"]


def test_damaged_objects_are_named_and_the_rest_is_restored(deployment, author, bucket):
    character = author.character(MEMORY)
    chats = {name: author.conversation(character, name) for name in ("cut", "swapped", "part-lost", "sound")}
    chats["part-lost"].say(noise())
    save(deployment)
    packs = {name: f"{Owner.of(root_of(deployment, author, chat)).path}.pack" for name, chat in chats.items()}
    found = bucket.contents(CONVERSATIONS)
    [part] = set(found) - set(packs.values())
    bucket.objects.put(packs["cut"], found[packs["cut"]][:-1])
    bucket.objects.put(packs["swapped"], found[packs["sound"]])
    bucket.objects.delete(part)
    wipe(deployment)

    printed = command(deployment, "restore", status=3)
    assert all(f"{bucket.url}/{name}" in printed for name in (packs["cut"], packs["swapped"], part)), printed
    assert [each["id"] for each in author.all("/conversations", "conversations")] == ["sound"]
    problem(chats["swapped"].get(), 404)


def test_writing_afresh_mends_a_damaged_object(deployment, author, bucket):
    chat = author.chat(MEMORY)
    chat.say("kept")
    save(deployment)
    [name] = bucket.contents(CONVERSATIONS)
    bucket.objects.put(name, b"")
    command(deployment, "snapshot", "--all")
    assert restored_texts(deployment, chat) == ["kept"]


def test_a_round_ends_when_the_bucket_stops_answering(deployment, author, monkeypatch):
    character, asked = author.character(MEMORY), []
    for _ in range(4 * saving.WRITERS):
        author.conversation(character)
    get = Objects.get

    def go_down(objects, name, *_):
        if name == "origin.json" and not asked:
            return get(objects, name)
        asked.append(name)
        raise OSError("timed out")

    with monkeypatch.context() as patch:
        patch.setattr(Objects, "get", go_down)
        patch.setattr(Objects, "put", go_down)
        patch.setattr(saving.pairing, "is_aged", lambda _: False)
        this = one_round(deployment)
    assert 0 < len(this.failures) <= saving.WRITERS <= this.postponed
    save(deployment)
    assert len(conversations_in_store(deployment)) == 4 * saving.WRITERS


@pytest.mark.parametrize("name", ["snapshot", "restore"])
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "403 Forbidden"),
        ({"snapshot_url": "s3://no-such-bucket/prefix"}, "NoSuchBucket"),
        ({"snapshot_url": "/var/snapshots"}, "s3://BUCKET/PREFIX"),
        ({"snapshot_url": "s3://key:hunter2@stories/prefix"}, "AWS_ACCESS_KEY_ID"),
    ],
)
def test_a_bucket_that_cannot_be_used_is_explained(deployment, name, settings, cause):
    printed = command(deployment, name, status=1, **settings)
    assert cause in printed
    assert not re.search("hunter2|Debug source|Traceback", printed)
