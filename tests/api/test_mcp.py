"""`/mcp`, through the official client, and by hand for what that client would never send."""

import asyncio
from contextlib import asynccontextmanager
from decimal import Decimal

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.harness.clients import STATS, ok, problem
from tests.harness.processes import PATIENCE, Deployment

CURRENT, EARLIER = "2026-07-28", "2025-11-25"
CONTEXT = "storystate://context"


@pytest.fixture
def chat(author):
    files = {f"{STATS}.agent.json": {"stats": {"gold": {"value": 100}}}}
    return author.conversation(author.character(STATS, files=files), "the inn", user="ann")


@asynccontextmanager
async def connected(chat, mode="auto", query="", **options):
    headers = {"Authorization": f"Bearer {chat.key}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=PATIENCE, verify=False, **options) as http,
        Client(streamable_http_client(f"{chat.url}{chat.prefix}/mcp{query}", http_client=http), mode=mode) as client,
    ):
        yield client


def message(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def post_current(chat, method, version=CURRENT, headers=None, **params):
    meta = {"io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {}}
    headers = {"MCP-Protocol-Version": version, "Mcp-Method": method} | (headers or {})
    return chat.post("/mcp", message(method, _meta=meta, **params), headers=headers)


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


@pytest.mark.parametrize(("mode", "version"), [("auto", CURRENT), ("legacy", EARLIER)])
def test_a_client_calls_the_tools_and_reads_the_context(author, chat, mode, version):
    async def play():
        async with connected(chat.via(key=author.new_key("player", user="ann")), mode) as client:
            assert client.protocol_version == version
            tools = [(tool.name, tool.description, tool.input_schema) for tool in (await client.list_tools()).tools]
            assert tools == [tuple(tool["function"].values()) for tool in chat.preload()["tools"]]
            assert (await client.list_resource_templates()).resource_templates == []
            (resource,) = (await client.list_resources()).resources
            assert "100" in (await client.read_resource(resource.uri)).contents[0].text

            paid = await client.call_tool("delta_stat", {"name": "gold", "delta": -8})
            assert (paid.is_error, chat.stat("gold")) == (False, 92)
            assert "92" in paid.content[0].text
            assert (await client.read_resource(resource.uri)).contents[0].text == chat.preload()["context"]

    asyncio.run(play())


@pytest.mark.parametrize(("mode", "no_resource"), [("auto", -32602), ("legacy", -32002)])
def test_a_wrong_call_is_a_result_for_the_model_and_a_wrong_name_an_error(chat, mode, no_resource):
    async def play():
        async with connected(chat, mode) as client:
            wrong = await client.call_tool("delta_stat", {"name": "gold"})
            assert wrong.is_error
            assert "delta" in wrong.content[0].text
            with pytest.raises(MCPError, match="delta_stat") as raised:
                await client.call_tool("délta_stat")
            assert raised.value.code == -32602
            with pytest.raises(MCPError, match=CONTEXT) as raised:
                await client.read_resource("storystate://instructions")
            assert raised.value.code == no_resource

    asyncio.run(play())


def test_the_url_can_name_a_turn_so_that_a_swipe_pays_once(chat):
    async def pay(turn):
        async with connected(chat, query=f"?turn={turn}&parent=start") as client:
            return (await client.call_tool("delta_stat", {"name": "gold", "delta": -8})).meta["storystate/turn"]

    assert [asyncio.run(pay(turn)) for turn in ("a", "b")] == ["a", "b"]
    assert (chat.head(), chat.stat("gold")) == ("b", 92)


def test_any_replica_answers_and_only_listed_origins_get_in(chat, deployment, tmp_path):
    origin, ports = "https://chat.example", []

    async def play(other):
        async def alternate(request):
            request.url = request.url.copy_with(port=httpx2.URL((chat.url, other)[len(ports) % 2]).port)
            ports.append(request.url.port)

        async with connected(chat, "legacy", event_hooks={"request": [alternate]}) as client:
            for _ in range(3):
                await client.call_tool("delta_stat", {"name": "gold", "delta": -1})

    with Deployment(tmp_path, deployment.redis_url, workers=0, cors_origins=origin) as second:
        asyncio.run(play(second.url))
        assert (len(set(ports)), chat.stat("gold")) == (2, 97)
        allowed = chat.via(second.url).post("/mcp", message("ping"), headers={"Origin": origin})
        assert ok(allowed) == {"jsonrpc": "2.0", "id": 1, "result": {}}
        problem(chat.via(second.url).post("/mcp", message("ping"), headers={"Origin": "https://other.example"}), 403)
    problem(chat.post("/mcp", message("ping"), headers={"Origin": origin}), 403)


def test_numbers_keep_every_digit_and_a_retry_has_no_second_effect(chat):
    body = b"""{"jsonrpc": "2.0", "id": 123456789012345678901234567890, "method": "tools/call",
        "params": {"name": "delta_stat", "arguments": {"name": "gold", "delta": 0.100000000000000000001}}}"""
    for _ in range(2):
        answer = ok(chat.post("/mcp", content=body, headers={"Idempotency-Key": "once"}))
        assert answer["id"] == 123456789012345678901234567890
    assert chat.stat("gold") == Decimal("100.100000000000000000001")


def test_notes_follow_the_context(author):
    ok(author.put("/characters/noted", {"config": {"agents": [STATS], "notes": [{"text": "Be grim."}]}, "files": {}}))
    contents = ok(author.conversation("noted").post("/mcp", message("resources/read", uri=CONTEXT)))["result"][
        "contents"
    ]
    assert contents[-1]["text"] == "Be grim."


def test_there_is_no_session_and_no_stream(chat):
    for wanted, agreed in (("2025-06-18", "2025-06-18"), ("1999-01-01", EARLIER), ([], EARLIER)):
        response = chat.post("/mcp", message("initialize", protocolVersion=wanted))
        assert ok(response)["result"]["protocolVersion"] == agreed
        assert "mcp-session-id" not in response.headers
    notified = chat.post("/mcp", {"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (notified.status_code, notified.content) == (202, b"")
    for method in ("GET", "DELETE"):
        problem(chat.request(method, "/mcp"), 405)


def test_headers_must_agree_with_the_body(chat):
    call = {"name": "delta_stat", "arguments": {"name": "gold", "delta": -8}}
    right = {"Mcp-Name": "delta_stat"}
    for wrong in ({"Mcp-Name": "get_stats"}, {"Mcp-Method": "tools/list"}, {"MCP-Protocol-Version": EARLIER}):
        assert error_of(post_current(chat, "tools/call", headers=right | wrong, **call)) == (400, -32020)
    assert error_of(post_current(chat, "tools/call", **call)) == (400, -32020)
    assert chat.stat("gold") == 100


def test_what_the_protocol_does_not_allow_is_refused(chat):
    future = post_current(chat, "tools/list", "2099-01-01")
    assert error_of(future) == (400, -32022)
    assert CURRENT in future.json()["error"]["data"]["supported"]
    for version, code in ((CURRENT, -32602), ("1999-01-01", -32022)):
        bare = chat.post("/mcp", message("tools/list"), headers={"MCP-Protocol-Version": version})
        assert error_of(bare) == (400, code)
    assert error_of(post_current(chat, "prompts/list")) == (404, -32601)
    assert error_of(chat.post("/mcp", message("prompts/list"))) == (200, -32601)
    for params in ({}, {"name": 7}, {"name": "get_stats", "arguments": "{}"}):
        assert error_of(chat.post("/mcp", message("tools/call", **params))) == (200, -32602)
    problem(chat.post("/mcp", content=b"{"), 400)
    for body in ([message("ping")], {"id": 1, "method": "ping"}, message("ping") | {"id": None}):
        problem(chat.post("/mcp", body), 422)


def test_a_token_cannot_call_tools(author, chat):
    problem(chat.via(key=author.token("ann").key).post("/mcp", message("tools/list")), 403)
