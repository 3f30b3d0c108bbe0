"""Whether a snapshot folder and a Redis belong together. An id pairs them, and a count tells either from its copies."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from storystate.settings import StartupError
from storystate.storage import keys
from storystate.storage.redis.database import Argument, Database, Script
from storystate.storage.redis.transaction import Transaction
from storystate.storage.snapshots.stores import Origin, Place
from storystate.storage.state import stubs

GENERATION_TIME = timedelta(seconds=30)
# The file is written first, so a crash or a failover may leave Redis this far behind with nothing amiss.
SLACK = 1

ANOTHER_REDIS = "were not made from this Redis"
OLDER_REDIS = "are newer than this Redis, which has gone back to an older copy of its data"
OLDER_FOLDER = "are an older copy of those that this Redis was last saved to"
MOVING = "are being moved"

_NOTE_GENERATION = Script("note_generation")


class ForeignFolder(StartupError):
    def __init__(self, folder: Place, fault: str = ANOTHER_REDIS) -> None:
        super().__init__(
            f"The snapshots in {folder} {fault}, so they are left alone and none are written. "
            "To go on from the snapshots, run `storystate restore` with an empty Redis. "
            "To go on from Redis, move that folder's contents away."
        )


class BeingMoved(ForeignFolder):
    def __init__(self, folder: Place) -> None:
        StartupError.__init__(
            self,
            f"The snapshots in {folder} are being moved, so none are written. "
            "If `storystate snapshot --to` is no longer running, run it again.",
        )


class WithoutArchive(ForeignFolder):
    def __init__(self, folder: Place, archived: int) -> None:
        StartupError.__init__(
            self,
            f"{folder} is not the store that this Redis was last saved to, so nothing is written to it. That store "
            f"has the only copy of the archived conversations ({archived:,}): name it again, and keep its contents. "
            "To move them, run `storystate snapshot --to` with that store's settings.",
        )


async def refuse_while_archived(database: Database, folder: Place) -> None:
    if archived := await stubs.count_all(database):
        raise WithoutArchive(folder, archived)


@asynccontextmanager
async def taking_over(database: Database, origin: Origin, folder: Place) -> AsyncIterator[None]:
    """Pairs Redis with an empty store. The body marks everything as unsaved, which stops any archiving in flight."""
    paired, generation = await database.call("MGET", keys.ORIGIN, keys.GENERATION)
    await _set(database, keys.ORIGIN, origin.id, keys.GENERATION, origin.generation)
    yield
    if paired and (archived := await stubs.count_all(database)):
        await _set(database, keys.ORIGIN, paired, keys.GENERATION, generation or 0)
        raise WithoutArchive(folder, archived)


async def mismatch(database: Database, origin: Origin) -> str | None:
    """Why the folder that has this origin must not be written from this Redis. Any one partition may have lost data."""
    found = await asyncio.gather(*(each.call("MGET", keys.ORIGIN, keys.GENERATION) for each in database.partitions))
    if strangers := {paired for paired, _ in found} - {origin.id.encode()}:
        return MOVING if _closed(origin) in strangers else ANOTHER_REDIS
    behind = [origin.generation - int(generation or 0) for _, generation in found]
    if min(behind) < 0:
        return OLDER_FOLDER
    return OLDER_REDIS if max(behind) > SLACK else None


def is_aged(origin: Origin) -> bool:
    return origin.time is None or abs(datetime.now(UTC) - origin.time) >= GENERATION_TIME


def following(origin: Origin) -> Origin:
    return Origin(origin.format, origin.id, origin.generation + 1, datetime.now(UTC))


async def note_generation(database: Database, origin: Origin) -> None:
    names = (keys.GENERATION, keys.RESTORED_FROM)
    await asyncio.gather(*(each.run(_NOTE_GENERATION, names, origin.generation) for each in database.partitions))


async def close(database: Database, origin: Origin) -> None:
    """No further snapshot is begun, until `reopen` or `hand_over`."""
    await _set(database, keys.ORIGIN, _closed(origin))


async def reopen(database: Database, origin: Origin) -> None:
    if await database.call("GET", keys.ORIGIN) == _closed(origin):
        await _set(database, keys.ORIGIN, origin.id)


async def hand_over(database: Database, origin: Origin, successor: Origin) -> bool:
    """False if it is no longer closed."""
    if await database.call("GET", keys.ORIGIN) != _closed(origin):
        return False
    await _set(database, keys.ORIGIN, successor.id, keys.GENERATION, successor.generation)
    return True


async def begin_restore(database: Database, source: Origin) -> bool:
    """False if an interrupted restore has left data from other snapshots."""
    return await database.call("SET", keys.RESTORED_FROM, _name(source), "NX", "GET") in (None, _name(source))


def finish_restore(transaction: Transaction) -> None:
    """A new id, so that the Redis which was replaced cannot write to the folder too, should it come back."""
    origin = Origin.new()
    _set_in(transaction, keys.ORIGIN, origin.id, keys.GENERATION, origin.generation)


async def successor(database: Database, origin: Origin) -> Origin | None:
    """The origin that a folder takes on, if this Redis was restored from it as it is now."""
    paired, source = await database.call("MGET", keys.ORIGIN, keys.RESTORED_FROM)
    return Origin(origin.format, paired.decode()) if paired and source == _name(origin) else None


def _name(origin: Origin) -> bytes:
    return f"{origin.id} {origin.generation}".encode()


def _closed(origin: Origin) -> bytes:
    return f"{origin.id} closed".encode()


def _set_in(transaction: Transaction, *keys_and_values: Argument) -> None:
    transaction.add("MSET", *keys_and_values)
    transaction.copy_everywhere("MSET", *keys_and_values)


async def _set(database: Database, *keys_and_values: Argument) -> None:
    _set_in(transaction := Transaction(), *keys_and_values)
    await transaction.commit(database)
