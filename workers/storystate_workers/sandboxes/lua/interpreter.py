"""A Lua interpreter with a prelude, into which no Python object leaks."""

import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import msgspec
from lupa import lua54

from storystate_workers.sandboxes import wire

_FOLDER = Path(__file__).parent


def _deny_attribute(*_: object) -> NoReturn:
    raise AttributeError


class Interpreter:
    """The prelude is a chunk that takes the table of `sandbox.lua` and returns its entry function.

    Each of `modules` takes that table too, and what they return follows it among the prelude's arguments.
    """

    def __init__(self, prelude: Path, *modules: Path) -> None:
        self._runtime = lua54.LuaRuntime(
            encoding=None,
            register_eval=False,
            register_builtins=False,
            attribute_filter=_deny_attribute,
            unpack_returned_tuples=True,
        )
        self._host: Callable[[str, bytes], bytes]
        self._seed = self._runtime.eval("math.randomseed")
        sandbox = self._load(_FOLDER / "sandbox.lua", self._load(_FOLDER / "json.lua"), self._call_host)
        self._entry = self._load(prelude, sandbox, *(self._load(module, sandbox) for module in modules))

    def seed(self, seed: bytes | None = None) -> None:
        self._seed(*struct.unpack("qq", seed or os.urandom(16)))

    def collect_garbage(self) -> None:
        self._runtime.gccollect()

    def run(self, host: Callable[[str, bytes], bytes], *arguments: bytes) -> bytes:
        """Call the entry function, which takes and returns strings. `sandbox.call_host` goes to `host`."""
        self._host = host
        answer: bytes = self._entry(*arguments)
        return answer

    def _load(self, path: Path, *arguments: object) -> Any:
        return self._runtime.execute(path.read_bytes(), *arguments, name=f"={path.name}")

    def _call_host(self, name: bytes, kinds: bytes, *values: bytes) -> tuple[bytes, bool]:
        """Each value is text or JSON, as `kinds` says. Gives the answer, or its value alone if that is text."""
        pairs = zip(kinds.decode(), values, strict=True)
        arguments = (value.decode() if kind == "t" else msgspec.Raw(value) for kind, value in pairs)
        answer = self._host(name.decode(), bytes(wire.encoded(wire.JSON, list(arguments))))
        if not answer.startswith(b'{"value":"'):
            return answer, False
        text = msgspec.json.decode(answer, type=dict[str, str])["value"]
        del answer
        return text.encode(), True
