import json

import pytest

from storystate_workers.sandboxes.limits import Limits
from storystate_workers.sandboxes.patterns.client import BadPattern, Patterns


@pytest.fixture
def patterns(sandboxes):
    return Patterns(sandboxes, "tenant", Limits(cpu_seconds=0.3))


def test_matches_are_given_in_characters_with_their_total(run, patterns):
    texts = ["nothing", "😀赤シャツ、é赤シャツ、赤シャツ"]
    (found,) = run(patterns.find(r"(?<=赤)\p{Script=Katakana}+", texts, flags="u", spans_per_text=2))
    assert (found.index, found.total, found.spans) == (1, 3, [(2, 5), (8, 11)])


def test_a_malformed_expression_is_explained(run, patterns):
    with pytest.raises(BadPattern, match="Unbalanced parenthesis"):
        run(patterns.find("(", ["text"]))


def test_a_catastrophic_expression_is_stopped(run, patterns):
    with pytest.raises(BadPattern, match="CPU time"):
        run(patterns.find("(a+)+$", ["a" * 60 + "!"]))


def test_a_filter_skips_records_of_the_wrong_type(run, patterns):
    records = json.dumps([{"engine": None}, {"engine": "V8"}, {"engine": "V6"}]).encode()
    assert run(patterns.filter("contains(engine, 'V8')", records)) == [1]
    with pytest.raises(BadPattern, match="invalid type"):
        run(patterns.filter("contains(motor, 'V8')", records))


def test_an_exploding_filter_is_stopped(run, patterns):
    with pytest.raises(BadPattern, match="was stopped"):
        run(patterns.filter("to_string(@" + " | [@, @]" * 40 + ")", b"[1]"))


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        ({"properties": {"a": {"type": "text"}}}, "properties.a.type"),
        ({"properties": {"a": {"$ref": "other.json"}}}, "other.json"),
        ({"properties": {"a": {"pattern": "("}}}, "regex"),
    ],
)
def test_a_bad_schema_is_explained(run, patterns, schema, problem):
    good = {"$defs": {"name": {"pattern": r"^\p{L}+$"}}, "properties": {"a": {"$ref": "#/$defs/name"}}}
    problems = run(patterns.check_schemas([json.dumps(each).encode() for each in (good, schema)]))
    assert problems[0] == ""
    assert problem in problems[1]
