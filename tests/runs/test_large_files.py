import pytest

from tests.harness.clients import ok
from tests.harness.runs import Run


def test_a_file_of_the_largest_size_can_be_uploaded_downloaded_and_read_whole(chat):
    text = "123456789012345\n" * (1 << 20)
    ok(chat.put("/files/run/log", content=text))
    run = Run(chat, "var.size = #store.read('log')")
    assert run.result == {"size": 16 << 20}
    assert run.file("log") == text


def test_a_file_of_the_largest_size_can_be_written_in_one_call_and_replayed(chat):
    run = Run(chat, r"store.write('log', ('😀竜é 23456\n'):rep(1 << 20)) tools.call('user_input')")
    assert run.answer("").status == "succeeded"
    assert run.file("log") == "😀竜é 23456\n" * (1 << 20)
    assert [event["op"] for event in run.events("store")] == ["write"]


def test_each_long_argument_arrives_whole(chat):
    source = """
    local old, new = ('竜'):rep(400000), ('é!'):rep(400000)
    store.write('f', '<' .. old .. '>')
    store.str_replace('f', old, new)
    """
    assert Run(chat, source).file("f") == f"<{'é!' * 400_000}>"


@pytest.mark.parametrize(
    ("call", "cause"), [("store.write('f', text)", "limit agent_files_bytes"), ("log(text)", "at most 256 characters")]
)
def test_a_text_that_is_too_long_is_refused_by_its_own_limit(chat, call, cause):
    assert cause in Run(chat, f"local text = ('x'):rep(17 << 20) {call}").error
