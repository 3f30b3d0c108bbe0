from threading import Event

import openai
import pytest

from tests.chat.frontend import ask, client_of, hero, hit, user
from tests.harness.clients import ok
from tests.harness.processes import wait_until
from tests.harness.provider import MODEL, Say, Steps, delta


def test_without_a_provider_the_routes_name_the_setting(author):
    chat = hero(author)
    for request in (lambda: ask(chat, "Hi."), client_of(chat).models.list):
        with pytest.raises(openai.APIStatusError, match="STORYSTATE_MODEL_URL") as raised:
            request()
        assert (raised.value.status_code, raised.value.code) == (503, "provider_not_configured")


def test_the_operator_restricts_a_tenants_models(operator, author, provider):
    chat = hero(author)
    assert [model.id for model in client_of(chat).models.list()] == [MODEL, "large"]
    ok(operator.patch(f"/tenants/{author.tenant}", {"models": ["small"]}))
    wait_until(lambda: [model.id for model in client_of(chat).models.list()] == ["small"])
    with pytest.raises(openai.PermissionDeniedError, match="Allowed: small"):
        ask(chat, "Hi.", model="large")
    with pytest.raises(openai.PermissionDeniedError, match="`models`"):
        ask(chat, "Hi.", model="small", extra_body={"models": ["large"]})
    provider.script("Hello.")
    ok(chat.post("/chat/completions", {"messages": [user("Hi.")]}))
    assert [sent["model"] for sent in provider.requests] == ["small"]


def test_tokens_count_against_the_day(operator, author, provider):
    operator.limit(author, model_tokens_per_day=300)
    chat = hero(author)
    provider.script(*hit(5, "Ouch."), "A title.")
    list(client_of(chat).chat.completions.create(model=MODEL, messages=[user("Fight.")], stream=True))
    ask(chat, "Name it.", tool_choice="none")
    with pytest.raises(openai.RateLimitError, match="model_tokens_per_day"):
        ask(chat, "Again.")
    assert len(provider.requests) == 3


def test_an_answer_without_usage_is_estimated(author, provider):
    provider.script(Say("word " * 400, usage=None))
    assert 400 < ask(hero(author), "Talk.").completion.usage.completion_tokens < 600


def test_stopping_a_stream_does_not_dodge_the_count(operator, author, provider):
    operator.limit(author, model_tokens_per_day=100)
    chat = hero(author)
    provider.script(Steps(delta(content="word " * 400), Event()))
    with client_of(chat).chat.completions.create(model=MODEL, messages=[user("Talk.")], stream=True) as stream:
        next(stream)
    wait_until(chat.texts)
    with pytest.raises(openai.RateLimitError):
        ask(chat, "Talk.")


def test_a_key_beside_a_login_in_the_url_is_named(operator, author, provider):
    url = provider.url.replace("//", "//name:password@")
    ok(operator.patch(f"/tenants/{author.tenant}", {"provider": {"url": url, "key": "sk-key"}}))
    with pytest.raises(openai.InternalServerError, match="login in its URL"):
        ask(hero(author), "Hi.")
