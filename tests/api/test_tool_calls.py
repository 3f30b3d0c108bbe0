import pytest

from tests.harness.clients import MEMORY, RANDOM, STATS, problem, tool_call


@pytest.fixture
def chat(author):
    return author.chat(MEMORY, STATS, RANDOM)


def raw_call(name, arguments):
    return {"id": "c", "type": "function", "function": {"name": name, "arguments": arguments}}


def test_the_answer_has_a_tool_message_and_a_result_for_each_call(chat):
    answer = chat.calls(raw_call("set_stat", '{"name": "HP", "value": 20}'))
    assert answer["messages"] == [{"role": "tool", "tool_call_id": "c", "content": "HP is now 20 (a new stat)."}]
    assert answer["results"] == [{"id": "c", "agent": STATS, "ok": True, "ms": answer["results"][0]["ms"]}]
    assert (answer["turn"], answer["toasts"]) == ("start", [])


def test_a_number_as_text_is_accepted_and_a_word_is_refused_by_name(chat):
    chat.call("set_stat", name="HP", value=20)
    chat.call("delta_stat", name="HP", delta="-3")
    assert "`delta` must be a number" in chat.refusal("delta_stat", name="HP", delta="lots")
    assert chat.stat("HP") == 17


@pytest.mark.parametrize("arguments", ["", " ", "{}", "null", None, {}, '"{}"'])
def test_empty_arguments_run_a_tool_without_parameters(chat, arguments):
    assert chat.calls(raw_call("get_stats", arguments))["messages"][0]["content"] == "No stats yet."


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('{"key": "name", "value": "Mar', "not valid JSON"),
        ('{"key": "name"}', "`value`"),
        ('{"key": "name", "value": "x", "vlaue": "y"}', "`vlaue`"),
        ('{"key": "", "value": "x"}', "`key`"),
        ('{"key": "name", "value": "\\ud800"}', "not valid JSON"),
        ('["name", "Mara"]', "JSON object"),
        ("[" * 5000, "json_depth"),
    ],
    ids=lambda value: value[:30],
)
def test_wrong_arguments_are_a_tool_error_and_write_nothing(chat, arguments, cause):
    answer = chat.calls(raw_call("set_memory", arguments))
    assert not answer["results"][0]["ok"]
    assert cause in answer["messages"][0]["content"]
    assert chat.memories() == {}


def test_a_failed_call_does_not_stop_the_others(chat):
    answer = chat.calls(
        tool_call("set_stat", name="HP", value=5),
        tool_call("delta_stats", name="HP", delta=1),
        tool_call("delta_stat", name="HP", delta=2),
    )
    assert [result["ok"] for result in answer["results"]] == [True, False, True]
    assert "Did you mean delta_stat?" in answer["messages"][1]["content"]
    assert chat.stat("HP") == 7


def test_reused_call_ids_do_not_deduplicate(chat):
    call = raw_call("delta_stat", '{"name": "HP", "delta": 1}')
    chat.calls(call, call)
    chat.calls(call)
    assert chat.stat("HP") == 3


def test_a_batch_has_a_limit(chat):
    calls = [tool_call("delta_stat", name="n", delta=1)] * 129
    assert "batch_calls" in problem(chat.post("/tool-calls", {"tool_calls": calls}), 413)
    chat.calls(*calls[:128])
    assert chat.stat("n") == 128


def test_commands_stop_at_the_first_failure_and_keep_what_came_before(chat):
    answer = chat.script("@stats set HP 20\r\n\r\nMemory set name Aria\r\nstats delta HP lots\r\nstats set gold 5")
    assert [(result["line"], result["ok"]) for result in answer["results"]] == [(1, True), (3, True), (4, False)]
    assert answer["results"][2]["output"].startswith("Usage: stats")
    assert answer["remaining"] == "stats delta HP lots\r\nstats set gold 5"
    assert (chat.store(STATS)["stats"], chat.memories()) == ({"HP": {"value": 20}}, {"name": "Aria"})


def test_an_unknown_command_is_told_the_known_ones(chat):
    assert chat.script("quests")["results"][0]["output"].endswith("The commands are: memory, stats, roll.")


def test_a_call_that_names_no_function_fails_alone(chat):
    answer = chat.calls({"id": "a", "type": "custom"}, tool_call("get_stats"))
    assert [result["ok"] for result in answer["results"]] == [False, True]
