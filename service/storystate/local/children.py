"""Child processes that are restarted when they die, and that end with their parent."""

import asyncio
import ctypes
import logging
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from storystate.loops import outlasting

# A process, because the service never imports the workers.
WORKER_COMMAND = [sys.executable, "-P", "-m", "storystate_workers"]
RESTART_SECONDS = 1
PR_SET_PDEATHSIG = 1

logger = logging.getLogger(__name__)


@asynccontextmanager
async def supervised(
    name: str,
    command: Sequence[str],
    stop_seconds: float,
    environment: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
) -> AsyncIterator[None]:
    supervisor = asyncio.create_task(_keep_running(name, command, stop_seconds, environment, pass_fds))
    try:
        yield
    finally:
        supervisor.cancel()
        with suppress(asyncio.CancelledError):
            await supervisor


async def _keep_running(
    name: str,
    command: Sequence[str],
    stop_seconds: float,
    environment: Mapping[str, str] | None,
    pass_fds: Sequence[int],
) -> None:
    while True:
        with outlasting(f"supervisor of {name}"):
            # In a session of its own, Ctrl-C does not reach the child, so the parent can stop things in order.
            child = await asyncio.create_subprocess_exec(
                *command,
                env=environment,
                stdin=asyncio.subprocess.DEVNULL,
                pass_fds=pass_fds,
                start_new_session=True,
                preexec_fn=end_with_parent,
            )
            try:
                logger.warning("%s exited with status %s, and will be restarted", name, await child.wait())
            finally:
                await _stop(child, stop_seconds)
        await asyncio.sleep(RESTART_SECONDS)


async def _stop(child: asyncio.subprocess.Process, seconds: float) -> None:
    if child.returncode is None:
        child.terminate()
        try:
            await asyncio.wait_for(child.wait(), seconds)
        except TimeoutError:
            child.kill()
            await child.wait()


def end_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
