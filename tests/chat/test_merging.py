"""Writes that are acknowledged while a reply is being written, and the reply's own."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import openai
import pytest

from tests.chat.frontend import ask, assistant, hero, hit, raw_request, user
from tests.harness.clients import MEMORY, RANDOM, STATS, Operator, ok, tool_call
from tests.harness.processes import Deployment, wait_until
from tests.harness.provider import After, Refuse, ScriptedProvider, calling

TIME, QUESTS, LOCATION = "studio.event-tracker", "studio.quest-log", "studio.location"
USERS_STATS = {"id": STATS, "scope": "user"}
FULL_HEALTH = {f"{STATS}.agent.json": {"stats": {"HP": {"value": 50}}}}
SATCHEL = """/**
 * @agent my.satchel
 * @tool put
 * @tool-params {"type": "object"}
 * @tool write
 * @tool-params {"type": "object"}
 * @tool read
 * @tool-params {"type": "object"}
 */
export function onLoad(store) { store.loads = (store.loads ?? 0) + 1; }
export async function onToolCall(name, args, store, studio) {
  if (name === "put") Object.assign(store, args);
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
