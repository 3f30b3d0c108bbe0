"""What the release stored opens whole, and its story goes on. If a test here fails, mend the code."""

import io
import json
import shutil
import zipfile

import pytest

from tests.harness.clients import STATS, Api, Chat, Operator, ok
from tests.released import saga
from tests.released.release import TODAY, run, serving, unpack
from tests.snapshots.story import without_additions


@pytest.fixture
def stored(tmp_path):
    return unpack("stored.tar.gz", tmp_path)


@pytest.fixture
def told(stored):
    return json.loads((stored / "saga.json").read_text())


def key_in(file):
    return file.read_text().strip()


def files_of(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def assert_exports_as_released(url, told, exports):
    author = Api(url, told["keys"]["author"])
    found = {name: author.get(path).content for name, path in saga.EXPORTS.items()}
    assert files_of(found["character.zip"]) == files_of((exports / "character.zip").read_bytes())
    sidecars = (files_of(each) for each in ((exports / "conversation.zip").read_bytes(), found["conversation.zip"]))
    saga.assert_same_answers(*({name: json.loads(text) for name, text in each.items()} for each in sidecars))
    released, today = json.loads((exports / "user.json").read_text()), json.loads(found["user.json"])
    for conversation in released["conversations"]:
        # The raw entries follow the storage.
        del conversation["stored"]
    assert without_additions(today, released) == released


def test_the_data_folder_of_serve_is_served(stored, told):
    data, example = stored / "data", unpack("characters.tar.gz", stored) / "examples/innkeeper"
    admin_key, example_key = key_in(data / "admin.key"), key_in(data / "example.key")
    with serving(TODAY, data, "--example", example) as url:
        saga.assert_same_answers(told["answers"], saga.answers(url, told))
        assert_exports_as_released(url, told, stored / "exports")
        saga.assert_repeats_get_the_kept_answers(url, told)
        saga.go_on(Operator(url, admin_key), told)

        inn = Chat(url, example_key, "demo", "innkeeper")
        gold = json.loads((example / f"{STATS}.agent.json").read_text())["stats"]["gold"]["value"]
        inn.call("delta_stat", name="gold", delta=-5)
        assert inn.stat("gold") == gold - 5
    assert key_in(data / "example.key") == example_key


@pytest.mark.long
def test_snapshots_that_the_release_began_and_today_went_on_with_are_restored(stored, told):
    data = stored / "data"
    with serving(TODAY, data) as url:
        saga.go_on(Operator(url, key_in(data / "admin.key")), told)
        played = saga.answers(url, told)
    shutil.rmtree(data / "redis")
    run(TODAY, data, "restore")
    with serving(TODAY, data) as url:
        assert saga.answers(url, told) == played


def test_the_snapshots_are_restored(stored, told):
    data = stored / "data"
    shutil.rmtree(data / "redis")
    run(TODAY, data, "restore")
    with serving(TODAY, data) as url:
        saga.assert_same_answers(told["answers"], saga.answers(url, told))
        assert_exports_as_released(url, told, stored / "exports")
        saga.go_on(Operator(url, key_in(data / "admin.key")), told)


def test_an_exported_character_is_imported_and_takes_its_exported_stores(author, stored):
    character = (stored / "exports/character.zip").read_bytes()
    assert ok(author.post("/characters/troll/import", content=character))["diagnostics"] == []
    assert files_of(author.get("/characters/troll/export").content) == files_of(character)
    chat = author.conversation("troll", user="ann")
    for name, text in files_of((stored / "exports/conversation.zip").read_bytes()).items():
        if name.endswith(".agent.json"):
            chat.set_store(name.removeprefix("bridge.").removesuffix(".agent.json"), json.loads(text))
    chat.call("chronicle", line="It sleeps.")
    assert (chat.stat("HP"), chat.store("my.scribe")) == (78, {"lines": 3})
    assert chat.memories() == {"last blow": "It bites your ear."}
