"""No request here names a turn, unless the test is about naming one."""

import random
from urllib.parse import quote

import openai
import pytest

from tests.chat.frontend import ask, assistant, client_tool, hero, hit, user
from tests.harness.clients import ok, tool_call
from tests.harness.provider import calling


@pytest.mark.parametrize("earlier", [[], [assistant("Welcome.")], [user("Old."), assistant("From elsewhere.")]])
def test_resending_a_request_is_a_swipe(chat, play, earlier):
    turns = set()
    for _ in range(4):
        answer = play([*earlier, "Fight."], 5, "Ouch.", stream=bool(turns))
        turns.add(answer.turn)
        assert (answer.parent, chat.stat("HP")) == ("start", 45)
        assert chat.texts() == [*(message["content"] for message in earlier), "Fight.", "Ouch."]
    assert len(turns) == 4


def test_continuing_from_an_earlier_swipe_restores_its_state(author, provider):
    chat = hero(author, hp=100)
    provider.script(*hit(10, "A dagger."), *hit(30, "A sword."), "You leave.", "Nothing, then.")
    first = ask(chat, "Buy.")
    assert chat.stat("HP") == 90
    ask(chat, "Buy.")
    assert chat.stat("HP") == 70
    answer = ask(chat, "Buy.", assistant("A dagger."), "Leave.")
    assert (answer.parent, answer.source, chat.stat("HP")) == (first.turn, "match", 90)
    assert chat.texts() == ["Buy.", "A dagger.", "Leave.", "You leave."]
    # The user deletes the reply, and writes on.
    assert (ask(chat, "Buy.", "No, wait.").source, chat.stat("HP")) == ("start", 100)


@pytest.mark.parametrize("own_turn", [False, True])
def test_a_manual_edit_between_replies_is_kept(chat, play, own_turn):
    play(["Fight."], 5, "Ouch.")
    (chat.at("edit") if own_turn else chat).command("stats set HP 30")
    for _ in range(3):
        play(["Fight.", assistant("Ouch."), "Again."], 5, "Ow.")
        assert chat.stat("HP") == 25


def test_a_fork_infers_from_its_own_turns(chat, play, provider):
    first = play(["Fight."], 5, "Ouch.")
    second = play(["Fight.", assistant("Ouch."), "Again."], 5, "Ow.")
    play(["Fight.", assistant("Ouch."), "Again.", assistant("Ow."), "More."], 5, "Argh.")
    fork = chat.fork(turn=second.turn)
    provider.script(*hit(1, "A scratch."))
    assert ask(fork, "Fight.", assistant("Ouch."), "Again.").parent == first.turn
    assert (fork.stat("HP"), chat.stat("HP")) == (44, 35)


def test_a_truncated_history_is_followed_and_recorded_once(chat, play):
    history = []
    for number in range(6):
        history += [user(f"Blow {number}."), assistant(f"Wound {number}.")]
        sent = history[:-1][-(2 + number % 3) :]
        for _ in range(2):
            play([{"role": "system", "content": f"Note {number}"}, *sent], 1, f"Wound {number}.")
    assert (chat.stat("HP"), chat.texts()) == (44, [message["content"] for message in history])
    assert ok(chat.get("/search", q="Blow"))["total"] == 6


def test_state_and_messages_follow_a_client_that_wanders_through_its_tree(author, provider):
    chance, chat = random.Random(6), hero(author, hp=1000)
    # Every history that the client has had, with the HP that belongs to it.
    branches = [([], 1000)]
    for step in range(40):
        history, hp = chance.choice(branches) if chance.random() < 0.4 else branches[-1]
        if history and chance.random() < 0.3:
            history = [*history[:-1], assistant(history[-1]["content"] + " Or so it seems.")]
        history = [*history, user(chance.choice(["Go on.", "I wait.", f"I try door {step}."]))]
        damage, text = chance.randint(1, 9), " ".join(f"{chance.random():.6f}" for _ in range(8))
        provider.script(*hit(damage, text))
        ask(chat, *history[-chance.choice([3, 4, 7, 100]) :])
        branches.append(([*history, assistant(text)], hp - damage))
        assert (chat.stat("HP"), chat.texts()) == (hp - damage, [message["content"] for message in branches[-1][0]])


