"""`Sandboxes`: run one request in a fresh, confined process."""

import asyncio
import itertools
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar

import msgspec
from opentelemetry import metrics, trace

from storystate.errors import Throttled, Unavailable
from storystate.fairness.slots import Slots
from storystate.settings import cache_dir
from storystate_workers.sandboxes import wire
from storystate_workers.sandboxes.launcher import ENGINE_STOPPED, Child, Launcher
from storystate_workers.sandboxes.limits import MAX_NESTING, HostError, Killed, Limits, NoSeccomp, Reason
from storystate_workers.sandboxes.metering import CpuMeter

T = TypeVar("T")

# A tenant's sandboxes beyond so many give way to other tenants'.
FEW = 2

HostHandler = Callable[[str, bytes], Awaitable[bytes]]
"""Takes a host call's name and JSON arguments, both untrusted, and gives JSON or raises `HostError`.

Any other exception ends the sandbox and reaches the caller of `Sandboxes.call`.
"""

SharedSlot = Callable[[str, Limits], AbstractAsyncContextManager[object]]
"""Holds one of a tenant's slots across replicas, waiting for it if need be."""

logger = logging.getLogger(__name__)
_tracer = trace.get_tracer(__name__)
_kills = metrics.get_meter(__name__).create_counter(
    "storystate.sandbox.kills", description="Sandboxes ended for passing a limit or crashing"
)

_MESSAGE: msgspec.msgpack.Decoder[wire.Call | wire.Answer | wire.EngineFailure] = msgspec.msgpack.Decoder(
    wire.Call | wire.Answer | wire.EngineFailure
)
_EXIT_REASONS: dict[int, Reason] = {
    -signal.SIGPROF: "cpu",
    -signal.SIGXCPU: "cpu",
    wire.OUT_OF_MEMORY_EXIT: "memory",
}


@dataclass
class _Loan:
    """The slot of a sandbox that is blocked in a host call, lent to the sandboxes which that call needs."""

    depth: int
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    open: bool = True


_loan: ContextVar[_Loan | None] = ContextVar("sandbox_loan", default=None)


async def no_host_calls(name: str, arguments: bytes) -> bytes:
    raise HostError(f"{name} is not available here")


class Sandboxes:
    """A worker has one. Engines start on first use, and each keeps `spares` children ready."""

    def __init__(
        self,
        *,
        slots: int = 64,
        spares: int = 2,
        allow_unconfined: bool = False,
        shared_slot: SharedSlot | None = None,
        cache: Path | None = None,
    ) -> None:
        self._slots = Slots(slots)
        self._spares = spares
        self._allow_unconfined = allow_unconfined
        self._shared_slot = shared_slot
        self._cache = cache or cache_dir()
        self._launchers: dict[str, asyncio.Task[Launcher]] = {}
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._closed = True
        for starting in self._launchers.values():
            starting.cancel()
        for launcher in await asyncio.gather(*self._launchers.values(), return_exceptions=True):
            if isinstance(launcher, Launcher):
                await launcher.close()

    async def call(
        self,
        engine: str,
        request: object,
        answer: type[T],
        *,
        tenant: str,
        limits: Limits,
        host: HostHandler = no_host_calls,
    ) -> T:
        """Run `request` on the engine with this module name.

        Raises `Killed` for what the code did, and a `Problem` if it could not be run.
        """
        label = engine.removesuffix(".engine").rpartition(".")[2]
        with _tracer.start_as_current_span("sandbox.call", attributes={"engine": label}):
            launcher = await self._launcher(engine)
            async with self._slot(tenant, limits):
                try:
                    return await _run(launcher, request, answer, limits, host, self._slots.held_by(tenant) > FEW)
                except _Stop as stop:
                    _kills.add(1, {"engine": label, "reason": stop.reason})
                    raise Killed(stop.reason, limits) from None

    async def _launcher(self, engine: str) -> Launcher:
        if self._closed:
            raise Unavailable("The worker is shutting down. Try again.")
        task = self._launchers.get(engine)
        if task is None or (task.done() and (task.exception() or not task.result().alive)):
            task = self._launchers[engine] = asyncio.create_task(self._start(engine), context=Context())
        # A caller that gives up leaves the engine starting, for the next one.
        launcher = await asyncio.shield(task)
        if not (launcher.confined or self._allow_unconfined):
            raise NoSeccomp("This host has no seccomp, so it refuses untrusted code. Run the workers on Linux.")
        return launcher

    async def _start(self, engine: str) -> Launcher:
        launcher = await Launcher.start(engine, self._cache, self._spares)
        if self._allow_unconfined and not launcher.confined:
            logger.warning("This host has no seccomp, so %s runs unconfined. Run only code you trust.", engine)
        return launcher

    @asynccontextmanager
    async def _slot(self, tenant: str, limits: Limits) -> AsyncIterator[None]:
        outer = _loan.get()
        loan = _Loan(depth=outer.depth + 1 if outer and outer.open else 1)
        if loan.depth > MAX_NESTING:
            raise Killed("nesting", limits)
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(limits.wall_seconds / 2):
                    if outer and outer.open:
                        await held.enter_async_context(outer.turn)
                    else:
                        await held.enter_async_context(self._slots.hold(tenant, limits.concurrent))
                        if self._shared_slot:
                            await held.enter_async_context(self._shared_slot(tenant, limits))
            except TimeoutError:
                raise Throttled(
                    f"No sandbox came free in time. The tenant may use {limits.concurrent} at once "
                    "(limit concurrent_sandboxes). Try again later."
                ) from None
            token = _loan.set(loan)
            try:
                yield
            finally:
                loan.open = False
                _loan.reset(token)


