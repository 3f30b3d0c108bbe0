import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from storystate.api.user_gate import MOST_OPEN_REQUESTS
from storystate.contracts.limits import LimitedUser, UserLimits
from storystate.storage import keys
from storystate.storage.redis.database import Subscriber
from storystate.storage.tenancy import allowances
from tests.chat.frontend import ask, raw_request, refusal, user
from tests.harness.clients import MEMORY, STATS, Operator, ok, problem, tool_call
from tests.harness.inside import as_tenant, until
from tests.harness.processes import Deployment, wait_until
from tests.harness.provider import After, ScriptedProvider, calling
from tests.harness.snapshots import lasting_data, save, wipe_and_restore
from tests.hosting.playing import ORACLE, ORACLE_FILES, charge, limit, say, token_chat, usage
from tests.summaries.telling import SUMMARY, chapters, story
from tests.tracking.passes import AFTER, ended, faults, findings


def set_defaults(operator, author, **limits):
    return ok(operator.patch(f"/tenants/{author.tenant}", {"limits": limits}))["limits"]


def at_once(request, times):
    with ThreadPoolExecutor(times) as threads:
        return list(threads.map(request, range(times)))


def statuses(responses):
    return Counter(response.status_code for response in responses)


def test_limits_are_merged_removed_exported_and_erased(author):
    assert limit(author, "ann", conversations=3, stored_bytes=9000) == {"conversations": 3, "stored_bytes": 9000}
    assert limit(author, "ann", stored_bytes=None) == ok(author.get("/users/ann"))["limits"] == {"conversations": 3}
    for wrong in ({"conversations": 0}, {"conversations": "many"}, {"gold": 1}):
        problem(author.patch("/users/ann", {"limits": wrong}), 422)
    ok(author.delete("/users/ann"))
    problem(author.get("/users/ann"), 404)


def test_other_processes_are_told_of_a_change_to_a_users_limits(deployment, author):
    async def listen(database, _):
        subscriber, heard = Subscriber(database), []
        async with subscriber.running():
            with subscriber.listening(keys.ACCESS_CHANNEL, heard.append):
                await until(lambda: heard == [None])
                limit(author, "ann", conversations=3)
                await until(lambda: heard[1:])
        return heard

    assert as_tenant(deployment, author, listen) == [None, b""]


def test_the_defaults_leave_the_tenant_half_and_are_kept_where_older_processes_do_not_look(
    deployment, operator, author
):
    shown = set_defaults(operator, author, model_tokens_per_day=1000, user_conversations=2)
    assert (shown["user_model_tokens_per_day"], shown["user_conversations"]) == (500, 2)
    assert b'"limits":{"model_tokens_per_day":1000}' in deployment.redis.hget(keys.tenant(author.tenant), "record")
    assert set_defaults(operator, author, user_conversations=None)["user_conversations"] == 1000
    for wrong in ("user_conversations", "user_gold"):
        assert wrong in problem(operator.patch(f"/tenants/{author.tenant}", {"limits": {wrong: -1}}), 422)


def test_a_later_limit_is_kept_where_older_processes_do_not_look(deployment, operator, author):
    assert set_defaults(operator, author, character_versions=7)["character_versions"] == 7
    assert json.loads(deployment.redis.hget(keys.tenant(author.tenant), "record"))["limits"] == {}
    assert "character_versions" in problem(
        operator.patch(f"/tenants/{author.tenant}", {"limits": {"character_versions": 0}}), 422
    )
    assert set_defaults(operator, author, character_versions=None)["character_versions"] == 500


def test_the_defaults_hold_for_what_a_token_leaves_to_the_background(operator, author, provider):
    provider.fallback = lambda request: findings() if "response_format" in request else "Hi."
    set_defaults(operator, author, user_model_tokens_per_day=100)
    chat = token_chat(author, author.character(STATS, {"id": SUMMARY, "every": 4}, options=AFTER))
    by_key = chat.via(key=author.key)
    assert ended(chat, ask(chat, "Hello.").turn) == "failed"
    assert ended(chat, ask(by_key, "Hello.").turn) == "done"

    first, *_ = by_key.say(*story(0, 8))
    wait_until(lambda: len(chapters(by_key)) == 2, "the summary")
    asked = len(provider.requests)
    ok(chat.patch(f"/messages/{first}", {"content": "Sum this up again."}))
    wait_until(lambda: faults(by_key).count("user_model_tokens_per_day") == 2, "the summary to be refused")
    assert len(provider.requests) == asked


