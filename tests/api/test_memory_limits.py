"""The limits that, with `stored_bytes`, bound what a tenant takes of Redis's memory."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from storystate.storage import keys
from tests.chat.frontend import user
from tests.custom.sources import agent_file
from tests.harness.clients import MEMORY, STATS, ok, problem, tool_call, unique
from tests.harness.provider import MODEL
from tests.harness.runs import Run

MIB = 1024 * 1024
LONG = "x" * 15_000
CRY = "function on_tool_call(_, _, _, studio) studio.toast(string.rep('x', 1000)) end"
CRIER = agent_file("lua", "test.crier", '@tool cry\n@tool-params {"properties": {}}', CRY)


@pytest.fixture
def hoard(author):
    """A conversation whose answers can be made long."""
    chat = author.chat(MEMORY, STATS)
    chat.calls(tool_call("set_memory", key="long", value=LONG), tool_call("set_stat", name="gold", value=0))
    return chat


def earning(reads=4):
    calls = [tool_call("get_memory", key="long") for _ in range(reads)]
    return {"tool_calls": [tool_call("delta_stat", name="gold", delta=1), *calls]}


def under(key):
    return {"Idempotency-Key": key}


def until_refused(request, most=100):
    """How many were taken, and the first refusal."""
    for taken in range(most):
        if not (answer := request(taken)).is_success:
            return taken, answer
    raise AssertionError(f"None of {most} was refused.")


def test_the_limits_follow_the_quota_until_they_are_set(operator, author):
    def limits():
        found = ok(operator.get(f"/tenants/{author.tenant}"))["limits"]
        return [found[name] / MIB for name in ("overhead_bytes", "kept_bytes", "queued_bytes")]

    assert limits() == [8192, 4096, 1024]
    operator.limit(author, stored_bytes=20 * MIB)
    assert limits() == [40, 32, 32]
    operator.limit(author, overhead_bytes=MIB, kept_reply_bytes_per_day=100 * MIB)
    assert limits() == [1, 100, 32]
    operator.limit(author, overhead_bytes=None, stored_bytes=2**53)
    ok(author.chat().get())


def test_empty_conversations_stop_at_the_overhead_and_a_deletion_makes_room(operator, author):
    character = author.character()
    operator.limit(author, overhead_bytes=30_000)
    made, refusal = until_refused(lambda number: author.put(f"/conversations/{number}", {"character": character}))
    assert "limit overhead_bytes" in problem(refusal, 413)
    assert made > 4
    assert 25_000 < operator.usage_of(author)["overhead_bytes"] <= 30_000
    for number in range(2):
        ok(author.delete(f"/conversations/{number}"))
    author.conversation(character)


def test_a_write_of_many_small_items_is_refused_before_it_passes_the_limit(operator, author):
    chat = author.chat(MEMORY)
    operator.limit(author, overhead_bytes=100_000)
    store = {"memories": dict.fromkeys(map(str, range(1000)), "x")}
    assert "limit overhead_bytes" in problem(chat.put(f"/stores/{MEMORY}", {"store": store}), 413)
    assert chat.memories() == {}


def test_all_that_takes_memory_is_refused_past_the_limit_and_gives_it_back_when_deleted(operator, author):
    empty = operator.usage_of(author)["overhead_bytes"]
    chat = author.chat({"id": MEMORY, "scope": "user"}, files={"a.txt": "a"}, user="ann")
    chat.call("set_memory", key="a", value="1")
    author.token("ann"), author.new_key("player", user="ann")
    ok(author.patch("/users/ann", {"limits": {"conversations": 5}}))
    operator.limit(author, overhead_bytes=1)
    for refused in (
        chat.post("/commands", {"script": "memory set b 2"}),
        chat.post("/messages", {"messages": [user("Hello.")]}),
        author.put("/characters/new", {"config": {"agents": []}}),
        author.put(f"/characters/{chat.character}/files/empty.txt", content=b""),
        author.post("/keys", {"role": "player"}),
        author.post("/tokens", {"user": "bob"}),
        author.patch("/users/bob", {"limits": {"conversations": 5}}),
    ):
        assert "limit overhead_bytes" in problem(refused, 413)

    ok(operator.delete(f"/keys/{ok(operator.post('/keys', {'role': 'author', 'tenant': author.tenant}))['id']}"))
    chat.call("delete_memory", key="a")
    ok(author.delete(f"/characters/{chat.character}/files/a.txt"))
    ok(author.delete("/users/ann"))
    ok(author.delete(f"/characters/{chat.character}"))
    assert operator.usage_of(author)["overhead_bytes"] == empty


@pytest.mark.parametrize("limit", ["stored_bytes", "overhead_bytes"])
def test_what_adds_nothing_to_a_story_cannot_grow_it_for_ever_past_a_limit(operator, author, limit):
    chat = author.chat({"id": MEMORY, "debug": True}, "test.crier", files=CRIER)
    chat.at("full").call("set_memory", key="long", value="x" * 2000)
    operator.limit(author, **{limit: 1})
    chat.move_head("start"), chat.move_head("full")
    forgetting = {"tool_calls": [tool_call("delete_memory", key="long")], "parent": "full"}
    growing = [
        lambda number: chat.post("/tool-calls", forgetting | {"turn": f"swipe-{number}"}),
        lambda _: chat.post("/tool-calls", {"tool_calls": [tool_call("get_memory", key="long")]}),
    ]
    if limit == "overhead_bytes":
        growing.append(lambda _: chat.post("/tool-calls", {"tool_calls": [tool_call("cry")]}))
    for request in growing:
        assert f"limit {limit}" in problem(until_refused(request, 10)[1], 413)
    ok(chat.delete())


def test_kept_answers_stop_at_their_limit_and_no_retry_applies_twice(operator, author, hoard):
    operator.limit(author, kept_bytes=200_000)
    body = earning()
    first = ok(hoard.post("/tool-calls", body, headers=under("first")))
    taken, refusal = until_refused(lambda number: hoard.post("/tool-calls", body, headers=under(str(number))))
    assert "limit kept_bytes" in problem(refusal, 429)
    assert 200_000 <= operator.usage_of(author)["kept_bytes"] < 270_000

    assert ok(hoard.post("/tool-calls", body, headers=under("first"))) == first
    assert hoard.stat("gold") == 1 + taken
    ok(hoard.post("/tool-calls", body))
    operator.limit(author, kept_bytes=None)
    for _ in range(2):
        ok(hoard.post("/tool-calls", body, headers=under(str(taken))))
    assert hoard.stat("gold") == 3 + taken


def test_requests_that_wait_together_cannot_pass_the_limit_on_kept_answers(operator, author, hoard):
    operator.limit(author, kept_bytes=100_000)
    with ThreadPoolExecutor(12) as threads:
        answers = threads.map(lambda key: hoard.post("/tool-calls", earning(), headers=under(str(key))), range(12))
        statuses = [answer.status_code for answer in answers]
    assert set(statuses) == {200, 429}
    assert hoard.stat("gold") == statuses.count(200) <= 2


def test_deletions_are_kept_past_the_limit_but_not_without_end(deployment, operator, author, hoard, namespace):
    operator.limit(author, kept_bytes=1)
    ok(hoard.post("/tool-calls", earning(), headers=under("full")))
    ok(hoard.delete(headers=under("once")))
    again = author.conversation(hoard.character, hoard.id)
    ok(again.delete(headers=under("once")))
    ok(again.get())

    deployment.redis.hset(namespace.kept_bytes, int(time.time() / 3600) + 2, 5 * MIB)
    assert "leave the header out" in problem(again.delete(headers=under("twice")), 429)
    ok(again.delete())


def test_room_comes_back_as_kept_answers_expire(deployment, operator, author, hoard, namespace):
    operator.limit(author, kept_bytes=100_000)
    deployment.redis.hset(namespace.kept_bytes, mapping={int(time.time() / 3600): MIB, "total": MIB})
    ok(hoard.post("/tool-calls", earning(), headers=under("today")))
    assert 60_000 < operator.usage_of(author)["kept_bytes"] < 70_000


def test_chat_replies_and_what_is_learnt_of_models_count_as_kept(deployment, operator, author, provider, namespace):
    def say(key, model=MODEL):
        body = {"model": model, "messages": [user("Hello.")]}
        return chat.post("/chat/completions", body, headers=under(key) if key else {})

    chat = author.chat()
    operator.limit(author, kept_bytes=10_000)
    provider.script(LONG, "Short.")
    assert ok(say("first"))["choices"][0]["message"]["content"] == LONG
    assert "limit kept_bytes" in json.dumps(say("second").json())
    assert ok(say("first"))["choices"][0]["message"]["content"] == LONG
    ok(say(None, other := unique("model")))
    learnt = [deployment.redis.exists(namespace.model_traits(provider.url, model)) for model in (MODEL, other)]
    assert (learnt, len(provider.requests)) == ([1, 0], 2)


def test_a_large_answer_without_a_key_leaves_redis_once_it_is_heard(deployment, hoard, namespace):
    for _ in range(3):
        ok(hoard.post("/tool-calls", earning()))
    hoard.stat("gold")
    assert not deployment.redis.keys(keys.kept_answer(namespace.conversation(hoard.id).root, "*"))


def test_a_token_past_its_share_of_kept_answers_still_gets_those_that_it_has(operator, author):
    chat = author.chat(user="ann")
    own = chat.via(key=author.token("ann").key)
    operator.limit(author, kept_bytes=4)
    ok(own.delete(headers=under("once")))
    author.conversation(chat.character, chat.id, user="ann")
    assert "kept for the user's" in problem(own.patch("", {"title": "More"}, headers=under("another")), 429)
    ok(own.delete(headers=under("once")))
    ok(chat.get())


def test_a_deleted_conversation_leaves_no_waiting_run_on_the_agenda(deployment, author, namespace):
    def listed():
        return [item for item in deployment.redis.zrange(keys.OPEN_RUNS, 0, -1) if namespace.root.encode() in item]

    chat = author.chat()
    Run(chat, "tools.call('user_input', {})")
    assert len(listed()) == 1
    ok(chat.delete())
    assert listed() == []
