import json

import pytest

from tests.custom.sources import agent_file
from tests.harness.clients import MEMORY, ok, problem, tool_call

MESSAGE = b'{"role":"user","content":"%b"}' % (b"a" * 100)


@pytest.fixture(scope="module")
def chat(operator):
    return operator.tenant(batch_messages=1000).chat(MEMORY)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"messages":[%b[]]}' % (b"[]," * 20_000), 422, "`messages[0]` is wrong: Expected `object`"),
        (b'{"messages":[%b{"role":"cook"}]}' % (b"%b," % MESSAGE * 700), 422, "`messages[700].role` is wrong"),
        (b'{"messages":[{"role":"%b"}]}' % (b"x" * 100_000), 422, "Use one of: assistant"),
        (b'{"messages":[%b and so on' % (b"%b," % MESSAGE * 2000), 413, "batch_messages"),
        (b'{"messages":[],"turn":[%b0]}' % (b"0," * 2_200_000), 413, "values"),
        (b'{%b"messages":[]}' % b"".join(b'"%d":0,' % each for each in range(20_000)), 413, "fields"),
        (b'{"messages":1.%b}' % (b"0" * 2_000_000), 400, "number"),
    ],
    ids=["kind", "item", "long value", "batch", "values", "fields", "number"],
)
def test_a_large_body_is_refused_at_its_first_fault_with_a_short_cause(chat, body, status, cause):
    detail = problem(chat.post("/messages", content=body), status)
    assert cause in detail
    assert len(detail) < 1000


def test_a_text_that_no_file_could_be_is_refused_unread(author):
    body = b'{"files":{"a":"%b\xff"}}' % (b"x" * 23_000_000)
    assert "file_bytes" in problem(author.put("/characters/c", content=body), 413)


def test_a_character_that_is_read_in_pieces_keeps_every_byte_and_digit(author):
    files = {f"{number}.txt": f'{number}, "😀"\\' * 900 for number in range(5)}
    numbers = ",".join(f"{number}.10" for number in range(9000))
    body = f'{{"files":{json.dumps(files | {"b": {"base64": "/w=="}})},"config":{{"x":[{numbers}]}}}}'
    saved = ok(author.put("/characters/c", content=body))
    assert ",".join(map(str, saved["config"]["x"])) == numbers
    assert {path: author.get(f"/characters/c/files/{path}").text for path in files} == files
    assert author.get("/characters/c/files/b").content == b"\xff"


def test_a_call_with_large_arguments_arrives_whole(chat):
    call = tool_call("set_memory")
    call["function"]["arguments"] = {"key": "k", "value": "a, b" * 3000}
    assert [result["ok"] for result in chat.calls(call, call, call)["results"]] == [True] * 3
    assert chat.memories() == {"k": "a, b" * 3000}


def test_a_profile_passes_over_a_field_of_very_many_values(author):
    name = author.character(files={"card.json": {"tags": ["a"] * 200_000, "creator": "Odile"}})
    profile = ok(author.get(f"/characters/{name}/profile"))
    assert (profile["tags"], profile["creator"]) == ([], "Odile")


@pytest.mark.parametrize("operations", [[1], [{"op": "test", "path": "", "value": "x" * 20_000}, None]], ids=len)
def test_a_patch_with_an_operation_that_is_no_object_is_refused(chat, operations):
    assert "must be an object" in problem(chat.patch(f"/stores/{MEMORY}", operations), 422)


def test_a_store_keeps_the_last_of_two_fields_with_one_name_however_far_apart(author):
    chat = author.chat("t.a", files=agent_file("lua", "t.a", "@tool go", "function on_tool_call() end"))
    between = ",".join(f'"{number}":1.10' for number in range(4000))
    saved = chat.put("/stores/t.a", content=f'{{"store":{{"a":1,{between},"a":null}}}}')
    assert f'"store":{{"a":null,{between}}}' in saved.text
