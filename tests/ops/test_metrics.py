import re
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from storystate.contracts.ops import Series
from storystate.storage.redis.transaction import Stale
from storystate.storage.tenancy import metrics
from storystate.storage.tenancy.metrics import RecentCounts
from storystate.telemetry.timings import summarize_traffic
from tests.harness.clients import MEMORY, Api, Operator, ok, problem, unique
from tests.harness.inside import with_database
from tests.harness.processes import Deployment, wait_until

pytestmark = pytest.mark.long


def samples(url, key):
    answer = Api(url, key, "").get("/metrics")
    assert (answer.status_code, answer.headers["content-type"][:10]) == (200, "text/plain")
    return [sample for family in text_string_to_metric_families(answer.text) for sample in family.samples]


def total(client, name, **labels):
    found = samples(client.url, client.key)
    return sum(each.value for each in found if each.name == name and labels.items() <= each.labels.items())


def test_only_an_operator_or_a_monitor_may_look(operator, author):
    monitor = ok(operator.post("/keys", {"role": "monitor"}))["key"]
    for path in ("/metrics", "/v1/ops/summary"):
        problem(Api(operator.url, None, "").get(path), 401)
        problem(Api(operator.url, author.key, "").get(path), 403)
        assert Api(operator.url, monitor, "").get(path).status_code == 200


def test_any_replica_reports_the_requests_and_jobs_of_all(replicas, operator, author):
    chat, route = author.chat(MEMORY), "/v1/conversations/{conversation_id}/stores/{agent_id}/default"
    for url in replicas.urls * 3:
        ok(chat.via(url).post(f"/stores/{MEMORY}/default"))
    for client in (Api(url, operator.key) for url in replicas.urls):
        wait_until(lambda client=client: total(client, "storystate_http_requests_total", route=route) == 6)
        wait_until(lambda client=client: total(client, "storystate_jobs_total", operation="SaveDefault") == 6)
        assert total(client, "storystate_http_request_duration_seconds_bucket", route=route, le="+Inf") == 6
        assert total(client, "storystate_http_request_duration_seconds_sum", route=route) > 0
        assert total(client, "storystate_workers") == 2


def test_clients_cannot_make_up_labels(operator, author):
    invented = unique("invented")
    author.get(f"/{invented}")
    author.get(f"/conversations/{invented}")
    author.request("PROPFIND", "/characters")
    wait_until(lambda: total(operator, "storystate_http_requests_total", method="OTHER", route="unmatched"))
    labels = {value for sample in samples(operator.url, operator.key) for value in sample.labels.values()}
    assert not any(word in label for label in labels for word in (invented, author.tenant, "PROPFIND"))


@pytest.fixture
def busy(operator, author, oracle, provider):
    """The tenant has used the model, had a sandbox killed, and been throttled."""
    chat = author.conversation(oracle)
    provider.script("Yes.")
    chat.call("ask")
    operator.limit(author, cpu_seconds=0.1, requests_per_second=2)
    assert "CPU" in chat.refusal("spin")
    wait_until(lambda: author.get("/characters").status_code == 429)


def test_what_happens_in_workers_reaches_metrics_and_the_summary(operator, author, busy):
    usage = partial(operator.usage_of, author)

    wait_until(lambda: total(operator, "storystate_sandbox_kills_total", reason="cpu") and usage()["throttled"])
    wait_until(lambda: total(operator, "storystate_model_tokens_total", kind="prompt") >= 100)
    expected = {"characters": 1, "conversations": 1, "model_tokens_today": 110, "queued_jobs": 0, "throttled": 1}
    assert expected.items() <= usage().items()
    assert usage()["stored_bytes"] > 0
    summary = ok(operator.get("/ops/summary"))
    assert summary["sandbox_kills"]["cpu"] >= 1
    assert [process["tier"] for process in summary["processes"]] == ["api", "api", "worker", "worker"]
    assert summary["traffic"]["requests"] >= usage()["requests"] >= 5
    assert summary["redis"]["durable"] is True
    assert summary["snapshot_lag_seconds"] >= 0


def test_counts_outlast_a_full_redis_and_a_dead_one(tmp_path):
    with Deployment(tmp_path, workers=0) as deployment:
        operator = Operator(deployment.url)
        deployment.redis.config_set("maxmemory", 1)
        problem(operator.post("/tenants", {"id": "a"}), 503)
        wait_until(lambda: total(operator, "storystate_http_requests_total", status="503") == 1)
        deployment.redis_server.kill()
        for _ in range(3):
            problem(operator.get("/tenants"), 503)
        deployment.redis_server.start()
        wait_until(lambda: operator.get("/ops/summary").json().get("traffic", {}).get("errors") == 4)
        assert total(operator, "storystate_http_requests_total", route="/v1/tenants", status="503") == 4


def test_a_report_that_is_sent_again_is_counted_once(deployment):
    series = Series(unique("test").replace("-", "_") + "_total", "counter", "")

    async def send_twice(database):
        report = metrics.report("test", None, {series: 2}, RecentCounts())
        await report.commit(database)
        with pytest.raises(Stale):
            await report.commit(database)
        return (await metrics.totals(database))[series]

    assert with_database(deployment.redis_url, send_twice) == 2


@pytest.fixture(scope="module")
def archiving(tmp_path_factory):
    """The operator of a deployment that has archived a conversation, and woken it."""
    with Deployment(tmp_path_factory.mktemp("archiving"), archive_seconds=0.5) as deployment:
        operator = Operator(deployment.url)
        chat = operator.tenant().chat()
        wait_until(lambda: total(operator, "storystate_archived_conversations") == 1, "the archiving")
        chat.say("Good morning.")
        yield operator


def test_archivings_and_wake_ups_are_counted(archiving):
    wait_until(lambda: total(archiving, "storystate_wake_duration_seconds_count") >= 1)
    wait_until(lambda: total(archiving, "storystate_archivings_total") >= 2)
    assert total(archiving, "storystate_archive_failures_total") == 0


@pytest.mark.parametrize(
    "file", ["deploy/grafana/dashboard.json", "deploy/prometheus/alerts.yml", "docs/operators/monitoring.md"]
)
def test_every_metric_that_is_named_exists(operator, busy, archiving, file):
    named = set(re.findall(r"\bstorystate_[a-z_]+", Path(file).read_text()))
    assert len(named) > 10

    def missing():
        served = {sample.name for each in (operator, archiving) for sample in samples(each.url, each.key)}
        return named - served - {name.removesuffix("_bucket") for name in served}

    with suppress(AssertionError):
        wait_until(lambda: not missing())
    assert missing() == set()


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"0.001": 100}, (0.5, 0.95, 0.99)),
        ({"0.01": 90, "1.0": 10}, (7.78, 750, 950)),
        ({"+Inf": 1}, (60_000, 60_000, 60_000)),
    ],
)
def test_latency_is_interpolated_within_a_bucket(counts, expected):
    latency = summarize_traffic({0: Counter(counts), 10: Counter()}).latency_ms
    assert (latency.p50, latency.p95, latency.p99) == expected


def test_a_worker_keeps_its_liveness_file_fresh(replicas):
    file = replicas.settings["liveness_file"]
    file.unlink(missing_ok=True)
    wait_until(file.exists)
