import json
import re
import subprocess
from pathlib import Path

import redis

from tests.harness.clients import MEMORY, Operator, ok
from tests.harness.pages import code_blocks, run_shell_examples
from tests.harness.processes import ADMIN_KEY, Deployment, RedisServer, wait_until
from tests.harness.snapshots import files_in

FOLDER = Path("docs/operators")
FORMAT = Path("docs/contributors/snapshots.md")


def play_evening(author):
    author.conversation(author.character(MEMORY), "evening", user="ann").call("set_memory", key="name", value="Ann")


def test_a_wrong_setting_is_named(tmp_path):
    run_shell_examples(FOLDER / "settings.md", tmp_path)


def test_a_tenant_is_made_and_given_limits_and_a_provider(operator):
    for page in ("limits.md", "providers.md"):
        run_shell_examples(FOLDER / page, URL=operator.url, ADMIN_KEY=ADMIN_KEY)
    ok(operator.delete("/tenants/small-press"))


def test_a_monitor_key_reads_the_summary_and_the_metrics(operator):
    run_shell_examples(FOLDER / "monitoring.md", URL=operator.url, ADMIN_KEY=ADMIN_KEY)


def test_a_5xx_is_logged_with_the_fields_that_are_shown(deployment, author):
    without_provider = author.chat().get("/models")
    trace = without_provider.headers["X-Trace-Id"]
    (line,) = wait_until(lambda: [each for each in deployment.apis[0].output().splitlines() if trace in each])
    (shown,) = map(json.loads, code_blocks(FOLDER / "monitoring.md", "json"))
    assert (list(json.loads(line)), json.loads(line)["logger"]) == (list(shown), shown["logger"])


def test_a_user_is_exported_and_erased(author, tmp_path):
    play_evening(author)
    run_shell_examples(FOLDER / "user-data.md", tmp_path, URL=author.url, KEY=author.key)


def test_snapshots_are_backed_up_restored_and_moved(tmp_path):
    with Deployment(tmp_path) as deployment:
        play_evening(Operator(deployment.url).tenant())
        for page in ("backups.md", "moving.md"):
            run_shell_examples(FOLDER / page, tmp_path, **deployment.settings)
    (entry,) = code_blocks(FORMAT, "json")
    (search,) = re.findall(r"`(grep .*)`", FORMAT.read_text())
    for copy in (tmp_path / "backup", tmp_path / "new-data"):
        assert entry.strip().encode() in b"".join(files_in(copy / "snapshots").values())
        assert b"/conversations/" in subprocess.run(search, shell=True, cwd=copy, capture_output=True).stdout


def test_redis_takes_the_advised_configuration(tmp_path):
    blocks = [block for page in ("redis.md", "cluster.md") for block in code_blocks(FOLDER / page, "conf")]
    advised = dict(line.split() for line in "".join(blocks).splitlines())
    server = RedisServer(tmp_path, *(word for name, value in advised.items() for word in (f"--{name}", value)))
    try:
        with redis.Redis.from_url(server.url) as client:
            assert {name: client.config_get(name)[name] for name in advised} == advised
    finally:
        server.stop()
