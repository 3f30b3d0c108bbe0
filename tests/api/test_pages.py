import pytest

from tests.harness.clients import MEMORY, ok


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_a_page_of_messages_ends_with_the_one_that_fills_it_and_the_next_goes_on_from_there(author, order):
    chat = author.chat(MEMORY)
    ids = chat.say("a", "b" * 4_200_000, "gone", "c" * 4_200_000, "d")
    ok(chat.delete(f"/messages/{ids.pop(2)}"))
    first = ok(chat.get("/messages", order=order))
    second = ok(chat.get("/messages", order=order, cursor=first["next_cursor"]))
    ids = ids if order == "oldest" else ids[::-1]
    assert [[each["id"] for each in page["messages"]] for page in (first, second)] == [ids[:3], ids[3:]]
    assert second["next_cursor"] is None


def test_a_long_page_of_conversations_is_whole_and_shows_long_last_messages(author):
    character = author.character(MEMORY)
    chats = [author.conversation(character, f"chat-{number:03}") for number in range(104)]
    for chat in chats[:4]:
        chat.say("x" * 300_000)
    page = ok(author.get("/conversations", limit=103))
    assert [each["id"] for each in page["conversations"]] == [chat.id for chat in chats[:103]]
    assert [each["last_message"]["content"] for each in page["conversations"][:4]] == ["x" * 200] * 4
    assert len(ok(author.get("/conversations", cursor=page["next_cursor"]))["conversations"]) == 1
