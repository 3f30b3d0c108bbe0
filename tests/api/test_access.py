"""Every route in the OpenAPI document, called by those who must not get through."""

import json
import re
from pathlib import Path

import pytest

from storystate.api.openapi import openapi_document
from tests.harness.clients import MEMORY, STATS, Api, ok, problem, tool_call, unique

OPERATORS, AUTHORS = {"operator"}, {"author"}
MONITORS, AUTHORS_AND_OPERATORS = {"operator", "monitor"}, {"operator", "author"}
# A manager is a player key with `manage`. The bound ones and the token are for the conversation's own user.
SITES = {"author", "manager"}
MANAGERS = SITES | {"bound manager", "token"}
PLAYERS = SITES | {"bound manager", "player", "bound player"}
END_USERS = PLAYERS | {"token"}
CREDENTIALS = END_USERS | MONITORS
ANYONE = CREDENTIALS | {"nobody"}

# Who may call each route. A new route must be added here. `…` stands for a conversation's path.
MAY_CALL = {
    "GET /healthz": ANYONE,
    "GET /metrics": MONITORS,
    "GET /openapi.json": ANYONE,
    "GET /readyz": ANYONE,
    "GET /v1/agents": PLAYERS,
    "GET /v1/characters": AUTHORS,
    "GET /v1/characters/{}": AUTHORS,
    "PUT /v1/characters/{}": AUTHORS,
    "DELETE /v1/characters/{}": AUTHORS,
    "POST /v1/characters/{}/acknowledge": AUTHORS,
    "GET /v1/characters/{}/avatar": END_USERS,
    "POST /v1/characters/{}/check": AUTHORS,
    "GET /v1/characters/{}/export": AUTHORS,
    "GET /v1/characters/{}/files/{}": AUTHORS,
    "PUT /v1/characters/{}/files/{}": AUTHORS,
    "DELETE /v1/characters/{}/files/{}": AUTHORS,
    "POST /v1/characters/{}/import": AUTHORS,
    "GET /v1/characters/{}/profile": END_USERS,
    "GET /v1/characters/{}/front": AUTHORS,
    "GET /v1/characters/{}/versions": AUTHORS,
    "POST /v1/characters/{}/versions": AUTHORS,
    "GET /v1/characters/{}/versions/{}": AUTHORS,
    "DELETE /v1/characters/{}/versions/{}": AUTHORS,
    "GET /v1/characters/{}/versions/{}/files/{}": AUTHORS,
    "POST /v1/characters/{}/versions/{}/restore": AUTHORS,
    "POST /v1/chat/completions": END_USERS,
    "GET /v1/conversations": MANAGERS,
    "POST /v1/conversations": END_USERS,
    "GET …": END_USERS,
    "PUT …": END_USERS,
    "DELETE …": MANAGERS,
    "PATCH …": END_USERS,
    "POST …/chat/completions": END_USERS,
    "POST …/commands": AUTHORS,
    "GET …/events": END_USERS,
    "GET …/export": AUTHORS,
    "GET …/files/{}": AUTHORS,
    "GET …/files/{}/{}": AUTHORS,
    "PUT …/files/{}/{}": AUTHORS,
    "DELETE …/files/{}/{}": AUTHORS,
    "GET …/head": END_USERS,
    "PUT …/head": END_USERS,
    "POST …/import": AUTHORS,
    "GET …/log": AUTHORS,
    "POST …/mcp": PLAYERS,
    "GET …/messages": END_USERS,
    "POST …/messages": PLAYERS,
    "DELETE …/messages/{}": END_USERS,
    "PATCH …/messages/{}": END_USERS,
    "GET …/models": END_USERS,
    "GET …/models/{}": END_USERS,
    "POST …/preload": PLAYERS,
    "POST …/prompt": SITES,
    "GET …/runs": END_USERS,
    "POST …/runs": AUTHORS,
    "GET …/runs/{}": END_USERS,
    "DELETE …/runs/{}": AUTHORS,
    "GET …/runs/{}/events": END_USERS,
    "POST …/runs/{}/input": END_USERS,
    "GET …/search": PLAYERS,
    "GET …/state": END_USERS,
    "GET …/stores": AUTHORS,
    "GET …/stores/{}": AUTHORS,
    "PUT …/stores/{}": AUTHORS,
    "PATCH …/stores/{}": AUTHORS,
    "POST …/stores/{}/default": AUTHORS,
    "POST …/tool-calls": PLAYERS,
    "GET …/turns": END_USERS,
    "GET …/turns/{}/changes": AUTHORS,
    "DELETE …/turns/{}": PLAYERS,
    "POST …/turns/{}/track": PLAYERS,
    "GET /v1/keys": AUTHORS_AND_OPERATORS,
    "POST /v1/keys": AUTHORS_AND_OPERATORS,
    "DELETE /v1/keys/{}": AUTHORS_AND_OPERATORS,
    "GET /v1/languages": AUTHORS,
    "GET /v1/models": END_USERS,
    "GET /v1/models/{}": END_USERS,
    "GET /v1/ops/summary": MONITORS,
    "GET /v1/tenants": OPERATORS,
    "POST /v1/tenants": OPERATORS,
    "GET /v1/tenants/{}": OPERATORS,
    "DELETE /v1/tenants/{}": OPERATORS,
    "PATCH /v1/tenants/{}": OPERATORS,
    "POST /v1/tokens": SITES,
    "GET /v1/usage": AUTHORS_AND_OPERATORS,
    "GET /v1/users/{}": AUTHORS,
    "DELETE /v1/users/{}": AUTHORS,
    "PATCH /v1/users/{}": AUTHORS_AND_OPERATORS,
    "DELETE /v1/users/{}/tokens": SITES,
    "GET /v1/whoami": CREDENTIALS,
}
ROUTES = {
    (method.upper(), path): operation.get("x-roles")
    for path, methods in json.loads(openapi_document())["paths"].items()
    for method, operation in methods.items()
}
GUARDED = [route for route, roles in ROUTES.items() if roles]
# For the routes that check their body first, one that they accept.
BODIES = {
    "POST /v1/tokens": {"user": "ann"},
    "PATCH /v1/users/{}": {"limits": {}},
    "POST /v1/characters/{}/check": {"path": "agents/a.lua", "source": ""},
    "PUT /v1/conversations/{}": {"from": {"conversation": "chat"}},
    "PATCH /v1/conversations/{}": {},
    "POST /v1/conversations/{}/prompt": {"model": "m", "messages": [{"role": "user", "content": "hi"}]},
    "POST /v1/conversations/{}/tool-calls": {"tool_calls": [tool_call("get_stats")]},
    "POST /v1/conversations/{}/mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    "POST /v1/conversations/{}/commands": {"script": "stats"},
    "POST /v1/conversations/{}/messages": {"messages": []},
    "PATCH /v1/conversations/{}/messages/{}": {"content": "changed"},
    "PUT /v1/conversations/{}/head": {"turn": "start"},
    "PUT /v1/conversations/{}/stores/{}": {"store": {}},
    "PATCH /v1/conversations/{}/stores/{}": [],
    "POST /v1/conversations/{}/runs": {"source": "log('hi')"},
    "POST /v1/conversations/{}/runs/{}/input": {"text": "hi"},
    "POST /v1/conversations/{}/chat/completions": {"model": "m", "messages": [{"role": "user", "content": "hi"}]},
}


