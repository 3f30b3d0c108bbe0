"""Loops that meet an error which nobody foresaw. A key of the wrong type makes Redis give one."""

import asyncio
import subprocess
import time
from contextlib import contextmanager

import pytest
from redis import ResponseError

from storystate.storage import keys
from storystate.storage.queue.sandbox_slots import SandboxSlots
from storystate_workers.background.liveness import TOUCH_SECONDS
from tests.harness.clients import MEMORY, Operator
from tests.harness.inside import with_database
from tests.harness.processes import PATIENCE, STORYSTATE, Deployment, environment, status_of, wait_until

pytestmark = pytest.mark.long


@pytest.fixture
def own(tmp_path):
    with Deployment(tmp_path, liveness_file=tmp_path / "alive", erasure_seconds=1) as running:
        yield running
        assert [process.popen.poll() for process in (*running.apis, *running.workers)] == [None, None]


@contextmanager
def spoiled(deployment, key, *witnesses):
    """Begins once each of these processes has logged the error."""
    deployment.redis.set(key, "of the wrong type")
    for process in witnesses:
        wait_until(lambda process=process: "ResponseError" in process.output(), "the error to be logged")
    yield
    deployment.redis.delete(key)


def looks_alive(deployment, seconds):
    file, deadline = deployment.settings["liveness_file"], time.monotonic() + seconds
    file.unlink(missing_ok=True)
    while not file.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return file.exists()


def assert_serves(deployment):
    wait_until(lambda: status_of(f"{deployment.url}/readyz") == 200, "a worker to be counted")
    chat = Operator(deployment.url).tenant().chat(MEMORY)
    chat.call("set_memory", key="worker", value="back")
    assert chat.memories() == {"worker": "back"}


@pytest.mark.parametrize("key", [keys.WORKERS, keys.LISTENERS], ids=["heartbeat", "claiming"])
def test_a_worker_that_cannot_do_its_jobs_does_not_look_alive_and_goes_on_when_it_can(own, key):
    with spoiled(own, key, *own.workers):
        looked_alive = looks_alive(own, 1.5 * TOUCH_SECONDS)
    assert_serves(own)
    assert (looked_alive, looks_alive(own, PATIENCE)) == (False, True)


def test_a_worker_looks_alive_while_redis_is_away(own):
    own.redis_server.kill()
    wait_until(lambda: "Redis is not answering" in own.workers[0].output())
    assert looks_alive(own, PATIENCE)
    own.redis_server.start()


def test_a_chore_that_fails_stops_nothing_else_and_is_begun_again(own):
    with spoiled(own, keys.ERASED, *own.workers):
        assert_serves(own)
        assert looks_alive(own, PATIENCE)
    own.redis.hset(keys.ERASED, mapping={"since": 0, "count": 1})
    wait_until(lambda: not own.redis.exists(keys.ERASED), "the erasure to be done")
    assert own.workers[0].output().count("ResponseError") == 1


def test_both_tiers_go_on_reporting_their_measurements(own):
    with spoiled(own, keys.PROCESSES, *own.apis, *own.workers):
        pass
    wait_until(lambda: own.redis.zcard(keys.PROCESSES) == 2, "both to report")


def test_a_subscription_that_is_refused_is_logged_and_asked_for_again(own):
    own.redis.execute_command("ACL", "SETUSER", "default", "-subscribe")
    own.redis.client_kill_filter(_type="pubsub")
    wait_until(lambda: "NoPermissionError" in own.apis[0].output(), "the refusal to be logged")
    own.redis.execute_command("ACL", "SETUSER", "default", "+subscribe")
    wait_until(lambda: own.redis.pubsub_numsub(keys.ACCESS_CHANNEL)[0][1], "the subscription")


def test_a_call_that_waits_for_a_sandbox_hears_of_the_error_and_the_next_gets_one(deployment, author):
    async def scenario(database):
        slots = SandboxSlots(database)
        async with asyncio.timeout(PATIENCE), slots.running():
            with spoiled(deployment, keys.sandbox_line(author.tenant)), pytest.raises(ResponseError):
                async with slots.hold(author.tenant, 1):
                    pass
            async with slots.hold(author.tenant, 1):
                assert deployment.redis.zcard(keys.sandbox_line(author.tenant)) == 1

    with_database(deployment.redis_url, scenario)


def test_a_wrong_setting_of_a_chore_stops_the_start(deployment, tmp_path):
    env = environment(redis_url=deployment.redis_url, data_dir=tmp_path, erasure_seconds="soon")
    run = subprocess.run([STORYSTATE, "worker"], env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert (run.returncode, "STORYSTATE_ERASURE_SECONDS" in run.stderr) == (1, True)
