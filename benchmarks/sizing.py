"""What a turn costs in Redis, against the quota and on disk. docs/operators/sizing.md starts from these."""

from benchmarks.measuring import Result, service
from benchmarks.prose import MESSAGE
from tests.harness.clients import STATS, Operator, ok, tool_call
from tests.harness.processes import Deployment
from tests.harness.snapshots import command
from tests.harness.stored import memory_of


def run(quick: bool) -> list[Result]:
    turns = 50 if quick else 1_000
    with service() as (deployment, author):
        operator, chat = Operator(deployment.url), author.chat(STATS)
        chat.call("set_stat", name="gold", value=0)
        before = _sizes(deployment, operator)
        for number in range(turns):
            turn = chat.at(f"turn-{number}")
            turn.calls(tool_call("delta_stat", name="gold", delta=1), headers={"Idempotency-Key": f"key-{number}"})
            turn.say(MESSAGE, {"role": "assistant", "content": MESSAGE})
        assert chat.stat("gold") == turns
        after = _sizes(deployment, operator)
    basis = f"{turns:,} turns, each with one stat change and two messages of 500 characters"
    return [Result(name, (after[name] - before[name]) / turns, "bytes", basis=basis) for name in after]


def _sizes(deployment: Deployment, operator: Operator) -> dict[str, int]:
    redis = deployment.redis

    command(deployment, "snapshot", "--all")
    files = (deployment.folder / "data" / "snapshots").rglob("*.json")
    keys = set(redis.scan_iter("ss:t:*", count=1000))
    replies = {key for key in keys if b":reply:" in key}
    return {
        "Redis memory per turn": memory_of(redis, (key for key in keys - replies if not key.endswith(b":replies"))),
        "Counted against stored_bytes per turn": ok(operator.get("/ops/summary"))["tenants"][0]["stored_bytes"],
        "Snapshot files per turn": sum(file.stat().st_size for file in files),
        "Redis memory per reply kept for an Idempotency-Key": memory_of(
            redis, (key for key in replies if redis.ttl(key) > 3600)
        ),
    }
