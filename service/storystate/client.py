"""The little that the command line needs from a running service."""

from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import quote

import httpx

from storystate.settings import StartupError


class Refused(StartupError):
    """The service has answered with an error."""


class Client:
    def __init__(self, url: str, key: str, *, is_local: bool = False) -> None:
        """A local service is reached through no proxy, and is left to keep its own time limits."""
        self._url = url.rstrip("/")
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {key}"},
            timeout=None if is_local else 120,
            trust_env=not is_local,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def has(self, *path: str) -> bool:
        return self._request("GET", path).is_success

    def send(
        self,
        method: str,
        *path: str,
        body: Any = None,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """A body of bytes is sent as it is, and any other as JSON."""
        content = {"content" if isinstance(body, bytes) else "json": body}
        return self._checked(self._request(method, path, params=query, headers=headers, **content)).json()

    def download(self, *path: str) -> bytes:
        return self._checked(self._request("GET", path)).content

    def _checked(self, response: httpx.Response) -> httpx.Response:
        if response.is_success:
            return response
        try:
            problem = response.json()
            # The chat endpoint's errors have OpenAI's shape.
            cause = problem["detail"] if "detail" in problem else problem["error"]["message"]
        except (ValueError, LookupError, TypeError):
            cause = f"{self._url} answered {response.status_code}."
        raise Refused(cause)

    def _request(self, method: str, path: tuple[str, ...], **options: Any) -> httpx.Response:
        url = "/".join([self._url, "v1", *(quote(part, safe="") for part in path)])
        try:
            return self._http.request(method, url, **options)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise StartupError(f"Cannot reach StoryState at {self._url}: {error}. Check --url.") from None
