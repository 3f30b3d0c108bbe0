"""API and worker processes that are forked from one that has done their imports, so that a restart costs little."""

import multiprocessing
import os
import runpy
import signal
import sys

from tests.harness.processes import PATIENCE, Deployment, environment

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.harness.preloaded"])


class ForkedProcess:
    """Stands in for a `Process` that runs `python -m MODULE ARGUMENTS`."""

    def __init__(self, module, arguments, log, env):
        self.log, self._order = log, (module, arguments, log, env)
        self.start()

    def start(self):
        self._child = _forks.Process(target=_run, args=self._order)
        self._child.start()

    def output(self):
        return self.log.read_text()

    def send(self, number):
        os.kill(self._child.pid, number)

    def stop(self, number=signal.SIGTERM):
        assert self._child.is_alive(), f"the process ended by itself:\n{self.output()[-3000:]}"
        self.send(number)
        self._child.join(PATIENCE)
        self._child.kill()
        self._child.join()

    def kill(self):
        self.stop(signal.SIGKILL)


class ForkingDeployment(Deployment):
    def _start(self, name, arguments, settings):
        program = ("storystate_workers", []) if arguments == ["worker"] else ("storystate", arguments)
        return ForkedProcess(*program, self.folder / f"{name}.log", environment(**self.settings | settings))


def _run(module, arguments, log, env):
    with log.open("ab") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)
