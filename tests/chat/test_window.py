import json
from itertools import pairwise

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storystate.contracts.prompts import Priority, PromptPart
from storystate.layout import Sent, lay_out, size_of
from tests.chat.frontend import ask, assistant, client_tool, hero, result_of, user
from tests.harness.clients import MEMORY, ok, tool_call
from tests.harness.provider import MODEL, Refuse, Say, calling
from tests.tracking.passes import ended, findings

WINDOW = 3000
HEADER = {"StoryState-Context-Tokens": str(WINDOW)}
RULES = {"instructions.md": "You are Mara."}
TOO_LONG = f"This model's maximum context length is {WINDOW} tokens."
modes = pytest.mark.parametrize("mode", ["client", "stored"])


def story(count):
    return [(assistant if number % 2 else user)(f"Message {number}. " + "word " * 40) for number in range(count)]


def tokens(request, bytes_per_token=4):
    texts = [each.get("content") or "" for each in request["messages"]]
    return (
        sum(len(text.encode()) + 16 for text in texts) + len(json.dumps(request.get("tools", "")))
    ) // bytes_per_token


def strict(provider, bytes_per_token=4, refusal=TOO_LONG):
    """A model that counts its prompt, and refuses one that leaves the answer no room."""

    def answer(request):
        if (count := tokens(request, bytes_per_token)) + request.get("max_tokens", 1) > WINDOW:
            return Refuse(400, {"error": {"message": refusal, "code": "context_length_exceeded"}})
        return Say("word " * 40, usage={"prompt_tokens": count, "completion_tokens": 40})

    provider.fallback = answer


class Player:
    """Plays on after a long story, in either history mode."""

    def __init__(self, author, mode, *agents, options=None, files=RULES, length=200):
        self.chat = hero(author, *agents, files=files, options={"history": mode} | (options or {}))
        self.history, self.is_stored = story(length), mode == "stored"
        self.chat.say(*self.history)

    def says(self, text, **options):
        answer = ask(self.chat, *([] if self.is_stored else self.history), text, **options)
        self.history += [user(text), assistant(answer.text)]
        return answer


@modes
@pytest.mark.parametrize("source", ["header", "character", "provider", "listing"])
def test_the_oldest_messages_give_way_to_a_known_window(operator, author, provider, mode, source):
    player = Player(author, mode, options={"contextTokens": WINDOW} if source == "character" else None)
    provider.attach(operator, author, **({"context_tokens": WINDOW} if source == "provider" else {}))
    provider.listing = {"context_length": WINDOW if source == "listing" else 10**6}
    strict(provider)
    player.says("Now?", headers=HEADER if source == "header" else None, max_tokens=500)
    (request,) = provider.requests
    opening, *kept, _state, last = request["messages"]
    assert (opening["content"], kept[0]["role"], last["content"]) == ("You are Mara.", "user", "Now?")
    assert len(kept) >= 10
    assert kept == story(200)[-len(kept) :]
    assert len(player.chat.texts()) == 202


@modes
@pytest.mark.parametrize(
    ("bytes_per_token", "refusal"), [(4, TOO_LONG), (2, TOO_LONG), (4, "No.")], ids=["told", "dense", "untold"]
)
def test_a_refused_request_is_fitted_unnoticed_and_teaches_the_next(author, provider, mode, bytes_per_token, refusal):
    player = Player(author, mode)
    strict(provider, bytes_per_token, refusal)
    assert player.says("Now?", stream=True).text.startswith("word")
    asked = len(provider.requests)
    player.says("And now?")
    assert (asked > 1, len(provider.requests), len(player.chat.texts())) == (True, asked + 1, 204)


@modes
def test_the_cut_moves_seldom_and_the_prompt_always_fits(author, provider, mode):
    player = Player(author, mode, options={"contextTokens": WINDOW})
    strict(provider)
    for number in range(30):
        player.says(f"Turn {number}. " + "word " * 20, max_tokens=100)
    firsts = [request["messages"][1]["content"] for request in provider.requests]
    assert len(firsts) == 30
    assert 2 <= sum(before != after for before, after in pairwise(firsts)) <= 5


@modes
def test_wherever_the_cut_falls_the_chat_begins_with_the_user(author, provider, mode):
    strict(provider)
    # Each step takes about half a message from what is kept.
    for window in range(WINDOW - 150, WINDOW + 1, 50):
        Player(author, mode, options={"contextTokens": window}, length=60).says("Now?")
    firsts = [request["messages"][1] for request in provider.requests]
    assert (len({each["content"] for each in firsts}) > 1, {each["role"] for each in firsts}) == (True, {"user"})


