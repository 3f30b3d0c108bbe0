"""Installs packages from conda-forge: `install_tools.py PREFIX SPEC...`."""

import asyncio
import sys

import rattler


async def install(prefix: str, *specs: str) -> None:
    packages = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, prefix, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
