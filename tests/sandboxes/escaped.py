"""Plays code that has escaped its engine: plain Python in a confined process. Prints what it could do."""

import ctypes
import json
import mmap
import os
import resource
import signal
import socket
import sys
import threading

from storystate_workers.sandboxes import confinement

NOBODY = 65534

canary, port, mode = sys.argv[1:]
libc = ctypes.CDLL(None)


def fork():
    if os.fork() == 0:
        os._exit(0)


def connect():
    with socket.socket() as connection:
        connection.connect((b"127.0.0.1", int(port)))


def lift_cpu_limit():
    resource.setrlimit(resource.RLIMIT_CPU, (resource.RLIM_INFINITY,) * 2)


def outlive_parent():
    if libc.prctl(1, 0, 0, 0, 0) != 0:
        raise OSError


ATTEMPTS = {
    "read a file": lambda: os.open(canary, os.O_RDONLY),
    "write a file": lambda: os.open(canary, os.O_WRONLY),
    "see a file": lambda: os.stat(canary),  # noqa: PTH116
    "use an inherited descriptor": lambda: os.read(inherited, 1),
    "connect": connect,
    "fork": fork,
    "start a thread": lambda: threading.Thread(target=int).start(),
    "signal": lambda: os.kill(own_pid, signal.SIGCONT),
    "allocate past the limit": lambda: bytearray(64 << 20),
    "map shared memory": lambda: mmap.mmap(-1, 4096),
    "map executable memory": lambda: mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC),
    "lift the CPU limit": lift_cpu_limit,
    "outlive its parent": outlive_parent,
}

own_pid = os.getpid()
inherited = os.open(canary, os.O_RDONLY)
report = os.dup(1)
if mode != "same user" and os.getuid() == 0:
    os.setgid(NOBODY)
    os.setuid(NOBODY)
if mode != "unconfined":
    confinement.close_descriptors(keep=report)
    in_use = confinement.memory_in_use()
    confinement.confine()
    confinement.limit(5, 16 << 20, in_use)

succeeded = {}
for name, attempt in ATTEMPTS.items():
    try:
        attempt()
        succeeded[name] = True
    except (OSError, MemoryError, RuntimeError, ValueError):
        succeeded[name] = False
os.write(report, json.dumps(succeeded).encode())
os._exit(0)
