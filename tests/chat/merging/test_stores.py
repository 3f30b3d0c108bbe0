"""Writes that are acknowledged while a reply is being written, and the reply's own, in each kind of store."""

import pytest

from tests.chat.frontend import ask, both_ways, hero
from tests.chat.merging.writes import FULL_HEALTH, LOCATION, QUESTS, TIME, conflicts, damage, satchel
from tests.harness.clients import MEMORY, RANDOM, STATS, tool_call


@both_ways
def test_a_reply_goes_on_top_of_what_was_acknowledged_and_a_swipe_starts_from_that(author, provider, in_flight, stream):
    chat = hero(author, MEMORY, hp=100)
    with in_flight(chat, damage(1), stream=stream):
        chat.command("stats delta HP 100\nmemory set room blue")
    assert (chat.stat("HP"), chat.memories(), conflicts(chat)) == (199, {"room": "blue"}, [])
    assert [(change["delta"], change["value"]) for change in chat.store(STATS)["history"]] == [(100, 200), (-1, 199)]
    provider.script("Missed.")
    ask(chat, "Fight.")
    assert (chat.stat("HP"), chat.memories(), chat.texts()) == (200, {"room": "blue"}, ["Fight.", "Missed."])


@pytest.mark.parametrize(
    ("replys", "acknowledged", "hp", "lost"),
    [
        (damage(1), "stats set HP 7", 6, []),
        (tool_call("set_stat", name="hp", value=20), "stats set HP 7", 7, [(STATS, {"items": ["hp"]})]),
        (tool_call("set_stat", name="hp", value=20), "stats delta HP 7", 57, [(STATS, {"items": ["hp"]})]),
        (tool_call("set_stat", name="hp", value=20), "stats set gold 7", 20, []),
    ],
)
def test_a_delta_adds_and_a_value_gives_way(author, in_flight, replys, acknowledged, hp, lost):
    chat = hero(author)
    with in_flight(chat, replys):
        chat.command(acknowledged)
    assert (chat.stat("HP"), conflicts(chat)) == (hp, lost)
    assert [change["value"] for change in chat.store(STATS)["history"] if change["name"] == "HP"][-1] == hp


@pytest.mark.parametrize(
    ("entry", "hp", "deltas", "lost"),
    [
        ({"stats": {"HP": {"min": 0}}}, 5, [-45], [(STATS, {"items": ["hp"]})]),
        ({"stats": {"HP": {"min": 0}}, "scope": "user"}, 5, [-45], [(STATS, {"items": ["hp"]})]),
        ({"stats": {"HP": {"min": 0, "clamp": True}}}, 0, [-45, -5], []),
        ({"stats": {"HP": {"min": -3}}}, -3, [-45, -8], []),
    ],
)
def test_the_models_delta_is_held_to_its_rule_again(author, in_flight, entry, hp, deltas, lost):
    chat = author.chat({"id": STATS} | entry, files=FULL_HEALTH, user="tam")
    with in_flight(chat, damage(8)):
        chat.command("stats delta HP -45")
    assert (chat.stat("HP"), conflicts(chat)) == (hp, lost)
    assert [change["delta"] for change in chat.store(STATS)["history"]] == deltas


def test_an_authors_delta_is_not_bound_in_a_merge_either(author, in_flight):
    trap = """/** @agent my.trap
        @api studio.tools */
        export const onMessage = async (text, store, studio) => {
            await studio.tools.call("delta_stat", { name: "HP", delta: -8 });
        };"""
    agents = {"id": STATS, "stats": {"HP": {"min": 0}}}, {"id": "my.trap", "tools": ["delta_stat"]}
    chat = author.chat(*agents, files=FULL_HEALTH | {"agents/trap.js": trap})
    with in_flight(chat, tool_call("get_stats")):
        chat.command("stats delta HP -45")
    assert (chat.stat("HP"), conflicts(chat)) == (-3, [])


def test_where_both_set_one_memory_the_acknowledged_one_wins(author, in_flight):
    chat = author.chat(MEMORY)
    chat.command("memory set old 1")
    calls = [tool_call("set_memory", key=key, value="reply") for key in ("both", "mine", "old")]
    with in_flight(chat, *calls):
        chat.command("memory set both hand\nmemory set theirs hand\nmemory delete old")
    assert chat.memories() == {"both": "hand", "theirs": "hand", "mine": "reply"}
    assert conflicts(chat) == [(MEMORY, {"items": ["both", "old"]})]


@pytest.mark.parametrize("scope", ["conversation", "user"])
def test_a_custom_store_merges_by_its_top_level_keys(author, in_flight, scope):
    chat = satchel(author, scope)
    with in_flight(chat, tool_call("put", rope=1, both=["reply"])):
        chat.call("put", lamp=1, both=["hand"])
    assert chat.store("my.satchel") == {"loads": 1, "lamp": 1, "both": ["hand"], "rope": 1}
    assert conflicts(chat) == [("my.satchel", {"items": ["both"]})]


def test_an_agents_files_merge_by_their_paths(author, in_flight):
    chat = satchel(author)
    with in_flight(chat, *(tool_call("write", path=path, text="reply") for path in ("mine.md", "both.md"))):
        for path in ("theirs.md", "both.md"):
            chat.call("write", path=path, text="hand")
    assert [chat.call("read", path=path) for path in ("mine.md", "theirs.md", "both.md")] == ["reply", "hand", "hand"]


