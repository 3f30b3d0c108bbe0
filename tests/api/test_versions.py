import pytest

from tests.chat.frontend import ask
from tests.harness.clients import MEMORY, STATS, Chat, ok, problem, tool_call
from tests.harness.provider import calling
from tests.tracking.passes import damage, ended, findings

HERO = "/characters/hero"


def stats(**values):
    return {f"{STATS}.agent.json": {"stats": {name: {"value": value} for name, value in values.items()}}}


def values(chat):
    return {name: stat["value"] for name, stat in chat.store(STATS)["stats"].items()}


def publish(author, *agents, files=None, options=None):
    author.character(*agents, name="hero", files=files, options=options)
    return ok(author.post(f"{HERO}/versions"))["version"]


def move(chat, version):
    return ok(chat.patch("", {"version": version}))["version"]


def prompt(chat):
    return chat.post("/prompt", {"model": "m", "messages": [{"role": "user", "content": "hi"}]}).text


def test_versions_are_listed_read_restored_and_never_renumbered(author):
    publish(author, STATS, files={"a.txt": "one"})
    author.character(MEMORY, name="hero", files={"b.txt": "two"})
    assert ok(author.post(f"{HERO}/versions", {"note": "Memories"}))["version"] == 2
    listed = author.all(f"{HERO}/versions", "versions", limit=1)
    assert [(each["version"], each["note"]) for each in listed] == [(1, None), (2, "Memories")]
    assert ok(author.get(f"{HERO}/versions/1"))["character"]["config"] == {"agents": [STATS]}
    assert author.get(f"{HERO}/versions/1/files/a.txt").text == "one"

    restored = ok(author.post(f"{HERO}/versions/1/restore"))
    assert [file["path"] for file in restored["files"]] == ["a.txt", "config.json"]
    ok(author.delete(f"{HERO}/versions/1"))
    assert (author.get(f"{HERO}/files/a.txt").text, author.get(f"{HERO}/versions/2/files/b.txt").text) == ("one", "two")
    ok(author.delete(f"{HERO}/versions/2"))
    assert ok(author.post(f"{HERO}/versions"))["version"] == 3


def test_a_stale_client_neither_publishes_nor_restores_over_a_newer_save(author):
    author.character(name="hero", files={"a.txt": "one"})
    seen = {"If-Match": author.get(HERO).headers["ETag"]}
    ok(author.post(f"{HERO}/versions", headers=seen))
    ok(author.post(f"{HERO}/versions/1/restore", headers=seen))
    ok(author.put(f"{HERO}/files/a.txt", content="two"))
    for route in ("versions", "versions/1/restore"):
        assert "working copy has changed" in problem(author.post(f"{HERO}/{route}", headers=seen), 412)
    assert (author.get(f"{HERO}/files/a.txt").text, len(author.all(f"{HERO}/versions", "versions"))) == ("two", 1)


def test_bad_requests_name_their_cause(author):
    chat = author.conversation(author.character(name="hero"))
    assert "no published version" in problem(chat.patch("", {"version": "latest"}), 404)
    assert "no version 7" in problem(author.post("/conversations", {"character": "hero", "version": 7}), 404)
    for wrong in (0, "newest", 1.5, True, 2**70):
        problem(chat.patch("", {"version": wrong}), 422)
    problem(author.post(f"{HERO}/versions", {"note": "x" * 1001}), 422)
    problem(author.post(f"{HERO}/versions/1/restore"), 404)
    problem(author.delete(f"{HERO}/versions/{2**70}"), 422)


def test_versions_share_unchanged_files_and_give_their_room_back(operator, deployment):
    author = operator.tenant(stored_bytes=250_000, character_versions=4)
    for number in range(3):
        publish(author, files={"big.txt": "a" * 100_000, "small.txt": str(number)})
    publish(author, files={"big.txt": "b" * 100_000})
    assert "character_versions" in problem(author.post(f"{HERO}/versions"), 413)
    assert "stored_bytes" in problem(author.put(f"{HERO}/files/big.txt", content=b"c" * 100_000), 413)
    for number in (1, 2):
        ok(author.delete(f"{HERO}/versions/{number}"))
    assert author.get(f"{HERO}/versions/3/files/big.txt").text == "a" * 100_000
    ok(author.delete(f"{HERO}/versions/3"))
    ok(author.put(f"{HERO}/files/big.txt", content=b"c" * 100_000))
    ok(author.delete(HERO))
    author.character(name="hero", files={"big.txt": "d" * 249_000})
    assert author.all(f"{HERO}/versions", "versions") == []


def test_a_pinned_story_and_its_forks_are_not_touched_by_edits(author, provider):
    files = stats(HP=5) | {"instructions.md": "Be old.", "run.lua": "return 'old'"}
    ok(author.put(HERO, {"config": {"greetings": ["Old hello."]}}))
    ok(author.post(f"{HERO}/versions"))
    publish(author, STATS, files=files, options={"tracking": "after"})
    following, chat = author.conversation("hero"), author.conversation("hero", version="latest")
    publish(author, MEMORY, files={"instructions.md": "Be new."})
    assert author.conversation("hero", version=1, greeting=0).texts() == ["Old hello."]
    assert "Be new." in prompt(following)
    for each in (chat, chat.fork()):
        assert (ok(each.get())["version"], values(each), "Be old." in prompt(each)) == (2, {"HP": 5}, True)
        ok(each.post("/runs", {"path": "run.lua"}))
    provider.script("Ouch.", findings(damage(1)))
    assert (ended(chat, ask(chat, "I trip.").turn), values(chat)) == ("done", {"HP": 4})
    assert ok(chat.put("", {"character": "hero", "version": "latest"}))["version"] == 2
    problem(chat.put("", {"character": "hero", "version": 3}), 409)
    assert (move(chat, None), "Be new." in prompt(chat)) == (None, True)


