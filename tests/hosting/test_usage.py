import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest.mock import patch

import pytest

from storystate.contracts.usage import Payer
from storystate.storage import keys
from storystate.storage.tenancy import deferred_usage
from storystate.storage.tenancy import usage as tallies
from tests.chat.frontend import ask, both_ways, hit, raw_request, user
from tests.harness.clients import STATS, ok, problem, tool_call
from tests.harness.inside import as_tenant
from tests.harness.processes import wait_until
from tests.harness.provider import MODEL, After, Refuse, Say, Steps, calling, delta
from tests.harness.stored import stored_bytes
from tests.hosting.playing import ORACLE, ORACLE_FILES, charge, say, usage

TODAY = tallies.today()


def test_each_grouping_has_what_the_provider_reported(author, provider):
    wren, moss = (author.character(STATS, name=name) for name in ("wren", "moss"))
    provider.script(*hit(1, "Ouch."), Say("Hm.", usage={"prompt_tokens": 7, "completion_tokens": 3}), "Hi.", "Hi.")
    ask(author.conversation(wren, user="ann"), "I attack.", stream=True)
    ask(author.conversation(moss, user="ann"), "Hello.", model="large")
    ask(author.conversation(moss, user="bob"), "Hello.")
    ask(author.conversation(moss), "Hello.")
    provider.script(Refuse(400))
    assert say(author.conversation(moss, user="cat")).status_code == 400

    assert usage(author, "user") == {"ann": (2, 207, 23, 0), "bob": (1, 100, 10, 0)}
    assert usage(author, "character") == {"wren": (1, 200, 20, 0), "moss": (3, 207, 23, 0)}
    assert usage(author, "model") == {MODEL: (3, 400, 40, 0), "large": (1, 7, 3, 0)}
    assert usage(author, "day") == {str(TODAY): (4, 407, 43, 0)}
    assert usage(author, "character", user="ann", limit=1) == {"wren": (1, 200, 20, 0), "moss": (1, 7, 3, 0)}
    assert usage(author, "user", user="bob") == {"bob": (1, 100, 10, 0)}


def test_one_characters_or_models_usage_is_given_by_day(deployment, author):
    charge(deployment, author, ["ann"], days_ago=2, models=("small", "large"))
    charge(deployment, author, ["ann"], models=("large",))
    before, today = str(TODAY - timedelta(2)), str(TODAY)
    assert usage(author, "day", character="wren", limit=1) == {before: (2, 200, 20, 0), today: (1, 100, 10, 0)}
    assert usage(author, "day", model="small") == {before: (1, 100, 10, 0)}
    assert usage(author, "day", model="large", **{"from": today}) == {today: (1, 100, 10, 0)}
    for query in ({"by": "user"}, {"by": "day", "user": "ann"}, {"by": "day", "character": "wren"}):
        problem(author.get("/usage", model="large", **query), 422)


def test_hooks_and_agents_are_in_the_replys_usage_and_a_pass_is_charged_after_it(author, provider):
    chat = author.chat(ORACLE, STATS, files=ORACLE_FILES, user="ann")
    provider.script("A note.", calling(tool_call("foretell")), "An omen.", "It will rain.", "Heard.")
    provider.script(json.dumps({"summary": "Nothing.", "calls": []}))
    answer = ask(chat, "Hello.", stream=True, headers={"StoryState-Tracking": "both"})
    assert (answer.text, answer.completion.usage.total_tokens) == ("It will rain.", 5 * 110)
    wait_until(lambda: chat.all("/turns", "turns")[-1]["tracking"] == "done")
    provider.script("An omen.")
    chat.call("foretell")
    assert len(provider.requests) == 7
    assert usage(author, "user") == {"ann": (1, 700, 70, 0)}
    assert usage(author, "character") == {chat.character: (1, 700, 70, 0)}


