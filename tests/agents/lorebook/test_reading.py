import pytest

from storystate.contracts.prompts import Early, Spoken
from storystate_workers.agents.lorebook.greetings import Greetings
from tests.agents.lorebook.playing import Story, compiled, entry, world


def card_book(*entries, **fields):
    return {"entries": [{"enabled": True, "extensions": {}} | each for each in entries], **fields}


@pytest.mark.parametrize(
    "wrap",
    [lambda book: book, lambda book: {"spec": "lorebook_v3", "data": book}, lambda book: {"character_book": book}],
)
def test_a_cards_book_is_read_with_its_extensions(wrap):
    at_depth = {"position": 4, "depth": 2, "role": 1, "match_whole_words": False, "scan_depth": 3}
    book = card_book(
        {"keys": ["otter"], "content": "Second", "insertion_order": 2, "secondary_keys": ["unused"]},
        {"keys": ["otter"], "content": "First", "insertion_order": 1},
        {"keys": [], "content": "After", "constant": True, "position": "after_char"},
        {"keys": ["wei"], "content": "Deep", "position": "after_char", "extensions": at_depth},
        {"keys": ["otter"], "content": "@@activate\nOff", "enabled": False},
        {"keys": ["Otter"], "content": "Case", "case_sensitive": True, "extensions": {"case_sensitive": None}},
    )
    parts = Story(document=wrap(book)).parts("weir", ".", "otter")
    assert [(part.text, part.place) for part in parts] == [
        *(("First", "before"), ("Second", "before"), ("After", "after"), ("Deep", "depth"))
    ]
    assert (parts[-1].depth, parts[-1].role) == (2, "user")


def test_the_books_own_settings_hold_unless_the_config_has_others():
    entries = {"keys": ["otter"], "content": "weir"}, {"keys": ["weir"], "content": "Recursed"}
    book = card_book(*entries, scan_depth=3, recursive_scanning=False)
    assert Story(document=book).texts("otter", ".", ".") == ["weir"]
    assert Story(document=book, recursive=True).texts("otter", ".", ".") == ["Recursed", "weir"]


def test_use_regex_makes_patterns_except_in_sillytaverns_exports():
    written = {"keys": ["ot+er", "eel"], "content": "Lore", "use_regex": True}
    said = ("OTTTER", "heels", "ot+er")
    assert [len(Story(document=card_book(written)).texts(text)) for text in said] == [1, 1, 0]
    exported = card_book(written | {"extensions": {"position": 0}})
    assert [len(Story(document=exported).texts(text)) for text in said] == [0, 0, 1]


def test_fields_of_the_wrong_type_have_their_defaults():
    odd = {"order": "x", "position": [], "probability": None, "sticky": -3, "group": {}, "extensions": 1, "role": 1e99}
    entries = [entry("A", None, 7, {}, **odd), "text", {"key": "/e{1,2}l/, weir", "content": "B", "order": "5"}, {}]
    story = Story(document={"entries": entries})
    assert (story.texts("7 eel"), story.texts("weir")) == (["B", "A"], ["B"])


def test_entries_that_share_an_id_keep_their_own_timers():
    story = Story(document={"entries": [entry("A", "a", uid=1, sticky=3), entry("B", "b", uid=1, sticky=3)]})
    assert story.turns("a", "b", ".") == [["A"], ["B", "A"], ["B"]]


@pytest.mark.parametrize(
    ("decorators", "said", "expected"),
    [
        ("@@activate", "..", "##"),
        ("@@dont_activate", "xx", "--"),
        ("@@activate\n@@dont_activate", "..", "##"),
        ("@@activate_only_after 2", "xxxx", "--##"),
        ("@@activate_only_every 2", "xxxx", "#-#-"),
        ("@@keep_activate_after_match", ".x...", "-####"),
        ("@@dont_activate_after_match", ".xxx", "-#--"),
        ("@@scan_depth 3", "x..", "##-"),
        ("@@scan_depth 3\n@@scan_depth 1", "x..", "##-"),
        ("@@additional_keys y, z", ["x", "x z", "z"], "-#-"),
        ("@@exclude_keys y,z", ["x", "x z"], "#-"),
        ("@@is_greeting 0", "x.", "#-"),
        ("@@is_greeting 1", "x.", "--"),
        ("@@unknown 1\n@@@also_unknown\n@@@activate\n@@@dont_activate", "..", "##"),
        ("@@scan_depth 1\n@@@activate", "x.", "#-"),
        ("@@scan_depth deep\r\n@@@activate\r", "..", "##"),
    ],
)
def test_decorators_decide_when_an_entry_activates(decorators, said, expected):
    turns = Story(entry(f"{decorators}\n\nLore\n@@kept", "x")).turns(*said)
    assert turns == [["Lore\n@@kept"] * (mark == "#") for mark in expected]


@pytest.mark.parametrize(
    ("decorators", "expected"),
    [
        ("@@depth 2\n@@role assistant", ("depth", 2, "assistant")),
        ("@@depth -1", ("depth", 0, "system")),
        ("@@reverse_depth 1", ("depth", 4, "system")),
        ("@@depth 2\n@@reverse_depth 1", ("depth", 2, "system")),
        ("@@position after_desc\n@@depth 2", ("after", 0, "system")),
        ("@@position elsewhere\n@@instruct_depth 2", ("before", 0, "system")),
    ],
)
def test_decorators_place_an_entry(decorators, expected):
    (part,) = Story(entry(f"{decorators}\nLore", "x")).parts(*"....x")
    assert (part.place, part.depth, part.role) == expected


def test_an_entry_can_ask_to_be_dropped_first():
    entries = entry("@@ignore_on_max_context\nHigh", constant=True, order=200), entry("Low", "x")
    assert Story(*entries, budget=5).texts("x") == ["Low"]


def test_what_is_not_honoured_is_listed():
    entries = entry("@@is_user_icon a\nA", vectorized=True), entry("B", "k" * 300, position=7, vectorized=False)
    ignored = compiled(world(*entries, entry("@@x\nC", disable=True), entry("@@x\n@@@depth 1\nD"))).ignored
    assert {feature[:17]: ids for feature, ids in ignored.items()} == {
        "`vectorized`": ["0"],
        "`@@is_user_icon`": ["0"],
        "A key of over 256": ["1"],
        "An outlet": ["1"],
    }


def test_a_greeting_is_known_by_its_turn_or_by_its_words():
    greetings = Greetings(
        ["Good morning, {{user}}. Tea?", "Good night, {{user}}. {{random:Tea,Ale}}?", "港へようこそ。"]
    )

    def index(*texts, turn=None):
        return greetings.index_in([Early(Spoken("assistant", None, text), turn) for text in texts])

    assert index("Edited.", turn="greeting-2") == 2
    assert index("An example.", "Good night, Tam. Ale?") == 1
    assert [index("Good morning, Tam. Tea?"), index("港へようこそ！"), index("Good grief."), index()] == [0, 2, 0, 0]
