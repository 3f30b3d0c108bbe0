"""How many model tokens a tenant has used in a day. Days begin at midnight UTC."""

from datetime import UTC, datetime

from storystate.storage.database import Database
from storystate.storage.keys import Namespace
from storystate.storage.transaction import Transaction

KEEP_SECONDS = 2 * 24 * 3600


def _today(namespace: Namespace) -> str:
    return f"{namespace.root}:tokens:{datetime.now(UTC).date()}"


async def used_today(database: Database, namespace: Namespace) -> int:
    return int(await database.call("GET", _today(namespace)) or 0)


async def count(database: Database, namespace: Namespace, tokens: int) -> None:
    key, transaction = _today(namespace), Transaction()
    transaction.add("INCRBY", key, tokens)
    transaction.add("EXPIRE", key, KEEP_SECONDS)
    await transaction.commit(database)
