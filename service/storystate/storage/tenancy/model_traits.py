"""What has been learnt about a tenant's models, shared by all processes and forgotten after a while."""

from storystate.storage.redis.database import Database, pairs
from storystate.storage.redis.transaction import Transaction

# A provider may put another model behind the same name.
KEEP_SECONDS = 3600


async def read(database: Database, key: str) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in pairs(await database.call("HGETALL", key))}


async def add(database: Database, key: str, facts: dict[str, str]) -> None:
    transaction = Transaction()
    transaction.add("HSET", key, *(part for fact in facts.items() for part in fact))
    transaction.add("EXPIRE", key, KEEP_SECONDS, "NX")
    await transaction.commit(database)
