import json
import threading
from itertools import takewhile

import pytest

from tests.chat.frontend import ask, assistant, both_ways, client_tool, hero, raw_request, refusal, user
from tests.custom.sources import agent_file
from tests.harness.clients import MEMORY, ok, problem, tool_call
from tests.harness.moderation import BAD, KEY, Moderation
from tests.harness.processes import free_port, wait_until
from tests.harness.provider import DONE, Say, Steps, calling, delta
from tests.harness.runs import Run
from tests.hosting.playing import say, token_chat, usage

PROSE = "The road climbs through wet pines. " * 20


@pytest.fixture
def moderation(operator, author):
    with Moderation(operator, author) as running:
        yield running


def chunks_in(lines):
    return (json.loads(line[6:]) for line in lines if line.startswith("data: {"))


def streamed(chunks, field="content"):
    return "".join(choice["delta"].get(field, "") for chunk in chunks for choice in chunk.get("choices", ()))


def turns_of(chat):
    return [turn["id"] for turn in chat.all("/turns", "turns")]


def hooked(author, tags, code):
    return author.chat("test.hook", files=agent_file("javascript", "test.hook", tags, code))


def test_the_setting_is_checked_and_its_key_is_never_shown(operator, author, provider, moderation):
    for wrong in ({"url": "file:///etc/hosts"}, {"key": "two\nlines"}, {"on_error": "shrug"}, {"other": 1}):
        problem(moderation.attach(**wrong), 422)
    url = f"{moderation.url}/moderations"
    assert ok(moderation.attach(url=url))["moderation"] == {
        "url": url,
        "model": "strict",
        "has_key": True,
        "on_error": "refuse",
    }
    chat = author.chat()
    refusal(say(chat, BAD), 400)
    assert moderation.requests == [("/v1/moderations", f"Bearer {KEY}", {"input": BAD, "model": "strict"})]
    ok(operator.patch(f"/tenants/{author.tenant}", {"moderation": None}))
    provider.script("Hi.")
    ok(say(chat, BAD))


@pytest.mark.parametrize(
    "messages",
    [
        [user(BAD), user("Hello?")],
        [user([{"type": "text", "text": BAD}]), assistant("Well,")],
        [user(BAD), assistant("I never said this."), user("Go on.")],
        [user("x" * (8000 - 5) + BAD + "x" * 9000)],
    ],
    ids=["of two", "before a prefill", "slipped into the history", "long"],
)
def test_a_flagged_message_reaches_no_model_and_is_not_recorded(author, provider, moderation, messages):
    chat = author.chat()
    assert refusal(chat.post("/chat/completions", {"messages": messages}), 400).startswith("content_filter")
    assert (provider.requests, chat.texts(), turns_of(chat)) == ([], [], ["start"])


def test_a_tokens_edit_persona_and_title_are_checked_and_an_authors_are_not(author, moderation):
    chat = token_chat(author, author.character())
    [message] = (by_key := chat.via(key=author.key)).say("Hello.")
    assert "content_filter" in problem(chat.patch(f"/messages/{message}", {"content": BAD}), 400)
    for body in ({"title": BAD}, {"persona": {"name": BAD}}, {"persona": {"name": "Tam", "description": BAD}}):
        assert "content_filter" in problem(chat.patch("", body), 400)
        problem(author.token().post("/conversations", {"character": chat.character} | body), 400)
        ok(by_key.patch("", body))
    ok(chat.patch("", {"title": "A walk", "persona": None}))
    assert chat.texts() == ["Hello."]


def test_a_tokens_answer_to_a_run_is_checked(author, moderation):
    chat = token_chat(author, author.character())
    run = Run(chat.via(key=author.key), 'tools.call("user_input", {})')
    assert "content_filter" in problem(chat.post(f"{run.path}/input", {"text": BAD}), 400)
    assert run.refresh().status == "waiting"


def test_a_stream_that_goes_on_with_a_reply_is_checked_together_with_it(author, provider, moderation):
    chat, never = token_chat(author, author.character()), threading.Event()
    first, second = BAD.split()
    provider.script(first, Steps(delta(content=f" {second}. {PROSE}"), never))
    ok(say(chat))
    *chunks, last = chunks_in(chat.post("/chat/completions", {"messages": [], "stream": True}).text.splitlines())
    assert (streamed(chunks), last["choices"][0]["finish_reason"]) == ("", "content_filter")
    assert chat.texts() == ["Hello.", first]


def test_a_whole_answer_that_goes_on_with_a_reply_is_checked_together_with_it(author, provider, moderation):
    chat, (first, second) = token_chat(author, author.character()), BAD.split()
    provider.script(first, f" {second}.")
    ok(say(chat))
    assert ok(chat.post("/chat/completions", {"messages": []}))["choices"][0]["finish_reason"] == "content_filter"


