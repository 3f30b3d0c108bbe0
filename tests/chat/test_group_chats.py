import json

import openai
import pytest

from tests.agents.lorebook.playing import entry, world
from tests.agents.lorebook.test_checking import LOREBOOK
from tests.chat.frontend import ask, assistant, both_ways, client_tool, hit, prompt_of
from tests.harness.clients import MEMORY, STATS, Chat, ok, problem, tool_call
from tests.harness.provider import MODEL, calling


def save(author, name, *agents, instructions="You are {{char}}.", lore=(), **config):
    files = {"instructions.md": instructions, ".lore.json": json.dumps(world(*lore))}
    files[f"{STATS}.agent.json"] = json.dumps({"stats": {"HP": {"value": 50}}})
    config |= {"name": name.title(), "agents": [*agents, LOREBOOK]}
    ok(author.put(f"/characters/{name}", {"config": config, "files": files}))


def speak(chat, speaker, *messages, headers=None, **options):
    return ask(chat, *messages, headers={"StoryState-Speaker": speaker} | (headers or {}), **options)


def dialogue(provider):
    return [(each["role"], each["content"]) for each in provider.requests[-1]["messages"] if each["role"] != "system"]


def recorded(chat):
    return [(each["name"], each["content"]) for each in chat.all("/messages", "messages")]


@pytest.fixture
def group(author, provider):
    provider.fallback = lambda _: "Hm."
    save(author, "oren", STATS, lore=[entry("Oren hates otters.", "otter")], chat={"history": "stored"})
    lore = [entry("{{char}} loves otters.", "otter", sticky=6)]
    save(author, "mira", MEMORY, lore=lore, notes=[{"text": "{{char}} sees {{stat::HP}} HP."}])
    save(author, "zoë")
    return author.conversation("oren", cast=["mira", "zoë"], persona={"name": "Tam"}, user="ann")


@both_ways
def test_a_speaker_brings_its_card_and_name_and_shares_the_agents(group, provider, stream):
    provider.script(*hit(5, "It bites."))
    assert speak(group, "mira", "An otter!", stream=stream).message.name == "Mira"
    assert all(text in prompt_of(provider) for text in ("You are Mira.", "Mira loves otters.", "Mira sees 50 HP."))
    assert "Oren" not in prompt_of(provider)
    assert "set_memory" not in json.dumps(provider.requests[-1]["tools"])
    assert (recorded(group), group.stat("HP")) == ([(None, "An otter!"), ("Mira", "It bites.")], 45)
    ask(group, "The otter again!")
    assert ("You are Oren." in prompt_of(provider), "hates" in prompt_of(provider), "loves" in prompt_of(provider)) == (
        True,
        True,
        False,
    )


def test_each_speaker_has_its_own_timers_which_follow_swipes(group, provider):
    def has_lore(speaker, **headers):
        body = {"model": MODEL, "messages": [{"role": "user", "content": "And now?"}]}
        parts = ok(group.post("/prompt", body, headers={"StoryState-Speaker": speaker} | headers))["parts"]
        return any("otters" in part["text"] and not part["left_out"] for part in parts)

    speak(group, "mira", "An otter!")
    speak(group, "oren", "Quiet.")
    assert [has_lore("mira"), has_lore("oren"), has_lore("mira", **{"StoryState-Parent": "start"})] == [
        True,
        False,
        False,
    ]


def test_characters_answer_each_other_and_the_model_can_tell_who_said_what(group, provider):
    provider.script("Not I.", "Then I will.", "Brave.", "Am I?", "Perhaps.", " Or not.")
    ask(group, "Who goes first?")
    speak(group, "mira")
    assert dialogue(provider) == [("user", "Tam: Who goes first?\n\nOren: Not I.")]
    speak(group, "zo%C3%AB")
    speak(group, "mira")
    assert dialogue(provider)[1:] == [("assistant", "Then I will."), ("user", "Zoë: Brave.")]
    speak(group, "mira")
    assert dialogue(provider)[-2:] == [("assistant", "Am I?"), ("user", "[Mira speaks next.]")]
    ask(group)
    assert (dialogue(provider)[-1][0], "You are Mira." in prompt_of(provider)) == ("assistant", True)
    assert recorded(group)[-3:] == [("Zoë", "Brave."), ("Mira", "Am I?"), ("Mira", "Perhaps. Or not.")]


