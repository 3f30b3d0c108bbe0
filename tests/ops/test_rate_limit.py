import asyncio
import time
from itertools import cycle, islice

import pytest

from storystate.errors import Throttled
from storystate.storage.tenancy.allowances import RateLimiter
from tests.harness.clients import MEMORY, Api, ok, problem, unique
from tests.harness.inside import CountingDatabase, with_database
from tests.harness.processes import wait_until


def test_replicas_share_one_rate_and_say_when_to_retry(replicas, operator):
    author, neighbour = operator.tenant(requests_per_second=3), operator.tenant()
    clients = [Api(url, author.key) for url in replicas.urls]
    began = time.monotonic()
    answers = [client.get("/characters") for client in islice(cycle(clients), 40)]
    seconds = time.monotonic() - began
    assert [answer.status_code for answer in answers[:3]] == [200] * 3
    assert sum(answer.is_success for answer in answers) <= 3 + 3 * seconds
    refused = next(answer for answer in answers if not answer.is_success)
    assert "requests_per_second" in problem(refused, 429)
    assert refused.headers["retry-after"] == "1"
    ok(neighbour.get("/characters"))
    wait_until(lambda: author.get("/characters").is_success, "the bucket to refill")


def test_deleting_works_past_the_rate_and_the_quota(operator, author):
    chat = author.chat(MEMORY, files={"notes.txt": "Salt."})
    first, _ = chat.at("t1").say("Hello.", "Anyone?")
    chat.at("t2").say("Goodbye.")
    operator.limit(author, requests_per_second=1, stored_bytes=1)
    wait_until(lambda: author.get("/characters").status_code == 429, "the limit")
    for path in (f"/messages/{first}", "/turns/t2", ""):
        ok(chat.delete(path))
    for path in ("/files/notes.txt", ""):
        ok(author.delete(f"/characters/{chat.character}{path}"))


async def admitted(limiter, tenant, rate):
    try:
        await limiter.admit(tenant, rate)
    except Throttled:
        return False
    return True


@pytest.mark.parametrize("rate", [1, 7, 99, 100, 500])
def test_a_burst_through_three_replicas_gets_one_seconds_worth(replicas, rate):
    async def burst(database):
        tenant = unique("tenant")
        limiters = islice(cycle([RateLimiter(database) for _ in range(3)]), 3 * rate + 3)
        results = await asyncio.gather(*(admitted(limiter, tenant, rate) for limiter in limiters))
        return sum(results)

    began = time.monotonic()
    count = with_database(replicas.redis_url, burst)
    assert rate <= count <= rate * (1 + time.monotonic() - began)


def test_most_requests_do_not_ask_redis(replicas):
    async def one_by_one(database):
        tenant, limiter = unique("tenant"), RateLimiter(database)
        for _ in range(1000):
            await limiter.admit(tenant, 2000)
        return database.scripts_run

    assert 0 < with_database(replicas.redis_url, one_by_one, CountingDatabase) <= 15
