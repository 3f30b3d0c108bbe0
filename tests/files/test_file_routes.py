import pytest

from tests.harness.clients import MEMORY, ok, problem


def put(chat, path, content, agent="run", **options):
    return chat.put(f"/files/{agent}/{path}", content=content, params=chat.place, **options)


def get(chat, path, agent="run"):
    return chat.get(f"/files/{agent}/{path}", turn=chat.place.get("turn"))


@pytest.mark.parametrize(
    "content",
    [b"", b"\xef\xbb\xbfone\r\ntwo\0", "赤い竜".encode() * 9000, bytes(range(256)) * 200],
    ids=["empty", "marked", "long", "binary"],
)
def test_a_file_comes_back_byte_for_byte_as_an_attachment(author, content):
    chat = author.chat()
    saved = ok(put(chat, "notes/竜.html", content))
    assert saved == {"agent": "run", "turn": "start", "path": "notes/竜.html", "size": len(content)}
    response = get(chat, "notes/竜.html")
    assert response.content == content
    assert response.headers["x-content-type-options"] == "nosniff"
    assert response.headers["content-disposition"].startswith("attachment")


def test_files_are_listed_in_order_and_apart_for_each_agent(author):
    chat = author.chat(MEMORY)
    for path in ("b", "a/z", "B", "c"):
        ok(put(chat, path, b"12"))
    ok(put(chat, "other", b"", agent=MEMORY))
    ok(chat.delete("/files/run/c"))
    ok(chat.delete("/files/run/never-there"))
    assert chat.all("/files/run", "files", limit=2) == [{"path": path, "size": 2} for path in ("B", "a/z", "b")]
    assert "'other'" in problem(get(chat, "other"), 404)
    assert chat.memories() == {}


def test_files_follow_turns_and_forks(author):
    chat = author.chat()
    ok(put(chat.at("one"), "map", b"cellar" * 5000))
    ok(put(chat.at("swipe-a", "one"), "map", b"tower"))
    ok(put(chat.at("swipe-b", "one"), "key", b"brass"))
    assert get(chat, "map").content == b"cellar" * 5000
    assert get(chat.at("swipe-a"), "map").content == b"tower"
    fork = chat.fork(turn="swipe-a")
    assert get(fork, "map").content == b"tower"
    problem(get(fork, "key"), 404)
    ok(put(fork, "map", b"moat"))
    chat.move_head("swipe-a")
    assert get(chat, "map").content == b"tower"
    chat.move_head("start")
    assert chat.all("/files/run", "files") == []


def test_the_files_of_an_agent_with_user_scope_are_shared(author):
    character = author.character({"id": MEMORY, "scope": "user"})
    first, second, stranger = (author.conversation(character, user=user) for user in ("ann", "ann", "bo"))
    ok(put(first, "diary", b"day one", agent=MEMORY))
    assert get(second, "diary", MEMORY).content == b"day one"
    problem(get(stranger, "diary", MEMORY), 404)


def test_if_match_guards_an_edit(author):
    chat = author.chat()
    problem(put(chat, "a", b"0", headers={"If-Match": "*"}), 412)
    etag = put(chat, "a", b"1").headers["etag"]
    assert get(chat, "a").headers["etag"] == etag
    ok(put(chat, "a", b"2", headers={"If-Match": etag}))
    problem(put(chat, "a", b"3", headers={"If-Match": etag}), 412)
    assert get(chat, "a").content == b"2"


def test_the_limit_counts_all_of_an_agents_files(operator):
    chat = operator.tenant(agent_files_bytes=100).chat()
    ok(put(chat, "a", b"x" * 60))
    assert "agent_files_bytes" in problem(put(chat, "b", b"x" * 41), 413)
    ok(put(chat, "b", b"x" * 40))
    ok(chat.delete("/files/run/a"))
    ok(put(chat, "b", b"x" * 100))


@pytest.mark.parametrize(
    "path", ["a%5Cb", "a%01b", "caf%E9", "a//b", "/a", "a/", "a/%2E%2E/b", "x" * 1025], ids=lambda path: path[:12]
)
def test_a_bad_path_is_refused(author, path):
    assert "cannot be a file's path" in problem(put(author.chat(), path, b""), 422)
