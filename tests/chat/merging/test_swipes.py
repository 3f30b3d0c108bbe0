"""A write during a swipe lands on the old reply, and must reach the new one without anything of the old."""

from tests.chat.frontend import ask, hero, hit
from tests.chat.merging.writes import FULL_HEALTH, QUESTS, SATCHEL, TIME, conflicts, damage, satchel
from tests.harness.clients import MEMORY, STATS, ok, tool_call


def test_a_write_that_names_no_turn_during_a_swipe_is_not_left_on_the_old_one(author, provider, in_flight):
    chat = hero(author, MEMORY)
    provider.script(*hit(20, "First."))
    ask(chat, "Fight.")
    with in_flight(chat, damage(1)):
        chat.command("stats delta HP 100\nmemory set room blue")
    assert (chat.stat("HP"), chat.memories()) == (149, {"room": "blue"})


def test_a_write_during_a_swipe_reaches_each_swipe_once(author, play, in_flight):
    chat = hero(author)
    first = play(chat, damage(20))
    with in_flight(chat, damage(1)) as slow, in_flight(chat, damage(2), end="Ow.") as quick:
        chat.command("stats delta HP 100")
    turns = [first, slow.result(), quick.result(), play(chat, damage(4))]
    assert [chat.at(each.turn).stat("HP") for each in turns] == [130, 149, 148, 146]
    fork = chat.fork(turn=slow.result().turn)
    assert (fork.stat("HP"), fork.at("start").stat("HP")) == (149, 150)


def test_an_acknowledged_delta_reaches_the_swipe_even_past_a_bound(author, play, in_flight):
    chat = author.chat({"id": STATS, "stats": {"HP": {"min": 0}}}, files=FULL_HEALTH)
    play(chat, damage(-30))
    with in_flight(chat, tool_call("get_stats")):
        chat.call("delta_stat", name="HP", delta=-60)
    assert (chat.stat("HP"), conflicts(chat)) == (-10, [])


def test_a_write_during_a_swipe_brings_nothing_of_the_old_swipes_stats(author, play, in_flight):
    chat = hero(author, MEMORY)
    stats = [tool_call("set_stat", name=name, value=30) for name in ("gold", "luck", "HP")]
    play(chat, *stats, tool_call("set_memory", key="room", value="red"))
    with in_flight(chat, damage(1)):
        chat.command("stats delta gold 5\nstats set luck 7\nstats set HP 9\nmemory set room blue")
    assert ([chat.stat(name) for name in ("gold", "luck", "HP")], chat.memories()) == ([5, 7, 8], {"room": "blue"})


def test_a_write_during_a_swipe_brings_nothing_of_the_old_swipes_quests(author, play, in_flight):
    chat = hero(author, QUESTS)
    chat.call("add_quest", title="Rats", description="Few.")
    play(chat, tool_call("add_quest", title="Bats", description="Many."))
    ok(chat.patch(f"/stores/{QUESTS}", [{"op": "replace", "path": "/active/rats/description", "value": "Many."}]))
    with in_flight(chat, damage(1)):
        for quest in ("rats", "bats"):
            chat.call("complete_quest", id=quest)
    store = chat.store(QUESTS)
    assert (store["active"], [quest["description"] for quest in store["history"].values()]) == ({}, ["Few."])
    assert conflicts(chat) == [(QUESTS, {"items": ["bats"]})]


def test_a_write_during_a_swipe_brings_nothing_of_the_old_swipes_lists_and_files(author, play, in_flight):
    chat = satchel(author)
    play(chat, tool_call("add", item="sword"), tool_call("append", path="log.md", text="sword;"))
    with in_flight(chat, tool_call("put", rope=1)):
        chat.call("add", item="lamp")
        chat.call("append", path="log.md", text="lamp;")
    assert (chat.store("my.satchel")["bag"], chat.call("read", path="log.md")) == (["lamp"], "lamp;")


def test_a_write_during_a_swipe_keeps_what_a_load_hook_began_with(author, play, in_flight):
    source = SATCHEL.replace("store.loads = (store.loads ?? 0) + 1;", 'store.bag ??= ["map"];')
    chat = author.chat("my.satchel", files={"agents/satchel.js": source})
    play(chat, tool_call("add", item="sword"))
    with in_flight(chat, tool_call("put", rope=1)):
        chat.call("add", item="lamp")
    assert chat.store("my.satchel") == {"bag": ["map", "lamp"], "rope": 1}


def test_the_old_swipes_time_fires_no_event_in_the_new_one(author, play, in_flight):
    chat = author.chat(TIME)
    chat.call("add_event", description="The coach", duration="30m")
    play(chat, tool_call("advance_time", minutes=20))
    with in_flight(chat, tool_call("advance_time", minutes=1)):
        chat.call("advance_time", minutes=15)
    assert (list(chat.store(TIME)["events"]), chat.store(TIME)["fired"]) == (["the_coach"], [])


def test_two_swipes_at_once_each_have_their_own_writes(author, provider, in_flight):
    chat = hero(author)
    with in_flight(chat, damage(1)) as slow:
        provider.script(*hit(20, "Quick."))
        quick = ask(chat, "Fight.")
    assert (chat.at(quick.turn).stat("HP"), chat.at(slow.result().turn).stat("HP")) == (30, 49)
