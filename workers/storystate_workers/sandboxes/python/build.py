"""Builds the Python engine into the cache, once for each version of its sources and tools.

A worker does this when it first meets a Python agent. To do it ahead of time:

    python -m storystate_workers.sandboxes.python.build
"""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

import tzdata
import wasmtime
from wasmtime.component import Component

from storystate.settings import cache_dir
from storystate_workers.sandboxes import confinement

_GUEST = Path(__file__).with_name("guest")


def new_engine(*, compiling: bool = False) -> wasmtime.Engine:
    config = wasmtime.Config()
    # A parent must have no threads when it forks.
    config.parallel_compilation = compiling
    # Room for CPython's own recursion limit to be reached first.
    config.max_wasm_stack = 2 * 1024 * 1024
    if sys.platform == "linux":
        # Naming a target leaves out this processor's extensions, so an image built here runs elsewhere.
        config.target = f"{platform.machine()}-unknown-linux-gnu"
    else:
        config.macos_use_mach_ports = False
    return wasmtime.Engine(config)


def artifact(cache: Path) -> Path:
    digest = hashlib.sha256(platform.machine().encode())
    for package in ("componentize-py", "wasmtime", "tzdata"):
        digest.update(version(package).encode())
    for source in sorted([Path(__file__), *_GUEST.glob("*.py"), *_GUEST.glob("*.wit")]):
        digest.update(source.read_bytes())
    return cache / f"python-{digest.hexdigest()[:16]}.cwasm"


def ensure_built(cache: Path) -> Path:
    """Build in a process of its own, since the compilers start threads."""
    built = artifact(cache)
    if not built.exists():
        _run(sys.executable, "-I", "-m", __spec__.name, cache)
    return built


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, env={}, preexec_fn=partial(confinement.die_with, os.getpid()))


def _build(cache: Path) -> Path:
    built = artifact(cache)
    if built.exists():
        return built
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (cache / "python.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists():
            print("Building the Python engine, which is done once.", file=sys.stderr)
            unfinished = cache / "python.unfinished"
            with unfinished.open("wb") as output:
                output.write(_compile())
                os.fsync(output.fileno())
            unfinished.replace(built)
    return built


def _compile() -> bytearray:
    with tempfile.TemporaryDirectory() as scratch:
        sources, component = Path(scratch, "sources"), Path(scratch, "agent.wasm")
        for package in (_GUEST, Path(tzdata.__file__).parent):
            shutil.copytree(package, sources / package.name, ignore=shutil.ignore_patterns("__pycache__"))
        _run(
            *(sys.executable, "-I", "-c", "import componentize_py; componentize_py.script()"),
            *("--quiet", "--wit-path", _GUEST / "world.wit", "--world", "agent"),
            *("componentize", "guest.app", "--python-path", sources, "--output", component),
        )
        return Component.from_file(new_engine(compiling=True), component).serialize()


if __name__ == "__main__":
    print(_build(Path(sys.argv[1]) if sys.argv[1:] else cache_dir()))
