import pytest

from tests.chat.frontend import ask
from tests.harness.clients import STATS, ok
from tests.tracking.passes import AFTER, call, ended, faults, findings, offered

RULES = {
    "gold": {"min": 0, "max": 999, "description": "Coins in the purse"},
    "HP": {"min": 0, "max": 20.5, "clamp": True},
    "level": {"readonly": True},
}


def ruled(author, options=None, **entry):
    chat = author.conversation(author.character({"id": STATS, "stats": RULES} | entry, options=options))
    chat.command("stats set gold 50\nstats set hp 10\nstats set level 3")
    return chat


def test_a_change_past_a_bound_is_refused_with_the_value_or_stops_there(author):
    chat = ruled(author)
    assert "gold is 50, and cannot go below 0" in chat.refusal("delta_stat", name="Gold", delta=-51)
    assert "cannot go above 999" in chat.refusal("set_stat", name=" gold ", value=1000)
    assert chat.call("delta_stat", name="gold", delta=-50) == "gold is now 0 (was 50)."
    assert chat.call("delta_stat", name="HP", delta=99) == "HP is now 20.5 (was 10). It stopped at its bound."
    assert chat.store(STATS)["history"][-1]["delta"] == 10.5


def test_rules_bind_the_model_and_not_the_author(author):
    chat = ruled(author, closed=True)
    assert "level is 3, and is read-only" in chat.refusal("delta_stat", name="level", delta=1)
    assert "gold, HP, level" in chat.refusal("set_stat", name="mana", value=1)
    chat.command("stats set level 4\nstats set mana 1\nstats set gold 2000")
    assert chat.call("delta_stat", name="gold", delta=-1) == "gold is now 1999 (was 2000)."
    assert "cannot go above 999" in chat.refusal("delta_stat", name="gold", delta=1)


def test_a_stat_that_the_author_put_below_its_bound_may_come_closer(author):
    chat = ruled(author)
    chat.command("stats set gold -10")
    assert chat.call("delta_stat", name="gold", delta=1) == "gold is now -9 (was -10)."
    assert "cannot go below 0" in chat.refusal("delta_stat", name="gold", delta=-1)


def test_a_closed_list_without_rules_has_the_stats_that_exist(author):
    chat = ruled(author, stats={}, closed=True)
    assert chat.call("delta_stat", name="gold", delta=1) == "gold is now 51 (was 50)."
    assert "It has: gold, hp, level." in chat.refusal("set_stat", name="mana", value=1)


def test_the_model_is_told_the_rules(author):
    context = ruled(author, closed=True).preload()["context"]
    assert context.startswith(
        "## Stat rules\n- gold: Coins in the purse; at least 0, at most 999\n- HP: at least 0, at most 20.5\n"
        "- level: read-only\nThere are no stats but gold, HP, level.\n\n## Stats"
    )


def test_a_pass_is_told_them_and_bound_by_them(author, provider):
    chat = ruled(author, AFTER, closed=True)
    provider.script(
        "Ouch.", findings(call("delta_stat", name="gold", delta=-51), call("delta_stat", name="HP", delta=-51))
    )
    assert (ended(chat, ask(chat, "Fight.").turn), chat.stat("gold"), chat.stat("HP")) == ("done", 50, 0)
    assert "cannot go below 0" in faults(chat)
    assert "at most 999" in provider.requests[1]["messages"][0]["content"]
    assert {tuple(each["properties"]["name"]["enum"]) for each in offered(provider.requests[1]).values()} == {
        ("gold", "HP")
    }


@pytest.mark.parametrize(("rule", "word"), [({"min": 2, "max": 1}, "min"), ({"maximum": 1}, "maximum"), (10, "object")])
def test_a_wrong_rule_is_named_when_the_character_is_saved(author, rule, word):
    saved = ok(author.put("/characters/mara", {"config": {"agents": [{"id": STATS, "stats": {"gold": rule}}]}}))
    assert [(each["severity"], word in each["message"]) for each in saved["diagnostics"]] == [("warning", True)]


@pytest.mark.parametrize("entry", [{"stats": ["gold"]}, {"stats": {"gold": {"value": 1}}}, {"closed": "no"}])
def test_an_entry_that_uses_the_keys_for_something_else_still_plays(author, entry):
    saved = ok(author.put("/characters/mara", {"config": {"agents": [{"id": STATS} | entry]}}))
    assert [each["severity"] for each in saved["diagnostics"]] == ["warning"]
    assert "gold" in author.conversation("mara").call("set_stat", name="gold", value=5)


def test_a_wrong_rule_leaves_the_others_in_force(author):
    chat = ruled(author, stats=RULES | {"mana": 10})
    assert "cannot go below 0" in chat.refusal("delta_stat", name="gold", delta=-51)
