"""Replies that are stopped, empty or asked for again."""

import json
from contextlib import ExitStack
from threading import Event

import openai
import pytest

from storystate.storage.keys import Namespace
from tests.chat.frontend import ask, assistant, both_ways, hero, hit, raw_request, user
from tests.harness.clients import tool_call
from tests.harness.processes import wait_until
from tests.harness.provider import MODEL, After, Say, Steps, delta

STREAM = {"model": MODEL, "messages": [user("Fight.")], "stream": True}
ORACLE = {"id": "my.oracle", "implementation": "studio.sub-agent", "prompt": "Judge.", "tools": ["delta_stat"]}


def first_chunk(connection):
    response = connection.getresponse()
    return json.loads(response.readline().removeprefix(b"data: "))


def test_a_retry_of_a_dropped_stream_is_told_that_the_reply_was_cut_short(author, provider):
    chat, key = hero(author), {"Idempotency-Key": "k"}
    provider.script(hit(5, "")[0], Steps(delta(content="The troll"), Event()))
    with raw_request(chat, STREAM, key) as connection:
        first_chunk(connection)
    events = chat.post("/chat/completions", content=json.dumps(STREAM), headers=key).text.split("data: ")[1:-1]
    choices = [choice for event in events for choice in json.loads(event)["choices"]]
    assert "".join(choice["delta"].get("content") or "" for choice in choices) == "The troll"
    assert (choices[-1]["finish_reason"], chat.stat("HP"), len(provider.requests)) == ("length", 45, 2)


@both_ways
def test_a_model_that_says_nothing_after_its_calls_is_asked_once_more(author, provider, stream):
    chat = hero(author)
    provider.script(*hit(5, " "), "Ouch.")
    assert ask(chat, "Fight.", stream=stream).text.strip() == "Ouch."
    assert (chat.stat("HP"), len(provider.requests)) == (45, 3)


@both_ways
def test_a_model_that_stays_silent_changes_nothing(author, provider, stream):
    chat = hero(author)
    provider.script(*hit(5, ""), "")
    with pytest.raises(openai.APIError, match="wrote nothing"):
        ask(chat, "Fight.", stream=stream)
    assert (chat.head(), chat.stat("HP"), chat.texts()) == ("start", 50, [])


@pytest.mark.parametrize("kept", [[], [assistant("")]], ids=["left out", "kept"])
@pytest.mark.parametrize("names_parent", [False, True])
def test_an_empty_reply_doubles_no_message(author, provider, kept, names_parent):
    chat = hero(author)

    def reply(history, parent, *script):
        provider.script(*script)
        return ask(chat, *history, headers={"StoryState-Parent": parent} if names_parent else None).turn

    first = reply(["u1"], "start", *hit(1, "r1"))
    empty = reply(["u1", assistant("r1"), "u2"], first, "")
    for text in ("r3", "r3 again"):
        reply(["u1", assistant("r1"), "u2", *kept, "u3"], empty, *hit(2, text))
        assert (chat.texts(), chat.stat("HP")) == (["u1", "r1", "u2", "u3", text], 47)


@pytest.mark.parametrize(("text", "hp"), [("The troll", 45), (None, 50)])
def test_calls_that_are_running_when_a_stream_is_stopped_are_recorded_or_undone(author, provider, text, hp):
    chat, go_on = hero(author, ORACLE | {"description": "Judges."}), Event()
    provider.script(Say(text, [tool_call("oracle", input="Who wins?")]), hit(5, "")[0], After(go_on, "The troll."))
    with raw_request(chat, STREAM, {"StoryState-Turn": "t1"}):
        wait_until(lambda: len(provider.requests) == 3)
    go_on.set()
    wait_until(lambda: chat.head() == "t1" or chat.get("/stores", turn="t1").status_code == 404)
    recorded = [call["name"] for message in chat.all("/messages", "messages") for call in message.get("calls", ())]
    assert (chat.stat("HP"), recorded) == (hp, ["oracle"] if text else [])


def test_a_pending_turn_that_is_taken_over_leaves_no_journal_behind(deployment, author, provider):
    def commits_after(abandoned):
        chat, turn = hero(author), {"StoryState-Turn": "t1"}
        with ExitStack() as connections:
            for _ in range(abandoned):
                asked = len(provider.requests)
                provider.script(hit(5, "")[0], After(Event(), "Never."))
                connections.enter_context(raw_request(chat, {"messages": [user("Fight.")]}, turn))
                wait_until(lambda asked=asked: len(provider.requests) == asked + 2)
            provider.script(*hit(5, "Ouch."))
            ask(chat, "Fight.", headers=turn)
        (journal,) = deployment.redis.scan_iter(Namespace("*").conversation(chat.id).journal, count=10_000)
        return deployment.redis.hlen(journal)

    assert commits_after(3) == commits_after(0) > 0
