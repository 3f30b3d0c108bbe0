"""Every route in the OpenAPI document, called by those who must not get through."""

import json
import re
from pathlib import Path

import pytest

from storystate.api.openapi import openapi_document
from tests.harness.clients import MEMORY, STATS, Api, ok, problem, tool_call

ROLES = ("operator", "author", "player", "monitor")
ROUTES = {
    (method.upper(), path): operation.get("x-roles")
    for path, methods in json.loads(openapi_document())["paths"].items()
    for method, operation in methods.items()
}
GUARDED = [route for route, roles in ROUTES.items() if roles]
# For the routes that check their body first, one that they accept.
BODIES = {
    "POST /v1/tokens": {"user": "ann"},
    "POST /v1/characters/{}/check": {"path": "agents/a.lua", "source": ""},
    "PUT /v1/conversations/{}": {"from": {"conversation": "chat"}},
    "PATCH /v1/conversations/{}": {},
    "POST /v1/conversations/{}/prompt": {"model": "m", "messages": [{"role": "user", "content": "hi"}]},
    "POST /v1/conversations/{}/tool-calls": {"tool_calls": [tool_call("get_stats")]},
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


def test_only_the_expected_routes_are_public():
    assert {path for (_, path), roles in ROUTES.items() if not roles} == {"/healthz", "/readyz", "/openapi.json"}


@pytest.mark.parametrize("key", [None, "ss_made-up"])
def test_every_other_route_refuses_a_missing_or_unknown_key(owner, key):
    for route in GUARDED:
        response = owner(key, *route)
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), route


def test_every_route_refuses_the_roles_that_it_does_not_list(owner, operator, author):
    monitor = ok(operator.post("/keys", {"role": "monitor"}))["key"]
    keys = {"operator": operator.key, "author": author.key, "player": author.new_key("player"), "monitor": monitor}
    for route in GUARDED:
        for role in set(ROLES) - set(ROUTES[route]):
            assert owner(keys[role], *route).status_code == 403, (route, role)


def test_another_tenants_resources_do_not_exist(owner, operator):
    stranger = operator.tenant()
    # These would make the stranger's own character or user of that name.
    own = {"PUT /v1/characters/{}", "POST /v1/characters/{}/import", "GET /v1/users/{}", "DELETE /v1/users/{}"}
    own.add("DELETE /v1/users/{}/tokens")
    for method, path in GUARDED:
        if "{" in path and "author" in ROUTES[method, path]:
            response = owner(stranger.key, method, path)
            assert "secret" not in response.text
            assert response.status_code == 404 or f"{method} {shape(path)}" in own, (method, path, response.text)


@pytest.mark.parametrize("binding", [{"user": "bob"}, {"conversation": "other"}])
def test_a_bound_key_finds_no_other_conversation(owner, author, binding):
    key = author.new_key("player", manage=True, **binding)
    for method, path in GUARDED:
        if "{conversation_id}" in path and "player" in ROUTES[method, path]:
            assert owner(key, method, path).status_code == 404, (method, path)


def test_the_docs_table_gives_every_routes_roles():
    rows = re.findall(r"^\| `([A-Z, ]+) (/\S*)` \| ([a-z, ]+) \|", Path("docs/api.md").read_text(), re.MULTILINE)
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
