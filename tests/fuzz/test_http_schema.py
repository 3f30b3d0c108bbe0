"""schemathesis against the OpenAPI document: no 5xx, and no answer outside the schema.

A request that is generated whole rarely gets past the first check. So each generated part is also sent by itself, in
a request that is otherwise accepted.
"""

import json
from contextlib import suppress
from copy import deepcopy

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode, checks
from schemathesis.core import NOT_SET

from storystate.api.openapi import openapi_document
from tests.fuzz.mutations import SCALE, SEED
from tests.fuzz.stage import QUERIES, Stage, usual_body
from tests.harness.clients import Operator
from tests.harness.processes import Deployment
from tests.harness.provider import ScriptedProvider

EXAMPLES = 3 * SCALE
STREAM = "text/event-stream"
CHECKS = [
    checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
DOCUMENT = json.loads(openapi_document())
ROUTES = {
    operation["operationId"]: (path, method)
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
    # The event stream never ends.
    if operation["operationId"] != "follow_events"
}

pytestmark = [pytest.mark.long, pytest.mark.timeout(180 + 10 * EXAMPLES)]


@pytest.fixture(scope="module")
def schema():
    document = deepcopy(DOCUMENT)
    # OpenAPI 3.1 can only describe a stream whole, as a string. schemathesis holds each event to the schema.
    for path, method in ROUTES.values():
        if stream := document["paths"][path][method]["responses"].get("200", {}).get("content", {}).get(STREAM):
            stream["schema"] = {"type": "object", "required": ["data"]}
    schema = schemathesis.openapi.from_dict(document)
    schema.config.generation.update(with_security_parameters=False)
    return schema


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    """Of a deployment of its own, since generated tenants, keys and limits stay behind."""
    with Deployment(tmp_path_factory.mktemp("fuzzed")) as deployment:
        yield Operator(deployment.url)


@pytest.fixture(scope="module")
def provider():
    with ScriptedProvider(lambda request: '{"calls": []}' if "response_format" in request else "A reply.") as running:
        yield running


@pytest.fixture(scope="module")
def stage_for_reading(operator, provider):
    return Stage(operator, provider)


def generated(operation):
    cases = []
    for mode in GenerationMode:

        @seed(SEED)
        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy(mode))
        def collect(case):
            cases.append(case)

        # A route without parameters has no wrong request.
        with suppress(Unsatisfiable):
            collect()
    return cases


def variations(case, usual):
    """Of the `usual` request: with all that was generated, and with each parameter or field alone."""
    has_body = case.body is not NOT_SET
    yield {"query": case.query or {}, "headers": dict(case.headers or {}), "body": case.body}
    for part in ("query", "headers"):
        yield from (usual | {part: usual[part] | {name: value}} for name, value in (getattr(case, part) or {}).items())
    if has_body and isinstance(case.body, dict) and isinstance(usual["body"], dict):
        yield from (usual | {"body": usual["body"] | {name: value}} for name, value in case.body.items())
    elif has_body:
        yield usual | {"body": case.body}
    yield from (usual | {"ids": {name: value}} for name, value in (case.path_parameters or {}).items())


def with_own_address(body, url):
    """No generated address may be stored as a provider's, since the service would call it."""
    if not isinstance(body, dict):
        return body
    return body | {
        name: body[name] | {"url": url} for name in ("provider", "moderation") if isinstance(body.get(name), dict)
    }


@pytest.mark.parametrize("name", ROUTES)
def test_a_route_is_reached_and_answers_as_documented(name, schema, operator, provider, stage_for_reading):
    path, method = ROUTES[name]
    operation, described = schema[path][method], DOCUMENT["paths"][path][method]
    media_type = next(iter(described.get("requestBody", {}).get("content", ())), None)
    cases = generated(operation)

    def send(stage, role, query, headers, body, ids=None):
        case = operation.Case(
            path_parameters={each.name: (stage.ids | (ids or {}))[each.name] for each in operation.path_parameters},
            query=query,
            headers=headers | {"Authorization": f"Bearer {stage.keys[role]}"},
            body=with_own_address(body, provider.url),
            media_type=media_type,
        )
        return case.call_and_validate(base_url=operator.url, checks=CHECKS, timeout=60)

    for role in [role for role in described.get("x-roles", ["author"]) if role in stage_for_reading.keys]:
        stage = stage_for_reading if method == "get" else Stage(operator, provider)
        body = usual_body(name, role)
        query = QUERIES.get(name, {})
        if role == "operator" and name in {"get_usage", "change_user"}:
            query = query | {"tenant": stage.ids["tenant_id"]}
        usual = {"query": query, "headers": {}, "body": NOT_SET if body is None else body}
        answer = send(stage, role, **usual)
        assert answer.status_code < 300, f"{role}: {answer.text}"
        requests = {repr(request): request for case in cases for request in variations(case, usual) if request != usual}
        for request in requests.values():
            if method == "delete" and answer.status_code < 300 and "ids" not in request:
                stage = Stage(operator, provider)
            answer = send(stage, role, **request)
