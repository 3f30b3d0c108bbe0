"""Finding a Redis server to run, and installing Valkey if the machine has none."""

import logging
import shutil
import subprocess
import sys
from pathlib import Path

from storystate.settings import StartupError, cache_dir

logger = logging.getLogger(__name__)


def redis_binary() -> str:
    if found := shutil.which("redis-server") or shutil.which("valkey-server"):
        return found
    prefix = cache_dir() / "valkey"
    if not (prefix / "installed").exists():
        _install(prefix)
    return str(prefix / "bin" / "valkey-server")


def _install(prefix: Path) -> None:
    logger.info("No Redis on PATH, so installing Valkey from conda-forge into %s", prefix)
    # In another process, so that the installer's memory and threads do not stay in the server.
    installer = subprocess.run(
        [sys.executable, "-m", "storystate.local.install_valkey", str(prefix)], capture_output=True, text=True
    )
    if not (prefix / "installed").exists():
        cause = installer.stderr.strip().rpartition("\n")[2]
        raise StartupError(
            f"There is no Redis on PATH, and Valkey could not be installed from conda-forge ({cause}). Install the "
            "package redis-server or valkey-server (apt, dnf), or valkey (brew), or set STORYSTATE_REDIS_URL."
        )
