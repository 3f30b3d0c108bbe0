"""What a process does to itself before it reads a tenant's code. None of it needs root."""

import ctypes
import math
import os
import resource
import signal
import sys

from storystate_workers.sandboxes import seccomp

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)
_PROGRAM = seccomp.native_program()


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


# Made once, since each page that a child writes to is a page that the kernel copies.
_FILTER = _Filter(len(_PROGRAM or b"") // seccomp.INSTRUCTION.size, _PROGRAM)
_OWN_CAPABILITIES = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
_NO_CAPABILITIES = (ctypes.c_uint32 * 6)()
if sys.platform == "linux":
    _libc.prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)
    _libc.capset.restype = ctypes.c_int


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, first: int, second: int = 0) -> None:
    _check(_libc.prctl(option, first, second, 0, 0))


def die_with(parent: int) -> None:
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def close_descriptors(*, keep: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(null, standard)
    os.closerange(3, keep)
    os.closerange(keep + 1, 2**31 - 1 if sys.platform == "linux" else 4096)


def memory_in_use() -> dict[int, int]:
    """Bytes now counted against each memory rlimit. Only Linux enforces them."""
    if sys.platform != "linux":
        return {}
    statm = os.open(b"/proc/self/statm", os.O_RDONLY)
    pages = os.read(statm, 256).split()
    os.close(statm)
    return {
        resource.RLIMIT_AS: int(pages[0]) * resource.getpagesize(),
        resource.RLIMIT_DATA: int(pages[5]) * resource.getpagesize(),
    }


def confine() -> None:
    """Give up, for good, every system call outside the allowlist. Raises OSError where it cannot."""
    if _PROGRAM is None:
        raise OSError("seccomp needs Linux on x86_64 or aarch64")
    for kind in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC):
        resource.setrlimit(kind, (0, 0))
    _check(_libc.capset(_OWN_CAPABILITIES, _NO_CAPABILITIES))
    _prctl(_PR_SET_DUMPABLE, 0)
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(_FILTER))


def can_confine() -> bool:
    """Try it in a fork: a kernel or a container's policy may refuse filters."""
    pid = os.fork()
    if pid == 0:
        try:
            confine()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def limit(cpu_seconds: float, memory_bytes: int, in_use: dict[int, int]) -> None:
    for kind, used in in_use.items():
        resource.setrlimit(kind, (used + memory_bytes, used + memory_bytes))
    # The timer is exact, but code that escaped its engine could stop it. The rlimit is coarse but final.
    resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(cpu_seconds) + 1,) * 2)
    allow_cpu(cpu_seconds)


def allow_cpu(seconds: float) -> float:
    """End the process after this much more CPU time, and give what was left. `RLIMIT_CPU` stays as it was."""
    return signal.setitimer(signal.ITIMER_PROF, seconds)[0]
