"""Records the present format for later releases to open. Run once per format: python -m tests.snapshots.make_fixture"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from storystate.storage.redis.format import FORMAT_VERSION
from tests.harness.clients import pool
from tests.harness.processes import Deployment
from tests.harness.snapshots import folder_of, lasting_data, save
from tests.snapshots import story

FIXTURES = Path(__file__).with_name("fixtures")


def dump(redis):
    """The commands that rebuild a data set. Unlike an RDB file, they suit every version of Redis and Valkey."""
    commands = []
    for key in sorted([b"ss:format", b"ss:snap:origin", *lasting_data(redis)]):
        match redis.type(key):
            case b"string":
                commands.append([b"SET", key, redis.get(key)])
            case b"hash":
                commands += [[b"HSET", key, *pair] for pair in sorted(redis.hgetall(key).items())]
            case b"zset":
                members = redis.zrange(key, 0, -1, withscores=True, score_cast_func=bytes)
                commands.append([b"ZADD", key, *(part for pair in members for part in reversed(pair))])
            case b"stream":
                commands += [[b"XADD", key, number, *fields.popitem()] for number, fields in redis.xrange(key)]
            case other:
                raise AssertionError(f"{key} is a {other}")
    return [[part.decode(errors="surrogateescape") for part in command] for command in commands]


def load(redis, commands):
    with redis.pipeline() as pipeline:
        for name, *arguments in commands:
            pipeline.execute_command(name, *(part.encode(errors="surrogateescape") for part in arguments))
        pipeline.execute()


def write_lines(file, items):
    file.write_text("[\n" + ",\n".join(json.dumps(item, separators=(",", ":")) for item in items) + "\n]\n")


def main():
    target = FIXTURES / f"format-{FORMAT_VERSION}"
    if target.exists():
        sys.exit(f"{target} stands for data that people hold, so it is never made again.")
    with pool, tempfile.TemporaryDirectory() as folder, Deployment(Path(folder), snapshot_seconds=86_400) as deployment:
        keys = story.tell(deployment.url, midway=lambda: save(deployment))
        # A user's export shows the stored form, which a later format may change.
        asked = [(name, path) for name, path in story.reads(deployment.url, keys) if not path.startswith("/users/")]
        answers = story.answers(deployment.url, keys, asked)
        save(deployment)
        shutil.copytree(folder_of(deployment), target / "snapshots", ignore=shutil.ignore_patterns("locks"))
        write_lines(target / "redis.json", dump(deployment.redis))
    write_lines(target / "keys.json", keys.items())
    write_lines(target / "answers.json", ([*name.split(" ", 1), body] for name, body in answers.items()))


if __name__ == "__main__":
    main()
