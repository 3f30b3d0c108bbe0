"""Installs packages from conda-forge: `install_tools.py PREFIX SPEC...`."""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, *specs: str) -> None:
    packages = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, prefix, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
# Rattler's threads are still running, and can crash an interpreter that shuts down in the usual way.
os._exit(0)
