import asyncio
import signal
import socket
import time
from functools import partial

import pytest

from storystate.errors import Unavailable
from storystate.storage.redis.database import Script
from tests.harness.inside import with_database
from tests.harness.processes import RedisServer


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("storystate.storage.redis.lines.ANSWER_SECONDS", 1)


@pytest.fixture
def run(tmp_path):

    async def once_connected(scenario, database):
        await database.call("PING")
        await scenario(database, server)

    with RedisServer(tmp_path) as server:
        yield lambda scenario: with_database(server.url, partial(once_connected, scenario))


async def outcome_of(answer):
    with pytest.raises(Unavailable) as failure:
        await answer
    return failure.value.outcome


def test_each_answer_reaches_its_own_caller_past_errors_cancellations_and_unknown_scripts(run):
    async def scenario(database, _):
        large = b"x" * 3_000_000
        database.call("SET", "cancelled", large).cancel()
        wrong, script = database.call("INCR", "cancelled"), database.run(Script("get_all_cells"), ["a", "b"])
        echoes = [database.call("ECHO", number) for number in range(100)]
        assert await database.call("GET", "cancelled") == large
        assert await asyncio.gather(*echoes) == [b"%d" % number for number in range(100)]
        assert ("not an integer" in str(wrong.exception()), await script) == (True, [None, []])

    run(scenario)


def test_a_command_is_not_applied_only_if_it_was_never_sent(run, impatient):
    async def scenario(database, server):
        server.send(signal.SIGSTOP)
        assert await outcome_of(database.call("INCR", "n")) == "unknown"
        server.kill()
        assert await outcome_of(database.call("INCR", "n")) == "not_applied"
        server.start()
        assert await database.call("INCR", "n") == 1

    run(scenario)


@pytest.mark.parametrize(("serves_stale_data", "command"), [("yes", "INCR"), ("no", "GET")])
def test_a_demoted_server_is_unavailable_and_its_connection_is_given_up(run, request, serves_stale_data, command):
    # It never answers, so the link to it stays down.
    successor = socket.create_server(("127.0.0.1", 0))
    request.addfinalizer(successor.close)

    async def scenario(database, _):
        before = await database.call("CLIENT", "ID")
        await database.call("CONFIG", "SET", "replica-serve-stale-data", serves_stale_data)
        await database.call("REPLICAOF", *successor.getsockname())
        assert await outcome_of(database.call(command, "n")) == "not_applied"
        assert await database.call("CLIENT", "ID") != before

    run(scenario)


def test_a_stall_of_this_process_is_not_taken_for_one_of_redis(run, impatient):
    async def scenario(database, _):
        answer = database.call("BLPOP", "nothing", 0.2)
        await asyncio.sleep(0.05)
        time.sleep(2.2)  # noqa: ASYNC251
        assert await answer is None

    run(scenario)
