from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.clients import MEMORY, STATS, ok, problem


@pytest.fixture
def chat(author):
    return author.chat(STATS)


def message(message_id, content):
    return {"id": message_id, "role": "user", "content": content}


def test_messages_follow_the_head(chat):
    chat.say("question")
    chat.at("A", "start").say("answer A")
    chat.at("B", "start").say("answer B")
    assert (chat.texts(), chat.at("A").texts()) == (["question", "answer B"], ["question", "answer A"])
    chat.move_head("start")
    assert chat.texts() == ["question"]


def test_a_resent_message_is_recorded_once(chat):
    chat.say(message("m1", "hello"))
    assert chat.say(message("m1", "hello"), message("m2", "again"), message("m2", "again")) == ["m1", "m2", "m2"]
    assert chat.texts() == ["hello", "again"]


def test_an_edit_or_deletion_holds_on_every_branch_and_changes_no_store(chat):
    for turn in "AB":
        chat.at(turn, "start").say(message("m1", "one"), message("m2", "two"))
    chat.command("stats set HP 5")
    assert ok(chat.patch("/messages/m1", {"content": "uno"}))["content"] == "uno"
    ok(chat.delete("/messages/m2"))
    chat.at("C", "start").say(message("m2", "two"))
    assert [chat.at(turn).texts() for turn in "ABC"] == [["uno"], ["uno"], []]
    assert chat.at("B").stat("HP") == 5
    problem(chat.delete("/messages/m2"), 404)


def test_another_branchs_message_is_not_overwritten_by_its_id(chat):
    chat.at("A", "start").say(message("m", "first"))
    swipe = {"turn": "B", "parent": "start", "messages": [message("m", "second")]}
    assert "its own id" in problem(chat.post("/messages", swipe), 409)
    assert (chat.head(), chat.texts()) == ("A", ["first"])


def test_openai_style_content_is_read_as_text(chat):
    parts = [{"type": "text", "text": "look"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    chat.say({"role": "user", "name": "Mara", "content": parts}, {"role": "assistant", "content": None})
    listed = chat.all("/messages", "messages")
    assert [(each["name"], each["content"]) for each in listed] == [("Mara", "look"), (None, "")]


def test_a_messages_time_is_kept_in_utc(chat):
    chat.say(*(message(None, "hi") | {"time": time} for time in ("1905-12-03T09:00:00", "1905-12-03T18:00:00+09:00")))
    assert [each["time"] for each in chat.all("/messages", "messages")] == ["1905-12-03T09:00:00Z"] * 2
    too_early = message(None, "hi") | {"time": "0001-01-01T00:00:00+05:00"}
    assert "`time`" in problem(chat.post("/messages", {"messages": [too_early]}), 422)


def test_the_turn_and_its_parent_can_be_named_in_the_query(chat):
    for turn in "AB":
        ok(chat.post("/messages", {"messages": [message(turn, turn)]}, params={"turn": turn, "parent": "start"}))
    assert chat.texts() == ["B"]


def test_a_branch_can_be_listed_while_another_is_being_written(author):
    chat = author.chat(MEMORY)
    chat.command(f"memory set long {'x' * 300}")
    chat.at("A", "start").say("on A")
    other = chat.at("B", "start")
    with ThreadPoolExecutor(3) as threads:
        writes = [threads.submit(other.command, f"memory set long {'x' * 300}{n}") for n in range(150)]
        while not writes[-1].done():
            assert chat.at("A").texts() == ["on A"]
    assert all(write.result() for write in writes)
