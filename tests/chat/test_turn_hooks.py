import openai
import pytest

from tests.chat.frontend import ask, assistant, both_ways, client_tool, hero, hit, prompt_of, result_of, user
from tests.harness.clients import ok, tool_call
from tests.harness.provider import MODEL, Refuse, calling

CANDLE = """/**
 * @agent inn.candle
 * @api studio.tools
 * @api studio.callModel
 */
export async function onMessage(text, store, studio) {
  if (text === "/count") return { reply: `${store.messages} so far.` };
  if (text === "/break") { store.messages = -1; throw new Error("Snuffed."); }
  if (text === "/ask") return await studio.callModel({ messages: [{ role: "user", content: "Well?" }] });
  store.messages = (store.messages ?? 0) + 1;
  await studio.tools.call("delta_stat", { name: "HP", delta: -1 });
  return `Note on ${text}`;
}
export async function onReply(text, store, studio) {
  store.seen = (await studio.messages.recent(3)).map((each) => `${each.role}: ${each.content}`);
}
"""
CENSOR = """--[[
@agent inn.censor
@rewrites true
]]
function on_reply(text) return (text:gsub("secret", "…")) end
"""
SHOUTER = '''"""
@agent inn.shouter
@rewrites true
"""
def on_reply(text, store, studio, context):
    return text.upper()
'''
FILES = {"agents/candle.js": CANDLE, "agents/censor.lua": CENSOR, "agents/shouter.py": SHOUTER}


def inn(author, *more, **entry):
    return hero(author, {"id": "inn.candle", "tools": ["delta_stat"]} | entry, *more, files=FILES)


def test_hooks_run_in_the_replys_turn_and_afresh_for_a_swipe(author, provider):
    chat = inn(author)
    provider.script("One.", "Two.", "Three.")
    for _ in range(2):
        ask(chat, "Hi.")
    assert "Note on Hi." in prompt_of(provider)
    assert "HP: 49" in prompt_of(provider)
    ask(chat, "Hi.", assistant("Two."), "Again.")
    assert "Note on Hi." not in prompt_of(provider)
    seen = ["assistant: Two.", "user: Again.", "assistant: Three."]
    assert (chat.store("inn.candle"), chat.stat("HP")) == ({"messages": 2, "seen": seen}, 48)


@pytest.mark.parametrize("scope", ["conversation", "user"])
def test_a_failed_reply_undoes_its_hooks(author, provider, scope):
    chat = author.conversation(inn(author, scope=scope).character, user="ann")
    provider.script(Refuse(400))
    with pytest.raises(openai.BadRequestError):
        ask(chat, "Hi.")
    assert ("Note on Hi." in prompt_of(provider), "HP: 49" in prompt_of(provider)) == (True, True)
    assert (chat.store("inn.candle"), chat.stat("HP")) == ({}, 50)


@both_ways
def test_a_hook_can_answer_without_the_model(author, provider, stream):
    chat = inn(author)
    provider.script("One.")
    ask(chat, "Hi.")
    answer = ask(chat, "Hi.", assistant("One."), "/count", stream=stream, headers={"StoryState-Tracking": "after"})
    assert (answer.text, answer.completion.usage.total_tokens, len(provider.requests)) == ("1 so far.", 0, 1)
    assert (chat.texts()[-2:], ok(chat.get("/turns"))["turns"][-1]["tracking"]) == (["/count", "1 so far."], None)


def test_a_hook_that_fails_is_logged_and_skipped(author, provider):
    chat = inn(author)
    provider.script("Still here.")
    assert ask(chat, "/break").text == "Still here."
    assert "messages" not in chat.store("inn.candle")
    (entry,) = ok(chat.get("/log"))["entries"]
    assert (entry["name"], entry["ok"], "Snuffed." in entry["result"]) == ("onMessage", False, True)


@both_ways
def test_rewrites_go_in_the_configs_order_and_nothing_leaks_before(author, provider, stream):
    chat = inn(author, "inn.censor", "inn.shouter")
    provider.script(calling(*hit(5, "")[0].calls, text="A secret."), "The secret is out.")
    assert ask(chat, "Tell.", stream=stream).text == "A ….\n\nTHE … IS OUT."
    assert chat.texts() == ["Tell.", "A ….\n\nTHE … IS OUT."]


def test_a_message_is_heard_once_across_a_handover_and_a_continuation(author, provider):
    chat, tools = inn(author), [client_tool("weather")]
    provider.script(calling(call := tool_call("weather")), "It is wet", " and cold.")
    ask(chat, "Hi.", tools=tools)
    result = result_of(call, "Wet.")
    ask(chat, "Hi.", {"role": "assistant", "tool_calls": [call]}, result, tools=tools)
    assert "Note on Hi." in prompt_of(provider)
    ask(chat, "Hi.", assistant("It is wet"))
    assert (chat.store("inn.candle")["messages"], chat.stat("HP")) == (1, 49)


def test_a_reply_that_stops_for_the_clients_tools_is_rewritten_and_not_yet_heard(author, provider):
    chat = inn(author, "inn.shouter")
    provider.script(calling(tool_call("weather"), text="Let me look."))
    assert ask(chat, "Hi.", tools=[client_tool("weather")]).text == "LET ME LOOK."
    assert "seen" not in chat.store("inn.candle")


def test_a_request_outside_the_story_runs_no_hook(author, provider):
    chat = inn(author, "inn.shouter")
    provider.script("A title")
    assert ask(chat, "/count", tool_choice="none").text == "A title"


def test_the_prompt_route_shows_a_hooks_note_and_keeps_nothing(author, provider):
    chat = inn(author)
    shown = [ok(chat.post("/prompt", {"model": MODEL, "messages": [user(text)]})) for text in ("Hi.", "/count", "/ask")]
    assert [part["text"] for part in shown[0]["parts"] if part["source"] == "inn.candle"] == ["Note on Hi."]
    assert [each["reply"] for each in shown] == [None, "undefined so far.", None]
    assert (chat.store("inn.candle"), chat.stat("HP"), provider.requests) == ({}, 50, [])
