"""Saving, wiping and restoring a deployment, and looking at what Redis and the disk hold."""

import io
import json
import math
import os
import re
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from unittest.mock import patch

from storystate.cli import main
from storystate.storage.snapshots.saving import Round, Snapshots
from storystate.storage.snapshots.settings import open_store
from tests.harness.clients import Operator, ok
from tests.harness.inside import with_database
from tests.harness.processes import PATIENCE, environment, wait_until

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

    async def run(database):
        with Snapshots(database, store or store_of(deployment)) as snapshots:
            return await work(snapshots, database)

    return with_database(deployment.redis_url, run)


def store_of(deployment):
    with patch.dict(os.environ, environment(**deployment.settings), clear=True):
        return open_store(deployment.settings["data_dir"])


def one_round(deployment, store=None, patience=0):
    """As a worker's, which unlike the command also takes to an empty store."""
    this = Round(math.inf, patience)
    with_snapshots(deployment, lambda snapshots, _: snapshots.save(this), store)
    return this


def save(deployment, store=None):
    this = one_round(deployment, store, PATIENCE)
    assert (this.failures, this.postponed) == ([], 0), this


def summary_of(deployment):
    return ok(Operator(deployment.url).get("/ops/summary"))


def until_saved(deployment):
    """By the workers."""
    wait_until(lambda: summary_of(deployment)["snapshot_pending"] == 0, "the snapshots")


def wipe(deployment):
    """Spares only the list of workers, so that the next request need not wait for a heartbeat."""
    if doomed := set(deployment.redis.keys()) - {b"ss:q:workers"}:
        deployment.redis.delete(*doomed)


def wipe_and_restore(deployment):
    wipe(deployment)
    command(deployment, "restore")


def restored_texts(deployment, chat):
    wipe_and_restore(deployment)
    return chat.texts()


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


def holds(folder, text):
    """None if files came or went meanwhile."""
    with suppress(FileNotFoundError):
        return text.encode() in b"".join(files_in(folder).values())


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


def traces(deployment, word):
    """The keys and files that have the word, once all is saved."""
    save(deployment)
    held = everything_in(deployment.redis) | files_in(folder_of(deployment))
    return [name for name, value in held.items() if word in repr((name, value))]


def data_in(deployment):
    """Without the random marks that a restore makes anew."""
    data = lasting_data(deployment.redis)
    for root in (value for value in data.values() if isinstance(value, dict) and b"record" in value):
        root[b"record"] = re.sub(rb'"epoch":"\w+"', b"", root[b"record"])
        root[b"mark"] = root.get(b"mark", b"").partition(b":")[2]
        root.pop(b"snapshot", None)
    return data


def assert_restores_as_it_is(deployment):
    save(deployment)
    before = data_in(deployment)
    wipe(deployment)
    command(deployment, "restore")
    assert data_in(deployment) == before
