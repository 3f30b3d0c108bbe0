"""The released commit, as processes beside today's."""

import json
import re
import shutil
import subprocess
import sysconfig
import venv
from contextlib import contextmanager
from pathlib import Path

from tests.harness.processes import PATIENCE, STORYSTATE, Deployment, Process, environment, status_of, wait_until

COMMIT = "a0e7c8efc439a094162a30bed3e23c460acc8472"
PROJECT = Path(__file__).parents[2]
FIXTURES = Path(__file__).with_name("fixtures")
TODAY = [STORYSTATE]


def is_in_clone():
    command = ["git", "cat-file", "-e", f"{COMMIT}^{{tree}}"]
    return bool(shutil.which("git")) and subprocess.run(command, cwd=PROJECT, capture_output=True).returncode == 0


class Release:
    def __init__(self, source):
        """`source` is a checkout of the release with a `.venv`."""
        self.source = source
        self.python = str(source / ".venv/bin/python")
        self.program = [self.python, "-P", "-c", "from storystate.cli import main; main()"]
        found = self.run("-P", "-c", "import storystate_workers, storystate; print(storystate.__file__)")
        assert Path(found.strip()).is_relative_to(source), found

    @classmethod
    def from_history(cls, folder):
        """On this interpreter and its libraries. PYTHONPATH would not do, since the sandboxes' parents ignore it."""
        archive = subprocess.run(["git", "archive", COMMIT], cwd=PROJECT, capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        venv.create(folder / ".venv", symlinks=True)
        [packages] = folder.glob(".venv/lib/*/site-packages")
        (packages / "release.pth").write_text(f"{folder}/service\n{folder}/workers\n{sysconfig.get_path('purelib')}\n")
        return cls(folder)

    def run(self, *arguments):
        """What the release's Python prints."""
        command = [self.python, *arguments]
        done = subprocess.run(command, cwd=PROJECT, stdout=subprocess.PIPE, text=True, check=True, timeout=PATIENCE)
        return done.stdout


def with_built_ins(python, folder=FIXTURES / "built_ins"):
    """Starts a worker as if the folder's files lay in its `agents` folder."""
    code = f"from storystate_workers import agents; agents.__path__.append({str(folder)!r}); "
    return [python, "-P", "-c", code + "from storystate_workers.__main__ import main; main()"]


def recorded(name):
    return json.loads((FIXTURES / name).read_text())


def unpack(name, folder):
    subprocess.run(["tar", "-xzf", FIXTURES / name, "-C", folder], check=True)
    return folder


class MixedDeployment(Deployment):
    """Begins with Redis alone. Each process is started by a command of its own, and is ready on return."""

    def __init__(self, folder, redis_url=None, **settings):
        super().__init__(folder, redis_url, apis=0, workers=0, **settings)

    def start_api(self, program, **settings):
        """Returns its URL."""
        self.add_api(program=program, **settings)
        self.wait_until_ready()
        return self.urls[-1]

    def start_worker(self, program):
        known = set(self.redis.zrange("ss:q:workers", 0, -1))
        worker = self.add_worker(program=program)
        wait_until(lambda: set(self.redis.zrange("ss:q:workers", 0, -1)) - known, f"the worker of {worker.log}")
        return worker

    def replace_workers(self, program):
        """From now on, every job reaches a worker of this program."""
        for worker in self.workers:
            assert worker.stop() == 0, worker.output()
        self.start_worker(program)

    def api_at(self, url):
        return self.apis[self.urls.index(url)]

    def wait_until_ready(self):
        if self.urls:
            wait_until(lambda: status_of(f"{self.urls[-1]}/healthz") == 200, f"the API (logs are in {self.folder})")

    def _start(self, name, arguments, settings):
        command = [*settings.pop("program"), *arguments]
        return Process(command, self.folder / f"{name}.log", environment(**self.settings | settings))


def run(program, data_dir, *arguments):
    subprocess.run([*program, *arguments], env=environment(data_dir=data_dir), check=True, timeout=PATIENCE)


@contextmanager
def serving(program, data_dir, *arguments, **settings):
    """Yields the URL of `storystate serve`."""
    command = [*program, "serve", "--port", "0", *arguments]
    log = data_dir.with_name("serve.log")
    log.write_text("")
    server = Process(command, log, environment(data_dir=data_dir, **settings))
    try:
        wait_until(lambda: "ready at" in server.output() or server.popen.poll() is not None, "the welcome")
        assert "ready at" in server.output(), server.output()
        yield re.search(r"ready at (\S+)", server.output())[1]
    finally:
        status = server.stop()
    assert status == 0, server.output()
