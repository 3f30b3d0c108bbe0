"""Runs custom agents written in JavaScript."""

import re
import struct
from functools import partial
from pathlib import Path
from typing import Any

# The `quickjs` package around this starts a thread when it is imported.
import _quickjs
import msgspec

from storystate_workers.sandboxes.hook_engine import Bridge, GuestFault, HookEngine, guest_request, read_outcome
from storystate_workers.sandboxes.hooks import Fault, Invocation, Outcome, Script

_FOLDER = Path(__file__).parent
_STACK_BYTES = 4 * 1024 * 1024

# The binding calls every source "<input>", so each is given line numbers of its own: the agent has its true
# ones, its libraries follow on, and the prelude is far below.
_PRELUDE_LINE = 2_000_000
_MISSING_MODULE = re.compile(r"^ReferenceError: could not load module '(.+)'")
# The last two are what QuickJS throws when it has no memory for the message, or for the error itself.
_OUT_OF_MEMORY = ("InternalError: out of memory", "InternalError: Invalid error message", "null")
_FRAME_LINE = re.compile(r"<input>:(\d+)")

# Finds, among harmless others, every number whose text a JavaScript number might not give back.
# As one pattern they would be searched for three times as slowly.
_UNUSUAL_NUMBERS = (re.compile(rb"[0-9](?:[0-9.]{15}|[eE]|\.[0-9]*0(?![0-9])|\.0{6})"), re.compile(rb"-0(?![.0-9])"))


class JavaScriptEngine(HookEngine):
    sees_stand_ins = re.compile(r"getOwnPropertyDescriptor|definePropert|__lookup|freeze|seal|[pP]rototypeOf|__proto__")

    def __init__(self) -> None:
        super().__init__(_FOLDER / "rehearsal.js")
        self._bridge: Bridge
        self._context = _quickjs.Context()
        self._context.set_max_stack_size(_STACK_BYTES)
        self._context.add_callable("host", self._call_host)
        json, install_globals, build = (
            self._context.eval("\n" * _PRELUDE_LINE + (_FOLDER / name).read_text())
            for name in ("json.js", "globals.js", "agent.js")
        )
        self._guest = build(json, install_globals, self._context.get("host"))
        self._context.eval("delete globalThis.host")

    def invoke(self, invocation: Invocation, bridge: Bridge) -> Outcome:
        self._bridge = bridge
        self._guest("seed", *struct.unpack("4i", invocation.seed))
        locate = partial(_locate, [invocation.script, *invocation.libraries])
        try:
            answer = self._run(invocation)
        except _quickjs.JSException as error:
            message, _, stack = str(error).partition("\n    at ")
            return Outcome(fault=locate(GuestFault(message.strip(), stack=stack)))
        return read_outcome(answer.encode(), locate)

    def _run(self, invocation: Invocation) -> str:
        stand_ins = msgspec.json.encode([*invocation.stand_ins.items()]).decode()
        self._guest("readStore", invocation.store.decode(), _has_ordinary_numbers(invocation.store), stand_ins)
        self._guest("start", guest_request(invocation).decode(), self._load(invocation))
        answer: str | None = None
        while answer is None:
            while self._context.execute_pending_job():
                pass
            answer = self._guest("settle")
        return answer

    def _load(self, invocation: Invocation) -> Any:
        if invocation.script == self.rehearsal.script:
            return self._context.eval(invocation.script.source)
        lines = _line_count(invocation.script)
        for library in invocation.libraries:
            self._context.eval("\n" * lines + library.source)
            lines += _line_count(library)
        self._context.module(invocation.script.source)
        return None

    def _call_host(self, name: str, arguments: str) -> str:
        answer = self._bridge(name, arguments.encode())
        if name == "storeMember" and _has_ordinary_numbers(answer):
            # White space, which tells the guest that it may decode the quick way.
            return " " + answer.decode()
        return answer.decode()


def _has_ordinary_numbers(json: bytes) -> bool:
    return not any(pattern.search(json) for pattern in _UNUSUAL_NUMBERS)


def _line_count(script: Script) -> int:
    return script.source.count("\n") + 1


def _locate(scripts: list[Script], fault: GuestFault) -> Fault:
    """The innermost frame in the agent's own file or, failing that, in a library."""
    if fault.message in _OUT_OF_MEMORY:
        raise MemoryError
    frames = [int(line) for line in _FRAME_LINE.findall(fault.stack)]
    lines_before = 0
    for script in scripts:
        for line in frames:
            if 0 < line - lines_before <= _line_count(script):
                return Fault(script.path, line - lines_before, fault.message)
        lines_before += _line_count(script)
    agent = scripts[0]
    if missing := _MISSING_MODULE.search(fault.message):
        # The name that QuickJS reports has lost any leading `./`.
        written = re.search(re.escape(missing[1]) + "[\"']", agent.source)
        line_of_import = agent.source.count("\n", 0, written.start()) + 1 if written else None
        return Fault(agent.path, line_of_import, f"{fault.message}. An agent cannot import; load a library with @lib.")
    return Fault(agent.path, None, fault.message)


def load(cache: Path) -> JavaScriptEngine:
    return JavaScriptEngine()
