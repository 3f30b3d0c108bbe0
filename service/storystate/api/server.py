"""Serving the application with uvicorn."""

import asyncio
import gc
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import uvicorn

from storystate import pacing
from storystate.api.app import create_app
from storystate.api.connections import BoundedProtocol
from storystate.api.observing import observed
from storystate.api.services import Services
from storystate.api.sharing import shared
from storystate.fairness.threads import TenantThreads
from storystate.settings import Settings, StartupError, check_all_settings

TICKS_IN_A_SECOND = 10


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise StartupError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Pass another --host or --port."
        ) from None


class ApiServer(uvicorn.Server):
    def __init__(self, settings: Settings) -> None:
        self.services = Services(settings)
        protocol: Any = partial(BoundedProtocol, self.services.connections)
        config = uvicorn.Config(
            observed(shared(self.services, create_app(self.services))),
            http=protocol,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than load balancers keep an idle connection, so that they are the ones to close it.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=settings.drain_seconds,
        )
        super().__init__(config)
        # Start-up leaves many objects that live for ever, and a full collection would pause to walk them all.
        gc.freeze()
        sys.setswitchinterval(pacing.SWITCH_SECONDS)
        check_all_settings()

    def stop(self) -> None:
        self.should_exit = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().set_default_executor(TenantThreads())
        await super().startup(sockets)

    async def on_tick(self, counter: int) -> bool:
        if counter % TICKS_IN_A_SECOND == 0:
            self.services.connections.sweep()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.services.stop()
        await super().shutdown(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again on its way out, before the children have been stopped."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, self.stop)
        yield
