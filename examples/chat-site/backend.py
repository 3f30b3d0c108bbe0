"""All that a chat site needs of a server: who the visitor is, and a token for them."""

import hashlib
import os
import secrets
from pathlib import Path

import httpx
from litestar import Litestar, Request, Response, get, post
from litestar.exceptions import NotAuthorizedException, ServiceUnavailableException
from litestar.static_files import create_static_files_router

# Browsers call this address too. The key, an unbound player key with `manage`, never leaves this process.
URL, KEY = os.environ["STORYSTATE_URL"].rstrip("/"), os.environ["STORYSTATE_KEY"]
STATIC = Path(__file__).with_name("static")
POLICY = (
    f"default-src 'self'; connect-src 'self' {URL}/; img-src 'self' blob:; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'"
)


def user_of(request: Request) -> str:
    """Put your own sign-in here. A guest's id is the hash of a secret cookie, so knowing an id lets nobody be them."""
    if not (secret := request.cookies.get("guest")):
        raise NotAuthorizedException
    return "guest-" + hashlib.sha256(secret.encode()).hexdigest()[:32]


@get("/")
async def page(request: Request) -> Response[bytes]:
    headers = {"Content-Security-Policy": POLICY, "Cache-Control": "no-store"}
    response = Response((STATIC / "index.html").read_bytes(), media_type="text/html", headers=headers)
    secret = request.cookies.get("guest") or secrets.token_urlsafe(32)
    response.set_cookie("guest", secret, max_age=365 * 86400, httponly=True, secure=request.url.scheme == "https")
    return response


@post("/token")
async def token(request: Request) -> dict[str, str]:
    user = user_of(request)
    try:
        async with httpx.AsyncClient(headers={"Authorization": f"Bearer {KEY}"}) as client:
            minted = (await client.post(f"{URL}/v1/tokens", json={"user": user})).raise_for_status()
    except httpx.HTTPError as error:
        request.logger.error("StoryState gave no token: %r", error)
        raise ServiceUnavailableException from error
    return {"url": URL, "token": minted.json()["token"]}


app = Litestar([page, token, create_static_files_router("/static", [STATIC])], openapi_config=None)
