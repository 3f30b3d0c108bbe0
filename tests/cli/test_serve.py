import json
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.harness.clients import Operator, ok
from tests.harness.processes import STORYSTATE, Process, environment, has_ended, wait_until

pytestmark = pytest.mark.long

PROJECT = Path.cwd()


@contextmanager
def serving(folder, program=(STORYSTATE,), stop=signal.SIGTERM, **settings):
    """Yields what `serve` printed, and checks that none of its children outlives it."""
    log = folder / "serve.log"
    log.write_text("")
    command = [*program, "serve", "--port", "0", "--example", str(PROJECT / "examples/innkeeper")]
    server = Process(command, log, environment(**settings), cwd=folder)
    try:
        wait_until(lambda: "curl" in server.output() or server.popen.poll() is not None, "the welcome")
        assert "curl" in server.output(), server.output()
        children = psutil.Process(server.pid).children(recursive=True)
        assert len(children) >= 2
        yield server.output()
    finally:
        status = server.stop(stop)
    assert status == (-stop if stop == signal.SIGKILL else 0), server.output()
    wait_until(lambda: all(map(has_ended, children)), "the children to end")


def spend_gold(welcome):
    command = shlex.split(re.search(r"^curl .*", welcome, re.MULTILINE)[0])
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["messages"][0]["content"]


def test_the_printed_curl_line_works_and_a_second_start_finds_the_data(tmp_path):
    with serving(tmp_path, stop=signal.SIGINT) as welcome:
        assert spend_gold(welcome) == "gold is now 45 (was 50)."
        key_file = tmp_path / ".storystate/admin.key"
        assert key_file.stat().st_mode & 0o777 == 0o600
        url = re.search(r"ready at (\S+)", welcome)[1]
        assert ok(Operator(url, key_file.read_text().strip()).get("/tenants/example"))["id"] == "example"
        rival = subprocess.run(
            [STORYSTATE, "serve", "--port", "0"], cwd=tmp_path, env=environment(), capture_output=True, text=True
        )
        assert (rival.returncode, "Another StoryState" in rival.stderr) == (1, True)
    with serving(tmp_path, stop=signal.SIGKILL if sys.platform == "linux" else signal.SIGTERM) as welcome:
        assert spend_gold(welcome) == "gold is now 40 (was 45)."


def test_the_wheel_serves_from_outside_the_checkout(tmp_path):
    """The wheel's own files go into a new environment, which borrows the dependencies of this one."""
    uv = str(PROJECT / ".tools/bin/uv")
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, PROJECT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    install = [uv, "pip", "install", "--quiet", "--no-deps", "--python", tmp_path / "env", *tmp_path.glob("*.whl")]
    subprocess.run(install, check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    with serving(tmp_path, [str(tmp_path / "env/bin/storystate")]) as welcome:
        assert spend_gold(welcome) == "gold is now 45 (was 50)."


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["worker"], {}, "Set STORYSTATE_REDIS_URL"),
        (["api", "--port", "0"], {"redis_url": "localhost"}, "STORYSTATE_REDIS_URL must begin with"),
        (["serve"], {"job_timeout": "soon"}, "STORYSTATE_JOB_TIMEOUT"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, arguments, settings, cause):
    run = subprocess.run(
        [STORYSTATE, *arguments], cwd=tmp_path, env=environment(**settings), capture_output=True, text=True
    )
    assert (run.returncode, cause in run.stderr, "Traceback" in run.stderr) == (1, True, False)
