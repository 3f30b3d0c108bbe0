import json

from tests.harness.clients import STATS, ok, tool_call
from tests.harness.pages import code_blocks
from tests.harness.provider import calling

PAGE = "docs/site/chat.md"


def test_the_client_example_swipes(author, provider, monkeypatch, capsys):
    gold = {f"{STATS}.agent.json": {"stats": {"gold": {"value": 100}}}}
    character = author.character(STATS, files=gold, name="innkeeper")
    monkeypatch.setenv("URL", author.url)
    monkeypatch.setenv("KEY", author.new_key("player"))
    provider.script(*[calling(tool_call("delta_stat", name="gold", delta=-8)), "Here is your key."] * 2)
    exec(code_blocks(PAGE, "python")[0], names := {})
    names["client"].close()
    (kept,) = author.all("/conversations", "conversations", user="ann")
    chat = author.conversation(character, kept["id"], user="ann")
    assert (capsys.readouterr().out, chat.stat("gold")) == ("Here is your key.\n" * 2, 92)


def test_the_sub_agent_example_saves_cleanly(author):
    saved = ok(author.put("/characters/hero", {"config": json.loads(code_blocks(PAGE, "json")[-1]), "files": {}}))
    assert (saved["diagnostics"], saved["tools"][-1]["function"]["name"]) == ([], "referee")
