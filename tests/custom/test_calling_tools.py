"""`studio.tools` and `studio.messages`."""

import json

import pytest

from tests.custom.sources import agent_file
from tests.harness.clients import MEMORY, STATS, ok, tool_call
from tests.harness.provider import calling

JS = """export async function onToolCall(_, { tool, args, n, fail }, store, studio) {
  store.calls = (store.calls ?? 0) + 1;
  if (n !== undefined) return studio.messages.recent(n);
  const text = await studio.tools.call(tool, args).catch((error) => `caught ${error.message}`);
  if (fail) throw new Error("no");
  return text;
}"""
CODE = {
    "javascript": JS,
    "typescript": JS,
    "python": """from studio import StudioError
async def on_tool_call(_, args, store, studio):
    store["calls"] = store.get("calls", 0) + 1
    if "n" in args:
        return await studio.messages.recent(args["n"])
    try:
        text = await studio.tools.call(args["tool"], args.get("args"))
    except StudioError as error:
        text = f"caught {error}"
    assert not args.get("fail")
    return text""",
    "lua": """function on_tool_call(_, args, store, studio)
  store.calls = (store.calls or 0) + 1
  if args.n then return studio.messages.recent(args.n) end
  local succeeded, text = pcall(function() return studio.tools.call(args.tool, args.args):await() end)
  assert(not args.fail)
  return succeeded and text or "caught " .. text
end""",
}
NOTE = {"key": "well", "value": "dry"}


def relay(name, language="lua", tags="@api studio.tools"):
    return agent_file(language, f"t.{name}", f"@tool {name}\n{tags}", CODE[language])


def through(*names, last):
    """The arguments that send a call along these relays."""
    return {"tool": names[0], "args": through(*names[1:], last=last)} if names else last


def test_an_agent_calls_the_tools_of_its_entry_and_no_others(author, language):
    entry = {"id": "t.a", "tools": ["set_memory", "get_stats"]}
    chat = author.chat(MEMORY, STATS, entry, files=relay("a", language))
    assert not chat.call("a", tool="set_memory", args=NOTE).startswith("caught")
    assert chat.memories() == {"well": "dry"}
    assert not chat.call("a", tool="get_stats").startswith("caught")
    assert chat.call("a", tool="set_memory", args={"key": "well"}).startswith("caught set_memory: ")
    assert "is not in the `tools`" in chat.call("a", tool="set_stat", args={"name": "gold", "value": 1})


def test_an_agent_that_fails_takes_its_calls_back(author):
    chat = author.chat(MEMORY, {"id": "t.a", "tools": ["set_memory"]}, files=relay("a"))
    chat.call("a", tool="set_memory", args=NOTE)
    chat.refusal("a", tool="set_memory", args=NOTE | {"value": "full"}, fail=True)
    assert chat.memories() == {"well": "dry"}


def test_the_manifest_must_ask_for_tools(author):
    chat = author.chat(MEMORY, {"id": "t.a", "tools": ["set_memory"]}, files=relay("a", tags=""))
    assert "needs `@api studio.tools`" in chat.call("a", tool="set_memory", args=NOTE)


def test_a_rule_that_binds_the_model_does_not_bind_an_agent(author):
    stats = {"id": STATS, "stats": {"gold": {"readonly": True}}}
    chat = author.chat(stats, {"id": "t.a", "tools": ["set_stat"]}, files=relay("a"))
    chat.refusal("set_stat", name="gold", value=3)
    chat.call("a", tool="set_stat", args={"name": "gold", "value": 3})
    assert chat.stat("gold") == 3


def test_an_agent_is_not_entered_twice(author):
    chat = author.chat({"id": "t.a", "tools": ["a", "b"]}, {"id": "t.b", "tools": ["a"]}, files=relay("a") | relay("b"))
    assert "own tool" in chat.call("a", tool="a")
    assert "t.a → t.b → t.a" in chat.call("a", **through("b", "a", last={"n": 0}))
    assert (chat.store("t.a"), chat.store("t.b")) == ({"calls": 2}, {"calls": 1})


