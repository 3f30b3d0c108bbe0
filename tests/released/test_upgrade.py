"""What docs/operators/upgrading.md says, tried on the release's own code."""

import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest

from storystate.contracts.limits import LEAST_FOR_MEMORY
from storystate.storage import census
from storystate.storage.keys import tenant as tenant_key
from tests.chat.frontend import ask, assistant, hero, hit, user
from tests.harness.archive import archive_all
from tests.harness.clients import MEMORY, Api, Operator, ok, problem, tool_call
from tests.harness.processes import ADMIN_KEY, PATIENCE, environment, wait_until
from tests.harness.provider import MODEL, After, Refuse, ScriptedProvider, calling
from tests.released import saga
from tests.released.release import COMMIT, TODAY, MixedDeployment, Release, is_in_clone, run, serving
from tests.snapshots import story

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

ATTACK = {"model": MODEL, "messages": [user("I attack.")]}
BLOW = calling(tool_call("delta_stat", name="HP", delta=-5), tool_call("set_memory", key="foe", value="troll"))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    if not is_in_clone():
        pytest.skip(f"This copy's history lacks the release, {COMMIT[:7]}. Run `git fetch --unshallow` in a clone.")
    return {"old": Release.from_history(tmp_path_factory.mktemp("release")).program, "new": TODAY}


@pytest.fixture
def deployment(tmp_path):
    with MixedDeployment(tmp_path) as running:
        yield running


@contextmanager
def duel(url):
    """A conversation with a store of its own and one of its user's, and its provider."""
    operator = Operator(url)
    author = operator.tenant()
    character = hero(author, {"id": MEMORY, "scope": "user"}).character
    with ScriptedProvider() as provider:
        yield author.conversation(character, user="ann"), provider.attach(operator, author)


def state_of(chat):
    return chat.stat("HP"), chat.memories(), chat.texts()


def attack(chat, **body):
    return chat.post("/chat/completions", ATTACK | body, headers={"Idempotency-Key": "the attack"})


def attack_across(change, chat, provider, replies, held, **body):
    """Makes the change while the model is writing the reply at the index `held`."""
    changed, asked = threading.Event(), len(provider.requests)
    provider.script(*replies[:held], After(changed, replies[held]), *replies[held + 1 :])
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(attack, chat, **body)
        try:
            wait_until(lambda: len(provider.requests) > asked + held, "the model to be asked")
            change()
        finally:
            changed.set()
        return answer.result(PATIENCE)


def tell(deployment, program, url):
    doomed = deployment.start_api(program)
    return story.tell(url, midway=lambda: None), saga.tell(Operator(url), doomed, deployment.api_at(doomed))


def answers(url, keys, told):
    return story.answers(url, keys, story.reads(url, keys)) | saga.answers(url, told)


def go_on(url, keys, told):
    story.go_on(url, keys)
    saga.go_on(Operator(url), told)


def test_workers_and_then_the_api_are_replaced_under_a_story(deployment, programs):
    deployment.start_worker(programs["old"])
    old = deployment.start_api(programs["old"])
    keys, told = tell(deployment, programs["old"], old)
    before = answers(old, keys, told)
    deployment.start_worker(programs["new"])
    saga.assert_same_answers(before, answers(old, keys, told))
    deployment.replace_workers(programs["new"])
    saga.assert_same_answers(before, answers(old, keys, told))
    new = deployment.start_api(programs["new"])
    saga.assert_same_answers(before, answers(new, keys, told))
    saga.assert_repeats_get_the_kept_answers(new, told)
    go_on(new, keys, told)


@pytest.mark.parametrize("workers", [["new"], ["old", "new"]], ids="+".join)
def test_the_old_api_works_with_new_or_mixed_workers(deployment, programs, workers):
    for age in workers:
        deployment.start_worker(programs[age])
    url = deployment.start_api(programs["old"])
    keys, told = tell(deployment, programs["old"], url)
    saga.assert_repeats_get_the_kept_answers(url, told)
    go_on(url, keys, told)


@pytest.mark.parametrize(("first", "then"), [("old", "new"), ("new", "old")])
@pytest.mark.parametrize("held", [0, 1], ids=["at the call", "at the end"])
def test_a_reply_of_the_old_api_is_begun_by_one_worker_and_ended_by_the_other(deployment, programs, first, then, held):
    deployment.start_worker(programs[first])
    with duel(deployment.start_api(programs["old"])) as (chat, provider):
        ok(attack_across(lambda: deployment.replace_workers(programs[then]), chat, provider, [BLOW, "Ouch."], held))
        assert state_of(chat) == (45, {"foe": "troll"}, ["I attack.", "Ouch."])

        provider.script(Refuse(400), "A duel")
        assert chat.post("/chat/completions", ATTACK, headers={"StoryState-Turn": "refused"}).status_code == 400
        assert ask(chat, "I attack.", assistant("Ouch."), "Give it a title.", tool_choice="none").text == "A duel"
        assert not saga.is_pending(chat, "refused")


