import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from storystate.settings import StartupError
from storystate.storage.snapshots import restoring
from storystate.storage.snapshots.folders import SnapshotFolder
from tests.harness.clients import MEMORY, STATS, Api, ok, problem, tool_call
from tests.harness.inside import with_database
from tests.harness.snapshots import (
    assert_restores_as_it_is,
    command,
    data_in,
    files_in,
    folder_of,
    folder_with,
    lasting_data,
    save,
    steps_of,
    wipe,
    wipe_and_restore,
)
from tests.snapshots import story


def flip_a_letter(file):
    file.write_bytes(file.read_bytes().replace(b"section", b"Section", 1))


def restore(deployment, report=print):
    folder = SnapshotFolder(folder_of(deployment).parent)
    with_database(deployment.redis_url, lambda database: restoring.restore(database, folder, report))


def test_a_wiped_redis_is_restored_to_equal_answers(deployment):
    told = story.Remembered(deployment)
    assert "up to date" in command(deployment, "snapshot")
    data = data_in(deployment)

    deployment.redis.flushall()
    assert "tenants: 2" in command(deployment, "restore")
    deployment.wait_until_ready()

    assert data_in(deployment) == data
    told.assert_unchanged()
    told.assert_same_events()
    story.go_on(deployment.url, told.keys)
    assert_restores_as_it_is(deployment)


def test_any_history_of_writes_and_snapshots_restores_exactly(deployment, author):
    chance = random.Random(7)
    character = author.character({"id": MEMORY, "scope": "user"}, {"id": STATS, "debug": True})
    chat = author.conversation(character, user="ann")
    chat.say(*(f"ballast {n} " * 100 for n in range(200)))
    turns = {"start": None}
    for n in range(100):
        turn, name = chance.choice(list(turns)), f"k{chance.randrange(5)}"
        match chance.randrange(8):
            case 0 | 1:
                chat.at(f"t{n}", turn).call("set_stat", name=name, value=n)
                turns[f"t{n}"] = turn
            case 2:
                chat.at(turn).say(f"message {n}")
            case 3:
                chat.move_head(turn)
            case 4 if turn != "start" and turn not in turns.values():
                ok(chat.delete(f"/turns/{turn}"))
                del turns[turn]
            case 5:
                chat.calls(tool_call("delete_memory", key=name), tool_call("set_memory", key=f"k{n % 5}", value=str(n)))
            case 6:
                ok(author.put(f"/characters/{character}/files/{name}", content=chance.randbytes(20)))
            case _:
                save(deployment)
    assert len(steps_of(folder_with(deployment, "conversations", "ballast"))) > 3
    assert_restores_as_it_is(deployment)


def test_after_a_restore_snapshots_add_again_and_nothing_lost_is_remembered(deployment, author):
    chat = author.chat("studio.history-search")
    chat.say("ballast " * 2000)
    save(deployment)
    chat.say("a heron")
    assert ok(chat.get("/search", q="heron"))["total"] == 1
    etag = chat.get("/head").headers["etag"]
    wipe_and_restore(deployment)
    chat.say("an otter")
    assert [ok(chat.get("/search", q=word))["total"] for word in ("heron", "otter")] == [0, 1]
    assert chat.get("/head").headers["etag"] != etag
    save(deployment)
    assert len(steps_of(folder_with(deployment, "conversations", "ballast"))) == 2


def test_a_snapshot_taken_during_writes_is_of_one_moment(deployment, author, tmp_path):
    chat = author.chat(MEMORY)
    chat.set_store(MEMORY, {"memories": {f"k{n}": "0" + " " * 200 for n in range(12_000)}})
    together = [f"k{n}" for n in range(0, 12_000, 500)]
    with ThreadPoolExecutor() as threads:
        saving, value = threads.submit(save, deployment), 0
        while not saving.done():
            value += 1
            chat.calls(*(tool_call("set_memory", key=key, value=str(value)) for key in together))
        saving.result()
    assert len(steps_of(folder_with(deployment, "conversations", "k11999"))[0]) > 1
    wipe_and_restore(deployment)
    memories = chat.memories()
    assert (len(memories), len({memories[key] for key in together})) == (12_000, 1)


def test_a_redis_that_holds_data_is_refused(deployment, author):
    author.chat(MEMORY)
    save(deployment)
    before = lasting_data(deployment.redis)
    assert "not empty" in command(deployment, "restore", status=1)
    assert lasting_data(deployment.redis) == before
    wipe(deployment)
    deployment.redis.set("another-application", "x")
    assert "not empty" in command(deployment, "restore", status=1)


def test_a_redis_that_holds_only_a_monitor_key_is_refused(deployment, operator, author):
    save(deployment)
    wipe(deployment)
    ok(operator.post("/keys", {"role": "monitor"}))
    with pytest.raises(StartupError, match="not empty"):
        restore(deployment)


def test_a_tenant_that_is_made_during_a_restore_stops_it(deployment, operator, author):
    author.chat(MEMORY)
    save(deployment)
    shutil.rmtree(folder_of(deployment) / "tenants")
    wipe(deployment)
    with pytest.raises(StartupError, match="made during the restore"):
        restore(deployment, lambda _: operator.tenant())


