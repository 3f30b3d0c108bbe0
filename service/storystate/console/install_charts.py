"""Puts npm's uplot beside the console's own files: `python -m storystate.console.install_charts`."""

from pathlib import Path

import click

from storystate.console import STATIC
from storystate.console.npm_packages import TARBALL, NpmPackage

UPLOT = NpmPackage(
    "uplot@1.6.32",
    "KIMVnG68zvu5XXUbC4LQEPnhwOxBuLyW1AHtpm6IKTXImkbLgkMy+jabjLgSLMasNuGGzQm/ep3tOkyTxpiQIw==",
    STATIC / "uplot",
    ("package/dist/uPlot.esm.js", "package/dist/uPlot.min.css", "package/LICENSE"),
    "dist/",
)


@click.command()
@TARBALL
def install(tarball: Path | None) -> None:
    """Install uPlot from npm, or from a TARBALL that `npm pack` made."""
    UPLOT.install(tarball)


if __name__ == "__main__":
    install()