def test_old_and_new_apis_take_turns_in_one_conversation(deployment, programs):
    deployment.start_worker(programs["new"])
    urls = [deployment.start_api(programs[age]) for age in ("old", "new")]
    with duel(urls[0]) as (chat, provider):
        history = []
        for number in range(4):
            provider.script(*hit(20, f"Swiped away {number}."), *hit(1, f"Kept {number}."))
            ask(chat.via(urls[number % 2]), *history, user(f"Blow {number}."))
            kept = ask(chat.via(urls[1 - number % 2]), *history, user(f"Blow {number}."))
            history += [user(f"Blow {number}."), assistant(kept.text)]
        assert state_of(chat) == (46, {}, [each["content"] for each in history])


def test_the_new_api_on_old_workers_refuses_a_reply_and_serves_the_rest(deployment, programs):
    deployment.start_worker(programs["old"])
    old, new = (deployment.start_api(programs[age]) for age in ("old", "new"))
    keys, told = tell(deployment, programs["old"], old)
    before = answers(old, keys, told)
    bridge = saga.chat_in(new, told, "bridge")
    for body in ({}, {"stream": True}, {"tool_choice": "none"}):
        refusal = attack(bridge, **body)
        assert (refusal.status_code, refusal.json()["error"]["outcome"]) == (503, "not_applied")
        assert "older than the API" in refusal.json()["error"]["message"]
    saga.assert_same_answers(before, answers(new, keys, told))
    bridge.call("delta_stat", name="HP", delta=-8)
    assert bridge.stat("HP") == 70


@pytest.mark.parametrize(
    ("replies", "stream"),
    [([BLOW], False), ([BLOW, "Ouch."], False), ([BLOW, "Ouch."], True)],
    ids=["at the call", "at the end", "at the end of a stream"],
)
def test_a_reply_of_the_new_api_that_meets_an_old_worker_changes_nothing(deployment, programs, replies, stream):
    deployment.start_worker(programs["new"])
    with duel(deployment.start_api(programs["new"])) as (chat, provider):
        change = partial(deployment.replace_workers, programs["old"])
        failed = attack_across(change, chat, provider, replies, len(replies) - 1, stream=stream)
        error = json.loads(failed.text.strip().rpartition("data: ")[2])["error"]
        assert (failed.status_code, error["outcome"]) == (200 if stream else 503, "not_applied")
        assert state_of(chat) == (50, {}, [])

        deployment.replace_workers(programs["new"])
        provider.script(BLOW, "Ouch.")
        assert attack(chat, stream=stream).status_code == 200
        assert state_of(chat) == (45, {"foe": "troll"}, ["I attack.", "Ouch."])


@pytest.mark.parametrize(("first", "then"), [("old", "new"), ("new", "old")])
def test_a_pending_turn_is_discarded_by_the_other_release(deployment, programs, first, then):
    worker = deployment.start_worker(programs[first])
    doomed, url = deployment.start_api(programs[first], chat_timeout=10), deployment.start_api(programs[then])
    with duel(doomed) as (chat, provider):
        saga.kill_mid_reply(chat, deployment.api_at(doomed), provider)
        chat = chat.via(url)
        assert saga.is_pending(chat, "wading")
        worker.stop()
        deployment.start_worker(programs[then])
        wait_until(lambda: not saga.is_pending(chat, "wading"), "the pending turn to go")
        assert state_of(chat) == (50, {}, [])


def test_the_api_and_then_the_workers_are_rolled_back_under_a_story(deployment, programs):
    deployment.start_worker(programs["new"])
    new = deployment.start_api(programs["new"])
    keys, told = tell(deployment, programs["new"], new)
    before = answers(new, keys, told)
    old = deployment.start_api(programs["old"])
    deployment.api_at(new).stop()
    deployment.replace_workers(programs["old"])
    saga.assert_same_answers(answers(old, keys, told), before)
    saga.assert_repeats_get_the_kept_answers(old, told)
    go_on(old, keys, told)


@pytest.mark.parametrize("source", ["redis", "snapshots"])
def test_the_old_serve_opens_the_data_folder_of_the_new(tmp_path, programs, source):
    data = tmp_path / "data"
    with (
        serving(programs["new"], data, admin_key=ADMIN_KEY) as url,
        MixedDeployment(tmp_path, (data / "redis.url").read_text()) as beside,
    ):
        keys, told = tell(beside, programs["new"], url)
        before = answers(url, keys, told)
    if source == "snapshots":
        (data / "redis").rename(tmp_path / "lost")
        run(programs["old"], data, "restore")
    with serving(programs["old"], data, admin_key=ADMIN_KEY) as url:
        saga.assert_same_answers(answers(url, keys, told), before)
        go_on(url, keys, told)


