"""Redis's metrics: of all nodes together, and of each."""

from collections.abc import Iterator, Sequence

from storystate.contracts.ops import RedisNode, RedisState, Series
from storystate.storage.redis.health import together


def redis_series(nodes: Sequence[RedisNode], required_replicas: int) -> Iterator[tuple[Series, float]]:
    """What a node does not report is left out, since a zero would raise false alerts."""
    yield _series("required_replicas", "Replicas that must have a write before it is acknowledged"), required_replicas
    if any(node.state for node in nodes):
        for name, description, value in _figures(together(nodes)):
            yield _series(name, description), value
    for node in nodes:
        for name, description, value in _figures_of_a_node(node):
            yield _series(f"node_{name}", description, node=node.address), value


def _figures(state: RedisState) -> Iterator[tuple[str, str, float]]:
    yield "memory_bytes", "The memory that Redis uses", state.memory_bytes
    yield "max_memory_bytes", "Redis's maxmemory, or 0 for none", state.max_memory_bytes or 0
    yield "durable", "1 if Redis keeps an append-only file", state.durable
    yield "replicas", "Replicas connected to Redis", state.replicas


def _figures_of_a_node(node: RedisNode) -> Iterator[tuple[str, str, float]]:
    yield "partitions", "The partitions that it holds", node.partitions
    yield "reporting", "1 if it answers INFO", node.state is not None
    if node.state:
        yield from _figures(node.state)
        yield "evicts", "1 if its policy is to drop keys when it is full", node.state.evicts
        yield "evicted_keys_total", "Keys that it has dropped", node.state.evicted_keys
        yield "commands_total", "Commands that it has run, with those of scripts", node.state.commands


def _series(name: str, description: str, **labels: str) -> Series:
    return Series(
        f"storystate_redis_{name}",
        "counter" if name.endswith("_total") else "gauge",
        description,
        tuple(labels.items()),
    )
