import pytest

from tests.harness.clients import ok, problem
from tests.harness.runs import Run


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("\nlocal x = = 1", "program:2: unexpected symbol near '='"),
        ("#!/usr/bin/env lua\n\nerror('the bridge is out')", "program:3: the bridge is out"),
        (r"error('caf\xe9')", "program:1: caf?"),
        ("\n('%d'):format('x')", "program:2: bad argument #2 to 'format' (number expected, got string)"),
        ("for _ in pairs(var.none) do end", "program:1: bad argument #1 to 'pairs' (table expected, got nil)"),
        ("tools.call('user_input', { 'Who?' })", "program:1: user_input takes {} or { prompt = <a string> }"),
        ("tools.call('user_input', { prompt = 7 })", "program:1: user_input takes {} or { prompt = <a string> }"),
        ("\x1bLua", "program: attempt to load a binary chunk (mode is 't')"),
    ],
)
def test_an_error_names_its_line(chat, source, error):
    assert Run(chat, source).error == error


def test_a_run_reaches_nothing_of_the_host(chat):
    source = "var.found = { io, require, debug, package, dofile, python, os.getenv, os.execute, string.dump }"
    assert Run(chat, source).result == {"found": {}}


@pytest.mark.parametrize(
    ("limits", "statement", "cause"),
    [
        ({"run_cpu_seconds": 0.1}, "while true do pcall(function() while true do end end) end", "run_cpu_seconds"),
        ({"memory_bytes": 8 << 20}, "local t = {} for i = 1, 1e9 do t[i] = { i } end", "memory_bytes"),
        ({"call_seconds": 2}, "while true do store.exists('f') for _ = 1, 1e5 do end end", "call_seconds"),
    ],
    ids=["cpu", "memory", "time"],
)
def test_a_run_past_a_limit_fails_and_keeps_what_it_wrote(operator, limits, statement, cause):
    run = Run(operator.tenant(**limits).chat(), f"store.write('f', 'kept') var.kept = true {statement}")
    assert f"limit {cause}" in run.error
    assert (run.file("f"), run.vars) == ("kept", {"kept": True})


def test_a_run_that_is_killed_after_a_wait_keeps_what_a_coroutine_put_in_var(operator):
    source = """
    var.early = 1
    for _ = 1, 1e6 do end
    coroutine.wrap(function() var.late = tools.call('user_input').text end)()
    while true do end
    """
    run = Run(operator.tenant(run_cpu_seconds=0.2).chat(), source).answer("x")
    assert "limit run_cpu_seconds" in run.error
    assert run.vars == {"early": 1, "late": "x"}


def test_a_request_that_cannot_start_leaves_no_run_and_no_turn(author):
    chat = author.chat()
    ok(author.put(f"/characters/{chat.character}/files/wide.lua", content="log('x')".encode("utf-16")))
    for body, status, cause in [
        ({}, 422, "either `source`"),
        ({"source": "", "path": "a.lua"}, 422, "either `source`"),
        ({"path": "a.lua"}, 404, "no file 'a.lua'"),
        ({"path": "wide.lua"}, 422, "not UTF-8"),
        ({"source": "", "tools": ["fly"]}, 422, "'fly'"),
        ({"source": "", "vars": []}, 422, "vars"),
        ({"source": "", "limits": {"cpu": 9}}, 422, "cpu"),
    ]:
        assert cause in problem(chat.post("/runs", body | {"turn": "new"}), status)
    assert (chat.all("/runs", "runs"), chat.head()) == ([], "start")
    assert "no run 'nope'" in problem(chat.get("/runs/nope/events"), 404)