def test_story_time_adds_up_and_fires_what_it_passes(author, in_flight):
    chat = author.chat(TIME)
    chat.call("set_date", date="1905-12-04 7:00 AM")
    with in_flight(chat, tool_call("advance_time", minutes=20)):
        chat.call("advance_time", minutes=10)
        chat.call("add_event", description="The coach", duration="15m")
        chat.call("add_event", description="The storm", duration="2h")
    assert "7:30" in chat.command("date")
    assert list(chat.store(TIME)["events"]) == ["the_storm"]


def test_a_date_is_not_set_on_a_clock_that_has_moved(author, in_flight):
    chat = author.chat(TIME)
    chat.call("set_date", date="1905-12-04 7:00 AM")
    with in_flight(chat, tool_call("set_date", date="1905-12-05 9:00 AM")):
        chat.call("set_date", date="1906-01-01 8:00 AM")
    assert ("January 1, 1906, 8:00 AM" in chat.command("date"), conflicts(chat)) == (
        True,
        [(TIME, {"items": ["date"]})],
    )


def test_a_merge_keeps_to_the_size_of_a_custom_store(operator, author, in_flight):
    operator.limit(author, custom_store_bytes=1000)
    chat = satchel(author)
    with in_flight(chat, tool_call("put", rope="r" * 600)):
        chat.call("put", lamp="l" * 600)
    assert ([*chat.store("my.satchel")], conflicts(chat)) == (["loads", "lamp"], [("my.satchel", {"items": ["rope"]})])


def test_a_quest_that_both_have_ended_ends_once(author, in_flight):
    chat = author.chat(QUESTS)
    chat.call("add_quest", title="Rats", description="")
    with in_flight(chat, tool_call("complete_quest", id="rats"), tool_call("add_quest", title="Bats", description="")):
        chat.call("fail_quest", id="rats")
    store = chat.store(QUESTS)
    assert (list(store["active"]), store["history"]["rats"]["status"]) == (["bats"], "failed")


def test_the_acknowledged_place_is_where_the_player_is(author, in_flight):
    chat = author.chat(LOCATION)
    with in_flight(chat, tool_call("move_to", location="Cellar")):
        chat.call("move_to", location="Attic")
    store = chat.store(LOCATION)
    assert (store["current"], store["history"]) == ("Attic", ["Attic"])


def test_no_die_is_rolled_again(author, provider, in_flight):
    chat = hero(author, RANDOM)
    with in_flight(chat, tool_call("random_percent", max=10**9)):
        chat.command("roll d6")
    told, rolls = provider.requests[-1]["messages"][-1]["content"], chat.store(RANDOM)["history"]
    assert len(rolls) == 2
    assert str(rolls[-1]["total"]) in told.replace(",", "")


def test_an_event_that_was_postponed_meanwhile_has_not_fired(author, in_flight):
    chat = author.chat(TIME)
    chat.call("add_event", description="The coach", duration="15m")
    with in_flight(chat, tool_call("advance_time", minutes=20)):
        chat.call("add_event", description="The coach", duration="2h")
    assert (list(chat.store(TIME)["events"]), chat.store(TIME)["fired"]) == (["the_coach"], [])


@pytest.mark.parametrize("is_swipe", [False, True])
def test_setting_the_value_that_an_item_had_wins_too(author, play, in_flight, is_swipe):
    chat = hero(author, MEMORY)
    chat.command("memory set room blue")
    calls = tool_call("set_stat", name="HP", value=20), tool_call("set_memory", key="room", value="red")
    if is_swipe:
        play(chat, calls[0])
    with in_flight(chat, *calls):
        chat.command("stats set HP 50")
        chat.command("memory set room blue")
    assert (chat.stat("HP"), chat.memories(), len(conflicts(chat))) == (50, {"room": "blue"}, 2)


@pytest.mark.parametrize("scope", ["conversation", "user"])
def test_a_merge_keeps_to_the_limit_of_a_store(operator, author, in_flight, scope):
    operator.limit(author, store_items=3)
    chat = author.chat({"id": MEMORY, "scope": scope}, RANDOM, user="tam")
    rolls = [tool_call("roll_dice", query="d6") for _ in range(2)]
    with in_flight(chat, *rolls, *(tool_call("set_memory", key=key, value="reply") for key in "cd")):
        chat.command("memory set a hand\nmemory set b hand\nroll d6\nroll d6")
    assert (list(chat.memories()), conflicts(chat)) == (["a", "b", "c"], [(MEMORY, {"items": ["d"]})])
    assert chat.read(RANDOM)["count"] == 3


@pytest.mark.parametrize("is_swipe", [False, True])
def test_a_write_that_is_journalled_in_parts_is_merged_whole(author, in_flight, play, is_swipe):
    chat, memories = author.chat(MEMORY), {f"fact {number}": "true" for number in range(2500)}
    if is_swipe:
        play(chat)
    with in_flight(chat, tool_call("set_memory", key="mood", value="grim")):
        chat.set_store(MEMORY, {"memories": memories})
    assert chat.memories() == memories | {"mood": "grim"}
