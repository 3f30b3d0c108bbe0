"""A summary never holds another branch's events, or a message's text from before its edit or deletion."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count
from random import Random
from threading import Event

import pytest

from tests.chat.frontend import ask, assistant, user
from tests.harness.clients import ok, unique
from tests.harness.processes import wait_until
from tests.harness.provider import After, Refuse
from tests.summaries.telling import (
    SUMMARY,
    chapters,
    is_for_summary,
    listing,
    settle,
    story,
    summed_up,
    tags,
    tags_in,
    told,
    wait_for,
)

SMALL = {"StoryState-Context-Tokens": "1000"}


def is_stored_anywhere(deployment, text):
    shelves = deployment.redis.scan_iter("ss:t:*:c:*", count=10_000, _type="hash")
    return any(text.encode() in value for key in shelves for value in deployment.redis.hvals(key))


@pytest.mark.parametrize("change", ["edit", "delete", "discard"])
def test_a_change_by_id_erases_the_old_text_on_every_branch_at_once(deployment, author, provider, change):
    chat, secret = summed_up(author), "#" + unique("secret").replace("-", "")
    chat.at("A").say(*story(0, 4))
    (message,) = chat.at("B").say(secret)
    chat.say(*story(5, 8))
    wait_for(chat, [*tags(0, 4), secret, *tags(5, 8)])
    provider.fallback = lambda _: Refuse(500)
    chat.at("C", "A").say("Elsewhere.")
    assert is_stored_anywhere(deployment, secret)
    if change == "discard":
        ok(chat.delete("/turns/B"))
    else:
        ok(chat.request("PATCH" if change == "edit" else "DELETE", f"/messages/{message}", {"content": "#new"}))
        assert told(chat.at("B")) == told(chat.fork(turn="B")) == tags(0, 4)
    assert not is_stored_anywhere(deployment, secret)


def test_a_forks_edit_is_its_own(author, provider):
    chat = summed_up(author)
    ids = chat.say(*story(0, 8))
    wait_for(chat, tags(0, 8))
    fork = chat.fork()
    ok(fork.patch(f"/messages/{ids[0]}", {"content": "#new"}))
    wait_for(fork, ["#new", *tags(1, 8)])
    assert told(chat) == tags(0, 8)


@pytest.mark.parametrize("while_condensing", [False, True])
def test_a_chapter_whose_message_is_edited_while_it_is_written_is_not_kept(
    deployment, author, provider, while_condensing
):
    chat, go_on = summed_up(author, budget=100), Event()
    earlier = [f"#{number} ".ljust(40, "x") for number in range(2)] if while_condensing else []
    provider.script(*earlier, After(go_on, "#stale"))
    ids = chat.say(*story(0, 8))
    wait_until(lambda: len(provider.requests) == len(earlier) + 1)
    ok(chat.patch(f"/messages/{ids[0]}", {"content": "#new"}))
    go_on.set()
    settle(deployment, author)
    assert told(chat)[:4] == ["#new", *tags(1, 4)]


@pytest.mark.parametrize("instead", [[user("#new" + " word" * 40)], []], ids=["reworded", "dropped"])
def test_a_resent_history_is_honoured_in_its_own_prompt_and_on_its_own_branch(deployment, author, provider, instead):
    chat, before, after = summed_up(author, budget=400), story(0, 5, words=40), story(5, 24, words=40)
    chat.at("A").say(*before, "#old", *after)
    settle(deployment, author)
    ask(chat, *before, *instead, *after, "And then?", headers=SMALL)
    opening = next(each for each in provider.requests if not is_for_summary(each))["messages"][0]["content"]
    assert {"#0", "#old", "#8"}.intersection(tags_in(opening)) == {"#0", "#8"}
    assert "#old" not in told(chat)
    wait_until(lambda: told(chat)[:7] == [*tags(0, 5), *["#new"] * len(instead), "#5", "#6"][:7])
    assert "#old" in told(chat.at("A"))


def test_an_edit_of_the_summary_does_not_reach_a_swipe_that_is_being_written(deployment, author, provider):
    chat, go_on = summed_up(author, {"history": "stored"}, every=2), Event()
    provider.script("#reply")
    ask(chat, "#0")
    wait_for(chat, ["#0", "#reply"])
    provider.script(After(go_on, "#swipe"))
    with ThreadPoolExecutor(1) as threads:
        swipe = threads.submit(ask, chat, "#0", headers={"StoryState-Parent": "start"})
        wait_until(lambda: len(provider.requests) == 3)
        chat.set_store(SUMMARY, {"chapters": [chapters(chat)[0] | {"text": "#reply, as I see it"}]})
        go_on.set()
        swipe.result()
    wait_for(chat, ["#0", "#swipe"])


@pytest.mark.parametrize("seed", range(2))
def test_random_play_keeps_the_summary_true_to_its_branch(deployment, author, provider, seed):
    chance, numbers = Random(seed), count()

    def fresh():
        return f"#{next(numbers)}" + " word" * 60

    def live(at):
        return [tag for text in at.texts() for tag in tags_in(text)]

    # The padding brings on condensing, and no tag is lost by it.
    provider.fallback = lambda request: listing(request) + " pad" * 40 if is_for_summary(request) else fresh()
    chat, turns = summed_up(author, every=3, budget=1000), ["start"]
    chat.say(*(each(fresh()) for each in [user, assistant] * 8))
    for _ in range(25):
        messages = chat.all("/messages", "messages")
        history, at = [{key: each[key] for key in ("role", "content")} for each in messages], chance.randrange(8)
        step = chance.choice(["reply", "reply", "swipe", "resend", "PATCH", "DELETE", "rewind", "fork", "wait"])
        if step in ("reply", "swipe", "resend"):
            if step == "resend":
                history[at : at + 1] = chance.choice([[], [history[at] | {"content": fresh()}]])
            history = history[:-1] if step == "swipe" else [*history, user(fresh())]
            turns.append(ask(chat, *history, headers=SMALL).turn)
            sent = next(each for each in reversed(provider.requests) if not is_for_summary(each))
            assert set(tags_in(sent["messages"][0]["content"])) <= set(live(chat)), step
        elif step in ("PATCH", "DELETE"):
            ok(chat.request(step, f"/messages/{messages[at]['id']}", {"content": fresh()}))
        elif step == "rewind":
            chat.move_head(chance.choice(turns))
        elif step == "fork":
            chat, turns = chat.fork(), ["start", chat.head()]
        else:
            settle(deployment, author)
        for place in (chat, chat.at(chance.choice(turns))):
            summary = told(place)
            assert summary == [tag for tag in live(place) if tag in summary], step
    settle(deployment, author)
    summary, whole = told(chat), live(chat)
    assert summary == whole[: len(summary)]
    assert len(whole) - len(summary) < 3
