"""A user's store follows no branch, so a reply writes it once, and only when it is complete."""

import json
from threading import Event

import openai
import pytest

from tests.chat.frontend import hit, raw_request, user
from tests.chat.merging.writes import FULL_HEALTH, USERS_STATS, damage, satchel
from tests.harness.clients import Operator, ok, tool_call
from tests.harness.processes import Deployment, wait_until
from tests.harness.provider import After, Refuse, ScriptedProvider, calling


def test_a_users_store_changes_with_the_reply_and_adds_to_what_other_chats_did(author, provider, in_flight):
    chat = author.chat(USERS_STATS, files=FULL_HEALTH, user="tam")
    other = author.conversation(chat.character, user="tam")
    with in_flight(chat, damage(1), damage(2)):
        assert "is now 47" in provider.requests[-1]["messages"][-1]["content"]
        assert other.stat("HP") == 50
        other.command("stats delta HP 100")
    assert (chat.stat("HP"), other.stat("HP")) == (147, 147)


def test_a_failed_reply_leaves_a_users_store_as_it_was(author, in_flight):
    chat = satchel(author, "user")
    with in_flight(chat, tool_call("put", rope=1), end=Refuse(400)) as answer:
        pass
    assert isinstance(answer.exception(), openai.BadRequestError)
    chat.preload()
    assert chat.store("my.satchel") == {"loads": 1}


@pytest.mark.long
def test_a_reply_that_is_retried_after_a_kill_spends_a_users_gold_once(tmp_path):
    with Deployment(tmp_path) as deployment, ScriptedProvider() as provider:
        operator = Operator(deployment.url)
        author = operator.tenant()
        provider.attach(operator, author).script(calling(damage(5)), After(Event(), "Never."), *hit(5, "Ouch."))
        chat, key = author.chat(USERS_STATS, files=FULL_HEALTH, user="tam"), {"Idempotency-Key": "k"}
        body = {"messages": [user("Fight.")]}
        with raw_request(chat, body, key):
            wait_until(lambda: len(provider.requests) == 2)
            deployment.apis[0].kill()
        deployment.apis[0].start()
        deployment.wait_until_ready()
        assert chat.stat("HP") == 50
        ok(chat.post("/chat/completions", content=json.dumps(body), headers=key))
        assert (chat.stat("HP"), chat.texts()) == (45, ["Fight.", "Ouch."])
