from decimal import Decimal

import pytest

from storystate.storage import keys
from tests.chat.frontend import ask
from tests.harness.clients import STATS, Api, ok, problem
from tests.harness.stored import stored_bytes


def recent(api, **params):
    return [each["id"] for each in api.all("/conversations", "conversations", order="recent", **params)]


@pytest.fixture
def chats(author):
    """Made in the order of their ids."""
    hero, mara = author.character(STATS, name="hero"), author.character(STATS, name="mara")
    made = {"a": (hero, "ann"), "b": (mara, "ann"), "c": (hero, "bob"), "d": (hero, "ann")}
    return {name: author.conversation(character, name, user=user) for name, (character, user) in made.items()}


def test_playing_puts_a_conversation_first_and_reading_does_not(author, chats, provider):
    provider.script("Hello.")
    plays = [
        ("a", lambda chat: chat.at("t1").say({"id": "m", "role": "user", "content": "Hi."})),
        ("b", lambda chat: chat.call("set_stat", name="HP", value=1)),
        ("c", lambda chat: ask(chat, "Hi.")),
        ("a", lambda chat: ok(chat.patch("/messages/m", {"content": "Ho."}))),
        ("d", lambda chat: ok(chat.patch("", {"title": "Mine"}))),
        ("a", lambda chat: chat.move_head("start")),
    ]
    for name, play in plays:
        play(chats[name])
        assert recent(author)[0] == name
    chats["b"].preload()
    chats["b"].call("get_stats")
    assert recent(author) == ["a", "d", "c", "b"]
    listed = author.all("/conversations", "conversations", order="recent")
    assert listed == [ok(chats[name].get()) for name in "adcb"]
    assert listed == sorted(listed, key=lambda each: each["updated"], reverse=True)


@pytest.mark.parametrize("limit", [1, 2, 100])
def test_lists_are_by_user_and_character_too(author, chats, limit):
    assert recent(author, limit=limit) == ["d", "c", "b", "a"]
    assert recent(author, limit=limit, user="ann") == ["d", "b", "a"]
    assert recent(author, limit=limit, character="hero") == ["d", "c", "a"]
    assert recent(author, limit=limit, character="hero", user="ann") == ["d", "a"]
    ok(chats["d"].delete())
    assert recent(author, limit=limit, user="ann") == ["b", "a"]


def test_a_filtered_page_is_filled(author, chats):
    page = ok(author.get("/conversations", order="recent", user="ann", character="mara", limit=1))
    assert [each["id"] for each in page["conversations"]] == ["b"]


def test_paging_passes_conversations_of_the_same_moment(author, chats, deployment, namespace):
    deployment.redis.zadd(keys.by_recency(namespace.conversations), dict.fromkeys(chats, 5), xx=True)
    assert recent(author, limit=1) == ["d", "c", "b", "a"]


def test_a_wrong_order_or_cursor_is_refused(author, chats):
    problem(author.get("/conversations", order="best"), 422)
    by_id = ok(author.get("/conversations", limit=1))["next_cursor"]
    problem(author.get("/conversations", order="recent", cursor=by_id), 422)


def test_each_credential_lists_and_deletes_within_its_binding(author, chats):
    def manager(**binding):
        return Api(author.url, author.new_key("player", manage=True, **binding))

    assert recent(manager()) == ["d", "c", "b", "a"]
    assert recent(manager(user="bob")) == recent(manager(conversation="c")) == ["c"]
    assert recent(manager(user="ann", conversation="c")) == recent(author.token(characters=[])) == []
    assert recent(author.token(characters=["hero"])) == ["d", "a"]
    assert recent(author.token(conversation="b")) == ["b"]
    ann = author.token()
    assert [each["id"] for each in ann.all("/conversations", "conversations", character="hero")] == ["a", "d"]
    problem(ann.get("/conversations", user="bob"), 403)
    problem(ann.delete("/conversations/c"), 404)
    ok(ann.delete("/conversations/a"))
    ok(manager(user="bob").delete("/conversations/c"))
    assert recent(author) == ["d", "b"]


def test_the_last_message_follows_the_head_edits_and_deletions(author):
    chat = author.chat(STATS)

    def last():
        return (message := ok(chat.get())["last_message"]) and (message["role"], message["content"])

    assert last() is None
    chat.at("t1").say("Hi.", {"id": "r", "role": "assistant", "content": "x" * 300}, {"role": "system", "content": "!"})
    assert last() == ("assistant", "x" * 200)
    chat.at("t2", "start").say("Other.")
    assert last() == ("user", "Other.")
    chat.move_head("t1")
    ok(chat.patch("/messages/r", {"content": "Edited."}))
    assert last() == ("assistant", "Edited.")
    ok(chat.delete("/messages/r"))
    assert last() == ("user", "Hi.")


def test_a_title_and_metadata_are_kept_forked_changed_and_cleared(author):
    metadata = {"pinned": True, "volume": 0.5, "tags": ["a"]}
    chat = author.chat(STATS, title="The inn", metadata=metadata)

    def labels(response):
        return ok(response)["title"], ok(response)["metadata"]

    assert labels(chat.fork().get()) == ("The inn", metadata | {"volume": Decimal("0.5")})
    assert "title" in problem(chat.put("", {"character": chat.character, "title": "Another"}), 409)
    assert labels(chat.patch("", {"metadata": {}})) == ("The inn", {})
    assert labels(chat.patch("", {"title": None})) == labels(chat.get()) == (None, {})
    ok(chat.patch("", {"title": "é" * 200, "metadata": {"a": "x" * 4088}}))
    for wrong in ({"title": "x" * 201}, {"title": 5}, {"metadata": {"a": "x" * 4089}}, {"metadata": [2**70]}):
        assert next(iter(wrong)) in problem(chat.patch("", wrong), 422)


def test_labels_count_as_stored(operator, author, deployment):
    hero = author.character()
    before = stored_bytes(deployment, author)
    operator.limit(author, stored_bytes=before + 3000)
    chat = author.conversation(hero, metadata={"a": "x" * 2000})
    assert "stored_bytes" in problem(chat.patch("", {"metadata": {"a": "x" * 4000}}), 413)
    ok(chat.patch("", {"metadata": None}))
    ok(chat.delete())
    assert stored_bytes(deployment, author) == before
