from tests.harness.clients import MEMORY, ok, tool_call
from tests.harness.provider import calling

ASKING = {"messages": [{"role": "user", "content": "Remember this."}]}


def test_a_reply_keeps_its_calls_only_if_they_were_shown(author, provider):
    chat = author.chat(MEMORY)
    provider.script(*[calling(tool_call("set_memory", key="saga", value="x" * 3000), text="Well…"), "Noted."] * 2)
    ok(chat.post("/chat/completions", ASKING))
    assert ["calls" in message for message in chat.all("/messages", "messages")] == [False, False]

    ok(chat.post("/chat/completions", ASKING, headers={"StoryState-Activity": "true"}))
    asked, reply = chat.fork().all("/messages", "messages")
    (call,) = reply["calls"]
    assert "calls" not in asked
    assert (call["offset"], call["name"], call["ok"], len(call["arguments"])) == (5, "set_memory", True, 2000)
    edited = ok(chat.patch(f"/messages/{reply['id']}", {"content": "No."}))
    assert edited["calls"] == [call | {"offset": 0}]
