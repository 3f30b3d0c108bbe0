"""What every language must do alike."""

import json

import pytest

from tests.custom.sources import PROBE, agent_file, place_of, probe_file
from tests.harness.clients import ok, tool_call
from tests.harness.provider import ScriptedProvider

AWKWARD = (
    r'{"text":"赤い竜 😀 é \" \\ \n \b \u0000 \u001f","":"no name","__proto__":{"z":1,"a":2},'
    '"none":null,"no":false,"list":[0,null,[],{},[[null]],{"gap":null},9007199254740993],"empty":[],"bare":{},'
    '"integers":[9007199254740993,-9223372036854775808,123456789012345678901234567890],'
    '"decimals":[0.1,1.0,1.10,-0.0,1E+400,1E-7,0.000001,0.12345678901234567890123456789]}'
)


@pytest.fixture
def chat(author, language):
    return author.chat(PROBE, files=probe_file(language) | {".lore.txt": "\ufeffThe well é", "notes.txt": "x"})


def log_of(chat):
    return ok(chat.get("/log"))["entries"][::-1]


def put_text(chat, store):
    ok(chat.put(f"/stores/{PROBE}", content=f'{{"store":{store}}}'))


def test_values_that_the_agent_leaves_alone_come_back_byte_for_byte(chat):
    put_text(chat, AWKWARD)
    chat.call("probe", action="put", key="added", value=1)
    assert AWKWARD[:-1] + ',"added":1}' in chat.get(f"/stores/{PROBE}").text


def test_a_call_that_changes_nothing_writes_nothing(chat):
    put_text(chat, AWKWARD)
    before = chat.get("/head").headers["etag"]
    chat.call("probe", action="nothing")
    assert chat.get("/head").headers["etag"] == before


def test_items_that_move_keep_their_kind_and_an_emptied_list_is_still_a_list(chat):
    chat.set_store(PROBE, {"list": [0, None, [], {}, {"id": 2**70, "gap": None}, 2**53 + 1]})
    chat.call("probe", action="shift")
    assert chat.store(PROBE) == {"list": [None, [], {}, {"id": 2**70, "gap": None}, 2**53 + 1]}
    chat.calls(*[tool_call("probe", action="shift")] * 5)
    assert chat.store(PROBE) == {"list": []}


def test_a_string_is_the_result_and_anything_else_is_json(chat):
    assert chat.call("probe", action="echo", value='赤 "😀"\n') == '赤 "😀"\n'
    value = {"a": [1, None, 2.5, 2**53 + 1], "b": {}, "c": [], "d": False}
    assert json.loads(chat.call("probe", action="echo", value=value)) == value
    assert chat.call("probe", action="nothing") == "Done."


def test_random_numbers_differ_between_calls(chat):
    assert len({chat.call("probe", action="random") for _ in range(5)}) == 5


def test_nothing_but_the_store_outlasts_a_call(chat):
    for _ in range(4):
        assert json.loads(chat.call("probe", action="leave", value="secret")) == [1, "nothing", "nothing"]


def test_the_context_describes_the_call(author, language):
    entry = {"id": PROBE, "mood": "grim"}
    chat = author.chat(entry, files=probe_file(language), user="mara")
    assert json.loads(chat.at("t1").call("probe", action="context")) == {
        "agentId": PROBE,
        "characterId": chat.character,
        "conversationId": chat.id,
        "user": "mara",
        "turn": "t1",
        "config": entry,
    }


def test_arguments_are_mended_and_then_checked_against_the_schema(chat):
    assert chat.call("probe", action="huge", size="3") == "xxx"
    assert "size: -1 is less than the minimum" in chat.refusal("probe", action="huge", size=-1)
    assert "'action' is a required property" in chat.refusal("probe")


def test_printing_and_logging_reach_the_log_and_toasts_reach_the_caller(chat):
    assert chat.calls(tool_call("probe", action="speak"))["toasts"] == [{"agent": PROBE, "text": "toasted"}]
    assert [entry["result"] for entry in log_of(chat)] == ["printed 1", "logged", "Done."]


