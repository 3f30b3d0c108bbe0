"""Whether the summary's figures can be trusted."""

import time
from collections import Counter
from datetime import datetime
from types import SimpleNamespace

import pytest

from storystate.errors import Invalid, Throttled, TooLarge
from storystate.storage.tenancy import metrics
from storystate.storage.tenancy.metrics import STEP_SECONDS, RecentCounts, current_step
from storystate.telemetry import timings
from storystate.telemetry.refusals import limit_behind
from storystate.telemetry.timings import summarize_traffic
from tests.harness.clients import Operator, ok, problem
from tests.harness.inside import with_database
from tests.harness.processes import Deployment, wait_until
from tests.harness.provider import Refuse
from tests.hosting.playing import say


def test_the_rate_is_over_the_time_that_was_measured():
    traffic = summarize_traffic({0: Counter(), 10: Counter(watched=9), 20: Counter({"0.01": 100})})
    assert [step.measured_seconds for step in traffic.history] == [0, 10, 10]
    assert traffic.requests_per_second == 5


def test_a_steady_load_that_is_reported_only_after_an_outage_is_steady(deployment, monkeypatch):
    # Long ago, so that no other process counts in these steps.
    clock = SimpleNamespace(time=lambda: now)
    now = began = 1_000_000_000
    for module in (metrics, timings):
        monkeypatch.setattr(module, "time", clock)
    timings.take_traffic()
    monkeypatch.setattr(timings, "unreported", RecentCounts())
    for now in range(began, began + 45):
        for _ in range(5):
            timings.record_traffic(11.3 if now == began + 12 else 0.01, 503, "steady")
    now = began + 45

    async def report_and_read(database):
        await metrics.report("steady", None, {}, *timings.take_traffic()).commit(database)
        return await metrics.recent_steps(database), await metrics.recent_by_tenant(database, ["steady"], "requests")

    steps, of_tenant = with_database(deployment.redis_url, report_and_read)
    traffic = summarize_traffic(steps)
    drawn = [(step.requests, step.errors, step.measured_seconds) for step in traffic.history]
    assert drawn == [(0, 0, 0)] * 25 + [(50, 50, 10)] * 4 + [(25, 25, 5)]
    assert (traffic.requests_per_second, of_tenant) == (5, [225])
    assert 10_000 < traffic.latency_ms.p99 <= 11_300


@pytest.mark.parametrize(("bucket", "slowest_ms", "least_ms"), [("30.0", 11_300, 10_000), ("+Inf", 90_000, 80_000)])
def test_no_quantile_is_above_the_slowest_request(bucket, slowest_ms, least_ms):
    counts = Counter({"0.01": 80, bucket: 20, "slowest:8": 3, f"slowest:{slowest_ms}": 1})
    assert least_ms < summarize_traffic({0: counts}).latency_ms.p99 <= slowest_ms


@pytest.mark.parametrize(
    ("refusal", "limit"),
    [
        (TooLarge("'limit json_depth' is too large (limit file_bytes)."), "file_bytes"),
        (TooLarge("Full (the user's limit stored_bytes, or the tenant's user_stored_bytes)."), "user_stored_bytes"),
        (Throttled("Busy (limit made_up)."), "other"),
        (Invalid("Too deep (limit json_depth)."), None),
    ],
)
def test_a_refusal_is_counted_under_a_known_limit(refusal, limit):
    assert limit_behind(refusal) == limit


@pytest.mark.long
def test_refusals_are_counted_by_limit_and_a_providers_is_not_the_tenants(operator, author, provider):
    provider.attach(operator, author)
    chat = author.chat()
    provider.script(Refuse(429, {"error": {"message": "No credit.", "code": "insufficient_quota"}}))
    assert say(chat).status_code == 429
    operator.limit(author, stored_bytes=1)
    problem(chat.post("/messages", {"messages": [{"role": "user", "content": "Hello."}]}), 413)
    wait_until(lambda: operator.usage_of(author)["refusals"] == {"provider": 1, "stored_bytes": 1})
    assert operator.usage_of(author)["throttled"] == 0


@pytest.mark.long
def test_an_outages_requests_stay_in_their_own_steps_and_with_their_tenant(tmp_path):
    with Deployment(tmp_path, workers=0) as deployment:
        operator = Operator(deployment.url)
        author = operator.tenant()
        ok(author.get("/keys"))
        deployment.redis_server.kill()
        for _ in range(3):
            problem(author.get("/keys"), 503)
            # So that the key is no longer remembered.
            time.sleep(1.1)
        last = current_step()
        wait_until(lambda: current_step() >= last + STEP_SECONDS)
        deployment.redis_server.start()

        def steps_with_errors():
            history = operator.get("/ops/summary").json().get("traffic", {}).get("history", [])
            return sum(step["errors"] for step in history) == 3 and [step for step in history if step["errors"]]

        assert all(datetime.fromisoformat(step["time"]).timestamp() <= last for step in wait_until(steps_with_errors))
        assert operator.usage_of(author)["errors"] == 3
