"""A deployment with a shared provider and short time limits."""

import json
from threading import Event

import openai
import pytest

from tests.chat.frontend import ask, assistant, client_of, hero, hit, raw_request, user
from tests.harness.clients import Operator, ok
from tests.harness.processes import PATIENCE, Deployment, status_of, wait_until
from tests.harness.provider import MODEL, After, ScriptedProvider, Steps, delta

SHARED_KEY = "sk-the-operators-own-key"


@pytest.fixture(scope="module")
def shared():
    with ScriptedProvider() as running:
        yield running


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, shared):
    settings = {"model_url": shared.url + "/", "model_key": SHARED_KEY + "\n", "model": "house", "chat_timeout": 4}
    settings |= {"model_timeout": 2, "chat_one_system_message": "true", "drain_seconds": 1}
    with Deployment(tmp_path_factory.mktemp("chat"), apis=2, **settings) as running:
        yield running


@pytest.fixture(scope="module")
def operator(deployment):
    return Operator(deployment.url)


def test_the_shared_key_goes_only_to_the_shared_provider(operator, author, shared):
    chat = hero(author)
    shared.script("Hello.")
    ok(chat.post("/chat/completions", {"messages": [user("Hi.")]}))
    assert (shared.keys[-1], shared.requests[-1]["model"]) == (f"Bearer {SHARED_KEY}", "house")
    with ScriptedProvider(lambda _: "Hello.") as own:
        other = operator.tenant()
        ok(operator.patch(f"/tenants/{other.tenant}", {"provider": {"url": own.url}}))
        ask(hero(other), "Hi.")
        assert set(own.keys) == {None}


def test_one_system_message_holds_the_fixed_text_and_the_user_brings_the_state(author, shared):
    chat = hero(author, files={"instructions.md": "You are Mara."})
    shared.script("Hello.")
    ask(chat, {"role": "system", "content": "Be brief."}, assistant("Welcome."), "Hi.")
    assert shared.requests[-1]["messages"] == [
        {"role": "system", "content": "You are Mara.\n\nBe brief."},
        assistant("Welcome."),
        user(f"{chat.preload()['context']}\n\nHi."),
    ]
    assert chat.texts() == ["Welcome.", "Hi.", "Hello."]


def test_a_silent_provider_times_out(author, shared):
    chat = hero(author)
    shared.script(hit(5, "")[0], After(Event(), "Never."))
    with pytest.raises(openai.APIStatusError) as raised:
        ask(chat, "Fight.")
    assert (raised.value.status_code, chat.head(), chat.stat("HP")) == (504, "start", 50)


def test_what_a_killed_api_process_left_is_never_seen_and_is_cleared_away(deployment, author, shared):
    chat, asked = hero(author), len(shared.requests)
    shared.script(hit(5, "")[0], Steps(*[b": busy\n\n", 0.2] * 100), *hit(1, "Ouch."))
    body, key = {"messages": [user("Fight.")]}, {"Idempotency-Key": "k"}
    with raw_request(chat.via(deployment.urls[1]), body, key):
        wait_until(lambda: len(shared.requests) == asked + 2)
        deployment.apis[1].kill()
    (listing,) = deployment.redis.zrange("ss:chat:drafts", 0, -1)
    assert chat.id.encode() not in listing
    draft = json.loads(listing)[-1]
    assert (chat.head(), chat.stat("HP"), chat.at(draft).stat("HP"), chat.texts()) == ("start", 50, 45, [])
    wait_until(lambda: chat.get("/stores", turn=draft).status_code == 404)
    ok(chat.post("/chat/completions", content=json.dumps(body), headers=key))
    assert (chat.stat("HP"), deployment.redis.exists("ss:chat:drafts")) == (49, 0)


def test_an_api_process_that_ends_keeps_what_its_clients_have_seen(deployment, author, shared):
    chat = hero(author)
    deployment.add_api(chat_timeout=PATIENCE, model_timeout=PATIENCE)
    wait_until(lambda: status_of(f"{deployment.urls[2]}/readyz") == 200, "the API")
    shared.script(Steps(delta(content="The troll"), Event()))
    create = client_of(chat.via(deployment.urls[2])).chat.completions.create
    with create(model=MODEL, messages=[user("Fight.")], stream=True) as stream:
        next(stream)
        assert deployment.apis[2].stop() == 0
    assert chat.texts() == ["Fight.", "The troll"]
