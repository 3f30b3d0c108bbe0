import pytest
from hypothesis import given
from hypothesis import strategies as st

from storystate_workers.engine.ids import id_from


@pytest.mark.parametrize(
    ("name", "made"),
    {" Pizza  delivery! ": "pizza_delivery", "赤い竜": "赤い竜", "लाल किला": "लाल_किला", "Été 🔥": "été_🔥"}.items(),
)
def test_ids_work_in_any_script(name, made):
    assert id_from(name) == made


def test_names_stay_apart_where_their_difference_is_dropped():
    assert len(set(map(id_from, ["?", "!", "x" * 100 + "a", "x" * 100 + "b"]))) == 4


@given(st.text())
def test_an_id_is_one_short_word(name):
    assert len(id_from(name).split()) == 1
    assert len(id_from(name)) < 70