def shape(path):
    return re.sub(r"\{\w+\}", "{}", path)


@pytest.fixture
def owner(author):
    """A tenant with one of everything, and the ids to fill paths with."""
    chat = author.conversation(author.character(STATS, name="hero", files={"notes": "secret"}), "chat", user="ann")
    chat.at("t1").say({"id": "m1", "role": "user", "content": "secret"})
    chat.command("stats set HP 5")
    names = {"character_id": "hero", "conversation_id": "chat", "turn_id": "t1", "message_id": "m1", "user": "ann"}
    names |= {"agent_id": STATS, "path": "notes", "version": "1", "tenant_id": author.tenant}
    names["key_id"] = author.all("/keys", "keys")[0]["id"]

    def request(key, method, path):
        filled = re.sub(r"\{(\w+)\}", lambda found: names.get(found[1], names.get(found[1][:-3], "x")), path)
        body = BODIES.get(f"{method} {shape(path)}")
        return Api(author.url, key, "").request(method, filled, body, params={"q": "secret"})

    yield request
    assert (chat.stat("HP"), chat.texts()) == (5, ["secret"])
    assert author.get("/characters/hero/files/notes").text == "secret"


def row_of(method, path):
    return f"{method} {shape(path)}".replace("/v1/conversations/{}", "…")


