"""Macros, lore and scenarios: what holds for any text that an author may write."""

import json
from contextlib import suppress
from pathlib import Path

import yaml

from storystate.card_macros import as_plain_text, with_name
from storystate.contracts.limits import Limits
from storystate.macro_syntax import has_macros, parse, without_comments
from storystate.scenarios.nodes import Malformed
from storystate.scenarios.scenario import read_scenario
from storystate_workers.agents.lorebook.book import parse_book
from storystate_workers.agents.lorebook.decorators import undecorated
from storystate_workers.agents.lorebook.entries import Options, Phrase
from storystate_workers.agents.lorebook.keys import PIECE, KeyIndex
from storystate_workers.agents.lorebook.reading import read_book
from storystate_workers.engine.macros import unknown_macros
from storystate_workers.engine.texts import Unreadable
from storystate_workers.exporting.books import _as_v3
from storystate_workers.importing import lorebooks
from tests.engine.test_macros import expand
from tests.fuzz.mutations import AWKWARD, SCALE, dice, joined, mutated

NAMES = ["{{char}}", "{{User}}", "{{ user }}", "<BOT>", "<user>", "{{original}}"]
COMMENTS = ["{{//", "{{//}}", "{{///}}", "{{comment:", "{{hidden_key:"]
SIGNS = ["{{", "}}", "{", "}", ":", "::", ",", "\\,", " ", "\n", "\n\n", "x", "赤", "<", "{{getvar::"]
OTHER_MACROS = ["{{random:", "{{pick::", "{{roll:", "2d6", "{{reverse:", "{{trim}}", "{{stat::", "HP", "{{time}}"]
DECORATED = [
    "@@depth 4\n@@role user\nThe causeway floods.",
    "@@instruct_depth 9\n@@@depth 2\n\n@@additional_keys tide,a\\,b,/se+a/i\nText",
    "@@dont_activate\n@@activate\nText @@depth 1",
    "@@unknown\n@@@Dont_Activate\n@@is_greeting 1\r\nText",
]
SCENARIOS = [
    *(file.read_text() for file in sorted(Path("examples").glob("*/tests/*.yaml"))[:2]),
    'seed: 3\nsteps:\n- &a {user: "\\u00e9", expect: {state: {a.b: {"x[0].y": [1]}}}}\n- {<<: *a}\n- swipe: true',
]


def test_any_macros_are_expanded_and_the_same_each_time():
    for text in joined(dice(), [*NAMES, *COMMENTS, *SIGNS, *OTHER_MACROS, *AWKWARD], 300):
        assert expand(text) == expand(text), text
        assert all(each.startswith("{{") for each in unknown_macros(text)), text
        assert has_macros(text) or expand(text) == text, text


def test_text_without_comments_is_parsed_and_written_back_whole():
    for text in joined(dice(), [*NAMES, *SIGNS, *OTHER_MACROS], 2000):
        assert without_comments(text) == text


def test_a_player_is_shown_what_the_model_would_read():
    for text in joined(dice(), [*NAMES, *COMMENTS, *SIGNS], 500):
        assert as_plain_text(text, "Wren", "Tam") == expand(text).strip(), text
        assert expand(with_name(text, "Wren")) == expand(text.strip()), text


def test_parsing_stops_at_its_allowance():
    for text in joined(dice(), [*NAMES, *COMMENTS, *SIGNS], 200):
        nodes, used = parse(text * 300, 20)
        assert used <= 20
        assert len(nodes) <= 4 * 20, text


def test_decorators_take_only_leading_lines_and_an_import_agrees():
    for content in mutated(dice(), DECORATED, 2000):
        read, imported = undecorated(content, tuple), lorebooks.Entry(content)
        assert content.endswith(read.content), content
        assert content.lstrip().startswith("@@") or read == (content, {}, []), content
        assert imported.text == read.content.strip(), content
        assert imported.is_barred == bool(read.fields.get("off")), content


def test_a_key_is_found_exactly_where_the_text_has_it():
    source, letters = dice(), ["a", "B", "ab", " ", "é", "Σ", "赤", "😀"]
    for text in joined(source, letters, 500):
        keys = {
            Phrase(key): key for key in ("".join(source.choices(letters, k=source.randint(1, 3))) for _ in range(5))
        }
        padded = "." * (PIECE - source.randint(0, len(text))) + text
        found = set(KeyIndex(keys).search(padded, Options(match_whole_words=False)))
        assert found == {key for key in keys if key.text.casefold() in text.casefold()}, (text, keys)


def test_a_book_with_any_values_is_read_and_plays_the_same_after_an_export():
    source = dice()
    values = [
        None,
        True,
        False,
        "true",
        "false",
        0,
        1,
        4,
        -1,
        10**30,
        "2",
        "a, b",
        "/a,b/i",
        ["a", 5],
        ["/a/", "b"],
        [[]],
        {},
    ]
    names = ["key", "keysecondary", "selective", "constant", "disable", "order", "position", "depth", "role", "sticky"]
    names += ["probability", "useProbability", "caseSensitive", "matchWholeWords", "scanDepth", "selectiveLogic"]
    for _ in range(1000 * SCALE):
        entry = {"uid": 0, "key": ["a"], "content": "Text"} | {
            name: source.choice(values) for name in source.sample(names, 2)
        }
        book = {"entries": {"0": entry}}
        (before,), (after,) = (read_book(each).entries for each in (book, _as_v3(book)))
        differing = [name for name in before.__struct_fields__ if getattr(before, name) != getattr(after, name)]
        assert set(differing) <= {"digest"}, entry


def test_a_damaged_book_is_read_or_refused():
    book = {"entries": [{"keys": ["/(a|b)+c{2}/i", "{{user}}"], "content": content} for content in DECORATED]}
    for text in mutated(dice(), [json.dumps(book)], 1000):
        with suppress(Unreadable):
            assert len(parse_book("book.json", text.encode(), Limits()).entries) <= text.count("{")


def test_a_damaged_scenario_is_read_or_refused_with_a_line_that_it_has():
    pieces = [
        *AWKWARD,
        "&a ",
        "*a",
        "!",
        "!!",
        "<<: ",
        "- ",
        ": ",
        "? ",
        "\\U9999FFFF",
        "\\ud83d",
        "(" * 2000,
        "%YAML 1.",
    ]
    for text in mutated(dice(), SCENARIOS, 200, pieces):
        try:
            line = read_scenario(text.encode()).steps[-1].line
        except Malformed as error:
            line = error.line
        assert line is None or 1 <= line <= len(text.splitlines()) + 1, text


def test_a_scenario_gives_back_any_text_that_was_written_into_it():
    for text in joined(dice(), [*AWKWARD, "No", "12:30", "#", ": ", "- ", "!", "~"], 150):
        for written in (yaml.safe_dump, json.dumps):
            step = read_scenario(written({"steps": [{"user": f"{text}", "model": [text]}]}).encode()).steps[0]
            assert (step.text, step.rounds[0].text) == (text, text)
