import json

from hypothesis import given
from hypothesis import strategies as st

from storystate.storage.state import splices

passages = st.lists(st.sampled_from(["a" * 60, "赤い竜" * 20, "ab" * 35, "x", '{"n":1},']), max_size=25).map("".join)


@given(passages, passages)
def test_a_difference_applies_in_both_directions(before, after):
    difference = splices.between(before, after)
    assert splices.apply(before, difference) == after
    assert splices.apply(after, difference, backwards=True) == before


def test_scattered_changes_to_a_large_store_stay_small():
    people = [{"name": f"person {n}", "mood": "calm"} for n in range(5000)]
    before = json.dumps({"day": 1, "world": {"people": people}, "log": []})
    people[2500]["mood"] = "furious"
    after = json.dumps({"day": 2, "world": {"people": people[1:]}, "log": ["a quarrel"]})
    assert len(json.dumps(splices.between(before, after))) < 500
