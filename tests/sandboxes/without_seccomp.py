"""Runs a pattern from a process whose own filter, like a strict container's, refuses further filters."""

import asyncio
import ctypes
import errno
import platform
import struct
import sys

from storystate_workers.sandboxes.limits import Limits
from storystate_workers.sandboxes.patterns.client import Patterns
from storystate_workers.sandboxes.pool import Sandboxes

PRCTL = {"x86_64": 157, "aarch64": 167}[platform.machine()]
SET_SECCOMP, SET_NO_NEW_PRIVS = 22, 38
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
PROGRAM = [
    (LOAD, 0, 0, 0),
    (JUMP_IF_EQUAL, 0, 3, PRCTL),
    (LOAD, 0, 0, 16),
    (JUMP_IF_EQUAL, 0, 1, SET_SECCOMP),
    (RETURN, 0, 0, 0x50000 | errno.EINVAL),
    (RETURN, 0, 0, 0x7FFF0000),
]


async def main():
    async with Sandboxes(allow_unconfined=sys.argv[1] == "allow") as pool:
        print(len(await Patterns(pool, "tenant", Limits()).find("a", ["a"])))


prctl = ctypes.CDLL(None).prctl
instructions = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *each) for each in PROGRAM))
assert prctl(SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
assert prctl(SET_SECCOMP, ctypes.c_ulong(2), struct.pack("HP", len(PROGRAM), ctypes.addressof(instructions))) == 0
asyncio.run(main())
