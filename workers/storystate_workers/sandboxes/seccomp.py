"""A seccomp allowlist, assembled here so that it needs no system library."""

import errno
import mmap
import platform
import struct
import sys
from typing import NamedTuple


class Only(NamedTuple):
    """Holds if the low half of this argument, masked, has this value."""

    argument: int
    mask: int = 0xFFFFFFFF
    equals: int = 0


class Allow(NamedTuple):
    x86_64: int
    aarch64: int
    conditions: tuple[Only, ...] = ()


_MAP_GROWSDOWN = 0x100
_MAP_HUGETLB = 0x40000
_MADV_DONTNEED = 4
_FUTEX_WAKE_PRIVATE = 129

_NOT_EXECUTABLE = Only(2, mask=mmap.PROT_EXEC)
_COUNTED_BY_RLIMIT_DATA = Only(3, mask=mmap.MAP_SHARED | _MAP_GROWSDOWN | _MAP_HUGETLB)

# Nothing here opens, creates, signals or executes anything: a child can compute, and talk on its one socket.
ALLOWED = {
    "read": Allow(0, 63),
    "write": Allow(1, 64),
    "brk": Allow(12, 214),
    "mmap": Allow(9, 222, (_NOT_EXECUTABLE, _COUNTED_BY_RLIMIT_DATA)),
    "mprotect": Allow(10, 226, (_NOT_EXECUTABLE,)),
    "mremap": Allow(25, 216),
    "munmap": Allow(11, 215),
    "madvise": Allow(28, 233, (Only(2, equals=_MADV_DONTNEED),)),
    "futex": Allow(202, 98, (Only(1, equals=_FUTEX_WAKE_PRIVATE),)),
    "clock_getres": Allow(229, 114),
    "clock_gettime": Allow(228, 113),
    "clock_nanosleep": Allow(230, 115),
    "gettimeofday": Allow(96, 169),
    "restart_syscall": Allow(219, 128),
    "getrandom": Allow(318, 278),
    "rt_sigaction": Allow(13, 134),
    "rt_sigprocmask": Allow(14, 135),
    "rt_sigreturn": Allow(15, 139),
    "sigaltstack": Allow(131, 132),
    # A spare learns its limits only with its call. Without capabilities it can lower them but not raise them.
    "prlimit64": Allow(302, 261, (Only(0, equals=0),)),
    "setitimer": Allow(38, 103),
    "exit_group": Allow(231, 94),
}

_AUDIT_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

INSTRUCTION = struct.Struct("=HBBI")
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16
_ALLOW = (_RETURN, 0, 0, 0x7FFF0000)
_REFUSE = (_RETURN, 0, 0, 0x00050000 | errno.EPERM)
_KILL = (_RETURN, 0, 0, 0x80000000)


def assemble(machine: str) -> bytes:
    """The classic BPF program for a machine. A call through another architecture's gate is fatal."""
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_JUMP_IF_EQUAL, 1, 0, _AUDIT_ARCHITECTURES[machine]),
        _KILL,
        (_LOAD, 0, 0, _NUMBER_OFFSET),
    ]
    for rule in ALLOWED.values():
        verdict = []
        for condition in rule.conditions:
            verdict += [
                (_LOAD, 0, 0, _ARGUMENTS_OFFSET + 8 * condition.argument),
                (_AND, 0, 0, condition.mask),
                (_JUMP_IF_EQUAL, 1, 0, condition.equals),
                _REFUSE,
            ]
        verdict.append(_ALLOW)
        program += [(_JUMP_IF_EQUAL, 0, len(verdict), getattr(rule, machine)), *verdict]
    program.append(_REFUSE)
    return b"".join(INSTRUCTION.pack(*instruction) for instruction in program)


def native_program() -> bytes | None:
    if sys.platform == "linux" and platform.machine() in _AUDIT_ARCHITECTURES:
        return assemble(platform.machine())
    return None
