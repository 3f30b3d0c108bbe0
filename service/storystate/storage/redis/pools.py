"""From a Redis URL to connections: plain, over TLS, or to whichever server Sentinel names."""

from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import ConnectionPool, Sentinel, SentinelConnectionPool
from redis.asyncio.connection import parse_url

from storystate.settings import PREFIX, StartupError

SENTINEL_PORT = 26379
SENTINEL_SECONDS = 1

_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")
_OPTIONS: dict[str, Any] = {"socket_connect_timeout": 2, "lib_name": None, "lib_version": None}
# redis-py would otherwise accept any server's certificate from a trusted authority.
_TLS_OPTIONS = {"ssl_check_hostname": True}


def open_pool(url: str) -> ConnectionPool:
    scheme = url.partition("://")[0]
    if scheme not in _SCHEMES:
        raise StartupError(f"{PREFIX}REDIS_URL must begin with one of {', '.join(f'{each}://' for each in _SCHEMES)}.")
    options = _OPTIONS | (_TLS_OPTIONS if scheme.startswith("rediss") else {})
    try:
        pool = _sentinel_pool(url, options) if "+" in scheme else ConnectionPool.from_url(url, **options)
        pool.make_connection()
    except ValueError:
        # The parser's message can quote part of a password.
        raise StartupError(
            f"{PREFIX}REDIS_URL has a bad host, port, database or option. Percent-encode the password's punctuation."
        ) from None
    except TypeError as error:
        raise StartupError(f"{PREFIX}REDIS_URL has an option that its scheme does not take: {error}") from None
    return pool


class _SentinelPool(SentinelConnectionPool):
    async def disconnect(self, inuse_connections: bool = True) -> None:
        await super().disconnect(inuse_connections)
        if inuse_connections:
            for sentinel in self.sentinel_manager.sentinels:
                await sentinel.aclose()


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
