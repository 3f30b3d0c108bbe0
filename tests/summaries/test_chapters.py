import json
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Event

import pytest

from tests.chat.frontend import ask, user
from tests.harness.clients import Operator, ok, problem
from tests.harness.processes import Deployment, wait_until
from tests.harness.provider import MODEL, After, Refuse, Say, ScriptedProvider
from tests.summaries.telling import (
    SUMMARY,
    asked,
    chapters,
    is_for_summary,
    is_idle,
    listing,
    pieces,
    settle,
    story,
    summed_up,
    tags,
    tags_in,
    told,
    wait_for,
)
from tests.tracking.passes import faults

STORED = {"history": "stored"}


def test_each_stretch_of_messages_becomes_a_chapter_and_the_head_stays(deployment, author, provider):
    chat = summed_up(author)
    ids = chat.at("A").say(*story(0, 11))
    updated = ok(chat.get())["updated"]
    settle(deployment, author)
    assert chapters(chat) == [
        {"from": ids[0], "to": ids[3], "text": "#0 #1 #2 #3"},
        {"from": ids[4], "to": ids[7], "text": "#4 #5 #6 #7"},
    ]
    assert (chat.head(), ok(chat.get())["updated"], len(provider.requests)) == ("A", updated, 2)


@pytest.mark.parametrize("mode", ["client", "stored"])
def test_a_reply_gets_the_chapters_that_begin_before_what_the_model_sees(author, provider, mode):
    chat, history = summed_up(author, {"history": mode}, budget=400), story(0, 24, words=40)
    chat.say(*history)
    wait_for(chat, tags(0, 24))
    messages = [*(history if mode == "client" else []), user("And then?")]
    assert all(piece["left_out"] for piece in pieces(chat, *messages, tokens=9000))
    given, *left_out = pieces(chat, *messages)
    assert "sees these messages" in left_out[-1]["why"]

    ask(chat, *messages, headers={"StoryState-Context-Tokens": "1000"})
    opening, first_seen, *_ = provider.requests[-1]["messages"]
    hidden = int(tags_in(first_seen["content"])[0][1:])
    assert opening["content"] == given["text"]
    assert 0 < hidden <= 20
    assert tags_in(opening["content"]) == tags(0, -(-hidden // 4) * 4)


def test_a_preload_has_the_summary(author, provider):
    chat = summed_up(author)
    chat.say(*story(0, 28))
    wait_for(chat, tags(0, 28))
    assert tags_in(chat.preload()["context"]) == tags(0, 8)


def test_branches_and_forks_share_chapters_without_a_second_request(deployment, author, provider):
    chat = summed_up(author)
    chat.at("A").say(*story(0, 9))
    chat.at("B").say(*story(9, 12))
    wait_for(chat, tags(0, 12))
    assert told(chat.at("A")) == tags(0, 8)
    chat.at("C", "A").say("#x", "#y", "#z")
    assert told(chat)[:8] == tags(0, 8)
    wait_for(chat, [*tags(0, 9), "#x", "#y", "#z"])
    assert told(chat.fork(turn="B")) == tags(0, 12)
    assert told(chat.fork(turn="A")) == tags(0, 8)
    assert told(chat.fork(messages=False)) == []
    settle(deployment, author)
    assert len(provider.requests) == 4


def test_a_chapter_is_not_taken_for_other_messages_between_the_same_ends(author, provider):
    chat = summed_up(author)
    for turn in "AB":
        chat.at(turn, "start").say(user("#0") | {"id": "a"}, f"#{turn}", "#2", user("#3") | {"id": "z"})
        wait_for(chat, ["#0", f"#{turn}", "#2", "#3"])


def test_old_chapters_are_condensed_to_stay_in_budget(deployment, author, provider):
    provider.fallback = lambda request: f"{listing(request).split()[0]} to {listing(request).split()[-1]} " + "x" * 30
    chat = summed_up(author, every=2, budget=400)
    lines = [{"name": "Ann", "is_user": each["role"] == "user", "mes": each["content"]} for each in story(0, 60)]
    ok(chat.post("/import", content="\n".join(map(json.dumps, [{"user_name": "Ann"}, *lines]))))
    settle(deployment, author)
    found, count = chapters(chat), len(provider.requests)
    spans = [[int(tag[1:]) for tag in tags_in(each["text"]) or ()] for each in found]
    assert sum(len(each["text"]) for each in found) <= 400
    assert [(each["from"], each["to"]) for each in found] == [(f"m{a}.0", f"m{b}.0") for a, b in spans]
    assert all(before[1] + 1 == after[0] for before, after in pairwise([[0, -1], *spans, [60]]))
    assert spans[0][1] > 3 * (spans[-1][1] - spans[-1][0])
    assert count < 45

    # An earlier turn has them at once, and an edit costs only the chapters above it.
    assert chapters(chat.at("m58.0")) == found[:-1]
    ok(chat.patch("/messages/m0.0", {"content": "#new"}))
    settle(deployment, author)
    assert told(chat)[0] == "#new"
    assert len(provider.requests) - count <= 6


def test_a_chapter_can_be_edited_or_removed_on_one_branch(deployment, author, provider):
    chat = summed_up(author, STORED)
    ids = chat.at("A").say(*story(0, 12))
    wait_for(chat, tags(0, 12))
    first, second, third = chapters(chat)
    written = {"chapters": [first | {"text": "#mine"}, third]}
    assert chat.at("B").set_store(SUMMARY, written)["store"] == written
    chat.say(*story(12, 16))
    wait_for(chat, ["#mine", *tags(8, 16)])
    assert told(chat.at("A")) == tags(0, 12)

    chat.set_store(SUMMARY, {"chapters": [{"from": ids[0], "to": ids[5], "text": "#joined"}]})
    wait_for(chat, ["#joined", "#6", "#7"])
    ok(chat.delete(f"/messages/{ids[5]}"))
    assert "#joined" not in told(chat)
    wait_for(chat, [*tags(0, 5), "#6", "#7"])

    for wrong, words in [
        ([first | {"to": "nowhere"}], "no message 'nowhere'"),
        ([second, first], "out of order"),
        ([{"text": ""}], "`from`"),
    ]:
        assert words in problem(chat.put(f"/stores/{SUMMARY}", {"store": {"chapters": wrong}}), 422)


@pytest.mark.parametrize("entry", [{"every": 1}, {"budget": "much"}, {"scope": "user"}])
def test_a_wrong_entry_is_reported(author, entry):
    view = ok(author.put("/characters/wrong", {"config": {"agents": [{"id": SUMMARY} | entry]}}))
    assert next(iter(entry)) in view["diagnostics"][0]["message"]
    assert not view["agents"][0]["active"]


def test_the_model_is_the_tracking_model_or_the_replys_or_the_providers(author, provider):
    for options, replies, model in [({}, False, MODEL), ({}, True, "large"), ({"trackingModel": "tiny"}, True, "tiny")]:
        chat = summed_up(author, STORED | options, every=2)
        ask(chat, "#0", model="large") if replies else chat.say("#0", "Hm.")
        wait_for(chat, ["#0"])
        assert asked(provider)[-1]["model"] == model


def test_the_summary_is_asked_for_in_the_storys_language(author, provider):
    ok(author.put("/characters/greta", {"config": {"language": "de", "agents": [{"id": SUMMARY, "every": 2}]}}))
    chat = author.conversation("greta", persona={"name": "Jonas"})
    chat.say(*story(0, 2))
    wait_for(chat, tags(0, 2))
    task = provider.requests[0]["messages"][-1]["content"]
    assert "Jonas: #0" in task
    assert "the tag de," in task


@pytest.mark.parametrize("is_known", [True, False])
def test_long_messages_are_read_in_pages_that_fit_the_window(operator, author, provider, is_known):
    def strict(request):
        size = sum(len(each["content"].encode()) for each in request["messages"])
        too_long = Refuse(400, {"error": {"message": "This model's maximum context length is 2000 tokens."}})
        return too_long if size // 4 + request["max_tokens"] > 2000 else listing(request)

    provider.fallback = strict
    chat = summed_up(author, {"contextTokens": 2000} if is_known else None)
    chat.say(*story(0, 4, words=600))
    wait_for(chat, tags(0, 4))
    assert sum(isinstance(strict(request), Refuse) for request in provider.requests) == (not is_known)


def test_thoughts_and_an_unfinished_sentence_are_not_kept(author, provider):
    provider.script(Say("<think>#no</think> It was #0 at first. Then #1", finish="length"))
    chat = summed_up(author)
    chat.say(*story(0, 4))
    assert wait_until(lambda: chapters(chat))[0]["text"] == "It was #0 at first."


def test_a_failing_provider_leaves_the_story_playable_and_the_chapter_comes_later(deployment, author, provider):
    provider.fallback = lambda request: Refuse(500) if is_for_summary(request) else "Go on."
    chat = summed_up(author, STORED)
    chat.say(*story(0, 4))
    assert "500" in wait_until(lambda: faults(chat))
    assert ask(chat, "Hello.").text == "Go on."
    wait_until(lambda: len(asked(provider)) >= 2)
    provider.fallback = listing
    wait_for(chat, tags(0, 4))
    assert len(ok(chat.get("/log"))["entries"]) == 1


@pytest.mark.parametrize(
    "refusal",
    [
        Say("", finish="content_filter"),
        Say("They went to", finish="content_filter"),
        Say(extra={"refusal": "No."}),
        "I'm sorry, but I can't help with that.",
        "I cannot create explicit content. Is there anything else?",
    ],
)
def test_a_chapter_that_is_refused_is_not_kept_and_does_not_hold_up_the_others(author, provider, refusal):
    provider.script(refusal)
    chat = summed_up(author)
    chat.say(*story(0, 8))
    wait_for(chat, tags(4, 8))
    assert len(chapters(chat)) == 1


def test_a_refusal_does_not_replace_the_chapters_that_it_was_to_condense(deployment, author, provider):
    provider.script("#a " + "x" * 45, "#b " + "x" * 45, "I can’t summarize this story.")
    chat = summed_up(author, budget=100)
    chat.say(*story(0, 8))
    settle(deployment, author)
    assert told(chat) == ["#a", "#b"]


def test_a_refusal_within_the_story_is_kept(author, provider):
    provider.script("I cannot forget how #0 refused to help.")
    chat = summed_up(author)
    chat.say(*story(0, 4))
    wait_for(chat, ["#0"])


def test_messages_that_only_ever_get_an_empty_answer_are_passed_over_in_the_end(author, provider):
    provider.fallback = lambda request: "" if "#0" in request["messages"][-1]["content"] else listing(request)
    chat = summed_up(author)
    chat.say(*story(0, 8))
    # Each message brings another attempt, which spares the waits between them.
    wait_until(lambda: chat.say("Hm.") and told(chat))
    assert told(chat) == tags(4, 8)
    assert len(asked(provider)) > 8


def test_an_imported_chats_hidden_lines_are_not_summed_up(author, provider):
    chat = summed_up(author)
    lines = [{"name": "Tom", "is_user": True, "is_system": at == 1, "mes": f"#{at}"} for at in range(4)]
    ok(chat.request("POST", "/import", content="\n".join(map(json.dumps, lines))))
    assert wait_until(lambda: told(chat)) == ["#0", "#2", "#3"]


def test_without_a_provider_it_waits_for_the_story_to_go_on(deployment, operator, author):
    chat = summed_up(author)
    chat.say(*story(0, 4))
    settle(deployment, author)
    assert "No model provider" in faults(chat)
    with ScriptedProvider(listing) as provider:
        provider.attach(operator, author)
        chat.say("Hello.")
        wait_for(chat, tags(0, 4))


def test_catching_up_leaves_tokens_for_replies(deployment, operator, author, provider):
    operator.limit(author, model_tokens_per_day=1000)
    chat = summed_up(author, STORED)
    chat.say(*story(0, 40))
    assert "model_tokens_per_day" in wait_until(lambda: faults(chat))
    assert told(chat) == tags(0, 32)
    assert ask(chat, "Hello.").text == "Go on."
    operator.limit(author, model_tokens_per_day=100_000)
    wait_for(chat, tags(0, 40))


def test_a_reply_neither_waits_for_a_chapter_nor_has_one_asked_for_beside_it(author, provider):
    chat, chapter, reply = summed_up(author, STORED), Event(), Event()
    provider.script(After(chapter, "#first"), "Quick.", After(reply, "Slow."))
    chat.say(*story(0, 8))
    wait_until(lambda: provider.requests)
    assert ask(chat, "Hello.").text == "Quick."
    with ThreadPoolExecutor(1) as threads:
        slow = threads.submit(ask, chat, "Again.")
        wait_until(lambda: len(provider.requests) == 3)
        chapter.set()
        wait_for(chat, ["#first"])
        # Another conversation's chapters give this one's errand the time to go ahead, if it would.
        other = summed_up(author)
        other.say(*story(100, 112))
        wait_for(other, tags(100, 112))
        assert told(chat) == ["#first"]
        reply.set()
        assert slow.result().text == "Slow."
    wait_for(chat, ["#first", *tags(4, 8)])


def test_a_character_without_the_agent_asks_for_nothing(deployment, author, provider):
    chat = author.chat()
    chat.say(*story(0, 40))
    assert is_idle(deployment, author)
    ok(author.put(f"/characters/{chat.character}", {"config": {"agents": [SUMMARY]}}))
    assert not provider.requests
    chat.say("Hello.")
    wait_for(chat, tags(0, 40))


@pytest.mark.long
def test_another_worker_writes_the_chapter_of_one_that_is_killed(tmp_path):
    with Deployment(tmp_path) as deployment, ScriptedProvider(listing) as provider:
        operator = Operator(deployment.url)
        author = operator.tenant()
        provider.attach(operator, author).script("#0 #1 #2 #3", After(Event(), "#never"))
        chat = summed_up(author)
        chat.say(*story(0, 12))
        wait_until(lambda: len(provider.requests) == 2)
        deployment.workers[0].kill()
        deployment.add_worker()
        settle(deployment, author)
        assert (told(chat), len(provider.requests)) == (tags(0, 12), 4)
