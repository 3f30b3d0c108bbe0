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
        ("4dF", 4, -4, 4),
        ("2W6", 2, 2, 12),
        ("2к6", 2, 2, 12),
        ("２ｄ６＋１", 2, 3, 13),
        ("d4 − 1", 1, 0, 3),
        ("2d20kh1+5", 2, 6, 25),
        ("d4-2d4kl", 3, -3, 3),
    ],
)
def test_a_query_covers_exactly_its_range(query, count, lowest, highest):
    throw, source = dice.parse(query), Random(1)
    results = [throw.roll(source) for _ in range(5000)]
    assert {len(faces) for faces, _ in results} == {count}
    assert {total for _, total in results} == set(range(lowest, highest + 1))


@pytest.mark.parametrize(
    ("query", "total"),
    [
        ("2d20kh1", max),
        ("2d20kl1", min),
        ("4d6dl1", lambda faces: sum(faces) - min(faces)),
        ("4d6 dh1", lambda faces: sum(faces) - max(faces)),
        ("4d6k3", lambda faces: sum(faces) - min(faces)),
        ("4d6d1", lambda faces: sum(faces) - min(faces)),
        ("d8+2d20kh+1", lambda faces: faces[0] + max(faces[1:]) + 1),
        ("2d6!kh1", max),
        ("3d6 × 10", lambda faces: 10 * sum(faces)),
    ],
)
def test_the_total_has_only_the_dice_that_are_kept(query, total):
    throw, source = dice.parse(query), Random(1)
    for faces, found in (throw.roll(source) for _ in range(200)):
        assert found == total(faces)


def test_each_highest_face_explodes_into_another_die():
    throw, source = dice.parse("3d6!"), Random(1)
    results = [throw.roll(source) for _ in range(500)]
    assert all(len(faces) == 3 + faces.count(6) and total == sum(faces) for faces, total in results)
    assert max(len(faces) for faces, _ in results) > 5


@pytest.mark.parametrize(
    ("query", "roll"),
    [("1d20+9>8", "1d20+9"), ("d20 - 1 < 8", "d20-1"), ("1d20>=8", "1d20"), ("2d20kh1>8", "2d20kh1")],
)
def test_a_check_against_a_target_is_refused_with_the_right_form(query, roll):
    with pytest.raises(AgentError) as refusal:
        dice.parse(query)
    assert f"Roll {roll}, and compare the result with 8" in refusal.value.message


def test_the_result_tells_of_dropped_dice_and_of_faces_that_could_not_come(author):
    chat = author.chat(RANDOM)
    assert chat.call("roll_dice", query="3d1dl1") == '{"rolls":[1,1,1],"total":2,"dropped":[1]}'
    bounded = json.loads(chat.call("roll_dice", query="1d20>15"))
    assert bounded["total"] >= 15
    assert "no face under 15 could come" in bounded["note"]
    assert "no face under 5 or over 30" in chat.command("roll 100>5<30")


def test_a_number_ahead_of_dice_is_a_die_and_the_result_says_so(author):
    chat = author.chat(RANDOM)
    assert "3 was rolled as a d3" in json.loads(chat.call("roll_dice", query="3 + 2d6"))["note"]
    assert "note" not in json.loads(chat.call("roll_dice", query="20+3|2d6+3"))


def test_a_query_has_a_longest_length(author):
    assert "1,000 characters" in author.chat(RANDOM).refusal("roll_dice", query="d6" + "+1" * 500)


def test_bounds_do_not_pile_results_up_at_the_edges():
    throw, source = dice.parse("100>5<8"), Random(1)
    counts = Counter(throw.roll(source)[1] for _ in range(8000))
    assert all(1850 < counts[face] < 2150 for face in (5, 6, 7, 8))


@pytest.mark.parametrize(
    "query",
    [
        "6>9",
        "",
        "6|",
        "0",
        "0d6",
        "d",
        "2d6+",
        "101d6",
        "d1000000001",
        "60d6|60d6",
        "6 6",
        "-3",
        "٣",
        "1.5",
        "d1!",
        "2d6kh3",
        "2d6dl2",
        "2d6kh0",
        "f",
        "6!",
        "3d6 d2",
    ],
)
def test_a_wrong_query_is_refused(query):
    with pytest.raises(AgentError, match="`query`"):
        dice.parse(query)


@given(st.text("0123456789dD%|<>+- ", max_size=14) | st.text(max_size=6))
def test_any_text_rolls_within_bounds_or_is_refused(query):
    with suppress(AgentError):
        throw = dice.parse(query)
        faces, _ = throw.roll(Random(0))
        if not any(die.explodes or die.low < 0 for die in throw.dice):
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
