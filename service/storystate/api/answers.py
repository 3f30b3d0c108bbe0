import asyncio
import stat
from collections.abc import AsyncIterator, Iterable
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from litestar import Response
from litestar.response import Stream
from litestar.types import Receive, Scope, Send

from storystate.contracts.jobs import Answer

# nginx buffers an answer unless it is told not to.
UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class _Relayed(Response[Any]):
    """A worker's bytes. Litestar's general way to send them takes a tenth of the API's time for a tool call."""

    __slots__ = ("_etag",)

    def __init__(self, answer: Answer) -> None:
        self.status_code, self.content, self._etag = answer.status, answer.body, answer.etag

    def to_asgi_response(self, *_: Any, **__: Any) -> Any:
        return self._send

    async def _send(self, _scope: Scope, _receive: Receive, send: Send) -> None:
        headers = [] if self._etag is None else [(b"etag", self._etag.encode())]
        if self.content:
            headers += (b"content-type", b"application/json"), (b"content-length", b"%d" % len(self.content))
        await send({"type": "http.response.start", "status": self.status_code or 200, "headers": headers})
        await send({"type": "http.response.body", "body": self.content, "more_body": False})


def relay(reply: Answer) -> Response[Any]:
    return _Relayed(reply.checked())


def answer(value: Any, etag: str | None = None) -> Response[Any]:
    """For values with an ETag, or with decimals, which Litestar would turn into strings."""
    return relay(Answer.of(value, etag=etag))


def attachment(path: str, content: bytes, etag: str | None = None) -> Response[bytes]:
    """A tenant's file, in a form that a browser will not render or run."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(PurePosixPath(path).name, safe='')}",
        "X-Content-Type-Options": "nosniff",
    }
    if etag is not None:
        headers["ETag"] = etag
    return Response(content, media_type="application/octet-stream", headers=headers)


async def zip_attachment(name: str, files: Iterable[tuple[str, bytes]]) -> Response[bytes]:
    """`files` is read in a thread. The entries have no dates, so equal files give equal bytes."""

    def zipped() -> bytes:
        written = BytesIO()
        with ZipFile(written, "w") as archive:
            for path, content in files:
                entry = ZipInfo(path)
                entry.external_attr = (stat.S_IFREG | 0o644) << 16
                archive.writestr(entry, content, ZIP_DEFLATED)
        return written.getvalue()

    return attachment(f"{name}.zip", await asyncio.to_thread(zipped))


def event_stream(frames: AsyncIterator[bytes], headers: dict[str, str] | None = None) -> Stream:
    return Stream(frames, media_type="text/event-stream", headers=UNBUFFERED | (headers or {}))


class _FiniteStream(Response[Any]):
    __slots__ = ()

    def __init__(self, frames: AsyncIterator[bytes], headers: dict[str, str]) -> None:
        self.content, self.headers = frames, {"Content-Type": "text/event-stream; charset=utf-8"} | UNBUFFERED | headers

    def to_asgi_response(self, *_: Any, **__: Any) -> Any:
        return self._send

    async def _send(self, _scope: Scope, _receive: Receive, send: Send) -> None:
        headers = [(name.lower().encode(), value.encode("latin-1")) for name, value in self.headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        async for frame in self.content:
            await send({"type": "http.response.body", "body": frame, "more_body": True})
        await send({"type": "http.response.body", "body": b"", "more_body": False})


def finite_event_stream(frames: AsyncIterator[bytes], headers: dict[str, str]) -> Response[Any]:
    """For frames that end by themselves once the client has gone. That spares the tasks which would watch for it."""
    return _FiniteStream(frames, headers)
