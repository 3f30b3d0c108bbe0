"""Requests in the shapes that SillyTavern sends: trimmed, flattened, edited, and not meant for the story."""

import pytest

from tests.chat.frontend import ask, assistant, hero, hit, user
from tests.harness.clients import ok, problem

GREETING = "*Mara looks up from the ledger.* Shut the door, you are letting the rain in."
TROLL, CLUB = "A troll blocks the bridge and wants a toll.", "It swings its club at your head."
STORY = [assistant(GREETING), user("I walk on."), assistant(TROLL), user("I refuse."), assistant(CLUB)]
CARD = [{"role": "system", "content": text} for text in ("Write Mara's next reply.", "[Start a new Chat]")]


@pytest.fixture
def chat(author):
    return hero(author)


@pytest.fixture
def play(chat, provider):
    def reply(history, damage, text, on=chat, **options):
        provider.script(*hit(damage, text))
        return ask(on, *CARD, *history, **options)

    return reply


@pytest.fixture
def last(play):
    """The story's last turn, after which HP is 47."""
    play(STORY[:2], 1, TROLL)
    return play(STORY[:4], 2, CLUB)


def texts(history):
    return [each if isinstance(each, str) else each["content"] for each in history]


def flattened(history):
    names = {"user": "Tam", "assistant": "Mara"}
    return "\n\n".join(["Write Mara's next reply.", *(f"{names[each['role']]}: {each['content']}" for each in history)])


def test_a_chat_that_is_trimmed_to_the_users_message_goes_on_and_can_be_swiped(chat, play, last):
    for text in ("You duck.", "You fall."):
        assert (play(["I duck."], 4, text).parent, chat.stat("HP")) == (last.turn, 43)
        assert chat.texts() == texts([*STORY, "I duck.", text])
    play(["I run."], 8, "You get away.")
    assert chat.stat("HP") == 35


@pytest.mark.parametrize(("options", "hp"), [({}, 48), ({"noReply": "start"}, 48), ({"noReply": "head"}, 47)])
def test_without_a_greeting_the_character_says_where_a_lone_message_begins(author, play, options, hp):
    chat = hero(author, options=options)
    play(["I walk on."], 1, TROLL, on=chat)
    play(["I refuse."], 2, CLUB, on=chat)
    assert chat.stat("HP") == hp


def test_a_wrong_option_is_refused_with_the_right_ones(author):
    refusal = problem(author.put("/characters/mara", {"config": {"agents": [], "chat": {"noReply": "end"}}}), 422)
    assert all(word in refusal for word in ("chat.noReply", "start", "head"))


def test_a_chat_that_comes_as_one_message_goes_on_from_the_reply_that_it_quotes(chat, play, last):
    history = [*STORY, user("I duck.")]
    for text in ("You fall in the mud.", "You duck in time."):
        assert (play([flattened(history)], 4, text).parent, chat.stat("HP")) == (last.turn, 43)
    # Back to the first swipe.
    history += [assistant("You fall in the mud."), user("I get up.")]
    play([flattened(history)], 8, "You stand.")
    assert (chat.stat("HP"), chat.texts()) == (35, texts([*history, "You stand."]))


def test_a_chat_that_is_flattened_from_its_first_request_keeps_its_state(chat, play):
    play([flattened(STORY[:2])], 1, TROLL)
    play([flattened(STORY[:4])], 2, CLUB)
    play([flattened([*STORY, user("I duck.")])], 4, "You duck.")
    assert (chat.stat("HP"), chat.texts()[1:]) == (43, texts([*STORY[2:], "I duck.", "You duck."]))


@pytest.mark.parametrize("place", range(4))
def test_an_edit_of_an_older_message_is_found_on_its_own_branch(chat, play, last, place):
    edited = [*STORY]
    edited[place] = STORY[place] | {"content": f"{STORY[place]['content']} Oysters!"}
    assert play([*edited, "I duck."], 4, "You duck.").parent == last.turn
    assert (chat.texts(), ok(chat.get("/search", q="oysters"))["total"]) == (
        texts([*edited, "I duck.", "You duck."]),
        1,
    )
    chat.move_head(last.turn)
    assert (chat.texts(), ok(chat.get("/search", q="oysters"))["total"]) == (texts(STORY), 0)


@pytest.mark.parametrize("role", [user, assistant])
@pytest.mark.parametrize("depth", range(5))
@pytest.mark.parametrize("stays", [True, False], ids=["moved", "lost"])
def test_a_note_leaves_the_recorded_chat(chat, play, last, role, depth, stays):
    history = [*STORY]
    for number in range(3):
        history.append(user(f"I take step {number}."))
        sent = [*history]
        if stays or not number:
            sent.insert(len(sent) - depth, role("Keep it grim."))
        history.append(assistant(play(sent, 1, f"Wound number {number} bleeds.").text))
    assert (chat.stat("HP"), chat.texts()) == (44, texts(history))


@pytest.mark.parametrize("kind", ["quiet", "impersonate"])
@pytest.mark.parametrize("history", [STORY, ["Give this chat a title."]], ids=["history", "raw"])
def test_a_request_outside_the_story_sees_the_state_and_leaves_no_trace(chat, provider, last, kind, history):
    provider.script("The Bridge.")
    assert ask(chat, *history, headers={"StoryState-Kind": kind}).text == "The Bridge."
    assert "tools" not in provider.requests[-1]
    assert any("HP: 47" in message["content"] for message in provider.requests[-1]["messages"])
    assert (chat.head(), chat.texts()) == (last.turn, texts(STORY))


@pytest.mark.parametrize("kind", ["normal", "swipe", "", "{{lastGenerationType}}"])
def test_any_other_kind_is_a_reply(chat, play, kind):
    play(["Fight."], 5, "Ouch.", headers={"StoryState-Kind": kind})
    assert chat.stat("HP") == 45
