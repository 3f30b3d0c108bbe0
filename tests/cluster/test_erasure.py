"""What is held about a user lies in several partitions."""

import math

import pytest

from storystate.storage.redis.append_only_file import clear_deleted
from tests.harness.clients import MEMORY, ok, problem, unique
from tests.harness.stored import namespace_of

pytestmark = pytest.mark.long


def append_only_files(cluster):
    folders = (node.log.parent / "appendonlydir" for node in cluster.primaries)
    return b"".join(file.read_bytes() for folder in folders for file in folder.glob("*.aof"))


def test_an_erased_users_name_leaves_every_primarys_append_only_file(cluster, on_cluster, author):
    # A tenant's list of those with tokens may or may not share a primary with any one of them.
    for user in (unique("ann") for _ in range(6)):
        author.token(user)
        assert user.encode() in append_only_files(cluster)
        ok(author.delete(f"/users/{user}"))
        on_cluster(lambda database: clear_deleted(database, math.inf))
        assert append_only_files(cluster).count(user.encode()) == 0


def test_a_user_is_erased_although_a_failover_lost_what_their_lists_name(deployment, author):
    character = author.character({"id": MEMORY, "scope": "user"})
    chat, namespace = author.conversation(character, user="ann"), namespace_of(deployment, author)
    chat.command("memory set a 1")
    held = namespace.user("ann")
    for index in (held.conversations, held.characters, held.api_keys):
        deployment.redis.zadd(index, {"lost": 0})
    ok(author.delete("/users/ann"))
    problem(author.get("/users/ann"), 404)


def test_a_tenant_is_deleted_although_a_failover_lost_what_its_lists_name(deployment, operator, author):
    character, namespace = author.character(), namespace_of(deployment, author)
    for index in (namespace.character(character).users, namespace.characters, namespace.api_keys, namespace.signers):
        deployment.redis.zadd(index, {"lost": 0})
    deployment.redis.hset(namespace.limited_users, "lost", "{}")
    ok(operator.delete(f"/tenants/{author.tenant}"))
    assert b"lost" not in deployment.redis.zrange(namespace.character(character).users, 0, -1)
    problem(operator.get(f"/tenants/{author.tenant}"), 404)
