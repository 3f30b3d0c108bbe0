import threading

import pytest

from tests.custom.sources import agent_file
from tests.harness.clients import ok
from tests.harness.provider import After, Refuse, ScriptedProvider

CODE = """function on_tool_call(_, args, store, studio)
  store.asked = true
  local succeeded, reply
  for _ = 1, args.times or 1 do
    succeeded, reply = pcall(function() return studio.callModel("Hello", args.messages or {}, 5):await() end)
  end
  return succeeded and reply or "caught " .. reply
end"""


@pytest.fixture
def provider(operator, author):
    with ScriptedProvider(lambda _: "Hi") as running:
        yield running.attach(operator, author)


def asker(author, tags="@api studio.model"):
    return author.chat("t.a", files=agent_file("lua", "t.a", f"@tool ask\n@debug\n{tags}", CODE))


def test_the_manifest_must_ask_for_the_model(author, provider):
    assert "needs `@api studio.model`" in asker(author, "").call("ask")
    assert provider.requests == []


def test_a_providers_refusal_can_be_caught_and_is_logged(author, provider):
    provider.script(Refuse(400))
    chat = asker(author)
    assert chat.call("ask").startswith("caught ")
    assert [(entry["kind"], entry["ok"]) for entry in ok(chat.get("/log"))["entries"]] == [
        ("tool", True),
        ("callModel", False),
    ]


def test_without_a_provider_the_agent_is_told_so(author):
    assert "No model provider is configured" in asker(author).call("ask")


def test_malformed_messages_never_reach_the_provider(author, provider):
    assert "wrong argument" in asker(author).call("ask", messages=[{"role": "wizard", "content": "x"}])
    assert provider.requests == []


def test_a_flood_of_model_calls_is_ended_even_if_errors_are_caught(author, provider):
    chat = asker(author)
    assert "more than 16 times" in chat.refusal("ask", times=1000)
    assert (len(provider.requests), chat.store("t.a")) == (16, {})


def test_a_silent_provider_meets_the_deadline(operator, author, provider):
    chat, never = asker(author), threading.Event()
    chat.call("ask")
    chat.set_store("t.a", {})
    provider.script(After(never, "Too late"))
    operator.limit(author, call_seconds=0.3)
    assert "longer than 0.3 s" in chat.refusal("ask")
    never.set()
    assert chat.store("t.a") == {}
