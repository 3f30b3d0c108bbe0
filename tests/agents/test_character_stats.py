from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from tests.harness.clients import STATS


@pytest.fixture
def chat(author):
    return author.chat(STATS)


def test_arithmetic_is_exact(chat):
    chat.call("set_stat", name="luck", value=0.1)
    assert chat.call("delta_stat", name="luck", delta=0.2) == "luck is now 0.3 (was 0.1)."
    chat.command("stats delta luck 99999999999999999999999999999.000000000000000000000000000001")
    assert chat.stat("luck") == Decimal("99999999999999999999999999999.300000000000000000000000000001")
    chat.command("stats set luck 1.5\nstats delta luck +98.50")
    assert b'"luck":{"value":100}' in chat.get(f"/stores/{STATS}").content


@pytest.mark.parametrize("delta", ["NaN", "Infinity", "1e999999999", 1e30, 1e-31, True, None, [1], "1,5"])
def test_a_delta_that_is_no_usable_number_is_refused(chat, delta):
    assert "`delta`" in chat.refusal("delta_stat", name="HP", delta=delta)
    assert chat.store(STATS) == {"stats": {}, "history": []}


def test_a_name_is_found_in_any_case_and_keeps_its_spelling(chat):
    chat.call("set_stat", name="HP", value=20)
    assert chat.call("delta_stat", name="hp", delta=-3) == "HP is now 17 (was 20)."
    chat.call("set_stat", name="Hp", value=1)
    assert chat.store(STATS)["stats"] == {"HP": {"value": 1}}


def test_every_change_is_audited_with_time_and_reason(chat):
    chat.command("stats set Max HP 20 level 1")
    chat.call("delta_stat", name="max hp", delta=-3, reason="cursed")
    store = chat.store(STATS)
    store["stats"]["Max HP"]["value"] = 30
    history = chat.set_store(STATS, store)["store"]["history"]
    assert [(change["name"], change["delta"], change["value"], change["reason"]) for change in history] == [
        ("Max HP", 20, 20, "level 1"),
        ("Max HP", -3, 17, "cursed"),
        ("Max HP", 13, 30, "edited by hand"),
    ]
    assert abs(datetime.fromisoformat(history[0]["time"]) - datetime.now(UTC)) < timedelta(minutes=10)


def test_a_store_moves_to_another_conversation_unchanged(author, chat):
    chat.command('stats set "Level 2 slots" 3\nstats delta gold -15')
    assert chat.command("stats") == "- Level 2 slots: 3\n- gold: -15"
    assert author.conversation(chat.character).set_store(STATS, chat.store(STATS))["store"] == chat.store(STATS)


def test_stray_spaces_and_quotes_do_not_begin_a_second_stat(chat):
    chat.call("set_stat", name=" Max HP", value=20)
    assert chat.call("delta_stat", name="max hp ", delta=-3) == "Max HP is now 17 (was 20)."
    chat.command('stats delta "Max HP"   -1\nstats delta “Max HP” -1')
    assert "`name`" in chat.refusal("set_stat", name=" ", value=1)
    assert chat.store(STATS)["stats"] == {"Max HP": {"value": 15}}
