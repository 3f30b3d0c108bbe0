"""Calls written as text, dice and a pass's findings: what holds for anything that a model may write."""

import json
from contextlib import suppress
from random import Random

import pytest

from storystate.contracts.limits import Limits
from storystate.models.dialects import CALL_MARKUP, THINKING_MARKUP
from storystate_workers.agents.random.dice import MAX_DICE, parse
from storystate_workers.engine.failures import AgentError
from storystate_workers.tracking.applying import Unusable, findings_in
from tests.fuzz.mutations import AWKWARD, SCALE, dice, joined, mutated
from tests.models.test_text_calls import CASES, PROSE, read

MARKUP = [*filter(None, [*CALL_MARKUP, *CALL_MARKUP.values()]), *THINKING_MARKUP, "[ARGS]", "```json", "```", "pay"]
WRITTEN = [text for text, _, _ in CASES.values()] + PROSE[:-1]


def test_where_a_stream_is_cut_changes_nothing():
    source = dice()
    for text in mutated(source, WRITTEN, 1000, [*AWKWARD, *MARKUP, *MARKUP, "\\ud83d", " " * 200]):
        shown, calls = whole = read(text, [])
        assert read(text, range(len(text))) == read(text, source.sample(range(500), 3)) == whole, text
        assert calls or shown == text, text


def test_a_call_gives_back_any_arguments_and_the_text_around_it():
    source = dice()
    for value in joined(source, [*AWKWARD, *MARKUP], 300):
        call = json.dumps({"name": "pay", "arguments": {"to": value}}, ensure_ascii=source.random() < 0.5)
        for text in (f"A<tool_call>{call}</tool_call>B", f"A[TOOL_CALLS][{call}]B"):
            shown, [(name, arguments)] = read(text, source.sample(range(500), 5))
            assert (shown, name, json.loads(arguments)) == ("AB", "pay", {"to": value}), text


def test_dice_are_refused_or_give_a_total_that_their_faces_allow():
    samples = ["2d6+3", "4d6dl1-d4", "2d20kh1x2", "100>5<30|6", "3d6!kl2", "4dF", "２Ｗ６ − 1", "d%"]
    for query in mutated(dice(), samples, 3000, [*AWKWARD, *"dk!x|0123"]):
        with suppress(AgentError):
            throw = parse(query)
            faces, dropped, total = throw.result(Random(0))
            assert 1 <= len(throw.dice) <= min(MAX_DICE, len(faces)), query
            assert len(dropped) < len(faces), query
            if {die.sign for die in throw.dice} == {1}:
                assert total == sum(faces) - sum(dropped) + throw.modifier, query


def test_dice_are_read_as_they_were_written_however_they_are_spaced():
    source = dice()
    for _ in range(300 * SCALE):
        terms = [(source.randint(1, 9), source.randint(1, 100)) for _ in range(source.randint(1, 4))]
        bonus, plus = source.randint(0, 50), source.choice(["+", " + ", "\u00a0+\t", "＋"])
        throw = parse(plus.join([*(f"{count}{source.choice('dD')}{sides}" for count, sides in terms), str(bonus)]))
        assert [die.high for die in throw.dice] == [sides for count, sides in terms for _ in range(count)]
        assert throw.modifier == bonus


def test_a_passs_answer_is_read_or_called_unusable():
    answer = json.dumps({"summary": "Paid.", "calls": [{"name": "pay", "arguments": {"gold": 0.5}}]})
    for text in mutated(
        dice(), [answer, f"<think>{{}}</think>```json\n{answer}\n```"], 3000, [*AWKWARD, *MARKUP, "[" * 2000]
    ):
        with suppress(Unusable):
            assert len(findings_in(text, Limits()).calls) <= text.count("{"), text


def test_a_passs_findings_are_whole_whatever_they_say_and_whatever_surrounds_them():
    source, words = dice(), ["Here: ", "{{user}} paid. ", "```json\n", "\n```", "{so}", "}", "[1]", '"']
    for value in joined(source, [*AWKWARD, "<tool_call>", "```", "{}"], 500):
        answer = json.dumps({"summary": value, "calls": [{"name": "pay", "arguments": {"to": value}}]})
        thought = source.choice(["", '<think>{"calls": []}</think>', '{"calls": []}</think>'])
        text = "".join([thought, *source.sample(words, 2), answer, *source.sample(words, 2)])
        assert [call.arguments for call in findings_in(text, Limits()).calls] == [{"to": value}], text


@pytest.mark.parametrize(
    "answer",
    ['<think>{"calls": [{"name": "pay"}]}</think>Nothing changed.', '{"calls": []} or {"calls": [{"name": "pay"}]}'],
)
def test_findings_that_the_model_may_not_have_meant_are_unusable(answer):
    with pytest.raises(Unusable, match="JSON"):
        findings_in(answer, Limits())
