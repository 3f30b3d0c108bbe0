import pytest

from storystate.scenarios.judging import Came, judge
from storystate.scenarios.scenario import StateExpectation


@pytest.mark.parametrize(
    ("expected", "stored", "is_met"),
    [
        ({"a": [1, None]}, {"a": [1.0, None]}, True),
        ([1], [1, 2], False),
        ([1, 2], [1], False),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ({"a": 1, "b": None}, {"a": 1}, False),
        ([{"a": 0}], [{"a": False}], False),
    ],
)
def test_a_value_must_be_the_same_throughout(expected, stored, is_met):
    miss = judge(StateExpectation(1, "my.agent", "value", expected), Came(stores={"my.agent": {"value": stored}}))
    assert (miss is None) == is_met
