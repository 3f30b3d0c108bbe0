"""Runs custom agents written in Python."""

import re
import threading
from pathlib import Path

import msgspec
import wasmtime
from wasmtime.component import Component, Linker

from storystate_workers.sandboxes.hook_engine import Bridge, HookEngine, guest_request, in_script, read_outcome
from storystate_workers.sandboxes.hooks import Invocation, Outcome
from storystate_workers.sandboxes.python import build

_COPIES_OF_AN_ANSWER = 3
_PAGE_BYTES = 64 * 1024


class PythonEngine(HookEngine):
    sees_stand_ins = re.compile(r"\b(?:type\s*\(|dict\s*\.|__class__|__dict__|eval|exec|pprint|marshal)")

    def __init__(self, artifact: Path) -> None:
        super().__init__(Path(__file__).with_name("rehearsal.py"))
        self._bridge: Bridge
        engine = build.new_engine()
        linker = Linker(engine)
        linker.add_wasip2()
        with linker.root() as root:
            root.add_func("host", self._call_host)
        component = Component.deserialize_file(engine, str(artifact))
        self._first_memory = _first_memory(engine, linker, component)
        self._store = wasmtime.Store(engine)
        instance = linker.instantiate(self._store, component)
        run = instance.get_func(self._store, "run")
        assert run is not None
        self._run = run
        # WASI seeds its generator from one that the thread keeps. Had the thread that forks ever made that one,
        # every child would draw the same numbers. So the parent's WASI, for warming up, comes from another.
        granting = threading.Thread(target=self.after_fork)
        granting.start()
        granting.join()

    def after_fork(self) -> None:
        """WASI grants a clock and random numbers, and nothing else."""
        self._store.set_wasi(wasmtime.WasiConfig())

    def limit_memory(self, extra_bytes: int) -> None:
        self._store.set_limits(memory_size=self._first_memory + extra_bytes)

    def invoke(self, invocation: Invocation, bridge: Bridge) -> Outcome:
        self._bridge = bridge
        try:
            answer: str = self._run(self._store, guest_request(invocation).decode(), invocation.store.decode())
        except wasmtime.WasmtimeError as error:
            # The guest's C library aborts in this function when its heap cannot grow.
            if "libc.so!sbrk" in str(error):
                raise MemoryError from None
            raise
        self._run.post_return(self._store)
        return read_outcome(answer.encode(), in_script(invocation.script))

    def _call_host(self, store: wasmtime.StoreContext, name: str, arguments: str) -> str:
        if name == "longAnswer":
            # wasmtime aborts if it has no room to copy the answer. This raises MemoryError first.
            (length,) = msgspec.json.decode(arguments, type=tuple[int])
            bytes(_COPIES_OF_AN_ANSWER * length)
            return '{"value":null}'
        return self._bridge(name, arguments.encode()).decode()


def _first_memory(engine: wasmtime.Engine, linker: Linker, component: Component) -> int:
    """The bytes that the guest begins with. A component hides its memory, but a refusal names the size."""
    with wasmtime.Store(engine) as store:
        store.set_limits(memory_size=0)
        try:
            linker.instantiate(store, component)
        except wasmtime.WasmtimeError as refusal:
            if pages := re.search(r"minimum size of (\d+) pages", str(refusal)):
                return int(pages[1]) * _PAGE_BYTES
            raise
    raise RuntimeError("wasmtime does not hold a component to its memory limit")


def load(cache: Path) -> PythonEngine:
    return PythonEngine(build.ensure_built(cache))
