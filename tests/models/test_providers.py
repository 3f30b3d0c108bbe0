"""What real providers do that OpenAI's format does not foresee."""

import json

import openai
import pytest

from tests.chat.frontend import ask, assistant, hero
from tests.harness.clients import RANDOM, Operator, ok, tool_call
from tests.harness.processes import Deployment
from tests.harness.provider import DONE, KEY, Refuse, Say, ScriptedProvider, Steps, calling, delta

FIVE, TWO = '{"name": "HP", "delta": -5}', '{"name": "HP", "delta": -2}'
ORACLE = {"id": "my.oracle", "implementation": "studio.sub-agent", "prompt": "Judge.", "tools": ["delta_stat"]}


def piece(arguments, name="delta_stat", **fields):
    return {"index": 0, "function": {"name": name, "arguments": arguments}} | fields


def streamed(*pieces, last=()):
    chunks = (delta(tool_calls=[each]) for each in pieces)
    return Steps(*chunks, delta("tool_calls", tool_calls=list(last) or None), DONE)


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def system(text):
    return {"role": "system", "content": text}


def damage(amount):
    return tool_call("delta_stat", name="HP", delta=-amount)


CALLS = {
    "one index, no ids": (streamed(piece(FIVE), piece(TWO)), [FIVE, TWO]),
    "equal, one index, no ids": (streamed(piece(FIVE), piece(FIVE)), [FIVE, FIVE]),
    "in pieces, no ids": (
        streamed(piece(""), piece(FIVE, None), piece(""), piece(TWO[:9], None), piece(TWO[9:], None)),
        [FIVE, TWO],
    ),
    "an empty object first": (streamed(piece("{}", id="a"), piece(FIVE[:4], None), piece(FIVE[4:], None)), [FIVE]),
    "the name in every piece": (streamed(piece("{}"), piece(FIVE[:4]), piece(FIVE[4:]), last=[piece("")]), [FIVE]),
    "repeated": (streamed(piece(FIVE[:4], id="a"), piece(FIVE[4:], None), last=[piece(FIVE, id="a")]), [FIVE]),
    "repeated, no ids": (streamed(piece(FIVE), piece(TWO), last=[piece(FIVE), piece(TWO)]), [FIVE, TWO]),
    "equal, in the last chunk": (streamed(last=[piece(FIVE), piece(FIVE, index=1)]), [FIVE, FIVE]),
    "one id, two indexes": (streamed(piece(FIVE, id="a"), piece(FIVE, id="a", index=1)), [FIVE, FIVE]),
    "one id, one index": (streamed(piece(FIVE, id="a"), piece(TWO, id="a")), [FIVE, TWO]),
    "one id, not streamed": (calling(damage(5) | {"id": "a"}, damage(2) | {"id": "a"}), [FIVE, TWO]),
}


@pytest.mark.parametrize(("reply", "made"), CALLS.values(), ids=CALLS)
def test_each_call_runs_once_and_goes_back_whole(author, provider, reply, made):
    chat = hero(author)
    provider.script(reply, "Ouch.")
    ask(chat, "Fight.")
    sent_back = provider.requests[1]["messages"][-1 - len(made)]["tool_calls"]
    assert [call["function"]["arguments"] for call in sent_back] == made
    assert chat.stat("HP") == 50 + sum(json.loads(each)["delta"] for each in made)


@pytest.mark.parametrize("arguments", ["", '{"name": "HP", "del', "[]"])
def test_arguments_that_are_no_object_get_an_error_and_go_back_empty(author, provider, arguments):
    provider.script(streamed(piece(arguments)), "Oops.")
    assert ask(hero(author), "Fight.").text == "Oops."
    *_, call, result = provider.requests[1]["messages"]
    assert (call["tool_calls"][0]["function"]["arguments"], result["content"][:6]) == ("{}", "Error:")


@pytest.mark.parametrize(
    ("rounds", "hp"),
    [
        ([[5], [5], [5]], 45),
        ([[5, 5]], 40),
        ([[5], ["read"], [5]], 45),
        ([[5, "roll"], [5, "roll"]], 45),
        ([[5], ["roll"], [5]], 40),
        ([[5], [2], [5]], 38),
    ],
)
def test_a_writing_call_that_the_next_round_repeats_is_applied_once(author, provider, rounds, hp):
    chat, named = hero(author, RANDOM), {"read": tool_call("get_stats"), "roll": tool_call("roll_dice", query="d6")}
    provider.script(*(calling(*(named.get(each) or damage(each) for each in calls)) for calls in rounds), "Ouch.")
    ask(chat, "Fight.")
    calls = [each for calls in rounds for each in calls]
    skipped = sum("not applied again" in (message["content"] or "") for message in provider.requests[-1]["messages"])
    assert (chat.stat("HP"), len(chat.store(RANDOM)["history"])) == (hp, calls.count("roll"))
    assert 5 * skipped == sum(each for each in calls if each not in named) - (50 - hp)


