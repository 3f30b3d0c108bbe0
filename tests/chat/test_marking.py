import pytest

from storystate.contracts.chat import ChatMessage
from storystate.history import MAX_RECORDED, RUN_MESSAGES, History
from storystate.layout import size_of
from storystate.storage.state.turns import mark_of


def dialogue(count):
    return [ChatMessage(("user", "assistant")[at % 2], f"Line {at}.") for at in range(count)]


def marks_of(messages):
    return [mark for each in messages if (mark := mark_of(each.role, each.content))]


@pytest.mark.parametrize(
    "edited",
    [ChatMessage("user", "Another, longer line."), ChatMessage("assistant", "Line 4."), ChatMessage("user", " ")],
)
def test_an_edit_shows_in_a_long_history_that_was_sent_before(edited):
    messages = dialogue(3 * RUN_MESSAGES + 1)
    assert History(messages).end().marks == marks_of(messages)
    messages[4] = edited
    end = History(messages).end()
    assert (end.marks, sum(end.sizes)) == (marks_of(messages), sum(size_of(each.content) for each in messages))


def test_a_long_history_may_hold_a_number_of_any_size():
    messages = [ChatMessage("assistant", "Hm.", tool_calls=[{"id": "1", "index": 10**30}]), *dialogue(RUN_MESSAGES)]
    assert History(messages).end().marks == marks_of(messages)


def test_only_the_end_of_a_very_long_history_is_marked():
    note = ChatMessage("system", "A note.")
    messages = [note, *dialogue(4), note, *dialogue(MAX_RECORDED), note]
    end = History(messages).end()
    assert (end.omitted, end.marks, end.other_size) == (4, marks_of(messages[6:]), size_of(note.content))
    assert end.sizes[-1] == size_of(messages[-2].content) + size_of(note.content)


@pytest.mark.parametrize("space", [chr(code) for code in range(0x3001) if chr(code).isspace()][::3])
def test_a_mark_ignores_any_spacing(space):
    assert mark_of("user", f"{space}Go{space}on.") == mark_of("user", "Goon.")
