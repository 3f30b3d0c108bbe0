import json
from decimal import Decimal

import pytest

SHIPS = """[
  {"Name": "Gull", "colour": "red", "guns": 0, "price": 0.10, "built": "1801-05-01", "armed": false,
   "yard": {"town": "Brine"}, "crew": [{"role": "cook"}, {"role": "pilot"}], "flags": ["trade"]},
  {"Name": "Tern", "colour": "Dark Red", "guns": 12, "price": 1500, "built": "1799-12-31", "armed": true,
   "yard": {"town": "Kelp"}, "crew": [{"role": "gunner"}], "flags": ["navy", "mail"], "note": "no"},
  {"Name": "Auk", "colour": "reddish", "guns": null, "price": 12345678901234567890.5, "built": "1810-01-15",
   "yard": {"town": "Brine"}, "crew": [], "flags": [], "note": "*"},
  {"Name": "Émeu", "colour": "blue", "guns": 300, "price": 20, "built": "1805-07-07", "armed": true,
   "yard": null, "crew": [{"role": "Cook"}], "flags": ["navy"], "note": ">1, or so"}
]"""


def database(author, data):
    agent = {"id": "char.ships-db", "implementation": "studio.agent-db", "contextFile": ".ships.json"}
    return author.chat(agent, files={".ships.json": data})


@pytest.fixture(scope="module")
def ships(operator):
    return database(operator.tenant(), SHIPS)


def ask(chat, **arguments):
    return json.loads(chat.call("ships_db", **arguments), parse_float=Decimal)


def names(chat, **arguments):
    answer = ask(chat, **arguments)
    assert answer["total"] == len(answer["records"])
    return " ".join(record["Name"] for record in answer["records"])


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("*", "Gull Tern Auk Émeu"),
        ("colour: RED", "Gull"),
        ("colour: ~red", "Gull Tern Auk"),
        ("colour: red...", "Gull Auk"),
        ("colour: ...red", "Gull Tern"),
        ("colour: !red", "Tern Auk Émeu"),
        ("colour: !~red", "Émeu"),
        ("colour: [Blue, dark red]", "Tern Émeu"),
        ("colour: ![blue, red]", "Tern Auk"),
        ("colour: green", ""),
        ("colour: red, spotted", ""),
        ("built: >1801", "Auk Émeu"),
        ("built: 1799..1801", "Gull Tern"),
        ("name: ÉMEU", "Émeu"),
        ("guns: >12", "Émeu"),
        ("guns: >= 12", "Tern Émeu"),
        ("guns: <12", "Gull"),
        ("guns: <=12", "Gull Tern"),
        ("guns: 12..300", "Tern Émeu"),
        ("guns: -1..0.5", "Gull"),
        ("guns: 0", "Gull"),
        ("guns: [0, 12.0]", "Gull Tern"),
        ("guns: null", "Auk"),
        ("guns: >0\nguns: <300", "Tern"),
        ("price: 0.1", "Gull"),
        ("price: >12345678901234567890.4", "Auk"),
        ("built: <1805-07", "Gull Tern"),
        ("built: 1801-05-01..1805-07-07", "Gull Émeu"),
        ("armed: true", "Tern Émeu"),
        ("armed: no", "Gull"),
        ("armed: 0", ""),
        ("note: no", "Tern"),
        ("note: false", ""),
        ("note: *", "Auk"),
        ("yard: *", "Gull Tern Auk"),
        ("yard: null", "Émeu"),
        ('note: ">1, or so"', "Émeu"),
        ("note: [no, '>1, or so']", "Tern Émeu"),
        ('guns: ">12"', "Émeu"),
        ("YARD.Town: brine", "Gull Auk"),
        ("yard:\n  town: Kelp", "Tern"),
        ("crew.role: cook", "Gull Émeu"),
        ("crew[].role: pilot", "Gull"),
        ("flags: navy\nflags: mail", "Tern"),
        ("flags: !navy", "Gull Auk"),
        ("or:\n  colour: red\n  colour: blue", "Gull Émeu"),
        ("# armed ones\narmed: true\nor:\n  colour: red\n  flags: mail", "Tern"),
        ("and:\n  yard.town: Brine\n  or:\n    guns: 0\n    colour: blue", "Gull"),
        ("or:\n  and:\n    guns: >0\n    flags: mail\n  and:\n    guns: 0\n    armed: no", "Gull Tern"),
        ("or:\n  guns: 0\n  guns: 12\nor:\n  colour: blue\n  colour: red", "Gull"),
        ("not:\n  colour: ~red\n  yard.town: Brine", "Tern Émeu"),
        ("or:\n- guns: 0\n- armed: true\n  colour: blue", "Gull Émeu"),
        ("colour:\n  - red\n  - blue\nguns: >1", "Émeu"),
        ("  OR:\r\n  \tguns:0\r\n\r\n  \tguns: 12  # a dozen\r\n", "Gull Tern"),
        ("armed: true\\ncolour: ~red", "Tern"),
    ],
)
def test_a_filter_keeps_these_records(ships, query, expected):
    assert names(ships, query=query) == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"query": "red"}, "not `field: value`"),
        ({"query": "guns: 0\ncolour:"}, "Line 2 of the query, `colour:`, needs a value"),
        ({"query": "or:\nguns: 0"}, "indented conditions"),
        ({"query": "guns: 0\n  colour: red"}, "not lined up"),
        ({"query": "guns: >many"}, "plain number"),
        ({"query": "guns: 9..1"}, "lower number"),
        ({"query": "colour: [red"}, "not a list"),
        ({"query": "built: >18"}, '"1801-05-01"'),
        ({"query": "colour: red, guns: 0"}, "line of its own"),
        ({"query": "crew: cook"}, "crew.role"),
        ({"query": "".join(f"{' ' * n}or:\n" for n in range(40))}, "nested more than"),
        ({"distinct": "yard"}, "yard.town"),
        ({"query": "*", "jmesPath": "armed"}, "mutually exclusive"),
        ({"schema": True, "query": "guns: 0"}, "mutually exclusive"),
        ({"distinct": "guns", "jmesPath": "armed"}, "mutually exclusive"),
        ({"query": "colour: red or blue"}, "Did you mean `[red, blue]`"),
        ({"query": "guns: 0|12"}, "Did you mean `[0, 12]`"),
        ({"query": "colour: *dark*"}, "Did you mean `~dark`"),
        ({"query": "colour: == red"}, "Did you mean `red`"),
        ({"query": "built: 1801"}, "Did you mean `1801...`"),
        ({"jmesPath": "guns > '5'"}, "guns holds numbers"),
        ({"jmesPath": "guns > 5"}, "backticks"),
        ({"jmesPath": "colour == red"}, "single quotes"),
        ({"jmesPath": "nosuch(guns)"}, "Unknown function"),
        ({"jmesPath": "(" * 990 + "guns" + ")" * 990}, "nested too deeply"),
    ],
)
def test_a_mistake_is_explained(ships, arguments, cause):
    assert cause in ships.refusal("ships_db", **arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"query": "color: red"},
        {"query": "guns: 7\ncolor: !red"},
        {"query": "*", "fields": ["Name", "color"]},
        {"distinct": "color"},
        {"jmesPath": "color == 'red'"},
        {"jmesPath": "guns == `7` && contains(color, 'red')"},
    ],
)
def test_a_misspelt_field_gets_the_real_ones(ships, arguments):
    refusal = ships.refusal("ships_db", **arguments)
    assert "Did you mean `colour`?" in refusal
    assert "flags, note, yard.town, crew.role" in refusal


