import asyncio
from datetime import UTC, datetime
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storystate.macro_syntax import MOST_MACROS, STRETCH, without_comments
from storystate_workers.engine.macros import (
    MOST_INSERTED,
    MOST_STATE_READS,
    Macros,
    unknown_macros,
)

STATE = {("stat", "HP"): "7", ("memory", "Tam"): "{{char}}, <USER>", ("memory", "long"): "x" * 50_000}


async def from_state(name, argument):
    return None if name == "storydate" else STATE.get((name, argument), "")


def expand(text, **given):
    defaults = {"character": "Wren", "user": "Tam", "persona": "A smith.", "seed": "a", "chance": Random(1)}
    macros = Macros(**defaults | given, from_state=from_state, now=datetime(2031, 3, 4, 15, 5, tzinfo=UTC))
    return asyncio.run(macros.expand(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{char}} {{USER}} {{ user }} <BOT> <char> <User>", "Wren Tam Tam Wren Wren Tam"),
        ("{{persona}}{{newline}}{{original}}{{noop}}.", "A smith.\n."),
        ("a \r\n\n{{trim}}\n{{// c}}\n{{trim}}\n b", "a  b"),
        ("{{time}}, {{weekday}}, {{date}}", "3:05 PM, Tuesday, March 4, 2031"),
        ("{{isodate}} {{isotime}}", "2031-03-04 15:05"),
        ("{{reverse:Hello}} {{reverse::{{user}}!}}", "olleH !maT"),
        ("{{stat::HP}} {{stat:HP}} {{STAT:: HP }} [{{stat::none}}]", "7 7 7 []"),
        ("{{memory::{{user}}}}", "{{char}}, <USER>"),
        ("{{reverse:}}}}resu{{{{", "}}resu{{{{"),
        ('{{{char}}} {"a": {"b": 1}} {{', '{Wren} {"a": {"b": 1}} {{'),
        ("{{ {{user}}", "{{ Tam"),
        ("{{getvar::{{user}}{{// c}}}} {{char's}} {{}}", "{{getvar::Tam}} {{char's}} {{}}"),
        ("{{storydate}} {{roll:many}} {{roll:0}} {{random}}", "{{storydate}} {{roll:many}} {{roll:0}} {{random}}"),
    ],
)
def test_macros_are_expanded(text, expected):
    assert expand(text) == expected


@pytest.mark.parametrize(
    "comment",
    [
        "{{// a secret about {{char}} }}",
        "{{//secret\n\nover lines}}",
        "{{ // {{random:{{user}},secret}} secret}}",
        "{{comment: secret}}",
        "{{Hidden_Key::secret}}",
        "{{//}}a secret, {{user}}{{///}}",
        "{{// a secret that <USER> never closed }",
        "{{// " * 40 + "secret" + "}} secret" * 39 + "}}",
        "{{noop}}{{reverse:" * 40 + "{{// secret}}" + "}}" * 40,
    ],
    ids=lambda comment: comment[:30],
)
def test_no_part_of_a_comment_is_left(comment):
    assert expand(f"Before. {comment}\n\nAfter.") == "Before. \n\nAfter."
    assert "secret" not in without_comments(comment)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{random:a, b,c\\,d}}", {"a", "b", "c,d"}),
        ("{{random::a, b::c}}", {"a, b", "c"}),
        ("{{random::a,}}", {"a", ""}),
        ("{{random:{{random:a,b}},{{user}}}}", {"a", "b", "Tam, the elder"}),
        ("{{roll:3}}", {"1", "2", "3"}),
        ("{{roll::D2}}", {"1", "2"}),
        ("{{roll 2d2-1}}", {"1", "2", "3"}),
    ],
)
def test_chance_gives_every_value_and_no_other(text, expected):
    assert set(expand("|".join([text] * 100), user="Tam, the elder").split("|")) == expected


def test_a_pick_depends_on_the_conversation_and_its_place_and_not_on_chance():
    text = "{{pick::a,b,c}}" * 30
    assert expand(text) == expand(text, chance=Random(2)) != expand(text, seed="b")
    assert set(expand(text)) == set("abc")


def test_inserted_values_are_never_expanded():
    assert expand("{{user}}char}} {{persona}}", user="{{", persona="<BOT>{{// kept}}") == "{{char}} <BOT>{{// kept}}"
    assert expand("{{reverse:{{user}}}}", user="}}rahc{{") == "{{char}}"


def test_macros_that_multiply_are_bounded():
    assert len(expand("{{memory::long}}" * 100)) == MOST_INSERTED
    assert expand("{{stat::HP}}" * 2 * MOST_STATE_READS) == "7" * MOST_STATE_READS
    assert expand("{{char}}" * MOST_MACROS + "{{// secret}}", character="W") == "W" * MOST_MACROS
    assert len(expand("{{random:" * 100_000)) < 1000


def test_unknown_macros_are_named_once_each():
    text = "{{getvar::a}} {{GetVar::b}} {{random:{{idle}},{{user}}}} {{roll:lots}} {{// {{hidden}} }} {{stat::HP}} {{"
    assert unknown_macros(text) == ["{{getvar}}", "{{idle}}", "{{roll:lots}}"]


@given(st.lists(st.sampled_from(["{", "}", "{{", "}}", ":", "::", ",", " ", "\n", "x", "<", "getvar"])).map("".join))
def test_text_without_a_known_macro_stays_as_it_is(text):
    assert expand(text) == without_comments(text) == text


@pytest.mark.parametrize("before", range(STRETCH - 12, STRETCH + 1, 3))
def test_a_macro_is_found_wherever_a_long_text_is_cut_for_searching(before):
    assert expand("." * before + "{{{user}}} <BOT>") == "." * before + "{Tam} Wren"
