"""Requests in the shapes that SillyTavern sends: trimmed, flattened, edited, and not meant for the story."""

import pytest

from tests.chat.frontend import ask, assistant, hero, hit, user
from tests.harness.clients import ok, problem

GREETING = "*Mara looks up from the ledger.* Shut the door, you are letting the rain in."
TROLL, CLUB = "A troll blocks the bridge and wants a toll.", "It swings its club at your head."
STORY = [assistant(GREETING), user("I walk on."), assistant(TROLL), user("I refuse."), assistant(CLUB)]
CARD = [{"role": "system", "content": text} for text in ("Write Mara's next reply.", "[Start a new Chat]")]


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


DOORS = "Pick a door:\nLeft\nRight"


@pytest.mark.parametrize(("asked", "answered"), [(DOORS, "Left"), ("Left", DOORS), (f"Say this:\n{TROLL}", TROLL)])
@pytest.mark.parametrize("shape", ["first", "trimmed", "flattened"])
def test_a_message_does_not_quote_the_reply_that_it_got(chat, play, asked, answered, shape):
    if shape != "first":
        play(STORY[:2], 0, CLUB)
    message = flattened([*STORY[:2], assistant(CLUB), user(asked)]) if shape == "flattened" else asked
    for _ in range(3):
        play([message], 5, answered)
        assert (chat.stat("HP"), chat.texts()[-2:]) == (45, [asked, answered])


@pytest.mark.parametrize("message", ["Left", DOORS])
@pytest.mark.parametrize("is_flattened", [False, True])
def test_the_users_words_are_not_taken_for_a_short_reply(chat, play, message, is_flattened):
    history = [*STORY[:2], assistant("Left"), user("Go on."), assistant(CLUB), user(message)]
    play(history[:2], 1, "Left")
    play(history[:4], 2, CLUB)
    play([flattened(history) if is_flattened else message], 4, "Gone.")
    assert (chat.stat("HP"), chat.texts()) == (43, texts([*history, "Gone."]))


def lines(template, separator="\n", cue="", role=user):
    def flatten(history):
        names = {"user": "Tam", "assistant": "Mara"}
        said = (template.format(name=names[each["role"]], **each) for each in history)
        return [role(separator.join(said) + cue)]

    return flatten


FLATTENINGS = {
    "cue": lines("{name}: {content}", cue="\nMara:"),
    "bold": lines("**{name}:** {content}", cue="\n**Mara:**"),
    "brackets": lines("[{name}] {content}", cue="\n[Mara]"),
    "headings": lines("### {name}\n{content}", "\n\n", "\n\n### Mara\n"),
    "tags": lines("<{role}>{content}</{role}>"),
    "chatml": lines("<|im_start|>{role}\n{content}<|im_end|>", cue="\n<|im_start|>assistant\n"),
    "bare": lines("{content}", "\n\n"),
    "respaced": lambda history: [flattened(history).replace("\n\n", "\r\n")],
    "prefill": lambda history: [flattened(history), assistant("Mara:")],
    "as the assistant": lines("{name}: {content}", role=assistant),
    "last apart": lambda history: [flattened(history[:-1]), history[-1]],
    "last apart, as the assistant": lambda history: [assistant(flattened(history[:-1])), history[-1]],
}


@pytest.mark.parametrize("flatten", FLATTENINGS.values(), ids=FLATTENINGS)
def test_a_chat_is_followed_however_it_is_flattened(chat, play, flatten):
    history = [user("I walk on."), assistant("No.")]
    play(history[:1], 1, "No.")
    for hp, text in ((47, f"{TROLL}\n\n{CLUB}"), (45, "Yes."), (43, "Yes.")):
        history.append(user("Why?"))
        for _ in range(2):
            play(flatten(history), 2, text)
            assert (chat.stat("HP"), chat.texts()) == (hp, texts([*history, text]))
        history.append(assistant(text))


EXAMPLES = [user("Who are you?"), assistant("I keep the inn.")]
PINNED = {
    "examples": lambda history: [*EXAMPLES, *history],
    "examples as the user": lambda history: [user("Tam: Who are you?\nMara: I keep the inn."), *history],
    "assistant's note": lambda history: [*history[:-1], assistant("Keep it grim."), history[-1]],
    "user's note": lambda history: [*history[:-1], user("Keep it grim."), history[-1]],
}


@pytest.mark.parametrize("pin", PINNED.values(), ids=PINNED)
@pytest.mark.parametrize("whole", [1, 2])
def test_a_chat_that_is_trimmed_to_what_is_pinned_goes_on(chat, play, pin, whole):
    for number in range(whole):
        play(pin(STORY[: 2 * number + 2]), 1, texts(STORY)[2 * number + 2])
    for hp, words in ((48, "I duck."), (46, "I run.")):
        for _ in range(2):
            play(pin([user(words)]), 2, f"{words} So be it.")
            assert chat.stat("HP") == hp - whole
    assert chat.texts()[-4:] == ["I duck.", "I duck. So be it.", "I run.", "I run. So be it."]
    assert play(pin([STORY[0], user("I stay.")]), 1, "Welcome.").parent == "start"


def test_the_character_says_where_a_lone_message_after_examples_begins(author, play):
    chat = hero(author, options={"noReply": "head"})
    for hp, words in ((49, "I walk on."), (48, "I refuse.")):
        for _ in range(2):
            play([*EXAMPLES, words], 1, f"{words} So be it.", on=chat)
            assert chat.stat("HP") == hp


IMAGE = user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}])


@pytest.mark.parametrize("history", [[], [IMAGE]], ids=["system only", "image"])
def test_a_chat_that_is_trimmed_to_no_words_goes_on_and_can_be_swiped(chat, play, last, history):
    for text in ("You duck.", "You fall."):
        assert (play(history, 4, text).parent, chat.stat("HP")) == (last.turn, 43)
        assert chat.texts() == texts([*STORY, text])


def test_an_opening_that_was_asked_for_without_words_can_be_swiped(chat, play):
    for _ in range(2):
        assert play([], 1, GREETING).parent == "start"
        play(STORY[:2], 2, TROLL)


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