def test_raw_jmespath_is_a_condition_on_each_record(ships):
    assert names(ships, jmesPath="contains(colour, 'ed') && guns < `12`") == "Gull"
    assert names(ships, jmesPath="[?length(crew[?role == 'cook' || role == 'gunner']) > `0`]") == "Gull Tern"
    assert names(ships, jmesPath="contains(CREW[*].Role, 'pilot') || name=='Auk'") == "Gull Auk"
    assert "`crew.rank`" in ships.refusal("ships_db", jmesPath="crew[0].rank == 'cook'")


def test_fields_choose_what_is_returned_and_decimals_stay_exact(ships):
    answer = ships.call("ships_db", query="name: gull", fields=["name", "price", "yard.town", "crew.role", "note"])
    record = '{"Name":"Gull","price":0.10,"yard.town":"Brine","crew.role":["cook","pilot"],"note":null}'
    assert answer == f'{{"total":1,"records":[{record}]}}'


def test_the_schema_covers_every_record(ships):
    schema = ask(ships, schema=True, query="")
    wanted = {"guns": "number or null", "note": "string", "flags": "array of string", "crew.role": "string"}
    assert schema["total"] == 4
    assert wanted.items() <= schema["fields"].items()


def test_distinct_values_are_sorted_by_their_kind(ships):
    assert ask(ships, distinct="GUNS") == {"field": "guns", "total": 3, "values": [0, 12, 300]}
    assert ask(ships, distinct="price")["values"][:3] == [Decimal("0.1"), 20, 1500]
    assert ask(ships, distinct="colour")["values"] == ["blue", "Dark Red", "red", "reddish"]
    assert ask(ships, distinct="name")["values"] == ["Auk", "Émeu", "Gull", "Tern"]
    assert ask(ships, distinct="flags")["values"] == ["mail", "navy", "trade"]


def test_ten_records_by_default_and_fifty_at_most(author):
    chat = database(author, {"title": "Fleet", "ships": [{"n": n} for n in range(80)], "other": [1]})
    answers = [ask(chat, query="*", **most) for most in ({}, {"maxResults": 3}, {"maxResults": 500})]
    assert [(answer["total"], len(answer["records"])) for answer in answers] == [(80, 10), (80, 3), (80, 50)]
    assert len(ask(chat, distinct="n")["values"]) == 80


def test_a_long_answer_is_cut_at_whole_records_and_stays_json(operator):
    rows = [{"Name": f"{n:0200}", f"field-{n:040}": n} for n in range(40)]
    chat = database(operator.tenant(tool_result_chars=1000), rows)
    answer = ask(chat, query="*")
    assert (answer["total"], answer["records"]) == (40, rows[:3])
    assert "3 of 10" in answer["note"]
    assert "of 40 values" in ask(chat, distinct="name")["note"]
    assert "of 41 fields" in ask(chat, schema=True)["note"]


def test_stray_spaces_in_the_data_hide_no_record(author):
    chat = database(author, [{"Name": "Sea\u00a0Gull ", "guns ": " 12 "}])
    assert ask(chat, query="name: sea gull\nguns: >5")["total"] == 1


def test_irregular_records_are_understood(author):
    chat = database(author, [{"Name": "a", "v.2": "7", "hp: max": 1}, {"Name": "b", "V.2": 9}, "loose"])
    assert names(chat, query="v.2: >5") == "a b"
    assert names(chat, query='"hp: max": 1') == "a"
    assert ask(chat, query="value: loose")["records"] == [{"value": "loose"}]
    assert ask(database(author, [{"m": 1, "M": 2}, {"m": 2, "M": 3}]), query="m: 2")["total"] == 1