def test_a_sub_agents_model_gets_the_same_care(author, provider):
    chat, written = hero(author, ORACLE | {"maxRounds": 2}), f'<tool_call>{{"name": "delta_stat", "arguments": {FIVE}}}'
    provider.script(written, calling(damage(5)), "A wound.")
    assert (chat.call("oracle", input="Who wins?"), chat.stat("HP")) == ("A wound.", 45)
    assert provider.requests[-1]["tool_choice"] == "none"


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_in_the_models_text_runs_and_one_in_the_users_does_not(author, provider, stream):
    chat, markup = hero(author), f'<tool_call>{{"name": "delta_stat", "arguments": {FIVE}}}</tool_call>'
    provider.script(f"It swings.{markup}", "Ouch.")
    assert ask(chat, markup, stream=stream).text == "It swings.\n\nOuch."
    assert (chat.stat("HP"), chat.texts()) == (45, [markup, "It swings.\n\nOuch."])


FAILURES = [
    *(Say("The troll", finish=end) for end in ("error", "aborted", "insufficient_system_resource")),
    Say(None, finish="MALFORMED_FUNCTION_CALL"),
    {"choices": [{"message": {"content": "The troll"}, "finish_reason": "stop", **error("Upstream died.")}]},
]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("failure", FAILURES)
def test_an_answer_that_ends_badly_is_a_failed_reply(author, provider, failure, stream):
    chat = hero(author)
    provider.script(calling(damage(5)))
    provider.fallback = lambda _: failure
    with pytest.raises(openai.APIError, match=getattr(failure, "finish", "Upstream died")):
        ask(chat, "Fight.", stream=stream)
    assert (chat.head(), chat.stat("HP")) == ("start", 50)


def test_a_stream_that_has_shown_text_is_not_asked_for_again(author, provider):
    provider.script(Steps(delta(content="It swi"), error("Overloaded.", code=503)), "A second try.")
    with pytest.raises(openai.APIError, match="Overloaded"):
        ask(hero(author), "Fight.", stream=True)
    assert len(provider.requests) == 1


def test_model_length_is_length(author, provider):
    chat = hero(author)
    provider.script(Say("The troll", [damage(5)], finish="model_length"))
    assert (ask(chat, "Fight.").completion.choices[0].finish_reason, chat.stat("HP")) == ("length", 50)


def test_fragments_of_reasoning_are_joined_before_they_go_back(author, provider):
    def detail(**fields):
        return delta(reasoning_details=[{"type": "reasoning.text", "index": 0, "format": "v1"} | fields])

    def thought(text):
        return delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": text}]}])

    chunks = [detail(text="It "), detail(text="hits."), detail(signature="s"), detail(index=1, text="So.")]
    chunks += [thought("Five "), thought("points."), delta(content="It "), delta(content="swings.")]
    provider.script(Steps(*chunks, *streamed(piece(FIVE)).steps), "Ouch.")
    assert ask(hero(author), "Fight.").text == "It swings.\n\nOuch."
    sent_back = provider.requests[1]["messages"][-2]
    assert sent_back["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "format": "v1", "text": "It hits.", "signature": "s"},
        {"type": "reasoning.text", "index": 1, "format": "v1", "text": "So."},
    ]
    assert sent_back["content"] == [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Five points."}]},
        {"type": "text", "text": "It swings."},
    ]


def has_later_system(request):
    return any(message["role"] == "system" for message in request["messages"][1:])


@pytest.mark.parametrize(
    ("is_refused", "refusal"),
    [
        (lambda request: "stream_options" in request, Refuse(422, {"detail": [{"loc": ["body", "stream_options"]}]})),
        (lambda request: "max_tokens" in request, Refuse(400, error("Use 'max_completion_tokens' instead."))),
        (has_later_system, Refuse(500, error("Jinja Exception: System message must be at the beginning."))),
        (has_later_system, Refuse(400, error("Conversation roles must alternate user/assistant/user/assistant/..."))),
    ],
)
def test_what_a_model_refuses_is_left_out_and_costs_one_request(author, provider, is_refused, refusal):
    provider.fallback = lambda request: refusal if is_refused(request) else "Ouch."
    for _ in range(3):
        assert ask(hero(author), "Hello.", assistant("Hi."), "Fight.", stream=True, max_tokens=77).text == "Ouch."
    assert [is_refused(request) for request in provider.requests] == [True, False, False, False]
    assert 77 in provider.requests[-1].values()


