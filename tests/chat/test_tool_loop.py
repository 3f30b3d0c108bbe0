import json

import openai
import pytest

from tests.chat.frontend import (
    ask,
    assistant,
    both_ways,
    client_of,
    client_tool,
    hero,
    hit,
    result_of,
    tool_names,
    user,
)
from tests.harness.clients import MEMORY, RANDOM, ok, tool_call
from tests.harness.provider import DONE, KEY, MODEL, USAGE, Say, Steps, calling, delta

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


@both_ways
def test_tools_run_and_the_rounds_come_back_as_one_reply(author, provider, stream):
    chat = hero(author, MEMORY)
    calls = [tool_call("delta_stat", name="HP", delta=-5), tool_call("set_memory", key="foe", value="赤い竜")]
    cached = USAGE | {"prompt_tokens_details": {"cached_tokens": 40}}
    provider.script(Say("It strikes.", calls, usage=cached), Say("You bleed.", usage=cached))
    answer = ask(chat, "I attack.", stream=stream)
    assert (answer.message.role, answer.text) == ("assistant", "It strikes.\n\nYou bleed.")
    assert (answer.message.tool_calls, answer.completion.choices[0].finish_reason) == (None, "stop")
    usage = answer.completion.usage
    assert (usage.total_tokens, usage.prompt_tokens_details.cached_tokens) == (220, 80)
    assert (chat.stat("HP"), chat.memories(), chat.head()) == (45, {"foe": "赤い竜"}, answer.turn)
    assert chat.texts() == ["I attack.", "It strikes.\n\nYou bleed."]
    assert provider.requests[1]["messages"][-3]["tool_calls"] == calls
    assert set(provider.keys) == {f"Bearer {KEY}"}


@both_ways
def test_the_assistants_message_goes_back_unchanged(author, provider, stream):
    extra = {"reasoning_content": "Hm.", "reasoning_details": [{"type": "x", "data": "y"}], "thought_signature": "s"}
    call = tool_call("get_stats") | {"extra_content": {"google": {"thought_signature": "t"}}}
    provider.script(Say(None, [call], extra=extra), "Fine.")
    ask(hero(author), "How am I?", stream=stream)
    assert provider.requests[1]["messages"][-2] == {"role": "assistant", "content": None, "tool_calls": [call]} | extra


@both_ways
def test_unknown_fields_pass_through_and_none_is_added(author, provider, stream):
    provider.script("Hello.")
    ask(hero(author), "Hi.", stream=stream, temperature=0.7, extra_body={"venice_parameters": {"x": [1]}})
    (sent,) = provider.requests
    assert (sent["venice_parameters"], sent["temperature"]) == ({"x": [1]}, 0.7)
    streaming = {"stream", "stream_options"} if stream else set()
    assert sent.keys() == {"model", "messages", "tools", "temperature", "venice_parameters"} | streaming


@both_ways
@pytest.mark.parametrize("arguments", ['{"key": "name", "', '{"key": "name", "value": "Ann"}'])
def test_a_call_that_was_cut_off_never_runs(author, provider, stream, arguments):
    chat = author.chat(MEMORY)
    call = tool_call("set_memory") | {"function": {"name": "set_memory", "arguments": arguments}}
    provider.script(Say("I will", [call], finish="length"))
    answer = ask(chat, "I am Ann.", stream=stream)
    assert (answer.completion.choices[0].finish_reason, answer.message.tool_calls) == ("length", None)
    assert (chat.memories(), len(provider.requests)) == ({}, 1)


def test_interleaved_calls_and_odd_framing_are_put_together(author, provider):
    chat = author.chat(MEMORY)

    def piece(index, arguments, **first):
        return delta(tool_calls=[{"index": index, "function": {"arguments": arguments, **first}}])

    split = b"data:%b\r\n\r\n" % json.dumps(piece(1, '"value": "竜"}'), ensure_ascii=False).encode()
    middle = split.index("竜".encode()) + 1
    opening = [piece(0, '{"key": "a", ', name="set_memory"), piece(1, '{"key": "b", ', name="set_memory")]
    rest = [b": busy\n\n", split[:middle], 0.02, split[middle:], piece(0, '"value": "1"}'), delta("stop"), DONE]
    provider.script(Steps(*opening, *rest), "Noted.")
    assert ask(chat, "Note these.", stream=True).text == "Noted."
    assert chat.memories() == {"a": "1", "b": "竜"}


def test_the_model_hears_of_its_mistakes(operator, author, provider):
    operator.limit(author, batch_calls=2)
    chat = hero(author)
    calls = [tool_call("fly"), tool_call("delta_stat", name="HP", delta="lots"), tool_call("get_stats")]
    provider.script(calling(*calls), "Sorry.")
    ask(chat, "Go.")
    unknown, wrong, excess = (message["content"] for message in provider.requests[1]["messages"][-3:])
    assert "no tool 'fly'" in unknown
    assert "`delta`" in wrong
    assert "Only 2 calls" in excess


@both_ways
def test_after_the_round_limit_an_answer_is_asked_for_and_its_calls_do_not_run(author, provider, stream):
    chat = hero(author)
    provider.script(*(hit(damage, "")[0] for damage in range(1, 9)), calling(*hit(9, "")[0].calls, text="Enough."))
    answer = ask(chat, "Fight.", stream=stream, parallel_tool_calls=True)
    assert (answer.text, answer.completion.choices[0].finish_reason) == ("Enough.", "stop")
    assert (chat.stat("HP"), [sent.get("tool_choice") for sent in provider.requests]) == (14, [None] * 8 + ["none"])


