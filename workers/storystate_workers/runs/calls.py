"""What a run's calls do, and the events that they leave. Whatever arrives here may have been forged."""

import re
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from storystate import exact_json
from storystate.contracts.limits import MIB
from storystate.contracts.runs import USER_INPUT, RunEvent
from storystate.storage.state.runs import Run, Runs
from storystate_workers.engine.budget import cut
from storystate_workers.engine.scene import Scene
from storystate_workers.files.calls import StudioFiles
from storystate_workers.sandboxes.limits import HostError

T = TypeVar("T")

LOG_CHARACTERS = 256
LOG_BYTES_PER_EVENT = 256
EVENT_BYTES = 32 * MIB
NOTED_CHARACTERS = 16_000
NOTED_NAME_CHARACTERS = 1024

_NEWLINE_OR_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class RunFailed(Exception):
    """Ends the run, where a `HostError` would let the program catch it. The message is the run's error."""


class _InputArguments(Struct):
    prompt: str | None = None


def parse(arguments: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(arguments.decode(), type=kind)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise RunFailed("The run made a call that the worker could not read.") from None


class Calls:
    def __init__(self, scene: Scene, run: Run, granted: list[str]) -> None:
        self._scene = scene
        self._run = run
        self._granted = granted
        self._runs = Runs(scene.conversation)
        self._files = StudioFiles(scene.files_of(run.agent))
        self._limits = scene.conversation.caller.limits

    async def answer(self, name: str, arguments: bytes) -> bytes:
        """Gives JSON, or raises `HostError`."""
        if self._run.event_bytes > EVENT_BYTES:
            raise RunFailed(f"The run's events have passed {EVENT_BYTES // MIB} MiB.")
        match name.partition("."):
            case "store", _, operation:
                return await self._store(operation[:NOTED_NAME_CHARACTERS], arguments)
            case "tools", _, "call":
                return msgspec.json.encode(await self._call_tool(*parse(arguments, tuple[str, str])))
            case "events", _, "read":
                (after,) = parse(arguments, tuple[int])
                return b"[%b]" % b",".join(await self._runs.events(self._run, max(after, 0), self._run.events))
            case "log", _, "":
                await self._log(*parse(arguments, tuple[str]))
                return b"null"
        raise RunFailed("The run made a call that the worker does not know.")

    async def ask_operator(self, args: str) -> tuple[int, str | None]:
        """The wait's `seq` and prompt."""
        await self._note("tool_call", name=USER_INPUT, args=self._noted_args(args), ok=True)
        prompt = parse(args.encode(), _InputArguments).prompt
        return self._run.events, prompt and cut(prompt, NOTED_CHARACTERS)

    async def take_input(self, text: str) -> bytes:
        await self._note("user_message", text=text)
        return msgspec.json.encode({"text": text})

    def may_be_slow(self, tool: str) -> bool:
        tools = self._scene.character.tools
        return tool in self._granted and tool in tools and tools[tool][0].may_be_slow

    async def _store(self, operation: str, arguments: bytes) -> bytes:
        first = next(iter(parse(arguments, list[Raw])), b"")
        path = cut(parse(bytes(first), str), NOTED_NAME_CHARACTERS) if bytes(first).startswith(b'"') else None
        try:
            result = await self._files.answer(operation, arguments)
        except HostError as error:
            await self._note("store", op=operation, path=path, ok=False, error=str(error))
            raise HostError(f"store.{operation}: {error}") from None
        await self._note("store", op=operation, path=path, ok=True)
        return result

    async def _call_tool(self, name: str, args: str) -> str:
        name = cut(name, NOTED_NAME_CHARACTERS)
        if name in self._granted:
            with self._scene.crediting("run", name):
                _, ok, text, _ = await self._scene.call_tool(name, args, is_authors=True)
        else:
            allowed = ", ".join([USER_INPUT, *self._granted])
            ok, text = False, f"The run's `tools` does not grant {name!r}. It may call: {allowed}."
        noted = self._noted_args(args)
        if ok:
            await self._note("tool_call", name=name, args=noted, ok=True, result=cut(text, NOTED_CHARACTERS))
            return text
        error = cut(text.removeprefix("Error: "), NOTED_CHARACTERS)
        await self._note("tool_call", name=name, args=noted, ok=False, error=error)
        raise HostError(f"tools.call({name!r}): {error}")

    async def _log(self, message: str) -> None:
        run, size = self._run, len(message.encode())
        if len(message) > LOG_CHARACTERS:
            raise HostError(f"log takes at most {LOG_CHARACTERS} characters, and got {len(message):,}")
        if _NEWLINE_OR_CONTROL.search(message):
            raise HostError("log takes no newline or control characters")
        if run.logs >= run.log_budget:
            raise HostError(f"log has used up its event budget of {run.log_budget:,} (limit lua_log_events)")
        if run.log_bytes + size > (budget := run.log_budget * LOG_BYTES_PER_EVENT):
            raise HostError(f"log has used up its byte budget of {budget:,} ({LOG_BYTES_PER_EVENT} × lua_log_events)")
        run.logs += 1
        run.log_bytes += size
        await self._note("log", message=message)

    def _noted_args(self, args: str) -> Any:
        if len(args) <= NOTED_CHARACTERS:
            try:
                return exact_json.decode(args.encode(), self._limits.json_depth)
            except exact_json.BadJson:
                return args
        return cut(args, NOTED_CHARACTERS)

    async def _note(self, kind: Any, **fields: Any) -> None:
        await self._runs.add_event(self._run, RunEvent(self._run.events + 1, datetime.now(UTC), kind, **fields))
