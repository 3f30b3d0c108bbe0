import json

import openai
import pytest

from tests.chat.frontend import ask, assistant, client_tool, hero, hit, user
from tests.harness.clients import ok, tool_call
from tests.harness.provider import calling
from tests.tracking.passes import ended, findings

STORED = {"history": "stored"}


def dialogue(provider):
    return [each.get("content") for each in provider.requests[-1]["messages"] if each["role"] != "system"]


@pytest.fixture
def chat(author, provider):
    """Two exchanges, each of which has cost hit points."""
    chat = hero(author, options=STORED)
    provider.script(*hit(1, "r1"), *hit(2, "r2"))
    ask(chat, "u1", headers={"StoryState-Turn": "t1"})
    ask(chat, "u2", headers={"StoryState-Turn": "t2"})
    return chat


def test_the_service_supplies_the_branch(chat, provider):
    provider.script("r3", "r4")
    answer = ask(chat, {"role": "system", "content": "Be terse."}, "u2", stream=True)
    assert (answer.parent, answer.source, dialogue(provider)) == ("t2", "head", ["u1", "r1", "u2", "r2", "u2"])
    assert provider.requests[-1]["messages"][0]["content"] == "Be terse."
    assert (chat.texts(), chat.stat("HP")) == (["u1", "r1", "u2", "r2", "u2", "r3"], 47)
    ask(chat, "u1", headers={"StoryState-History": "client"})
    assert dialogue(provider) == ["u1"]


def test_a_regeneration_names_the_first_attempts_parent(chat, provider):
    provider.script(*hit(5, "r2 again"))
    ask(chat, "u2", headers={"StoryState-Parent": "t1"})
    assert dialogue(provider)[:3] == ["u1", "r1", "u2"]
    assert (chat.texts(), chat.stat("HP")) == (["u1", "r1", "u2", "r2 again"], 44)


@pytest.mark.parametrize("messages", [[], [assistant("r2")]], ids=["no message", "the reply"])
def test_a_reply_is_continued_and_recorded_whole(chat, provider, messages):
    provider.script(", and more.")
    assert ask(chat, *messages).text == ", and more."
    assert dialogue(provider) == ["u1", "r1", "u2", "r2"]
    assert (chat.texts(), chat.at("t2").texts()[-1]) == (["u1", "r1", "u2", "r2, and more."], "r2")


def test_a_pass_reads_only_what_was_added_to_a_reply(author, provider):
    chat = hero(author, options=STORED | {"tracking": "after"})
    provider.script("You lose 5 HP.", findings(), "Then you rest.", findings())
    ended(chat, ask(chat, "I jump off.").turn)
    assert ended(chat, ask(chat).turn) == "done"
    read = provider.requests[-1]["messages"][-1]["content"]
    assert ("Then you rest." in read, "lose 5" in read, "jump off" in read) == (True, False, False)
    assert chat.texts() == ["I jump off.", "You lose 5 HP. Then you rest."]


def test_a_prefill_is_recorded_with_its_reply(chat, provider):
    provider.script(" is so.")
    ask(chat, "u3", assistant("It"))
    assert (dialogue(provider)[-2:], chat.texts()[-2:]) == (["u3", "It"], ["u3", "It is so."])


def test_edits_deletions_and_forks_reach_the_model(chat, provider):
    first, second, *_ = (message["id"] for message in chat.all("/messages", "messages"))
    ok(chat.patch(f"/messages/{first}", {"content": "edited"}))
    ok(chat.delete(f"/messages/{second}"))
    provider.script("r3", "r3")
    ask(chat, "u3")
    assert dialogue(provider) == ["edited", "u2", "r2", "u3"]
    ask(chat.fork(turn="t1"), "elsewhere")
    assert dialogue(provider) == ["edited", "elsewhere"]


@pytest.mark.parametrize("messages", [[], [user("posted")]], ids=["no message", "the same"])
def test_a_message_that_was_posted_is_answered_once(chat, provider, messages):
    chat.say("posted")
    provider.script("r3")
    ask(chat, *messages)
    assert (dialogue(provider)[-2:], chat.texts()[-3:]) == (["r2", "posted"], ["r2", "posted", "r3"])


@pytest.mark.parametrize("greeting", ["Hello.", "Hello, {{user}}."])
def test_a_greeting_that_the_client_also_sends_is_there_once(author, provider, greeting):
    ok(author.put("/characters/mara", {"config": {"greetings": [greeting], "chat": STORED}, "files": {}}))
    chat = author.conversation("mara", greeting=0)
    provider.script("Yes?")
    ask(chat, assistant("Hello."), "Hi.")
    assert (dialogue(provider), chat.texts()[1:]) == (["Hello.", "Hi."], ["Hi.", "Yes?"])


def test_an_imported_chat_is_played_on_without_its_hidden_lines(author, provider):
    chat = hero(author, options=STORED)
    lines = [{"name": "Tam the Tinker", "is_user": True, "mes": "Hi."}, {"name": "Mara", "mes": "Hello."}]
    lines += [{"name": "Tam", "is_user": is_user, "is_system": True, "mes": "Hidden."} for is_user in (True, False)]
    ok(chat.request("POST", "/import", content="\n".join(map(json.dumps, lines))))
    provider.script("Yes?")
    ask(chat, "Well?")
    assert dialogue(provider) == ["Hi.", "Hello.", "Well?"]


@pytest.mark.parametrize("repeats_the_call", [False, True])
def test_the_clients_tools_need_only_their_results(chat, provider, repeats_the_call):
    tools = [client_tool("weather")]
    provider.script(calling(tool_call("weather"), text="Let me look."), calling(tool_call("weather")), "Wet.")
    answer = ask(chat, "u3", tools=tools)
    for result in ("first", "second"):
        call = [answer.message.model_dump(exclude_none=True)] * repeats_the_call
        given = {"role": "tool", "tool_call_id": answer.message.tool_calls[0].id, "content": result}
        answer = ask(chat, *call, given, tools=tools)
    assert dialogue(provider) == ["u1", "r1", "u2", "r2", "u3", "Let me look.", "first", None, "second"]
    assert chat.texts()[4:] == ["u3", "Let me look.", "Wet."]


def test_a_request_outside_the_story_sees_the_branch_and_records_nothing(chat, provider):
    provider.script("A title")
    ask(chat, "Name this story.", headers={"StoryState-Kind": "quiet"})
    assert (dialogue(provider), chat.head()) == (["u1", "r1", "u2", "r2", "Name this story."], "t2")


@pytest.mark.parametrize("history", ["client", "stored"])
def test_a_request_with_nothing_to_answer_is_refused(author, provider, history):
    with pytest.raises(openai.UnprocessableEntityError, match="empty"):
        ask(chat := hero(author), headers={"StoryState-History": history})
    assert (provider.requests, chat.head()) == ([], "start")


def test_a_system_line_after_a_posted_message_is_kept(chat, provider):
    chat.say("posted", {"role": "system", "content": "Night falls."})
    provider.script("r3")
    ask(chat, "posted")
    texts = [each["content"] for each in provider.requests[-1]["messages"]]
    assert (texts.count("posted"), texts.count("Night falls.")) == (1, 1)
