from typing import Any

from litestar import MediaType, Response, get
from msgspec import Struct

from storystate.api.access import PUBLIC
from storystate.api.openapi import openapi_document
from storystate.api.request import ApiRequest
from storystate.errors import Unavailable
from storystate.storage.queue.jobs import NO_WORKER
from storystate.storage.redis.room import require_room


class Health(Struct):
    status: str


@get("/healthz", opt=PUBLIC, tags=["Service"])
async def check_health() -> Health:
    """The process is running."""
    return Health("ok")


@get("/readyz", opt=PUBLIC, tags=["Service"])
async def check_readiness(request: ApiRequest) -> Health:
    """Redis answers and has room, and a worker is alive."""
    if request.services.stopping:
        raise Unavailable("This process is shutting down. Use another.")
    if not (await request.services.dispatcher.queue.state()).workers:
        raise Unavailable(NO_WORKER)
    await require_room(request.database)
    return Health("ready")


@get("/openapi.json", opt=PUBLIC, tags=["Service"], sync_to_thread=True)
def get_openapi() -> Response[Any]:
    """This document."""
    return Response(openapi_document(), media_type=MediaType.JSON)


ROUTES = [check_health, check_readiness, get_openapi]
