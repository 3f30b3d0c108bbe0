"""One job's share of a run: replay it to where it stopped, and go on until it waits, pauses or ends."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from storystate.contracts.limits import MIB
from storystate.contracts.runs import USER_INPUT
from storystate.storage.state.runs import Program, Run, Runs, Stretch, Wait
from storystate_workers.engine.sandboxing import TenantSandbox
from storystate_workers.engine.scene import Scene
from storystate_workers.runs.calls import Calls, RunFailed, parse
from storystate_workers.runs.protocol import CHECKPOINT, DIVERGED, DRAFT, RecordedCall, Request, digest_of
from storystate_workers.sandboxes.limits import HostError, Killed
from storystate_workers.sandboxes.pieces import PIECE, Pieces

ENGINE = "storystate_workers.runs.engine"

# A replay may take this many times run_cpu_seconds.
REPLAY_FACTOR = 4
# After this long a run pauses before its next call, which lets the conversation's other writes through.
PAUSE_AFTER_SECONDS = 3
CALLS_BETWEEN_WAITS = 50_000
RECORDED_BYTES = 32 * MIB


class CannotResume(Exception):
    """The replay did not get back to where the run stopped. The message is a clause that says why."""


class _Stopped(Exception):
    """Ends the sandbox in a way that the program cannot catch."""


class _Stop(NamedTuple):
    """The call at which the run stops."""

    digest: str
    # Those of `user_input`, unless the run only pauses.
    args: str | None


class Execution:
    """With `text`, answers the run's wait. A job that `is_awaited` by a request pauses before a slow call."""

    def __init__(self, scene: Scene, run: Run, program: Program, text: str | None, *, is_awaited: bool) -> None:
        self._scene = scene
        self._run = run
        self._program = program
        self._text = text
        self._is_awaited = is_awaited
        self._runs = Runs(scene.conversation)
        self._calls = Calls(scene, run, program.tools)
        self._limits = scene.conversation.caller.limits
        self._is_replaying = run.pending is not None
        self._live_since: float | None = None
        self._stopping_at: _Stop | None = None
        self._answered: list[RecordedCall] = []
        self._pieces = Pieces()

    async def advance(self) -> None:
        """Leaves the run in its new status. Raises `CannotResume`, before any effect."""
        if self._text is not None:
            self._run.stretch = Stretch(begins=self._run.calls)
        try:
            with suppress(_Stopped):
                await self._run_in_sandbox()
                raise RunFailed("The run ended without reporting its state.")
        except RunFailed as failure:
            self._fail(str(failure))
        except Killed as killed:
            if self._is_replaying:
                raise CannotResume(f"its replay was stopped because {self._cause(killed)}") from None
            self._fail(f"The run was stopped because {self._cause(killed)}.")

    async def _run_in_sandbox(self) -> None:
        run, program, limits = self._run, self._program, self._limits
        recording, readings = await self._runs.recording(run)
        options = {
            "seed": program.seed,
            "max_depth": program.max_depth,
            "readings": Raw(readings),
            "calls_until_live": run.calls + 1 if self._is_replaying else 0,
        }
        sandbox = TenantSandbox(self._scene.services, self._scene.conversation.caller)
        live = replace(sandbox.limits, cpu_seconds=limits.run_cpu_seconds)
        live = live.allowing_for(len(await self._runs.vars(run)) + len(readings))
        replay_seconds = REPLAY_FACTOR * limits.run_cpu_seconds if self._is_replaying else 0
        request = Request(
            source=program.source,
            vars=bytes(program.vars),
            options=msgspec.json.encode(options),
            recording=recording,
            stretch_begins=run.stretch.begins,
            cpu_seconds=live.cpu_seconds,
            replay_cpu_seconds=replay_seconds,
        )
        whole = replace(
            live,
            cpu_seconds=live.cpu_seconds + replay_seconds,
            wall_seconds=max(live.wall_seconds - run.stretch.seconds, 0) + replay_seconds,
            memory_bytes=live.memory_bytes + 3 * run.recorded_bytes,
            # Drafts, stopping and resuming take calls besides the program's own, which `_check_stretch` counts.
            host_calls=CALLS_BETWEEN_WAITS + 1000,
        )
        await sandbox.call(ENGINE, request, type(None), whole, self._host)

    async def _host(self, name: str, arguments: bytes) -> bytes:
        if self._is_replaying:
            return await self._rejoin(name, arguments)
        if name == DRAFT:
            with suppress(RunFailed):  # `var` need only fit its limit when the run stops.
                await self._keep_vars(parse(arguments, tuple[str])[0].encode())
            return b"null"
        if self._stopping_at is not None:
            await self._stop(self._stopping_at, name, arguments)
        elif name == "finish":
            await self._finish(*parse(arguments, tuple[Raw, str | None, int | None, bool]))
        else:
            return await self._answer(name, arguments)
        raise _Stopped

    async def _rejoin(self, name: str, arguments: bytes) -> bytes:
        """A faithful replay arrives at the call that the run stopped at, with the same `var`."""
        run = self._run
        if name != CHECKPOINT:
            if digest_of(name, arguments) == run.pending:
                raise HostError(CHECKPOINT)
            number = parse(arguments, tuple[int])[0] if name == DIVERGED else run.calls + 1
            raise CannotResume(f"its replay diverged: call number {number:,} is not the one that the run made")
        if bytes(parse(arguments, tuple[Raw, Raw])[0]) != await self._runs.vars(run):
            raise CannotResume("its replay diverged: `var` is not as the run left it")
        self._is_replaying = False
        return b"null"

    async def _answer(self, name: str, arguments: bytes) -> bytes:
        run, digest = self._run, digest_of(name, arguments)
        self._check_stretch()
        is_resumed, run.pending, run.wait = run.pending is not None, None, None
        # Pieces are not stored, so a pause among them would lose the earlier ones.
        may_pause = not self._pieces
        if name != PIECE:
            arguments = self._pieces.complete(arguments)
        tool, args = parse(arguments, tuple[str, str]) if name == "tools.call" else (None, None)
        if not is_resumed and (tool == USER_INPUT or (may_pause and self._should_pause(tool))):
            self._stopping_at = _Stop(digest, args if tool == USER_INPUT else None)
            raise HostError(CHECKPOINT)
        try:
            if is_resumed and self._text is not None:
                value = await self._calls.take_input(self._text)
            elif name == PIECE:
                self._pieces.add(*parse(arguments, tuple[int, str]))
                value = b"null"
            else:
                value = await self._calls.answer(name, arguments)
        except HostError as error:
            self._record(digest, msgspec.json.encode({"error": str(error)}))
            raise
        self._record(digest, b'{"value":%b}' % value)
        return value

    def _check_stretch(self) -> None:
        run = self._run
        if run.stretch.seconds + self._seconds_live() > self._limits.call_seconds:
            raise RunFailed(f"The run was stopped because {self._too_long}.")
        if run.calls - (run.stretch.begins or 0) >= CALLS_BETWEEN_WAITS:
            raise RunFailed(f"The run was stopped because it made {CALLS_BETWEEN_WAITS:,} calls without a wait.")

    def _seconds_live(self) -> float:
        self._live_since = self._live_since or time.monotonic()
        return time.monotonic() - self._live_since

    def _should_pause(self, tool: str | None) -> bool:
        # A job that has lost a race commits what it has, rather than go on and lose that too.
        is_in_a_hurry = self._is_awaited or self._scene.memory.has_caught_up
        would_be_held_up = is_in_a_hurry and tool is not None and self._calls.may_be_slow(tool)
        return self._can_stop and (would_be_held_up or self._seconds_live() > PAUSE_AFTER_SECONDS)

    @property
    def _can_stop(self) -> bool:
        return self._run.recorded_bytes <= RECORDED_BYTES

    def _record(self, digest: str, answer: bytes) -> None:
        """A run that has read too much to be replayed can still go on to its end."""
        self._run.calls += 1
        self._run.recorded_bytes += len(digest) + len(answer)
        if self._can_stop:
            self._answered.append(RecordedCall(digest, Raw(answer)))

    async def _stop(self, call: _Stop, name: str, arguments: bytes) -> None:
        run = self._run
        if name != CHECKPOINT:
            raise RunFailed("The run cannot wait, because `var` is too large or too deep to be saved.")
        variables, readings = parse(arguments, tuple[Raw, Raw])
        await self._keep_vars(bytes(variables))
        if not self._can_stop:
            raise RunFailed(f"The run cannot wait, because it has read more than {RECORDED_BYTES // MIB} MiB.")
        await self._runs.record(run, msgspec.json.encode(self._answered), bytes(readings))
        run.status, run.pending = "running", call.digest
        run.stretch.seconds += self._seconds_live() + self._scene.memory.seconds_spared
        if call.args is not None:
            expires = datetime.now(UTC) + timedelta(seconds=self._limits.run_wait_seconds)
            run.status, run.wait = "waiting", Wait(*await self._calls.ask_operator(call.args), expires)

    async def _finish(self, variables: Raw, message: str | None, line: int | None, out_of_memory: bool) -> None:
        if bytes(variables) != b"null":
            await self._keep_vars(bytes(variables))
        if out_of_memory:
            self._fail(f"The run was stopped because {self._too_large}.")
        elif message is not None:
            self._fail(f"{self._run.path or 'program'}{f':{line}' if line else ''}: {message[:4000]}")
        else:
            self._run.status = "succeeded"

    async def _keep_vars(self, document: bytes) -> None:
        if len(document) > (limit := self._limits.custom_store_bytes):
            raise RunFailed(f"`var` is larger than {limit:,} bytes (limit custom_store_bytes). Use files instead.")
        parse(document, dict[str, Raw])
        await self._runs.set_vars(self._run, document)

    def _fail(self, error: str) -> None:
        self._run.status, self._run.error = "failed", error

    def _cause(self, killed: Killed) -> str:
        seconds = self._limits.run_cpu_seconds
        if killed.reason == "cpu" and self._is_replaying and self._text is not None:
            return f"it used more than {REPLAY_FACTOR * seconds:g} s of CPU time ({REPLAY_FACTOR} × run_cpu_seconds)"
        causes = {
            "cpu": f"it used more than {seconds:g} s of CPU time between waits (limit run_cpu_seconds)",
            "memory": self._too_large,
            "deadline": self._too_long,
        }
        return causes.get(killed.reason, str(killed))

    @property
    def _too_long(self) -> str:
        return f"it took longer than {self._limits.call_seconds:g} s between waits (limit call_seconds)"

    @property
    def _too_large(self) -> str:
        return f"it used more than {self._limits.memory_bytes // MIB} MiB of memory (limit memory_bytes)"
