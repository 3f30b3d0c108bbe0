"""The `studio` object, and the other ways out of the interpreter: printing and sleeping."""

import asyncio
import io
import traceback
from collections.abc import Callable, Coroutine, Generator, Sequence
from itertools import starmap
from types import SimpleNamespace
from typing import Any, NoReturn, TypeGuard

import wit_world

from . import exact_json

FILE_CALLS = ("write", "append", "str_replace", "delete", "read", "read_numbered", "glob", "exists")
PIECE_LENGTH = 256 * 1024

# Whether the worker may hold pieces of a call that was never made.
_pieces_are_left = False

# Failures that nothing has awaited. They fail the call at its end, so that a lost write is never silent.
unawaited: list[Exception] = []


class StudioError(Exception):
    """The host refused a bridge call, or could not complete it."""

    caller: Sequence[tuple[str, int]] = ()
    """Files and lines, innermost first, for a failure that is raised only after the hook has returned."""


def call(name: str, *arguments: object) -> Any:
    global _pieces_are_left
    if _pieces_are_left:
        _send("dropPieces")
    _pieces_are_left = any(map(_is_long, arguments))
    value = _send(name, *starmap(_send_ahead, enumerate(arguments, 1)))
    _pieces_are_left = False
    return value


def fetch_member(stand_in: str) -> Any:
    member = _send("storeMember", stand_in)
    _send("codeBegins")
    return member


def _is_long(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and len(value) > PIECE_LENGTH


def _send_ahead(position: int, value: object) -> object:
    """Send all but the end of a long text ahead of its call, and give that end."""
    if not _is_long(value):
        return value
    *starts, last = range(0, len(value), PIECE_LENGTH)
    for start in starts:
        _send("piece", position, value[start : start + PIECE_LENGTH])
    return value[last:]


def _send(name: str, *arguments: object) -> Any:
    answer = exact_json.decode(wit_world.host(name, exact_json.encode(arguments, "arguments")))
    if "error" in answer:
        raise StudioError(answer["error"])
    return answer["value"]


class StudioCall(Coroutine[Any, Any, Any]):
    """A bridge call, made at once, whose outcome is handed over when it is awaited."""

    def __init__(self, name: str, *arguments: object) -> None:
        self._outcome: Exception
        try:
            self._outcome = StopIteration(call(name, *arguments))
        except StudioError as error:
            self._outcome = error
            error.caller = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None)]
            unawaited.append(error)

    def __await__(self) -> Generator[Any, None, Any]:
        try:
            yield self.send(None)
        except StopIteration as done:
            return done.value

    def send(self, value: object) -> NoReturn:
        if self._outcome in unawaited:
            unawaited.remove(self._outcome)
        raise self._outcome

    def throw(self, error: Any, *_: object) -> NoReturn:
        raise error

    def close(self) -> None:
        """The call has been made already, so there is nothing to abandon."""


def _call_model(prompt: str, messages: object = (), maxTokens: int | None = None) -> StudioCall:  # noqa: N803
    return StudioCall("callModel", prompt, messages, maxTokens)


def _awaited(name: str) -> Callable[..., StudioCall]:
    return lambda *arguments: StudioCall(name, *arguments)


def _log(*values: object) -> None:
    call("log", " ".join(map(str, values)))


studio = SimpleNamespace(
    log=_log,
    toast=lambda text: call("toast", str(text)),
    callModel=_call_model,
    context=SimpleNamespace(readFile=_awaited("context.readFile")),
    messages=SimpleNamespace(recent=lambda n: StudioCall("messages.recent", n)),
    tools=SimpleNamespace(call=lambda name, args=None: StudioCall("tools.call", name, args)),
    files=SimpleNamespace(**{name: _awaited(f"files.{name}") for name in FILE_CALLS}),
)


class Printed(io.TextIOBase):
    """Standard output: each finished `print` is a line of the agent's log."""

    _pending = ""

    def write(self, text: str) -> int:
        self._pending += text
        if text.endswith("\n"):
            self.flush()
        return len(text)

    def flush(self) -> None:
        pending, self._pending = self._pending, ""
        if pending:
            _log(pending.removesuffix("\n"))


def sleep(seconds: float, /) -> None:
    if seconds < 0:
        raise ValueError("sleep length must be non-negative")
    call("sleep", float(seconds))


class EventLoop(asyncio.BaseEventLoop):
    """asyncio's own scheduler without its sockets: there is only ever a timer to wait for."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self

    def select(self, timeout: float | None) -> list[object]:
        if timeout is None:
            raise RuntimeError("the agent awaits something that can never happen")
        if timeout > 0:
            sleep(timeout)
        return []

    def _process_events(self, events: list[object]) -> None:
        """There are no descriptors, hence no events."""

    def _write_to_self(self) -> None:
        """There are no other threads to be woken by."""
