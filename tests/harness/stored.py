"""Where a tenant's data lies in Redis, and what Redis holds and does."""

from contextlib import contextmanager

from storystate.storage import keys
from storystate.storage.keys import Namespace


def namespace_of(deployment, author):
    return Namespace(deployment.redis.hget(keys.tenant(author.tenant), "namespace").decode())


def root_of(deployment, author, chat):
    return namespace_of(deployment, author).conversation(chat.id).root


def stored_bytes(deployment, author):
    return int(deployment.redis.hget(namespace_of(deployment, author).usage, "bytes") or 0)


def memory_of(redis, names):
    return sum(redis.memory_usage(name, samples=0) or 0 for name in names)


def bytes_exchanged(redis, action):
    before = redis.info("stats")
    action()
    after = redis.info("stats")
    return sum(after[name] - before[name] for name in ("total_net_input_bytes", "total_net_output_bytes"))


@contextmanager
def full(redis, maxmemory=1):
    redis.config_set("maxmemory", maxmemory)
    try:
        yield
    finally:
        redis.config_set("maxmemory", 0)
