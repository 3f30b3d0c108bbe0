"""schemathesis against the OpenAPI document: no 5xx, and no answer outside the schema."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from storystate.api.openapi import openapi_document
from tests.fuzz.mutations import SCALE, SEED
from tests.harness.clients import MEMORY, RANDOM, STATS, ok

EXAMPLES = 5 * SCALE
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"

pytestmark = [pytest.mark.long, pytest.mark.timeout(180 + 10 * EXAMPLES)]


def fuzz(tmp_path, client, ids, role):
    """Deletions go last, so that the other operations find what the ids name."""
    document = json.loads(openapi_document())
    # The event stream never ends.
    del document["paths"]["/v1/conversations/{conversation_id}/events"]
    for methods in document["paths"].values():
        for method in [name for name, operation in methods.items() if operation.get("x-roles", [role])[0] != role]:
            del methods[method]
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    fixed = [f'"path.{name}" = "{value}"' for name, value in ids.items()]
    (tmp_path / "schemathesis.toml").write_text("\n".join(["[parameters]", *fixed]))
    for selection in ("--exclude-method", "--include-method"):
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", "openapi.json", "--url", client.url),
            *("--header", f"Authorization: Bearer {client.key}", selection, "DELETE", "--checks", CHECKS),
            *("--phases", "fuzzing", "--max-examples", str(EXAMPLES), "--seed", str(SEED)),
            *("--suppress-health-check", "all", "--warnings", "off", "--generation-database", "none", "--no-color"),
        ]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-8000:] + run.stderr


def test_a_tenants_routes(tmp_path, author, provider):
    provider.fallback = lambda _: "A reply."
    chat = author.chat(MEMORY, STATS, RANDOM, "studio.event-tracker", "studio.history-search")
    chat.at("t1").say({"id": "m1", "role": "user", "content": "hello"})
    run = ok(chat.post("/runs", {"source": "while true do tools.call('user_input', {}) end"}))
    ids = {"character_id": author.character(), "conversation_id": chat.id, "agent_id": MEMORY}
    fuzz(tmp_path, author, ids | {"message_id": "m1", "run_id": run["id"]}, "author")


def test_the_operators_routes(tmp_path, operator, author):
    # This tenant makes no requests, so no generated provider URL is ever called.
    fuzz(tmp_path, operator, {"tenant_id": author.tenant}, "operator")