def test_a_version_is_kept_while_a_story_plays_it(author):
    publish(author)
    publish(author)
    chat = author.conversation("hero", version=1)
    fork = chat.fork()
    group = author.conversation(author.character(), cast=["hero"])
    ok(author.post(f"/characters/{group.character}/versions"))
    move(group, 1)
    assert group.id in problem(author.delete(f"{HERO}/versions/2"), 409)
    ok(group.patch("", {"cast": None}))
    ok(author.delete(f"{HERO}/versions/2"))
    move(chat, None)
    assert fork.id in problem(author.delete(f"{HERO}/versions/1"), 409)
    ok(fork.delete())
    ok(author.delete(f"{HERO}/versions/1"))


@pytest.fixture
def moved(author):
    """A story that spent gold and lost its luck, and was then moved to a version with mana and memories."""
    publish(author, STATS, files=stats(gold=100, luck=1))
    chat = author.conversation("hero", version=1, user="ann")
    chat.at("t1").command("stats delta gold -10")
    chat.at("t2").set_store(STATS, {"stats": {"gold": {"value": 80}}})
    files = stats(Gold=5, luck=2, mana=10) | {f"{MEMORY}.agent.json": {"memories": {"home": "Ys"}}}
    publish(author, STATS, {"id": MEMORY, "scope": "user"}, files=files)
    move(chat, 2)
    return chat


def test_a_move_keeps_the_state_and_gives_what_is_new_on_every_branch(moved):
    assert (values(moved), moved.memories()) == ({"gold": 80, "mana": 10}, {"home": "Ys"})
    assert "now 7" in moved.at("swipe", "t1").call("delta_stat", name="mana", delta=-3)
    assert values(moved) == {"gold": 90, "luck": 1, "mana": 7}
    assert values(moved.fork(turn="start")) == {"gold": 100, "luck": 1, "mana": 10}
    moved.set_store(STATS, {"stats": {}})
    assert (move(moved, 1), move(moved, 2), values(moved)) == (1, 2, {})


def test_a_swipe_from_before_the_move_merges_with_a_write_made_meanwhile(moved, provider):
    def meanwhile(_):
        moved.command("stats delta mana 5")
        return "Done."

    spell = calling(tool_call("delta_stat", name="mana", delta=-3), tool_call("set_memory", key="k", value="v"))
    provider.script(spell)
    provider.fallback = meanwhile
    ask(moved, "I cast.", headers={"StoryState-Parent": "t1"})
    assert (moved.stat("mana"), moved.at("t1").stat("mana"), moved.memories()) == (12, 15, {"home": "Ys", "k": "v"})
    assert ok(moved.get("/log"))["entries"] == []


def test_a_story_on_the_working_copy_gets_the_defaults_that_were_added_since_it_began(author):
    chat = author.conversation(author.character(STATS, name="hero"))
    chat.command("stats set gold 3")
    publish(author, STATS, MEMORY, files=stats(gold=100, mana=10) | {f"{MEMORY}.agent.json": {"memories": {"a": "b"}}})
    updated = ok(chat.get())["updated"]
    assert (move(chat, "latest"), ok(chat.get())["updated"]) == (1, updated)
    assert (values(chat), chat.memories()) == ({"gold": 3, "mana": 10}, {"a": "b"})


def test_a_token_plays_and_sees_the_latest_version_and_cannot_choose(author):
    def save(name):
        ok(author.put(HERO, {"config": {"name": name, "greetings": [f"I am {name}."]}}))

    def begin(**body):
        return token.post("/conversations", {"character": "hero", "greeting": 0, **body})

    token = author.token()
    save("One")
    assert (ok(begin())["version"], ok(token.get(f"{HERO}/profile"))["name"]) == (None, "One")
    ok(author.post(f"{HERO}/versions"))
    old = Chat(author.url, token.key, ok(begin())["id"], "hero")
    save("Two")
    ok(author.post(f"{HERO}/versions"))
    save("Draft")
    begun = ok(begin(version=None))
    assert (begun["version"], begun["last_message"]["content"]) == (2, "I am Two.")
    assert ok(old.fork().get())["version"] == 1
    problem(begin(version=1), 403)
    for version in (2, "latest", None):
        problem(old.patch("", {"version": version}), 403)
        problem(token.post("/conversations", {"from": {"conversation": old.id}, "version": version}), 403)
    problem(token.get(f"{HERO}/profile", version=1), 403)
    readers = [(token, None), (author.token(conversation=old.id), None), (author, None), (author, 1)]
    names = [ok(reader.get(f"{HERO}/profile", version=version))["name"] for reader, version in readers]
    assert names == ["Two", "One", "Draft", "One"]
    assert ok(author.token("bob", conversation=old.id).get(f"{HERO}/profile"))["name"] == "Two"