def test_a_refused_reply_asks_the_provider_nothing_about_its_model(operator, author, provider):
    provider.script("Hi.")
    set_defaults(operator, author, user_replies_per_minute=1)
    ok(say(chat := token_chat(author, author.character())))
    asked = len(provider.keys)
    assert statuses(say(chat, model=f"made-up-{number}") for number in range(5)) == {429: 5}
    assert len(provider.keys) == asked


def test_defaults_bind_tokens_alone_and_own_limits_every_credential(operator, author, provider):
    provider.fallback = lambda _: "Hi."
    set_defaults(operator, author, user_replies_per_minute=1)
    chat = token_chat(author, author.character())
    by_key, by_player = chat.via(key=author.key), chat.via(key=author.new_key("player", user="ann"))
    ok(say(chat))
    assert "user_replies_per_minute" in refusal(refused := say(chat), 429)
    assert 0 < int(refused.headers["Retry-After"]) <= 60
    assert statuses([say(by_key), say(by_player), say(token_chat(author, chat.character, "bob"))]) == {200: 3}

    limit(author, "ann", replies_per_minute=3)
    assert [say(each).status_code for each in (chat, by_key, by_player, by_key, chat)] == [200, 200, 429, 429, 429]


def test_replies_that_begin_together_spend_no_more_than_one_after_another(author, provider):
    provider.fallback = lambda _: "Hi."
    limit(author, "ann", model_tokens_per_day=300)
    character = author.character()
    chats = [token_chat(author, character) for _ in range(8)]
    answers = at_once(lambda number: say(chats[number], max_tokens=10**9), 8)
    assert statuses(answers) == {200: 3, 429: 5}
    assert [request["max_tokens"] for request in provider.requests] == [300, 190, 80]
    assert "insufficient_quota" in (refused := refusal(say(chats[0]), 429))
    assert "limit model_tokens_per_day" in refused


@pytest.mark.parametrize(("today", "left"), [([], 300), (["ann"], 190)])
def test_yesterdays_tokens_do_not_count_today(deployment, author, provider, today, left):
    charge(deployment, author, ["ann"] * 5, days_ago=1)
    charge(deployment, author, today)
    limit(author, "ann", model_tokens_per_day=300)
    provider.script("Hi.")
    ok(say(author.chat(user="ann"), max_tokens=10**9))
    assert provider.requests[0]["max_tokens"] == left


def tokens_left_for(deployment, author, namespace, *replies):
    """For each reply, as they begin one after another and none ends. Each wants 50 of Ann's 1,000."""
    ann = LimitedUser("ann", UserLimits(model_tokens_per_day=1000))

    async def admit(database, _):
        return [(await allowances.admit_reply(database, namespace, ann, each, 50, 60))[1] for each in replies]

    return as_tenant(deployment, author, admit)


def test_a_reply_holds_tokens_for_a_prompt_as_long_as_its_users_longest(deployment, author, namespace):
    charge(deployment, author, ["ann"])
    assert tokens_left_for(deployment, author, namespace, "first", "second") == [890, 890 - 50 - 100]


def test_the_tokens_that_a_dead_process_held_are_free_once_its_time_is_up(deployment, author, namespace):
    deployment.redis.hset(namespace.user("ann").held_tokens, "dead", "1 900")
    assert tokens_left_for(deployment, author, namespace, "first") == [1000]


def test_a_long_request_must_fit_in_the_tokens_left(author, provider):
    limit(author, "ann", model_tokens_per_day=1000)
    assert "more tokens than are left" in refusal(say(author.chat(user="ann"), "word " * 40_000), 429)
    assert provider.requests == []


