import pytest

from tests.agents.lorebook.playing import entry, world
from tests.harness.clients import ok

LOREBOOK = {"id": "char.lore", "implementation": "studio.lorebook", "contextFile": ".lore.json"}


def saved(author, book, **options):
    return ok(author.get(f"/characters/{author.character(LOREBOOK | options, files={'.lore.json': book})}"))


@pytest.mark.parametrize(
    ("book", "options", "cause"),
    [
        ("{", {}, "JSON"),
        ({"name": "No book"}, {}, "no `entries`"),
        ([], {}, "no `entries`"),
        (world(), {"contextFile": ".lores.json"}, "Did you mean '.lore.json'"),
        (world(), {"scanDepth": -1}, "scanDepth"),
        (world(), {"placement": "early"}, "placement"),
        (world(), {"scope": "user"}, "scope"),
    ],
)
def test_a_book_that_cannot_work_is_inactive_and_says_why(author, book, options, cause):
    character = saved(author, book, **options)
    (fault,) = character["diagnostics"]
    assert (fault["severity"], character["agents"][0]["active"]) == ("error", False)
    assert cause in fault["message"]


def test_saving_warns_of_what_will_not_play_as_written(author):
    entries = entry("{{getvar::x}}", "/(/"), entry("x" * 51, "/fine/", vectorized=True)
    character = saved(author, world(*entries, *[entry("y" * 30, constant=True)] * 2), budget=50)
    expected = ("entry 1 is longer", "have 60 characters", "`vectorized`", "/(/ of entry 0", "{{getvar}}")
    for part, warning in zip(expected, character["diagnostics"], strict=True):
        assert part in warning["message"]
    assert character["agents"][0]["active"]


def test_a_book_may_be_listed_plainly_and_offers_no_tool(author):
    chat = author.chat({"id": "studio.lorebook", "contextFile": ".lore.json"}, LOREBOOK, files={".lore.json": world()})
    assert ok(author.get(f"/characters/{chat.character}"))["diagnostics"] == []
    assert chat.preload()["tools"] == []
