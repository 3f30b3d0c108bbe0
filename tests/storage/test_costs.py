"""Work is counted in the bytes that cross to and from Redis, which unlike time is the same on any machine."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.harness.clients import MEMORY, RANDOM, STATS, Operator
from tests.harness.processes import Deployment
from tests.harness.stored import bytes_exchanged

MEMORIES = 10_000
# The large store is about 1 MB. Heartbeats and background chores add a little to any measurement.
SMALL = 40_000


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("costs"), snapshot_seconds=3600) as running:
        yield running


def test_a_write_a_swipe_and_a_preload_do_not_touch_the_rest_of_a_large_store(quiet):
    chat = Operator(quiet.url).tenant().chat(MEMORY, STATS)
    chat.set_store(MEMORY, {"memories": {f"fact {n}": "x" * 90 for n in range(MEMORIES)}})
    chat.command("stats delta HP 1\n" * 5000)
    # A new worker has nothing cached.
    quiet.restart_worker()

    traffic = partial(bytes_exchanged, quiet.redis)

    assert traffic(lambda: chat.at("A", "start").call("set_memory", key="fact 5000", value="new")) < SMALL
    assert traffic(lambda: chat.at("B", "start").call("delta_stat", name="hp", delta=1)) < SMALL
    assert traffic(lambda: chat.at("A").preload(budget=2000)) < SMALL
    assert traffic(lambda: chat.move_head("A")) < SMALL
    assert traffic(lambda: chat.memories()) > 20 * SMALL


def test_a_batch_of_rolls_does_not_step_through_the_history_for_each_one(quiet):
    chat = Operator(quiet.url).tenant().chat(RANDOM)
    chat.set_store(RANDOM, {"history": [{"time": "2020-01-01T00:00:00Z", "query": "6", "rolls": [], "total": 1}] * 100})
    # Coming back from another branch, the worker has nothing cached.
    chat.at("other").command("roll 6")
    before = quiet.redis.info("commandstats")["cmdstat_evalsha"]["calls"]
    chat.at("start").command("roll 6\n" * 100)
    assert quiet.redis.info("commandstats")["cmdstat_evalsha"]["calls"] - before < 1000
    assert [roll["time"].startswith("2020") for roll in chat.at("start").store(RANDOM)["history"]] == [False] * 100


def test_a_read_sees_one_turn_while_writes_move_between_branches(quiet):
    chat = Operator(quiet.url).tenant().chat(MEMORY)
    for turn in "AB":
        chat.at(turn, "start").set_store(MEMORY, {"memories": {f"{turn}{n}": turn for n in range(2500)}})
    with ThreadPoolExecutor(1) as threads:
        moving = threads.submit(lambda: [chat.move_head(turn) for turn in "AB" * 5])
        seen = [list(chat.at("A").memories())]
        while not moving.done():
            seen.append(list(chat.at("A").memories()))
        moving.result()
    assert all(keys == [f"A{n}" for n in range(2500)] for keys in seen)