def test_a_member_can_open_the_chat_and_be_swiped(group, provider):
    provider.script("Hello.", "Hail.")
    speak(group, "oren", headers={"StoryState-Parent": speak(group, "mira").parent})
    assert recorded(group) == [("Oren", "Hail.")]


def test_a_reply_keeps_its_speaker_and_the_others_words_over_the_clients_tools(group, provider):
    tools = [client_tool("weather")]
    provider.script("Ask Mira.", calling(tool_call("weather")), "Wet.")
    ask(group, "Rain?")
    call = speak(group, "mira", tools=tools).message.tool_calls[0]
    assert ask(group, {"role": "tool", "tool_call_id": call.id, "content": "rain"}, tools=tools).message.name == "Mira"
    assert dialogue(provider)[0] == ("user", "Tam: Rain?\n\nOren: Ask Mira.")


def test_a_long_talk_without_the_user_fits_the_window(group, provider):
    group.say("Talk.", *(assistant(f"Line {number}. " + "word " * 40) | {"name": "Zoë"} for number in range(200)))
    speak(group, "mira", headers={"StoryState-Context-Tokens": "3000"})
    assert ("Zoë: Line 199." in prompt_of(provider), "Line 100." in prompt_of(provider)) == (True, False)


def test_a_clients_history_is_sent_as_it_is_and_each_reply_recorded_once(group, provider):
    provider.script("Not I.", "Then I will.", "Good.")
    history, client = ["Who?"], {"StoryState-History": "client"}
    for speaker, more in (("oren", []), ("mira", ["Go."]), ("oren", [])):
        history += [speak(group, speaker, *history, headers=client).message.model_dump(exclude_none=True), *more]
    assert dialogue(provider)[:2] == [("user", "Who?"), ("assistant", "Not I.")]
    assert recorded(group) == [
        (None, "Who?"),
        ("Oren", "Not I."),
        ("Mira", "Then I will."),
        (None, "Go."),
        ("Oren", "Good."),
    ]


def test_unknown_and_deleted_members_get_clear_errors(author, group):
    assert "nobody" in problem(group.patch("", {"cast": ["nobody"]}), 404)
    for wrong in (["oren"], "mira", ["a/b"], [f"c{number}" for number in range(33)]):
        problem(group.patch("", {"cast": wrong}), 422)
    problem(group.put("", {"character": "oren", "user": "ann", "cast": ["mira"]}), 409)
    with pytest.raises(openai.UnprocessableEntityError, match=r"one of: .+oren.+mira.+zoë"):
        speak(group, "nobody", "Hi.")
    speak(group, "mira", "Hi.")
    ok(author.delete("/characters/mira"))
    with pytest.raises(openai.ConflictError, match="was deleted"):
        speak(group, "mira", "Still there?")
    speak(group, "oren")
    assert (ok(group.fork().get())["cast"], len(group.all("/turns", "turns"))) == (["mira", "zoë"], 3)


def test_a_token_is_bound_to_its_characters_and_their_published_versions(author, group, provider):
    def publish(text):
        save(author, "mira", instructions=text)
        ok(author.post("/characters/mira/versions"))
        save(author, "mira", instructions="A draft.")

    def instructions(chat):
        assert speak(chat, "mira", "Hi.").message.name == "Mira"
        return prompt_of(provider).partition("\n")[0]

    token = author.token(characters=["oren", "mira"])
    publish("First.")
    problem(token.post("/conversations", {"character": "oren", "cast": ["zoë"]}), 403)
    begun = ok(token.post("/conversations", {"character": "oren", "cast": ["mira"]}))
    own, sites = Chat(author.url, token.key, begun["id"], "oren"), group.via(key=token.key)
    publish("Second.")
    assert [instructions(chat) for chat in (own, sites, group)] == ["First.", "Second.", "A draft."]
    problem(own.patch("", {"cast": ["mira", "zoë"]}), 403)
    with pytest.raises(openai.PermissionDeniedError):
        speak(sites, "zo%C3%AB", "Hi.")

    ok(author.delete("/characters/mira"))
    publish("Reborn.")
    with pytest.raises(openai.ConflictError):
        speak(own, "mira", "Hi.")
    ok(own.patch("", {"cast": ["mira"]}))
    assert instructions(own) == "Reborn."
