"""Writes that name a turn, and moves of the head, while a reply is being written."""

import pytest

from tests.chat.frontend import ask, assistant, hero, hit, user
from tests.chat.merging.writes import damage
from tests.harness.clients import problem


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


def test_a_reply_to_a_known_turn_merges_too(author, provider, in_flight):
    chat, turn = hero(author), {"StoryState-Turn": "t1"}
    provider.script(*hit(5, "First."))
    ask(chat, "Fight.", headers=turn)
    with in_flight(chat, damage(1), history=["Fight.", assistant("First."), "Again."], headers=turn):
        chat.command("stats delta HP 100")
    assert (chat.head(), chat.stat("HP"), len(chat.texts())) == ("t1", 144, 4)
