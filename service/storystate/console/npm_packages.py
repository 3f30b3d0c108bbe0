"""Unpacking a library from npm beside the console's own files, so that the console loads nothing from another site."""

import base64
import hashlib
import io
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import click

REGISTRY = "https://registry.npmjs.org"
PATIENCE_SECONDS = 30
TARBALL = click.argument("tarball", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))


@dataclass(frozen=True)
class NpmPackage:
    name: str
    sha512: str
    target: Path
    # The beginnings of the paths to unpack.
    wanted: tuple[str, ...]
    # Its files go straight into the target.
    build_folder: str

    @property
    def stamp(self) -> Path:
        return self.target / "installed.txt"

    def install(self, tarball: Path | None) -> None:
        if tarball or not self.stamp.exists() or self.stamp.read_text() != self.name:
            self._unpack(tarball.read_bytes() if tarball else self._download())
        click.echo(f"{self.name} is installed. The console uses it from the service's next start.")

    def _download(self) -> bytes:
        # npm knows the machine's mirror and its credentials.
        return self._pack(npm) if (npm := shutil.which("npm")) else self._fetch()

    def _fetch(self) -> bytes:
        package, version = self.name.split("@")
        try:
            with urlopen(f"{REGISTRY}/{package}/-/{package}-{version}.tgz", timeout=PATIENCE_SECONDS) as response:
                return bytes(response.read())
        except OSError as error:
            advice = f"Pass the file that `npm pack {self.name}` makes."
            raise click.ClickException(f"Cannot fetch {self.name} from {REGISTRY}: {error}. {advice}") from None

    def _pack(self, npm: str) -> bytes:
        with TemporaryDirectory() as folder:
            command = [npm, "pack", self.name, "--loglevel=error"]
            packed = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if packed.returncode:
                raise click.ClickException(f"npm could not fetch {self.name}:\n{packed.stderr}")
            return next(Path(folder).glob("*.tgz")).read_bytes()

    def _unpack(self, tarball: bytes) -> None:
        if hashlib.sha512(tarball).digest() != base64.b64decode(self.sha512):
            raise click.ClickException(f"The file is not {self.name}: its checksum differs.")
        shutil.rmtree(self.target, ignore_errors=True)
        with tarfile.open(fileobj=io.BytesIO(tarball)) as archive:
            for member in archive:
                if member.name.startswith(self.wanted) and (content := archive.extractfile(member)):
                    file = self.target / member.name.removeprefix("package/").removeprefix(self.build_folder)
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(content.read())
        self.stamp.write_text(self.name)