def test_a_tenant_without_a_snapshot_does_not_take_its_namesakes_id(deployment, operator, author, namespace, tmp_path):
    author.chat(MEMORY)
    save(deployment)
    old = shutil.copytree(
        folder_of(deployment), tmp_path / "old", ignore=shutil.ignore_patterns("origin.json", "tenants")
    )
    ok(operator.delete(f"/tenants/{author.tenant}"))
    successor = Api(author.url, ok(operator.post("/tenants", {"id": author.tenant}))["key"])
    save(deployment)
    shutil.copytree(old, folder_of(deployment), dirs_exist_ok=True)
    wipe(deployment)
    restore(deployment)
    assert {each["id"] for each in operator.all("/tenants", "tenants")} == {
        author.tenant,
        f"recovered-{namespace.name}",
    }
    assert successor.all("/conversations", "conversations") == []


def test_a_shared_store_without_its_character_can_still_be_deleted(deployment, author):
    chat = author.chat({"id": MEMORY, "scope": "user"}, user="ann")
    chat.call("set_memory", key="name", value="Ann")
    ok(chat.delete())
    save(deployment)
    shutil.rmtree(folder_with(deployment, "characters", chat.character))
    wipe(deployment)
    restore(deployment)
    ok(author.delete(f"/characters/{chat.character}"))
    problem(author.get("/users/ann"), 404)


def test_a_folder_without_snapshots_is_named(deployment):
    assert f"no snapshots in {folder_of(deployment)}" in command(deployment, "restore", status=1)


def test_an_interrupted_restore_can_be_repeated(deployment, author):
    author.chat(STATS).command("stats set HP 5")
    save(deployment)
    before = data_in(deployment)
    # All but the last step of a restore.
    deployment.redis.delete("ss:tenants", "ss:snap:origin", *deployment.redis.keys("ss:tenant:*"))
    command(deployment, "restore")
    assert data_in(deployment) == before


def test_damaged_files_are_named_and_the_rest_is_restored(deployment, author):
    character = author.character(MEMORY)
    names = ("flipped", "cut", "lost", "no-manifest", "bad-manifest", "late", "sound")
    chats = {name: author.conversation(character, name) for name in names}
    for name, chat in chats.items():
        chat.say(f"in {name}")
    save(deployment)
    chats["late"].say("later")
    save(deployment)
    folders = {name: folder_with(deployment, "conversations", f"in {name}") for name in names}
    damaged = {name: steps_of(folders[name])[-1][0] for name in ("flipped", "cut", "lost", "late")}
    damaged |= {name: folders[name] / "manifest.json" for name in ("no-manifest", "bad-manifest")}
    damaged["origin"] = folder_of(deployment) / "origin.json"
    for name in ("flipped", "late"):
        flip_a_letter(damaged[name])
    for name in ("cut", "bad-manifest", "origin"):
        damaged[name].write_bytes(damaged[name].read_bytes()[:20])
    for name in ("lost", "no-manifest"):
        damaged[name].unlink()
    (folders["sound"].parent / ".DS_Store").touch()
    wipe(deployment)

    for printed in (command(deployment, "restore", "--check", status=3), command(deployment, "restore", status=3)):
        assert all(str(file) in printed for file in damaged.values()), printed
        assert str(folders["sound"]) not in printed
    assert [each["id"] for each in author.all("/conversations", "conversations")] == ["late", "sound"]
    assert (chats["sound"].texts(), chats["late"].texts()) == (["in sound"], ["in late"])
    problem(chats["cut"].get(), 404)

    chats["late"].say("again")
    save(deployment)
    assert len(steps_of(folders["late"])) == 1
    assert damaged["flipped"].exists()


def test_conversations_outlive_damage_to_their_tenant_and_character(deployment, author):
    chat = author.chat(MEMORY)
    chat.call("set_memory", key="name", value="Ann")
    save(deployment)
    flip_a_letter(steps_of(folder_with(deployment, "characters", chat.character))[0][0])
    shutil.rmtree(folder_of(deployment) / "tenants")
    wipe(deployment)
    printed = command(deployment, "restore", status=3)
    assert f"restored as {author.tenant!r}" in printed
    assert f"The character {chat.character!r}" in printed
    assert chat.preload()["tools"] == []
    author.character(MEMORY, name=chat.character)
    assert chat.memories() == {"name": "Ann"}


@pytest.mark.parametrize("arguments", [["restore"], ["snapshot"]], ids=" ".join)
def test_snapshots_of_a_later_format_are_left_alone(deployment, author, arguments):
    save(deployment)
    origin = folder_of(deployment) / "origin.json"
    origin.write_text(json.dumps(json.loads(origin.read_text()) | {"format": 2}))
    before = files_in(folder_of(deployment))
    wipe(deployment)
    assert "Upgrade StoryState" in command(deployment, *arguments, status=1)
    assert files_in(folder_of(deployment)) == before


def test_published_versions_are_restored_with_the_stories_that_play_them(deployment, operator):
    author = operator.tenant()
    for text in ("one", "two", "three"):
        author.character(name="hero", files={"notes": text})
        ok(author.post("/characters/hero/versions"))
        save(deployment)
    chat = author.conversation("hero", version=1)
    ok(author.delete("/characters/hero/versions/2"))
    assert_restores_as_it_is(deployment)
    assert author.get("/characters/hero/versions/1/files/notes").text == "one"
    assert chat.id in problem(author.delete("/characters/hero/versions/1"), 409)
