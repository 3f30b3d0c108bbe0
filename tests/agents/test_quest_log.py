import pytest

from tests.harness.clients import problem

QUESTS = "studio.quest-log"


@pytest.fixture
def chat(author):
    chat = author.chat(QUESTS)
    chat.call("add_quest", title="Find the Bell", description="It sank off the quay.")
    return chat


def test_ended_quests_move_to_the_history(chat):
    chat.call("add_quest", title="赤い竜", description="")
    chat.call("add_quest", title="Pay Odile", description="Five gold.")
    chat.call("fail_quest", id="赤い竜")
    chat.call("complete_quest", id="find_the_bell")
    history = chat.store(QUESTS)["history"]
    assert [(name, quest["status"]) for name, quest in history.items()] == [
        ("赤い竜", "failed"),
        ("find_the_bell", "completed"),
    ]
    assert chat.preload()["context"] == (
        "## Quests\n- [failed] 赤い竜\n- [completed] Find the Bell\n- [active] Pay Odile (pay_odile): Five gold."
    )
    assert chat.read(QUESTS)["view"] == {"active": 1, "completed": 1, "failed": 1}
    assert chat.command("quests").splitlines()[:2] == [
        "- [active] Pay Odile (pay_odile): Five gold.",
        "- [completed] Find the Bell",
    ]


def test_only_recent_endings_are_in_the_context_and_they_give_way_to_active_quests(chat):
    for number in range(7):
        chat.call("add_quest", title=f"Errand {number}", description="")
        chat.call("complete_quest", id=f"errand_{number}")
    assert chat.preload()["context"].count("[completed]") == 5
    assert chat.read(QUESTS)["count"] == 8
    tight = chat.preload(budget=160)["context"]
    assert "Find the Bell" in tight
    assert "Errand 2" not in tight


@pytest.mark.parametrize("given", ["Find the Bell", "FIND_THE_BELL", " find-the-bell "])
def test_a_title_or_the_wrong_case_is_understood(chat, given):
    assert chat.call("complete_quest", id=given) == "Quest completed: Find the Bell (find_the_bell)."


def test_an_unknown_or_ambiguous_quest_gets_the_valid_ids(chat):
    assert "Use one of: find_the_bell." in chat.refusal("fail_quest", id="bell")
    chat.set_store(QUESTS, {"active": {"north": {"title": "Patrol"}, "south": {"title": "Patrol"}}})
    assert "could mean north, south" in chat.refusal("fail_quest", id="patrol")


def test_a_quest_is_not_added_or_ended_twice_but_can_be_taken_on_again(chat):
    assert "active already" in chat.refusal("add_quest", title="find the bell", description="")
    chat.call("fail_quest", id="find_the_bell")
    assert "ended already, as failed" in chat.refusal("complete_quest", id="find_the_bell")
    assert "find_the_bell_2" in chat.call("add_quest", title="Find the Bell", description="Again.")
    chat.call("complete_quest", id="Find the Bell")
    assert [quest["status"] for quest in chat.store(QUESTS)["history"].values()] == ["failed", "completed"]


def test_a_quest_cannot_be_both_active_and_ended(chat):
    store = {"active": {"a": {"title": "A"}}, "history": {"a": {"title": "A", "status": "failed"}}}
    assert "in both" in problem(chat.put(f"/stores/{QUESTS}", {"store": store}), 422)
