"""Cells, with their staging, paging and memory of what was read, must behave like an ordered dict."""

import random
from contextlib import suppress

import pytest

from storystate.storage.keys import Shelf
from storystate.storage.redis.transaction import Transaction
from storystate.storage.state import cells as cells_module
from storystate.storage.state import memos, shelves
from storystate.storage.state.cells import Cells, Known
from tests.harness.inside import with_database
from tests.harness.processes import RedisServer

KEYS = [f"k{number}" for number in range(14)]


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("cells"), "--appendonly", "no") as server:
        yield server.url


async def unchanged(_mark):
    return {}


async def write(dice, cells, model):
    key, value = dice.choice(KEYS), b"%d" % dice.randrange(100)
    match dice.choice(["put", "put", "move", "delete", "append", "trim"]):
        case "put":
            await cells.put("c", key, value)
            model[key] = value
        case "move":
            await cells.put("c", key, value, move_to_end=True)
            model.pop(key, None)
            model[key] = value
        case "delete":
            assert await cells.delete("c", key) == (model.pop(key, None) is not None)
        case "append":
            model[cells.append("c", value)] = value
        case "trim":
            await cells.trim("c", 12)
            for oldest in list(model)[:-12]:
                del model[oldest]


async def read(dice, cells, model):
    key, reverse, limit = dice.choice(KEYS), dice.random() < 0.7, dice.randint(1, 5)
    if dice.random() < 0.5:
        assert (await cells.get("c", key), await cells.count("c")) == (model.get(key), len(model))
        return
    expected, after = list(model.items())[:: -1 if reverse else 1], None
    for start in range(0, dice.choice([1, 6, 99]), limit):
        rows, after = await cells.page("c", after, limit, reverse=reverse)
        assert [(row.key, row.value) for row in rows] == expected[start : start + limit]
        assert (after is None) == (start + limit >= len(expected))
        if after is None:
            break


async def play(database, dice, shelf):
    model, position, known = {}, 0, None
    for _ in range(150):
        cells = Cells(database, shelf, position, unchanged, known if dice.random() < 0.8 else None)
        for _ in range(dice.randint(1, 5)):
            await dice.choice([read, write])(dice, cells, model)
            with suppress(ZeroDivisionError), cells.savepoint():
                await dice.choice([read, write])(dice, cells, dict(model))
                raise ZeroDivisionError
        transaction = Transaction()
        shelves.write(transaction, shelf, cells.changes())
        await transaction.commit(database)
        position, known = cells.last_position, cells.once_committed()
        assert known.value_bytes == sum(len(cell.value) for cell in known.cells["c"].values() if cell)


@pytest.mark.parametrize(("seed", "page_size"), [(0, 3), (1, 30), (2, 2000), (3, 2000)])
def test_cells_agree_with_an_ordered_dict(redis_url, monkeypatch, seed, page_size):
    monkeypatch.setattr(cells_module, "PAGE_SIZE", page_size)

    with_database(redis_url, lambda database: play(database, random.Random(seed), Shelf(f"owner-{seed}", "state")))


@pytest.mark.parametrize("lens", [None, unchanged])
def test_the_names_of_missing_cells_count_against_a_memos_size(redis_url, lens):
    async def miss(database):
        cells = Cells(database, Shelf("long-names", "state"), 0, lens)
        assert await cells.get("c", "x" * memos.BYTES_EACH) is None
        return cells.once_committed()

    known = with_database(redis_url, miss)
    memos.keep("long-names", memos.Memo("version", Known({}, {}, {}, 0), 0, known))
    assert memos.recall("long-names", "version") is None
