"""What the languages' engines share: how a guest is asked, how it answers, and how it reaches the host."""

import os
import re
import socket
import time
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from storystate_workers.sandboxes.child import Engine, Host
from storystate_workers.sandboxes.confinement import allow_cpu
from storystate_workers.sandboxes.cpu_share import CpuShare
from storystate_workers.sandboxes.hooks import Fault, Invocation, Outcome, Script
from storystate_workers.sandboxes.patterns import schemas
from storystate_workers.sandboxes.pieces import DROP_PIECES, PIECE
from storystate_workers.sandboxes.plain_schemas import plainly_fits
from storystate_workers.sandboxes.set_aside import LARGE_BYTES, SetAside

Bridge = Callable[[str, bytes], bytes]
"""Takes a call's name and a JSON array, and gives `{"value": ...}` or `{"error": "..."}`."""

_NOTHING = b'{"value":null}'
_LONGEST_SLEEP_SECONDS = 86_400
_WARM_UP_SECONDS = 60


class GuestFault(msgspec.Struct, rename="camel"):
    message: str
    line: int | None = None
    stack: str = ""
    out_of_memory: bool = False


class _Report(msgspec.Struct):
    fault: GuestFault | None = None
    functions: list[str] = []
    value: msgspec.Raw = msgspec.Raw(b"null")


_INVOCATION = msgspec.msgpack.Decoder(Invocation)
_REPORT = msgspec.json.Decoder(_Report)


class HookEngine(Engine):
    # Finds what could tell a store with stand-ins from a plain one. Code that has any gets its store whole.
    sees_stand_ins = re.compile("")

    def __init__(self, rehearsal: Path) -> None:
        """`rehearsal` is an agent whose function `rehearse` takes a tool hook's arguments."""
        items = [{"name": f"item {number}", "count": number, "worn": False} for number in range(50)]
        self.rehearsal = Invocation(
            script=Script(rehearsal.name, rehearsal.read_text()),
            hook="rehearse",
            arguments=b'["tool",{"name":"rope"}]',
            parameters=b'{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}',
            store=msgspec.json.encode({"items": items}),
            code_cpu_seconds=_WARM_UP_SECONDS,
        )

    @abstractmethod
    def invoke(self, invocation: Invocation, bridge: Bridge) -> Outcome:
        """Read the store, call `codeBegins` on the bridge, run the agent, call `codeEnds` and write the store."""

    def warm_up(self) -> None:
        schemas.value_problems(msgspec.json.decode(self.rehearsal.parameters or b"{}"), {"name": "rope"})
        ours, theirs = socket.socketpair()
        with ours, theirs:
            host, worker = Host(ours.fileno()), Host(theirs.fileno())
            worker.send(self.rehearsal)
            allow_cpu(_WARM_UP_SECONDS)
            host.answer(self.handle(bytes(host.receive()), host))
            allow_cpu(0)

    def rehearse(self) -> None:
        invocation = _INVOCATION.decode(msgspec.msgpack.encode(self.rehearsal))
        assert not _argument_problems(invocation)
        outcome = self.invoke(invocation, lambda *_: _NOTHING)
        assert outcome.value != b"null", outcome

    def handle(self, request: bytes, host: Host) -> Outcome:
        invocation = _INVOCATION.decode(request)
        share = CpuShare(invocation.code_cpu_seconds)
        share.begin()
        if problems := _argument_problems(invocation):
            return Outcome(bad_arguments=problems)
        share.end()
        aside = SetAside()
        if len(invocation.store) >= LARGE_BYTES and not self._needs_whole_store(invocation):
            invocation.store, invocation.stand_ins = aside.take_from(invocation.store), aside.stand_ins
        outcome = self.invoke(invocation, partial(_bridge, host, share, aside))
        outcome.store = aside.put_back(outcome.store)
        return outcome

    def _needs_whole_store(self, invocation: Invocation) -> bool:
        return any(self.sees_stand_ins.search(script.source) for script in (invocation.script, *invocation.libraries))


def _argument_problems(invocation: Invocation) -> list[str]:
    if invocation.parameters is None:
        return []
    _, arguments = msgspec.json.decode(invocation.arguments)
    schema = msgspec.json.decode(invocation.parameters)
    return [] if plainly_fits(schema, arguments) else schemas.value_problems(schema, arguments)


def _bridge(host: Host, share: CpuShare, aside: SetAside, name: str, arguments: bytes) -> bytes:
    if name == "codeBegins":
        share.begin()
    elif name == "codeEnds":
        share.end()
    elif name == "storeMember":
        # The guest says `codeBegins` once it has decoded the answer.
        share.end()
        return b"".join([b'{"value":', aside.member(*msgspec.json.decode(arguments, type=tuple[str])), b"}"])
    elif name == "sleep":
        (seconds,) = msgspec.json.decode(arguments, type=tuple[float])
        time.sleep(min(seconds, _LONGEST_SLEEP_SECONDS))
    elif name == "randomBytes":
        (count,) = msgspec.json.decode(arguments, type=tuple[int])
        return msgspec.json.encode({"value": list(os.urandom(count))})
    elif name in ("log", "toast", PIECE, DROP_PIECES):
        host.notify(name, arguments)
    else:
        return host.call(name, arguments)
    return _NOTHING


def guest_request(invocation: Invocation) -> bytes:
    return msgspec.json.encode(
        {
            "path": invocation.script.path,
            "source": invocation.script.source,
            "hook": invocation.hook,
            "seed": invocation.seed.hex(),
            "standIns": invocation.stand_ins,
            "arguments": msgspec.Raw(invocation.arguments),
            "context": msgspec.Raw(invocation.context),
        }
    )


def in_script(script: Script) -> Callable[[GuestFault], Fault]:
    return lambda fault: Fault(script.path, fault.line, fault.message)


def read_outcome(answer: bytes, locate: Callable[[GuestFault], Fault]) -> Outcome:
    """Read a guest's answer: one line of JSON, then the store."""
    line, _, store = answer.partition(b"\n")
    # Cutting a string in the middle of a character is an easy slip in Lua, and harmless in a result.
    report = _REPORT.decode(line.decode(errors="replace"))
    if report.fault is None:
        return Outcome(functions=report.functions, value=bytes(report.value), store=store)
    if report.fault.out_of_memory:
        raise MemoryError
    return Outcome(fault=locate(report.fault))
