"""Compiles TypeScript to JavaScript, keeping track of the author's lines.

The compiler reformats its output and reports no positions, but it keeps comments. So a comment that holds the
line's number is put before every line, and taken out again afterwards.
"""

import bisect
import re
from pathlib import Path

import msgspec
import wasmtime
from quickjs_rs import _transform, _wasmtime

from storystate_workers.sandboxes.child import Engine, Host
from storystate_workers.sandboxes.hooks import Compiled, Fault, Script

_NAME = "agent.ts"
_MARKER = re.compile(r"//@storystate-line:(\d+)$")


class TypeScriptCompiler(Engine):
    def __init__(self) -> None:
        # The library's own engine compiles in threads, which a parent must not have.
        config = wasmtime.Config()
        config.parallel_compilation = False
        # After an error it makes a new instance, and a child has no descriptor to map that from.
        config.memory_init_cow = False
        _wasmtime._SHARED_ENGINE = wasmtime.Engine(config)
        self._transformer = _transform.SourceTransformer()
        self._transformer.transform(_NAME, "")

    def handle(self, request: bytes, host: Host) -> Compiled:
        script = msgspec.msgpack.decode(request, type=Script)
        lines = script.source.split("\n")
        try:
            return _unmark(self._transformer.transform(_NAME, _mark(lines)))
        except _transform.TransformError as error:
            problem = _first_problem(error)
            return Compiled(fault=Fault(script.path, self._line_of(problem, lines), f"SyntaxError: {problem}"))

    def _line_of(self, problem: str, lines: list[str]) -> int:
        """The shortest beginning of the file that has the same problem."""

        def has_problem(length: int) -> bool:
            # A parser that gets as far as this character complains of it, and not of the cut.
            beginning = "\n".join([*lines[:length], "\x01"])
            try:
                self._transformer.transform(_NAME, beginning)
            except _transform.TransformError as error:
                return problem in str(error)
            return False

        return bisect.bisect_left(range(len(lines)), True, lo=1, key=has_problem)


def _first_problem(error: Exception) -> str:
    return str(error).partition(f"{_NAME}: ")[2].partition("; ")[0] or str(error)


def _mark(lines: list[str]) -> str:
    marked = lines[:1]
    for number, line in enumerate(lines[1:], 2):
        continues_string = marked[-1].removesuffix("\r").endswith("\\")
        marked += [line] if continues_string else [f"//@storystate-line:{number}", line]
    return "\n".join(marked)


def _unmark(output: str) -> Compiled:
    source, lines, number = [], [], 1
    for line in output.split("\n"):
        if marker := _MARKER.search(line):
            line = line[: marker.start()]
        if not marker or line.strip():
            source.append(line)
            lines.append(number)
        if marker:
            number = int(marker[1])
    return Compiled(source="\n".join(source), lines=lines)


def load(cache: Path) -> TypeScriptCompiler:
    return TypeScriptCompiler()