class _Stop(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


async def _run(
    launcher: Launcher, request: object, answer: type[T], limits: Limits, host: HostHandler, is_one_of_many: bool
) -> T:
    opening = wire.frame(wire.Start(limits.cpu_seconds, limits.memory_bytes)) + wire.frame(request)
    child = launcher.take(is_one_of_many=is_one_of_many)
    deadline = asyncio.timeout(limits.wall_seconds)
    try:
        async with deadline:
            await _send(child, opening)
            result = _decode(msgspec.msgpack.Decoder(answer), await _converse(child, limits, host))
    except BaseException as error:
        launcher.kill(child)
        if isinstance(error, Exception):
            await asyncio.shield(child.exit_code)
        if isinstance(error, TimeoutError) and deadline.expired():
            raise _Stop("deadline") from None
        raise
    launcher.retire(child)
    return result


async def _converse(child: Child, limits: Limits, host: HostHandler) -> msgspec.Raw:
    meter, received = CpuMeter(), 0
    for calls_made in itertools.count():
        data = await _receive(child, limits)
        message, received = _decode(_MESSAGE, data), received + len(data)
        if isinstance(message, wire.Answer):
            return message.value
        if isinstance(message, wire.EngineFailure):
            logger.warning("A sandbox's engine failed with %r", message.kind[:100])
            # The detail can quote a tenant's data.
            logger.debug("%r", message.detail[:2000])
            raise _Stop("crash")
        if calls_made == limits.host_calls:
            break
        if meter.seconds > limits.host_cpu_seconds or received > limits.host_call_bytes:
            raise _Stop("host_work")
        try:
            answer = wire.HostAnswer(await meter.measure(host(message.name, message.arguments)))
        except HostError as error:
            answer = wire.HostAnswer(error=str(error))
        if message.wants_answer:
            await _send(child, wire.frame(answer))
        # Reads from a full socket never suspend, so a flood would otherwise hold the event loop.
        await asyncio.sleep(0)
    raise _Stop("host_calls")


def _decode(decoder: msgspec.msgpack.Decoder[T], data: bytearray | msgspec.Raw) -> T:
    try:
        return decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise _Stop("crash") from None


async def _send(child: Child, data: bytearray) -> None:
    try:
        await child.send(data)
    except ConnectionError:
        raise await _cause_of_death(child) from None


async def _receive(child: Child, limits: Limits) -> bytearray:
    try:
        (length,) = wire.LENGTH.unpack(await child.receive(wire.LENGTH.size))
        if length > limits.message_bytes:
            raise _Stop("message_size")
        return await child.receive(length)
    except ConnectionError:
        raise await _cause_of_death(child) from None


async def _cause_of_death(child: Child) -> Exception:
    exit_code = await asyncio.shield(child.exit_code)
    if exit_code is None:
        return Unavailable(ENGINE_STOPPED)
    return _Stop(_EXIT_REASONS.get(exit_code, "crash"))