def test_without_a_known_window_a_clients_history_goes_whole(author, provider):
    provider.script("Yes.")
    Player(author, "client").says("Now?")
    assert len(provider.requests[0]["messages"]) == 203


@modes
@pytest.mark.parametrize("too_long", ["instructions", "message"])
def test_what_is_never_cut_is_refused_if_it_does_not_fit(author, provider, mode, too_long):
    text = "word " * WINDOW
    player = Player(author, mode, files={"instructions.md": text} if too_long == "instructions" else RULES, length=2)
    with pytest.raises(openai.BadRequestError, match="3,000") as raised:
        player.says(text if too_long == "message" else "Now?", headers=HEADER)
    assert (raised.value.code, provider.requests, len(player.chat.texts())) == ("context_length_exceeded", [], 2)


@modes
def test_a_long_result_takes_room_from_the_chat_and_then_is_cut(author, provider, mode):
    player = Player(author, mode, MEMORY)
    player.chat.call("set_memory", key="saga", value="word " * 3000)
    strict(provider)
    provider.script(calling(tool_call("get_memory", key="saga")))
    player.says("Tell it.", headers=HEADER)
    *_, asked, _call, result = provider.requests[-1]["messages"]
    assert (len(provider.requests), asked["content"]) == (2, "Tell it.")
    assert result["content"].startswith("word word")
    assert result["content"].endswith("to fit the context window)")


def test_an_answer_longer_than_the_window_is_shortened_to_what_is_left(author, provider):
    strict(provider)
    Player(author, "client").says("Now?", headers=HEADER, max_tokens=8000)
    assert [WINDOW // 2 <= request["max_tokens"] < WINDOW for request in provider.requests] == [True]


def test_a_max_tokens_of_any_size_is_left_to_the_provider(author, provider):
    provider.script("Yes.")
    ask(hero(author), "Hi.", max_tokens=10**30)
    assert provider.requests[0]["max_tokens"] == 10**30


def test_a_picture_counts_for_what_it_shows_and_not_for_its_data(author, provider):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 500_000}}
    provider.script("A cat.")
    assert ask(hero(author), user([{"type": "text", "text": "What?"}, picture]), headers=HEADER).text == "A cat."


def test_the_prompt_route_shows_what_went(author, provider):
    book = {"entries": [{"keys": [], "constant": True, "content": "lore " * 1500}]}
    lore = {"id": "char.lore", "implementation": "studio.lorebook", "contextFile": ".lore.json"}
    chat = hero(author, lore, files=RULES | {".lore.json": book})
    shown = ok(chat.post("/prompt", {"model": MODEL, "messages": [*story(100), user("Now?")]}, headers=HEADER))
    gone = [part for part in shown["parts"] if part["left_out"]]
    assert {part["why"] for part in gone} == {"The window has no room for it."}
    assert [part["text"][:10] for part in gone[:2]] == ["lore lore ", "Message 0."]
    assert sum(part["tokens"] for part in shown["parts"] if not part["left_out"]) < shown["context_tokens"] == WINDOW


@pytest.mark.parametrize("refusal", [TOO_LONG, "No."], ids=["told", "untold"])
def test_a_card_that_nearly_fills_the_window_is_played(author, provider, refusal):
    chat = author.chat(files={"instructions.md": "雨の宿。" * 540})
    strict(provider, 3, refusal)
    assert ask(chat, *story(60), "Now?", max_tokens=500).text.startswith("word")


def test_a_request_that_no_cut_can_save_ends_in_the_providers_refusal(author, provider):
    provider.fallback = lambda _: Refuse(400, {"error": {"message": "No.", "code": "context_length_exceeded"}})
    for max_tokens in (100, 100_000):
        with pytest.raises(openai.BadRequestError, match="No"):
            ask(hero(author), *story(60), "Now?", max_tokens=max_tokens)
    assert len(provider.requests) < 20


@pytest.mark.parametrize(
    ("instructions", "max_tokens"),
    [("Ты хозяйка трактира. " * 290, 300), ("word " * 600, 2200)],
    ids=["script", "answer"],
)
def test_a_prompt_that_may_fit_is_left_to_the_provider(author, provider, instructions, max_tokens):
    strict(provider, 6)
    chat = author.chat(files={"instructions.md": instructions})
    assert ask(chat, "Hi.", headers=HEADER, max_tokens=max_tokens).text.startswith("word")


