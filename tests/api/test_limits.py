import pytest

from tests.harness.clients import MEMORY, ok, problem


def test_a_body_past_its_limit_is_refused_whether_or_not_its_length_is_announced(author):
    chat = author.chat(MEMORY)
    body = b'{"script": "%s"}' % (b"x" * 2**20)
    assert "request_bytes" in problem(chat.post("/commands", content=body), 413)
    assert "request_bytes" in problem(chat.post("/commands", content=iter([body])), 413)
    chat.say("x" * 2**21)


def test_the_operator_sets_and_resets_a_tenants_limits(operator, author):
    chat, tenant = author.chat(MEMORY), f"/tenants/{author.tenant}"
    assert ok(operator.patch(tenant, {"limits": {"request_bytes": 10}}))["limits"]["batch_calls"] == 128
    problem(chat.post("/commands", {"script": "memory"}), 413)
    ok(operator.patch(tenant, {"limits": {"request_bytes": None, "cpu_seconds": 0.5}}))
    assert chat.command("memory") == "No memories."
    assert "`reqest_bytes`" in problem(operator.patch(tenant, {"limits": {"reqest_bytes": 1}}), 422)
    assert "batch_calls" in problem(operator.patch(tenant, {"limits": {"batch_calls": 0}}), 422)


@pytest.mark.parametrize(("depth", "status"), [(64, 200), (65, 422), (100_000, 422)])
def test_nesting_has_a_limit(author, depth, status):
    body = (
        b'{"config": {"text": "\\\\\\"' + b"[" * 99 + b'", "deep": ' + b"[" * (depth - 2) + b"]" * (depth - 2) + b"}}"
    )
    response = author.put("/characters/c", content=body)
    assert response.status_code == status
    assert ("json_depth" in response.text) == (status == 422)


@pytest.mark.parametrize(
    ("limit", "files"),
    [("character_files", dict.fromkeys(map(str, range(500)), "")), ("file_bytes", {"a": "x" * 501})],
)
def test_a_character_has_limits(operator, limit, files):
    assert limit in problem(operator.tenant(**{limit: 500}).put("/characters/c", {"files": files}), 413)


def test_messages_and_commands_come_in_limited_batches(operator):
    chat = operator.tenant(batch_messages=2, script_lines=2).chat(MEMORY)
    assert "batch_messages" in problem(chat.post("/messages", {"messages": [{"role": "user", "content": ""}] * 3}), 413)
    assert "script_lines" in problem(chat.post("/commands", {"script": "memory\n" * 3}), 413)


def test_a_store_of_the_greatest_size_can_be_saved_and_rewound(author):
    chat = author.chat(MEMORY)
    assert (
        chat.at("t1").set_store(MEMORY, {"memories": dict.fromkeys(map(str, range(100_000)), "v")})["count"] == 100_000
    )
    assert "store_items" in chat.refusal("set_memory", key="one more", value="v")
    chat.move_head("start")
    assert chat.memories() == {}


@pytest.mark.parametrize("debug", [False, True])
def test_past_the_quota_only_deleting_and_rewinding_work(operator, author, debug):
    chat = author.chat({"id": MEMORY, "debug": debug})
    chat.at("t1").command("memory set a 1\nmemory set b 2")
    operator.limit(author, stored_bytes=1)
    assert "stored_bytes" in problem(chat.post("/commands", {"script": "memory set c 3"}), 413)
    chat.command("memory delete a")
    chat.move_head("start")
    chat.move_head("t1")
    assert chat.preload()["context"] == "## Memories\n- b: 2"
    ok(chat.delete())


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not valid JSON"),
        (b'{"script": "\xff"}', 400, "UTF-8"),
        (b'{"script": 1e99999999999999999999}', 400, "exponent"),
        (rb'{"script": "\\ud83d \ud83d\ude00 \ud83e"}', 400, r"\ud83e is half of a character"),
        (b"", 422, "body"),
        (b"[]", 422, "object"),
        (b"{}", 422, "`script`"),
        (b'{"script": 5}', 422, "`script`"),
        (b'{"script": "", "trun": "t1"}', 422, "`trun`"),
    ],
)
def test_a_bad_body_gets_a_problem_that_names_the_cause(author, body, status, cause):
    assert cause in problem(author.chat(MEMORY).post("/commands", content=body), status)


def test_unknown_routes_and_methods_are_problems_too(author):
    problem(author.get("/nothing"), 404)
    refused = author.post("/characters")
    problem(refused, 405)
    assert "GET" in refused.headers["allow"]


def test_a_script_stops_once_its_output_is_too_large_and_can_be_continued(operator):
    chat = operator.tenant(large_request_bytes=2500).chat(MEMORY)
    chat.command(f"memory set a {'x' * 1000}")
    answer = chat.script("memory get a\n" * 3 + "memory set b 2\n")
    assert [result["ok"] for result in answer["results"]] == [True, True, True, False]
    assert "large_request_bytes" in answer["results"][-1]["output"]
    assert (answer["remaining"], list(chat.memories())) == ("memory set b 2\n", ["a"])


def test_a_character_past_a_lowered_limit_can_shrink_but_not_grow(operator, author):
    name = author.character(files=dict.fromkeys("abcd", ""))
    operator.limit(author, character_files=2)
    author.character(files=dict.fromkeys("abc", ""), name=name)
    assert "character_files" in problem(author.put(f"/characters/{name}", {"files": dict.fromkeys("abcde", "")}), 413)


def test_an_encoded_slash_in_an_id_does_not_reach_another_route(author):
    chat = author.chat(MEMORY)
    chat.at("t1").preload()
    for path in (f"/conversations/{chat.id}%2Fturns%2Ft1", f"/characters/{chat.character}%2f"):
        assert "slash" in problem(author.delete(path), 422)
    assert chat.head() == "t1"
    saved = ok(author.put(f"/characters/{chat.character}/files/notes%2Fa.md", content=b""))
    assert saved["files"][-1]["path"] == "notes/a.md"


def test_a_large_config_is_not_multiplied_by_indenting_it(author):
    body = b'{"config": {"deep": %b%b0%b}}' % (b"[" * 60, b'"0123456789",' * 200_000, b"]" * 60)
    (config,) = ok(author.put("/characters/c", content=body))["files"]
    assert config["size"] < len(body)


@pytest.mark.parametrize("scope", ["conversation", "user"])
def test_one_conversation_or_shared_store_cannot_grow_without_bound(operator, scope):
    chat = operator.tenant(conversation_bytes=5000).chat({"id": MEMORY, "scope": scope}, user="ann")
    chat.command(f"memory set a {'x' * 2000}")
    assert "conversation_bytes" in problem(chat.post("/commands", {"script": f"memory set b {'x' * 3000}"}), 413)
    assert list(chat.fork(messages=False).memories()) == ["a"]
    chat.command("memory delete a")


def test_a_fork_counts_against_the_quota_with_all_that_it_copies(operator, author):
    chat = author.chat()
    chat.say("x" * 50_000)
    operator.limit(author, stored_bytes=80_000)
    assert "stored_bytes" in problem(author.put("/conversations/copy", {"from": {"conversation": chat.id}}), 413)
    chat.fork(messages=False)
