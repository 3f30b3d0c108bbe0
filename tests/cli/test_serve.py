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

from tests.harness.clients import Operator, ok, tool_call
from tests.harness.pages import code_blocks, run_shell_examples
from tests.harness.processes import STORYSTATE, Process, environment, has_ended, status_of, wait_until
from tests.harness.provider import KEY, MODEL, ScriptedProvider, calling

pytestmark = pytest.mark.long

PROJECT = Path.cwd()
INNKEEPER = str(PROJECT / "examples/innkeeper")


@contextmanager
def serving(folder, *example, program=STORYSTATE, stop=signal.SIGTERM, **settings):
    """Yields what `serve` printed, and checks that none of its children outlives it."""
    log = folder / "serve.log"
    log.write_text("")
    command = [program, "serve", "--port", "0", "--example", *example]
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


def url_in(welcome):
    return re.search(r"ready at (\S+)", welcome)[1]


def spend_gold(welcome):
    command = shlex.split(re.search(r"^curl .*", welcome, re.MULTILINE)[0])
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["messages"][0]["content"]


def test_the_printed_curl_line_works_and_a_second_start_finds_the_data(tmp_path):
    with serving(tmp_path, INNKEEPER, stop=signal.SIGINT) as welcome:
        assert "STORYSTATE_MODEL_URL" in welcome
        assert spend_gold(welcome) == "gold is now 45 (was 50)."
        key_file = tmp_path / ".storystate/admin.key"
        assert key_file.stat().st_mode & 0o777 == 0o600
        assert ok(Operator(url_in(welcome), key_file.read_text().strip()).get("/tenants/example"))["id"] == "example"
        rival = subprocess.run(
            [STORYSTATE, "serve", "--port", "0"], cwd=tmp_path, env=environment(), capture_output=True, text=True
        )
        assert (rival.returncode, "Another StoryState" in rival.stderr) == (1, True)
    with serving(tmp_path, INNKEEPER, stop=signal.SIGKILL if sys.platform == "linux" else signal.SIGTERM) as welcome:
        assert spend_gold(welcome) == "gold is now 40 (was 45)."


def test_the_readme_leads_to_a_reply_with_state_and_then_to_a_swipe(tmp_path):
    readme, page = Path("README.md").read_text(), tmp_path / "README.md"
    names = re.findall(r"STORYSTATE_(\w+)=", code_blocks("README.md", "text")[0])
    with ScriptedProvider() as provider:
        settings = dict(zip(map(str.lower, names), (provider.url, KEY, MODEL), strict=True))
        with serving(tmp_path, INNKEEPER, **settings) as welcome:
            assert "STORYSTATE_MODEL_URL" not in welcome
            page.write_text(readme.replace("http://127.0.0.1:8000", url_in(welcome)))
            for reply in ("Top of the stairs.", "Mind the step."):
                provider.script(calling(tool_call("delta_stat", name="gold", delta=-5)), reply)
                run_shell_examples(page, cwd=tmp_path)
        assert len(provider.requests) == 4


def test_the_wheel_serves_its_own_example_and_charts_from_outside_the_checkout(tmp_path):
    """The wheel's own files go into a new environment, which borrows the dependencies of this one."""
    uv = str(PROJECT / ".tools/bin/uv")
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", tmp_path, PROJECT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    install = [uv, "pip", "install", "--quiet", "--no-deps", "--python", tmp_path / "env", *tmp_path.glob("*.whl")]
    subprocess.run(install, check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    with serving(tmp_path, program=str(tmp_path / "env/bin/storystate")) as welcome:
        assert spend_gold(welcome) == "gold is now 45 (was 50)."
        assert status_of(url_in(welcome) + "/console/uplot/uPlot.esm.js") == 200


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["worker"], {}, "Set STORYSTATE_REDIS_URL"),
        (["api", "--port", "0"], {"redis_url": "localhost"}, "STORYSTATE_REDIS_URL must begin with"),
        (["serve", "--port", "0"], {"model_url": "localhost:8080"}, "STORYSTATE_MODEL_URL"),
        (["serve"], {"job_timeout": "soon"}, "STORYSTATE_JOB_TIMEOUT"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, arguments, settings, cause):
    run = subprocess.run(
        [STORYSTATE, *arguments], cwd=tmp_path, env=environment(**settings), capture_output=True, text=True
    )
    assert (run.returncode, cause in run.stderr, "Traceback" in run.stderr) == (1, True, False)
