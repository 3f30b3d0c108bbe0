"""The examples in docs/site/, run as they are written."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.chat.frontend import user
from tests.docs.reader import add_innkeeper, follow, pages_with_results, shell_of
from tests.harness.clients import RANDOM, Operator, ok, tool_call
from tests.harness.pages import code_blocks
from tests.harness.processes import ADMIN_KEY, PATIENCE, Deployment, environment
from tests.harness.provider import MODEL, ScriptedProvider, calling
from tests.harness.requirements import require
from tests.tracking.passes import findings

SITE = Path("docs/site")
FIRST_SITE = SITE / "first-site.md"
TSC = Path(".tools/openapi-typescript/node_modules/.bin/tsc").absolute()


def reply_or_findings(request):
    return findings() if "response_format" in request else "Five gold."


@pytest.mark.parametrize("page", [page for page in pages_with_results(SITE) if page != FIRST_SITE], ids=str)
def test_the_shell_examples_give_the_results_shown(page, author, provider, tmp_path):
    provider.fallback = reply_or_findings
    follow(page, author, tmp_path)


def test_the_first_site_gets_a_reply(tmp_path):
    """The page makes its own tenant, so the provider must be the deployment's."""
    with (
        ScriptedProvider(reply_or_findings) as provider,
        Deployment(tmp_path, model_url=provider.url, model=MODEL) as deployment,
    ):
        follow(FIRST_SITE, Operator(deployment.url).tenant(), tmp_path, ADMIN_KEY=ADMIN_KEY)


def test_the_event_stream_prints_the_event_shown(author, tmp_path):
    add_innkeeper(author)
    (script,), (shown,) = (code_blocks(SITE / "events.md", language) for language in ("sh", "text"))
    env = environment(**shell_of(author, tmp_path))
    with subprocess.Popen(["bash", "-euc", script], env=env, stdout=subprocess.PIPE, text=True, process_group=0) as run:
        printed = ""
        while "data: " not in printed and (line := run.stdout.readline()):
            printed += line
        os.killpg(run.pid, signal.SIGTERM)
    assert shown in printed


def test_the_openai_client_swipes(author, provider, monkeypatch, capsys):
    add_innkeeper(author)
    monkeypatch.setenv("URL", author.url)
    monkeypatch.setenv("KEY", author.new_key("player"))
    provider.script(*[calling(tool_call("delta_stat", name="gold", delta=-8)), "Here is your key."] * 2)
    exec(code_blocks(SITE / "chat.md", "python")[0], names := {})
    names["client"].close()
    (kept,) = author.all("/conversations", "conversations", user="ann")
    chat = author.conversation("innkeeper", kept["id"], user="ann")
    assert (capsys.readouterr().out, chat.stat("gold")) == ("Here is your key.\n" * 2, 42)


def test_tool_calls_are_reported_as_shown(author, provider):
    calls, results = map(json.loads, code_blocks(SITE / "chat.md", "json")[0].splitlines())
    (call,) = calls["calls"]
    provider.script(calling(tool_call(call["name"], **json.loads(call["arguments"])) | {"id": call["id"]}), "A hit.")
    body, headers = {"messages": [user("I attack.")]}, {"StoryState-Activity": "true"}
    reported = ok(author.chat(RANDOM).post("/chat/completions", body, headers=headers))["storystate"]
    (result,) = reported[1]["results"]
    results["results"][0] |= {varying: result[varying] for varying in ("ms", "content")}
    assert reported == [calls, results]


def test_an_mcp_client_that_is_set_up_as_shown_lists_the_tools(author):
    chat = author.chat(RANDOM)
    (shown,) = code_blocks(SITE / "mcp.md", "json")
    filled = shown.replace("ID", chat.id).replace("KEY", author.key).replace("http://HOST:8000", author.url)
    server = json.loads(filled)["mcpServers"]["story"]

    async def tools():
        async with (
            httpx2.AsyncClient(headers=server["headers"], timeout=PATIENCE, verify=False) as http,
            Client(streamable_http_client(server["url"], http_client=http)) as client,
        ):
            return (await client.list_tools()).tools

    assert "roll_dice" in [tool.name for tool in asyncio.run(tools())]


@pytest.mark.long
def test_the_typescript_example_compiles(tmp_path):
    require(TSC.exists(), "`make lint` installs the TypeScript compiler")
    shutil.copy("openapi/openapi.ts", tmp_path)
    (tmp_path / "example.ts").write_text(code_blocks(SITE / "api.md", "ts")[0])
    command = [TSC, "--noEmit", "--strict", "--lib", "es2022", "example.ts"]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert compiled.returncode == 0, compiled.stdout
