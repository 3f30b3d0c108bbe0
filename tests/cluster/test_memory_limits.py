"""A tenant's data lies in all partitions, and its limits on memory hold for their sum."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.clients import MEMORY, Api, ok, problem, tool_call
from tests.harness.stored import full

pytestmark = pytest.mark.long


def test_conversations_in_all_partitions_share_one_limit_on_overhead(deployment, operator, author, namespace):
    def create(number):
        return author.put(f"/conversations/{number}", {"character": character, "user": str(number)}).status_code

    character = author.character()
    operator.limit(author, overhead_bytes=200_000)
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(create, range(100))) == {200, 413}
    assert 190_000 < int(deployment.redis.hget(namespace.usage, "overhead")) < 240_000


def test_their_kept_answers_share_one_limit(operator, author):
    def read(number):
        return chats[number % len(chats)].post("/tool-calls", body, headers={"Idempotency-Key": str(number)})

    character = author.character(MEMORY, files={f"{MEMORY}.agent.json": {"memories": {"long": "x" * 10_000}}})
    chats = [author.conversation(character) for _ in range(40)]
    body = {"tool_calls": [tool_call("get_memory", key="long")]}
    operator.limit(author, kept_bytes=500_000)
    with ThreadPoolExecutor(8) as threads:
        kept = [answer for answer in threads.map(read, range(120)) if answer.is_success]
    assert 450_000 < sum(len(answer.content) for answer in kept) < 600_000
    assert "limit kept_bytes" in problem(read(120), 429)
    assert read(0).content == kept[0].content


def test_a_full_cluster_keeps_what_it_has_and_lets_the_operator_make_room(deployment, operator, author):
    character = author.character({"id": MEMORY, "scope": "user"})
    anns, bobs, other = (author.conversation(character, user=user) for user in ("ann", "bob", None))
    anns.command("memory set a 1"), bobs.say("Kept."), author.token("ann")
    with full(deployment.redis):
        problem(bobs.post("/commands", {"script": "memory set b 2"}), 503)
        operator.limit(author, overhead_bytes=1000)
        own = Api(author.url, ok(operator.post("/keys", {"role": "author", "tenant": author.tenant}))["key"])
        ok(own.delete("/users/ann"))
        ok(other.delete(headers={"Idempotency-Key": "when full"}))
        assert bobs.texts() == ["Kept."]
        ok(own.delete(f"/characters/{character}"))
        ok(operator.delete(f"/tenants/{author.tenant}"))
    problem(operator.get(f"/tenants/{author.tenant}"), 404)
