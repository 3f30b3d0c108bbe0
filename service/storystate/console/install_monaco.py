"""Puts npm's monaco-editor beside the console's own files: `python -m storystate.console.install_monaco`."""

from pathlib import Path

import click

from storystate.console import STATIC
from storystate.console.npm_packages import TARBALL, NpmPackage

PACKAGE = "monaco-editor@0.58.0"
SHA512 = "Lj5hlfT4zdM5GSG9VxTHslWnwibGBvO6d9Mq/+9zmb1CkTZnib4+uAZUKl1zg+tMHRgY2OGax6hHKZNBtldR1g=="
TARGET = STATIC / "monaco"
WANTED = ("package/min/", "package/LICENSE", "package/ThirdPartyNotices.txt")
MONACO = NpmPackage(PACKAGE, SHA512, TARGET, WANTED, "min/")
STAMP = MONACO.stamp


@click.command()
@TARBALL
def install(tarball: Path | None) -> None:
    """Install Monaco from npm, or from a TARBALL that `npm pack` made."""
    MONACO.install(tarball)


if __name__ == "__main__":
    install()
