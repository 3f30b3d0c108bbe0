"""A Redis of our own, on a private Unix socket, that syncs every write before it answers."""

import asyncio
import fcntl
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from storystate.errors import Unavailable
from storystate.local.children import supervised
from storystate.local.redis_binary import redis_binary
from storystate.settings import Settings, StartupError
from storystate.storage.redis.database import Database

START_SECONDS = 120
STOP_SECONDS = 30
URL_FILE = "redis.url"


def folder_in(data_dir: Path) -> Path:
    return data_dir / "redis"


@asynccontextmanager
async def embedded_redis(data_dir: Path) -> AsyncIterator[str]:
    """Yields the URL, once the data is loaded."""
    folder = folder_in(data_dir)
    # A socket's path is limited to about 100 bytes, which the data folder's path may pass.
    with _exclusive(folder) as lock, tempfile.TemporaryDirectory(prefix="storystate-") as private:
        socket = Path(private) / "redis.sock"
        options = {
            "port": 0,
            "unixsocket": socket,
            "unixsocketperm": 600,
            "dir": folder.resolve(),
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
            "logfile": "redis.log",
        }
        command = [
            redis_binary(),
            *(part for name, value in options.items() for part in (f"--{name}", str(value))),
        ]
        url = f"unix://{quote(str(socket))}"
        # Redis holds the lock too: if this process is killed, no second Redis may open the files before it has gone.
        async with supervised("Redis", command, STOP_SECONDS, pass_fds=[lock]):
            await _until_loaded(url, socket, folder / "redis.log")
            with _published(data_dir / URL_FILE, url):
                yield url


@asynccontextmanager
async def redis_for(settings: Settings) -> AsyncIterator[str]:
    """The configured Redis, or else the embedded one, which is started unless `serve` is running it."""
    if settings.redis_url is not None:
        yield settings.redis_url
    elif (url := _running_url(settings.data_dir)) is not None:
        yield url
    else:
        async with embedded_redis(settings.data_dir) as url:
            yield url


def _running_url(data_dir: Path) -> str | None:
    try:
        with _exclusive(folder_in(data_dir)):
            return None
    except StartupError:
        # There is no URL yet while its data is loading.
        with suppress(FileNotFoundError):
            return (data_dir / URL_FILE).read_text()
        raise


@contextmanager
def _exclusive(folder: Path) -> Iterator[int]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartupError(
                f"Another StoryState is using {folder.parent}. Stop it, or set STORYSTATE_DATA_DIR."
            ) from None
        yield lock.fileno()


@contextmanager
def _published(file: Path, url: str) -> Iterator[None]:
    file.write_text(url)
    try:
        yield
    finally:
        file.unlink(missing_ok=True)


async def _until_loaded(url: str, socket: Path, log: Path) -> None:
    database = Database(url)
    try:
        async with asyncio.timeout(START_SECONDS):
            while True:
                await asyncio.sleep(0.02)
                with suppress(Unavailable):
                    if socket.is_socket() and await database.call("DBSIZE") >= 0:  # noqa: ASYNC240
                        return
    except TimeoutError:
        raise StartupError(f"The embedded Redis did not start. The cause is in {log}.") from None
    finally:
        await database.close()
