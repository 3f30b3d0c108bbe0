"""The little that the command line needs from a running service."""

from typing import Any, Self
from urllib.parse import quote

import httpx

from storystate.settings import StartupError


class Client:
    def __init__(self, url: str, key: str) -> None:
        self._url = url.rstrip("/")
        self._http = httpx.Client(headers={"Authorization": f"Bearer {key}"}, timeout=120)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def has(self, *path: str) -> bool:
        return self._request("GET", path, None).is_success

    def send(self, method: str, *path: str, body: Any = None) -> Any:
        response = self._request(method, path, body)
        if response.is_success:
            return response.json()
        is_problem = response.headers.get("content-type") == "application/problem+json"
        raise StartupError(response.json()["detail"] if is_problem else f"{self._url} answered {response.status_code}.")

    def _request(self, method: str, path: tuple[str, ...], body: Any) -> httpx.Response:
        url = "/".join([self._url, "v1", *(quote(part, safe="") for part in path)])
        try:
            return self._http.request(method, url, json=body)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise StartupError(f"Cannot reach StoryState at {self._url}: {error}. Check --url.") from None
