"""Saving snapshots now, and restoring from them. Imports wait for their command, to keep the others quick."""

import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import click
import uvloop

from storystate.settings import Settings, StartupError

if TYPE_CHECKING:
    from storystate.storage.redis.database import Database

LOCK_PATIENCE_SECONDS = 120
# Apart from 1, after which nothing was restored, and from click's 2 for wrong usage.
DAMAGED_STATUS = 3


@click.command()
@click.option("--all", "rewrite", is_flag=True, help="Write everything afresh, not only what has changed.")
def snapshot(rewrite: bool) -> None:
    """Write every change that is not yet in DATA_DIR/snapshots."""
    uvloop.run(_snapshot(Settings.load(), rewrite))


@click.command()
@click.option("--check", is_flag=True, help="Only read the snapshots and name any damage. Needs no Redis.")
def restore(check: bool) -> None:
    """Rebuild an empty Redis from DATA_DIR/snapshots. Exits with 3 if damage kept something from being restored."""
    from storystate.storage.snapshots import restoring
    from storystate.storage.snapshots.settings import open_store

    settings, faults = Settings.load(), []
    folder = open_store(settings.data_dir)

    def report(fault: str) -> None:
        faults.append(fault)
        click.echo(fault, err=True)

    async def rebuild() -> Mapping[Any, int]:
        async with _database(settings) as database:
            return await restoring.restore(database, folder, report)

    try:
        counts = restoring.verify(folder, report) if check else uvloop.run(rebuild())
    except OSError as error:
        raise StartupError(f"Cannot use {folder.path}: {error}") from None
    found = ", ".join(f"{kind}: {count:,}" for kind, count in counts.items()) or "nothing"
    click.echo(f"{'Checked' if check else 'Restored'} {folder.path} ({found}).")
    if faults:
        raise SystemExit(DAMAGED_STATUS)


async def _snapshot(settings: Settings, rewrite: bool) -> None:
    from storystate.local.embedded_redis import folder_in
    from storystate.storage.redis.format import check_format
    from storystate.storage.snapshots.changes import mark_all_unsaved
    from storystate.storage.snapshots.saving import Round, Snapshots

    if settings.redis_url is None and not folder_in(settings.data_dir).exists():
        raise StartupError(
            f"There is no embedded Redis in {settings.data_dir} to save. "
            "Set STORYSTATE_DATA_DIR and STORYSTATE_REDIS_URL as the workers do."
        )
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


@asynccontextmanager
async def _database(settings: Settings) -> AsyncIterator["Database"]:
    from storystate.local.embedded_redis import redis_for
    from storystate.storage.redis.database import Database

    async with redis_for(settings) as url:
        database = Database(url)
        try:
            yield database
        finally:
            await database.close()


COMMANDS = [snapshot, restore]
