"""The worker's handle on one engine's parent process, and on the children that it forks."""

import asyncio
import contextlib
import itertools
import os
import signal
import socket
import sys
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from storystate.errors import Unavailable
from storystate_workers.sandboxes.wire import CONTROL, Control

PARENT = ("-m", "storystate_workers.sandboxes.parent")
ENGINE_STOPPED = "A sandbox engine has stopped, and will be restarted. Try again."

# Ending a child and forking the next take more CPU than a call does. They can wait until the call's answer
# has been committed and sent.
_TIDY_DELAY_SECONDS = 0.005
_SHORT_CALL_SECONDS = 0.1


async def _receive(connection: socket.socket, length: int) -> bytearray:
    received = bytearray()
    while len(received) < length:
        chunk = await asyncio.get_running_loop().sock_recv(connection, min(length - len(received), 1 << 18))
        if not chunk:
            raise ConnectionResetError
        received += chunk
    return received


@dataclass
class Child:
    number: int
    connection: socket.socket
    exit_code: asyncio.Future[int | None]
    """None if the child was lost with its parent."""

    async def send(self, data: bytearray) -> None:
        await asyncio.get_running_loop().sock_sendall(self.connection, data)

    async def receive(self, length: int) -> bytearray:
        return await _receive(self.connection, length)


class Launcher:
    def __init__(
        self, process: asyncio.subprocess.Process, control: socket.socket, spares: int, *, confined: bool
    ) -> None:
        self.confined = confined
        self._process = process
        self._control = control
        self._spare_count = spares
        self._spares: deque[Child] = deque()
        self._children: dict[int, Child] = {}
        self._numbers = itertools.count()
        self._listener = asyncio.create_task(self._listen())

    @classmethod
    async def start(cls, engine: str, cache: Path, spares: int) -> Self:
        control, theirs = socket.socketpair()
        control.setblocking(False)
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(control)
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-I", "-X", "utf8", *PARENT),
                    *(engine, str(cache), str(theirs.fileno()), str(os.getpid())),
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=asyncio.subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    # Each child would otherwise look up, for itself, the C functions that only children call.
                    env={"TZ": "UTC0", "LD_BIND_NOW": "1"},
                    cwd="/",
                    start_new_session=True,
                )
            try:
                news, _, _ = CONTROL.unpack(await _receive(control, CONTROL.size))
            except ConnectionError:
                await process.wait()
                raise Unavailable("A sandbox engine could not start. The worker's log has the cause.") from None
            except asyncio.CancelledError:
                os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
                raise
            on_failure.pop_all()
        return cls(process, control, spares, confined=news == Control.READY)

    @property
    def alive(self) -> bool:
        return not self._listener.done()

    def take(self, *, is_one_of_many: bool = False) -> Child:
        """The longest-ready spare. A new child will do as well: what is sent to it waits in its socket.

        A tenant that runs many leaves the spares to others, and the processor too if its call is not short.
        """
        if is_one_of_many:
            child = self._fork()
            demotion = asyncio.get_running_loop().call_later(_SHORT_CALL_SECONDS, self._demote, child)
            child.exit_code.add_done_callback(lambda _: demotion.cancel())
            return child
        while self._spares:
            spare = self._spares.popleft()
            if not spare.exit_code.done():
                return spare
            spare.connection.close()
        return self._fork()

    def retire(self, child: Child) -> None:
        """End a child that has answered, without making its caller wait."""
        child.connection.close()
        asyncio.get_running_loop().call_later(_TIDY_DELAY_SECONDS, self.kill, child)

    def kill(self, child: Child) -> None:
        child.connection.close()
        with contextlib.suppress(Unavailable):
            self._order(Control.KILL, child.number)
            while len(self._spares) < self._spare_count:
                self._spares.append(self._fork(Control.FORK_SPARE))

    async def close(self) -> None:
        self._hang_up()
        await self._listener

    def _demote(self, child: Child) -> None:
        with contextlib.suppress(Unavailable):
            self._order(Control.DEMOTE, child.number)

    def _fork(self, order: Control = Control.FORK) -> Child:
        number = next(self._numbers)
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            self._order(order, number, theirs.fileno())
            on_failure.pop_all()
        ours.setblocking(False)
        child = self._children[number] = Child(number, ours, asyncio.get_running_loop().create_future())
        return child

    def _order(self, order: Control, number: int, *descriptors: int) -> None:
        message = CONTROL.pack(order, number, 0)
        try:
            if descriptors:
                socket.send_fds(self._control, [message], descriptors)
            else:
                self._control.send(message)
        except OSError as error:
            # A parent that misses one order may miss a kill, so it is replaced.
            self._hang_up()
            raise Unavailable(ENGINE_STOPPED) from error

    def _hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)

    async def _listen(self) -> None:
        with self._control, contextlib.suppress(ConnectionError):
            while True:
                _, number, exit_code = CONTROL.unpack(await _receive(self._control, CONTROL.size))
                self._children.pop(number).exit_code.set_result(exit_code)
        await self._process.wait()
        for child in self._children.values():
            child.exit_code.set_result(None)
        while self._spares:
            self._spares.pop().connection.close()
