"""The worker's side of `studio`. Whatever arrives here may have been forged by the sandboxed code."""

import time
from collections import Counter
from typing import Annotated, Self, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from storystate.contracts.limits import MIB
from storystate_workers.custom.asking import ModelCall
from storystate_workers.custom.manifest import MODEL_API, TOOLS_API
from storystate_workers.custom.results import failed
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
CALL_LIMITS = {"toast": 50, "callModel": 16, "context.readFile": 100, "messages.recent": 100, "tools.call": 100}
RECENT_MESSAGES = 1000
CHARACTERS_IN_A_CALL = 32 * MIB


class _ToolCall(Struct, array_like=True):
    name: str
    args: Raw = Raw(b"{}")


class Bridge:
    """Serves one call of one hook."""

    def __init__(self, context: Context[Store], apis: set[str], calls: Counter[str] | None = None) -> None:
        """`calls` counts towards `CALL_LIMITS`."""
        # Whether the hook has seen more than its own store, its files and the character's.
        self.has_looked_outside = False
        self._context = context
        self._apis = apis
        self._files = StudioFiles(context.files)
        self._calls: Counter[str] = Counter() if calls is None else calls
        self._log_lines = 0
        self._pieces = Pieces()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if (dropped := self._log_lines - LOG_LINES) > 0:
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
            raise failed(
                "it gave studio a text far larger than its files may be, "
                f"which is {limit:,} bytes (limit agent_files_bytes)"
            )

    async def _call(self, name: str, arguments: bytes) -> bytes:
        self._calls[name[:100]] += 1
        if name in CALL_LIMITS and self._calls[name] > CALL_LIMITS[name]:
            raise failed(f"it called studio.{name} more than {CALL_LIMITS[name]} times")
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
            case "messages.recent":
                return await self._recent(*_parse(arguments, tuple[Annotated[int, Meta(ge=0)]], "messages.recent(n)"))
            case "tools.call":
                return msgspec.json.encode(await self._call_tool(arguments))
            case _ if name.startswith("files."):
                return await self._files.answer(name.removeprefix("files."), arguments)
            case _:
                raise HostError(f"There is no studio.{name[:100]}.")
        return b"null"

    def _log(self, text: str) -> None:
        self._log_lines += 1
        if self._log_lines <= LOG_LINES:
            self._context.log("log", "log", None, cut(text, LOG_LINE_CHARACTERS))

    def _check_allowed(self, name: str, api: str, arguments: bytes) -> None:
        if api not in self._apis:
            raise HostError(f"studio.{name} needs `@api {api}` in the manifest.")
        if len(arguments) > (limit := self._context.limits.request_bytes):
            raise HostError(f"studio.{name} was given more than {limit:,} bytes (limit request_bytes).")

    async def _call_model(self, arguments: bytes) -> str:
        context = self._context
        self._check_allowed("callModel", MODEL_API, arguments)
        request = _parse(arguments, ModelCall, "callModel(prompt, messages, maxTokens)").request()
        started = time.perf_counter()
        try:
            text = (await context.model.ask(request)).text
        except AgentError as error:
            context.log("callModel", "callModel", request, error.detail, ms_since(started), ok=False)
            raise HostError(error.message) from None
        context.log("callModel", "callModel", request, text, ms_since(started))
        return text

    async def _recent(self, count: int) -> bytes:
        self.has_looked_outside = True
        messages = await self._context.messages.recent(min(count, RECENT_MESSAGES))
        if sum(len(message.content) for message in messages) > CHARACTERS_IN_A_CALL:
            raise HostError(f"The last {count:,} messages are too long to be read at once. Ask for fewer.")
        return msgspec.json.encode(messages)

    async def _call_tool(self, arguments: bytes) -> str:
        context = self._context
        self._check_allowed("tools.call", TOOLS_API, arguments)
        call = _parse(arguments, _ToolCall, "tools.call(name, args)")
        name, args = call.name[:100], bytes(call.args).decode(errors="replace")
        if any(tool.name == name for tool in context.agent.tools):
            raise HostError(f"{name} is the agent's own tool. Call its function, which has the store at hand.")
        if name not in context.agent.granted:
            listed = ", ".join(sorted(context.agent.granted)) or "none"
            raise HostError(f"{name!r} is not in the `tools` of this agent's entry in the config. It has: {listed}.")
        self.has_looked_outside = True
        _, ok, text, ms = await context.tools.call(name, args, is_authors=True)
        context.log("grantedTool", name, args, text, ms, ok=ok)
        if not ok:
            raise HostError(f"{name}: {text.removeprefix('Error: ')}")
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
