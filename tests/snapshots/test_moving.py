"""`storystate snapshot --to`, between folders and buckets."""

import asyncio
import shutil
from unittest.mock import AsyncMock, patch

import pytest

from storystate.storage.snapshots import pairing
from storystate.storage.snapshots.folders import SnapshotFolder
from storystate.storage.snapshots.pairing import ForeignFolder
from tests.harness.archive import Killed, archive_all, is_archived, wake
from tests.harness.clients import MEMORY, ok, problem
from tests.harness.snapshots import command, files_in, folder_of, folder_with, save, steps_of, wipe_and_restore


@pytest.fixture
def archived(deployment, author):
    chat = author.chat(MEMORY)
    chat.say("asleep")
    assert archive_all(deployment) == 1
    return chat


@pytest.fixture
def use(deployment, monkeypatch):
    """Gives the commands other settings, as the workers would get."""
    original = deployment.settings
    return lambda **settings: monkeypatch.setattr(deployment, "settings", original | settings)


def before(monkeypatch, name, action):
    """Once, ahead of that function of pairing.py."""
    original = getattr(pairing, name)

    async def preceded(*arguments):
        monkeypatch.setattr(pairing, name, original)
        await asyncio.to_thread(action)
        return await original(*arguments)

    monkeypatch.setattr(pairing, name, preceded)


@pytest.mark.long
def test_snapshots_move_to_a_bucket_and_back_with_the_archive(deployment, author, archived, bucket, use, tmp_path):
    chat = author.conversation(archived.character)
    chat.say("in a folder")
    save(deployment)
    assert f"STORYSTATE_SNAPSHOT_URL={bucket.url}" in command(
        deployment, "snapshot", "--to", bucket.url, **bucket.variables
    )
    with pytest.raises(ForeignFolder):
        save(deployment)
    shutil.rmtree(folder_of(deployment))

    use(**bucket.settings)
    chat.say("in a bucket")
    command(deployment, "snapshot")
    assert f"STORYSTATE_DATA_DIR={tmp_path}" in command(deployment, "snapshot", "--to", str(tmp_path))

    use(data_dir=tmp_path)
    wipe_and_restore(deployment)
    assert is_archived(deployment, author, archived)
    assert wake(deployment, author, archived)
    assert (archived.texts(), chat.texts()) == (["asleep"], ["in a folder", "in a bucket"])


def test_what_happens_during_a_move_arrives_too(deployment, author, use, monkeypatch, tmp_path):
    kept = author.chat(MEMORY)
    early, late = (author.conversation(kept.character) for _ in range(2))
    kept.say("ballast " * 2000)
    save(deployment)

    def while_workers_write():
        kept.say("saved meanwhile")
        ok(early.delete())
        save(deployment)

    def while_none_may():
        kept.say("not saved yet")
        ok(late.delete())
        assert "being moved" in command(deployment, "snapshot", status=1)
        assert "is running" in command(deployment, "snapshot", "--to", str(tmp_path / "elsewhere"), status=1)

    before(monkeypatch, "close", while_workers_write)
    before(monkeypatch, "hand_over", while_none_may)
    command(deployment, "snapshot", "--to", str(tmp_path))
    use(data_dir=tmp_path)
    save(deployment)
    assert len(steps_of(folder_with(deployment, "conversations", "ballast"))) == 3
    wipe_and_restore(deployment)
    assert kept.texts()[1:] == ["saved meanwhile", "not saved yet"]
    for deleted in (early, late):
        problem(deleted.get(), 404)


def test_a_move_that_fails_leaves_the_workers_their_store(deployment, archived, monkeypatch, tmp_path):
    def fail():
        raise OSError("the disk is on fire")

    before(monkeypatch, "hand_over", fail)
    assert "on fire" in command(deployment, "snapshot", "--to", str(tmp_path), status=1)
    save(deployment)
    assert "not finished" in command(deployment, "restore", "--check", status=3, data_dir=tmp_path)


@pytest.mark.parametrize("is_handed_over", [False, True])
def test_a_move_that_was_killed_is_run_again(deployment, author, archived, use, tmp_path, is_handed_over):
    hand_over = pairing.hand_over

    async def die(*arguments):
        if is_handed_over:
            await hand_over(*arguments)
        raise Killed

    with patch.multiple(pairing, hand_over=die, reopen=AsyncMock()), pytest.raises(Killed):
        command(deployment, "snapshot", "--to", str(tmp_path))
    with pytest.raises(ForeignFolder):
        save(deployment)

    command(deployment, "snapshot", "--to", str(tmp_path))
    use(data_dir=tmp_path)
    command(deployment, "restore", "--check")
    assert wake(deployment, author, archived)


def test_damage_is_mended_from_redis_or_else_named(deployment, author, archived, use, tmp_path):
    chat = author.conversation(archived.character)
    chat.say("awake")
    save(deployment)
    [[lost]], [[mended]] = (steps_of(folder_with(deployment, "conversations", text)) for text in ("asleep", "awake"))
    for file in (lost, mended):
        file.write_bytes(b"[]")
    printed = command(deployment, "snapshot", "--to", str(tmp_path), status=3)
    assert (str(lost) in printed, str(mended) in printed) == (True, False)
    use(data_dir=tmp_path)
    save(deployment)
    assert folder_with(deployment, "conversations", "awake")


def test_other_snapshots_are_not_written_over(deployment, author, tmp_path):
    save(deployment)
    shutil.copytree(folder_of(deployment), SnapshotFolder(tmp_path).path)
    author.chat(MEMORY)
    command(deployment, "snapshot")
    backup = files_in(tmp_path)
    assert "other snapshots" in command(deployment, "snapshot", "--to", str(tmp_path), status=1)
    assert files_in(tmp_path) == backup
    save(deployment)
