"""Writes that are acknowledged while a reply is being written, and the reply's own."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import openai
import pytest

from tests.chat.frontend import ask, assistant, hero, hit, raw_request, user
from tests.harness.clients import MEMORY, RANDOM, STATS, Operator, ok, problem, tool_call
from tests.harness.processes import Deployment, wait_until
from tests.harness.provider import After, Refuse, ScriptedProvider, calling

TIME, QUESTS, LOCATION = "studio.event-tracker", "studio.quest-log", "studio.location"
USERS_STATS = {"id": STATS, "scope": "user"}
FULL_HEALTH = {f"{STATS}.agent.json": {"stats": {"HP": {"value": 50}}}}
LOOK = {"tools": [{"type": "function", "function": {"name": "look"}}]}
SATCHEL = """/**
 * @agent my.satchel
 * @tool put
 * @tool-params {"type": "object"}
 * @tool add
 * @tool-params {"type": "object"}
 * @tool append
 * @tool-params {"type": "object"}
 * @tool write
 * @tool-params {"type": "object"}
 * @tool read
 * @tool-params {"type": "object"}
 */
export function onLoad(store) { store.loads = (store.loads ?? 0) + 1; }
export async function onToolCall(name, args, store, studio) {
  if (name === "put") Object.assign(store, args);
  if (name === "add") (store.bag ??= []).push(args.item);
  if (name === "append") await studio.files.append(args.path, args.text);
  if (name === "write") await studio.files.write(args.path, args.text);
  if (name === "read") return await studio.files.read(args.path);
}
"""


@pytest.fixture
def in_flight(provider):
    @contextmanager
    def reply(chat, *calls, history=("Fight.",), end="Ouch.", **options):
        """Inside, the reply has made its calls and is not complete. Gives its future."""
        go_on, asked = Event(), len(provider.requests)
        provider.script(calling(*calls), After(go_on, end))
        with ThreadPoolExecutor() as threads:
            answer = threads.submit(ask, chat, *history, **options)
            try:
                wait_until(lambda: len(provider.requests) == asked + 2 or answer.done())
                yield answer
            finally:
                go_on.set()
        assert isinstance(end, Refuse) or answer.result().text == end

    return reply


@pytest.fixture
def play(provider):
    def reply(chat, *calls, history=("Fight.",), end="First.", **options):
        provider.script(*([calling(*calls)] if calls else []), end)
        return ask(chat, *history, **options)

    return reply


@pytest.fixture
def hand_over(provider):
    def reply(chat, *calls, history=("Fight.",), **options):
        """Gives the history with which the client goes on."""
        look = tool_call("look")
        provider.script(calling(*calls, look))
        ask(chat, *history, **LOOK, **options)
        result = {"role": "tool", "tool_call_id": look["id"], "content": "A troll."}
        return [*history, assistant(None) | {"tool_calls": [look]}, result]

    return reply


def damage(amount):
    return tool_call("delta_stat", name="HP", delta=-amount)


def conflicts(chat):
    return [(entry["agent"], entry["args"]) for entry in ok(chat.get("/log"))["entries"] if entry["kind"] == "conflict"]


def satchel(author, scope="conversation"):
    return author.chat({"id": "my.satchel", "scope": scope}, files={"agents/satchel.js": SATCHEL}, user="tam")


@pytest.mark.parametrize("stream", [False, True])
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


def test_an_event_that_was_postponed_meanwhile_has_not_fired(author, in_flight):
    chat = author.chat(TIME)
    chat.call("add_event", description="The coach", duration="15m")
    with in_flight(chat, tool_call("advance_time", minutes=20)):
        chat.call("add_event", description="The coach", duration="2h")
    assert (list(chat.store(TIME)["events"]), chat.store(TIME)["fired"]) == (["the_coach"], [])


@pytest.mark.parametrize("headers", [None, {"StoryState-Turn": "t1"}], ids=["inferred", "one turn"])
def test_writes_during_a_handover_reach_the_reply_and_its_regeneration(author, play, hand_over, in_flight, headers):
    chat = hero(author)
    history = hand_over(chat, damage(1), headers=headers)
    chat.command("stats delta HP 100")
    history = hand_over(chat, damage(2), history=history, headers=headers)
    with in_flight(chat, damage(4), history=history, headers=headers, **LOOK):
        chat.command("stats delta HP 200")
        chat.at("start").command("stats delta HP 400")
    assert chat.stat("HP") == 743
    if headers is None:
        play(chat, damage(8), history=history, **LOOK)
        assert chat.stat("HP") == 739
    play(chat, damage(16))
    assert chat.stat("HP") == 734


@pytest.mark.parametrize("headers", [None, {"StoryState-Turn": "t1"}], ids=["inferred", "one turn"])
def test_a_handover_writes_a_users_store_once_and_only_when_it_ends(author, provider, play, hand_over, headers):
    chat = author.chat(USERS_STATS, files=FULL_HEALTH, user="tam")
    history = hand_over(chat, damage(1), headers=headers)
    history = hand_over(chat, damage(2), history=history, headers=headers)
    with pytest.raises(openai.BadRequestError):
        play(chat, damage(4), history=history, end=Refuse(400), headers=headers, **LOOK)
    assert "is now 43" in provider.requests[-1]["messages"][-1]["content"]
    assert chat.stat("HP") == 50
    for _ in range(2):
        play(chat, history=history, headers=headers, **LOOK)
        assert chat.stat("HP") == 47


def test_a_model_that_says_nothing_after_a_handover_is_asked_once_more(author, provider, hand_over):
    chat = hero(author)
    history = hand_over(chat, damage(1))
    provider.script("", "", "", "Ouch.")
    with pytest.raises(openai.APIError, match="wrote nothing"):
        ask(chat, *history, **LOOK)
    assert ask(chat, *history, **LOOK).text == "Ouch."


@pytest.mark.parametrize("role", [user, assistant])
def test_a_message_that_is_posted_during_a_swipe_follows_the_new_reply(author, play, in_flight, role):
    chat = hero(author)
    play(chat, damage(20))
    with in_flight(chat, damage(1)):
        chat.say("Fight.", role("Aside."))
    assert chat.texts() == ["Fight.", "Ouch.", "Aside."]
    play(chat, damage(2), history=["Fight.", assistant("Ouch."), "Run."], end="Gone.")
    assert (chat.stat("HP"), chat.texts()) == (47, ["Fight.", "Ouch.", "Aside.", "Run.", "Gone."])


@pytest.mark.parametrize("posted", [[0, 1], [1], [1, 2], [2, 1]])
def test_the_historys_messages_that_are_posted_meanwhile_are_there_once(author, in_flight, posted):
    chat, messages = hero(author), [assistant("Welcome."), user("Fight."), user("Aside.")]
    with in_flight(chat, damage(1), history=messages[:2]):
        ids = chat.say(*(messages[place] for place in posted))
    assert chat.texts() == [*["Aside."] * (2 in posted), "Welcome.", "Fight.", "Ouch."]
    assert set(ids) <= {message["id"] for message in chat.all("/messages", "messages")}


def test_a_message_that_is_posted_meanwhile_does_not_rewind_a_regeneration(author, play, in_flight):
    chat, history = hero(author), ["Fight.", assistant("First."), "Run."]
    play(chat, damage(20))
    with in_flight(chat, damage(1), history=history):
        chat.say("Aside.")
    play(chat, damage(2), history=history, end="Gone.")
    assert (chat.stat("HP"), chat.texts()) == (28, ["Fight.", "First.", "Aside.", "Run.", "Gone."])


@pytest.mark.parametrize("place", range(2))
@pytest.mark.parametrize("patched", [["By hand."], []], ids=["patched", "deleted"])
@pytest.mark.parametrize("is_swipe", [False, True])
def test_a_message_that_is_edited_meanwhile_stays_so(author, play, in_flight, place, patched, is_swipe):
    chat, texts = hero(author), ["I fight the troll.", "The troll swings its club."]
    play(chat, damage(20), history=texts[:1], end=texts[1])
    texts[place] += " So."
    history = [texts[0], assistant(texts[1]), "Run."]
    if is_swipe:
        play(chat, history=history)
    path = f"/messages/{chat.all('/messages', 'messages')[place]['id']}"
    with in_flight(chat, damage(1), history=history):
        ok(chat.patch(path, {"content": patched[0]}) if patched else chat.delete(path))
    texts[place : place + 1] = patched
    assert chat.texts() == [*texts, "Run.", "Ouch."]


@pytest.mark.parametrize("is_swipe", [False, True])
@pytest.mark.parametrize("turn", ["start", "edit"], ids=["the parent", "a new turn"])
def test_a_write_that_names_a_turn_on_the_replys_way_is_kept(author, play, in_flight, turn, is_swipe):
    chat = hero(author)
    if is_swipe:
        play(chat, damage(20))
    with in_flight(chat, damage(1)):
        for _ in range(2):
            chat.at(turn).command("stats delta HP 100")
    assert chat.stat("HP") == 249
    play(chat, damage(2))
    assert chat.stat("HP") == 248


def test_a_write_that_names_another_reply_stays_there(author, play, in_flight):
    chat = hero(author)
    first = play(chat, damage(20))
    with in_flight(chat, damage(1)):
        chat.at(first.turn).command("stats delta HP 100")
        chat.at("own", "start").command("stats delta HP 200")
        chat.at("own").say("Fight.", assistant("The frontend's own."))
    assert (chat.stat("HP"), chat.texts()) == (49, ["Fight.", "Ouch."])


def test_a_write_to_the_pending_turn_is_refused(author, in_flight):
    chat = hero(author)
    with in_flight(chat, damage(1), headers={"StoryState-Turn": "t1"}):
        for path, body in {"/commands": {"script": "stats set HP 7"}, "/messages": {"messages": [user("Hm.")]}}.items():
            assert "still being written" in problem(chat.post(path, body | {"turn": "t1"}), 409)
        assert "49" in chat.at("t1").preload()["context"]
    assert (chat.stat("HP"), chat.texts()) == (49, ["Fight.", "Ouch."])


def test_a_reply_becomes_the_head_though_the_head_was_moved_meanwhile(author, play, in_flight):
    chat = hero(author)
    play(chat, damage(20))
    with in_flight(chat, damage(1), history=["Fight.", assistant("First."), "Run."]) as answer:
        chat.move_head("start")
    assert (chat.head(), chat.stat("HP")) == (answer.result().turn, 29)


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
    ok(operator.patch(f"/tenants/{author.tenant}", {"limits": {"store_items": 3}}))
    chat = author.chat({"id": MEMORY, "scope": scope}, RANDOM, user="tam")
    rolls = [tool_call("roll_dice", query="d6") for _ in range(2)]
    with in_flight(chat, *rolls, *(tool_call("set_memory", key=key, value="reply") for key in "cd")):
        chat.command("memory set a hand\nmemory set b hand\nroll d6\nroll d6")
    assert (list(chat.memories()), conflicts(chat)) == (["a", "b", "c"], [(MEMORY, {"items": ["d"]})])
    assert chat.read(RANDOM)["count"] == 3


def test_a_reply_to_a_known_turn_merges_too(author, provider, in_flight):
    chat, turn = hero(author), {"StoryState-Turn": "t1"}
    provider.script(*hit(5, "First."))
    ask(chat, "Fight.", headers=turn)
    with in_flight(chat, damage(1), history=["Fight.", assistant("First."), "Again."], headers=turn):
        chat.command("stats delta HP 100")
    assert (chat.head(), chat.stat("HP"), len(chat.texts())) == ("t1", 144, 4)


def test_a_message_that_the_frontend_records_meanwhile_is_there_once(author, in_flight):
    chat = hero(author)
    with in_flight(chat, damage(1)):
        chat.say("Fight.")
    assert chat.texts() == ["Fight.", "Ouch."]


def test_two_swipes_at_once_each_have_their_own_writes(author, provider, in_flight):
    chat = hero(author)
    with in_flight(chat, damage(1)) as slow:
        provider.script(*hit(20, "Quick."))
        quick = ask(chat, "Fight.")
    assert (chat.at(quick.turn).stat("HP"), chat.at(slow.result().turn).stat("HP")) == (30, 49)


def test_a_users_store_changes_with_the_reply_and_adds_to_what_other_chats_did(author, provider, in_flight):
    chat = author.chat(USERS_STATS, files=FULL_HEALTH, user="tam")
    other = author.conversation(chat.character, user="tam")
    with in_flight(chat, damage(1), damage(2)):
        assert "is now 47" in provider.requests[-1]["messages"][-1]["content"]
        assert other.stat("HP") == 50
        other.command("stats delta HP 100")
    assert (chat.stat("HP"), other.stat("HP")) == (147, 147)


def test_a_failed_reply_leaves_a_users_store_as_it_was(author, in_flight):
    chat = satchel(author, "user")
    with in_flight(chat, tool_call("put", rope=1), end=Refuse(400)) as answer:
        pass
    assert isinstance(answer.exception(), openai.BadRequestError)
    chat.preload()
    assert chat.store("my.satchel") == {"loads": 1}


@pytest.mark.long
def test_a_reply_that_is_retried_after_a_kill_spends_a_users_gold_once(tmp_path):
    with Deployment(tmp_path) as deployment, ScriptedProvider() as provider:
        operator = Operator(deployment.url)
        author = operator.tenant()
        provider.attach(operator, author).script(calling(damage(5)), After(Event(), "Never."), *hit(5, "Ouch."))
        chat, key = author.chat(USERS_STATS, files=FULL_HEALTH, user="tam"), {"Idempotency-Key": "k"}
        body = {"messages": [user("Fight.")]}
        with raw_request(chat, body, key):
            wait_until(lambda: len(provider.requests) == 2)
            deployment.apis[0].kill()
        deployment.apis[0].start()
        deployment.wait_until_ready()
        assert chat.stat("HP") == 50
        ok(chat.post("/chat/completions", content=json.dumps(body), headers=key))
        assert (chat.stat("HP"), chat.texts()) == (45, ["Fight.", "Ouch."])


@pytest.mark.parametrize("is_swipe", [False, True])
def test_a_write_that_is_journalled_in_parts_is_merged_whole(author, in_flight, play, is_swipe):
    chat, memories = author.chat(MEMORY), {f"fact {number}": "true" for number in range(2500)}
    if is_swipe:
        play(chat)
    with in_flight(chat, tool_call("set_memory", key="mood", value="grim")):
        chat.set_store(MEMORY, {"memories": memories})
    assert chat.memories() == memories | {"mood": "grim"}