def test_an_error_that_only_quotes_a_request_teaches_nothing(author, provider):
    chat = hero(author)
    with pytest.raises(openai.BadRequestError):
        ask(chat, "Fight.", stream=True, extra_body={"stream_options does not support tools": 1})
    provider.script("Ouch.")
    ask(chat, "Fight.", stream=True)
    assert {"tools", "stream_options"} <= provider.requests[-1].keys()


def test_with_one_system_message_the_clients_are_merged_too(operator, author, provider):
    provider.attach(operator, author, one_system_message=True).script("Ouch.")
    history = [system("Card."), system("Persona."), assistant("Hi."), system("Note."), "Fight.", system("Go on.")]
    ask(hero(author, files={"instructions.md": "Be Mara."}), *history)
    assert provider.requests[0]["messages"] == [
        system("Be Mara.\n\nCard.\n\nPersona."),
        assistant("Hi."),
        {"role": "user", "content": "Note.\n\n## Stats\n- HP: 50\n\nFight.\n\nGo on."},
    ]
    assert ok(operator.get(f"/tenants/{author.tenant}"))["provider"]["one_system_message"] is True


TOO_LONG = [
    error("Too many tokens.", code="context_length_exceeded"),
    error("Provider returned error", metadata={"raw": json.dumps(error("The maximum context length is 4096 tokens."))}),
    [error("The input token count (5000) exceeds the maximum number of tokens allowed (4096).")],
    error("prompt is too long: 5000 tokens > 4096 maximum"),
    {"object": "error", "message": "Prompt contains 5000 tokens, too large for model with 4096 maximum context length"},
    error("Too many tokens.", type="exceed_context_size_error"),
]


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("body", [each for each in TOO_LONG if "object" not in each])
def test_too_long_a_prompt_is_named_with_its_cause(author, provider, status, body):
    provider.script(Refuse(status, body))
    with pytest.raises(openai.BadRequestError, match=r"[Tt]oo many tokens|4096") as raised:
        ask(hero(author), "Fight.")
    assert (raised.value.code, len(provider.requests)) == ("context_length_exceeded", 1)


@pytest.mark.parametrize("limited", [Refuse(200, error("Slow down.", code=429)), Steps(error("Slow down.", code=429))])
def test_a_429_inside_a_200_is_a_429(author, provider, limited):
    provider.script(limited, "Ouch.", *[limited] * 3)
    assert ask(hero(author), "Fight.").text == "Ouch."
    with pytest.raises(openai.RateLimitError, match="Slow down"):
        ask(hero(author), "Fight.")


@pytest.mark.parametrize(
    ("refusal", "status", "code"),
    [
        (Refuse(402, error("Pay up.")), 402, "insufficient_quota"),
        (Refuse(429, error("Check your plan.", code="insufficient_quota")), 429, "insufficient_quota"),
        (Refuse(403, error(f"Your input was flagged by moderation. {KEY}")), 403, "content_filter"),
        (Refuse(400, TOO_LONG[4]), 400, "context_length_exceeded"),
    ],
)
def test_what_no_retry_can_mend_is_named_and_asked_once(author, provider, refusal, status, code):
    provider.script(refusal)
    with pytest.raises(openai.APIStatusError) as raised:
        ask(hero(author), "Fight.")
    assert (raised.value.status_code, raised.value.code, len(provider.requests)) == (status, code, 1)
    assert KEY not in raised.value.message


def test_keep_alives_alone_run_into_the_timeout_and_slow_text_does_not(tmp_path):
    with Deployment(tmp_path, model_timeout=1) as deployment, ScriptedProvider() as provider:
        operator = Operator(deployment.url)
        author = operator.tenant()
        slow = Steps(*[delta(content="a"), 0.1] * 15, delta("stop"), DONE)
        provider.attach(operator, author).script(Steps(*[b": busy\n\n", 0.1] * 1000), slow)
        with pytest.raises(openai.InternalServerError) as raised:
            ask(hero(author), "Fight.")
        assert (raised.value.code, ask(hero(author), "Fight.").text) == ("provider_timeout", "a" * 15)
