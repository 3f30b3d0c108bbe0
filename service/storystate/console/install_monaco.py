"""Puts npm's monaco-editor beside the console's own files: `python -m storystate.console.install_monaco`."""

import base64
import hashlib
import io
import shutil
import subprocess
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from storystate.console import STATIC

PACKAGE = "monaco-editor@0.58.0"
SHA512 = "Lj5hlfT4zdM5GSG9VxTHslWnwibGBvO6d9Mq/+9zmb1CkTZnib4+uAZUKl1zg+tMHRgY2OGax6hHKZNBtldR1g=="
TARGET = STATIC / "monaco"
STAMP = TARGET / "installed.txt"
WANTED = ("package/min/", "package/LICENSE", "package/ThirdPartyNotices.txt")


@click.command()
@click.argument("tarball", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def install(tarball: Path | None) -> None:
    """Install Monaco with npm, or from a TARBALL that `npm pack` made."""
    if tarball or not STAMP.exists() or STAMP.read_text() != PACKAGE:
        _unpack(tarball.read_bytes() if tarball else _download())
    click.echo(f"{PACKAGE} is installed. The console uses it from the service's next start.")


def _download() -> bytes:
    if (npm := shutil.which("npm")) is None:
        raise click.ClickException(f"npm is not on PATH. Install it, or pass the file that `npm pack {PACKAGE}` makes.")
    with TemporaryDirectory() as folder:
        packed = subprocess.run([npm, "pack", PACKAGE, "--loglevel=error"], cwd=folder, capture_output=True, text=True)
        if packed.returncode:
            raise click.ClickException(f"npm could not fetch {PACKAGE}:\n{packed.stderr}")
        return next(Path(folder).glob("*.tgz")).read_bytes()


def _unpack(tarball: bytes) -> None:
    if hashlib.sha512(tarball).digest() != base64.b64decode(SHA512):
        raise click.ClickException(f"The file is not {PACKAGE}: its checksum differs.")
    shutil.rmtree(TARGET, ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(tarball)) as archive:
        for member in archive:
            if member.name.startswith(WANTED) and (content := archive.extractfile(member)):
                file = TARGET / member.name.removeprefix("package/").removeprefix("min/")
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.read())
    STAMP.write_text(PACKAGE)


if __name__ == "__main__":
    install()