@pytest.mark.parametrize("length", ["-1", "1e999", '"5000"', "1" + "0" * 30])
def test_no_way_of_writing_a_length_gets_past_the_tokens_left(author, provider, length):
    limit(author, "ann", model_tokens_per_day=300)
    provider.script("Hi.")
    body = f'{{"messages": [{{"role": "user", "content": "Hello."}}], "max_completion_tokens": {length}}}'
    ok(author.chat(user="ann").post("/chat/completions", content=body))
    assert provider.requests[0]["max_completion_tokens"] == 300


def test_an_agent_cannot_ask_for_a_user_who_has_no_tokens_left(author, provider):
    chat = author.chat(ORACLE, files=ORACLE_FILES, user="ann")
    limit(author, "ann", model_tokens_per_day=100)
    provider.script("An omen.")
    chat.call("foretell")
    assert "model_tokens_per_day" in chat.refusal("foretell")
    assert [request["max_tokens"] for request in provider.requests] == [100]


def test_a_users_rate_holds_with_an_author_key_and_deleting_still_works(author):
    chat, other = author.chat(user="ann"), author.chat(user="bob")
    limit(author, "ann", requests_per_second=1)
    refused = wait_until(lambda: (answer := chat.get()).status_code == 429 and [answer])[0]
    assert "The user made more than 1 requests" in problem(refused, 429)
    assert statuses(other.get() for _ in range(5)) == {200: 5}
    ok(chat.delete())


def test_a_key_for_another_conversation_cannot_spend_a_users_rate(author):
    stranger = author.chat(user="ann").via(key=author.new_key("player", conversation="other"))
    limit(author, "ann", requests_per_second=1)
    assert statuses(at_once(lambda _: stranger.get(), 8)) == {404: 8}


@pytest.mark.parametrize(("users_rate", "refusals"), [(2, {403, 429}), (10_000, {403})])
def test_a_tokens_refused_requests_leave_the_tenant_its_rate(operator, author, users_rate, refusals):
    token = author.token()
    set_defaults(operator, author, requests_per_second=5, user_requests_per_second=users_rate)
    answers = [token.get("/usage") for _ in range(60)]
    assert [each.text for each in answers if "The tenant made" in each.text] == []
    assert statuses(answers).keys() == refusals
    ok(author.get("/usage"))


def test_conversations_are_counted_exactly_with_forks(author):
    character, token = author.character(), author.token()
    author.conversation(character, "first", user="ann")
    limit(author, "ann", conversations=3)
    made = at_once(lambda n: author.put(f"/conversations/c{n}", {"character": character, "user": "ann"}), 6)
    assert statuses(made) == {200: 2, 413: 4}
    assert "limit conversations" in problem(token.post("/conversations", {"from": {"conversation": "first"}}), 413)
    ok(token.put("/conversations/first", {"character": character}))
    ok(token.delete("/conversations/first"))
    ok(token.post("/conversations", {"character": character}))


def test_stored_bytes_count_what_was_there_before_with_forks_and_shared_stores(author):
    character = author.character({"id": MEMORY, "scope": "user"})
    old, chat = (author.conversation(character, user="ann") for _ in range(2))
    old.say("x" * 20_000)
    old.call("set_memory", key="old", value="y" * 10_000)
    limit(author, "ann", stored_bytes=40_000)

    def add(size):
        return chat.post("/messages", {"messages": [user("z" * size)]})

    assert "limit stored_bytes" in problem(add(12_000), 413)
    problem(author.post("/conversations", {"from": {"conversation": old.id}}), 413)
    problem(chat.post("/tool-calls", {"tool_calls": [tool_call("set_memory", key="k", value="v" * 12_000)]}), 413)
    [kept] = ok(add(5_000))["ids"]
    problem(add(5_000), 413)
    limit(author, "ann", stored_bytes=1)
    ok(chat.delete(f"/messages/{kept}"))
    ok(old.delete())
    limit(author, "ann", stored_bytes=40_000)
    ok(add(20_000))


