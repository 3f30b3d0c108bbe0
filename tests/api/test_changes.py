"""What a turn changed, and who did it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.chat.frontend import ask, hero, hit
from tests.harness.clients import MEMORY, STATS, ok, problem, tool_call
from tests.harness.processes import wait_until
from tests.harness.provider import After, calling
from tests.harness.runs import Run
from tests.tracking.passes import AFTER, call, damage, ended, findings

CANDLE = """/**
 * @agent inn.candle
 * @api studio.tools
 */
export function onLoad(store) { store.rules ??= "Mind the flame. ".repeat(30); }
export async function onMessage(text, store, studio) {
  store.wax = 9;
  await studio.tools.call("delta_stat", { name: "HP", delta: -1 });
}
export function onReply(text, store) { store.wax -= 1; }
"""


def changes(chat, turn):
    return ok(chat.get(f"/turns/{turn}/changes"))["changes"]


def who(change):
    return " + ".join(" ".join(cause.values()) for cause in change["causes"])


def stats(chat, turn):
    listed = [each for each in changes(chat, turn) if each["path"][0] == "stats"]
    return [
        (each["path"][1], each.get("before", {}).get("value"), each["after"]["value"], who(each)) for each in listed
    ]


def history(chat, turn):
    return [(each["after"]["delta"], who(each)) for each in changes(chat, turn) if each["path"] == ["history"]]


def inn(author):
    return hero(author, {"id": "inn.candle", "tools": ["delta_stat"]}, files={"agents/candle.js": CANDLE})


def test_calls_commands_edits_and_runs_are_told_apart_and_a_failed_call_gets_no_credit(author):
    chat = hero(author, MEMORY).at("t", "start")
    chat.calls(
        tool_call("delta_stat", name="hp", delta=-5),
        tool_call("set_stat", name="HP", value="much"),
        tool_call("set_memory", key="door", value="locked"),
    )
    chat.command("stats set gold 3")
    chat.set_store(MEMORY, {"memories": {}})
    assert Run(chat, 'tools.call("delta_stat", {name = "gold", delta = 1})', tools=["delta_stat"]).status == "succeeded"
    assert stats(chat, "t") == [
        ("HP", 50, 45, "tool delta_stat"),
        ("gold", None, 3, "command stats"),
        ("gold", 3, 4, "run delta_stat"),
    ]
    door = {"agent": MEMORY, "path": ["memories", "door"]}
    assert [each for each in changes(chat, "t") if each["agent"] == MEMORY] == [
        door | {"after": "locked", "causes": [{"kind": "tool", "name": "set_memory"}]},
        door | {"before": "locked", "causes": [{"kind": "edit"}]},
    ]
    assert changes(chat.fork(), "t") == changes(chat, "t")
    assert changes(chat, "start") == []
    assert "no turn 'u'" in problem(chat.get("/turns/u/changes"), 404)


def test_each_swipe_has_its_own_hooks_and_calls_wherever_the_head_is(author, provider):
    chat = inn(author)
    provider.script(*hit(5, "Ouch."), "Missed.")
    first, second = ask(chat, "Fight.").turn, ask(chat, "Fight.").turn
    heard = ("HP", 50, 49, "hook onMessage inn.candle")
    assert (stats(chat, first), stats(chat, second)) == ([heard, ("HP", 49, 44, "tool delta_stat")], [heard])
    rules, lit, burnt = (each for each in changes(chat, first) if each["agent"] == "inn.candle")
    assert (rules["path"], who(rules)) == (["rules"], "hook onLoad inn.candle + hook onMessage inn.candle")
    assert (lit["path"], "before" in lit, lit["after"]) == (["wax"], False, 9)
    assert (burnt["before"], burnt["after"], who(burnt)) == (9, 8, "hook onReply inn.candle")


@pytest.mark.parametrize("is_swipe", [False, True])
def test_a_merge_keeps_whose_each_write_was(author, provider, is_swipe):
    chat, go_on = hero(author), Event()
    if is_swipe:
        provider.script("First.")
        ask(chat, "Fight.")
    asked = len(provider.requests)
    calls = tool_call("set_stat", name="mana", value=7), tool_call("delta_stat", name="HP", delta=-5)
    provider.script(calling(*calls), After(go_on, "Ouch."))
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(ask, chat, "Fight.")
        wait_until(lambda: len(provider.requests) == asked + 2)
        chat.command("stats delta HP -10")
        go_on.set()
    turn, command = answer.result().turn, (-10, "command stats")
    assert history(chat, turn) == [command] * is_swipe + [(7, "tool set_stat"), (-5, "tool delta_stat")]
    assert history(chat, "start") == [command]
    hp = ("HP", 50, 35, "command stats + tool delta_stat") if is_swipe else ("HP", 40, 35, "tool delta_stat")
    assert sorted(stats(chat, turn)) == [hp, ("mana", None, 7, "tool set_stat")]


@pytest.mark.parametrize("is_raced", [False, True])
def test_a_pass_gets_the_credit_for_its_calls(author, provider, is_raced):
    chat, go_on = hero(author, options=AFTER), Event()
    provider.script("Ouch.", After(go_on, findings(damage(5))))
    turn = ask(chat, "Fight.", stream=True).turn
    if is_raced:
        chat.command("stats delta HP -10")
    go_on.set()
    assert ended(chat, turn) == "done"
    assert history(chat, turn) == [(-10, "command stats")] * is_raced + [(-5, "pass delta_stat")]


def test_a_write_in_several_parts_keeps_its_causes_and_only_the_latest_changes_are_listed(author):
    chat = author.chat(MEMORY, STATS).at("t", "start")
    chat.command("".join(f"memory set m{number} x\n" for number in range(1200)) + "stats set HP 1")
    listed = ok(chat.get("/turns/t/changes"))
    assert listed["has_earlier"]
    assert list(map(who, listed["changes"])) == ["command memory"] * 198 + ["command stats"] * 2
    assert listed["changes"][197]["path"] == ["memories", "m1199"]


def test_what_a_new_version_brings_is_not_credited_to_the_call_that_met_it(author):
    route = f"/characters/{author.character(STATS, name='inn')}"
    ok(author.post(f"{route}/versions", {}))
    chat = author.conversation("inn", version=1)
    author.character(STATS, name="inn", files={f"{STATS}.agent.json": {"stats": {"mana": {"value": 7}}}})
    ok(author.post(f"{route}/versions", {}))
    ok(chat.patch("", {"version": 2}))
    chat.at("t").call("set_stat", name="HP", value=1)
    assert stats(chat, "t") == [("mana", None, 7, "default"), ("HP", None, 1, "tool set_stat")]


def remembering(author, *agents, **character):
    shared = {"id": MEMORY, "scope": "user"}
    return author.conversation(author.character(shared, *agents, **character), user="ann")


def memories(chat, turn):
    listed = [each for each in changes(chat, turn) if each["agent"] == MEMORY]
    assert all(each["is_shared"] for each in listed)
    return [(each["path"][1], each.get("before"), each.get("after"), who(each)) for each in listed]


def test_a_shared_stores_changes_are_listed_from_what_its_default_gave(author):
    default = {f"{MEMORY}.agent.json": {"memories": {"door": "open", "roof": "sound"}}}
    chat = remembering(author, files=default).at("t", "start")
    chat.calls(tool_call("set_memory", key="door", value="locked"), tool_call("set_memory", key="cat"))
    chat.command("memory set cat black")
    chat.set_store(MEMORY, {"memories": {"roof": "sound", "cat": "black"}})
    assert memories(chat, "t") == [
        ("door", "open", "locked", "tool set_memory"),
        ("cat", None, "black", "command memory"),
        ("door", "locked", None, "edit"),
    ]
    assert changes(chat, "start") == changes(chat.fork(), "t") == []
    ok(chat.delete("/turns/t"))
    chat.at("t", "start").say("Again.")
    assert changes(chat, "t") == []


def test_a_replys_changes_to_a_shared_store_keep_their_causes_and_one_that_lost_is_not_listed(author, provider):
    diary = """/** @agent inn.diary */
    export function onReply(text, store) { store.last = text; }"""
    agent, options = {"id": "inn.diary", "scope": "user"}, {"tracking": "both"}
    chat, go_on = remembering(author, agent, files={"agents/diary.js": diary}, options=options), Event()
    calls = tool_call("set_memory", key="name", value="Tam"), tool_call("set_memory", key="door", value="open")
    provider.script(calling(*calls), After(go_on, "Hello."), findings(call("set_memory", key="name", value="Tamsin")))
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(ask, chat, "I am Tam.")
        wait_until(lambda: len(provider.requests) == 2)
        chat.command("memory set door locked")
        go_on.set()
    turn = answer.result().turn
    assert ended(chat, turn) == "done"
    assert memories(chat, turn) == [
        ("name", None, "Tam", "tool set_memory"),
        ("name", "Tam", "Tamsin", "pass set_memory"),
    ]
    assert memories(chat, "start") == [("door", None, "locked", "command memory")]
    (written,) = (each for each in changes(chat, turn) if each["agent"] == "inn.diary")
    assert (written["after"], who(written)) == ("Hello.", "hook onReply inn.diary")


def test_a_turn_keeps_little_of_a_shared_store_which_can_be_emptied_past_the_quota(author, operator):
    chat = remembering(author)
    chat.set_store(MEMORY, {"memories": {f"m{number}": "é" * 1500 for number in range(50)}})
    listed = ok(chat.get("/turns/start/changes"))
    assert listed["has_earlier"]
    assert [each["path"][1] for each in listed["changes"]] == [f"m{number}" for number in range(43, 50)]
    assert {(each["after"], each["is_cut"]) for each in listed["changes"]} == {('"' + "é" * 999 + "…", True)}

    other = author.conversation(ok(chat.get(""))["character"], user="ann")
    operator.limit(author, stored_bytes=1)
    other.set_store(MEMORY, {"memories": {}})
    assert [each[2:] for each in memories(other, "start")] == [(None, "edit")] * 7
