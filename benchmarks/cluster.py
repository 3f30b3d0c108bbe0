"""What a cluster costs a tool call, and how evenly one tenant lies on its primaries."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvloop

from benchmarks.facts import median_writes, with_facts, write
from benchmarks.measuring import Connection, Result, ratio, released_service, service
from tests.harness.clients import MEMORY, STATS, Author, Chat, Operator
from tests.harness.cluster import RedisCluster
from tests.harness.processes import Deployment
from tests.harness.provider import ScriptedProvider
from tests.released.release import COMMIT

PLAYING_AT_ONCE = 16


def run(quick: bool) -> list[Result]:
    rounds = 5 if quick else 150
    return [*_against_one_redis(rounds), _against_the_release(rounds), *_shares(users=60 if quick else 3000)]


@contextmanager
def _on_cluster(replicas: int) -> Iterator[tuple[RedisCluster, Deployment, Author]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisCluster(Path(folder), replicas=replicas) as cluster,
        service(redis_url=cluster.url, redis_replicas=replicas) as (deployment, author),
    ):
        yield cluster, deployment, author


def _against_one_redis(rounds: int) -> list[Result]:
    with service() as (_, single):
        with _on_cluster(replicas=0) as (*_, clustered):
            chats = {"single": with_facts(single, 100), "cluster": with_facts(clustered, 100)}
            chats |= {"single user": _with_users_store(single), "cluster user": _with_users_store(clustered)}
            ms = uvloop.run(median_writes(chats, rounds))
        with _on_cluster(replicas=1) as (*_, replicated):
            waiting = uvloop.run(
                median_writes({"single": chats["single"], "cluster": with_facts(replicated, 100)}, rounds)
            )
    return [
        ratio("A tool call on three primaries, against one Redis", ms["cluster"], ms["single"], at_most=1.3),
        ratio("The same for a call that writes a user's store", ms["cluster user"], ms["single user"]),
        ratio("The same for a call that waits for a replica, against none", waiting["cluster"], waiting["single"]),
    ]


def _with_users_store(author: Author) -> Chat:
    return author.chat({"id": MEMORY, "scope": "user"}, STATS, user="ann")


def _against_the_release(rounds: int) -> Result:
    with released_service() as (_, then), service() as (_, now):
        ms = uvloop.run(median_writes({"now": with_facts(now, 100), "then": with_facts(then, 100)}, rounds))
    return ratio(f"A tool call on one Redis, against {COMMIT[:7]}", ms["now"], ms["then"], at_most=1.1)


def _shares(users: int) -> list[Result]:
    with _on_cluster(replicas=0) as (cluster, deployment, author), ScriptedProvider(lambda _: "Welcome.") as provider:
        provider.attach(Operator(deployment.url), author)
        character, before = author.character(MEMORY, STATS), _loads(cluster)
        uvloop.run(_play(author, character, users))
        after = _loads(cluster)
    results = []
    for name, ends in after.items():
        grown = [end - start for start, end in zip(before[name], ends, strict=True)]
        basis = " / ".join(f"{each:,}" for each in grown) + f", with one tenant and {users:,} users"
        results.append(Result(f"The busiest primary's {name}", 100 * max(grown) / sum(grown), "%", 40, basis=basis))
    return results


def _loads(cluster: RedisCluster) -> dict[str, list[int]]:
    facts = [node.info("stats") | node.info("memory") for node in cluster.primaries]
    names = {"commands": "total_commands_processed", "memory": "used_memory"}
    return {name: [int(each[field]) for each in facts] for name, field in names.items()}


async def _play(author: Author, character: str, users: int) -> None:
    """Each user begins a conversation, gets a reply and makes three tool calls."""
    waiting = iter(range(users))

    async def play_on() -> None:
        async with Connection(author.url, author.key) as connection:
            for number in waiting:
                path = f"/v1/conversations/chat-{number}"
                await connection.send("PUT", path, {"character": character, "user": f"user-{number}"})
                messages = [{"role": "user", "content": "A room for the night, please."}]
                await connection.send("POST", f"{path}/chat/completions", {"messages": messages})
                for _ in range(3):
                    await write(connection, f"{path}/tool-calls")

    await asyncio.gather(*(play_on() for _ in range(PLAYING_AT_ONCE)))
