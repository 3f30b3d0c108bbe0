"""Saving, reading, copying and putting back one owner, in each kind of store."""

import pytest

from storystate.storage.snapshots.copying import copy_snapshot
from storystate.storage.snapshots.folders import SnapshotFolder
from storystate.storage.snapshots.owners import Owner
from storystate.storage.snapshots.reading import read_whole
from storystate.storage.snapshots.rebuilding import put_back
from storystate.storage.snapshots.stores import Damaged, Missing
from tests.harness.clients import MEMORY
from tests.harness.snapshots import lasting_data, save, store_of, with_snapshots


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.long)])
def store(request, deployment):
    return store_of(deployment) if request.param == "folder" else request.getfixturevalue("bucket").store()


@pytest.fixture
def owner(deployment, author, store):
    chat = author.chat(MEMORY)
    chat.say("ballast " * 2000)
    save(deployment, store)
    chat.call("set_memory", key="name", value="赤い竜")
    save(deployment, store)
    [owner] = [each for each in store.owners() if each.kind == "conversations"]
    return owner


def contents(snapshot):
    return sorted((each.section, each.collection, each.key, each.position, each.content) for each in snapshot.entries)


def test_an_owner_is_saved_whole_and_put_back_as_it_was(deployment, store, owner):
    assert len(store.of(owner).manifest().steps) == 2
    manifest = with_snapshots(deployment, lambda snapshots, _: snapshots.save_whole(owner), store)
    assert len(manifest.steps) == 1
    before = lasting_data(deployment.redis)
    deployment.redis.delete(*deployment.redis.keys(f"{owner.root}:*"))
    deployment.redis.hdel(owner.root, "record", "snapshot")

    async def bring_back(snapshots, database):
        snapshot = await snapshots.read(owner)
        assert snapshot.token == manifest.token
        await (await put_back(database, snapshot)).commit(database)

    with_snapshots(deployment, bring_back, store)
    assert lasting_data(deployment.redis) == before


def test_a_copy_holds_the_same_and_is_readable_in_a_folder(store, owner, tmp_path):
    folder = SnapshotFolder(tmp_path)
    copy_snapshot(store, folder, owner)
    original, copy = read_whole(store, owner), read_whole(folder, owner)
    assert (contents(copy), copy.token) == (contents(original), original.token)
    assert any('"value":"赤い竜"' in file.read_text() for file in folder.of(owner).path.iterdir())


def test_a_snapshot_that_is_not_there_is_missing(store, owner):
    with pytest.raises(Missing):
        read_whole(store, Owner("conversations", owner.namespace, "0" * 32))


@pytest.mark.parametrize("store", ["folder"], indirect=True)
def test_a_lost_part_is_damage_and_an_unreadable_one_is_not(store, owner):
    file = store.of(owner).path / store.of(owner).manifest().parts[-1].file
    file.unlink()
    with pytest.raises(Damaged) as caught:
        read_whole(store, owner)
    assert not isinstance(caught.value, Missing)
    file.mkdir()
    with pytest.raises(IsADirectoryError):
        read_whole(store, owner)
