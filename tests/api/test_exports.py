import json
from decimal import Decimal
from io import BytesIO
from zipfile import ZipFile

from tests.harness.clients import MEMORY, STATS, ok, problem


def sidecars(chat, **params):
    response = chat.get("/export", **params)
    assert response.status_code == 200, response.text
    with ZipFile(BytesIO(response.content)) as archive:
        return {name: json.loads(archive.read(name)) for name in archive.namelist()}


def test_a_users_export_has_every_branch_and_nothing_of_others(author):
    character = author.character({"id": MEMORY, "scope": "user"}, {"id": STATS, "debug": True})
    first, second = (author.conversation(character, name, user="ann") for name in ("first", "second"))
    first.at("a", "start").say("left behind")
    ok(first.put("/files/run/abandoned.txt", content="an old note"))
    first.at("b", "start").say("kept")
    first.command("stats set gold 0.10")
    second.call("set_memory", key="name", value="Ann")
    key = ok(author.post("/keys", {"role": "player", "conversation": "second"}))
    author.conversation(character, user="bob").say("bob's secret")

    response = author.get("/users/ann")
    export = ok(response)

    assert [each["id"] for each in export["conversations"]] == ["first", "second"]
    exported = export["conversations"][0]
    assert [(each["turn"], each["content"]) for each in exported["messages"]] == [("a", "left behind"), ("b", "kept")]
    assert exported["turns"] == first.all("/turns", "turns")
    assert exported["stores"][STATS]["stats"]["gold"]["value"] == Decimal("0.10")
    assert exported["stores"][MEMORY] == {"memories": {"name": "Ann"}}
    assert exported["log"] == ok(first.get("/log"))
    assert "an old note" in str(exported["stored"])
    assert [each["id"] for each in export["keys"]] == [key["id"]]
    assert "bob" not in response.text


def test_shared_stores_are_exported_after_the_last_conversation_is_gone(author):
    chat = author.chat({"id": MEMORY, "scope": "user"}, user="ann")
    chat.call("set_memory", key="name", value="Ann")
    ok(chat.delete())
    export = ok(author.get("/users/ann"))
    [shared] = export["shared"]
    assert (export["conversations"], shared["character"]) == ([], chat.character)
    assert ("name", "Ann") in [(entry["key"], entry["value"]) for entry in shared["stored"]]


def test_what_a_user_wrote_about_themselves_is_exported(author):
    labels = {"persona": {"name": "Ann", "description": "A nurse."}, "title": "Night shift", "metadata": {"pinned": 1}}
    author.chat(user="ann", **labels)
    [exported] = ok(author.get("/users/ann"))["conversations"]
    assert {name: exported[name] for name in labels} == labels


def test_an_unknown_user_is_named(author):
    assert "'nobody'" in problem(author.get("/users/nobody"), 404)


def test_stores_and_logs_are_exported_as_sidecar_files(author):
    chat = author.conversation(author.character(MEMORY, {"id": STATS, "debug": True}), "conversation_01")
    chat.at("t1").command("memory set name Ann\nstats set HP 5\nstats delta HP 1")
    chat.preload()
    files = sidecars(chat)
    log = files.pop(f"conversation_01.{STATS}.agent-log.json")
    assert files == {f"conversation_01.{agent}.agent.json": chat.store(agent) for agent in (MEMORY, STATS)}
    assert log == {
        "entries": chat.get("/log").json()["entries"],
        "injection": ok(chat.get("/log"))["injections"][STATS],
    }
    assert sidecars(chat, turn="start")[f"conversation_01.{MEMORY}.agent.json"] == {"memories": {}}


def test_sidecar_names_are_safe_on_any_disk(author):
    character = author.character("my.notes", "my.NOTES")
    for name in ("..\\..\\C:up", "竜" * 200):
        names = list(sidecars(author.conversation(character, name)))
        assert len({name.casefold() for name in names}) == 2
        assert all(len(name.encode()) < 255 and name[0] != "." and not {"\\", ":"} & set(name) for name in names)


def test_a_conversation_too_large_to_hold_is_exported_whole_and_in_order_of_time(author):
    chat = author.chat(MEMORY, user="ann")
    texts = {"2001-01-03": "c" * 1_500_000, "2001-01-01": "a" * 1_500_000, "2001-01-02": "b" * 1_500_000}
    chat.say(*({"role": "user", "content": text, "time": f"{day}T00:00:00Z"} for day, text in texts.items()))
    (exported,) = ok(author.get("/users/ann"))["conversations"]
    assert [each["content"] for each in exported["messages"]] == sorted(texts.values())
    sections = [entry["section"] for entry in exported["stored"]]
    assert list(dict.fromkeys(sections))[:3] == ["journal", "records", "state"]
