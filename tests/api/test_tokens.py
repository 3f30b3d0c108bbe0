"""How tokens are made and how they end."""

import json
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import UTC, datetime

import pytest

from storystate.api.routes.activity import KEEP_ALIVE_SECONDS
from tests.harness.clients import STATS, Api, ok, problem
from tests.harness.processes import wait_until
from tests.harness.stored import stored_bytes


def seconds_left(issued):
    return (datetime.fromisoformat(issued["expires"]) - datetime.now(UTC)).total_seconds()


def test_a_token_begins_and_forks_only_its_users_stories_with_its_characters(author):
    hero, other = author.character(STATS), author.character(STATS)
    ann = author.token("ann", characters=[hero])
    made = ok(ann.post("/conversations", {"character": hero}))
    assert made["user"] == ok(ann.post("/conversations", {"from": {"conversation": made["id"]}}))["user"] == "ann"
    problem(ann.post("/conversations", {"character": other}), 403)
    problem(ann.post("/conversations", {"character": hero, "user": "bob"}), 403)
    for theirs in (
        author.conversation(hero, user="bob"),
        author.conversation(hero),
        author.conversation(other, user="ann"),
    ):
        assert "bob" not in problem(ann.post("/conversations", {"from": {"conversation": theirs.id}}), 404)


def test_an_id_that_has_gone_to_another_user_is_closed_at_once(author):
    chat = author.chat(STATS, user="ann")
    ann = chat.via(key=author.token("ann").key)
    ok(ann.get())
    ok(chat.delete())
    author.conversation(chat.character, chat.id, user="bob")
    ok(chat.patch("", {"title": "Bob's"}, headers={"Idempotency-Key": "1"}))
    problem(ann.get("/messages"), 404)
    problem(ann.put("", {"character": chat.character}), 404)
    problem(ann.patch("", {"title": "Bob's"}, headers={"Idempotency-Key": "1"}), 404)
    problem(ann.delete(), 404)


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"user": "a/b"},
        {"user": "ann", "expires_in": 0},
        {"user": "ann", "expires_in": 10**8},
        {"user": "ann", "role": "author"},
        {"user": "ann", "characters": [f"character-{n}" for n in range(1000)]},
    ],
)
def test_a_wrong_request_for_a_token_is_refused(author, body):
    problem(author.post("/tokens", body), 422)


def test_a_key_that_is_bound_to_a_conversation_neither_makes_nor_ends_tokens(author):
    bound = Api(author.url, author.new_key("player", conversation="tale", manage=True))
    problem(bound.post("/tokens", {"user": "ann"}), 403)
    problem(bound.delete("/users/ann/tokens"), 403)


def test_a_token_that_was_changed_is_refused(author, operator):
    author.token("bob")
    prefix, grant, signature = author.token("ann").key.split(".")
    said = json.loads(urlsafe_b64decode(grant + "=="))
    stranger = operator.tenant()
    stranger.token("ann")
    claims = [[said[0], "bob", *said[2:]], [stranger.all("/keys", "keys")[0]["id"], *said[1:]], {}, "\ud800"]
    grants = [urlsafe_b64encode(json.dumps(each).encode()).decode().rstrip("=") for each in claims]
    for token in (*(f"{prefix}.{each}.{signature}" for each in grants), f"{prefix}.{grant}", f"{prefix}.", "sst.%.é"):
        refusal = Api(author.url, None).request(
            "GET", "/conversations", headers={"Authorization": f"Bearer {token}".encode()}
        )
        problem(refusal, 401)


@pytest.mark.parametrize("ending", ["key", "user", "tokens", "tenant", "time"])
def test_a_token_ends_with_its_open_streams(author, operator, ending):
    chat, site = author.chat(STATS, user="ann"), ok(author.post("/keys", {"role": "player", "manage": True}))
    bob, body = author.token("bob"), {"user": "ann", "expires_in": 3 if ending == "time" else 3600}
    ann = chat.via(key=ok(Api(author.url, site["key"]).post("/tokens", body))["token"])
    end = {
        "key": lambda: ok(author.delete(f"/keys/{site['id']}")),
        "user": lambda: ok(author.delete("/users/ann")),
        "tokens": lambda: ok(author.delete("/users/ann/tokens")),
        "tenant": lambda: ok(operator.delete(f"/tenants/{author.tenant}")),
        "time": lambda: None,
    }[ending]
    # A stream that noticed only at its next keep-alive would run into this.
    with ann.stream("GET", "/events", timeout=KEEP_ALIVE_SECONDS * 0.8) as stream:
        lines = stream.iter_lines()
        assert next(lines) == ": waiting"
        end()
        list(lines)
    problem(ann.get(), 401)
    assert bob.get("/conversations").status_code == (401 if ending == "tenant" else 200)
    if ending != "tenant":
        ok(author.token("ann").get("/conversations"))
        problem(ann.get(), 401)


def test_a_user_who_has_only_a_token_can_be_erased(author):
    ann = author.token("ann")
    ok(author.delete("/users/ann"))
    problem(ann.get("/conversations"), 401)
    ok(author.delete("/users/ann/tokens"))


def test_a_key_has_a_name_and_no_token_of_it_outlasts_it(author):
    assert seconds_left(ok(author.post("/tokens", {"user": "ann"}))) == pytest.approx(3600, abs=60)
    issued = ok(author.post("/keys", {"role": "author", "name": "For the import", "expires_in": 600}))
    token = ok(Api(author.url, issued["key"]).post("/tokens", {"user": "ann"}))
    assert seconds_left(token) == pytest.approx(seconds_left(issued), abs=1)
    listed = {key["id"]: (key["name"], key["expires"]) for key in author.all("/keys", "keys")}
    assert listed.pop(issued["id"]) == ("For the import", issued["expires"])
    assert list(listed.values()) == [(None, None)]
    problem(author.post("/keys", {"role": "token"}), 422)


def test_a_key_expires(author):
    issued = ok(author.post("/keys", {"role": "author", "expires_in": 1}))
    wait_until(lambda: seconds_left(issued) < -0.01)
    assert "expired" in problem(Api(author.url, issued["key"]).get("/whoami"), 401)


def test_minting_takes_room_for_each_user_only_while_they_have_tokens(author, operator, deployment, namespace):
    redis = deployment.redis
    first = author.token("ann")
    size = stored_bytes(deployment, author)
    for seconds in range(1, 20):
        author.token("ann", expires_in=seconds * 100_000)
    ok(first.get("/conversations"))
    operator.limit(author, stored_bytes=size)
    assert "stored_bytes" in problem(author.post("/tokens", {"user": "bob"}), 413)

    # As it will be a day after her last token has expired.
    lapsed = json.loads(redis.hget(namespace.signer("ann"), "record")) | {"until": int(time.time()) - 1}
    redis.hset(namespace.signer("ann"), "record", json.dumps(lapsed))
    redis.zadd(namespace.signers, {"ann": lapsed["until"]})
    author.token("bob")
    assert (redis.zrange(namespace.signers, 0, -1), redis.exists(namespace.signer("ann"))) == ([b"bob"], 0)
    assert stored_bytes(deployment, author) == size


def test_a_secret_is_kept_until_the_last_of_its_tokens_has_expired(author, deployment, namespace):
    for seconds in (60, 1_000_000, 60):
        author.token("ann", expires_in=seconds)
    assert deployment.redis.zscore(namespace.signers, "ann") > time.time() + 1_000_000
