"""The whole service for the length of one command: on loopback, with data of its own that is then deleted."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from storystate.client import Client
from storystate.local.children import end_with_parent
from storystate.settings import PREFIX, StartupError

TENANT = "author"
# The first start on a machine may have to install Valkey.
START_SECONDS = 300
# Any other setting could lead to a real deployment's Redis, snapshots or provider.
INHERITED = tuple(PREFIX + name for name in ("CHAT_", "MODEL_TIMEOUT", "MODEL_RETRIES", "TRACKING_SECONDS"))


class Scratch:
    def __init__(self, url: str, admin_key: str) -> None:
        self.operator = Client(url, admin_key, is_local=True)
        self.author = Client(url, self.operator.send("POST", "tenants", body={"id": TENANT})["key"], is_local=True)


@contextmanager
def scratch_service() -> Iterator[Scratch]:
    admin_key = secrets.token_urlsafe(32)
    with tempfile.TemporaryDirectory(prefix="storystate-") as folder:
        log = Path(folder) / "serve.log"
        with log.open("wb") as output:
            serving = subprocess.Popen(
                [sys.executable, "-P", "-m", "storystate", "serve", "--port", "0"],
                env=_environment(data_dir=folder, admin_key=admin_key, seeded_chance="true", log_level="error"),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=end_with_parent,
            )
        try:
            scratch = Scratch(_url_when_ready(serving, log), admin_key)
            with scratch.operator, scratch.author:
                yield scratch
        finally:
            serving.terminate()
            serving.wait()


def _environment(**settings: str) -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(INHERITED) or not name.startswith((PREFIX, "OTEL_"))
    }
    return kept | {PREFIX + name.upper(): value for name, value in settings.items()}


def _url_when_ready(serving: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + START_SECONDS
    while serving.poll() is None and time.monotonic() < deadline:
        if ready := re.search(r"is ready at (\S+)\n", log.read_text(errors="replace")):
            return ready[1]
        time.sleep(0.02)
    cause = log.read_text(errors="replace").strip()[-2000:].removeprefix("Error: ")
    raise StartupError(f"StoryState did not start. {cause}")
