"""Records what the release is and what it stored: python -m tests.released.make_fixtures [CHECKOUT]

It runs the release, not today's code, so running it again cannot hide a break. It needs Redis 7.0 on PATH, whose
files every later Redis and Valkey open. CHECKOUT is the release with its own `.venv`, in place of a temporary one.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from storystate.projects import read_project
from tests.harness.clients import Api, Operator, ok, pool
from tests.harness.provider import ScriptedProvider
from tests.released import plays, saga
from tests.released.interface import api_digest, tools_digest
from tests.released.release import FIXTURES, MixedDeployment, Release, serving, with_built_ins
from tests.snapshots.story import THIRTY_YEARS

DAY = 24 * 3600
# No setting keeps a pending turn for more than a day and a half, and the tests must find this one for decades.
LASTING_LEASE = "from storystate.chat import attempt; attempt.LEASE_FACTOR = 1_000_000; "


def write(name, mapping):
    lines = (f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in mapping.items())
    (FIXTURES / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def pack(name, **folders):
    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return None if "__pycache__" in entry.name else entry

    with tarfile.open(FIXTURES / name, "w:gz") as archive:
        for inside, folder in folders.items():
            archive.add(folder, inside, filter=anonymous)


def record_interface(release):
    write("api.json", api_digest(json.loads((release.source / "openapi/openapi.json").read_text())))
    for part in ("settings", "commands"):
        code = f"from tests.released.interface import *; print(json.dumps({part}()))"
        write(f"{part}.json", json.loads(release.run("-c", code)))


def record_characters(release, folder):
    """The examples, and every starter that `agent new` wrote."""
    for language in plays.SUFFIXES:
        for name, flags in (("plain", []), ("composable", ["--composable"])):
            arguments = ["agent", "new", f"my.{name}", folder / "starters" / language, "--language", language, *flags]
            release.run(*release.program[1:], *arguments)
    pack("characters.tar.gz", examples=release.source / "examples", starters=folder / "starters")


def record_tools(release, author):
    """The game master has every built-in."""
    saved = ok(author.put("/characters/gm", {"files": read_project(release.source / "examples/game-master")}))
    write("tools.json", tools_digest(saved))


def record_plays(operator):
    author = operator.tenant()
    with ScriptedProvider() as provider:
        provider.attach(operator, author)
        seen = {language: plays.probe(author, provider, language) for language in plays.SUFFIXES}
        write("plays.json", seen | {"herald": plays.herald(author, provider)})


def record_data(release, folder):
    """The data folder of `storystate serve`, the exports, and what the release answered from them."""
    data, exports = folder / "data", folder / "exports"
    exports.mkdir()
    example = ("--example", str(release.source / "examples/innkeeper"))
    with (
        serving(release.program, data, *example, snapshot_seconds=1) as url,
        MixedDeployment(folder, (data / "redis.url").read_text()) as beside,
    ):
        doomed = beside.start_api([*release.program[:-1], LASTING_LEASE + release.program[-1]])
        told = saga.tell(Operator(url, (data / "admin.key").read_text().strip()), doomed, beside.api_at(doomed))
        author = Api(url, told["keys"]["author"])
        for name, path in saga.EXPORTS.items():
            (exports / name).write_bytes(author.get(path).raise_for_status().content)
        (folder / "saga.json").write_text(json.dumps(told | {"answers": saga.answers(url, told)}))
        keep_for_good(beside.redis)
    (data / "redis/redis.log").write_text("")
    pack("stored.tar.gz", **{"data": data, "exports": exports, "saga.json": folder / "saga.json"})


def keep_for_good(redis):
    """The answers that are kept for a day must still be there for the tests."""
    for key in redis.scan_iter():
        if DAY - 600 < redis.ttl(key) <= DAY:
            redis.expire(key, THIRTY_YEARS)


def main():
    if " v=7.0." not in subprocess.run(["redis-server", "--version"], capture_output=True, text=True).stdout:
        sys.exit("Put Redis 7.0 on PATH.")
    with pool, tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as name:
        release, folder = Release(Path(sys.argv[1])) if sys.argv[1:] else Release.from_history(Path(source)), Path(name)
        record_interface(release)
        record_characters(release, folder)
        with MixedDeployment(folder / "tools") as deployment:
            deployment.start_worker(with_built_ins(release.python))
            operator = Operator(deployment.start_api(release.program))
            record_tools(release, operator.tenant())
            record_plays(operator)
        record_data(release, folder)


if __name__ == "__main__":
    main()