def test_recent_lists_have_what_the_release_made_played_and_deleted(deployment, programs):
    def recent(**filters):
        return [each["id"] for each in site.all("/conversations", "conversations", order="recent", limit=2, **filters)]

    deployment.start_worker(programs["old"])
    old, new = (deployment.start_api(programs[age]) for age in ("old", "new"))
    author = Operator(old).tenant()
    site, character = Api(new, author.key), author.character(MEMORY)
    chats = {name: author.conversation(character, name, user="ann") for name in "abc"}
    # The release dates a message to the second.
    time.sleep(1)
    chats["a"].say("Hello.")
    assert recent() == recent(user="ann") == recent(character=character) == ["a", "c", "b"]
    ok(chats["c"].delete())
    author.conversation(character, "d", user="ann")
    assert recent() == recent(user="ann") == ["d", "a", "b"]

    deployment.replace_workers(programs["new"])
    chats["b"].say("Hello.")
    assert recent() == recent(character=character) == ["b", "d", "a"]
    ok(author.delete("/users/ann"))
    author.conversation(character, "b", user="bob")
    assert (recent(), recent(user="ann")) == (["b"], [])


def test_a_users_limits_count_what_the_release_stored_and_do_not_trouble_it(deployment, programs):
    deployment.start_worker(programs["old"])
    old, new = (deployment.start_api(programs[age]) for age in ("old", "new"))
    author = Operator(new).tenant(user_conversations=2, user_stored_bytes=30_000, character_versions=3)
    ok(Operator(new).patch(f"/tenants/{author.tenant}", {"moderation": {"url": new, "on_error": "allow"}}))
    token, author.url = author.token("ann"), old
    chat = author.chat(user="ann")
    chat.say("x" * 20_000)
    deployment.replace_workers(programs["new"])

    assert "stored_bytes" in problem(token.post("/conversations", {"from": {"conversation": chat.id}}), 413)
    ok(token.post("/conversations", {"character": chat.character}))
    assert "user_conversations" in problem(token.post("/conversations", {"character": chat.character}), 413)
    ok(Api(new, author.key).patch("/users/ann", {"limits": {"stored_bytes": 30_000}}))
    problem(chat.post("/messages", {"messages": [user("x" * 20_000)]}), 413)
    chat.say("Still here.")


def test_no_tenant_is_past_its_limits_after_the_upgrade_and_all_that_it_has_is_counted(deployment, programs):
    deployment.start_worker(programs["old"])
    old = deployment.start_api(programs["old"])
    # Small items take many times their size, so this tenant has more overhead than its quota would now allow.
    crowded, modest = Operator(old).tenant(stored_bytes=12_000_000), Operator(old).tenant(stored_bytes=10_000)
    chat, small = crowded.chat(MEMORY), modest.chat(MEMORY)
    chat.set_store(MEMORY, {"memories": dict.fromkeys(map(str, range(20_000)), "x")})
    forks = [chat.fork(messages=False) for _ in range(8)]
    saying = partial(chat.post, "/messages", {"messages": [user("Once.")]}, headers={"Idempotency-Key": "once"})
    first = ok(saying())
    before = {each: Operator(old).usage_of(each)["stored_bytes"] for each in (crowded, modest)}

    deployment.replace_workers(programs["new"])
    operator = Operator(new := deployment.start_api(programs["new"]))
    chat, small = chat.via(new), small.via(new)
    assert {each: operator.usage_of(each)["stored_bytes"] for each in before} == before
    chat.command("memory set during 1")
    for author in before:
        wait_until(lambda author=author: b'"is_weighed":true' in record_of(deployment, author), "the census")
    usage = operator.usage_of(crowded)
    assert LEAST_FOR_MEMORY < usage["overhead_bytes"] < usage["limits"]["overhead_bytes"] / 2
    assert operator.usage_of(modest)["limits"]["overhead_bytes"] == LEAST_FOR_MEMORY
    chat.fork(messages=False), small.command("memory set after 1")
    assert ok(chat.post("/messages", {"messages": [user("Once.")]}, headers={"Idempotency-Key": "once"})) == first

    # What the release deletes while it runs again stops counting at the next census.
    deployment.replace_workers(programs["old"])
    counted = operator.usage_of(crowded)["overhead_bytes"]
    for fork in forks:
        ok(fork.delete())
    deployment.redis.hset(tenant_key(crowded.tenant), census.DUE, 0)
    deployment.replace_workers(programs["new"])
    wait_until(lambda: operator.usage_of(crowded)["overhead_bytes"] < counted / 4, "the next census")


def record_of(deployment, author):
    return deployment.redis.hget(tenant_key(author.tenant), "record")


def test_the_release_keeps_off_data_with_archived_conversations_until_they_are_woken(deployment, programs):
    deployment.start_worker(TODAY)
    chat = Operator(deployment.start_api(TODAY)).tenant().chat()
    chat.say("The only copy.")
    assert archive_all(deployment) == 1
    command, settings = [*programs["old"], "snapshot", "--all"], environment(**deployment.settings)
    assert "Upgrade StoryState" in subprocess.run(command, env=settings, capture_output=True, text=True).stderr
    assert chat.texts() == ["The only copy."]
    deployment.replace_workers(TODAY)
    wait_until(lambda: deployment.redis.get("ss:format") == b"1", "the stamp to be lowered")
    deployment.replace_workers(programs["old"])
    assert chat.via(deployment.start_api(programs["old"])).texts() == ["The only copy."]
