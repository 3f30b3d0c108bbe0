from contextlib import nullcontext

import pytest

from tests.chat.frontend import ask
from tests.harness.clients import MEMORY, Api, Operator, ok, problem
from tests.harness.cluster import RedisCluster
from tests.harness.processes import Deployment, status_of, wait_until
from tests.harness.provider import ScriptedProvider
from tests.harness.runs import Run
from tests.harness.stored import namespace_of

pytestmark = pytest.mark.long

SAY = {"messages": [{"role": "user", "content": "x" * 1000}]}


@pytest.fixture(scope="module")
def own(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("full")
    with (
        RedisCluster(folder, replicas=0) if getattr(request, "param", None) == "cluster" else nullcontext() as cluster,
        Deployment(folder, cluster and cluster.url) as running,
    ):
        yield running


@pytest.fixture
def operator(own):
    yield Operator(own.url)
    own.redis.config_set("maxmemory", 0)
    own.redis.execute_command("ACL", "SETUSER", "default", "+info")


def readiness(deployment):
    return Api(deployment.url, None, "").get("/readyz")


def test_a_redis_that_fills_is_unready_and_keeps_what_was_acknowledged_until_a_deletion_makes_room(own, operator):
    author, hoarder = operator.tenant(), operator.tenant()
    chat, hoard = author.chat(MEMORY), hoarder.chat(MEMORY)
    hoard.set_store(MEMORY, {"memories": {str(n): "x" * 10_000 for n in range(200)}})
    own.redis.config_set("maxmemory", own.redis.info("memory")["used_memory"] + 1_000_000)
    acknowledged = []
    while (answer := chat.post("/commands", {"script": f"memory set k{len(acknowledged)} {'x' * 9000}"})).is_success:
        acknowledged.append(f"k{len(acknowledged)}")
    assert "refusing writes" in problem(answer, 503)
    # Redis's buffers come and go, so it can be a moment before its data alone fills it.
    wait_until(lambda: readiness(own).status_code == 503 or hoard.post("/messages", SAY) is None, "readiness to fail")

    ok(operator.delete(f"/tenants/{hoarder.tenant}"))
    wait_until(lambda: readiness(own).status_code == 200, "readiness")
    assert len(acknowledged) > 10
    assert list(chat.memories()) == acknowledged


@pytest.mark.parametrize("info", ["+info", "-info"])
def test_readiness_says_that_redis_is_full(own, operator, info):
    own.redis.execute_command("ACL", "SETUSER", "default", info)
    ok(readiness(own))
    own.redis.config_set("maxmemory", 1)
    assert "full" in problem(readiness(own), 503)


@pytest.mark.parametrize("own", ["one", "cluster"], indirect=True)
def test_on_a_full_redis_the_operator_lowers_limits_revokes_erases_and_deletes(own, operator):
    author = operator.tenant()
    namespace = namespace_of(own, author).name
    anns, other = author.chat({"id": MEMORY, "scope": "user"}, user="ann"), author.chat(MEMORY, files={"a.txt": "a"})
    anns.command("memory set a 1")
    key, token = ok(author.post("/keys", {"role": "player"})), author.token("ann")
    ok(author.patch("/users/ann", {"limits": {"conversations": 5}}))
    with ScriptedProvider(lambda _: "Hello.") as provider:
        provider.attach(operator, author)
        ask(anns, "Hello?", headers={"Idempotency-Key": "reply"})
    Run(other, "tools.call('user_input', {})")
    own.redis.config_set("maxmemory", 1)
    # A process that starts now must serve the operator too.
    own.apis[0].stop()
    own.apis[0].start()
    wait_until(lambda: status_of(f"{own.url}/healthz") == 200, "the API")

    path = f"/tenants/{author.tenant}"
    ok(operator.get("/ops/summary"))
    ok(operator.patch(path, {"limits": {"stored_bytes": 1000}}))
    assert ok(operator.get(path))["limits"]["stored_bytes"] == 1000
    ok(operator.delete(f"/keys/{key['id']}"))
    problem(Api(own.url, key["key"]).get("/whoami"), 401)
    own_key = Api(own.url, ok(operator.post("/keys", {"role": "author", "tenant": author.tenant}))["key"])
    ok(own_key.patch("/users/ann", {"limits": {"conversations": 1}}))
    ok(own_key.delete("/users/ann"))
    problem(anns.get(), 404)
    problem(token.get("/whoami"), 401)
    ok(other.delete(headers={"Idempotency-Key": "when full"}))
    ok(own_key.delete(f"/characters/{other.character}"))
    ok(operator.delete(path))
    problem(operator.get(path), 404)
    # Only the marks by which the next snapshot learns of the deletions stay without an expiry.
    left = [key for key in own.redis.keys(f"ss:t:{namespace}:*") if own.redis.ttl(key) == -1]
    assert [key for key in left if not key.endswith(b":unsaved")] == []
