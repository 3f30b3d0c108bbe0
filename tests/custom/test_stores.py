import json

import pytest

from storystate.storage.keys import Namespace
from tests.custom.sources import PROBE, agent_file, probe_file
from tests.harness.clients import ok, tool_call
from tests.harness.stored import memory_of


def memory_taken(deployment, chat):
    keys = deployment.redis.scan_iter(Namespace("*").conversation(chat.id).root + "*", count=10_000)
    return memory_of(deployment.redis, keys)


def test_the_journal_grows_with_the_change_and_not_with_the_store(author, deployment):
    chat = author.chat(PROBE, files=probe_file("javascript", "@debug false"))
    store = {"list": [{"name": f"item {number}"} for number in range(3000)]}
    chat.set_store(PROBE, store)
    before = memory_taken(deployment, chat)
    for turn in range(10):
        calls = tool_call("probe", action="shift"), tool_call("probe", action="put", key="turn", value=turn)
        chat.at(f"t{turn}").calls(*calls)
    assert memory_taken(deployment, chat) - before < len(json.dumps(store)) < before

    chat.move_head("start")
    assert chat.store(PROBE) == store
    assert chat.fork(turn="t4").store(PROBE) == {"list": store["list"][5:], "turn": 4}


def chat_with(author, language, code):
    return author.chat("t.a", files=agent_file(language, "t.a", "@tool go", code))


@pytest.mark.parametrize("language", ["javascript", "python", "lua"])
@pytest.mark.parametrize("item", ["{}", "[1.10]", '{"a":null}'])
def test_a_store_of_tiny_values_is_given_the_memory_that_it_takes(operator, language, item):
    chat = operator.tenant(memory_bytes=4 << 20).chat(PROBE, files=probe_file(language, "@debug false"))
    store = '{"list":[' + ",".join([item] * (250_000 // (len(item) + 1))) + "]"
    ok(chat.put(f"/stores/{PROBE}", content=f'{{"store":{store}}}}}'))
    chat.call("probe", action="put", key="added", value=1)
    assert store + ',"added":1}' in chat.get(f"/stores/{PROBE}").text


def test_padding_a_store_with_text_buys_little_memory(operator):
    code = "function on_tool_call(_, args) return #('x'):rep(args.size) end"
    chat = chat_with(operator.tenant(memory_bytes=8 << 20), "lua", code)
    chat.set_store("t.a", {"padding": "[{," * 350_000})
    assert chat.call("go", size=1 << 20) == str(1 << 20)
    assert "8 MiB of memory" in chat.refusal("go", size=16 << 20)


BUSY = {
    "javascript": "export function onToolCall() { let n = 0; while (n < 3e7) n++ }",
    "python": "def on_tool_call():\n    for _ in range(10**7): pass",
    "lua": "function on_tool_call() while os.clock() < 0.8 do end end",
}


@pytest.mark.parametrize("language", BUSY)
def test_the_time_for_copying_a_store_is_not_the_agents_to_spend(operator, language):
    author = operator.tenant()
    chat = chat_with(author, language, BUSY[language])
    chat.set_store("t.a", {"padding": "x" * 4_000_000})
    operator.limit(author, cpu_seconds=0.1)
    assert "more than 0.1 s of CPU time" in chat.refusal("go")


def test_claiming_to_begin_again_and_again_gains_no_time(operator):
    code = "import wit_world\ndef on_tool_call():\n    while True: wit_world.host('codeBegins', '[]')"
    assert "CPU time" in chat_with(operator.tenant(cpu_seconds=0.2), "python", code).refusal("go")


def test_long_text_in_any_script_crosses_the_sandbox(author, language):
    text = "x" * 2000 + "😀\b"
    chat = author.chat(PROBE, files=probe_file(language, "@debug false"))
    chat.set_store(PROBE, {"list": [text] * 200})
    chat.call("probe", action="put", key="more", value=text * 100)
    assert chat.store(PROBE) == {"list": [text] * 200, "more": text * 100}


def test_javascript_can_hand_long_text_to_the_bridge(author):
    code = """export async function onToolCall(_, args, store, studio) {
      await studio.files.write("a.txt", "é😀".repeat(100000));
      return (await studio.files.read("a.txt")).length;
    }"""
    assert chat_with(author, "javascript", code).call("go") == "300000"


@pytest.mark.parametrize(
    ("language", "code", "cause"),
    [
        ("python", "def on_tool_call(_, args, store): store['a'] = {1: 2}", "store.a has the key 1"),
        *(
            ("python", f"def on_tool_call(_, args, store): store['a'] = [{{{key}: 2}}]", f"a[0] has the key {key}")
            for key in (-1.5, 1e100, True, False, None)
        ),
        ("python", "def on_tool_call(_, args, store): store['a'] = '\\ud83d'", "store.a is not valid Unicode"),
        ("javascript", "export function onToolCall(_, args, s) { s.a = '😀'[0] }", "store.a is not valid Unicode"),
        ("javascript", "export function onToolCall(_, args, s) { s.a = [new Map()] }", "store.a[0] is of type Map"),
    ],
)
def test_what_a_native_encoder_would_alter_is_refused(author, language, code, cause):
    assert cause in chat_with(author, language, code).refusal("go")


def test_lua_records_of_one_kind_change_apart(author):
    code = "function on_tool_call(_, _, store) store.list[1].b = nil store.list[1].z = 3 store.list[2].c = 4 end"
    chat = chat_with(author, "lua", code)
    chat.set_store("t.a", {"list": [{"b": 1, "a": 2}] * 3 + [{"b": 1, "c": 2}]})
    chat.call("go")
    assert '[{"a":2,"z":3},{"b":1,"a":2,"c":4},{"b":1,"a":2},{"b":1,"c":2}]' in chat.get("/stores/t.a").text
