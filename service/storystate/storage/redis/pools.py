"""From a Redis URL to connections: plain, over TLS, to whichever server Sentinel names, or to a cluster's nodes."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import ConnectionPool, Redis, Sentinel, SentinelConnectionPool
from redis.asyncio.connection import parse_url
from redis.exceptions import RedisError

from storystate.settings import PREFIX, StartupError

REDIS_PORT, SENTINEL_PORT = 6379, 26379
SENTINEL_SECONDS = 1

Address = tuple[str, int]

_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster")
_OPTIONS: dict[str, Any] = {"socket_connect_timeout": 2, "lib_name": None, "lib_version": None}
# redis-py would otherwise accept any server's certificate from a trusted authority.
_TLS_OPTIONS = {"ssl_check_hostname": True}


def is_cluster(url: str) -> bool:
    return url.startswith(("redis+cluster://", "rediss+cluster://"))


def open_pool(url: str) -> ConnectionPool:
    scheme = url.partition("://")[0]
    if scheme not in _SCHEMES:
        raise StartupError(f"{PREFIX}REDIS_URL must begin with one of {', '.join(f'{each}://' for each in _SCHEMES)}.")
    options = _OPTIONS | (_TLS_OPTIONS if scheme.startswith("rediss") else {})
    with _explaining():
        pool = _sentinel_pool(url, options) if "+" in scheme else ConnectionPool.from_url(url, **options)
        pool.make_connection()
    return pool


class ClusterPools:
    """redis[s]+cluster://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...][?OPTIONS]"""

    def __init__(self, url: str) -> None:
        self._scheme, _, rest = url.partition("+cluster://")
        rest, _, self._query = rest.partition("?")
        self._credentials, _, hosts = rest.removesuffix("/0").removesuffix("/").rpartition("@")
        with _explaining():
            seeds = [urlsplit(f"//{host}") for host in hosts.split(",")]
            self.seeds = [(seed.hostname, seed.port or REDIS_PORT) for seed in seeds if seed.hostname and not seed.path]
        if len(self.seeds) < len(seeds):
            raise StartupError(f"{PREFIX}REDIS_URL needs the form {self._scheme}+cluster://HOST:PORT,HOST:PORT.")

    def to(self, address: Address) -> ConnectionPool:
        host = f"[{address[0]}]" if ":" in address[0] else address[0]
        return open_pool(f"{self._scheme}://{self._credentials}@{host}:{address[1]}?{self._query}")


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except ValueError:
        # The parser's message can quote part of a password.
        raise StartupError(
            f"{PREFIX}REDIS_URL has a bad host, port, database or option. Percent-encode the password's punctuation."
        ) from None
    except TypeError as error:
        raise StartupError(f"{PREFIX}REDIS_URL has an option that its scheme does not take: {error}") from None


class _SentinelPool(SentinelConnectionPool):
    """After a planned failover the old primary takes writes for seconds, and then drops them. So its connections are
    ended as soon as a sentinel announces the new one.
    """

    _followers: tuple[asyncio.Task[None], ...] = ()
    _switches = 0

    async def get_connection(self, *arguments: Any, **options: Any) -> Any:
        """One that was being made during an announcement may lead to the old primary."""
        while True:
            switches = self._switches
            connection = await super().get_connection(*arguments, **options)
            if switches == self._switches:
                return connection
            await connection.disconnect(nowait=True)
            await self.release(connection)

    async def get_master_address(self) -> Any:
        self._followers = self._followers or tuple(
            asyncio.create_task(self._follow(sentinel), context=Context())
            for sentinel in self.sentinel_manager.sentinels
        )
        return await super().get_master_address()  # type: ignore[no-untyped-call]

    async def disconnect(self, inuse_connections: bool = True) -> None:
        await super().disconnect(inuse_connections)
        if inuse_connections:
            followers, self._followers = self._followers, ()
            for follower in followers:
                follower.cancel()
            await asyncio.gather(*followers, return_exceptions=True)
            for sentinel in self.sentinel_manager.sentinels:
                await sentinel.aclose()

    async def _follow(self, sentinel: Redis) -> None:
        while True:
            with suppress(RedisError, OSError):
                async with sentinel.pubsub() as news:
                    await news.subscribe("+switch-master")
                    while True:
                        if (heard := await news.get_message(timeout=5 * SENTINEL_SECONDS)) is None:
                            await news.ping()
                        elif heard["type"] == "message":
                            self._leave(*heard["data"].decode().split()[:3])
            await asyncio.sleep(SENTINEL_SECONDS)

    def _leave(self, name: str, host: str, port: str) -> None:
        self._switches += name == self.service_name
        connections: Any = self._in_use_connections
        for each in connections:
            if (self.service_name, each.host, str(each.port)) == (name, host, port) and each._writer:
                each._writer.transport.abort()


def _sentinel_pool(url: str, defaults: dict[str, Any]) -> ConnectionPool:
    """redis[s]+sentinel://[[USER]:PASSWORD@]HOST[:PORT][,HOST[:PORT]...]/NAME[/DATABASE][?OPTIONS]"""
    scheme, _, rest = url.partition("+sentinel://")
    authority, _, rest = rest.partition("/")
    credentials, _, hosts = authority.rpartition("@")
    path, _, query = rest.partition("?")
    name, _, number = path.partition("/")
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    if not name or not all(address.hostname for address in addresses):
        raise StartupError(f"{PREFIX}REDIS_URL needs the form {scheme}+sentinel://HOST:PORT,HOST:PORT/MASTER_NAME.")
    options = defaults | dict(parse_url(f"{scheme}://{credentials}@/{int(number or 0)}?{query}"))
    options["ssl"] = options.pop("connection_class", None) is not None
    for_sentinels = {key: value for key, value in options.items() if key.startswith(("ssl", "lib_"))} | {
        "username": options.pop("sentinel_username", None),
        "password": options.pop("sentinel_password", None),
        # Short, so that a sentinel that is away leaves time to ask the next.
        "socket_timeout": SENTINEL_SECONDS,
        "socket_connect_timeout": SENTINEL_SECONDS,
    }
    sentinels = [(address.hostname, address.port or SENTINEL_PORT) for address in addresses]
    manager = Sentinel(sentinels, sentinel_kwargs=for_sentinels)
    return _SentinelPool(unquote(name), manager, **options)  # type: ignore[no-untyped-call]