def test_the_longest_tail_wins_over_the_heads_branch(chat, play):
    play(["Go."], 1, "Left.")
    wanted = play(["Go.", assistant("Left."), "On."], 1, "A door.")
    play(["Go."], 10, "Right.")
    play(["Go.", assistant("Right."), "On."], 10, "A door.")
    assert play([assistant("Left."), "On.", assistant("A door."), "Open."], 1, "Dust.").parent == wanted.turn


def test_a_tie_goes_to_the_heads_branch(chat, play):
    swipes = [play(["Fight."], damage, "Ouch.") for damage in (1, 2, 3)]
    chat.move_head(swipes[1].turn)
    for _ in range(2):
        assert play(["Fight.", assistant("Ouch."), "Again."], 10, "Ow.").parent == swipes[1].turn


def test_a_story_that_repeats_itself_is_told_apart_by_its_length(chat, provider):
    exchange = [user("Wait."), assistant("Time passes.")]
    for number in range(40):
        chat.at(f"t{number}").say(*exchange)
    provider.fallback = lambda _: "Time passes."
    for exchanges in (40, 39, 20, 2):
        assert ask(chat, *exchange * exchanges, "Wait.").parent == f"t{exchanges - 1}"
        assert len(chat.texts()) == 2 * exchanges + 2


@pytest.mark.parametrize("earlier", [["Buy."], []], ids=["whole", "truncated"])
def test_an_edited_reply_is_its_closest_sibling(chat, play, earlier):
    dagger = play(["Buy."], 10, "You buy a rusty dagger for ten coins.")
    play(["Buy."], 30, "You buy a fine sword for thirty coins.")
    history = [*earlier, assistant("You buy a shiny dagger for ten coins!"), "Leave."]
    answer = play(history, 1, "Goodbye.")
    assert (answer.parent, answer.source, chat.stat("HP")) == (dagger.turn, "edited", 39)
    assert (play(history, 2, "Farewell.").parent, chat.stat("HP")) == (dagger.turn, 38)
    assert chat.texts() == ["Buy.", "You buy a shiny dagger for ten coins!", "Leave.", "Farewell."]
    ok(chat.delete(f"/turns/{answer.turn}"))
    assert chat.at(dagger.turn).texts() == ["Buy.", "You buy a rusty dagger for ten coins."]


def test_a_reply_that_was_rewritten_whole_is_known_by_its_place(chat, play):
    first = play(["Buy."], 10, "You buy a rusty dagger.")
    play(["Buy.", assistant("You buy a rusty dagger."), "Fight."], 5, "Ouch.")
    answer = play(["Buy.", assistant("Ten coins change hands."), "Leave."], 1, "Goodbye.")
    assert (answer.parent, answer.source, chat.stat("HP")) == (first.turn, "edited", 39)


def test_a_history_that_matches_nothing_goes_on_from_the_head(chat, play):
    first = play(["Fight."], 5, "Ouch.")
    history = ["Fight.", assistant("Ouch."), "Sing.", assistant("La, la."), "Dance."]
    answer = play(history, 1, "A jig.")
    assert (answer.parent, answer.source) == (first.turn, "head")
    assert (play(history, 2, "A reel.").parent, chat.stat("HP")) == (first.turn, 43)
    assert chat.texts() == ["Fight.", "Ouch.", "Sing.", "La, la.", "Dance.", "A reel."]


def test_a_continued_reply_keeps_the_state_of_both_parts(chat, play):
    play(["Fight."], 5, "The troll swings")
    rest = play(["Fight.", assistant("The troll swings"), {"role": "system", "content": "Continue."}], 5, " and hits.")
    answer = play(["Fight.", assistant("The troll swings and hits."), "Run."], 1, "You flee.")
    assert (answer.parent, chat.stat("HP")) == (rest.turn, 39)
    assert chat.texts() == ["Fight.", "The troll swings and hits.", "Run.", "You flee."]


