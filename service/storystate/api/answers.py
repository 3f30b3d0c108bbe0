from collections.abc import AsyncIterator
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from litestar import MediaType, Response
from litestar.response import Stream

from storystate.contracts.jobs import Reply


def relay(reply: Reply) -> Response[Any]:
    headers = None if reply.checked().etag is None else {"ETag": str(reply.etag)}
    return Response(reply.body, status_code=reply.status, media_type=MediaType.JSON, headers=headers)


def answer(value: Any, etag: str | None = None) -> Response[Any]:
    """For values with an ETag, or with decimals, which Litestar would turn into strings."""
    return relay(Reply.of(value, etag=etag))


def attachment(path: str, content: bytes, etag: str | None = None) -> Response[bytes]:
    """A tenant's file, in a form that a browser will not render or run."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(PurePosixPath(path).name, safe='')}",
        "X-Content-Type-Options": "nosniff",
    }
    if etag is not None:
        headers["ETag"] = etag
    return Response(content, media_type="application/octet-stream", headers=headers)


def event_stream(frames: AsyncIterator[bytes], headers: dict[str, str] | None = None) -> Stream:
    # nginx buffers an answer unless it is told not to.
    unbuffered = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return Stream(frames, media_type="text/event-stream", headers=unbuffered | (headers or {}))
