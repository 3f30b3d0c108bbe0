"""The little that the command line needs from a running service."""

from base64 import b64encode
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx

from storystate.contracts.characters import CONFIG_FILE
from storystate.contracts.importing import is_shared
from storystate.settings import StartupError


def project_files(folder: Path) -> dict[str, bytes]:
    if not (folder / CONFIG_FILE).is_file():
        raise StartupError(f"{folder} has no {CONFIG_FILE}, so it is not a character's folder.")
    files = {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()}
    return {path: file.read_bytes() for path, file in files.items() if is_shared(path)}


def read_project(folder: Path) -> dict[str, dict[str, str]]:
    """A folder as the `files` of a character, byte for byte."""
    return {path: {"base64": b64encode(content).decode()} for path, content in project_files(folder).items()}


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
