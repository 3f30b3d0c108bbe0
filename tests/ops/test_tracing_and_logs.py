import json
import logging
import secrets
import subprocess

import pytest

from storystate.logs import JsonFormatter, TextFormatter
from tests.harness.clients import MEMORY, Operator, tool_call
from tests.harness.processes import ADMIN_KEY, PATIENCE, STORYSTATE, environment, wait_until
from tests.harness.provider import KEY, Refuse

CALLERS_SPAN = "00f067aa0ba902b7"


def log_entries(*processes):
    return [json.loads(line) for process in processes for line in process.output().splitlines()]


def call_in_new_trace(chat, call):
    trace = secrets.token_hex(16)
    answer = chat.post("/tool-calls", {"tool_calls": [call]}, headers={"traceparent": f"00-{trace}-{CALLERS_SPAN}-01"})
    assert answer.headers["x-trace-id"] == trace
    return trace


def whole_trace(collector, trace):
    def arrived():
        spans = collector.spans(trace)
        return {span.kind for span in spans} >= {"server", "consumer"} and spans

    return wait_until(arrived, "both tiers to export")


def test_one_trace_runs_from_the_request_through_queue_and_sandbox_to_the_commit(replicas, collector, author, oracle):
    trace = call_in_new_trace(author.conversation(oracle), tool_call("rest"))
    spans = {span.id: span for span in whole_trace(collector, trace)}
    parents = {span.name: spans[span.parent].name if span.parent in spans else span.parent for span in spans.values()}
    request = "POST /v1/conversations/{conversation_id}/tool-calls"
    expected = {"queue": request, "CallTools": "queue", "sandbox.call": "CallTools", "commit": "CallTools"}
    assert parents == {request: CALLERS_SPAN, **expected}
    assert {span.service for span in spans.values()} == {"storystate-api", "storystate-worker"}
    for tier in (replicas.apis, replicas.workers):
        assert trace in {entry.get("trace_id") for entry in log_entries(*tier)}


@pytest.mark.parametrize("given", [None, "nonsense", "00-" + "ab" * 16 + f"-{CALLERS_SPAN}-01"])
def test_without_an_exporter_a_request_still_has_a_trace_id(deployment, given):
    answer = Operator(deployment.url).request("GET", "/nothing", headers=given and {"traceparent": given})
    trace = answer.headers["x-trace-id"]
    assert len(bytes.fromhex(trace)) == 16
    assert (trace == "ab" * 16) == (given not in (None, "nonsense"))


def test_no_story_text_id_or_key_reaches_logs_traces_or_metrics(
    replicas, collector, operator, author, oracle, provider
):
    secret = "the-butler-did-it"
    chat = author.conversation(author.character(MEMORY, name=secret), name=secret, user=secret)
    chat.at(secret).call("set_memory", key=secret, value=secret)
    chat.say(secret)
    for refused in (chat.get(f"/{secret}", q=secret), chat.get("/stores", turn=secret * 2), chat.put("", {secret: 1})):
        assert refused.is_client_error
    provider.script(Refuse(400, {"error": secret}))
    risky = author.conversation(oracle)
    risky.refusal("ask")
    whole_trace(collector, call_in_new_trace(risky, tool_call("fail", text=secret)))
    written = [
        json.dumps(log_entries(*replicas.apis, *replicas.workers)),
        b"".join(collector.bodies).decode("latin-1"),
        operator.get("/ops/summary").text,
        str(replicas.redis.hkeys("ss:metrics:totals")),
    ]
    assert [word for word in (secret, author.key, ADMIN_KEY, KEY) for text in written if word in text] == []


@pytest.mark.parametrize("formatter", [JsonFormatter(), TextFormatter()])
def test_an_exception_is_logged_with_its_place_and_without_its_message(formatter):
    story = "butler"
    try:
        try:
            raise ExceptionGroup(story, [KeyError(story), OSError(28, "No space left on device", story)])
        except ExceptionGroup as group:
            raise ValueError(story) from group
    except ValueError as error:
        line = formatter.format(logging.makeLogRecord({"msg": "\ud800", "levelname": "E", "exc_info": (0, error, 0)}))
    assert story not in line
    assert all(word in line for word in ("KeyError", "ValueError", "No space left", __file__))


@pytest.mark.parametrize(
    ("tier", "wrong", "cause"),
    [
        (["api", "--port", "0"], {"model_timeout": "soon"}, "STORYSTATE_MODEL_TIMEOUT"),
        (["worker"], {"snapshot_seconds": 0}, "STORYSTATE_SNAPSHOT_SECONDS"),
        (["worker"], {"snapshot_url": "/var/snapshots"}, "s3://BUCKET/PREFIX"),
        (["worker"], {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "can only be http/protobuf"),
    ],
)
def test_a_wrong_setting_is_named_at_the_start(replicas, tier, wrong, cause):
    env = environment(**replicas.settings | wrong)
    started = subprocess.run([STORYSTATE, *tier], env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert started.returncode == 1
    assert started.stderr.startswith("Error: ")
    assert cause in started.stderr
