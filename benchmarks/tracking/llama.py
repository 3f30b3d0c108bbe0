"""A small real model on loopback. `python -m benchmarks.tracking.llama` serves it until it is interrupted."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from benchmarks.tracking import weights
from storystate.contracts.tenants import Provider
from storystate.settings import cache_dir
from tests.harness.processes import Process, free_port, status_of, wait_until

INSTALLER = Path(__file__).parents[2] / "deploy" / "install_tools.py"
# Older builds may not tell that a template has no tools.
PACKAGE = "llama.cpp>=9222"
WINDOW = 4096
LOADING_SECONDS = 600


@contextmanager
def local_model() -> Iterator[Provider]:
    port, key = free_port(), secrets.token_hex(16)
    command = [_server(), "--model", _model(), "--alias", weights.MODEL, "--jinja"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    # A slot for replies and one for passes, so that neither pushes the other's prompt out of the cache.
    command += ["--parallel", "2", "--ctx-size", str(2 * WINDOW)]
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as folder:
        server = Process(command, Path(folder) / "llama.log", os.environ | {"LLAMA_API_KEY": key})

        def is_ready() -> bool:
            if server.popen.poll() is not None:
                raise click.ClickException(f"llama-server has stopped:\n{server.output()[-2000:]}")
            return status_of(f"{url}/health") == 200

        try:
            wait_until(is_ready, "llama-server to load the model", LOADING_SECONDS)
            yield Provider(f"{url}/v1", key, weights.MODEL)
        finally:
            server.kill()


def _server() -> Path:
    prefix = cache_dir() / "llama.cpp"
    if not (prefix / "installed").exists():
        click.echo(f"Installing llama.cpp from conda-forge into {prefix}", err=True)
        subprocess.run([sys.executable, INSTALLER, prefix, PACKAGE], check=True)
        (prefix / "installed").touch()
    return prefix / "bin" / "llama-server"


def _model() -> Path:
    path = cache_dir() / f"{weights.MODEL}-Q8_0.gguf"
    if not path.exists():
        click.echo(f"Downloading {weights.MODEL} from Hugging Face, and converting it into {path}", err=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        weights.convert(partial := path.with_suffix(".partial"))
        partial.rename(path)
    return path


if __name__ == "__main__":
    with suppress(KeyboardInterrupt), local_model() as provider:
        click.echo(f"export TEST_MODEL_URL={provider.url} TEST_MODEL_KEY={provider.key} TEST_MODEL={provider.model}")
        signal.pause()
