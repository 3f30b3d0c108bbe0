"""Something happens before each step of archiving and of waking in turn."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import Mock

import pytest

from storystate.storage import keys
from storystate.storage.archive import waking
from storystate.storage.redis.transaction import Stale
from storystate.storage.snapshots import changes
from storystate.storage.snapshots.folders import OwnerFolder, SnapshotFolder
from storystate.storage.snapshots.pairing import ForeignFolder
from storystate.storage.snapshots.saving import Round
from storystate.storage.snapshots.stores import Damaged, Postponed
from tests.harness.archive import Killed, archive_all, archive_saved, count_archived, interrupted, is_archived, wake
from tests.harness.clients import STATS, ok, problem
from tests.harness.processes import frozen, wait_until
from tests.harness.snapshots import (
    command,
    everything_in,
    files_in,
    folder_of,
    lasting_data,
    one_round,
    save,
    wipe_and_restore,
    with_snapshots,
)
from tests.harness.stored import root_of, stored_bytes

pytestmark = pytest.mark.long

SECRET = "The bell sank."


class Race:
    """What happens to one conversation, and what must hold of it afterwards."""

    def __init__(self, deployment, author):
        self.deployment, self.author = deployment, author
        self.chat = author.chat(STATS, user="ann")
        self.root = root_of(deployment, author, self.chat)
        self.chat.at("t1").say(SECRET)
        self.chat.at("t2").call("set_stat", name="gold", value=10)
        self.texts = [SECRET]

    def write(self):
        self.chat.say("It rang.")
        self.texts.append("It rang.")

    def read(self):
        assert self.chat.texts() == self.texts

    def delete(self):
        ok(self.chat.delete())
        self.texts = None

    def erase(self):
        ok(self.author.delete("/users/ann"))
        self.texts = None

    def begin_anew(self):
        self.delete()
        self.author.conversation(self.chat.character, self.chat.id, user="ann")
        self.texts = []

    def write_and_archive(self):
        self.write()
        self.save_all()
        with suppress(Stale, Postponed):
            archive_saved(self.deployment, patience=0)

    def save_all(self):
        async def work(snapshots, database):
            await changes.mark_all_unsaved(database)
            await snapshots.save(Round(math.inf))

        with_snapshots(self.deployment, work)

    def kill(self):
        raise Killed

    def check(self):
        deployment = self.deployment
        assert count_archived(deployment) == is_archived(deployment, self.author, self.chat)
        self._check_answers()
        archive_all(deployment)
        self._check_answers()
        save(deployment)
        if not self.texts:
            assert SECRET not in repr((everything_in(deployment.redis), files_in(folder_of(deployment))))
        ok(self.author.delete(f"/characters/{self.chat.character}"))
        save(deployment)
        assert not [key for key in lasting_data(deployment.redis) if key.startswith(self.root.encode())]

    def _check_answers(self):
        if self.texts is None:
            problem(self.chat.get(), 404)
        else:
            self.read()
        if self.texts:
            assert (self.chat.stat("gold"), self.chat.at("t1").texts()) == (10, [SECRET])


def at_each_step(deployment, author, event, prepare, work):
    """Returns how many steps there were."""
    step, happened = -1, True
    while happened:
        step += 1
        race = Race(deployment, author)
        prepare(deployment)
        with interrupted(step, getattr(race, event)) as happened, suppress(Killed, Stale, Postponed):
            work(race)
        race.check()
    return step


@pytest.mark.parametrize("event", ["write", "delete", "erase", "begin_anew", "write_and_archive", "save_all", "kill"])
def test_archiving_loses_nothing_and_revives_nothing(deployment, author, event):
    assert at_each_step(deployment, author, event, save, lambda _: archive_saved(deployment)) >= 8


@pytest.mark.parametrize("event", ["read", "write_and_archive", "delete", "erase", "begin_anew", "save_all", "kill"])
def test_waking_loses_nothing_and_revives_nothing(deployment, author, event, monkeypatch):
    # So that the worker soon takes over from the wake-up that is held up.
    monkeypatch.setattr(waking, "LEASE_MS", 300)
    assert at_each_step(deployment, author, event, archive_all, lambda race: wake(deployment, author, race.chat)) >= 5


def test_what_a_killed_wake_up_wrote_is_cleared(deployment, author, monkeypatch):
    race = Race(deployment, author)
    archive_all(deployment)
    with interrupted(3, race.kill), pytest.raises(Killed):
        wake(deployment, author, race.chat)
    assert deployment.redis.delete(keys.waking(race.root))
    assert deployment.redis.exists(f"{race.root}:state")

    assert archive_all(deployment) == 0

    assert not deployment.redis.exists(f"{race.root}:state")
    race.check()


def test_what_a_wake_up_has_written_is_left_alone_while_it_holds_its_lease(deployment, author, monkeypatch):
    monkeypatch.setattr(waking, "LEASE_MS", 600_000)
    race = Race(deployment, author)
    archive_all(deployment)
    with interrupted(3, race.kill), pytest.raises(Killed):
        wake(deployment, author, race.chat)
    with pytest.raises(Stale):
        archive_all(deployment)
    assert deployment.redis.exists(f"{race.root}:state")


def test_a_conversation_whose_job_waits_is_not_archived(deployment, author):
    race = Race(deployment, author)
    save(deployment)
    with ThreadPoolExecutor() as threads, frozen(deployment):
        threads.submit(race.write)
        wait_until(lambda: deployment.redis.exists(keys.lane(race.root)), "the job")
        with pytest.raises(Stale):
            archive_saved(deployment)
    deployment.wait_until_ready()


def test_a_snapshot_that_lacks_anything_keeps_the_conversation_in_redis(deployment, author, monkeypatch):
    race, write = Race(deployment, author), OwnerFolder.write
    save(deployment)
    with monkeypatch.context() as patch:
        patch.setattr(OwnerFolder, "write", lambda *given: write(*given[:2], (e for e in given[2] if e.key != "t1")))
        with pytest.raises(Damaged, match="does not hold what was just written"):
            archive_saved(deployment)
    assert not is_archived(deployment, author, race.chat)
    race.check()


def going_back(redis):
    """Gives what loses all later writes, as a failover can."""
    behind = {key: redis.dump(key) for key in [*redis.keys("ss:t:*"), keys.ARCHIVED] if redis.ttl(key) == -1}

    def go_back():
        redis.delete(*redis.keys("ss:t:*"))
        for key, dumped in behind.items():
            redis.restore(key, 0, dumped, replace=True)

    return go_back


def test_a_snapshot_that_is_ahead_of_its_stub_is_played_and_charged(deployment, author):
    race, redis = Race(deployment, author), deployment.redis
    archive_all(deployment)
    go_back = going_back(redis)
    race.write()
    save(deployment)
    listed, usage = ok(author.get("/conversations", order="recent")), redis.hget(*redis.keys("ss:t:*:usage"), "bytes")
    go_back()

    race.read()

    assert ok(author.get("/conversations", order="recent")) == listed
    assert redis.hget(*redis.keys("ss:t:*:usage"), "bytes") == usage


def test_a_stub_that_is_behind_catches_up_with_its_version_and_its_users_bytes(deployment, author, namespace):
    race, redis = Race(deployment, author), deployment.redis
    versions = f"/characters/{race.chat.character}/versions"
    ok(author.post(versions))
    ok(race.chat.patch("", {"version": 1}))
    archive_all(deployment)
    go_back, size = going_back(redis), stored_bytes(deployment, author)
    race.write()
    ok(race.chat.patch("", {"version": None}))
    save(deployment)
    go_back()
    redis.set(counted := namespace.user("ann").stored_bytes, 0)

    race.read()

    assert int(redis.get(counted)) == stored_bytes(deployment, author) - size > 0
    ok(author.delete(f"{versions}/1"))


def test_an_empty_store_does_not_take_over_from_under_an_archiving(deployment, author, tmp_path, monkeypatch):
    race, take_over = Race(deployment, author), SnapshotFolder.is_empty
    save(deployment)

    def archive_meanwhile(folder):
        with ThreadPoolExecutor() as threads:
            assert threads.submit(archive_saved, deployment).result() == 1
        return take_over(folder)

    with monkeypatch.context() as patch:
        patch.setattr(SnapshotFolder, "is_empty", archive_meanwhile)
        with pytest.raises(ForeignFolder, match="only copy"):
            save(deployment, SnapshotFolder(tmp_path))
    race.check()


def test_a_removal_that_may_yet_arrive_holds_up_the_archiving_of_a_namesake(deployment, author, monkeypatch):
    race = Race(deployment, author)
    save(deployment)
    race.delete()
    with monkeypatch.context() as patch:
        patch.setattr(SnapshotFolder, "late_seconds", 60)
        patch.setattr(OwnerFolder, "remove", Mock(side_effect=TimeoutError))
        assert one_round(deployment).failures
    author.conversation(race.chat.character, race.chat.id)

    with pytest.raises(Stale):
        archive_all(deployment)

    assert deployment.redis.delete(keys.snapshot_writers(race.root))
    assert archive_all(deployment) == 1


def test_a_restore_that_is_repeated_counts_each_stub_once(deployment, author):
    race = Race(deployment, author)
    archive_all(deployment)
    wipe_and_restore(deployment)
    # What the last step of a restore writes.
    deployment.redis.delete(keys.TENANTS, keys.tenant(author.tenant), keys.ORIGIN, keys.GENERATION)

    command(deployment, "restore")

    assert count_archived(deployment) == 1
    race.check()