def test_a_prefill_is_not_taken_for_a_reply(chat, play):
    play(["Fight."], 5, "Ouch.")
    for _ in range(2):
        play(["Fight.", assistant("Ouch."), "Again.", assistant("Narrator:")], 5, "The club comes down.")
    assert (chat.stat("HP"), chat.texts()) == (40, ["Fight.", "Ouch.", "Again.", "The club comes down."])


def test_an_empty_reply_is_swiped_like_any_other(chat, play, provider):
    first = play(["Fight."], 5, "Ouch.")
    for _ in range(2):
        provider.script("")
        assert ask(chat, "Fight.", assistant("Ouch."), "Again.").parent == first.turn
    assert (chat.stat("HP"), chat.texts()) == (45, ["Fight.", "Ouch.", "Again."])


def test_messages_recorded_ahead_of_the_request_are_not_recorded_again(chat, play):
    play(["Fight."], 5, "Ouch.")
    chat.at("asked").say("Again.")
    parts = {"role": "user", "content": [{"type": "text", "text": "Again."}, {"type": "image_url", "image_url": {}}]}
    for headers in ({"StoryState-Parent": "asked"}, None):
        assert play(["Fight.", assistant("Ouch."), parts], 5, "Ow.", headers=headers).parent == "asked"
        assert chat.texts() == ["Fight.", "Ouch.", "Again.", "Ow."]


def test_a_discarded_turn_is_not_inferred(chat, play):
    first = play(["Fight."], 5, "Ouch.")
    second = play(["Fight.", assistant("Ouch."), "Again."], 5, "Ow.")
    ok(chat.delete(f"/turns/{second.turn}"))
    assert play(["Fight.", assistant("Ouch."), "Again.", assistant("Ow."), "More."], 1, "Argh.").parent == first.turn


def test_headers_win_over_the_history(chat, play):
    name = "竜 1"
    play(["Fight."], 5, "Ouch.", headers={"StoryState-Turn": quote(name)})
    answer = play(["Fight."], 5, "Ow.", headers={"StoryState-Turn": "t2", "StoryState-Parent": quote(name)})
    assert (answer.turn, answer.parent, answer.source) == ("t2", quote(name), "header")
    assert (chat.head(), chat.stat("HP"), chat.texts()) == ("t2", 40, ["Fight.", "Ouch.", "Fight.", "Ow."])
    with pytest.raises(openai.ConflictError, match="began from"):
        ask(chat, "Fight.", headers={"StoryState-Turn": "t2", "StoryState-Parent": "start"})
    with pytest.raises(openai.NotFoundError, match="'t9' is not a turn"):
        ask(chat, "Fight.", headers={"StoryState-Parent": "t9"})
    for wrong in ("a%2Fb", "%ff"):
        with pytest.raises(openai.UnprocessableEntityError):
            ask(chat, "Fight.", headers={"StoryState-Turn": wrong})


def test_a_known_turn_is_written_on_and_survives_a_failure(chat, provider):
    options = {"headers": {"StoryState-Turn": "t1"}, "tools": [client_tool("look")]}
    look = tool_call("look")
    history = ["Fight.", assistant(None) | {"tool_calls": [look]}, {"role": "tool", "tool_call_id": look["id"]}]
    history[-1]["content"] = "A troll."
    provider.script(calling(*hit(5, "")[0].calls, look), hit(7, "")[0])
    ask(chat, "Fight.", **options)
    with pytest.raises(openai.BadRequestError, match="script has run out"):
        ask(chat, *history, **options)
    assert chat.stat("HP") == 45
    provider.script(*hit(1, "Ouch."))
    assert ask(chat, *history, **options).turn == "t1"
    assert (chat.stat("HP"), chat.texts()) == (44, ["Fight.", "Ouch."])
    ok(chat.delete("/turns/t1"))
    assert (chat.stat("HP"), [turn["id"] for turn in chat.all("/turns", "turns")]) == (50, ["start"])
