"""Servers that tests install from conda-forge at first use. `python -m tests.harness.programs NAME...` prints paths."""

import fcntl
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from storystate.settings import cache_dir
from tests.harness.requirements import require

PACKAGES = {"weed": ("seaweedfs", "4.18"), "valkey-server": ("valkey-server", "9.1.0")}
INSTALLER = Path(__file__).parents[2] / "deploy" / "install_tools.py"


def installed(program):
    """Its path. Where it cannot be installed, the test is skipped, or fails in CI."""
    path, failure = _install(program)
    return require(path, failure)


@cache
def _install(program):
    package, version = PACKAGES[program]
    prefix = cache_dir() / f"{package}-{version}"
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "installed").open("a+") as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        if not os.fstat(mark.fileno()).st_size:
            command = [sys.executable, INSTALLER, prefix, f"{package}=={version}"]
            if (installer := subprocess.run(command, capture_output=True, text=True)).returncode:
                cause = installer.stderr.strip().rpartition("\n")[2]
                return None, f"{package} {version} could not be installed from conda-forge: {cause}"
            mark.write(version)
    return str(prefix / "bin" / program), None


if __name__ == "__main__":
    for path, failure in map(_install, sys.argv[1:] or PACKAGES):
        print(path or sys.exit(failure))
