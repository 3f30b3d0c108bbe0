"""The worker's side of `studio`. Whatever arrives here may have been forged by the sandboxed code."""

import time
from collections import Counter
from typing import Self, TypeVar

import msgspec

from storystate.contracts.limits import MIB
from storystate_workers.custom.asking import ModelCall
from storystate_workers.custom.manifest import MODEL_API
from storystate_workers.engine.agent import Context, ms_since
from storystate_workers.engine.budget import cut
from storystate_workers.engine.config import is_context_file
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.store import Store
from storystate_workers.engine.texts import Unreadable, read_text
from storystate_workers.files.calls import StudioFiles
from storystate_workers.sandboxes.limits import HostError
from storystate_workers.sandboxes.pieces import DROP_PIECES, PIECE, Pieces

T = TypeVar("T")

# Half of what the debug log keeps, so that a call's lines do not push out the calls before it.
LOG_LINES = 50
LOG_LINE_CHARACTERS = 2000
TOAST_CHARACTERS = 500
CALL_LIMITS = {"toast": 50, "callModel": 16, "context.readFile": 100}
CHARACTERS_IN_A_CALL = 32 * MIB


class Bridge:
    """Serves one call of one hook."""

    def __init__(self, context: Context[Store], apis: set[str]) -> None:
        self._context = context
        self._apis = apis
        self._files = StudioFiles(context.files)
        self._calls: Counter[str] = Counter()
        self._pieces = Pieces()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if (dropped := self._calls["log"] - LOG_LINES) > 0:
            self._context.log("log", "log", None, f"({dropped:,} more lines were not kept.)")

    async def answer(self, name: str, arguments: bytes) -> bytes:
        if name == PIECE:
            self._add_piece(*_parse(arguments, tuple[int, str], PIECE))
        elif name == DROP_PIECES:
            self._pieces.drop()
        else:
            return await self._call(name, self._pieces.complete(arguments))
        return b"null"

    def _add_piece(self, position: int, text: str) -> None:
        self._pieces.add(position, text)
        limit = self._context.limits.agent_files_bytes
        # `str_replace` can have two texts of a file's size.
        if self._pieces.characters > max(2 * limit, CHARACTERS_IN_A_CALL):
            raise AgentError(
                "The agent failed and changed nothing: it gave studio a text far larger than its files may be, "
                f"which is {limit:,} bytes (limit agent_files_bytes)."
            )

    async def _call(self, name: str, arguments: bytes) -> bytes:
        self._calls[name[:100]] += 1
        if name in CALL_LIMITS and self._calls[name] > CALL_LIMITS[name]:
            raise AgentError(
                f"The agent failed and changed nothing: it called studio.{name} more than {CALL_LIMITS[name]} times."
            )
        match name:
            case "log":
                self._log(*_parse(arguments, tuple[str], "log(text)"))
            case "toast":
                (text,) = _parse(arguments, tuple[str], "toast(text)")
                self._context.toast(cut(text, TOAST_CHARACTERS))
            case "context.readFile":
                text = await self._read_file(*_parse(arguments, tuple[str], "context.readFile(path)"))
                return msgspec.json.encode(text)
            case "callModel":
                return msgspec.json.encode(await self._call_model(arguments))
            case _ if name.startswith("files."):
                return await self._files.answer(name.removeprefix("files."), arguments)
            case _:
                raise HostError(f"There is no studio.{name[:100]}.")
        return b"null"

    def _log(self, text: str) -> None:
        if self._calls["log"] <= LOG_LINES:
            self._context.log("log", "log", None, cut(text, LOG_LINE_CHARACTERS))

    async def _call_model(self, arguments: bytes) -> str:
        context = self._context
        if MODEL_API not in self._apis:
            raise HostError(f"studio.callModel needs `@api {MODEL_API}` in the manifest.")
        if len(arguments) > (limit := context.limits.request_bytes):
            raise HostError(f"studio.callModel was given more than {limit:,} bytes (limit request_bytes).")
        request = _parse(arguments, ModelCall, "callModel(prompt, messages, maxTokens)").request()
        started = time.perf_counter()
        try:
            text = (await context.model.ask(request)).text
        except AgentError as error:
            context.log("callModel", "callModel", request, error.detail, ms_since(started), ok=False)
            raise HostError(error.message) from None
        context.log("callModel", "callModel", request, text, ms_since(started))
        return text

    async def _read_file(self, path: str) -> str:
        files, path = self._context.agent.files, path.removeprefix("./")
        if not is_context_file(path):
            raise HostError(f"Only files whose name begins with a dot can be read, and not {path[:200]!r}.")
        if path not in files.index:
            raise HostError(f"The character has no file {path[:200]!r}.")
        try:
            return read_text(path, await files.read(path))
        except Unreadable as error:
            raise HostError(str(error)) from None


def _parse(arguments: bytes, kind: type[T], usage: str) -> T:
    try:
        return msgspec.json.decode(arguments, type=kind)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise HostError(f"studio.{usage} got a wrong argument: {error}") from None
