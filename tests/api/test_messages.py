import pytest

from tests.harness.clients import STATS, ok, problem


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
