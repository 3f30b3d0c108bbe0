"""Installs conda-forge's valkey-server into the folder that is given as the argument."""

import asyncio
import fcntl
import sys
from pathlib import Path

import rattler


async def install(prefix: Path) -> None:
    packages = await rattler.solve(["conda-forge"], ["valkey-server"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, prefix, show_progress=False)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        asyncio.run(install(target))
        (target / "installed").touch()
