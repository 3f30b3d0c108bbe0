"""Runs each request within its tenant's share of the process: of the event loop, and of the memory."""

from typing import Any

from litestar.types import ASGIApp, Receive, Send

from storystate.api.rooms import SMALL_BYTES
from storystate.api.services import Services
from storystate.fairness import loading
from storystate.fairness.time_slices import in_slices


def shared(services: Services, app: ASGIApp) -> ASGIApp:
    rooms, key_ring = services.rooms, services.key_ring

    async def serve(scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await app(scope, receive, send)
            return

        async def make_room(size: int) -> None:
            # A task that the request has started may outlive it, and then nothing would give the room back.
            if "has_left" not in scope:
                await rooms.claims_of(scope).answer.take(size)

        async def send_counted(message: Any) -> None:
            """An answer counts, at its real size, until the client has taken it."""
            size = len(message.get("body", b""))
            # What needs no key is the same bytes for everyone.
            if "body" not in message or "auth" not in scope or (size <= SMALL_BYTES and "claims" not in scope):
                await send(message)
                return
            claim = rooms.claims_of(scope).answer
            claim.hold(size)
            if size > SMALL_BYTES:
                await send(message | {"more_body": True})
                # The server waits before a write, and not after it, for the client to catch up.
                message = message | {"body": b""}
            await send(message)
            claim.hold(0)

        loading.loader.set(loading.Loader(make_room))
        authorization = next((value for name, value in scope["headers"] if name == b"authorization"), b"")
        try:
            await in_slices(key_ring.guess_tenant(authorization), app(scope, receive, send_counted))  # type: ignore[arg-type]
        finally:
            rooms.leave(scope)

    return serve
