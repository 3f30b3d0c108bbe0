import json

import openai
import pytest

from tests.chat.frontend import ask, assistant, both_ways, client_tool, result_of, user
from tests.harness.clients import STATS, ok, problem, tool_call, unique
from tests.harness.provider import MODEL, calling

TAM = {"name": "Tam", "description": "A tinker who hums {{char}}'s songs."}
LORE = {"id": "char.lore", "implementation": "studio.lorebook", "contextFile": ".lore.json"}
BOOK = {
    "entries": {
        "0": {"uid": 0, "key": ["harbour"], "content": "The harbour owes {{user}} money.", "position": 0},
        "1": {"uid": 1, "key": ["storm"], "content": "A storm is near.", "position": 4, "depth": 1, "role": 0},
        "2": {"uid": 2, "key": ["dragon"], "content": "There are no dragons."},
    }
}
NOTES = [{"text": "Be brief, {{char}}."}, {"text": "It rains.", "depth": 2, "role": "user"}]


def mara(author, *agents, config=None, **conversation):
    files = {
        "instructions.md": "You are {{char}}.{{// a secret about {{char}} }} {{user}} has {{stat::gold}} gold.",
        f"{STATS}.agent.json": json.dumps({"stats": {"gold": {"value": 100}}}),
        ".lore.json": json.dumps(BOOK),
    }
    config = {"name": "Mara", "greetings": ["Hello, {{user}}.", "Go away."], "agents": [STATS, *agents]} | (
        config or {}
    )
    saved = ok(author.put(f"/characters/{unique('mara')}", {"config": config, "files": files}))
    assert saved["diagnostics"] == []
    return author.conversation(saved["id"], **conversation)


def sent(provider):
    return [(message["role"], message.get("content") or "") for message in provider.requests[-1]["messages"]]


def state_left_out(messages):
    return [(role, text.partition("## Stats")[0].strip()) for role, text in messages if not text.startswith("## Stats")]


def test_each_part_of_a_card_has_its_place(author, provider):
    chat = mara(author, LORE, config={"notes": NOTES}, persona=TAM, greeting=0)
    provider.script("Yes?")
    ask(chat, assistant("Hello, Tam."), "Is a storm near the harbour, {{char}}?")
    opening = "The harbour owes Tam money.\n\nYou are Mara. Tam has 100 gold.\n\n## The user plays Tam\n"
    assert state_left_out(sent(provider)) == [
        ("system", opening + TAM["description"]),
        ("user", "It rains."),
        ("assistant", "Hello, Tam."),
        ("system", "A storm is near."),
        ("user", "Is a storm near the harbour, {{char}}?"),
        ("system", "Be brief, Mara."),
    ]
    assert chat.texts() == ["Hello, Tam.", "Is a storm near the harbour, {{char}}?", "Yes?"]


def test_the_greeting_is_supplied_for_a_client_that_never_sends_it(author, provider):
    chat = mara(author, greeting=1)
    provider.script("No.", "Never.", "Fine.")
    assert [ask(chat, "May I stay?").parent for _ in range(2)] == ["greeting-1"] * 2
    ask(chat, "May I stay?", assistant("Never."), "Please.")
    dialogue = ["Go away.", "May I stay?", "Never.", "Please."]
    assert [text for role, text in sent(provider) if role != "system"] == dialogue
    assert chat.texts() == [*dialogue, "Fine."]


def test_the_greeting_that_the_client_sends_chooses_the_branch(author, provider):
    chat = mara(author, greeting=1)
    provider.script("Come in.")
    assert ask(chat, assistant("Hello, User."), "Hi.").parent == "greeting-0"
    assert [text for role, text in sent(provider) if role != "system"] == ["Hello, User.", "Hi."]


def test_a_note_never_stands_between_a_call_and_its_result(author, provider):
    chat = mara(author, config={"notes": [{"text": f"Depth {depth}.", "depth": depth} for depth in range(6)]})
    call = tool_call("weather")
    earlier = [user("Hi."), {"role": "assistant", "tool_calls": [call]}]
    earlier += [result_of(call, "Wet."), assistant("It is wet.")]
    provider.script(calling(tool_call("get_stats")), "Yes.")
    assert ask(chat, *earlier, "Still?").text == "Yes."
    roles = [role for role, _ in sent(provider)]
    assert [roles[at - 1] for at, role in enumerate(roles) if role == "tool"] == ["assistant"] * 2


@pytest.mark.parametrize(
    ("config", "headers"),
    [({}, {"StoryState-Card": "client"}), ({"chat": {"card": "client"}}, {})],
    ids=["header", "config"],
)
def test_a_client_that_sends_the_card_gets_only_the_state(author, provider, config, headers):
    chat = mara(author, LORE, config={"notes": NOTES} | config)
    provider.script("Yes?", "Yes?")
    ask(chat, "The harbour?", headers=headers)
    assert [(role, text[:8]) for role, text in sent(provider)] == [("system", "## Stats"), ("user", "The harb")]
    ask(chat, "The harbour?", headers={"StoryState-Card": "service"})
    assert "You are Mara." in sent(provider)[0][1]
    with pytest.raises(openai.UnprocessableEntityError, match="service, client"):
        ask(chat, "Hi.", headers={"StoryState-Card": "both"})