def test_a_command_works_with_or_without_its_at_sign_and_a_usage_string_undoes_it(chat):
    answer = chat.script("@note one\nnote two  words\nnote\nnote three")
    assert [(result["ok"], result["output"]) for result in answer["results"]] == [
        (True, ""),
        (True, ""),
        (False, "Usage: note TEXT"),
    ]
    assert [toast["text"] for toast in answer["toasts"]] == ["noted one", "noted two  words"]
    assert chat.store(PROBE) == {"note": "two  words"}


def test_only_dot_files_can_be_read_and_a_refusal_can_be_caught(chat):
    assert chat.call("probe", action="read", path=".lore.txt") == "The well é"
    for path in ("notes.txt", "config.json", "./notes.txt"):
        assert chat.call("probe", action="read", path=path).startswith("caught Only files whose name begins")
    assert chat.call("probe", action="read", path="../notes.txt").startswith("caught The character has no file")


def test_a_failed_bridge_call_that_is_never_awaited_fails_the_call(chat, language):
    assert "no file '.missing'" in chat.refusal("probe", action="forget")
    assert log_of(chat)[-1]["result"].startswith(place_of(probe_file(language), "forgets") + ": ")


def test_an_error_gives_the_author_its_line_and_the_model_one_sentence(chat, language):
    content = chat.refusal("probe", action="throw", dirty=True)
    assert content.endswith("the well is dry.")
    assert "agents/" not in content
    assert log_of(chat)[-1]["result"].startswith(place_of(probe_file(language), "throws") + ": ")
    assert chat.store(PROBE) == {}


def test_a_store_that_is_not_json_names_the_path(chat, language):
    first = 1 if language == "lua" else 0
    assert f"store.bag.items[{first}].use is " in chat.refusal("probe", action="unsaveable")
    assert "store.bag.owner contains itself" in chat.refusal("probe", action="cycle")
    assert "store.bag.weight is " in chat.refusal("probe", action="nan")
    assert chat.store(PROBE) == {}


def test_the_model_can_be_called_with_or_without_messages(operator, author, language):
    chat = author.chat(PROBE, files=probe_file(language, "@api studio.model"))
    said = {"role": "user", "content": "A cracked lute"}
    with ScriptedProvider() as provider:
        provider.attach(operator, author).script("Ten crowns 🪙", "Two")
        assert chat.call("probe", action="ask", prompt="Price a sword.", messages=[], tokens=20) == "Ten crowns 🪙"
        assert chat.call("probe", action="ask", prompt="Price it.", messages=[said], tokens=None) == "Two"
    assert [(request["messages"], request["max_tokens"]) for request in provider.requests] == [
        ([{"role": "user", "content": "Price a sword."}], 20),
        ([{"role": "system", "content": "Price it."}, said], 1024),
    ]


def test_a_store_follows_swipes(chat):
    chat.at("a", "start").call("probe", action="put", key="gold", value=90)
    chat.at("b", "start").call("probe", action="put", key="silver", value=70)
    assert (chat.at("a").store(PROBE), chat.store(PROBE)) == ({"gold": 90}, {"silver": 70})


def test_the_load_hook_gives_the_preload_after_the_fixed_context(author, language):
    code = {
        "python": "def on_load(store, studio, context):\n    return f\"{context.agentId} has {store['gold']}\"",
        "lua": "function on_load(store, _, context) return context.agentId .. ' has ' .. store.gold end",
    }.get(language, "export const onLoad = async (store, _, context) => `${context.agentId} has ${store.gold}`")
    files = agent_file(language, "test.purse", "@preload true\n@context Mind\n@context the purse.", code)
    chat = author.chat("test.purse", files=files | {"test.purse.agent.json": {"gold": 5}})
    assert chat.preload()["context"] == "Mind\nthe purse.\n\ntest.purse has 5"
