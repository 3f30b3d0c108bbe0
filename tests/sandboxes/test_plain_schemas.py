from hypothesis import given, settings
from hypothesis import strategies as st

from storystate_workers.sandboxes.patterns.schemas import value_problems
from storystate_workers.sandboxes.plain_schemas import plainly_fits

names, sizes = st.sampled_from("ab"), st.integers(0, 2)
values = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.0, 2.5, "", "a", "ab"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner),
    max_leaves=3,
)


def schemas_over(inner):
    rules = {
        "type": st.sampled_from(["object", "array", "string", "integer", "number", "boolean", "null"]),
        "enum": st.lists(values, max_size=2),
        "required": st.lists(names, unique=True),
        "properties": st.dictionaries(names, inner),
        "pattern": st.just("b"),
        **dict.fromkeys(["items", "additionalProperties"], inner | st.booleans()),
        **dict.fromkeys(["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"], sizes),
    }
    return st.lists(st.one_of(st.tuples(st.just(name), rule) for name, rule in rules.items()), max_size=2).map(dict)


@settings(max_examples=200)
@given(schemas_over(schemas_over(st.just({}))), values)
def test_what_plainly_fits_is_never_refused_by_the_validator(schema, value):
    assert not (plainly_fits(schema, value) and value_problems(schema, value))


def test_a_usual_call_plainly_fits():
    properties = {"by": {"type": "integer", "minimum": 1}, "how": {"type": "string", "enum": ["up", "down"]}}
    schema = {"type": "object", "properties": properties, "required": ["by"], "additionalProperties": False}
    assert plainly_fits(schema, {"by": 2, "how": "up"})
    assert not plainly_fits(schema, {"by": 0})