def test_a_sub_agents_rounds_are_in_the_replys_usage_under_their_own_model(author, provider):
    referee = {"id": "char.referee", "implementation": "studio.sub-agent", "prompt": "Judge.", "model": "large"}
    chat = author.chat(STATS, referee | {"tools": ["delta_stat"]}, user="ann")
    provider.script(calling(tool_call("referee", input="A blow.")), *hit(1, "A scratch."), "Ouch.")
    assert ask(chat, "I attack.").completion.usage.prompt_tokens == 400
    assert usage(author, "model", user="ann") == {MODEL: (1, 200, 20, 0), "large": (0, 200, 20, 0)}


def test_a_summary_is_charged_to_the_storys_user(author, provider):
    chat = author.chat({"id": "studio.summary", "every": 4}, user="ann")
    provider.script("They met.")
    chat.say(*"abcdefg")
    assert wait_until(lambda: usage(author, "user")) == {"ann": (0, 100, 10, 0)}


def test_a_repeated_request_is_charged_once(author, provider):
    chat = author.chat(user="ann")
    provider.script("Hi.")
    assert len({say(chat, headers={"Idempotency-Key": "once"}).text for _ in range(2)}) == 1
    assert usage(author, "user") == {"ann": (1, 100, 10, 0)}


@both_ways
def test_a_stopped_request_is_estimated(author, provider, stream):
    never = threading.Event()
    provider.script(Steps(delta(content="word " * 80), never) if stream else After(never, "Late."))
    body = {"messages": [user("x" * 4000)], "stream": stream}
    with raw_request(author.chat(user="ann"), body, {}) as connection:
        assert connection.getresponse().readline() if stream else wait_until(lambda: provider.requests)
    _, read, written, estimated = wait_until(lambda: usage(author, "user").get("ann"))
    assert (read // 100, written // 50, estimated) == (10, 2 * stream, read + written)


@pytest.mark.parametrize(
    "wrong", [{"stream_options": {"include_usage": True}}, {"stream": True, "stream_options": {"x": 1}}]
)
def test_one_clients_wrong_stream_options_do_not_end_the_reports_for_others(author, provider, wrong):
    refused = Refuse(400, {"error": {"message": "Unknown parameter: 'stream_options.x'."}})
    provider.fallback = lambda request: refused if "x" in request.get("stream_options", ()) else "Hi."
    assert say(author.chat(user="ann"), **wrong).is_success
    ask(author.chat(user="bob"), "Hello.", stream=True)
    assert usage(author, "user")["bob"] == (1, 100, 10, 0)


def test_erasing_a_user_removes_their_rows_for_good_and_keeps_the_totals(deployment, author, provider):
    character, erased = author.character(), threading.Event()
    before, chat = stored_bytes(deployment, author), author.conversation(character, user="ann")
    provider.script("Hi.", After(erased, "Too late."))
    ok(say(chat))
    assert [(each["model"], each["replies"]) for each in ok(author.get("/users/ann"))["usage"]] == [(MODEL, 1)]
    with ThreadPoolExecutor(1) as thread:
        late = thread.submit(say, chat)
        wait_until(lambda: len(provider.requests) == 2)
        ok(author.delete("/users/ann"))
        erased.set()
        assert late.result().status_code == 404
    assert (usage(author, "user"), usage(author, "day", user="ann")) == ({}, {})
    assert usage(author, "day") == {str(TODAY): (1, 200, 20, 0)}
    assert stored_bytes(deployment, author) == before
    problem(author.get("/users/ann"), 404)


def test_a_request_that_outlives_its_tenant_leaves_no_tally(deployment, operator, author, namespace):
    async def late(database, caller):
        ok(operator.delete(f"/tenants/{author.tenant}"))
        await tallies.charge(database, caller, Payer("ann", "wren"), MODEL, tallies.Counts(1, 100, 10), 110)
        await deferred_usage.add_up(database)

    as_tenant(deployment, author, late)
    assert deployment.redis.keys(f"{namespace.root}:use:*") == []


def test_deleting_the_conversation_does_not_spare_its_user_the_charge(author, provider):
    chat, deleted = author.chat(user="ann"), threading.Event()
    provider.script(After(deleted, "Too late."))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(say, chat)
        wait_until(lambda: provider.requests)
        ok(chat.delete())
        deleted.set()
    assert usage(author, "user") == {"ann": (0, 100, 10, 0)}


def test_a_period_has_both_of_its_days_and_pages_skip_those_without_usage(deployment, author):
    names = [f"user-{number:03}" for number in range(250)]
    charge(deployment, author, names, days_ago=3)
    charge(deployment, author, names[::100], days_ago=1)
    assert list(usage(author, "user", limit=70)) == names
    recent = ok(author.get("/usage", **{"from": str(TODAY - timedelta(1))}))
    assert ([row["key"] for row in recent["rows"]], recent["next_cursor"]) == (names[::100], None)
    day = str(TODAY - timedelta(3))
    assert usage(author, "day", **{"from": day, "to": day}) == {day: (250, 25_000, 2_500, 0)}


def test_old_days_are_not_shown_and_are_dropped_with_their_bytes(deployment, author):
    charge(deployment, author, ["ann"], days_ago=90)
    size = stored_bytes(deployment, author)
    charge(deployment, author, ["ann", "bob", "bob"], days_ago=91)
    assert 0 < size < stored_bytes(deployment, author)
    assert usage(author, "user") == {"ann": (1, 100, 10, 0)}
    deployment.redis.delete(keys.USAGE_SWEPT)
    as_tenant(deployment, author, lambda database, _: tallies.drop_old(database))
    assert (stored_bytes(deployment, author), usage(author, "user")) == (size, {"ann": (1, 100, 10, 0)})
    problem(author.get("/users/bob"), 404)


def test_made_up_models_share_a_row(deployment, author):
    with patch.object(tallies, "MOST_MODELS", 2), patch.object(deferred_usage, "MOST_MODELS", 2):
        charge(deployment, author, ["ann"], models="abcda")
    assert {name: counts[0] for name, counts in usage(author, "model").items()} == {"a": 2, "b": 1, "(other)": 2}


@pytest.mark.parametrize(
    "query", [{"by": "moon"}, {"from": "soon"}, {"from": "2026-02-02", "to": "2026-02-01"}, {"cursor": "?"}]
)
def test_a_wrong_query_is_a_problem(author, query):
    problem(author.get("/usage", **query), 422)


def test_a_wrong_parameter_is_named_as_it_was_sent(author):
    assert problem(author.get("/usage", **{"from": "soon"}), 422).startswith("`from` is wrong")
    assert problem(author.get("/usage", by="moon"), 422).endswith("Use one of: character, day, model, user.")
    wrong = say(author.chat(), headers={"StoryState-Context-Tokens": "many"})
    assert "`StoryState-Context-Tokens` is wrong" in wrong.json()["error"]["message"]


def test_the_operator_reads_a_tenants_usage_and_limits_its_users_but_reads_no_story(operator, author, provider):
    provider.script("Hi.")
    chat = author.conversation(author.character(name="wren"), user="ann")
    ok(say(chat))
    (row,) = ok(operator.get("/usage", tenant=author.tenant))["rows"]
    assert (row["key"], row["replies"], [row]) == ("ann", 1, ok(author.get("/usage", tenant=author.tenant))["rows"])
    route, change = f"/users/ann?tenant={author.tenant}", {"limits": {"conversations": 1}}
    assert ok(operator.patch(route, change)) == {"user": "ann"} | change
    problem(author.post("/conversations", {"character": "wren", "user": "ann"}), 413)

    problem(operator.get("/users/ann", tenant=author.tenant), 403)
    problem(operator.delete(route), 403)
    assert "`?tenant=ID`" in problem(operator.get("/usage"), 422)
    assert "`?tenant=ID`" in problem(operator.patch("/users/ann", change), 422)
    problem(operator.get("/usage", tenant="no-such-tenant"), 404)
    stranger = operator.tenant()
    problem(stranger.get("/usage", tenant=author.tenant), 404)
    problem(stranger.patch(route, {"limits": {"conversations": None}}), 404)
    assert ok(author.get("/users/ann"))["limits"] == change["limits"]