def test_the_table_has_every_route_and_says_which_are_public():
    assert {row_of(*route): not roles for route, roles in ROUTES.items()} == {
        row: allowed == ANYONE for row, allowed in MAY_CALL.items()
    }


@pytest.mark.parametrize("key", [None, "ss_made-up"])
def test_every_other_route_refuses_a_missing_or_unknown_key(owner, key):
    for route in GUARDED:
        response = owner(key, *route)
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), route


@pytest.mark.parametrize("credential", sorted(CREDENTIALS))
def test_each_credential_gets_through_exactly_where_the_table_says(owner, operator, author, credential):
    binding = {"user": "ann"} if credential.startswith("bound") else {}
    key = {
        "operator": lambda: operator.key,
        "monitor": lambda: ok(operator.post("/keys", {"role": "monitor"}))["key"],
        "author": lambda: author.key,
        "player": lambda: author.new_key("player", **binding),
        "manager": lambda: author.new_key("player", manage=True, **binding),
        "token": lambda: author.token("ann").key,
    }[credential.removeprefix("bound ")]()
    for method, path in GUARDED:
        if credential in MAY_CALL[row_of(method, path)]:
            # With ids that name nothing, so that nothing is changed.
            body = BODIES.get(f"{method} {shape(path)}")
            response = Api(author.url, key, "").request(method, re.sub(r"\{\w+\}", unique("nothing"), path), body)
            assert response.status_code not in (401, 403, 500), (method, path, response.text)
        else:
            assert owner(key, method, path).status_code == 403, (method, path)


@pytest.mark.parametrize("binding", [{"user": "bob"}, {"conversation": "other"}, {"characters": ["other"]}])
def test_a_token_reaches_nothing_outside_its_binding(owner, author, binding):
    token = author.token(**binding).key
    for method, path in GUARDED:
        if "token" in MAY_CALL[row_of(method, path)] and "{conversation_id}" in path:
            assert owner(token, method, path).status_code == 404, (method, path)
        elif "{character_id}" in path and "characters" in binding:
            assert owner(token, method, path).status_code == 403, (method, path)


def test_another_tenants_resources_do_not_exist(owner, operator):
    stranger = operator.tenant()
    # These would make the stranger's own character or user of that name.
    own = {"PUT /v1/characters/{}", "POST /v1/characters/{}/import", "GET /v1/users/{}", "DELETE /v1/users/{}"}
    own |= {"DELETE /v1/users/{}/tokens", "PATCH /v1/users/{}"}
    for method, path in GUARDED:
        if "{" in path and "author" in MAY_CALL[row_of(method, path)]:
            response = owner(stranger.key, method, path)
            assert "secret" not in response.text
            assert response.status_code == 404 or f"{method} {shape(path)}" in own, (method, path, response.text)


