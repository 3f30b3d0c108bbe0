from tests.harness.clients import MEMORY, Operator, ok
from tests.harness.processes import Deployment


def test_a_deletion_in_several_steps_never_claims_that_nothing_was_applied(tmp_path):
    with Deployment(tmp_path) as deployment:
        operator = Operator(deployment.url)
        author = operator.tenant()
        chat = author.chat(MEMORY)
        deletions = [(author, f"/characters/{chat.character}"), (operator, f"/tenants/{author.tenant}")]

        # Redis now refuses every write.
        deployment.redis.config_set("min-replicas-to-write", 1)
        assert chat.delete().json()["outcome"] == "not_applied"
        assert [client.delete(path).json()["outcome"] for client, path in deletions] == ["unknown"] * 2

        deployment.redis.config_set("min-replicas-to-write", 0)
        for client, path in deletions:
            ok(client.delete(path))
