import pytest

from tests.custom.sources import PROBE, agent_file, place_of, probe_file
from tests.harness.clients import MEMORY, ok, problem

LUA_TOOL = "function on_tool_call() end"


def save(author, agents, files):
    return ok(author.put("/characters/c", {"config": {"agents": agents}, "files": files}))


def only_diagnostic(view):
    (found,) = view["diagnostics"]
    place = found["path"] if found["line"] is None else f"{found['path']}:{found['line']}"
    return place, found["severity"], found["message"]


def test_a_syntax_error_saves_with_its_line_and_leaves_only_that_agent_inactive(author, language):
    files = agent_file(language, "t.a", "@tool go", "\n\nvalue = = 1\n\n\n")
    view = save(author, ["t.a", MEMORY], files)
    assert only_diagnostic(view)[:2] == (place_of(files, "= ="), "error")
    assert [agent["active"] for agent in view["agents"]] == [False, True]
    assert "no tool 'go'" in author.conversation("c").refusal("go")


def test_a_missing_function_is_reported_on_the_tag_that_needs_it(author, language):
    view = save(author, ["t.a"], agent_file(language, "t.a", "@tool go\n@command @c run\n@preload true", ""))
    found = {each["line"]: each["message"].replace("_", "").lower() for each in view["diagnostics"]}
    assert ("ontoolcall" in found[3], " run," in found[4], "onload" in found[5]) == (True, True, True)


@pytest.mark.parametrize(
    ("language", "tags", "code", "line", "words"),
    [
        ("lua", '@tool go\n@tool-params {"properties": 3}', LUA_TOOL, 4, "not a usable JSON Schema"),
        ("lua", '@tool go\n@tool-params {"$ref": "other.json"}', LUA_TOOL, 4, "other.json"),
        ("lua", "@preload sometimes", "", 3, "true or false"),
        ("lua", "", "\nerror('at the top')", 6, "at the top"),
        ("lua", "", "while true do end", None, "CPU time"),
        ("python", "", "import requests", 5, "No module named 'requests'"),
        ("javascript", "@lib dice", "", 3, "agents/lib/dice.js"),
        ("javascript", "", "\nimport dice from './dice.js'", 6, "load a library with @lib"),
        ("typescript", "", "type A = 1;\n\nlet a: A;\nlet a: A;", 8, "SyntaxError"),
    ],
)
def test_a_mistake_names_its_place_and_cause(operator, language, tags, code, line, words):
    files = agent_file(language, "t.a", tags, code)
    (found,) = save(operator.tenant(cpu_seconds=0.2), ["t.a"], files)["diagnostics"]
    assert (found["path"], found["line"], found["severity"]) == (*files, line, "error")
    assert words in found["message"]


def test_a_file_that_the_config_does_not_list_is_a_warning_and_is_still_checked(author):
    view = save(author, [], probe_file("lua") | {"agents/studio.d.ts": "", "agents/lib/dice.js": ""})
    place, severity, message = only_diagnostic(view)
    assert (place, severity, view["tools"], view["unverified"]) == ("agents/probe.lua:2", "warning", [], False)
    assert "does not list it" in message
    view = save(author, [], agent_file("lua", "t.a", "", "= ="))
    assert [found["severity"] for found in view["diagnostics"]] == ["warning", "error"]


def test_an_entry_without_a_file_suggests_a_close_id(author):
    place, severity, message = only_diagnostic(save(author, ["test.prob", PROBE], probe_file("lua")))
    assert (place, severity) == ("config.json", "error")
    assert f"Did you mean {PROBE}?" in message


def test_two_files_with_one_id_are_both_unused(author):
    view = save(author, [PROBE], probe_file("lua") | probe_file("javascript"))
    assert "agents/probe.js has the id" in only_diagnostic(view)[2]
    assert view["tools"] == []


def test_the_built_in_prefix_and_bad_tool_names_are_refused(author):
    for agent_id, tags, words in [
        ("studio.mine", "", "agents/mine.lua"),
        ("t.a", "@tool set_memory", "'set_memory' is a tool name"),
        ("t.a", "@tool 赤", "providers refuse"),
    ]:
        body = {"config": {"agents": ["t.a", MEMORY]}, "files": agent_file("lua", agent_id, tags, LUA_TOOL)}
        assert words in problem(author.put("/characters/c", body), 422)


def test_a_file_saved_with_a_bom_and_crlf_reads_like_a_clean_one(author, language):
    files = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in probe_file(language).items()}
    chat = author.chat(PROBE, files=files)
    chat.refusal("probe", action="throw")
    assert ok(chat.get("/log"))["entries"][0]["result"].startswith(place_of(files, "throws") + ": ")


def test_a_file_in_another_encoding_is_told_so(author):
    save(author, [], {})
    view = ok(author.put("/characters/c/files/agents/a.lua", content="--[[ @agent t.a ]]".encode("utf-16")))
    assert "UTF-8" in only_diagnostic(view)[2]


def test_custom_code_is_unverified_until_acknowledged_and_again_when_more_appears(author):
    assert save(author, [MEMORY], {})["unverified"] is False
    assert save(author, [PROBE], probe_file("lua"))["unverified"] is True
    assert author.conversation("c").call("probe", action="echo", value="runs") == "runs"

    config = ok(author.post("/characters/c/acknowledge"))["config"]
    edited = probe_file("lua", "@description Edited")
    assert ok(author.put("/characters/c", {"config": config, "files": edited}))["unverified"] is False

    config["agents"].append("t.new")
    files = edited | agent_file("lua", "t.new", "", "")
    assert ok(author.put("/characters/c", {"config": config, "files": files}))["unverified"] is True
