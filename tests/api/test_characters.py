import pytest

from tests.harness.clients import MEMORY, RANDOM, STATS, ok, problem


def save(author, *agents, **files):
    return author.put("/characters/c", {"config": {"agents": list(agents)}, "files": files})


def test_a_saved_character_reads_back_with_its_other_keys_untouched(author):
    body = (
        b'{"config": {"agents": ["studio.random"], "odds": 0.1000000000000000000001, "big": 12345678901234567890123}}'
    )
    saved = author.put("/characters/c", content=body)
    assert saved.content == author.get("/characters/c").content
    assert b'"odds":0.1000000000000000000001,"big":12345678901234567890123' in saved.content
    character = ok(saved)
    assert [tool["function"]["name"] for tool in character["tools"]] == ["roll_dice", "random_percent"]
    assert character["commands"] == [{"word": "roll", "agent": RANDOM, "usage": "roll DICE"}]
    assert (character["diagnostics"], character["unverified"]) == ([], False)


@pytest.mark.parametrize(
    ("agents", "cause"),
    [
        (["studio.memory-stor"], "Did you mean 'studio.memory-store'?"),
        ([MEMORY, {"id": MEMORY}], "agents[0] and agents[1]"),
        ([{"id": "studio.mine", "implementation": "me.code"}], "'studio.mine'"),
        ([{"id": "me.notes", "implementation": MEMORY}], "not composable"),
        ([{"id": MEMORY, "scope": "world"}], "scope"),
        ([{"scope": "user"}], "`id`"),
        ([7], "agents[0]"),
    ],
)
def test_a_wrong_config_is_refused_whole(author, agents, cause):
    ok(save(author, STATS, old="kept"))
    assert cause in problem(save(author, *agents, new="lost"), 422)
    assert [file["path"] for file in ok(author.get("/characters/c"))["files"]] == ["config.json", "old"]


@pytest.mark.parametrize("path", ["../x", "/x", "a//b", "a/./b", "a\\b", "a\nb", "", "x" * 1025, "config.json/x"])
def test_unsafe_paths_are_refused(author, path):
    problem(save(author, **{path: "text"}), 422)
    problem(author.get("/characters/c"), 404)


def test_files_are_raw_bytes_served_as_attachments(author):
    ok(save(author))
    content, path = bytes(range(256)), '/characters/c/files/art/赤 "1".html'
    etag = author.put(path, content=content).headers["etag"]
    served = author.get(path)
    assert (served.content, served.headers["etag"]) == (content, etag)
    assert served.headers["content-type"] == "application/octet-stream"
    assert served.headers["x-content-type-options"] == "nosniff"
    assert served.headers["content-disposition"] == "attachment; filename*=UTF-8''%E8%B5%A4%20%221%22.html"
    problem(author.put(path, content=b"late", headers={"If-Match": '"other"'}), 412)
    ok(author.delete(path))
    problem(author.get(path), 404)
    problem(author.delete("/characters/c/files/config.json"), 422)


def test_a_config_saved_on_windows_applies_at_the_next_request(author):
    chat = author.chat(STATS)
    config = '\ufeff{\r\n "agents": ["studio.random"]\r\n}\r\n'
    path = f"/characters/{chat.character}/files/config.json"
    assert "Save it as UTF-8" in problem(author.put(path, content=config.encode("utf-16")), 422)
    assert "line 2" in problem(author.put(path, content=b'{\n "agents": [,]\n}'), 422)
    ok(author.put(path, content=config.encode()))
    assert chat.call("random_percent", min=7, max=7) == "7"


@pytest.mark.parametrize("default", ["{", "[]", '{"stats": {"HP": 5}}'])
def test_a_broken_default_saves_with_a_diagnostic_and_its_agent_is_inactive(author, default):
    character = ok(save(author, STATS, RANDOM, **{f"{STATS}.agent.json": default}))
    assert [(found["path"], found["severity"]) for found in character["diagnostics"]] == [
        (f"{STATS}.agent.json", "error")
    ]
    assert [agent["active"] for agent in character["agents"]] == [False, True]
    assert "no tool" in author.conversation("c").refusal("get_stats")


def test_characters_and_conversations_are_listed_in_pages(author):
    for name in "cab":
        author.character(name=name)
        for user in ("ann", "bob"):
            author.conversation(name, f"{name}-{user}", user=user)

    def conversations(**filters):
        return [each["id"] for each in author.all("/conversations", "conversations", limit=2, **filters)]

    assert [each["id"] for each in author.all("/characters", "characters", limit=2)] == ["a", "b", "c"]
    assert len(conversations()) == 6
    assert conversations(user="bob") == ["a-bob", "b-bob", "c-bob"]
    assert conversations(character="b") == ["b-ann", "b-bob"]
    assert conversations(character="c", user="ann") == ["c-ann"]
    assert "cursor" in problem(author.get("/characters", cursor="!"), 422)


def test_repeating_a_conversations_creation_changes_nothing(author):
    chat = author.chat(STATS, user="ann")
    chat.command("stats set HP 1")
    ok(chat.put("", {"character": chat.character, "user": "ann"}))
    problem(chat.put("", {"character": chat.character, "user": "bob"}), 409)
    problem(chat.put("", {"character": author.character(), "user": "ann"}), 409)
    assert chat.stat("HP") == 1
    assert "'nobody'" in problem(author.put("/conversations/new", {"character": "nobody"}), 404)


@pytest.mark.parametrize("name", ["赤い竜", "a:b {x} *", "50%41", "Case", "a?b#c", "stores"])
def test_any_text_can_be_an_id(author, name):
    chat = author.conversation(author.character(MEMORY, name=name), name, user=name)
    chat.at(name).call("set_memory", key=f"{name}\x1f\0/", value=name)
    assert chat.memories() == {f"{name}\x1f\0/": name}
    assert [ok(chat.get())[field] for field in ("id", "character", "user", "head")] == [name] * 4


def test_an_acknowledgement_lasts_until_a_new_custom_agent_appears(author):
    assert ok(save(author, MEMORY, "my.diary"))["unverified"]
    assert not ok(author.post("/characters/c/acknowledge"))["unverified"]
    assert not ok(save(author, "my.diary", STATS))["unverified"]
    assert not ok(author.put("/characters/c/files/config.json", {"agents": ["my.diary"]}))["unverified"]
    assert ok(save(author, "my.diary", "my.map"))["unverified"]
    assert not ok(save(author, "my.diary"))["unverified"]
    withdrawn = {"agents": ["my.diary"], "acknowledgedAgents": []}
    assert ok(author.put("/characters/c", {"config": withdrawn}))["unverified"]


def test_a_bad_agent_id_is_explained_in_words(author):
    assert "no slash" in problem(save(author, "my/diary"), 422)


@pytest.mark.parametrize("path", ["notes//a.txt", "notes/a.txt/", "notes/caf%E9.txt"])
def test_a_file_url_that_the_router_would_mend_is_refused(author, path):
    ok(save(author, **{"notes/a.txt": "kept"}))
    url = f"/characters/c/files/{path}"
    for answer in (author.put(url, content=b"lost"), author.get(url), author.delete(url)):
        assert "cannot be a file's path" in problem(answer, 422)
    assert author.get("/characters/c/files/notes/a.txt").text == "kept"
