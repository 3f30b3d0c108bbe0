"""The sandbox's side of a run. It answers recorded calls itself, so a replay never waits for the worker."""

from itertools import chain
from pathlib import Path

import msgspec

from storystate_workers.runs.protocol import DIVERGED, RecordedCall, Request, digest_of
from storystate_workers.sandboxes.child import Engine, Host
from storystate_workers.sandboxes.confinement import allow_cpu
from storystate_workers.sandboxes.lua.interpreter import Interpreter

_GUEST = Path(__file__).with_name("guest")
_PRELUDE = ("run", "order", "readings", "var", "drafts")

_decode_request = msgspec.msgpack.Decoder(Request).decode
_decode_calls = msgspec.json.Decoder(list[RecordedCall]).decode


class RunEngine(Engine):
    def __init__(self) -> None:
        self._interpreter = Interpreter(*(_GUEST / f"{name}.lua" for name in _PRELUDE))

    def handle(self, request: bytes, host: Host) -> None:
        run = _decode_request(request)
        allow_cpu(run.cpu_seconds if run.stretch_begins is None else run.replay_cpu_seconds)
        self._interpreter.run(_Replay(run, host).call, run.source.encode(), run.vars, run.options)


class _Replay:
    def __init__(self, request: Request, host: Host) -> None:
        self._request = request
        self._host = host
        self._recorded = chain.from_iterable(map(_decode_calls, request.recording))
        self._calls = 0

    def call(self, name: str, arguments: bytes) -> bytes:
        if self._calls == self._request.stretch_begins:
            allow_cpu(self._request.cpu_seconds)
        self._calls += 1
        if (recorded := next(self._recorded, None)) is None:
            return self._host.call(name, arguments)
        if recorded.digest != digest_of(name, arguments):
            return self._host.call(DIVERGED, b"[%d]" % self._calls)
        return bytes(recorded.answer)


def load(cache: Path) -> RunEngine:
    return RunEngine()