def test_a_circle_through_a_sub_agent_is_refused_too(author, provider):
    clerk = {"id": "t.clerk", "implementation": "studio.sub-agent", "prompt": "Help.", "tools": ["a"]}
    chat = author.chat({"id": "t.a", "tools": ["clerk"]}, clerk, files=relay("a"))
    provider.script(calling(tool_call("a", n=0)), "I could not.")
    assert chat.call("a", tool="clerk", args={"input": "Go"}) == "I could not."
    assert "while it waits for a call of its own" in provider.requests[-1]["messages"][-1]["content"]
    assert chat.store("t.a") == {"calls": 1}


def test_nested_calls_need_one_slot_and_go_four_deep(operator):
    author, names = operator.tenant(concurrent_sandboxes=1), "abcde"
    entries = [{"id": f"t.{name}", "tools": [*names.replace(name, ""), "set_memory"]} for name in names]
    chat = author.chat(MEMORY, *entries, files={path: code for name in names for path, code in relay(name).items()})
    chat.call("a", **through("b", "c", "d", "set_memory", last=NOTE))
    assert chat.memories() == {"well": "dry"}
    assert "nested more than 4 deep" in chat.call("a", **through("b", "c", "d", "e", last={"n": 0}))


def test_nested_agents_share_the_limit_on_calls(author):
    code = "function on_tool_call(_, _, _, studio) for _ = 1, 11 do studio.tools.call('%s', {}):await() end end"
    files = agent_file("lua", "t.a", "@tool a\n@api studio.tools", code % "b")
    files |= agent_file("lua", "t.b", "@tool b\n@api studio.tools", code % "get_stats")
    chat = author.chat(STATS, {"id": "t.a", "tools": ["b"]}, {"id": "t.b", "tools": ["get_stats"]}, files=files)
    assert "more than 100 times" in chat.refusal("a")


@pytest.mark.parametrize(
    ("tools", "words"),
    [(["set_memry"], "'set_memry', which is not the tool"), (["a"], "not the tool"), ("x", "a list"), ([], "lists no")],
)
def test_a_grant_that_gives_nothing_is_a_warning(author, tools, words):
    saved = ok(author.get(f"/characters/{author.character(MEMORY, {'id': 't.a', 'tools': tools}, files=relay('a'))}"))
    assert [(found["severity"], words in found["message"]) for found in saved["diagnostics"]] == [("warning", True)]


def test_without_the_tag_the_key_is_the_authors_own(author):
    character = author.character({"id": "t.a", "tools": {"hammer": 1}}, files=relay("a", tags=""))
    assert ok(author.get(f"/characters/{character}"))["diagnostics"] == []


def test_an_agent_reads_its_own_branchs_last_messages(author, language):
    chat = author.chat("t.a", files=relay("a", language, tags=""))
    chat.at("one").say("First", {"role": "assistant", "name": "Mara", "content": "Second"})
    chat.at("other", "one").say("Elsewhere")
    chat = chat.at("two", "one")
    chat.say({"role": "user", "name": "Tam", "content": "Third"})
    assert json.loads(chat.call("a", n=2)) == [
        {"role": "assistant", "name": "Mara", "content": "Second"},
        {"role": "user", "name": "Tam", "content": "Third"},
    ]
    assert [len(json.loads(chat.call("a", n=n))) for n in (0, 10**9)] == [0, 3]
    assert "wrong argument" in chat.refusal("a", n=-1)


def test_a_load_hook_that_reads_the_chat_is_never_out_of_date(author):
    code = "function on_load(_, studio) return #studio.messages.recent(9):await() .. ' said' end"
    chat = author.chat("t.a", files=agent_file("lua", "t.a", "", code))
    assert chat.preload()["context"] == "0 said"
    chat.say("Hello")
    assert chat.preload()["context"] == "1 said"
