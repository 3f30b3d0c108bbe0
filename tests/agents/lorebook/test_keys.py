import pytest
import regress
from hypothesis import given, settings
from hypothesis import strategies as st

from storystate_workers.agents.lorebook.clues import clues
from storystate_workers.agents.lorebook.keys import PIECE
from storystate_workers.agents.lorebook.scanning import MOST_CHARACTERS
from tests.agents.lorebook.playing import Story, entry


@pytest.mark.parametrize(
    ("key", "fields", "text", "matches"),
    [
        ("otter", {}, "An OTTER's holt.", True),
        ("otter", {}, "The potter and his otters.", False),
        ("otter", {}, "otter_2", False),
        ("otter", {}, "The potter's otter", True),
        ("otter", {"matchWholeWords": False}, "The potter.", True),
        ("Otter", {"caseSensitive": True}, "An otter.", False),
        ("Otter", {"caseSensitive": True}, "İİİ, an otter, and Otter.", True),
        ("sea otter", {}, "Undersea otters.", True),
        ("川獺", {}, "昨日川獺を見た。", True),
        ("川獺", {}, "a川獺", False),
        ("выдра", {}, "ВЫДРА!", True),
        ("οδός", {}, "ΟΔΌΣ", True),
        ("cafe\u0301", {}, "The caf\u00e9.", True),
        ("caf\u00e9", {}, "The cafe\u0301.", True),
        ("/cafe\u0301/", {}, "The caf\u00e9.", True),
        ("otter", {"disable": "True"}, "otter", False),
        ("otter", {"constant": "true"}, "Nothing.", True),
        ("otter", {"constant": "false"}, "Nothing.", False),
        ("otter", {"keys": ["beaver"]}, "otter", True),
        ("otter", {"keys": ["beaver"]}, "beaver", False),
        ("otter", {"probability": 100, "extensions": {"probability": 0}}, "otter", True),
        ("C++", {}, "I write C++.", True),
        ("  otter ", {}, "otter", True),
        ("", {}, "otter", False),
        ("/ott(er|ar)s?/", {}, "Pottars", True),
        ("/otter/", {}, "Otter", False),
        ("/otter/gi", {}, "Otter", True),
        (r"/\d{3}/", {}, "Room 101", True),
        ("/(otter/", {}, "(otter", False),
        ("/and/or/", {}, "Say /and/or/ here.", True),
        ("{{user}}'s oar", {}, "Where is tam's oar?", True),
        ("Tam", {}, "My name stands before each of my messages.", True),
        ("Wren", {}, "Not the character's.", False),
    ],
)
def test_a_key_matches_as_its_entry_says(key, fields, text, matches):
    assert Story(entry("Lore", key, **fields)).texts(text) == ["Lore"] * matches


def test_the_options_hold_for_entries_that_do_not_overrule_them():
    entries = entry("A", "Otter"), entry("B", "Otter", caseSensitive=False, matchWholeWords=True)
    story = Story(*entries, caseSensitive=True, matchWholeWords=False)
    assert (story.texts("Otters"), story.texts("otter")) == (["A"], ["B"])


@pytest.mark.parametrize("key", ["otter", "/ot+er/"])
def test_each_entry_scans_as_far_back_as_its_depth(key):
    story = Story(entry("Book's", key), *(entry(f"{depth}", key, scanDepth=depth) for depth in (3, 1, 0)))
    assert story.texts("otter") == ["1", "3", "Book's"]
    assert story.texts("otter", "b") == ["3", "Book's"]
    assert story.texts("otter", "b", "c") == ["3"]
    assert story.texts("otter", "b", "c", "d") == []


def test_a_key_is_found_wherever_it_lies_in_a_long_message():
    story = Story(entry("Lore", "sea otter"), entry("Part of a word", "ott"))
    assert all(story.texts("." * length + "sea otter") == ["Lore"] for length in range(PIECE - 20, PIECE + 5))