def test_an_option_above_the_real_window_costs_one_refusal(author, provider):
    player = Player(author, "client", options={"contextTokens": 32_000})
    strict(provider)
    for number in range(3):
        player.says(f"Turn {number}.")
    assert len(provider.requests) == 4


def test_state_in_any_script_is_shortened_and_not_lost(author, provider):
    player = Player(author, "client", MEMORY, length=20)
    player.chat.set_store(MEMORY, {"memories": {f"k{number}": "雨の宿屋" * 25 for number in range(60)}})
    provider.script("Yes.")
    player.says("Now?", headers=HEADER)
    assert "HP: 50" in provider.requests[0]["messages"][-2]["content"]


def test_a_short_chat_does_not_change_the_estimate_for_a_long_one(author, provider):
    provider.listing = {"context_length": 16_000}
    provider.fallback = lambda sent: Say("Yes.", usage={"prompt_tokens": tokens(sent) + 1500, "completion_tokens": 1})
    player = Player(author, "stored", length=400)
    player.says("Now?")
    ask(hero(author, files={"instructions.md": "word " * 200}), "Hi.")
    player.says("And now?")
    first, _, second = (request["messages"][1] for request in provider.requests)
    assert first == second != player.history[0]


def test_a_pass_fits_the_replys_window(author, provider):
    chat = hero(author, options={"tracking": "after", "contextTokens": 4096})
    provider.script("word " * 2400, findings())
    assert ended(chat, ask(chat, "word " * 1500).turn) == "done"
    assert tokens(provider.requests[-1]) < 4096


def sent(role, length):
    return Sent(role, {"role": role, "content": "x" * length}, "x" * length, size_of("x" * length))


exchanges = st.lists(st.tuples(st.integers(1, 400), st.integers(0, 2)), max_size=12)
parts = st.lists(
    st.builds(
        PromptPart,
        st.just("part"),
        st.integers(1, 400).map("p".__mul__),
        st.just("system"),
        st.sampled_from(["before", "opening", "after", "late", "depth"]),
        st.sampled_from(Priority),
        st.integers(0, 6),
    ),
    max_size=6,
)


@given(exchanges, parts, st.integers(0, 6000))
def test_any_layout_fits_and_keeps_calls_with_their_results(exchanges, parts, room):
    roles = [
        (role, size) for size, calls in exchanges for role in ("user", *["assistant", "tool"] * calls, "assistant")
    ]
    chat = [sent("system", 50), *(sent(*each) for each in roles), sent("user", 7)]
    layout = lay_out(parts, chat, room)
    assert (
        sum(size_of(message["content"]) for message in layout.messages) <= layout.size <= max(room, layout.least_size)
    )
    kept = [message["role"] for message in layout.messages]
    assert all(kept[at - 1] == "assistant" for at, role in enumerate(kept) if role == "tool")
    assert chat[0].message in layout.messages
    assert chat[-1].message in layout.messages
    assert all(part.place for part in layout.parts if part.priority == Priority.INSTRUCTIONS)


def test_a_result_is_cut_by_its_bytes(author, provider):
    player = Player(author, "client", MEMORY, length=2)
    player.chat.call("set_memory", key="saga", value="雨の宿屋" * 900)
    strict(provider)
    provider.script(calling(tool_call("get_memory", key="saga")))
    player.says("Tell it.", headers=HEADER)
    assert len(provider.requests) == 2
    assert provider.requests[-1]["messages"][-1]["content"].startswith("雨の宿屋" * 200)


@modes
def test_results_are_cut_after_a_handover_too(author, provider, mode):
    player = Player(author, mode, MEMORY, length=2)
    player.chat.call("set_memory", key="saga", value="word " * 3000)
    strict(provider)
    provider.script(calling(tool_call("get_memory", key="saga")), calling(call := tool_call("weather")))
    options = {"tools": [client_tool("weather")], "headers": HEADER}
    player.says("Tell it.", **options)
    earlier = [] if player.is_stored else [*player.history[:-1], {"role": "assistant", "tool_calls": [call]}]
    ask(player.chat, *earlier, result_of(call, "Wet."), **options)
    saga, weather = (each["content"] for each in provider.requests[-1]["messages"] if each["role"] == "tool")
    assert (saga[:9], saga[-15:], weather, len(provider.requests)) == ("word word", "context window)", "Wet.", 3)
