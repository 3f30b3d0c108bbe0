import re

import pytest

from tests.harness.clients import ok, problem

FILLER = "The tide comes in and the tide goes out. " * 20


def lore(author, text, **entry):
    agent = {"id": "char.sea-lore", "implementation": "studio.context-access", "contextFile": ".lore.txt", **entry}
    return author.chat(agent, files={".lore.txt": text})


def excerpts(answer):
    return answer.split("\n- ")[1:]


def test_an_instance_has_a_derived_tool_and_no_preload(author):
    loaded = lore(author, "text").preload()
    (tool,) = (each["function"] for each in loaded["tools"])
    assert (loaded["context"], tool["name"]) == ("", "sea_lore")
    assert list(tool["parameters"]["properties"]) == ["query", "isRegex", "maxResults"]
    assert ".lore.txt" in tool["description"]


def test_an_excerpt_is_centred_on_its_hit_and_cuts_no_word(author):
    answer = lore(author, f"{FILLER}\n\n{FILLER}A KRAKEN sleeps. {FILLER}").call("sea_lore", query="kraken")
    assert answer.startswith("1 match:\n- (line 3) …")
    before, after = answer.partition("…")[2].removesuffix("…").split("KRAKEN")
    assert 120 < len(before) < 150
    assert 120 < len(after) < 150
    assert {before.split()[0], after.split()[-1]} <= set(FILLER.split())


def test_five_excerpts_by_default_and_ten_at_most_with_the_total(author):
    chat = lore(author, f"{FILLER}kraken " * 14)
    answers = [chat.call("sea_lore", query="krak", **most) for most in ({}, {"maxResults": 2}, {"maxResults": 99})]
    assert [len(excerpts(answer)) for answer in answers] == [5, 2, 10]
    assert answers[0].startswith("14 matches. The first 5 follow")


def test_overlapping_excerpts_are_merged(author):
    answer = lore(author, f"{FILLER}One kraken met another kraken. {FILLER}Last kraken.").call(
        "sea_lore", query="kraken"
    )
    assert answer.startswith("3 matches:")
    assert [excerpt.count("kraken") for excerpt in excerpts(answer)] == [2, 1]


def test_dense_hits_give_short_excerpts_that_repeat_nothing(author):
    answer = lore(author, " ".join(f"oar{n}" for n in range(2000))).call("sea_lore", query="oar", maxResults=2)
    numbers = [int(number) for number in re.findall(r"oar(\d+)", answer)]
    assert numbers == list(range(len(numbers)))
    assert len(numbers) > 50
    assert answer.startswith("2,000 matches.")
    assert len(answer) < 2100


@pytest.mark.parametrize("wrap", ["\n", "\r\n", "\r", "  \r\n    ", "\u00a0"])
def test_a_phrase_is_found_across_a_line_wrap(author, wrap):
    chat = lore(author, f"\ufeffThe Drowned{wrap}Bell tolls. The drowned bell is bronze.")
    assert chat.call("sea_lore", query="drowned bell").startswith("2 matches:")


def test_accents_quotes_and_special_characters_are_plain_text(author):
    chat = lore(author, f"{FILLER}Zoë’s STRAẞE (2+2) [*]. {FILLER}")
    for query in ("zoe's", "strasse", "(2+2)", "[*]", '"Zoë’s straße"'):
        assert "Zoë’s STRAẞE (2+2) [*]" in chat.call("sea_lore", query=query)


def test_japanese_without_line_breaks_gives_short_excerpts_and_the_count(author):
    chat = lore(author, ("港には朝から霧が出ていて船は一隻も見えなかった。" * 30 + "青マントが来た。") * 168)
    answer = chat.call("sea_lore", query="青マント")
    assert answer.startswith("168 matches.")
    assert [(len(excerpt) < 320, "青マント" in excerpt) for excerpt in excerpts(answer)] == [(True, True)] * 5


def test_japanese_is_found_across_a_wrap_and_in_half_width(author):
    chat = lore(author, "青マ\nントと青ﾏﾝﾄ。ガラスとカラス。")
    assert chat.call("sea_lore", query="青マント").startswith("2 matches")
    assert chat.call("sea_lore", query="カラス").startswith("1 match:")


def test_a_miss_tells_which_words_occur(author):
    chat = lore(author, "A kraken, a kraken and a reef.")
    assert "kraken (2), reef (1)." in chat.call("sea_lore", query="kraken under the reef")
    assert chat.call("sea_lore", query="dragon").startswith("No matches.")
    assert "empty" in chat.refusal("sea_lore", query=" ")


def test_regular_expressions_are_javascripts(author):
    chat = lore(author, "Alba: white\r\nAlma: soul \t\r\nSalma: 平和\r\n")
    expected = {r"^al\w+:": 2, r"(?<name>a)l[bm]\k<name>": 3, "soul$": 1, "/Al/": 2, r"\p{Script=Han}": 2}
    assert {regex: int(chat.call("sea_lore", query=regex, isRegex=True).split()[0]) for regex in expected} == expected
    assert chat.call("sea_lore", query="^z", isRegex=True) == "No matches."
    assert "not valid" in chat.refusal("sea_lore", query="(", isRegex=True)


def test_the_entry_sets_the_description_and_the_excerpts_width(author):
    chat = lore(author, f"{FILLER}kraken {FILLER}", excerptChars=1000, description="Tales of the sea.")
    assert 950 < len(chat.call("sea_lore", query="kraken")) < 1050
    assert chat.preload()["tools"][0]["function"]["description"] == "Tales of the sea."
    (fault,) = ok(author.get(f"/characters/{lore(author, '', excerptChars='wide').character}"))["diagnostics"]
    assert "excerptChars" in fault["message"]


def test_a_result_is_cut_at_whole_excerpts(operator):
    answer = lore(operator.tenant(tool_result_chars=1000), f"{FILLER}kraken " * 9).call("sea_lore", query="kraken")
    assert len(answer) <= 1000
    assert answer.endswith("…\n(3 more not shown.)")


@pytest.mark.parametrize(
    ("ids", "named"),
    [(["a.cars-db", "b.cars_db"], ["a.cars-db", "b.cars_db"]), (["a." + "x" * 68], ["x" * 68, "64"])],
)
def test_instances_whose_tool_names_cannot_work_are_refused(author, ids, named):
    kinds = ["studio.agent-db", "studio.context-access"]
    agents = [{"id": each, "implementation": kinds[n], "contextFile": ".cars.json"} for n, each in enumerate(ids)]
    detail = problem(
        author.put("/characters/clash", {"config": {"agents": agents}, "files": {".cars.json": "[]"}}), 422
    )
    assert all(name in detail for name in named)
    problem(author.get("/characters/clash"), 404)


def test_an_entry_that_the_phrase_names_comes_before_those_that_mention_it(author):
    entries = [
        ("Pier", "pier", "Maren fishes here."),
        ("Light", "light, maren", "It burns."),
        ("Maren", "widow", "Old."),
    ]
    text = "\n\n".join(f"## {title}\nKeywords: {keys}\n{body} {FILLER}" for title, keys, body in entries)
    answer = lore(author, text).call("sea_lore", query="maren")
    assert answer.startswith("3 matches:")
    assert [re.search(r"## (\w+)", each)[1] for each in excerpts(answer)] == ["Maren", "Light", "Pier"]
