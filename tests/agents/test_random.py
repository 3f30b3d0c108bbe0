import json
from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storystate_workers.agents.random import dice
from storystate_workers.engine.failures import AgentError
from tests.harness.clients import RANDOM, tool_call


@pytest.mark.parametrize(
    ("query", "count", "lowest", "highest"),
    [
        ("6", 1, 1, 6),
        ("6|6|6", 3, 3, 18),
        ("100>5<30", 1, 5, 30),
        ("100 <30 >5", 1, 5, 30),
        ("6 | 6 | 100>10<20", 3, 12, 32),
        ("d20", 1, 1, 20),
        ("3D8 + 2", 3, 5, 26),
        ("2d6-d4-1", 3, -3, 10),
        ("d%<3", 1, 1, 3),
    ],
)
def test_a_query_covers_exactly_its_range(query, count, lowest, highest):
    throw, source = dice.parse(query), Random(1)
    results = [throw.roll(source) for _ in range(5000)]
    assert {len(faces) for faces, _ in results} == {count}
    assert {total for _, total in results} == set(range(lowest, highest + 1))


def test_bounds_do_not_pile_results_up_at_the_edges():
    throw, source = dice.parse("100>5<8"), Random(1)
    counts = Counter(throw.roll(source)[1] for _ in range(8000))
    assert all(1850 < counts[face] < 2150 for face in (5, 6, 7, 8))


@pytest.mark.parametrize(
    "query", ["6>9", "", "6|", "0", "0d6", "d", "2d6+", "101d6", "60d6|60d6", "6 6", "-3", "٣", "1.5"]
)
def test_a_wrong_query_is_refused(query):
    with pytest.raises(AgentError, match="`query`"):
        dice.parse(query)


@given(st.text("0123456789dD%|<>+- ", max_size=14) | st.text(max_size=6))
def test_any_text_rolls_within_bounds_or_is_refused(query):
    with suppress(AgentError):
        throw = dice.parse(query)
        faces, _ = throw.roll(Random(0))
        assert all(1 <= die.low <= face <= die.high for die, face in zip(throw.dice, faces, strict=True))


def test_rolls_differ_and_the_latest_are_kept(author):
    chat = author.chat(RANDOM)
    answer = chat.calls(*[tool_call("roll_dice", query="3d8+2")] * 120)
    results = [json.loads(message["content"]) for message in answer["messages"]]
    assert all(5 <= result["total"] == sum(result["rolls"]) + 2 <= 26 for result in results)
    assert len({result["total"] for result in results}) > 5
    assert [roll["rolls"] for roll in chat.store(RANDOM)["history"]] == [result["rolls"] for result in results[20:]]
    assert chat.preload()["blocks"] == []


def test_percentages_commands_and_slips(author):
    chat = author.chat(RANDOM)
    assert 0 <= int(chat.call("random_percent", min=None)) <= 100
    assert chat.call("random_percent", min="-4", max=-4.0) == "-4"
    assert "`min`" in chat.refusal("random_percent", min=9, max=1)
    assert chat.call("roll_dice", query=1) == '{"rolls":[1],"total":1}'
    assert chat.command("roll 6>6|2d1+1") == '{"rolls":[6,1,1],"total":9}'
    assert "No face" in chat.refusal("roll_dice", query="6>9")
