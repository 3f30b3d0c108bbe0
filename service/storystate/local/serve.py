"""The API in this process, with a worker and perhaps Redis as its children."""

import asyncio
import ipaddress
import os
import socket
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import click
from msgspec.structs import replace

from storystate.api.server import ApiServer
from storystate.errors import Unavailable
from storystate.local import saved_keys
from storystate.local.children import WORKER_COMMAND, supervised
from storystate.local.embedded_redis import embedded_redis
from storystate.local.example import install_example
from storystate.models.settings import ModelSettings
from storystate.settings import PREFIX, Settings
from storystate.storage.redis.health import check_redis_if_up

NO_PROVIDER = (
    f"For characters to reply, start with {PREFIX}MODEL_URL, {PREFIX}MODEL_KEY and {PREFIX}MODEL, "
    "or give their tenant a provider in the console."
)


async def serve(settings: Settings, listener: socket.socket, example: Path | None) -> None:
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    if settings.redis_url:
        await check_redis_if_up(settings)
    async with AsyncExitStack() as children:
        redis_url = settings.redis_url or await children.enter_async_context(embedded_redis(settings.data_dir))
        admin_key = settings.admin_key or saved_keys.admin_key(settings.data_dir)
        environment = os.environ | {
            f"{PREFIX}REDIS_URL": redis_url,
            f"{PREFIX}ALLOW_UNCONFINED": str(address.is_loopback).lower(),
        }
        # One drain for the running jobs, and one for the last snapshots.
        await children.enter_async_context(
            supervised("The worker", WORKER_COMMAND, 2 * settings.drain_seconds + 10, environment)
        )
        server = ApiServer(replace(settings, redis_url=redis_url, admin_key=admin_key))
        serving = asyncio.create_task(server.serve([listener]))
        try:
            if await _becomes_ready(server, serving):
                await _welcome(settings, _url(address, port), admin_key, example)
            await asyncio.shield(serving)
        finally:
            server.stop()
            await serving


async def _becomes_ready(server: ApiServer, serving: asyncio.Task[None]) -> bool:
    while not serving.done():
        with suppress(Unavailable):
            if server.started and (await server.services.dispatcher.queue.state()).workers:
                return True
        await asyncio.sleep(0.05)
    return False


async def _welcome(settings: Settings, url: str, admin_key: str, example: Path | None) -> None:
    lines = [f"StoryState is ready at {url}"]
    if settings.admin_key is None:
        lines.append(f"The admin key is in {settings.data_dir / saved_keys.ADMIN_KEY_FILE}")
    if example is None:
        lines.append(f"The console is at {url}/console")
    else:
        lines.append(await asyncio.to_thread(install_example, url, admin_key, settings.data_dir, example))
    if ModelSettings.load().model_url is None:
        lines.append(NO_PROVIDER)
    click.echo("\n".join(lines))


def _url(address: ipaddress.IPv4Address | ipaddress.IPv6Address, port: int) -> str:
    host = ("127.0.0.1" if address.version == 4 else "::1") if address.is_unspecified else str(address)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
