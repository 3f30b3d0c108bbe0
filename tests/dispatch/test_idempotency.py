import pytest

from tests.harness.clients import RANDOM, STATS, ok, problem, tool_call

KEY = {"Idempotency-Key": "once"}
SPEND = {"tool_calls": [tool_call("delta_stat", name="gold", delta=-1), tool_call("roll_dice", query="10d1000000")]}


@pytest.fixture
def chat(author):
    return author.chat(STATS, RANDOM)


def test_a_repeat_gets_the_first_answer_and_has_no_effect(chat):
    first = chat.post("/tool-calls", SPEND, headers=KEY)
    chat.at("t1").call("delta_stat", name="gold", delta=-10)
    assert chat.post("/tool-calls", SPEND, headers=KEY).content == first.content
    assert (chat.stat("gold"), len(chat.store(RANDOM)["history"])) == (-11, 1)


def test_another_request_under_the_same_key_is_refused(chat):
    ok(chat.post("/tool-calls", SPEND, headers=KEY))
    assert "different request" in problem(chat.post("/tool-calls", SPEND | {"turn": "t1"}, headers=KEY), 422)
    problem(chat.post("/commands", {"script": "stats set gold 5"}, headers=KEY), 422)
    assert chat.stat("gold") == -1


def test_a_key_belongs_to_one_conversation(author, chat):
    other = author.conversation(chat.character)
    for each in (chat, other):
        ok(each.post("/tool-calls", SPEND, headers=KEY))
        assert each.stat("gold") == -1


def test_a_deletion_can_be_repeated_and_frees_the_old_keys(author, chat):
    ok(chat.post("/tool-calls", SPEND, headers=KEY))
    assert [chat.delete(headers={"Idempotency-Key": "delete"}).status_code for _ in range(2)] == [204, 204]
    author.conversation(chat.character, chat.id)
    ok(chat.post("/tool-calls", SPEND, headers=KEY))
    assert chat.stat("gold") == -1


def test_an_answer_is_kept_for_a_day(deployment, chat):
    answer = chat.post("/tool-calls", SPEND, headers=KEY).content
    redis = deployment.redis
    (kept,) = [name for name in redis.scan_iter("*:reply:*", 1000) if answer in (redis.hget(name, "reply") or b"")]
    assert 23.9 * 3600 < redis.ttl(kept) <= 24 * 3600


def test_kept_answers_have_a_limit_that_stops_neither_repeats_nor_deletions(operator):
    chat = operator.tenant(kept_reply_bytes_per_day=10).chat(STATS, RANDOM)
    first = chat.post("/tool-calls", SPEND, headers=KEY)
    assert "kept_reply_bytes" in problem(chat.post("/tool-calls", SPEND, headers={"Idempotency-Key": "more"}), 429)
    assert chat.post("/tool-calls", SPEND, headers=KEY).content == first.content
    ok(chat.delete(headers={"Idempotency-Key": "delete"}))
