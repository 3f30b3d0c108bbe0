"""One implementation for every language. The arguments are untrusted."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from storystate.contracts.names import path_fault
from storystate.storage.state.agent_files import AgentFiles, FilesFull, NoSuchFile
from storystate_workers.files import globs, lines
from storystate_workers.sandboxes.limits import HostError

PARAMETERS = {
    "write": ("path", "contents"),
    "append": ("path", "contents"),
    "str_replace": ("path", "old", "new"),
    "delete": ("path",),
    "read": ("path", "start", "end"),
    "read_numbered": ("path", "start", "end"),
    "glob": ("pattern",),
    "exists": ("path",),
}
PATHS_BETWEEN_PAUSES = 50

_decode_arguments = msgspec.json.Decoder(list[str | int | float | bool | list[Any] | dict[str, Any] | None]).decode


class StudioFiles:
    """An agent's files as sandboxed code calls them: `studio.files` in a hook, and `store` in a run."""

    def __init__(self, files: AgentFiles) -> None:
        self._files = files

    async def answer(self, name: str, arguments: bytes) -> bytes:
        """Takes a call's name, such as `read`, and a JSON array. Gives JSON, or raises `HostError`."""
        if name not in PARAMETERS:
            raise HostError(f"there is no file call {name[:100]!r}")
        call: Callable[..., Awaitable[object]] = getattr(self, f"_{name}")
        try:
            with self._files.savepoint():
                return msgspec.json.encode(await call(*_checked(name, arguments)))
        except (NoSuchFile, FilesFull) as error:
            raise HostError(str(error)) from None

    async def _write(self, path: str, contents: str) -> None:
        await self._files.write(path, contents.encode())

    async def _append(self, path: str, contents: str) -> None:
        await self._files.append(path, contents.encode())

    async def _str_replace(self, path: str, old: str, new: str) -> None:
        if not old:
            raise HostError("old must not be empty")
        content, wanted = await self._files.read(path), old.encode()
        count, start = content.count(wanted), content.find(wanted)
        if count != 1:
            raise HostError(f"old must occur exactly once in {path!r}, and there are {count} matches")
        if content.find(wanted, start + 1) >= 0:
            raise HostError(f"old must occur exactly once in {path!r}, and there are 2 or more matches that overlap")
        await self._files.splice(path, start, start + len(wanted), new.encode())

    async def _delete(self, path: str) -> None:
        await self._files.delete(path)

    async def _read(self, path: str, start: int | None, end: int | None) -> str:
        lines.check_range(start, end)
        text = await self._text(path)
        return text if start is None else lines.select(text, start, end)

    async def _read_numbered(self, path: str, start: int | None, end: int | None) -> str:
        lines.check_range(start, end)
        return lines.numbered(await self._text(path), start or 1, end)

    async def _glob(self, pattern: str) -> list[str]:
        matches, found = globs.matcher(pattern), []
        for count, entry in enumerate(await self._files.entries(), 1):
            if matches(entry.path):
                found.append(entry.path)
            if count % PATHS_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)
        return found

    async def _exists(self, path: str) -> bool:
        return await self._files.exists(path)

    async def _text(self, path: str) -> str:
        try:
            return (await self._files.read(path)).decode()
        except UnicodeDecodeError as error:
            raise HostError(f"{path!r} is not UTF-8 text (byte {error.start:,}); upload it as UTF-8") from None


def _checked(name: str, arguments: bytes) -> list[str | int | None]:
    parameters = PARAMETERS[name]
    try:
        values = _decode_arguments(arguments)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise HostError(f"the arguments of {name} must be UTF-8 text and line numbers") from None
    if any(value is not None for value in values[len(parameters) :]):
        raise HostError(f"the only arguments are ({', '.join(parameters)})")
    return list(map(_argument, parameters, [*values, *[None] * len(parameters)]))


def _argument(parameter: str, value: object) -> str | int | None:
    if parameter in ("start", "end"):
        if isinstance(value, float) and value.is_integer():
            return int(value)
        if value is None or type(value) is int:
            return value
        raise HostError(f"{parameter} must be a whole number")
    if not isinstance(value, str):
        raise HostError(f"{parameter} must be a UTF-8 string")
    if parameter in ("path", "pattern") and (fault := path_fault(value)):
        raise HostError(f"invalid {parameter} {value[:200]!r}: {fault}")
    return value