def test_a_forced_call_is_forced_once(author, provider):
    provider.script(*hit(1, "Ouch."))
    ask(hero(author), "Fight.", tool_choice="required")
    assert [sent.get("tool_choice") for sent in provider.requests] == ["required", None]


def test_fixed_text_comes_first_and_state_last(author, provider):
    chat = hero(author, files={"instructions.md": "\ufeffYou are Mara.\r\nBe brief.\r\n"})
    provider.script(*hit(5, "Ouch."), "Still here.")
    history = [{"role": "system", "content": "The client's own."}, user("Fight.")]
    ask(chat, *history)
    ask(chat, *history, assistant("Ouch."), "And now?")
    first, _, second = provider.requests
    assert first["messages"][0] == {"role": "system", "content": "You are Mara.\nBe brief."}
    assert second["messages"][:4] == [first["messages"][0], *history, assistant("Ouch.")]
    assert second["messages"][4:] == [{"role": "system", "content": chat.preload()["context"]}, user("And now?")]
    assert "50" in first["messages"][2]["content"]
    assert json.dumps(first["tools"]) == json.dumps(second["tools"])


def test_unreadable_instructions_are_named(author, provider):
    chat = hero(author)
    ok(author.put(f"/characters/{chat.character}/files/instructions.md", content="Olé".encode("utf-16")))
    with pytest.raises(openai.ConflictError, match=r"instructions\.md.*Save it as UTF-8"):
        ask(chat, "Hi.")


def test_a_character_without_agents_adds_nothing(author, provider):
    provider.script("Hello.")
    ask(author.chat(), "Hi.")
    assert provider.requests == [{"model": MODEL, "messages": [user("Hi.")]}]


@both_ways
def test_the_clients_tools_pass_through_also_when_mixed_with_ours(author, provider, stream):
    chat = hero(author)
    early, ours = tool_call("get_stats"), tool_call("delta_stat", name="HP", delta=-5)
    theirs, again = tool_call("weather", place="pass"), tool_call("weather", place="inn")
    provider.script(calling(early), Say(None, [ours, theirs], extra={"reasoning_content": "Cold?"}))
    first = ask(chat, "I climb.", stream=stream, tools=[WEATHER])
    assert first.completion.choices[0].finish_reason == "tool_calls"
    assert [(call.id, call.function.arguments) for call in first.message.tool_calls] == [
        (theirs["id"], theirs["function"]["arguments"])
    ]

    history = ["I climb.", assistant(None) | {"tool_calls": [theirs]}, result_of(theirs, "Snow.")]
    provider.script(calling(again), "You shiver.")
    second = ask(chat, *history, stream=stream, tools=[WEATHER])
    history += [assistant(None) | {"tool_calls": [again]}, result_of(again, "Rain.")]
    third = ask(chat, *history, stream=stream, tools=[WEATHER])
    assert (second.parent, third.parent, third.text, chat.stat("HP")) == (first.turn, second.turn, "You shiver.", 45)
    rounds = provider.requests[-1]["messages"][2:]
    assert [message.get("tool_calls") or message["tool_call_id"] for message in rounds] == [
        *([early], early["id"], [ours, theirs], ours["id"], theirs["id"], [again], again["id"])
    ]
    assert rounds[2]["reasoning_content"] == "Cold?"
    assert chat.texts() == ["I climb.", "You shiver."]

    provider.script("Onward.", "You stay.")
    assert ask(chat, "I climb.", assistant("You shiver."), "On.", stream=stream).parent == third.turn
    assert (ask(chat, "I climb.", stream=stream).parent, chat.stat("HP")) == ("start", 50)


def test_a_clients_tool_hides_ours_of_the_same_name(author, provider):
    chat = author.chat(RANDOM)
    provider.script(calling(tool_call("roll_dice", query="d6")))
    answer = ask(chat, "Roll.", tools=[client_tool("roll_dice")])
    assert answer.message.tool_calls[0].function.name == "roll_dice"
    assert (tool_names(provider.requests[0]), chat.read(RANDOM)["count"]) == (["random_percent", "roll_dice"], 0)


@both_ways
def test_a_title_gets_the_context_and_records_nothing(author, provider, stream):
    chat = hero(author)
    provider.script(*hit(5, "Ouch."), calling(*hit(9, "")[0].calls, text="A Wound"))
    turn = ask(chat, "Fight.").turn
    assert ask(chat, "Give this story a title.", stream=stream, tool_choice="none").text == "A Wound"
    assert "45" in provider.requests[-1]["messages"][0]["content"]
    assert (chat.head(), chat.stat("HP"), chat.texts()) == (turn, 45, ["Fight.", "Ouch."])
    assert len(chat.all("/turns", "turns")) == 2


def test_activity_is_reported_only_on_request(author, provider):
    chat = hero(author)
    provider.script(*hit(5, "Ouch."), *hit(5, "Ouch."), *hit(5, "Ouch."))

    def chunks(**headers):
        create = client_of(chat).chat.completions.create
        return list(create(model=MODEL, messages=[user("Fight.")], stream=True, extra_headers=headers))

    assert all(chunk.choices and chunk.usage is None for chunk in chunks())
    called, answered, text, *_ = chunks(**{"StoryState-Activity": "true"})
    assert (called.storystate["type"], called.storystate["calls"][0]["name"]) == ("tool_calls", "delta_stat")
    assert "45" in answered.storystate["results"][0]["content"]
    assert text.choices[0].delta.content == "Ouch."
    whole = ask(chat, "Fight.", headers={"StoryState-Activity": "true"}).completion
    assert [entry["type"] for entry in whole.storystate] == ["tool_calls", "tool_results"]
