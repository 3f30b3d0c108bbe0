"""Histories as roleplay frontends build them: with examples, greetings and injected notes, and cut to fit."""

import random

import pytest

from tests.chat.frontend import assistant, user

GREETING = assistant("Welcome to the inn.")
NOTE = "[Keep the story slow.]"


def system(text):
    return {"role": "system", "content": text}


def injected(message, depth):
    def inject(history):
        place = max(0, len(history) - depth)
        return [*history[:place], message, *history[place:]]

    return inject


def merged_into_the_last(history):
    return [*history[:-1], user(f"{history[-1]['content']}\n\n{NOTE}")]


PRESETS = {
    "user note last": injected(user(NOTE), 0),
    "user note before the reply": injected(user(NOTE), 2),
    "assistant note after the reply": injected(assistant(NOTE), 1),
    "acknowledgement": lambda history: [*history, assistant("Understood."), user(NOTE)],
    "user note and prefill": lambda history: [*history, user(NOTE), assistant("Narrator:")],
    "all three": lambda history: [*history, assistant("Understood."), user(NOTE), assistant("Narrator:")],
    "note merged into the user's message": merged_into_the_last,
}


def story(chat):
    return [text.removesuffix(f"\n\n{NOTE}") for text in chat.texts() if text not in (NOTE, "Understood.")]


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_injected_notes_disturb_neither_state_nor_messages(chat, play, preset):
    history = [GREETING, user("Go on.")]
    play(preset(history), 1, "A troll blocks the bridge and wants a toll.")
    history += [assistant("A troll blocks the bridge and wants a toll."), user("Go on.")]
    play(preset(history), 2, "It swings its club at your head, and")
    play(preset(history), 20, "The river rises.")
    assert chat.stat("HP") == 29
    # Back to the first swipe, which the frontend has trimmed. The reply to that is swiped too.
    history += [assistant("It swings its club at your head"), user("Go on.")]
    for _ in range(2):
        play(preset(history), 4, "You duck.")
        assert chat.stat("HP") == 43
    history += [assistant("You duck."), user("Run.")]
    play(preset(history), 8, "You get away.")
    assert (chat.stat("HP"), story(chat)) == (35, [*(message["content"] for message in history), "You get away."])
    assert chat.texts().count(NOTE) <= 1
    # All is deleted but the first message, which is reworded.
    assert (play(preset([GREETING, user("Hello.")]), 1, "Hm.").parent, chat.stat("HP")) == ("start", 49)


@pytest.mark.parametrize("name", ["user note last", "acknowledgement"])
def test_identical_lines_are_told_apart_under_a_note(chat, play, name):
    history = [GREETING, user("Wait.")]
    for hp in (49, 48, 47):
        for _ in range(2):
            play(PRESETS[name](history), 1, "Time passes.")
            assert chat.stat("HP") == hp
        history += [assistant("Time passes."), user("Wait.")]


@pytest.mark.parametrize("opening", [[user("[Start a new chat]")], [user("Who are you?"), assistant("Mara.")]])
def test_another_greeting_begins_at_the_start_whatever_comes_before_it(chat, play, opening):
    play([*opening, GREETING, "Hello."], 5, "Ouch.")
    answer = play([*opening, assistant("Rain beats on the roof."), "Hello."], 1, "Ow.")
    assert (answer.parent, chat.stat("HP")) == ("start", 49)


def test_an_impersonation_is_left_behind(chat, play):
    history = [GREETING, user("Fight."), assistant("Ouch.")]
    first = play(history[:-1], 5, "Ouch.")
    play([*history, system("[Write the user's next message.]")], 20, "I run.")
    assert play([*history, "I run."], 1, "You get away.").parent == first.turn
    assert (chat.stat("HP"), chat.texts()[1:]) == (44, ["Fight.", "Ouch.", "I run.", "You get away."])


def test_an_edited_reply_is_recorded_beside_a_prefill(chat, play):
    play(["Fight.", assistant("Narrator:")], 5, "The troll swings its club.")
    play(["Fight.", assistant("Narrator: The troll swings its club."), "Run.", assistant("Narrator:")], 1, "You flee.")
    assert chat.texts() == ["Fight.", "Narrator: The troll swings its club.", "Run.", "You flee."]


def test_an_unrecorded_reply_to_a_repeated_line_does_not_rewind_the_story(chat, play):
    history = [GREETING]
    for text in ("The troll wakes up.", "A bell rings.", "Night falls."):
        last = play([*history, "Go on."], 1, text)
        history += [user("Go on."), assistant(text)]
    # What a frontend keeps of a stream that failed.
    answer = play([*history, "Go on.", assistant("The troll is"), "Go on."], 1, "Gone.")
    assert (answer.parent, chat.stat("HP")) == (last.turn, 46)


def test_long_replies_are_not_alike_just_for_their_language(chat, play):
    chance = random.Random(6)
    syllables = [first + second for first in "bdklmnrst" for second in "aeiou"]
    words = ["".join(chance.choices(syllables, k=chance.randint(1, 3))) for _ in range(2000)]
    first, second = (" ".join(chance.choices(words, k=1200)) for _ in range(2))
    play([GREETING, "Hello."], 5, first)
    assert play([assistant(second), "Hello."], 1, "Hm.").source == "start"


def test_an_edited_reply_off_the_heads_branch_is_found_though_its_prompt_has_changed(chat, play):
    first = play(merged_into_the_last([GREETING, user("Fight.")]), 5, "The troll swings its club, and")
    play(merged_into_the_last([GREETING, user("Sing.")]), 20, "The inn falls silent.")
    history = [GREETING, user("Fight."), assistant("The troll swings its club"), user("Duck.")]
    assert (play(merged_into_the_last(history), 1, "It misses.").parent, chat.stat("HP")) == (first.turn, 44)
