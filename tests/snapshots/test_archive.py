"""Archived conversations, as clients and operators meet them."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from storystate.storage import keys
from storystate.storage.archive import idle
from storystate.storage.snapshots.folders import SnapshotFolder
from storystate.storage.snapshots.pairing import ForeignFolder
from tests.harness.archive import archive_all, archive_saved, count_archived, is_archived
from tests.harness.clients import MEMORY, STATS, ok, problem, tool_call
from tests.harness.inside import with_database
from tests.harness.snapshots import (
    command,
    everything_in,
    files_in,
    folder_of,
    folder_with,
    holds,
    save,
    steps_of,
    wipe_and_restore,
)
from tests.harness.stored import full, root_of, stored_bytes
from tests.snapshots import story


@pytest.fixture
def chat(deployment, author):
    chat = author.chat(MEMORY, STATS, user="ann", title="The bell")
    chat.say("The bell sank.")
    chat.call("set_stat", name="gold", value=10)
    assert archive_all(deployment) == 1
    return chat


@pytest.mark.long
def test_every_read_gives_the_same_answer_from_the_archive_and_after_a_restore(deployment):
    told = story.Remembered(deployment)

    for question in told.asked:
        archive_all(deployment)
        told.assert_same_answer(question)
    archive_all(deployment)
    told.assert_same_events()

    archive_all(deployment)
    save(deployment)
    wipe_and_restore(deployment)
    save(deployment)
    assert count_archived(deployment) == 6
    told.assert_unchanged()
    archive_all(deployment)
    story.go_on(deployment.url, told.keys)


def test_only_a_stub_stays_and_lists_do_not_wake_it(deployment, author):
    chat = author.chat(MEMORY, user="ann", title="The bell", metadata={"shelf": [1, 2.5]}, persona={"name": "Ann"})
    chat.say("The bell sank.")
    lists = [{}, {"user": "ann"}, {"character": chat.character}, {"order": "recent"}]
    listed, size = [ok(author.get("/conversations", **each)) for each in lists], stored_bytes(deployment, author)

    archive_all(deployment)

    assert [ok(author.get("/conversations", **each)) for each in lists] == listed
    assert stored_bytes(deployment, author) == size
    root = root_of(deployment, author, chat)
    assert [key for key in deployment.redis.keys(f"{root}*") if deployment.redis.ttl(key) < 0] == [root.encode()]
    assert chat.texts() == ["The bell sank."]
    assert (count_archived(deployment), stored_bytes(deployment, author)) == (0, size)


@pytest.mark.long
def test_archiving_makes_room_in_a_full_redis_and_a_large_one_comes_back_whole(deployment, author):
    chat, redis = author.chat(MEMORY), deployment.redis
    texts = [f"{number} {'bell ' * 2000}" for number in range(1000)]
    for start in range(0, len(texts), 100):
        chat.say(*texts[start : start + 100])
    save(deployment)
    with full(redis):
        assert archive_saved(deployment) == 1
        assert "refusing writes" in problem(chat.get("/messages"), 503)
    assert chat.texts() == texts


def test_many_requests_at_once_wake_it_once_and_all_apply(deployment, author, chat):
    with ThreadPoolExecutor() as threads:
        reads = [threads.submit(chat.texts) for _ in range(4)]
        writes = [threads.submit(chat.call, "delta_stat", name="gold", delta=1) for _ in range(4)]
        fork = threads.submit(chat.fork)
    assert [read.result() for read in reads] == [["The bell sank."]] * 4
    assert all(write.result() for write in writes)
    assert (chat.stat("gold"), fork.result().texts(), count_archived(deployment)) == (14, ["The bell sank."], 0)


def test_a_kept_answer_is_given_again_even_without_the_store(deployment, author):
    chat, once, again = author.chat(STATS, user="ann"), {"Idempotency-Key": "pay"}, {"Idempotency-Key": "say"}
    chat.call("set_stat", name="gold", value=10)
    player, call = chat.via(key=author.new_key("player", user="ann")), tool_call("delta_stat", name="gold", delta=-1)
    body = {"messages": [{"role": "user", "content": "Keep the change."}]}
    answers = chat.calls(call, headers=once), ok(player.post("/messages", body, headers=again))
    archive_all(deployment)
    away = folder_of(deployment).rename(deployment.folder / "away")

    assert (chat.calls(call, headers=once), ok(player.post("/messages", body, headers=again))) == answers

    away.rename(folder_of(deployment))
    assert (chat.stat("gold"), chat.texts()) == (9, ["Keep the change."])


def test_a_stranger_neither_sees_it_nor_wakes_it(deployment, author, chat):
    stranger = chat.via(key=author.new_key("player", user="bob", manage=True))
    for response in (stranger.get(), stranger.get("/messages"), stranger.delete()):
        problem(response, 404)
    assert is_archived(deployment, author, chat)


def test_an_open_event_stream_outlasts_the_archive(deployment, author):
    chat = author.chat(STATS)
    with chat.events() as events:
        assert archive_all(deployment) == 1
        chat.call("set_stat", name="gold", value=1)
        assert next(events)[1] == "store"


@pytest.mark.parametrize("fault", ["changed", "missing", "older", "another's"])
def test_a_bad_snapshot_is_reported_and_never_played(deployment, author, chat, fault, tmp_path):
    folder = folder_with(deployment, "conversations", chat.id)
    older = shutil.copytree(folder, tmp_path / "older")
    chat.call("set_stat", name="gold", value=3)
    other = author.conversation(chat.character)
    archive_all(deployment)
    sound = shutil.copytree(folder, tmp_path / "sound")
    if fault == "changed":
        [[file]] = steps_of(folder)
        file.write_bytes(file.read_bytes().replace(b"sank", b"rang"))
    else:
        shutil.rmtree(folder)
        if fault != "missing":
            shutil.copytree(older if fault == "older" else folder_with(deployment, "conversations", other.id), folder)

    again = {"character": chat.character, "user": "ann"}
    for response in (chat.get("/messages"), chat.put("", again), chat.post("/commands", {"script": "/help"})):
        assert "missing or damaged" in problem(response, 503)
    assert str(folder) in deployment.workers[0].output()

    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(sound, folder)
    assert (chat.stat("gold"), chat.texts()) == (3, ["The bell sank."])


def test_anothers_snapshot_is_not_taken_for_a_later_one(deployment, author, chat):
    other = author.conversation(chat.character)
    archive_all(deployment)
    other.say("Awake again.")
    archive_all(deployment)
    shutil.rmtree(folder := folder_with(deployment, "conversations", chat.id))
    shutil.copytree(folder_with(deployment, "conversations", other.id), folder)
    assert "missing or damaged" in problem(chat.get("/messages"), 503)


@pytest.mark.parametrize("what", ["conversation", "character", "user", "tenant"])
def test_deleting_needs_no_wake_up_and_leaves_nothing(deployment, operator, author, chat, what):
    root = root_of(deployment, author, chat)
    assert holds(folder_of(deployment), "The bell")
    away = folder_of(deployment).rename(deployment.folder / "away")
    paths = {"conversation": f"/conversations/{chat.id}", "character": f"/characters/{chat.character}"}
    paths |= {"user": "/users/ann", "tenant": f"/tenants/{author.tenant}"}

    ok((operator if what == "tenant" else author).delete(paths[what]))

    away.rename(folder_of(deployment))
    save(deployment)
    assert holds(folder_of(deployment), "The bell") is False
    assert root.encode() not in everything_in(deployment.redis)
    assert count_archived(deployment) == 0


def test_an_id_that_is_used_again_begins_afresh(deployment, author, chat):
    size = stored_bytes(deployment, author)
    ok(chat.delete())
    assert stored_bytes(deployment, author) < size
    author.conversation(chat.character, chat.id)
    archive_all(deployment)
    assert chat.texts() == []


def test_saving_everything_afresh_leaves_its_snapshot_alone(deployment, chat):
    folder = folder_with(deployment, "conversations", chat.id)
    before = files_in(folder)
    command(deployment, "snapshot", "--all")
    assert files_in(folder) == before
    assert chat.stat("gold") == 10


def test_an_empty_store_is_refused_until_nothing_is_archived(deployment, chat, tmp_path):
    empty = SnapshotFolder(tmp_path)
    with pytest.raises(ForeignFolder, match=r"only copy of the archived conversations \(1\)"):
        save(deployment, empty)
    assert empty.is_empty()
    save(deployment)

    assert chat.stat("gold") == 10
    save(deployment, empty)
    assert not empty.is_empty()


def test_a_restore_leaves_archived_only_what_was_not_played_since(deployment, author, chat):
    played = author.conversation(chat.character)
    archive_all(deployment)
    played.say("Back again.")
    save(deployment)
    listed, size = ok(author.get("/conversations", order="recent")), stored_bytes(deployment, author)

    wipe_and_restore(deployment)

    assert (is_archived(deployment, author, chat), is_archived(deployment, author, played)) == (True, False)
    assert (ok(author.get("/conversations", order="recent")), stored_bytes(deployment, author)) == (listed, size)
    assert (chat.stat("gold"), played.texts(), count_archived(deployment)) == (10, ["Back again."], 0)


def test_listing_an_earlier_releases_conversations_leaves_the_others_idle_time(deployment, author):
    root, redis = root_of(deployment, author, author.chat()), deployment.redis
    redis.zadd(keys.AWAKE, {root: 1})
    redis.delete(keys.ENROLLED)
    with_database(deployment.redis_url, idle.enrol)
    assert (redis.exists(keys.ENROLLED), redis.zscore(keys.AWAKE, root)) == (1, 1)
