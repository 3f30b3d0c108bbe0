"""Each kind of row, on two made-up packages, and that the check of the released names sees each kind of break."""

import sys
from importlib import import_module

import pytest

from storystate.released import AliasFinder
from tests.released.python_names import breaks

SHELVES = """
from typing import NamedTuple

class Reading(NamedTuple):
    stamp: str

class Journal:
    def __init__(self, stamp=""):
        self.stamp = stamp

    def since(self, stamp, limit=1):
        return stamp * limit

    @classmethod
    def at(cls, stamp):
        return cls(stamp)

async def read(stamp, *, whole=False): ...

def parse(stamp):
    return stamp.upper()
"""
FILES = {
    "inn/__init__.py": "",
    "inn/state/__init__.py": "",
    "inn/state/shelves.py": SHELVES,
    "inn/queue/__init__.py": "KEPT = 1",
    "inn/queue/lanes.py": "class Lane: ...",
    "inn/background/__init__.py": "",
    "inn/background/sweep.py": "",
    "inn/background/dust.py": "",
    "inn/small/__pycache__/left-behind": "",
    "inn_workers/__init__.py": "",
    "inn_workers/adapters.py": "def shout(journal): return journal.stamp.upper()",
}
ROWS = {
    "inn.shelves": "inn.state.shelves",
    "inn.shelves:Log": "Journal",
    "inn.shelves:Log(mark)": "stamp",
    "inn.shelves:Log.at(mark)": "stamp",
    "inn.shelves:Log.changes(mark)": "stamp",
    "inn.shelves:Reading(mark)": "stamp",
    "inn.shelves:parse(mark)": "stamp",
    "inn.state.shelves:Journal.mark": "stamp",
    "inn.state.shelves:Journal.changes": "since",
    "inn.state.shelves:Journal.shout": "inn_workers.adapters:shout",
    "inn.state.shelves:Reading.mark": "stamp",
    "inn.queue:read_mark": "inn.state.shelves:parse",
    "inn.queue:read_mark(mark)": "stamp",
    "inn.queue:Lane": "inn.queue.lanes:Lane",
    "inn.queue:shout": "inn_workers.adapters:shout",
    "inn.small:Lane": "inn.queue.lanes:Lane",
    "inn.split:Lane": "inn.queue.lanes:Lane",
    "inn.chores": "inn.background",
    "inn.chores.sweep": "inn.background.sweep",
    "inn.chores.lanes": "inn.queue.lanes",
}


@pytest.fixture(autouse=True)
def packages(tmp_path, monkeypatch):
    for path, text in FILES.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [AliasFinder(ROWS), *sys.meta_path])
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("inn", "inn_workers")]:
        del sys.modules[name]


@pytest.mark.parametrize("old", [old for old in ROWS if ":" not in old])
def test_an_old_path_gives_the_same_module_under_its_own_name(old):
    module = import_module(old)
    assert module is import_module(ROWS[old])
    assert module.__name__ == module.__spec__.name == ROWS[old]


def test_a_moved_module_is_an_attribute_of_its_old_package():
    import inn
    from inn.chores import lanes

    assert (inn.shelves.__name__, lanes.__name__) == ("inn.state.shelves", "inn.queue.lanes")


@pytest.mark.parametrize("path", ["inn.queue", "inn.split", "inn.small"])
def test_a_name_is_found_whether_or_not_its_module_is_left(path):
    names = {}
    exec(f"from {path} import *", names)
    assert names["Lane"] is import_module(path).Lane is import_module("inn.queue.lanes").Lane
    assert not hasattr(import_module(path), "Other")


def test_a_target_is_imported_only_when_it_is_asked_for():
    from inn import queue

    assert (queue.KEPT, {"inn_workers", "inn.state"} & sys.modules.keys()) == (1, set())
    assert queue.read_mark(mark="a") == "A"
    assert queue.shout.__module__ == "inn_workers.adapters"


def test_old_members_work_on_objects_that_came_by_the_new_path():
    from inn.state.shelves import Journal, Reading

    journal = Journal("a")
    journal.mark += "b"
    assert (journal.stamp, journal.changes("c", 2), journal.shout(), Reading("d").mark) == ("ab", "cc", "AB", "d")


def test_old_keywords_work_and_nothing_is_wrapped_until_the_old_path_is_imported():
    from inn.state.shelves import Journal

    assert not hasattr(Journal.since, "__wrapped__")
    from inn.shelves import Log, Reading, parse

    assert (Log(mark="a").stamp, Log.at(mark="b").stamp, Log().changes(mark="c")) == ("a", "b", "c")
    assert (Reading(mark="d"), parse(mark="e"), Journal().since(stamp="f")) == (("d",), "E", "f")


def test_the_check_accepts_what_the_rows_keep():
    line = "inn.shelves Log(mark=) .mark .changes(mark,limit=) .at(mark) .shout() Reading(mark) read(stamp)async"
    assert list(breaks(line, ROWS)) == []


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("inn.cellar", "No module"),
        ("inn.chores.dust", "loaded a second time"),
        ("inn.shelves Cell", "Cell is gone"),
        ("inn.shelves Journal .size", "Journal.size is gone"),
        ("inn.shelves Journal .stamp()", "can no longer be called"),
        ("inn.shelves Journal .since(stamp=)", "missing a required argument"),
        ("inn.shelves Journal .since(stamp,count=)", "unexpected keyword"),
        ("inn.shelves Journal .since(stamp,*rest)", "no longer takes"),
        ("inn.shelves Journal .since(limit,stamp)", "no longer has the order"),
        ("inn.shelves read(stamp,whole=)async", "too many positional"),
        ("inn.shelves read(stamp)", "has become a coroutine"),
    ],
)
def test_the_check_sees_a_break(line, fault):
    [found] = breaks(line, ROWS)
    assert fault in found
