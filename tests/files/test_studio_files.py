"""`studio.files` in each language. The calls' rules are tested through runs, which share the implementation."""

import json

import pytest

from tests.custom.sources import agent_file
from tests.harness.clients import ok

SCRIPT = """export async function onToolCall(_, { calls }, store, studio) {
  const results = [];
  for (const [name, ...values] of calls) results.push(await studio.files[name](...values));
  return JSON.stringify(results);
}"""
CODE = {
    "javascript": SCRIPT,
    "typescript": SCRIPT,
    "python": """import json
async def on_tool_call(_, args, store, studio, context):
    return json.dumps([await getattr(studio.files, name)(*values) for name, *values in args["calls"]])""",
    "lua": """function on_tool_call(_, args, _, studio)
  local results = {}
  for index, call in ipairs(args.calls) do
    local result = studio.files[call[1]](table.unpack(call, 2)):await()
    results[index] = result == nil and json.null or result
  end
  return json.encode(results)
end""",
}
CALLS = [
    (["write", "log/a", "one\n"], None),
    (["append", "log/a", "竜\nthree"], None),
    (["str_replace", "log/a", "one", "first"], None),
    (["read", "log/a"], "first\n竜\nthree"),
    (["read", "log/a", 2], "竜\nthree"),
    (["read_numbered", "log/a", 1, 2], "1| first\n2| 竜"),
    (["glob", "**"], ["given", "log/a"]),
    (["delete", "given"], None),
    (["exists", "given"], False),
]


@pytest.mark.parametrize("language", CODE)
def test_a_hook_has_the_file_calls_and_a_failed_hook_changes_no_file(author, language):
    chat = author.chat("t.scribe", files=agent_file(language, "t.scribe", "@tool go", CODE[language]))
    ok(chat.put("/files/t.scribe/given", content="by the host"))
    ok(chat.put("/files/run/private", content="another agent's"))

    results = chat.at("a", "start").call("go", calls=[call for call, _ in CALLS])
    assert json.loads(results) == [result for _, result in CALLS]
    assert "file not found" in chat.refusal("go", calls=[["delete", "log/a"], ["read", "private"]])
    assert chat.get("/files/t.scribe/log/a").text == "first\n竜\nthree"

    chat.move_head("start")
    assert json.loads(chat.call("go", calls=[["glob", "**"]])) == [["given"]]
