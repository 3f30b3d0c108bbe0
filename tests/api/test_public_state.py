import pytest

from tests.custom.sources import agent_file
from tests.harness.clients import MEMORY, STATS, ok, problem

QUESTS = "studio.quest-log"


def warnings(author, chat):
    return " ".join(each["message"] for each in ok(author.get(f"/characters/{chat.character}"))["diagnostics"])


def test_players_read_the_public_stores_at_any_turn(author):
    chat = author.chat({"id": STATS, "public": True}, {"id": QUESTS, "public": True}, {"id": MEMORY, "public": "yes"})
    chat.at("t1").call("set_stat", name="HP", value=5)
    player = chat.via(key=author.new_key("player"))
    expected = {agent: {part: chat.read(agent)[part] for part in ("store", "view")} for agent in (STATS, QUESTS)}
    assert ok(player.get("/state")) == {"turn": "t1", "stores": expected}
    assert ok(player.get("/state", turn="start"))["stores"][STATS]["store"]["stats"] == {}
    problem(player.get("/state", turn="nowhere"), 404)
    assert "true or false" in warnings(author, chat)


@pytest.mark.parametrize(
    ("tag", "entry", "is_shown"),
    [("@public true", True, True), ("@public true", False, False), ("", True, False), ("@public", True, False)],
)
def test_a_custom_agents_manifest_and_entry_must_agree(author, tag, entry, is_shown):
    files = agent_file("lua", "my.purse", tag, "") | {"my.purse.agent.json": {"coins": 3}}
    chat = author.chat({"id": "my.purse", "public": entry}, files=files)
    assert ok(chat.get("/state"))["stores"] == ({"my.purse": {"store": {"coins": 3}, "view": {}}} if is_shown else {})
    assert ("@public true" in warnings(author, chat)) == (entry and not is_shown)
