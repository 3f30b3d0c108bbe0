import pytest

from tests.harness.clients import tool_call

TODOS = "studio.todo-list"


@pytest.fixture
def chat(author):
    chat = author.chat(TODOS)
    chat.call("add_todo", content="Buy rope")
    return chat


def test_only_open_todos_are_in_the_context(chat):
    chat.call("add_todo", id="oil", content="Oil the lamp", priority="HIGH")
    chat.call("add_todo", id="", content="Sweep")
    chat.call("update_todo", id="oil", status="in progress")
    chat.call("update_todo", id="sweep", status="cancelled")
    assert chat.preload()["context"] == (
        "## Todos\n- [pending, medium] Buy rope (buy_rope)\n- [in_progress, high] Oil the lamp (oil)"
    )
    assert chat.read(TODOS)["view"] == {"pending": 1, "in_progress": 1, "completed": 0, "cancelled": 1}
    assert chat.store(TODOS)["closed"] == {"sweep": {"content": "Sweep", "priority": "medium", "status": "cancelled"}}


def test_a_duplicate_id_is_an_error_that_overwrites_nothing(chat):
    assert "buy_rope exists already" in chat.refusal("add_todo", content="buy rope!")
    chat.call("update_todo", id="buy_rope", status="completed")
    assert "exists already" in chat.refusal("add_todo", id="Buy_Rope", content="Something else")
    assert chat.read(TODOS)["count"] == 1


def test_a_closed_todo_can_be_reopened_or_removed(chat):
    chat.call("update_todo", id="Buy Rope", status="completed")
    chat.call("update_todo", id="Buy Rope", status="pending")
    assert (list(chat.store(TODOS)["open"]), chat.store(TODOS)["closed"]) == (["buy_rope"], {})
    chat.call("update_todo", id="buy_rope", status="cancelled")
    chat.call("remove_todo", id="BUY_ROPE")
    assert chat.command("todos") == "No todos."


def test_the_todos_closed_longest_ago_are_pruned(chat):
    chat.calls(*(tool_call("add_todo", content=f"t{number}") for number in range(55)))
    chat.calls(*(tool_call("update_todo", id=f"t{number}", status="completed") for number in reversed(range(55))))
    assert list(chat.store(TODOS)["closed"]) == [f"t{number}" for number in reversed(range(50))]
    listed = [line.split()[-1] for line in chat.command("todos").splitlines()]
    assert listed == ["(buy_rope)", "(t0)", "(t1)", "(t2)", "(t3)", "(t4)"]


def test_mistakes_are_answered_with_what_is_valid(chat):
    assert "Use one of: buy_rope." in chat.refusal("remove_todo", id="rope")
    assert "in_progress" in chat.refusal("update_todo", id="buy_rope", status="done")
    assert "`content` is blank" in chat.refusal("add_todo", content=" ")
    chat.call("add_todo", id="more", content="Buy rope")
    assert "could mean buy_rope, more" in chat.refusal("remove_todo", id="Buy rope")
