"""Work that was read before something changed must not commit after it. Each test holds such a race still."""

import time

import pytest

from storystate.contracts.users import UserLimitsChange
from storystate.errors import NotFound, Unavailable
from storystate.storage import deletion, keys
from storystate.storage.queue.kept_answers import KeptAnswer
from storystate.storage.redis.transaction import Stale, Transaction
from storystate.storage.state.conversation import Conversation
from storystate.storage.tenancy import api_keys, tokens, user_limits
from tests.harness.clients import STATS, Api, ok, problem
from tests.harness.inside import as_tenant


@pytest.mark.parametrize("rival", ["a write", "a deletion"])
def test_a_write_to_a_conversation_gives_way_to_what_came_after_its_read(deployment, author, rival):
    chat = author.chat(STATS)

    async def write_slowly(database, caller):
        conversation, transaction = await Conversation.open(database, caller, chat.id), Transaction()
        await conversation.visit()
        conversation.amend(title="Late")
        await conversation.save(transaction)
        ok(chat.patch("", {"title": "Early"}) if rival == "a write" else chat.delete())
        await transaction.commit(database)

    with pytest.raises(Stale):
        as_tenant(deployment, author, write_slowly)
    titles = [each["title"] for each in author.all("/conversations", "conversations")]
    assert titles == (["Early"] if rival == "a write" else [])


def test_a_reply_whose_hold_on_its_key_has_gone_to_a_retry_cannot_commit(deployment, author, namespace):
    async def overtaken(database, _):
        first, retry = (KeptAnswer(database, namespace.conversation("tale"), "key", name) for name in "ab")
        assert await first.claim("request") is None
        await first.release()
        assert await retry.claim("request") is None
        first.keep(transaction := Transaction(), b"first")
        with pytest.raises(Unavailable, match="ran out"):
            await transaction.commit(database)
        return await first.claim("request")

    assert as_tenant(deployment, author, overtaken) == b""


def test_a_request_that_outlives_its_tenant_stores_nothing(deployment, operator, author, namespace):
    async def late(database, caller):
        ok(operator.delete(f"/tenants/{author.tenant}"))
        ok(operator.post("/tenants", {"id": author.tenant}))
        with pytest.raises(NotFound):
            await tokens.mint(database, caller, tokens.Grant("key", "ann", time.time() + 60, None, None))
        with pytest.raises(NotFound):
            await user_limits.change(database, caller, "ann", UserLimitsChange(conversations=1))

    as_tenant(deployment, author, late)
    assert deployment.redis.keys(f"{namespace.root}:*") == []


def test_an_erasure_spares_a_conversation_whose_id_has_gone_to_another_user(deployment, author, namespace):
    chat = author.chat(user="bob")
    # As if the list had been read while the id was still Ann's.
    deployment.redis.zadd(anns := namespace.user("ann").conversations, {chat.id: 0})
    as_tenant(deployment, author, lambda database, _: deletion.delete_conversation(database, namespace, anns, chat.id))
    assert ok(chat.get())["user"] == "bob"
    problem(author.get("/users/ann"), 404)


def test_a_key_that_outlives_its_tenant_does_not_open_the_next_of_that_name(deployment, operator, author):
    root = keys.api_key(api_keys.hash_of(author.key)[: api_keys.ID_LENGTH])
    record = deployment.redis.hget(root, "record")
    ok(operator.delete(f"/tenants/{author.tenant}"))
    ok(operator.post("/tenants", {"id": author.tenant}))
    # A failover can lose the key's deletion and keep the tenant's.
    deployment.redis.hset(root, "record", record)
    problem(Api(author.url, author.key).get("/whoami"), 401)
    deployment.redis.unlink(root)


def test_a_secret_is_no_key_for_sharing_the_keys_id(deployment, author):
    right = api_keys.hash_of(author.key)
    wrong = right[: api_keys.ID_LENGTH].ljust(len(right), "0")

    async def found(database, _):
        return [await api_keys.find_by_hash(database, each) is not None for each in (right, wrong)]

    assert as_tenant(deployment, author, found) == [True, False]
