from redis.exceptions import ResponseError

from storystate.settings import PREFIX, StartupError
from storystate.storage import keys
from storystate.storage.redis.database import Database, Script

FORMAT_VERSION = 1
# Redis's stamp while any conversation is archived. The first release would save a stub over the only copy.
WITH_STUBS = 2

_LOWER = Script("lower_format")


async def check_format(database: Database) -> None:
    """Stamp an empty Redis, and refuse one that a later release has written."""
    await _check_scheme(database)
    # A full Redis refuses the write even when it would change nothing, and processes must start to delete from it.
    stamp = await database.call("GET", keys.FORMAT)
    found = int(stamp or await database.call("SET", keys.FORMAT, FORMAT_VERSION, "NX", "GET") or FORMAT_VERSION)
    if found not in (FORMAT_VERSION, WITH_STUBS):
        raise StartupError(
            f"This Redis holds data of format {found}, and this release reads formats up to {WITH_STUBS}. "
            "Upgrade StoryState."
        )


async def readmit_first_release(database: Database) -> bool:
    """False while any conversation is archived."""
    stamps = WITH_STUBS, FORMAT_VERSION
    return database.is_cluster or bool(await database.run(_LOWER, (keys.FORMAT, keys.ARCHIVED), *stamps))


async def _check_scheme(database: Database) -> None:
    """Keys have other names on a cluster, so with the wrong scheme a Redis would look empty."""
    try:
        await (await database.nodes())[0].call("EXISTS", keys.FORMAT, keys.TENANTS)
    except ResponseError as refusal:
        if "same slot" not in str(refusal):
            raise
        if not database.is_cluster:
            raise StartupError(
                f"{PREFIX}REDIS_URL names a node of a cluster. Begin it with redis+cluster:// or rediss+cluster://."
            ) from None
    else:
        if database.is_cluster:
            raise StartupError(f"{PREFIX}REDIS_URL names a server that is in no cluster. Leave out `+cluster`.")
