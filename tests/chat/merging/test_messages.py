"""Messages that are posted, edited or deleted while a reply is being written."""

import pytest

from tests.chat.frontend import assistant, hero, user
from tests.chat.merging.writes import damage
from tests.harness.clients import ok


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


def test_a_message_that_the_frontend_records_meanwhile_is_there_once(author, in_flight):
    chat = hero(author)
    with in_flight(chat, damage(1)):
        chat.say("Fight.")
    assert chat.texts() == ["Fight.", "Ouch."]
