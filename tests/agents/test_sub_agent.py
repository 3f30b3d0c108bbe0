from threading import Event

import pytest

from tests.chat.frontend import ask, hero, hit, tool_names
from tests.harness.clients import MEMORY, ok, tool_call
from tests.harness.provider import MODEL, After, Refuse, Say, calling


def helper(name, *tools, **config):
    return {"id": f"char.{name}", "implementation": "studio.sub-agent", "prompt": "Judge.", "tools": tools} | config


def test_it_runs_its_own_loop_with_the_granted_tools_and_no_others(author, provider):
    chat = hero(author, MEMORY, helper("referee", "delta_stat", model="large", debug=True))
    provider.script(calling(*hit(5, "")[0].calls, tool_call("set_memory", key="a", value="b")), "A light wound.")
    assert chat.call("referee", input="A troll swings.") == "A light wound."
    assert (chat.stat("HP"), chat.memories()) == (45, {})
    first, second = provider.requests
    assert (first["model"], tool_names(first)) == ("large", ["delta_stat"])
    assert [message["content"] for message in first["messages"]] == ["Judge.", "A troll swings."]
    assert "no tool 'set_memory'" in second["messages"][-1]["content"]
    log = ok(chat.get("/log"))["entries"][::-1]
    assert [(entry["kind"], entry["ok"]) for entry in log] == [
        *(("round", True), ("grantedTool", True), ("grantedTool", False), ("round", True)),
        *(("callModel", True), ("tool", True)),
    ]
    assert log[-2]["args"]["usage"]["total_tokens"] == 220


def test_it_is_offered_by_its_description_and_is_not_unverified(author):
    saved = ok(author.get(f"/characters/{author.character(helper('the-judge', description='Rules on fights.'))}"))
    function = saved["tools"][0]["function"]
    assert (function["name"], function["description"]) == ("the_judge", "Rules on fights.")
    assert (function["parameters"]["required"], saved["unverified"], saved["diagnostics"]) == (["input"], False, [])


@pytest.mark.parametrize(
    ("entry", "severity", "word"),
    [
        (helper("judge", prompt=None), "error", "prompt"),
        (helper("judge", maxRounds=1000), "error", "maxRounds"),
        (helper("judge", "delta_stats"), "warning", "'delta_stats'"),
    ],
)
def test_a_wrong_entry_is_named_when_it_is_saved(author, entry, severity, word):
    saved = ok(author.get(f"/characters/{author.character(entry)}"))
    (diagnostic,) = saved["diagnostics"]
    assert (diagnostic["severity"], bool(saved["tools"])) == (severity, severity == "warning")
    assert word in diagnostic["message"]


def test_it_works_inside_a_reply_and_is_swiped_with_it(author, provider):
    chat = hero(author, helper("referee", "delta_stat"))
    for _ in range(2):
        provider.script(calling(tool_call("referee", input="Rule.")), *hit(5, "A wound."), "You bleed.")
        assert (ask(chat, "Fight.").text, chat.stat("HP")) == ("You bleed.", 45)


def test_after_its_rounds_it_must_answer(author, provider):
    chat = hero(author, helper("referee", "delta_stat", maxRounds=2))
    provider.script(hit(1, "")[0], hit(2, "")[0], calling(*hit(4, "")[0].calls, text="Enough."))
    assert (chat.call("referee", input="Rule."), chat.stat("HP")) == ("Enough.", 47)
    assert [(sent["model"], sent.get("tool_choice")) for sent in provider.requests] == [
        (MODEL, None),
        (MODEL, None),
        (MODEL, "none"),
    ]


@pytest.mark.parametrize("failure", [Refuse(400), Say(None, hit(1, "")[0].calls, finish="length")])
def test_a_failure_takes_back_what_its_tools_did(author, provider, failure):
    chat = hero(author, helper("referee", "delta_stat"))
    chat.at("t1").preload()
    chat.move_head("start")
    provider.script(hit(5, "")[0], failure)
    chat.at("t1").refusal("referee", input="Rule.")
    assert "is now 45" in provider.requests[1]["messages"][-1]["content"]
    assert (chat.at("t1").stat("HP"), chat.head()) == (50, "start")


def delegating(sent):
    last = sent["messages"][-1]
    return last["content"] if last["role"] == "tool" else calling(tool_call(tool_names(sent)[0], input="Yours."))


def test_nesting_is_bounded(author, provider):
    provider.fallback = delegating
    circle = author.chat(helper("a", "b"), helper("b", "a"))
    assert "already at work" in circle.call("a", input="Begin.")
    chain = author.chat(helper("a", "b"), helper("b", "c"), helper("c", "d"), helper("d"))
    assert "only 3 deep" in chain.call("a", input="Begin.")


def test_nested_helpers_share_one_allowance_of_requests(author, provider):
    provider.fallback = lambda sent: calling(*[tool_call("b", input="More.")] * 50) if tool_names(sent) else "Done."
    assert "32 times" in author.chat(helper("a", "b"), helper("b")).refusal("a", input="Begin.")
    assert len(provider.requests) == 32


def test_its_tokens_count_and_its_model_must_be_allowed(operator, author, provider):
    ok(operator.patch(f"/tenants/{author.tenant}", {"limits": {"model_tokens_per_day": 100}, "models": [MODEL]}))
    chat = author.chat(helper("a"), helper("b", model="large"))
    assert "does not allow the model 'large'" in chat.refusal("b", input="Rule.")
    provider.script("Done.")
    chat.call("a", input="Rule.")
    assert "model_tokens_per_day" in chat.refusal("a", input="Rule.")


def test_it_is_stopped_at_the_time_limit(operator, author, provider):
    operator.limit(author, call_seconds=0.2)
    provider.script(After(Event(), "Never."))
    assert "call_seconds" in author.chat(helper("a")).refusal("a", input="Rule.")


def test_without_a_provider_it_names_the_setting(author):
    assert "STORYSTATE_MODEL_URL" in author.chat(helper("a")).refusal("a", input="Rule.")
