"""Saving snapshots now, and restoring from them. Imports wait for their command, to keep the others quick."""

import asyncio
import math
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import uvloop

from storystate.settings import Settings, StartupError

if TYPE_CHECKING:
    from storystate.storage.redis.database import Database

LOCK_PATIENCE_SECONDS = 120
THREADS = 16
# Apart from 1, after which nothing was restored, and from click's 2 for wrong usage.
DAMAGED_STATUS = 3


@click.command()
@click.option("--all", "rewrite", is_flag=True, help="Write everything afresh, not only what has changed.")
@click.option("--to", "target", metavar="URL|DATA_DIR", help="Move the snapshots to this bucket or data folder.")
def snapshot(rewrite: bool, target: str | None = None) -> None:
    """Write every change that is not yet in the snapshots: in DATA_DIR/snapshots, or at SNAPSHOT_URL."""
    from storystate.local.embedded_redis import folder_in

    settings = Settings.load()
    if settings.redis_url is None and not folder_in(settings.data_dir).exists():
        raise StartupError(
            f"There is no embedded Redis in {settings.data_dir} to save. "
            "Set STORYSTATE_DATA_DIR and STORYSTATE_REDIS_URL as the workers do."
        )
    if target is None:
        uvloop.run(_snapshot(settings, rewrite))
    elif rewrite:
        raise click.UsageError("Give --all or --to, not both.")
    else:
        uvloop.run(_move(settings, target))


@click.command()
@click.option("--check", is_flag=True, help="Only read the snapshots and name any damage. Needs no Redis.")
def restore(check: bool) -> None:
    """Rebuild an empty Redis from the snapshots. Exits with 3 if damage kept something from being restored."""
    from storystate.storage.snapshots import restoring
    from storystate.storage.snapshots.settings import open_store

    settings, faults = Settings.load(), _Faults()
    folder = open_store(settings.data_dir)

    async def rebuild() -> Mapping[Any, int]:
        async with _database(settings) as database:
            return await restoring.restore(database, folder, faults.report)

    try:
        counts = restoring.verify(folder, faults.report) if check else uvloop.run(rebuild())
    except OSError as error:
        raise StartupError(f"Cannot use {folder.path}: {error}") from None
    found = ", ".join(f"{kind}: {count:,}" for kind, count in counts.items()) or "nothing"
    click.echo(f"{'Checked' if check else 'Restored'} {folder.path} ({found}).")
    faults.exit_if_any()


async def _snapshot(settings: Settings, rewrite: bool) -> None:
    from storystate.storage.redis.format import check_format
    from storystate.storage.snapshots.changes import mark_all_unsaved
    from storystate.storage.snapshots.saving import Round, Snapshots

    async with _database(settings) as database:
        await check_format(database)
        if rewrite:
            await mark_all_unsaved(database)
        this = Round(math.inf, LOCK_PATIENCE_SECONDS, manual=True)
        with Snapshots(database, settings.data_dir) as snapshots:
            try:
                await snapshots.save(this)
            except OSError as error:
                this.failures.append(error)
    place = snapshots.store.path
    if this.failures:
        raise StartupError(f"Cannot write every snapshot in {place}: {this.failures[0]}. Redis still has the data.")
    if this.postponed:
        raise StartupError(f"Some snapshots in {place} are held up by another writer or by bulk writes. Try again.")
    click.echo(f"The snapshots in {place} are up to date ({this.saved:,} written or removed).")


async def _move(settings: Settings, place: str) -> None:
    from storystate.storage.redis.format import check_format
    from storystate.storage.snapshots.folders import SnapshotFolder
    from storystate.storage.snapshots.moving import move
    from storystate.storage.snapshots.saving import Snapshots
    from storystate.storage.snapshots.settings import open_bucket
    from storystate.storage.snapshots.stores import Postponed

    if not place:
        raise click.UsageError("--to takes a bucket's URL or a data folder.")
    if "://" in place:
        target, setting = open_bucket(place), f"STORYSTATE_SNAPSHOT_URL={place}"
    else:
        folder = await asyncio.to_thread(Path(place).absolute)
        target, setting = SnapshotFolder(folder), f"STORYSTATE_DATA_DIR={folder} and no STORYSTATE_SNAPSHOT_URL"
    faults = _Faults()
    async with _database(settings) as database:
        await check_format(database)
        with Snapshots(database, settings.data_dir) as snapshots:
            try:
                await move(database, snapshots, target, LOCK_PATIENCE_SECONDS, faults.report)
            except (OSError, Postponed) as error:
                cause = str(error) or "another writer is in the way"
                raise StartupError(
                    f"Cannot move {snapshots.store.path} to {target.path}: {cause}. Nothing is lost. Try again."
                ) from None
    click.echo(f"The snapshots are in {target.path}. None are written until the workers restart with {setting}.")
    faults.exit_if_any()


class _Faults:
    def __init__(self) -> None:
        self._count = 0

    def report(self, fault: str) -> None:
        self._count += 1
        click.echo(fault, err=True)

    def exit_if_any(self) -> None:
        if self._count:
            raise SystemExit(DAMAGED_STATUS)


@asynccontextmanager
async def _database(settings: Settings) -> AsyncIterator["Database"]:
    from storystate.local.embedded_redis import redis_for
    from storystate.storage.redis.database import Database

    # Each request to a bucket keeps a thread waiting.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    async with redis_for(settings) as url:
        database = Database(url, settings.redis_replicas if settings.redis_url else 0)
        try:
            yield database
        finally:
            await database.close()


COMMANDS = [snapshot, restore]