@pytest.mark.parametrize(
    ("logic", "expected"), [(0, [0, 1, 1]), (1, [1, 1, 0]), (2, [1, 0, 0]), (3, [0, 0, 1])], ids=str
)
def test_secondary_keys_follow_their_logic(logic, expected):
    story = Story(entry("Lore", "otter", keysecondary=["weir", "/eels?/"], selectiveLogic=logic))
    assert [len(story.texts(text)) for text in ("otter", "otter weir", "otter weir eel", "weir")] == [*expected, 0]


def test_secondary_keys_count_only_in_a_selective_entry():
    assert Story(entry("Lore", "otter", keysecondary=["weir"], selective=False)).texts("otter") == ["Lore"]


def test_a_pattern_can_ask_who_said_something():
    story = Story(entry("Lore", r"/\x01{{user}}:[^\x01]*?hello/"), user="T. (the elder)")
    assert (story.texts("hello", "Well."), story.texts("Well.", "I say hello")) == ([], ["Lore"])


def test_a_pattern_runs_only_when_the_text_could_match_it():
    story = Story(entry("Lore", r"/\b(otter|mink)s?\b/i"))
    assert (story.texts("A quiet river."), story.sandbox_calls) == ([], 0)
    assert (story.texts("A potter."), story.sandbox_calls) == ([], 1)


def test_messages_are_scanned_from_the_newest_until_their_room_is_used():
    story, half = Story(entry("Lore", "otter"), scanDepth=3), "." * (MOST_CHARACTERS // 2)
    assert (story.texts("otter", "Hm.", half), story.texts("otter", half, half)) == (["Lore"], [])


def test_keys_that_overlap_without_end_are_given_up():
    story = Story(
        entry("A", *("a" * length for length in range(1, 200))), entry("Early", "otter"), entry("Late", "eel")
    )
    assert story.texts(f"otter {'a' * 150_000} eel") == ["Early"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"\bwol(f|ves)\b", {"wol"}),
        (r"(?:rain|snow)s? ", {"rain", "snow"}),
        (r"colou?r|hue", {"colo", "hue"}),
        (r"(?!winter)\x41\.b[long class]", {".b"}),
        (r"otter|\d", set()),
        (r"(otter){0,2}", set()),
        ("(" * 5000, set()),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_the_clues_are_the_longest_texts_that_a_match_needs(pattern, expected):
    assert clues(pattern, "") == expected


ATOMS = st.sampled_from(
    [*"aabbA.^$", r"\b", r"\w", "[ab]", "[^a]", r"[\]a]", r"\x61", r"\u0062", r"\.", r"\1", "{", "]"]
)
REPEATS = st.sampled_from(["", "", "", "?", "*", "+", "+?", "{0,2}", "{2}", "{1,}", "{00}"])
OPENINGS = st.sampled_from(["(", "(?:", "(?=", "(?!", "(?<!", "(?<n>"])
PATTERNS = st.recursive(
    st.lists(st.tuples(ATOMS, REPEATS).map("".join), max_size=3).map("".join),
    lambda inner: (
        st.tuples(inner, st.sampled_from(["", "|"]), inner).map("".join)
        | st.tuples(OPENINGS, inner, st.just(")"), REPEATS).map("".join)
    ),
    max_leaves=4,
)
TEXTS = ["", *(a + b + c for a in "abA" for b in ("", *"ab.{]") for c in ("", "a", "b", "bb"))]


@settings(max_examples=500)
@given(PATTERNS, st.sampled_from(["", "i"]))
def test_no_match_lacks_a_clue(pattern, flags):
    try:
        regex = regress.Regex(pattern, flags)
    except regress.RegressError:
        return
    if needed := clues(pattern, flags):
        assert [text for text in TEXTS if regex.find(text) and not any(c.lower() in text.lower() for c in needed)] == []


def test_keys_with_macros_are_bounded_and_the_rest_named():
    story = Story(*(entry(f"{n}", f"{{{{user}}}} {n:03} {'x' * 187}") for n in range(101)))
    assert [story.texts(f"Tam {n:03} {'x' * 187}") for n in (99, 100)] == [["99"], []]
    assert list(story.book.ignored.values()) == [["100"]]
