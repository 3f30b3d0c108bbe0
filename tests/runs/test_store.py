import pytest

from tests.harness.clients import ok
from tests.harness.runs import Run

TWELVE_LINES = "".join(f"line {number}\n" for number in range(1, 13))


def test_the_four_writes_return_nil_and_the_host_sees_them_afterwards(chat):
    run = Run(
        chat,
        r"""
        var.all_nil = store.write('crew/roster', 'Ines, cook\n') == nil
          and store.append('crew/roster', 'Okoro, mate\n') == nil
          and store.str_replace('crew/roster', 'cook', 'captain') == nil
          and store.write('scrap', 'x') == nil
          and store.delete('scrap') == nil
        store.append('new', 'made by append')
        store.delete('never there')
        """,
        tools=[],
    )
    assert run.result == {"all_nil": True}
    assert run.file("crew/roster") == "Ines, captain\nOkoro, mate\n"
    assert run.file("new") == "made by append"
    assert run.file("scrap") is None


def test_a_run_reads_what_the_host_and_earlier_runs_wrote_for_its_agent(chat):
    ok(chat.put("/files/scribe/given", content="from the host"))
    Run(chat, "store.write('left', 'from a run')", agent="scribe")
    source = "for _, path in ipairs(store.glob('*')) do var[path] = store.read(path) end"
    assert Run(chat, source, agent="scribe").result == {"given": "from the host", "left": "from a run"}
    assert Run(chat, source).result == {}


@pytest.mark.parametrize(
    ("text", "call", "expected"),
    [
        ("a\r\nb\n\n", "read('f')", "a\r\nb\n\n"),
        (TWELVE_LINES, "read('f', 11)", "line 11\nline 12"),
        (TWELVE_LINES, "read('f', 2, 3)", "line 2\nline 3"),
        (TWELVE_LINES, "read('f', 4 / 2, 2)", "line 2"),
        (TWELVE_LINES, "read('f', 13)", ""),
        (TWELVE_LINES, "read('f', 12, math.huge)", "line 12"),
        ("a\r\nb\rc\r\n\r\nd", "read('f', 1, 99)", "a\nb\rc\n\nd"),
        (TWELVE_LINES, "read_numbered('f', 9, 10)", " 9| line 9\n10| line 10"),
        (TWELVE_LINES, "read_numbered('f', 8, 9)", "8| line 8\n9| line 9"),
        (TWELVE_LINES, "read_numbered('f', 12, 500)", "12| line 12"),
        (TWELVE_LINES, "read_numbered('f', 13)", ""),
        ("a\n\nb\n", "read_numbered('f')", "1| a\n2| \n3| b"),
        ("", "read_numbered('f')", ""),
    ],
    ids=lambda value: value[:28],
)
def test_reading(chat, text, call, expected):
    assert (
        Run(chat, f"store.write('f', var.text) var.got = store.{call}", vars={"text": text}).result["got"] == expected
    )


def test_glob_and_exists(chat):
    run = Run(
        chat,
        """
        for _, path in ipairs({'b.md', 'a.md', 'A.md', 'maps/a.md', 'maps/old/a.md', 'maps/[x]?.png'}) do
          store.write(path, '')
        end
        for _, pattern in ipairs({'*.md', '**/a.md', 'maps/*', 'maps/**', '**/[x]?.*', '?.md'}) do
          var[pattern] = store.glob(pattern)
        end
        var.exists = {store.exists('a.md'), store.exists('B.md'), store.exists('maps')}
        """,
    )
    assert run.result == {
        "*.md": ["A.md", "a.md", "b.md"],
        "**/a.md": ["a.md", "maps/a.md", "maps/old/a.md"],
        "maps/*": ["maps/[x]?.png", "maps/a.md"],
        "maps/**": ["maps/[x]?.png", "maps/a.md", "maps/old/a.md"],
        "**/[x]?.*": ["maps/[x]?.png"],
        "?.md": [],
        "exists": [True, False, False],
    }


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("read('f', nil, 3)", "start is required when end is given"),
        ("read_numbered('f', nil, 3)", "start is required when end is given"),
        ("read('f', 0)", "start must be at least 1"),
        ("read('f', 3, 2)", "must not be before start"),
        ("read('f', 1.5)", "start must be a whole number"),
        ("read('F')", "file not found: 'F'"),
        ("str_replace('f', 'ho', 'x')", "3 matches"),
        ("str_replace('f', 'h.', 'x')", "0 matches"),
        ("str_replace('f', 'ho ho', 'x')", "overlap"),
        ("str_replace('f', '', 'x')", "must not be empty"),
        ("str_replace('g', 'a', 'b')", "file not found"),
        ("write('/f', '')", "not relative"),
        ("write('a/../f', '')", "'..' segment"),
        ("append('a//f', '')", "empty"),
        (r"delete('a\\f')", "backslash"),
        (r"exists('a\tf')", "control character"),
        ("write(('竜'):rep(342), '')", "1,024 bytes"),
        ("glob('../*')", "invalid pattern"),
        ("write('f')", "contents must be a UTF-8 string"),
        ("write('f', print)", "contents must be a UTF-8 string"),
        (r"append('f', '\xff')", "contents must be a UTF-8 string"),
        ("exists({})", "path must be a UTF-8 string"),
    ],
)
def test_a_failed_call_aborts_the_chunk_is_an_event_and_undoes_nothing(chat, call, cause):
    run = Run(chat, f"store.write('f', 'ho ho ho')\nstore.{call}\nstore.write('f', 'too late')")
    assert run.error.startswith("program:2: ")
    assert cause in run.error
    assert run.file("f") == "ho ho ho"
    written, failed = run.events()
    assert (written["op"], written["path"], written["ok"]) == ("write", "f", True)
    assert (failed["type"], failed["op"], failed["ok"]) == ("store", call.partition("(")[0], False)
    assert cause in failed["error"]


def test_every_call_is_an_event_in_order(chat):
    calls = {
        "write": "'a', 'x'",
        "append": "'a', 'y'",
        "str_replace": "'a', 'x', 'z'",
        "read": "'a'",
        "read_numbered": "'a'",
        "glob": "'a'",
        "exists": "'a'",
        "delete": "'a'",
    }
    run = Run(chat, "\n".join(f"store.{name}({arguments})" for name, arguments in calls.items()))
    events = [(event["seq"], event["op"], event["path"], event["ok"]) for event in run.events("store", limit=3)]
    assert events == [(seq, name, "a", True) for seq, name in enumerate(calls, 1)]
    assert [event["seq"] for event in run.events(after=6)] == [7, 8]


def test_a_file_that_is_not_text_is_named(chat):
    ok(chat.put("/files/run/old", content="café".encode("cp1252")))
    assert "'old' is not UTF-8 text" in Run(chat, "store.read('old')").error


def test_a_write_past_the_limit_fails_and_leaves_the_file(operator):
    run = Run(operator.tenant(agent_files_bytes=10).chat(), "store.write('a', '123456') store.append('a', '78901')")
    assert "limit agent_files_bytes" in run.error
    assert run.file("a") == "123456"


def test_a_swipe_starts_from_the_files_of_its_parent(chat):
    Run(chat.at("one"), "store.write('tally', 'I')")
    for swipe in "abc":
        assert Run(chat.at(swipe, "one"), "store.append('tally', 'I')").file("tally") == "II"
