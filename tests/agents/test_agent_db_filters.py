import json
import random
from contextlib import suppress

import jmespath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storystate.contracts.limits import Limits
from storystate_workers.agents.agent_db.filters import parse_filter
from storystate_workers.agents.agent_db.jmespath_fields import checked_condition
from storystate_workers.agents.agent_db.selection import select
from storystate_workers.agents.agent_db.table import MOST_FIELDS, Table
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.texts import Unreadable

RECORDS = [{"n": n, "s": s} for n in (None, 0, 1, 2, 3) for s in ("red", "Reddish", "no", "dark red")]
TABLE = Table(".t.json", json.dumps(RECORDS).encode(), Limits())
ODD = Table(".t.json", b'[{"n": [1, [2.5e400], null], "s": {"n": true, "": "2001-02-03"}}, {"s": "x"}, 7]', Limits())

# Each condition with what it should mean.
MEANINGS = {
    "n: 0": lambda record: record["n"] == 0,
    "n: >1": lambda record: record["n"] in (2, 3),
    "n: <=1": lambda record: record["n"] in (0, 1),
    "n: 1..2": lambda record: record["n"] in (1, 2),
    "N: ![0, 3]": lambda record: record["n"] not in (0, 3),
    "s: no": lambda record: record["s"] == "no",
    "s: !red": lambda record: record["s"] != "red",
    "s: ~RED": lambda record: record["s"] != "no",
    "s: red...": lambda record: record["s"] in ("red", "Reddish"),
    "s: ...red": lambda record: record["s"] in ("red", "dark red"),
}
LOGIC = {"and": all, "or": any, "not": lambda results: not all(results)}

trees = st.recursive(
    st.sampled_from(list(MEANINGS)),
    lambda inner: st.tuples(st.sampled_from(list(LOGIC)), st.lists(inner, min_size=1, max_size=3)),
    max_leaves=8,
)


def written(tree, step):
    if isinstance(tree, str):
        return [tree]
    return [f"{tree[0]}:", *(step + line for part in tree[1] for line in written(part, step))]


def holds(tree, record):
    return MEANINGS[tree](record) if isinstance(tree, str) else LOGIC[tree[0]](holds(each, record) for each in tree[1])


@given(st.lists(trees, min_size=1, max_size=3), st.sampled_from([" ", "    ", "\t"]), st.sampled_from(["\n", "\r\n"]))
def test_any_nesting_means_what_it_says(parts, step, newline):
    query = newline.join(line for part in parts for line in written(part, step))
    expected = [index for index, record in enumerate(RECORDS) if holds(("and", parts), record)]
    assert select(TABLE, parse_filter(query), 60) == expected


def soup(seed, pieces, openings=("",)):
    choose = random.Random(seed)
    for _ in range(10_000):
        lines = [choose.choice(openings) + "".join(choose.choices(pieces, k=choose.randrange(5))) for _ in range(3)]
        yield "\n".join(lines[: choose.randint(1, 3)])


def test_any_query_gives_records_or_an_explanation():
    pieces = [*"!~<>=*[]{},:#'\"\\.-\t\r \0é٣\u2028", "..", "...", "1", "-2.5", "1e999", "2001-02", "null", "n", "\\n"]
    answered = 0
    for query in soup(1, pieces, ["n: ", "s: ", "s.n: ", "s.: ", "or:\n  n: ", "s:\n- ", "  s: ", "- ", "not:", ""]):
        for table in (TABLE, ODD):
            with suppress(AgentError):
                select(table, parse_filter(query), 60)
                answered += 1
    assert 2000 < answered < 18_000


@pytest.mark.filterwarnings("ignore:deprecated string literal syntax")
def test_any_jmespath_is_checked_or_explained():
    pieces = [*"nsN.@*|!&(),[]{}:`'\"", "[?", "[]", "[0]", "[1:]", "==", "&&", "`1`", "'x'", "length(s)", "{a: n}"]
    accepted = 0
    for condition in soup(2, pieces):
        with suppress(AgentError):
            checked_condition(condition, ODD)
            accepted += 1
    assert 100 < accepted < 9000


@pytest.mark.parametrize(
    ("condition", "keys"),
    [
        ("N > `1` && contains(s, 'red')", {"n", "s"}),
        ("@.n == `1`", {"n"}),
        ("[n, `1`] | [0] == [1]", {"n"}),
        ("`true`", set()),
        ("@", None),
        ("length(@) == `2`", None),
        ("contains(*, 'no')", None),
        ("[@][0].s == 'no'", None),
        ("(n || @).s == 'no'", None),
    ],
)
def test_jmespath_needs_only_the_fields_that_it_reads(condition, keys):
    checked = checked_condition(condition, TABLE)
    assert checked.keys == keys
    groups = TABLE.grouped_by(keys).items()
    kept = [index for part, group in groups if jmespath.search(checked.condition, json.loads(part)) for index in group]
    assert sorted(kept) == [at for at, record in enumerate(RECORDS) if jmespath.search(checked.condition, record)]


@pytest.mark.parametrize(
    ("query", "value"),
    [
        (r's: "caf\u00e9 \ud83d\udc09"', "Café 🐉"),
        (r's: ["6\" nail, bent", x]', '6" nail, bent'),
        (r's: "C:\\maps"', r"C:\maps"),
        (r"s: 'C:\maps'", r"C:\maps"),
        (r"s: C:\maps", r"C:\maps"),
        ("'s': ~'o''clock'", "Six o'clock"),
    ],
)
def test_quoted_text_is_read_as_yaml_reads_it(query, value):
    table = Table(".t.json", json.dumps([{"s": "other"}, {"s": value}]).encode(), Limits())
    assert select(table, parse_filter(query), 60) == [1]


@pytest.mark.parametrize("quoted", [r'"C:\maps"', r'"\ud83d"', r'"\UFFFFFFFF"'])
def test_a_wrong_escape_is_explained(quoted):
    with pytest.raises(AgentError, match="unknown escape"):
        parse_filter(f"s: {quoted}")


def test_a_table_longer_than_one_batch_is_read_whole():
    rows = [{"n": n} for n in range(1001)]
    assert Table(".t.json", json.dumps({"title": "[", "rows": rows, "more": []}).encode(), Limits()).records == rows


def test_a_filter_stops_at_its_cpu_limit():
    with pytest.raises(AgentError, match="CPU limit"):
        select(TABLE, parse_filter("n: 1\n" * 500), 0)


def test_true_is_no_number():
    table = Table(".t.json", b'[{"n": true}, {"n": 1}]', Limits())
    assert select(table, parse_filter("n: >0"), 60) == select(table, parse_filter("n: 1"), 60) == [1]


def test_a_file_whose_keys_are_its_data_is_refused():
    with pytest.raises(Unreadable, match="too irregular"):
        Table(".t.json", json.dumps([dict.fromkeys(range(MOST_FIELDS + 1))]).encode(), Limits())
