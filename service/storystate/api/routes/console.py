from functools import cache
from pathlib import Path

from litestar import Response, get
from litestar.params import FromPath

from storystate.api.access import PUBLIC
from storystate.api.request import ApiRequest
from storystate.console import STATIC
from storystate.contracts.etags import etag_of
from storystate.errors import NotFound

MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

_OWN_FILES_ONLY = "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'none'"
# With no Trusted Types policy, the browser refuses to turn any string into markup or code.
POLICY = f"{_OWN_FILES_ONLY}; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
# Monaco writes inline styles and starts its workers from blobs, so it gets a frame of its own.
MONACO_PAGE = "editing/monaco.html"
MONACO_POLICY = (
    f"{_OWN_FILES_ONLY}; frame-ancestors 'self'; style-src 'self' 'unsafe-inline'; worker-src 'self' blob:; "
    "font-src data:; img-src data:"
)


@get("/console", opt=PUBLIC, include_in_schema=False, sync_to_thread=True)
def get_console(request: ApiRequest) -> Response[bytes]:
    return _serve(request, "index.html")


@get("/console/{path:path}", opt=PUBLIC, include_in_schema=False, sync_to_thread=True)
def get_console_file(request: ApiRequest, path: FromPath[str]) -> Response[bytes]:
    return _serve(request, path.removeprefix("/"))


def _serve(request: ApiRequest, name: str) -> Response[bytes]:
    if (file := _files().get(name)) is None:
        raise NotFound("The console has no such file. It begins at /console.")
    content, etag = _read(file, file.stat().st_mtime_ns)
    headers = {
        "Content-Security-Policy": MONACO_POLICY if name == MONACO_PAGE else POLICY,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
        "ETag": etag,
    }
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(b"", status_code=304, headers=headers)
    return Response(content, media_type=MEDIA_TYPES.get(file.suffix, "text/plain"), headers=headers)


@cache
def _read(file: Path, _changed: int) -> tuple[bytes, str]:
    """Kept, so that any number of slow clients with no key share one copy."""
    content = file.read_bytes()
    return content, etag_of(content)


@cache
def _files() -> dict[str, Path]:
    """A request can only pick from this list, so it never names a path on the disk."""
    return {file.relative_to(STATIC).as_posix(): file for file in STATIC.rglob("*") if file.is_file()}


ROUTES = [get_console, get_console_file]
