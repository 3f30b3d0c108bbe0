"""Saving, wiping and restoring a deployment, and looking at what Redis and the disk hold."""

import asyncio
import io
import json
import math
import os
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

from storystate.cli import main
from storystate.storage.redis.database import Database
from storystate.storage.snapshots.saving import Round, Snapshots
from storystate.storage.snapshots.settings import open_store
from tests.harness.processes import PATIENCE, environment

# What running processes keep for themselves.
PASSING = (b"ss:q:", b"ss:format", b"ss:snap:", b"ss:aof:", b"ss:archive:", b"ss:metrics:", b"ss:limit:")
WEIGHED = (b"overhead", b"census")
READERS = {
    b"string": lambda redis, key: redis.get(key),
    b"hash": lambda redis, key: redis.hgetall(key),
    b"set": lambda redis, key: redis.smembers(key),
    b"list": lambda redis, key: redis.lrange(key, 0, -1),
    b"zset": lambda redis, key: redis.zrange(key, 0, -1),
    b"stream": lambda redis, key: redis.xrange(key),
    b"none": lambda redis, key: None,
}


def command(deployment, *arguments, status=0, **settings):
    """What `storystate` prints. It runs in this process, which spares each call a second of imports."""
    printed, code = io.StringIO(), None
    with (
        patch.dict(os.environ, environment(**deployment.settings | settings), clear=True),
        patch.object(sys, "argv", ["storystate", *arguments]),
        redirect_stdout(printed),
        redirect_stderr(printed),
    ):
        try:
            main()
        except SystemExit as ending:
            code = ending.code
    if isinstance(code, str):
        printed.write(code)
        code = 1
    assert code == status, printed.getvalue()
    return printed.getvalue()


def with_snapshots(deployment, work, store=None):
    """What `work(snapshots, database)` gives, on the deployment's own store unless another is named."""

    async def run():
        database = Database(deployment.redis_url)
        with Snapshots(database, store or store_of(deployment)) as snapshots:
            try:
                return await work(snapshots, database)
            finally:
                await database.close()

    return asyncio.run(run())


def store_of(deployment):
    with patch.dict(os.environ, environment(**deployment.settings), clear=True):
        return open_store(deployment.settings["data_dir"])


def save(deployment, store=None):
    """One round of a worker, which unlike the command also takes to an empty store."""
    this = Round(math.inf, PATIENCE)
    with_snapshots(deployment, lambda snapshots, _: snapshots.save(this), store)
    assert (this.failures, this.postponed) == ([], 0), this


def wipe(deployment):
    """Spares only the list of workers, so that the next request need not wait for a heartbeat."""
    if doomed := set(deployment.redis.keys()) - {b"ss:q:workers"}:
        deployment.redis.delete(*doomed)


def start_afresh(deployment):
    wipe(deployment)
    shutil.rmtree(folder_of(deployment), ignore_errors=True)


def folder_of(deployment):
    return deployment.settings["data_dir"] / "snapshots"


def folder_with(deployment, kind, text):
    """The one snapshot of this kind whose files hold the text."""
    files = folder_of(deployment).glob(f"**/{kind}/*/*.json")
    [folder] = {file.parent for file in files if text.encode() in file.read_bytes()}
    return folder


def steps_of(folder):
    """The files of each step."""
    steps = json.loads((folder / "manifest.json").read_text())["steps"]
    return [[folder / part["file"] for part in step["parts"]] for step in steps]


def files_in(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def everything_in(redis):
    return {key: READERS[redis.type(key)](redis, key) for key in redis.scan_iter()}


def lasting_data(redis):
    """Without what a census works out again."""
    return {
        key: {name: each for name, each in value.items() if name not in WEIGHED} if isinstance(value, dict) else value
        for key, value in everything_in(redis).items()
        if not key.startswith(PASSING) and not key.endswith(b":weights") and redis.ttl(key) == -1
        if not (key.endswith(b":usage") and b"bytes" not in value)
    }
