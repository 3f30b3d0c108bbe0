import pytest

from tests.harness.clients import MEMORY, STATS, ok, problem, tool_call


@pytest.fixture
def chat(author):
    chat = author.chat(MEMORY, STATS)
    chat.command("stats set HP 50\nstats set gold 100")
    return chat


def test_each_regeneration_starts_from_the_same_state(chat):
    for attempt in ("a", "b", "c", "d"):
        chat.at(attempt, "start").call("delta_stat", name="HP", delta=-5)
        assert chat.stat("HP") == 45


def test_state_follows_swipes_and_a_deleted_reply(chat):
    chat.at("A", "start").call("delta_stat", name="gold", delta=-10)
    assert chat.stat("gold") == 90
    chat.at("B", "start").call("delta_stat", name="gold", delta=-30)
    assert chat.stat("gold") == 70
    chat.move_head("A")
    assert chat.stat("gold") == 90
    chat.move_head("start")
    assert chat.stat("gold") == 100


def test_a_regenerated_reply_starts_from_a_manual_edit_before_it(chat):
    chat.at("t1").preload()
    chat.command("stats set HP 30")
    chat.at("t2", "t1").call("delta_stat", name="HP", delta=-5)
    assert chat.at("t2-again", "t1").call("delta_stat", name="HP", delta=-1) == "HP is now 29 (was 30)."


def test_a_manual_edit_reaches_only_children_begun_after_it(chat):
    chat.at("early", "start").preload()
    chat.at("start").command("stats set HP 1")
    chat.at("late", "start").preload()
    assert (chat.at("early").stat("HP"), chat.at("late").stat("HP")) == (50, 1)


def test_two_tabs_on_two_branches_do_not_disturb_each_other(chat):
    left, right = chat.at("left", "start"), chat.at("right", "start")
    for _ in range(3):
        left.call("delta_stat", name="gold", delta=-1)
        right.call("delta_stat", name="gold", delta=-10)
    assert "gold: 97" in left.preload()["context"]
    assert "gold: 97" in left.call("get_stats")
    assert left.stat("gold") == 97
    assert (chat.head(), chat.stat("gold")) == ("right", 70)
    left.call("set_memory", key="tab", value="left")
    assert (chat.head(), right.memories()) == ("left", {})


def test_a_new_turn_follows_the_head_and_becomes_it(chat):
    assert chat.at("t1").preload()["turn"] == "t1"
    chat.at("t2").preload()
    turns = chat.all("/turns", "turns", limit=2)
    assert [(turn["id"], turn["parent"]) for turn in turns] == [("start", None), ("t1", "start"), ("t2", "t1")]
    assert chat.preload()["turn"] == "t2"


def test_mistaken_turns_are_refused_and_change_nothing(chat):
    chat.at("t1").preload()
    chat.at("t2").preload()

    def spend(**place):
        return chat.post("/tool-calls", {"tool_calls": [tool_call("delta_stat", name="gold", delta=-1)], **place})

    assert "began from 't1'" in problem(spend(turn="t2", parent="start"), 409)
    assert "'nowhere'" in problem(spend(turn="t3", parent="nowhere"), 404)
    assert "`turn`" in problem(spend(parent="t1"), 422)
    assert "slash" in problem(spend(turn="a/b"), 422)
    assert "'t9'" in problem(chat.get(f"/stores/{STATS}", turn="t9"), 404)
    assert "'t9'" in problem(chat.put("/head", {"turn": "t9"}), 404)
    assert (chat.head(), chat.stat("gold"), len(chat.all("/turns", "turns"))) == ("t2", 100, 3)


def test_moving_the_head_honours_if_match(chat):
    chat.at("t1").preload()
    seen = chat.get("/turns").headers["etag"]
    chat.call("delta_stat", name="gold", delta=1)
    problem(chat.put("/head", {"turn": "start"}, headers={"If-Match": seen}), 412)
    moved = chat.put("/head", {"turn": "start"}, headers={"If-Match": chat.get("/head").headers["etag"]})
    assert moved.headers["etag"] == chat.get().headers["etag"]
    problem(chat.put("/head", {"turn": "t1"}, headers={"If-Match": '"t1"'}), 412)
    ok(chat.put("/head", {"turn": "t1"}, headers={"If-Match": '"start"'}))


def test_only_a_leaf_can_be_discarded_and_its_id_is_then_free(chat):
    chat.at("t1").call("delta_stat", name="gold", delta=-1)
    chat.at("t2").call("delta_stat", name="gold", delta=-10)
    chat.say({"id": "m", "role": "assistant", "content": "first try"})
    assert "'t2' follows" in problem(chat.delete("/turns/t1"), 409)
    problem(chat.delete("/turns/start"), 409)
    assert chat.delete("/turns/t2").status_code == 204
    assert (chat.head(), chat.stat("gold"), chat.texts()) == ("t1", 99, [])
    chat.at("t2", "start").say({"id": "m", "role": "assistant", "content": "second try"})
    assert (chat.stat("gold"), chat.texts()) == (100, ["second try"])


def test_a_fork_lacks_what_came_later_and_leaves_the_original_alone(chat):
    for number in range(1, 9):
        chat.at(f"t{number}").say(f"line {number}")
    chat.call("set_memory", key="key", value="brass")
    fork = chat.fork(turn="t3")
    assert (fork.memories(), fork.head(), fork.texts()) == ({}, "t3", ["line 1", "line 2", "line 3"])
    fork.call("delta_stat", name="gold", delta=-1)
    assert (chat.memories(), chat.stat("gold"), chat.head()) == ({"key": "brass"}, 100, "t8")


def test_a_fork_can_be_rewound_and_outlives_its_source(chat):
    chat.at("t1").call("delta_stat", name="gold", delta=-1)
    (message,) = chat.at("t2").say("hello")
    fork = chat.fork()
    ok(chat.patch(f"/messages/{message}", {"content": "edited"}))
    ok(chat.delete())
    assert fork.texts() == ["hello"]
    fork.move_head("start")
    assert (fork.stat("gold"), fork.texts()) == (100, [])


def test_a_fork_without_messages_carries_the_state_alone(chat):
    chat.at("t1").say("hello")
    chat.call("delta_stat", name="gold", delta=-1)
    fork = chat.fork(messages=False)
    assert (fork.head(), fork.texts(), fork.store(STATS)) == ("start", [], chat.store(STATS))
