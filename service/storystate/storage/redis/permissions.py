"""What Redis's ACL must allow. Redis does not roll a script back, so a denied command would leave half a write."""

from collections.abc import Iterator

from redis.exceptions import NoPermissionError

from storystate.settings import StartupError
from storystate.storage import keys
from storystate.storage.redis.database import Database, Script
from storystate.storage.redis.nodes import Node

RULES = (
    "~ss:* ~{*}ss:* &ss:* &{*}ss:* +@read +@write +@scripting +@pubsub +@connection -@dangerous"
    " +time +cluster|slots +info +bgrewriteaof"
)
# Without these there is less to report, sizes are estimated, and deleted data stays longer in the append-only file.
OPTIONAL = ("INFO", "BGREWRITEAOF", "MEMORY")

# By the arguments with which each is checked. KEY stands for a key or a channel of ours.
ON_KEYS = {
    "KEY": "DECR DEL EXISTS GET HGETALL HKEYS HLEN HVALS INCR LPOP MGET PERSIST PTTL SCARD SMEMBERS SRANDMEMBER"
    " UNLINK XLEN ZCARD ZPOPMIN ZRANDMEMBER",
    "KEY 0": "EXPIRE EXPIREAT HDEL HEXISTS HGET HMGET HSCAN HSTRLEN INCRBY MSET PEXPIRE RPUSH SADD SET"
    " SISMEMBER SREM ZMSCORE ZREM ZSCAN ZSCORE",
    "KEY 0 0": "HINCRBY HINCRBYFLOAT HSET HSETNX LRANGE LREM XRANGE ZADD ZCOUNT ZLEXCOUNT ZRANGE ZRANGEBYLEX"
    " ZRANGEBYSCORE ZREMRANGEBYSCORE ZREVRANGEBYLEX",
    "KEY 0 0 0": "XADD",
    "KEY KEY": "RENAME",
    "1 KEY": "ZDIFF ZINTERCARD",
    "0 1 KEY": "EVAL EVALSHA",
    "STREAMS KEY 0": "XREAD",
}
ON_CHANNELS = {"KEY": "SUBSCRIBE UNSUBSCRIBE", "KEY 0": "PUBLISH"}
ON_SHARD_CHANNELS = {"KEY": "SSUBSCRIBE SUNSUBSCRIBE", "KEY 0": "SPUBLISH"}
ALWAYS = {"": "DBSIZE PING TIME", "0": "SCAN"}
WITH_REPLICAS = {"0 0": "WAIT"}
WITH_A_CLUSTER = {"SLOTS": "CLUSTER"}

_DENIED = Script("denied")


async def check_permissions(database: Database) -> None:
    """Each node has an ACL of its own."""
    for node in await database.nodes():
        try:
            missing = await _missing(database, node)
        except NoPermissionError:
            missing = ["EVAL and EVALSHA"]
        if missing:
            raise StartupError(
                f"The ACL of Redis at {node.address} denies this user {'; '.join(missing)}. "
                f"Give it these rules: {RULES}"
            )


async def _missing(database: Database, node: Node) -> list[str]:
    tag = database.partitions[0].tag
    pattern = f"{tag and '{*}'}{keys.PREFIX}*"
    groups = [
        (ON_KEYS, f" on the keys {pattern}"),
        (ON_SHARD_CHANNELS if database.is_cluster else ON_CHANNELS, f" on the channels {pattern}"),
        (ALWAYS | (WITH_REPLICAS if database.replicas else {}) | (WITH_A_CLUSTER if database.is_cluster else {}), ""),
    ]
    missing = []
    for table, where in groups:
        samples = list(_samples(table, f"{tag}{keys.PREFIX}any"))
        names = [samples[position].split()[0] for position in await node.run(_DENIED, (), *samples)]
        if names:
            is_all = table is ON_KEYS and len(names) == len(samples)
            missing.append(("every command" if is_all else ", ".join(sorted(names))) + where)
    return missing


def _samples(table: dict[str, str], key: str) -> Iterator[str]:
    for arguments, names in table.items():
        yield from (f"{name} {arguments.replace('KEY', key)}" for name in names.split())
