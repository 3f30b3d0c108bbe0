import json
from decimal import Decimal

import pytest

from storystate_workers.agents.agent_db.rows import read_rows
from storystate_workers.engine.texts import Unreadable

WARES = [{"name": "Rope, tarred", "price": Decimal("1.5"), "stock": 12}, {"name": "Oil", "price": 20, "stock": None}]


def read(text):
    return read_rows(".wares.csv", text.encode(), 64)


def shop(author, path, data):
    return author.chat(
        {"id": "char.wares", "implementation": "studio.agent-db", "contextFile": path}, files={path: data}
    )


@pytest.mark.parametrize(
    "text",
    [
        'name,price,stock\n"Rope, tarred",1.5,12\nOil,20,\n',
        "\ufeffname;price;stock\r\nRope, tarred;1,5;12\r\nOil;20;\r\n;;\r\n",
        "name\tprice\tstock\rRope, tarred\t1.5\t12\rOil\t20\t",
        "sep=;\nname;price;stock\nRope, tarred;1.5;12\nOil;20;",
        'Wares,,\n\nname, price, stock\n"Rope, tarred", 1.5, 12\n\nOil, 20,\n',
        'Wares\nAs of,May\n\nname,price,stock,\n"Rope, tarred",1.5,12,\nOil,20,,\n',
        '[{"name": "Rope, tarred", "price": 1.5, "stock": 12}, {"name": "Oil", "price": 20, "stock": null}]',
    ],
)
def test_a_sheet_is_the_same_table_however_it_was_saved(text):
    assert read(text) == WARES


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ("id,sold\n007,TRUE\n12,false", [{"id": "007", "sold": True}, {"id": "12", "sold": False}]),
        ("a;b\n1.250;0,5\n1.250,75;1", [{"a": 1250, "b": Decimal("0.5")}, {"a": Decimal("1250.75"), "b": 1}]),
        ('a,b\n"1,250","two\nlines"', [{"a": "1,250", "b": "two\nlines"}]),
        (",a,a\n1,2,3", [{"column 1": 1, "a": 2, "a 3": 3}]),
        ("a,b,c\n1\n2\n3,4,5", [{"a": 1}, {"a": 2}, {"a": 3, "b": 4, "c": 5}]),
        ("name\nRope\nOil; lamp\nTar", [{"name": "Rope"}, {"name": "Oil; lamp"}, {"name": "Tar"}]),
        ("a;b;c\n1\u00a0250,5;−３;1,5E+03", [{"a": Decimal("1250.5"), "b": -3, "c": 1500}]),
        ("```csv\na,b\n1,2\n```\n", [{"a": 1, "b": 2}]),
        ("a,b\n", []),
    ],
)
def test_values_and_names(text, records):
    assert read(text) == records


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("name,price\nOil,2\nRope, tarred,3", 3, "the row has 3 values"),
        ("name\nRope\nOil, lamp\nTar", 3, "the row has 2 values"),
        ('name,price\nOil,2\n"Rope,3\nTar,4', 3, "not valid CSV"),
        ("name;price\nOil;1.250", 2, "Write 1.2500 or 1250"),
        ("\n\n", None, "empty"),
    ],
)
def test_a_sheet_that_could_be_misread_is_refused_at_its_line(text, line, cause):
    with pytest.raises(Unreadable, match=cause) as refusal:
        read(text)
    assert refusal.value.diagnostic.line == line


def test_a_sheet_answers_queries(author):
    chat = shop(author, ".Wares.CSV", "name;price\nRope;1,5\nOil;20")
    for query in ({"query": "price: >10"}, {"jmesPath": "price > `10`"}):
        assert json.loads(chat.call("wares", **query)) == {"total": 1, "records": [{"name": "Oil", "price": 20}]}


@pytest.mark.parametrize(
    "query", [{"query": "price: >10"}, {"query": "price: 11..30\nprice: <99"}, {"jmesPath": "price > `10`"}]
)
def test_the_answer_counts_the_values_that_could_not_be_compared(author, query):
    chat = shop(author, ".wares.json", [{"price": price} for price in ("1,250", "15 gp", "$15", 20, 5, None)])
    answer = json.loads(chat.call("wares", **query))
    assert answer["records"] == [{"price": 20}]
    assert 'In `price`, 3 values could not be compared, such as "1,250".' in answer["note"]


def test_so_does_the_refusal_when_none_could(author):
    chat = shop(author, ".wares.csv", 'price\n"1,250"\n15 gp\n$15')
    assert "3 values could not be compared" in chat.refusal("wares", query="price: >10")
