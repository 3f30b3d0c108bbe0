from redis.asyncio import ConnectionPool

from storystate.settings import PREFIX, StartupError


def open_pool(url: str) -> ConnectionPool:
    try:
        return ConnectionPool.from_url(url, socket_connect_timeout=2, lib_name=None, lib_version=None)
    except ValueError as error:
        raise StartupError(f"{PREFIX}REDIS_URL is wrong: {error}") from None
