"""Against a real OpenAI-compatible API, which TEST_MODEL_URL, TEST_MODEL_KEY and TEST_MODEL name."""

import os

import openai
import pytest

from tests.chat.frontend import client_of, user
from tests.harness.clients import STATS, ok
from tests.harness.processes import wait_until
from tests.tracking.passes import faults, status

URL, KEY, MODEL = (os.environ.get(name) for name in ("TEST_MODEL_URL", "TEST_MODEL_KEY", "TEST_MODEL"))
# A model on a CPU takes minutes to read a prompt that it has not cached.
PATIENCE = 900
PAYMENT = "I pay the smith 5 gold."

pytestmark = [
    pytest.mark.skipif(not (URL and KEY and MODEL), reason="needs TEST_MODEL_URL, TEST_MODEL_KEY and TEST_MODEL"),
    pytest.mark.timeout(2 * PATIENCE),
]


@pytest.fixture(autouse=True)
def _real_provider(operator, author):
    attach(operator, author, KEY)


@pytest.fixture
def purse(author):
    files = {
        "instructions.md": "You narrate a roleplay. Answer in one short sentence.",
        f"{STATS}.agent.json": {"stats": {"gold": {"value": 50}}},
    }
    return author.chat(STATS, files=files)


def attach(operator, author, key):
    ok(operator.patch(f"/tenants/{author.tenant}", {"provider": {"url": URL, "key": key, "model": MODEL}}))


def ask(chat, text, tracking="auto", **options):
    headers = {"StoryState-Tracking": tracking}
    return client_of(chat).chat.completions.create(
        model=MODEL, messages=[user(text)], temperature=0, extra_headers=headers, timeout=PATIENCE, **options
    )


def tracked(chat):
    turn = chat.head()
    wait_until(lambda: status(chat, turn) != "pending", "the pass", PATIENCE)
    return status(chat, turn)


def test_a_reply_is_recorded_and_has_its_usage(author):
    answer = ask(chat := author.chat(), "Say hello.")
    assert (answer.choices[0].finish_reason, answer.usage.completion_tokens > 0) == ("stop", True)
    assert chat.texts() == ["Say hello.", answer.choices[0].message.content]


def test_a_stream_comes_in_pieces_and_ends_with_its_usage(author):
    said = "Count from one to twenty in words."
    chunks = list(ask(chat := author.chat(), said, stream=True, stream_options={"include_usage": True}))
    pieces = [choice.delta.content for chunk in chunks for choice in chunk.choices if choice.delta.content]
    assert (len(pieces) > 1, chunks[-1].usage.completion_tokens > 0) == (True, True)
    assert chat.texts() == [said, "".join(pieces)]


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_call_changes_the_state(purse, stream):
    said = f"{PAYMENT} Call delta_stat once, with the name gold and the delta -5."
    answer = ask(purse, said, tool_choice="required", stream=stream)
    if stream:
        list(answer)
    if tracked(purse):
        pytest.skip("the model has no tools")
    assert purse.stat("gold") == 45


def test_a_pass_after_the_reply_changes_the_state(purse):
    ask(purse, PAYMENT, "after")
    assert (tracked(purse), faults(purse), purse.stat("gold")) == ("done", "", 45)


def test_a_pass_invents_nothing_for_small_talk(purse):
    purse.at("talk").say("Lovely evening.", {"role": "assistant", "content": "The smith nods."})
    ok(purse.post("/turns/talk/track"))
    assert (tracked(purse), purse.store(STATS)["history"]) == ("done", [])


def test_too_long_a_prompt_is_named_and_leaves_no_turn(author):
    with pytest.raises(openai.APIStatusError) as raised:
        # More tokens than the usual windows hold, so it is refused and costs nothing.
        ask(chat := author.chat(), "a b " * 600_000)
    assert (raised.value.code, chat.texts()) == ("context_length_exceeded", [])


def test_a_wrong_key_is_blamed_on_the_operator_and_not_shown(operator, author):
    attach(operator, author, wrong := "sk-not-the-right-key-0123456789")
    with pytest.raises(openai.InternalServerError, match="refused the operator's key") as raised:
        ask(author.chat(), "Say hello.")
    assert (raised.value.status_code, wrong in raised.value.message) == (502, False)
