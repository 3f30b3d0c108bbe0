from storystate.settings import StartupError
from storystate.storage import keys
from storystate.storage.redis.database import Database

FORMAT_VERSION = 1


async def check_format(database: Database) -> None:
    """Stamp an empty Redis, and refuse one that a later release has written."""
    # A full Redis refuses the write even when it would change nothing, and processes must start to delete from it.
    stamp = await database.call("GET", keys.FORMAT)
    found = int(stamp or await database.call("SET", keys.FORMAT, FORMAT_VERSION, "NX", "GET") or FORMAT_VERSION)
    if found != FORMAT_VERSION:
        raise StartupError(
            f"This Redis holds data of format {found}, and this release reads format {FORMAT_VERSION}. "
            "Upgrade StoryState."
        )
