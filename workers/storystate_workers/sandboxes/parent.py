"""One engine's parent: a single-threaded process that forks children and never sees a tenant's data."""

import ctypes
import gc
import importlib
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from storystate_workers.sandboxes import child, confinement
from storystate_workers.sandboxes.wire import CONTROL, Control

WARM_UPS = 12
# Niceness, with which nine processes get as much of a busy processor as one without.
DEMOTION = 10

# os.fork would have each child renew the interpreter's locks, threads and generators, which a process without threads
# does not need, and which costs more than a short call does. PyDLL keeps the interpreter's lock, as os.fork does.
_fork = ctypes.PyDLL(None, use_errno=True).fork


class Parent:
    def __init__(self, engine: child.Engine, control: socket.socket, *, confined: bool) -> None:
        self._engine = engine
        self._control = control
        self._confined = confined
        # Only this process signals children, because only it knows that a pid is not yet reaped and reused.
        self._pids: dict[int, int] = {}

    def serve(self) -> None:
        """Obey the worker until it closes the control socket, or dies."""
        exits, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wakeup)
        self._tell(Control.READY if self._confined else Control.READY_UNCONFINED)
        try:
            while True:
                readable, _, _ = select.select([exits, self._control.fileno()], [], [])
                if exits in readable:
                    os.read(exits, 4096)
                    self._reap()
                if self._control.fileno() in readable and not self._obey():
                    return
        except ConnectionError:
            return
        finally:
            for pid in self._pids.values():
                os.kill(pid, signal.SIGKILL)
            for pid in self._pids.values():
                os.waitpid(pid, 0)

    def _obey(self) -> bool:
        message, descriptors, _, _ = socket.recv_fds(self._control, CONTROL.size, 1)
        if not message:
            return False
        order, number, _ = CONTROL.unpack(message)
        if order in (Control.FORK, Control.FORK_SPARE):
            self._fork(number, descriptors[0], is_spare=order == Control.FORK_SPARE)
        elif order == Control.KILL and number in self._pids:
            os.kill(self._pids[number], signal.SIGKILL)
        elif order == Control.DEMOTE and number in self._pids:
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self._pids[number], os.nice(0) + DEMOTION)
        return True

    def _fork(self, number: int, descriptor: int, *, is_spare: bool) -> None:
        parent = os.getpid()
        if (pid := _fork()) < 0:
            raise OSError(ctypes.get_errno(), "A sandbox could not be forked")
        if pid == 0:
            signal.set_wakeup_fd(-1)
            child.serve(self._engine, descriptor, parent=parent, confined=self._confined, is_spare=is_spare)
        self._pids[number] = pid
        os.close(descriptor)

    def _reap(self) -> None:
        for number, pid in list(self._pids.items()):
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if reaped:
                del self._pids[number]
                self._tell(Control.EXITED, number, os.waitstatus_to_exitcode(status))

    def _tell(self, news: Control, number: int = 0, exit_code: int = 0) -> None:
        self._control.sendall(CONTROL.pack(news, number, exit_code))


def main(module: str, cache: str, control: str, worker: str) -> None:
    confinement.die_with(int(worker))
    confined = confinement.can_confine()
    engine: child.Engine = importlib.import_module(module).load(Path(cache))
    for _ in range(WARM_UPS):
        engine.warm_up()
    # A collection in a child would otherwise write to, and so copy, every page that holds an object.
    gc.collect()
    gc.freeze()
    Parent(engine, socket.socket(fileno=int(control)), confined=confined).serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