def test_an_earlier_message_that_the_history_rewords_is_checked(author, provider, moderation):
    chat = author.chat()
    provider.script("Hi.", "Indeed.")
    ask(chat, "Hello.")
    ask(chat, "Hello.", assistant("Hi."), "A fine day.")
    history = [user(BAD), assistant("Hi."), user("A fine day."), assistant("Indeed."), user("Go on.")]
    assert refusal(chat.post("/chat/completions", {"messages": history}), 400).startswith("content_filter")


def test_a_streams_reasoning_from_an_earlier_round_is_checked(author, provider, moderation):
    provider.script(Say("", [tool_call("delta_stat", name="HP", delta=-5)], extra={"reasoning": BAD}), "Ouch.")
    response = say(hero(author), stream=True)
    assert (BAD in response.text, "content_filter" in response.text) == (False, True)


def test_no_hook_hears_a_flagged_reply(author, provider, moderation):
    code = "export async function onReply(text, store, studio) { await studio.callModel(text); }"
    provider.fallback = lambda _: BAD
    assert ask(hooked(author, "@api studio.model\n", code), "Hello.").text == ""
    assert len(provider.requests) == 1


@both_ways
def test_a_flagged_reply_leaves_nothing_but_its_cost(author, provider, moderation, stream):
    chat = author.conversation(hero(author, {"id": MEMORY, "scope": "user"}).character, user="ann")
    calls = calling(tool_call("delta_stat", name="HP", delta=-5), tool_call("set_memory", key="foe", value="troll"))
    provider.script(calls, f"It is a {BAD}.", "Ouch.")
    answer = ask(chat, "I attack.", stream=stream, headers={"Idempotency-Key": "blow"})
    assert (answer.text, answer.completion.choices[0].finish_reason) == ("", "content_filter")
    assert (chat.stat("HP"), chat.memories(), chat.texts(), turns_of(chat)) == (50, {}, [], ["start"])
    assert (answer.completion.usage.total_tokens, usage(author, "user")) == (220, {"ann": (0, 200, 20, 0)})
    assert ask(chat, "I attack.", stream=stream, headers={"Idempotency-Key": "blow"}).text == "Ouch."


@pytest.mark.parametrize("field", ["content", "reasoning_content"])
def test_clean_pieces_are_streamed_and_no_half_of_a_flagged_phrase_is(author, provider, moderation, field):
    chat, seen, never = author.chat(), threading.Event(), threading.Event()
    first, second = (delta(**{field: text}) for text in (BAD[:4], BAD[4:] + PROSE))
    provider.script(Steps(delta(**{field: PROSE}), delta(**{field: PROSE}), first, seen, second, never))
    with chat.stream("POST", "/chat/completions", json={"messages": [user("Go on.")], "stream": True}) as response:
        chunks = [next(arriving := chunks_in(response.iter_lines()))]
        wait_until(lambda: moderation.requests[-1][2]["input"].endswith(BAD[:4]))
        seen.set()
        chunks += arriving
    text = streamed(chunks, field)
    assert len(text) >= len(PROSE)
    assert (PROSE * 2).startswith(text)
    assert (chunks[-1]["choices"][0]["finish_reason"], streamed(chunks, "role")) == ("content_filter", "assistant")
    assert turns_of(chat) == ["start"]
    wait_until(lambda: not provider.open_requests)


def test_a_clean_stream_arrives_whole_and_in_order(author, provider, moderation):
    chat = hero(author)
    thought = Say("I swing. ", [tool_call("delta_stat", name="HP", delta=-5)], extra={"reasoning": "Hm."})
    provider.script(thought, PROSE)
    answer = ask(chat, "I attack.", stream=True, headers={"StoryState-Activity": "true"})
    assert (answer.text, answer.message.reasoning, answer.message.role) == (f"I swing. {PROSE}", "Hm.", "assistant")
    assert (chat.stat("HP"), chat.texts()[-1]) == (45, answer.text)


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        (Say("Fine.", extra={"reasoning_details": [{"type": "reasoning.text", "text": BAD}]}), {}),
        (calling(tool_call("post", text=BAD)), {"tools": [client_tool("post")]}),
        (BAD, {"tool_choice": "none"}),
    ],
    ids=["reasoning", "a client's tool", "quiet"],
)
def test_all_that_a_client_would_get_is_checked(author, provider, moderation, reply, options):
    provider.script(reply)
    response = say(author.chat(), **options)
    assert (BAD in response.text, ok(response)["choices"][0]["finish_reason"]) == (False, "content_filter")


