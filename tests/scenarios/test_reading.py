import json

import pytest

from storystate.scenarios.nodes import Malformed
from storystate.scenarios.scenario import read_scenario


def step(written):
    return read_scenario(f"steps:\n  - user: Hello\n    {written}\n".encode()).steps[0]


@pytest.mark.parametrize("text", ["No", "12:30", "007", "1.10", "null", "2026-01-02"])
def test_text_is_taken_as_written(text):
    assert step(f"model: [{text}]").rounds[0].text == text


def test_values_have_only_the_types_of_json():
    (expected,) = step("expect: {state: {a.b: {x: [no, 12:30, 007, '5', +5, -1.5, True, ~, 2026-01-02]}}}").expectations
    assert json.dumps(expected.value) == '["no", "12:30", "007", "5", 5, -1.5, true, null, "2026-01-02"]'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_read(encoding):
    assert read_scenario("steps:\r\n- user: |-\r\n    Café\r\n    ?\r\n".encode(encoding)).steps[0].text == "Café\n?"


def test_a_file_that_a_program_wrote_as_json_is_read():
    assert read_scenario(json.dumps({"steps": [{"user": "🎲"}]}).encode()).steps[0].text == "🎲"


def test_a_step_can_be_merged_into_another():
    steps = read_scenario(b"steps:\n- &first {user: One, model: [Yes]}\n- {<<: *first, user: Two}").steps
    assert (steps[1].text, steps[1].rounds[0].text) == ("Two", "Yes")


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (b"# Nothing yet\n", None, "empty"),
        (b"seed: 1\nsteps: []", 1, "no `steps`"),
        (b"- user: Hello", 1, "such as `steps: ...`"),
        (b"seed: lucky\nsteps: [{user: a}]", 1, "`seed` must be a whole number, but is 'lucky'"),
        (b"persona: Tam\nsteps: [{user: a}]", 1, "such as `name: ...`"),
        (b"steps:\n- user: Caf\xe9 au lait", 2, "Save it as UTF-8"),
        (b"steps:\n\t- user: a", 2, "not tabs"),
        ("seed:\xa07\nsteps: [user: a]".encode(), 2, "Line 1 has a no-break space"),
        ("steps:\n\xa0\xa0- user: a".encode(), 2, "no-break space"),
        (b"```yaml\nsteps: [user: a]\n```", 1, "Remove the ```"),
        (b"steps:\n- user: He said: no", 2, "in quotes"),
        (b"steps:\n- user: *waves*", 2, "in quotes"),
        (b"steps:\n- user: {{char}}", 2, "Step 1: `user` must be text"),
        (b"steps:\n- user: a\n---\nsteps: []", 3, "file of its own"),
        (b"steps:\n- user: a\n  user: b", 3, "`user` twice"),
        (
            b"steps:\n- user: a\n- user: b\n  expects: {}",
            4,
            "Step 2 has the unknown key `expects`. Did you mean `expect`",
        ),
        (b"steps:\n- user: a\n- model: [b]", 3, "but has none"),
        (b"steps:\n- swipe: true", 2, "no reply yet"),
        (b"steps:\n- user: a\n- swipe: false", 3, "must be `true`"),
        (b"steps:\n- user: a\n  model:\n  - Odile: Hello", 4, "Step 1, round 1 must be text"),
        (b"steps:\n- user: a\n  model:", 3, "is empty"),
        (b"steps:\n- user: a\n  model: [calls: [{arguments: {}}]]", 3, "without a `name`"),
        (b"steps:\n- user: a\n  expect: {prompt: ['']}", 3, "empty text"),
        (b"steps:\n- command: stats\n  expect: {not_prompt: a}", 3, "can only have `state`"),
        (b"steps:\n- user: a\n  expect: {state: {a.b: {stats.hit points: 1}}}", 3, "not JMESPath"),
        (b"steps:\n- user: a\n  expect: {state: {a.b: {gold:1}}}", 3, "`gold:1`"),
        (b"steps:\n- user: a\n  expect: {state: {a.b: {x: &x [*x]}}}", 3, "contains itself"),
        (b"steps:\n- user: !roll d20", 2, "takes `!roll` for a tag"),
        (b'steps:\n- user: "\\U9999FFFF"', None, "escape"),
        (b'steps:\n- user: "\\U00110000"', None, "escape"),
        (b"steps:\n- user: a\n  expect:\n    state:\n      a.b:\n        " + b"(" * 1000 + b": 1", 6, "not JMESPath"),
        (b"steps: [&0 [a], %b]" % b", ".join(b"&%d [*%d, *%d]" % (n + 1, n, n) for n in range(40)), 1, "aliases"),
        (b"steps: " + b"[" * 5000, None, "too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named_with_its_line(content, line, words):
    with pytest.raises(Malformed) as raised:
        read_scenario(content)
    assert (raised.value.line, words in str(raised.value)) == (line, True), raised.value
