import fcntl
import json
import os
import re
import shutil
import sys

import pytest

from storystate.storage.snapshots import changes
from storystate.storage.snapshots.entries import decode_entries, encode_entries, entry_of
from storystate.storage.snapshots.folders import LOCKS
from tests.harness.archive import Killed
from tests.harness.clients import MEMORY, ok
from tests.harness.processes import wait_until
from tests.harness.snapshots import (
    command,
    files_in,
    folder_of,
    folder_with,
    one_round,
    save,
    start_afresh,
    steps_of,
    wipe,
    wipe_and_restore,
)


def test_a_snapshot_adds_only_what_changed_as_readable_json(deployment, author):
    chat, untouched = author.chat(MEMORY), author.chat(MEMORY)
    chat.set_store(MEMORY, {"memories": {f"key {n}": f"value {n}" for n in range(500)}})
    untouched.say("asleep")
    save(deployment)
    folder, other = (folder_with(deployment, "conversations", text) for text in ("value 499", "asleep"))
    before, other_before = files_in(folder), files_in(other)

    chat.call("set_memory", key="key 7", value="赤い竜")
    save(deployment)

    [[first], [added]] = steps_of(folder)
    assert first.read_bytes() == before[first.relative_to(folder)]
    assert files_in(other) == other_before
    cells = [entry for entry in json.loads(added.read_text()) if entry["section"] == "state"]
    assert [(cell["key"], cell["value"]) for cell in cells] == [("key 7", "赤い竜")]
    assert "赤い竜" in added.read_text()
    assert {file.stat().st_mode & 0o077 for file in folder.iterdir()} == {0}


def test_additions_are_merged_once_they_outweigh_the_rest(deployment, author):
    chat = author.chat(MEMORY)
    for n in range(12):
        chat.call("set_memory", key="mood", value=f"mood {n}")
        save(deployment)
    folder = folder_with(deployment, "conversations", "mood 11")
    named = [file for step in steps_of(folder) for file in step]
    assert len(named) < 6
    assert set(folder.iterdir()) == {*named, folder / "manifest.json"}


def test_no_id_reaches_a_path(deployment, author):
    names = ["chat", "Chat", "CHAT", "..\\..\\up", "...", "nul", "a:b*?", "é", "e\u0301", "%2e%2e", "竜" * 200]
    for name in names:
        author.conversation(author.character({"id": MEMORY, "scope": "user"}, name=name), name, user=name)
    save(deployment)
    paths = [path.relative_to(folder_of(deployment)).as_posix() for path in folder_of(deployment).rglob("*")]
    assert all(re.fullmatch(r"[a-z0-9/-]+(\.json)?", path) for path in paths)
    for kind in ("characters", "shared", "conversations"):
        assert len(list(folder_of(deployment).glob(f"stories/*/{kind}/*"))) == len(names)


@pytest.mark.parametrize("content", [b"1.10", b'{\n "a": 1 }', b" 1", b"{}\n", b"null", b"", b"\xff", b"[" * 9000])
def test_a_value_comes_back_byte_for_byte(content):
    [entry] = decode_entries(encode_entries([entry_of("state", "a\x1fb", b"3 " + content)]))
    assert (entry.collection, entry.key, entry.position, entry.content) == ("a", "b", 3, content)


def test_a_crash_at_any_point_leaves_a_whole_snapshot(deployment, author, monkeypatch, tmp_path):
    chat = author.chat(MEMORY)
    chat.say("ballast " * 2000)
    save(deployment)
    sync, copies = os.fsync, []

    def copy_the_disk(descriptor):
        sync(descriptor)
        copies.append(tmp_path / str(len(copies)))
        shutil.copytree(folder_of(deployment), copies[-1] / "snapshots")

    chat.say("second")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", copy_the_disk)
        save(deployment)

    seen = []
    for copy in copies:
        wipe(deployment)
        command(deployment, "restore", data_dir=copy)
        seen.append(chat.texts()[1:])
    assert len(copies) > 2
    assert seen == [[]] * (len(copies) - 1) + [["second"]]


def test_changes_that_a_dead_writer_took_are_not_lost(deployment, author, monkeypatch):
    chat = author.chat(MEMORY)
    chat.say("ballast " * 2000)
    save(deployment)
    chat.say("taken")

    def die(_):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", die)
        with pytest.raises(Killed):
            save(deployment)
    chat.say("after")
    save(deployment)
    wipe_and_restore(deployment)
    assert chat.texts()[1:] == ["taken", "after"]


