"""A Redis beside snapshots that are not, or no longer, its own."""

import shutil

import pytest

from storystate.storage.snapshots.pairing import ForeignFolder
from tests.harness.clients import MEMORY
from tests.harness.snapshots import command, files_in, folder_of, restored_texts, save, wipe
from tests.harness.stored import full


@pytest.fixture
def chat(deployment, author):
    chat = author.chat(MEMORY)
    chat.say("first")
    save(deployment)
    return chat


@pytest.fixture
def backup(deployment, chat, tmp_path):
    shutil.copytree(folder_of(deployment), tmp_path / "snapshots")
    return tmp_path


def copy_redis(deployment):
    """Returns a function that takes Redis back to this moment."""
    redis = deployment.redis
    lasting = [key for key in redis.scan_iter() if redis.ttl(key) == -1 and not key.startswith(b"ss:q:")]
    copy = {key: redis.dump(key) for key in lasting}

    def go_back():
        wipe(deployment)
        for key, value in copy.items():
            redis.restore(key, 0, value, replace=True)

    return go_back


def say_and_save(deployment, chat, *texts):
    for text in texts:
        chat.say(text)
        command(deployment, "snapshot")


def assert_is_not_saved(deployment, chat, cause):
    before = files_in(folder_of(deployment))
    chat.say("astray")
    with pytest.raises(ForeignFolder, match=cause):
        save(deployment)
    assert files_in(folder_of(deployment)) == before


def test_a_redis_that_went_back_to_old_data_does_not_overwrite_newer_snapshots(deployment, chat):
    go_back = copy_redis(deployment)
    say_and_save(deployment, chat, "second", "third")
    go_back()
    assert_is_not_saved(deployment, chat, "newer than this Redis")
    assert restored_texts(deployment, chat) == ["first", "second", "third"]


def test_snapshots_go_on_after_failovers_that_lose_only_the_last_moment(deployment, chat):
    for text in ("second", "third"):
        go_back = copy_redis(deployment)
        say_and_save(deployment, chat, "lost")
        go_back()
        say_and_save(deployment, chat, text)
    assert restored_texts(deployment, chat) == ["first", "second", "third"]


def test_a_volume_that_went_back_is_not_called_up_to_date(deployment, chat, backup):
    say_and_save(deployment, chat, "second")
    shutil.rmtree(folder_of(deployment))
    shutil.copytree(backup / "snapshots", folder_of(deployment))
    assert "an older copy" in command(deployment, "snapshot", status=1)
    shutil.rmtree(folder_of(deployment))
    save(deployment)
    assert restored_texts(deployment, chat) == ["first", "second"]


def test_changes_that_were_saved_to_a_backup_by_mistake_do_not_go_unnoticed(deployment, chat, backup):
    chat.say("second")
    command(deployment, "snapshot", data_dir=backup)
    assert_is_not_saved(deployment, chat, "an older copy")


def test_a_redis_restored_from_a_backup_is_not_mixed_into_the_newer_volume(deployment, chat, backup):
    say_and_save(deployment, chat, "second")
    wipe(deployment)
    command(deployment, "restore", data_dir=backup)
    assert_is_not_saved(deployment, chat, "not made from this Redis")


def test_a_replaced_redis_that_comes_back_does_not_write_beside_its_successor(deployment, chat):
    go_back = copy_redis(deployment)
    restored_texts(deployment, chat)
    save(deployment)
    go_back()
    assert_is_not_saved(deployment, chat, "not made from this Redis")


def test_an_interrupted_restore_is_not_finished_from_other_snapshots(deployment, chat, backup):
    say_and_save(deployment, chat, "second")
    restored_texts(deployment, chat)
    deployment.redis.delete("ss:tenants", "ss:snap:origin", *deployment.redis.keys("ss:tenant:*"))
    assert "interrupted restore" in command(deployment, "restore", status=1, data_dir=backup)


def test_a_damaged_origin_is_named(deployment, chat):
    (folder_of(deployment) / "origin.json").write_text("{")
    assert_is_not_saved(deployment, chat, "origin.json cannot be understood")


def test_a_full_redis_is_still_saved(deployment, chat):
    say_and_save(deployment, chat, "second")
    chat.say("third")
    with full(deployment.redis):
        command(deployment, "snapshot")
    assert restored_texts(deployment, chat) == ["first", "second", "third"]


def test_the_command_does_not_make_up_an_empty_redis_to_save(deployment, tmp_path):
    assert "no embedded Redis" in command(deployment, "snapshot", status=1, redis_url="", data_dir=tmp_path)
    assert list(tmp_path.iterdir()) == []
