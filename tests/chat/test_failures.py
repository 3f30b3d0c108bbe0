import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import openai
import pytest

from tests.chat.frontend import ask, assistant, both_ways, client_of, hero, hit, raw_request, user
from tests.harness.clients import Api, ok
from tests.harness.processes import wait_until
from tests.harness.provider import DONE, HANG_UP, KEY, MODEL, After, Refuse, Say, Steps, delta

NOW = {"Retry-After": "0"}


def assert_untouched(chat, turn="t1"):
    assert (chat.head(), chat.stat("HP"), chat.texts()) == ("start", 50, [])
    assert chat.get("/stores", turn=turn).status_code == 404


def open_stream(chat, **headers):
    create = client_of(chat).chat.completions.create
    return create(
        model=MODEL, messages=[user("Fight.")], stream=True, extra_headers={"StoryState-Turn": "t1"} | headers
    )


@both_ways
@pytest.mark.parametrize(
    ("failure", "status", "words"),
    [
        (Refuse(400, {"error": {"message": "Too long.", "code": "too_long"}}), 400, "too_long: The model"),
        (Refuse(400, {"error": "Invalid request", "details": {"top_k": "Too big"}}), 400, "top_k"),
        (Refuse(429, headers={"Retry-After": "600"}), 429, "Scripted failure"),
        (Refuse(500, headers={"X-Should-Retry": "false"}), 502, "answered 500"),
        (Refuse(307, headers={"Location": "/v1/models"}), 502, "answered 307"),
        ({"choices": "none"}, 502, "not in OpenAI's format"),
        ({"object": "list"}, 502, "before the end"),
        (Steps(delta(role="assistant"), {"error": {"message": "No.", "code": 400}}), 400, "400: No."),
        (Steps(delta(role="assistant"), 0.01, HANG_UP), 502, "connection"),
    ],
)
def test_a_provider_error_leaves_the_conversation_as_it_was(author, provider, stream, failure, status, words):
    chat = hero(author)
    provider.script(hit(5, "")[0], failure)
    with pytest.raises(openai.APIStatusError) as raised:
        ask(chat, "Fight.", stream=stream, headers={"StoryState-Turn": "t1"})
    assert words in f"{raised.value.code}: {raised.value.body['message']}"
    assert (raised.value.status_code, len(provider.requests)) == (status, 2)
    assert raised.value.response.headers.get("retry-after") == ("600" if status == 429 else None)
    assert_untouched(chat)


def test_overload_is_retried_a_few_times(author, provider):
    chat = hero(author)
    provider.script(Refuse(429, headers=NOW), Refuse(503, headers={"retry-after-ms": "5"}), *hit(5, "Ouch."))
    assert (ask(chat, "Fight.", stream=True).text, chat.stat("HP")) == ("Ouch.", 45)
    provider.script(*[Refuse(500, headers=NOW)] * 3, "Too late.")
    with pytest.raises(openai.InternalServerError):
        ask(chat, "Fight.")


@pytest.mark.parametrize("failure", ["hang-up", "no end", "refused round"])
def test_a_failure_after_output_ends_the_stream_with_an_error(author, provider, failure):
    chat, received, seen = hero(author), [], Event()
    script = {
        "hang-up": [Steps(delta(content="It swi"), seen, HANG_UP)],
        "no end": [Steps(delta(content="It swi"))],
        "refused round": [Say("It swi", hit(5, "")[0].calls), Refuse(500, headers=NOW)],
    }[failure]
    provider.script(*script, "A second try.")
    with pytest.raises(openai.APIError, match="provider"):
        received.extend(seen.set() or chunk.choices[0].delta.content for chunk in open_stream(chat))
    assert "".join(received) == "It swi"
    assert_untouched(chat)


def test_a_reply_is_the_head_only_once_it_is_complete(author, provider):
    chat, go_on = hero(author), Event()
    provider.script(hit(5, "")[0], Steps(delta(content="Ou"), go_on, delta(content="ch."), delta("stop"), DONE))
    with open_stream(chat) as stream:
        assert next(stream).choices[0].delta.content == "Ou"
        assert (chat.head(), chat.stat("HP"), chat.texts()) == ("start", 50, [])
        go_on.set()
        list(stream)
    assert (chat.head(), chat.stat("HP"), chat.texts()) == ("t1", 45, ["Fight.", "Ouch."])


def test_a_stream_that_is_stopped_keeps_its_partial_reply(author, provider):
    chat = hero(author)
    provider.script(hit(5, "")[0], Steps(delta(content="The troll"), Event()), "Next.")
    with open_stream(chat) as stream:
        next(stream)
    wait_until(lambda: chat.head() == "t1" and provider.open_requests == 0)
    assert (chat.stat("HP"), chat.texts()) == (45, ["Fight.", "The troll"])
    assert chat.all("/turns", "turns")[-1]["status"] == "interrupted"
    assert ask(chat, "Fight.", assistant("The troll"), "Go on.").parent == "t1"