@pytest.mark.parametrize("binding", [{"user": "bob"}, {"conversation": "other"}])
def test_a_bound_key_finds_no_other_conversation(owner, author, binding):
    key = author.new_key("player", manage=True, **binding)
    for method, path in GUARDED:
        if "{conversation_id}" in path and "bound manager" in MAY_CALL[row_of(method, path)]:
            assert owner(key, method, path).status_code == 404, (method, path)


def test_the_docs_table_gives_every_routes_roles():
    rows = re.findall(r"^\| `([A-Z, ]+) (/\S*)` \| ([a-z, ]+) \|", Path("docs/site/api.md").read_text(), re.MULTILINE)
    documented = {
        (method, shape(path.replace("/…", "/v1/conversations/{id}"))): set(roles.split(", "))
        for methods, path, roles in rows
        for method in methods.split(", ")
    }
    assert documented == {(method, shape(path)): set(roles or ["public"]) for (method, path), roles in ROUTES.items()}


def test_a_bound_key_cannot_reach_another_users_state(author):
    source = author.chat({"id": MEMORY, "scope": "user"}, user="ann")
    for binding in ({"user": "bob"}, {"conversation": "mine"}):
        player = Api(author.url, author.new_key("player", **binding))
        problem(player.put("/conversations/mine", {"character": source.character, "user": "ann"}), 403)
        problem(player.put("/conversations/mine", {"from": {"conversation": source.id}}), 404)
    bob = Api(author.url, author.new_key("player", user="bob"))
    assert ok(bob.put("/conversations/mine", {"character": source.character}))["user"] == "bob"
    ok(bob.post("/conversations/mine/preload"))


def test_no_key_makes_a_stronger_one(author, operator):
    for role in ("operator", "monitor"):
        problem(author.post("/keys", {"role": role}), 403)
    problem(operator.post("/keys", {"role": "operator"}), 403)
    problem(author.post("/keys", {"role": "author", "tenant": operator.tenant().tenant}), 404)
    problem(author.post("/keys", {"role": "author", "user": "ann"}), 422)


def test_only_the_operator_revokes_a_monitor_key(author, operator):
    route = f"/keys/{ok(operator.post('/keys', {'role': 'monitor'}))['id']}"
    problem(author.delete(route), 404)
    ok(operator.delete(route))


def test_a_revoked_key_stops_working_and_no_secret_is_stored(author, deployment):
    issued = ok(author.post("/keys", {"role": "player", "user": "ann"}))
    player = Api(author.url, issued["key"])
    assert ok(player.get("/whoami")) == {"role": "player", "tenant": author.tenant, "user": "ann", "conversation": None}
    assert issued["id"] in [key["id"] for key in author.all("/keys", "keys")]
    stored = b"".join(
        deployment.redis.hget(name, "record") or b"" for name in deployment.redis.scan_iter("ss:key:*", _type="hash")
    )
    assert issued["id"].encode() in stored
    assert issued["key"].encode() not in stored
    ok(author.delete(f"/keys/{issued['id']}"))
    problem(player.get("/whoami"), 401)


def test_a_tenant_made_again_inherits_nothing(operator, author):
    author.chat(STATS)
    problem(operator.post("/tenants", {"id": author.tenant}), 409)
    ok(operator.delete(f"/tenants/{author.tenant}"))
    successor = Api(author.url, ok(operator.post("/tenants", {"id": author.tenant}))["key"])
    problem(author.get("/characters"), 401)
    assert successor.all("/characters", "characters") == successor.all("/conversations", "conversations") == []


def test_a_providers_key_is_never_shown(operator, author):
    provider = {"url": "http://127.0.0.1:9/v1", "key": "provider-secret"}
    changed = operator.patch(f"/tenants/{author.tenant}", {"provider": provider})
    assert ok(changed)["provider"] == {"url": provider["url"], "model": None, "has_key": True}
    assert "provider-secret" not in changed.text + operator.get("/tenants", limit=1000).text