def test_a_shared_store_that_goes_with_its_character_frees_its_users_bytes(author):
    old, chat = (author.chat({"id": MEMORY, "scope": "user"}, user="ann") for _ in range(2))
    limit(author, "ann", stored_bytes=20_000)
    old.call("set_memory", key="old", value="y" * 12_000)
    ok(author.delete(f"/characters/{old.character}"))
    chat.call("set_memory", key="new", value="z" * 12_000)


def test_a_tokens_slow_jobs_leave_room_in_the_tenants_queue(operator, author, provider):
    set_defaults(operator, author, queued_jobs=4, concurrent_jobs=4)
    character, done = author.character(ORACLE, files=ORACLE_FILES), threading.Event()
    chats, other = [token_chat(author, character) for _ in range(6)], author.chat(user="bob")
    provider.fallback = lambda _: After(done, "Hi.")
    with ThreadPoolExecutor(6) as threads:
        replies = threads.map(say, chats)
        try:
            wait_until(lambda: provider.requests)
            assert [len(other.say("Hello.")) for _ in range(10)] == [1] * 10
            assert len(provider.requests) == 1
        finally:
            done.set()
        assert statuses(replies) == {200: 6}


def test_a_token_has_only_so_many_requests_open(operator, author, provider):
    set_defaults(operator, author, user_requests_per_second=10_000, user_replies_per_minute=10_000)
    chat = token_chat(author, author.character())
    provider.fallback = lambda _: After(threading.Event(), "Never.")
    with ExitStack() as requests:
        for _ in range(MOST_OPEN_REQUESTS):
            requests.enter_context(raw_request(chat, {"messages": [user("Hello.")]}, {}))
        wait_until(lambda: provider.open_requests == MOST_OPEN_REQUESTS)
        assert "streams open" in problem(chat.get(), 429)
        ok(author.token("bob").get("/conversations"))
    wait_until(lambda: chat.get().is_success)


def test_a_token_cannot_fill_the_tenants_kept_answers(operator, author, provider):
    set_defaults(operator, author, kept_reply_bytes_per_day=40_000)
    chat = token_chat(author, author.character())
    [message] = chat.via(key=author.key).say("Hello.")
    edit = {"content": "x" * 6000}
    # Neither a retry nor a read takes more room.
    edits = [chat.patch(f"/messages/{message}", edit, headers={"Idempotency-Key": key}) for key in "aaabcd"]
    assert [each.status_code for each in edits] == [200, 200, 200, 200, 429, 429]
    ok(chat.request("GET", "/state", headers={"Idempotency-Key": "read"}))
    ok(author.patch(f"/conversations/{chat.id}", {}, headers={"Idempotency-Key": "the author's"}))
    ok(chat.delete(headers={"Idempotency-Key": "gone"}))


@pytest.mark.long
def test_limits_hold_across_replicas_and_a_restore(tmp_path):
    with Deployment(tmp_path, apis=2, snapshot_seconds=3600) as deployment, ScriptedProvider() as provider:
        operator = Operator(deployment.url)
        author = operator.tenant(user_replies_per_minute=5)
        provider.attach(operator, author).fallback = lambda _: "Hi."
        character = author.character({"id": MEMORY, "scope": "user"})
        chats = [token_chat(author, character).via(url) for url in deployment.urls * 6]
        assert statuses(at_once(lambda number: say(chats[number]), 12)) == {200: 5, 429: 7}
        save(deployment)
        provider.script(calling(tool_call("set_memory", key="a", value="b")))
        ok(say(chats[0].via(key=author.key)))
        limit(author, "ann", model_tokens_per_day=770)

        def held():
            quota = {key: value for key, value in lasting_data(deployment.redis).items() if key.endswith(b":usage")}
            return quota, [usage(author, by) for by in ("user", "character", "model", "day")]

        before = held()
        save(deployment)
        wipe_and_restore(deployment)
        assert held() == before
        assert "model_tokens_per_day" in refusal(say(chats[1].via(key=author.key)), 429)

        ok(operator.delete(f"/tenants/{author.tenant}"))
        save(deployment)
        assert (lasting_data(deployment.redis), deployment.redis.keys("ss:t:*:use:*")) == ({}, [])
        assert not (tmp_path / "data/snapshots/stories").exists()
