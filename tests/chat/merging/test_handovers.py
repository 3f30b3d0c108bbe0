"""Writes while a reply waits for the client's own tools."""

import openai
import pytest

from tests.chat.frontend import ask, hero
from tests.chat.merging.writes import FULL_HEALTH, LOOK, USERS_STATS, damage
from tests.harness.provider import Refuse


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
