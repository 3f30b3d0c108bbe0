import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storystate.models.text_calls import MOST_FALSE_STARTS, TextCalls

CALL = '{"name": "pay", "arguments": {"gold": 0.10, "to": "</tool_call>"}}'
PAID = ("pay", '{"gold":0.10,"to":"</tool_call>"}')

CASES = {
    "tags": (f"A<tool_call>{CALL}</tool_call>B", "AB", [PAID]),
    "two, spaced": (f"<tool_call>\n{CALL}\n</tool_call> <tool_call>{CALL}</tool_call>", " ", [PAID, PAID]),
    "a list": (f"<tool_call>[{CALL}, {CALL}]</tool_call>", "", [PAID, PAID]),
    "a fence": (f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>B", "B", [PAID]),
    "no ending": (f"A<tool_call>{CALL}\n", "A", [PAID]),
    "Mistral": (f"A[TOOL_CALLS] [{CALL}] B", "A B", [PAID]),
    "Mistral by name": (
        '[TOOL_CALLS]pay[ARGS]{"gold": 1}[TOOL_CALLS]pay{}',
        "",
        [("pay", '{"gold":1}'), ("pay", "{}")],
    ),
    "Llama": ('<function=pay>{"gold": 1}</function>B', "B", [("pay", '{"gold":1}')]),
    "Qwen's tags": (
        "A<tool_call>\n<function=pay>\n<parameter=gold>\n1\n</parameter>\n<parameter=to>\nAnn\nBo\n</parameter>\n"
        "</function>\n</tool_call>B<tool_call><function=pay></function></tool_call>",
        "AB",
        [("pay", '{"gold":"1","to":"Ann\\nBo"}'), ("pay", "{}")],
    ),
    "Qwen's tags, broken": (
        "<tool_call><function=pay><parameter=gold>1</tool_call>",
        "",
        [("pay", "<tool_call><function=pay><parameter=gold>1")],
    ),
    "arguments as text": (
        f"<tool_call>{json.dumps({'name': 'pay', 'arguments': '{}'})}</tool_call>",
        "",
        [("pay", "{}")],
    ),
    "broken": ('<tool_call>{"name": "pay", "argu</tool_call>B', "B", [("pay", '{"name": "pay", "argu')]),
}
PROSE = [
    "1 < 2 [really] <tool",
    "Write <tool_call> to call, or [TOOL_CALLS].",
    '<tool_call>{"name": "unknown"}</tool_call>',
    "<tool_call><function=unknown></function></tool_call>",
    f"<think>Perhaps <tool_call>{CALL}</tool_call></think>",
    "<tool_call>" + "[" * 5000,
]


def read(text, cuts):
    reader, places = TextCalls({"pay"}), [0, *sorted(cut % (len(text) + 1) for cut in cuts), len(text)]
    shown = "".join(reader.feed(text[start:end]) for start, end in pairwise(places))
    shown += reader.feed("", is_last=True)
    return shown, [(call["function"]["name"], call["function"]["arguments"]) for call in reader.calls]


@pytest.mark.parametrize(("text", "shown", "calls"), CASES.values(), ids=CASES)
@given(cuts=st.lists(st.integers(0, 200)))
def test_a_call_is_taken_out_wherever_the_chunks_are_cut(text, shown, calls, cuts):
    assert read(text, cuts) == read(text, range(len(text))) == (shown, calls)


@pytest.mark.parametrize("text", PROSE, ids=range(len(PROSE)))
def test_other_text_stays_whole(text):
    assert read(text, []) == read(text, range(200)) == (text, [])


@pytest.mark.parametrize(("false_starts", "calls"), [(MOST_FALSE_STARTS - 1, [PAID]), (MOST_FALSE_STARTS, [])])
def test_a_model_in_a_loop_is_given_up_on(false_starts, calls):
    loop, call = "<tool_call>!" * false_starts, f"<tool_call>{CALL}</tool_call>"
    assert read(loop + call, []) == read(loop + call, range(2000)) == (loop if calls else loop + call, calls)


def test_prose_is_not_held_back():
    reader = TextCalls({"pay"})
    assert [reader.feed(text) for text in ("A <", "b> ", "<tool_call>", " is a tag")] == [
        "A ",
        "<b> ",
        "",
        "<tool_call> is a tag",
    ]