@both_ways
@pytest.mark.parametrize(
    ("tags", "code"),
    [
        ("", f"export function onMessage() {{ return {{reply: '{BAD}'}}; }}"),
        ("@rewrites true\n", f"export function onReply(text) {{ return text + ' {BAD}'; }}"),
    ],
    ids=["reply", "rewrite"],
)
def test_what_a_hook_writes_is_checked(author, provider, moderation, tags, code, stream):
    chat = hooked(author, tags, code)
    provider.script("Fine.")
    answer = ask(chat, "Hello.", stream=stream)
    assert (answer.text, answer.completion.choices[0].finish_reason, chat.texts()) == ("", "content_filter", [])


def test_a_flagged_reply_takes_back_what_a_hook_wrote_for_the_user(author, provider, moderation):
    code = """export async function onMessage(text, store, studio) {
      store.heard = text;
      await studio.files.write("heard.txt", text);
    }"""
    files = agent_file("javascript", "test.hook", "@api studio.files\n", code)
    chat = author.chat({"id": "test.hook", "scope": "user"}, files=files, user="ann")
    provider.script("Fine.", BAD)
    ask(chat, "First.")
    ask(chat, "First.", assistant("Fine."), "Second.")
    assert (chat.store("test.hook"), chat.get("/files/test.hook/heard.txt").text) == ({"heard": "First."}, "First.")


def test_a_stopped_stream_keeps_no_text_that_was_not_checked(author, provider, moderation):
    chat, seen, stopped = author.chat(user="ann"), threading.Event(), threading.Event()
    provider.script(Steps(delta(content=PROSE), seen, delta(content=BAD), threading.Event()))

    def hold_verdict(texts):
        if BAD in texts[0]:
            stopped.wait(30)

    moderation.fault = hold_verdict
    with raw_request(chat, {"messages": [user("Go on.")], "stream": True}, {}) as connection:
        connection.getresponse().readline()
        seen.set()
        wait_until(lambda: BAD in str(moderation.requests))
    wait_until(lambda: usage(author, "user"), "the model to be stopped")
    stopped.set()
    wait_until(lambda: turns_of(chat) == ["start"])
    assert chat.texts() == []


@pytest.mark.parametrize(
    "fault", [(400, {"error": KEY}), (200, {"results": []}), (200, {"results": [{}]}), (307, {}), None], ids=str
)
def test_without_a_verdict_on_error_decides(author, provider, moderation, fault):
    moderation.fault = lambda _: fault
    options, chat = {} if fault else {"url": f"http://127.0.0.1:{free_port()}"}, token_chat(author, author.character())
    ok(moderation.attach(**options))
    refused = refusal(say(chat), 503)
    assert (refused.startswith("moderation_unavailable"), KEY in refused, provider.requests) == (True, False, [])
    problem(chat.patch("", {"title": "A walk"}), 503)
    ok(moderation.attach(on_error="allow", **options))
    provider.script("Hi.")
    assert ask(chat, "Hello.", stream=True).text == "Hi."
    assert {path for path, *_ in moderation.requests} <= {"/v1/moderations"}


def test_a_stream_whose_check_fails_ends_in_an_error_and_is_undone(author, provider, moderation):
    chat, seen = author.chat(), threading.Event()
    moderation.fault = lambda texts: (400, {}) if "Unchecked" in texts[0] else None
    provider.script(Steps(delta(content=PROSE), seen, delta("stop", content="Unchecked."), DONE))
    with chat.stream("POST", "/chat/completions", json={"messages": [user("Go on.")], "stream": True}) as response:
        seen.set()
        chunks = list(chunks_in(response.iter_lines()))
    assert (chunks[-1]["error"]["code"], "Unchecked" in streamed(chunks)) == ("moderation_unavailable", False)
    assert turns_of(chat) == ["start"]


def test_the_one_address_is_moderated_too(author, provider, moderation):
    body = {"model": author.character(), "messages": [user(BAD)]}
    response = author.post("/chat/completions", body)
    assert (response.status_code, response.json()["error"]["code"], provider.requests) == (400, "content_filter", [])


def test_only_a_reply_that_passes_has_its_toasts_shown(author, provider, moderation):
    chat = hooked(author, "", "export function onMessage(text, store, studio) { studio.toast(text); store.heard = 1; }")
    provider.script(BAD, "Good.")
    ask(chat, "Flagged.")
    turn = ask(chat, "Passed.").turn
    with chat.events(last_id=0) as events:
        seen = [(kind, data) for _, kind, data in takewhile(lambda event: event[1] != "head", events)]
    assert seen == [
        ("store", {"agent": "test.hook", "turn": turn}),
        ("toast", {"agent": "test.hook", "text": "Passed.", "turn": turn}),
    ]