def test_a_pick_holds_for_a_conversation_and_its_forks(author, provider):
    choices = ",".join(map(str, range(1000)))
    chat = author.chat(files={"instructions.md": f"{{{{pick:{choices}}}}} {{{{pick:{choices}}}}}"})
    provider.fallback = lambda _: "Yes."
    for each in (chat, chat, chat.fork().fork(), author.conversation(chat.character)):
        ask(each, "Hi.")
    picks = [request["messages"][0]["content"] for request in provider.requests]
    assert picks[0] == picks[1] == picks[2] != picks[3]


def test_a_preload_scans_the_message_and_gives_inserts(author):
    chat = mara(author, LORE, config={"notes": NOTES})
    chat.say("To the harbour.")
    loaded = chat.preload(message="A storm!")
    assert "The harbour owes User money." in loaded["context"]
    assert loaded["inserts"] == [
        {"text": "A storm is near.", "depth": 1, "role": "system"},
        {"text": "Be brief, Mara.", "depth": 0, "role": "system"},
        {"text": "It rains.", "depth": 2, "role": "user"},
    ]
    assert len(chat.preload()["inserts"]) == 2
    assert len(chat.preload(budget=20)["context"]) <= 20


@both_ways
def test_the_prompt_route_shows_the_very_request_and_changes_nothing(author, provider, stream):
    chat = mara(author, LORE, config={"notes": NOTES}, greeting=0)
    body = {"model": MODEL, "messages": [user("To the harbour.")], "temperature": 1, "stream": stream}
    turns = ok(chat.get("/turns"))
    shown = ok(chat.post("/prompt", body))
    assert (provider.requests, ok(chat.get("/turns"))) == ([], turns)
    provider.script("Yes.")
    assert chat.post("/chat/completions", body).status_code == 200
    assert shown["request"] == provider.requests[0]
    assert all(part["why"] and part["tokens"] > 0 for part in shown["parts"])
    left_out = [part["text"] for part in shown["parts"] if part["left_out"]]
    assert left_out == ["A storm is near.", "There are no dragons."]
    assert {"instructions", "state", "note 1", "history", "tools"} < {part["source"] for part in shown["parts"]}


def test_only_those_who_may_read_the_definition_see_a_prompt(author, provider):
    chat, body = mara(author, user="tam"), {"model": MODEL, "messages": [user("Hi.")]}
    for binding in ({}, {"user": "tam", "manage": True}, {"conversation": chat.id, "manage": True}):
        assert "manage" in problem(chat.via(key=author.new_key("player", **binding)).post("/prompt", body), 403)
    assert ok(chat.via(key=author.new_key("player", manage=True)).post("/prompt", body))["parts"]


def test_half_of_a_character_in_a_request_is_mended(author, provider):
    chat = mara(author)
    provider.script("Yes.")
    body = rb'{"messages": [{"role": "user", "content": "Cut \ud83d, whole \ud83d\ude00, text \\ud83d."}]}'
    assert chat.request("POST", "/chat/completions", content=body).status_code == 200
    assert sent(provider)[-1][1] == chat.texts()[0] == "Cut \ufffd, whole 😀, text \\ud83d."


@pytest.mark.parametrize(
    ("config", "files", "warning"),
    [
        ({"notes": "For my own use."}, {}, "`notes` must be a list"),
        ({"chat": "https://example.com"}, {}, "`chat` must be an object"),
        ({"chat": {"history": 50}}, {}, '"client" or "stored"'),
        ({"notes": [{"text": "{{getvar::mood}}"}]}, {}, "{{getvar}}"),
        ({}, {"instructions.md": "{{user}} {{weather}}"}, "{{weather}}"),
    ],
)
def test_saving_warns_of_what_will_not_play(author, provider, config, files, warning):
    (diagnostic,) = ok(author.put("/characters/odd", {"config": config, "files": files}))["diagnostics"]
    assert (diagnostic["severity"], warning in diagnostic["message"]) == ("warning", True)
    provider.script("Yes.")
    assert ask(author.conversation("odd"), "Hi.").text == "Yes."


def test_saving_warns_of_more_tools_than_providers_take(author):
    entry = {"implementation": "studio.sub-agent", "description": "Helps.", "prompt": "Help."}
    for count, warnings in ((128, 0), (129, 1)):
        agents = [entry | {"id": f"char.helper{number}"} for number in range(count)]
        saved = ok(author.put("/characters/many", {"config": {"agents": agents}, "files": {}}))
        assert ["129 tools" in each["message"] for each in saved["diagnostics"]] == [True] * warnings


def test_lore_holds_while_a_reply_calls_the_clients_tools(author, provider):
    chat, history = mara(author, LORE), [user("To the harbour.")]
    calls, tools = [tool_call("weather") for _ in range(3)], [client_tool("weather")]
    provider.script(*map(calling, calls))
    for call in calls:
        ask(chat, *history, tools=tools)
        assert sent(provider)[0][1].count("The harbour owes") == 1
        history += [{"role": "assistant", "tool_calls": [call]}]
        history += [result_of(call, "Wet.")]


def test_the_greeting_stays_when_the_first_message_is_edited(author, provider):
    chat = mara(author, greeting=1)
    provider.script("No.", "Fine.")
    ask(chat, "May I stay?")
    ask(chat, "May I stay a while?", assistant("No."), "Please.")
    assert [text for role, text in sent(provider) if role != "system"][:2] == ["Go away.", "May I stay a while?"]


def test_a_prompt_is_shown_without_a_provider(author):
    shown = ok(mara(author).post("/prompt", {"messages": [user("Hi.")]}))
    assert shown["request"]["messages"][0]["content"].startswith("You are Mara.")