def test_a_scan_that_skipped_fields_is_made_again(deployment, author, monkeypatch):
    chat, memories = author.chat(MEMORY), {f"key {n}": "value" for n in range(1000)}
    chat.set_store(MEMORY, {"memories": memories})
    scan = changes.scan

    async def continued_by_another_server(*arguments):
        monkeypatch.undo()
        async for page in scan(*arguments):
            yield page[::2]

    monkeypatch.setattr(changes, "scan", continued_by_another_server)
    save(deployment)
    wipe_and_restore(deployment)
    assert (changes.scan, chat.memories()) == (scan, memories)


def test_a_snapshot_has_one_writer_at_a_time(deployment, author):
    save(deployment)
    author.chat(MEMORY)
    before = files_in(folder_of(deployment))
    locks = [(folder_of(deployment) / "locks" / name).open("ab") for name in LOCKS]
    for lock in locks:
        fcntl.flock(lock, fcntl.LOCK_EX)
    held_up = one_round(deployment)
    assert files_in(folder_of(deployment)) == before
    for lock in locks:
        lock.close()
    assert (held_up.saved, held_up.postponed, one_round(deployment).saved) == (0, 2, 2)


def test_an_empty_redis_leaves_the_snapshots_alone(deployment, operator, author):
    author.chat(MEMORY)
    save(deployment)
    before = files_in(folder_of(deployment))
    wipe(deployment)
    assert "storystate restore" in command(deployment, "snapshot", status=1)
    ok(operator.post("/tenants", {"id": author.tenant}))
    ok(operator.delete(f"/tenants/{author.tenant}"))
    assert "storystate restore" in command(deployment, "snapshot", "--all", status=1)
    assert files_in(folder_of(deployment)) == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_keeps_the_last_snapshot_and_lets_deletions_through(deployment, author):
    chat, doomed = author.chat(MEMORY), author.chat(MEMORY)
    chat.say("before")
    doomed.say("doomed")
    save(deployment)
    folder, removed = (folder_with(deployment, "conversations", text) for text in ("before", "doomed"))
    before = files_in(folder)
    for draft in (folder / "manifest.draft", folder_of(deployment) / "origin.draft"):
        draft.symlink_to("/dev/full")
    chat.say("after")
    ok(doomed.delete())
    assert "No space left" in command(deployment, "snapshot", status=1)
    assert (files_in(folder), removed.exists()) == (before, False)
    save(deployment)
    assert folder_with(deployment, "conversations", "after") == folder


def test_a_worker_saves_before_it_stops(deployment, operator, author):
    chat, [worker] = author.chat(MEMORY), deployment.workers
    chat.say("last words")
    assert ok(operator.get("/ops/summary"))["snapshot_pending"] == 4
    try:
        assert worker.stop() == 0
        assert folder_with(deployment, "conversations", "last words")
        assert ok(operator.get("/ops/summary"))["snapshot_pending"] == 0
    finally:
        start_afresh(deployment)
        worker.start()
        deployment.wait_until_ready()
        wait_until((folder_of(deployment) / "origin.json").exists, "the worker's first round")


def test_a_new_volume_gets_everything(deployment, operator, author):
    author.chat({"id": MEMORY, "scope": "user"}, user="ann")
    ok(operator.post("/keys", {"role": "monitor"}))
    save(deployment)
    folders = {file.parent for file in files_in(folder_of(deployment))}
    shutil.rmtree(folder_of(deployment))
    save(deployment)
    assert {file.parent for file in files_in(folder_of(deployment))} == folders


def test_the_command_does_not_take_the_snapshots_to_a_wrong_folder(deployment, author, tmp_path):
    save(deployment)
    assert "STORYSTATE_DATA_DIR" in command(deployment, "snapshot", status=1, data_dir=tmp_path)
    save(deployment)


def test_writing_everything_afresh_mends_damage_and_drops_old_text(deployment, author):
    chat = author.chat(MEMORY)
    _, regretted = chat.say("ballast " * 2000, "regretted")
    save(deployment)
    ok(chat.delete(f"/messages/{regretted}"))
    save(deployment)
    [part] = steps_of(folder_with(deployment, "conversations", "regretted"))[0]
    part.write_bytes(part.read_bytes().replace(b"ballast", b"Ballast"))
    command(deployment, "snapshot", "--all")
    command(deployment, "restore", "--check")
    assert b"regretted" not in b"".join(files_in(folder_of(deployment)).values())


def test_changes_too_long_for_one_script_are_saved_whole(deployment, author):
    chat, texts = author.chat(MEMORY), [letter * 3_000_000 for letter in "ab"]
    save(deployment)
    chat.say(*texts)
    save(deployment)
    wipe_and_restore(deployment)
    assert chat.texts() == texts