def test_a_stream_that_is_stopped_before_any_text_leaves_nothing(author, provider):
    chat = hero(author)
    provider.script(hit(5, "")[0], Steps(delta(reasoning_content="Hm"), Event()))
    with open_stream(chat) as stream:
        assert next(stream).choices[0].delta.reasoning_content == "Hm"
    wait_until(lambda: chat.get("/stores", turn="t1").status_code == 404 and provider.open_requests == 0)
    assert_untouched(chat)


@both_ways
def test_a_client_that_gives_up_waiting_leaves_nothing(author, provider, stream):
    chat = hero(author)
    provider.script(hit(5, "")[0], After(Event(), "Never."))
    body = {"messages": [user("Fight.")], "stream": stream}
    with raw_request(chat, body, {"StoryState-Turn": "t1"}):
        wait_until(lambda: len(provider.requests) == 2)
    wait_until(lambda: chat.get("/stores", turn="t1").status_code == 404 and provider.open_requests == 0)
    assert_untouched(chat)


def test_a_second_request_takes_a_pending_turn_over(author, provider):
    chat, go_on, turn = hero(author), Event(), {"StoryState-Turn": "t1"}
    provider.script(hit(5, "")[0], After(go_on, hit(5, "")[0]), *hit(1, "Second."))
    with ThreadPoolExecutor() as threads:
        first = threads.submit(ask, chat, "Fight.", headers=turn)
        wait_until(lambda: len(provider.requests) == 2)
        ask(chat, "Fight.", headers=turn)
        go_on.set()
        assert isinstance(first.exception(), openai.ConflictError)
    assert (chat.stat("HP"), chat.texts()) == (49, ["Fight.", "Second."])


@both_ways
def test_an_idempotency_key_gives_one_effect_and_one_answer(author, provider, stream):
    chat, go_on, key = hero(author), Event(), {"Idempotency-Key": "k"}
    provider.script(Refuse(400), hit(5, "")[0], After(go_on, "Ouch."))
    with pytest.raises(openai.BadRequestError):
        ask(chat, "Fight.", stream=stream, headers=key)
    with ThreadPoolExecutor() as threads:
        during = [threads.submit(ask, chat, "Fight.", stream=stream, headers=key) for _ in range(3)]
        wait_until(lambda: len(provider.requests) == 3)
        assert chat.post("/commands", {"script": "stats"}, headers=key).status_code == 422
        go_on.set()
    answers = [*(each.result() for each in during), ask(chat, "Fight.", stream=stream, headers=key)]
    assert {(each.turn, each.text, each.completion.usage.total_tokens) for each in answers} == {
        (chat.head(), "Ouch.", 220)
    }
    assert (chat.stat("HP"), len(provider.requests)) == (45, 3)
    with pytest.raises(openai.UnprocessableEntityError, match="different request"):
        ask(chat, "Flee.", stream=stream, headers=key)


def test_a_kept_answer_waits_for_a_client_that_lost_its_connection_and_goes_with_the_conversation(author, provider):
    chat, go_on, key = hero(author), Event(), {"Idempotency-Key": "k"}
    provider.script(After(go_on, "Ouch."), "Anew.")
    body = {"messages": [user("Fight.")]}
    with raw_request(chat, body, key):
        wait_until(lambda: provider.requests)
    go_on.set()

    def text():
        return ok(chat.post("/chat/completions", content=json.dumps(body), headers=key))["choices"][0]["message"]

    assert text()["content"] == "Ouch."
    ok(chat.delete())
    author.conversation(chat.character, chat.id)
    assert text()["content"] == "Anew."


@pytest.mark.parametrize("status", [400, 401])
def test_the_providers_key_reaches_no_tenant_and_no_log(deployment, author, provider, status):
    provider.script(Refuse(status, {"error": {"message": f"Bad key {KEY}, or {KEY[:10]}***{KEY[-4:]}."}}))
    response = hero(author).post("/chat/completions", {"messages": [user("Hi.")]})
    assert response.status_code == {400: 400, 401: 502}[status]
    assert KEY[:10] not in response.text + deployment.apis[0].output()


def test_every_error_has_openais_shape(author, provider):
    chat, body = hero(author), {"messages": [user("Hi.")]}
    answers = [
        (401, "key", chat.via(key="wrong").post("/chat/completions", body)),
        (404, "nowhere", Api(chat.url, chat.key).post("/conversations/nowhere/chat/completions", body)),
        (404, "nowhere", Api(chat.url, chat.key).get("/conversations/nowhere/models")),
        (400, "JSON", chat.post("/chat/completions", content=b"{")),
        (422, "messages", chat.post("/chat/completions", {"messages": []})),
        (422, "content", chat.post("/chat/completions", {"messages": [user(5)]})),
        (422, "`n`", chat.post("/chat/completions", body | {"n": 2})),
    ]
    for status, word, response in answers:
        error = response.json()["error"]
        assert (response.status_code, error["type"][-6:], error["param"]) == (status, "_error", None), error
        assert word in error["message"]
