"""What one sandboxed call may use, and the ways in which it can fail."""

from typing import Literal

import msgspec

from storystate.contracts.limits import MIB
from storystate.errors import Unavailable

MAX_NESTING = 4

Reason = Literal["cpu", "memory", "deadline", "host_calls", "host_work", "message_size", "nesting", "crash"]


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    cpu_seconds: float = 1.0
    memory_bytes: int = 64 * MIB
    """On top of what the idle engine holds."""
    wall_seconds: float = 60.0
    """For the call with its host calls. The wait for a slot, before it, gets half as long."""
    concurrent: int = 8
    """How many sandboxes the tenant may have at once."""
    host_calls: int = 10_000
    host_call_bytes: int = 128 * MIB
    """For all of its host calls together. The worker may have to hold what they write until the commit."""
    host_cpu_seconds: float = 5.0
    """What the worker may spend on answering them. A cheap call can ask for dear work, such as reading a big file."""
    message_bytes: int = 32 * MIB

    def allowing_for(self, data_bytes: int) -> "Limits":
        """Add what it takes to decode and encode this much JSON, which is not the tenant's doing."""
        return msgspec.structs.replace(
            self,
            cpu_seconds=self.cpu_seconds + 2 * data_bytes / MIB,
            memory_bytes=self.memory_bytes + 48 * data_bytes,
        )

    def allowing_for_store(self, store: bytes) -> "Limits":
        """As `allowing_for`, but by what the store holds, so that padding it with text buys little."""
        pieces = store.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')
        structure = b"".join(pieces[::2])
        # Engines keep a table for each list and object, and may need more to remember a null or a decimal.
        tables = sum(map(structure.count, (b"[", b"{"))) + 2 * sum(map(structure.count, (b"null", b".")))
        memory = min(12 * len(store) + 40 * structure.count(b",") + 200 * tables, 80 * len(store))
        return msgspec.structs.replace(
            self, cpu_seconds=self.cpu_seconds + memory / (32 * MIB), memory_bytes=self.memory_bytes + memory
        )


class Killed(Exception):
    """The code passed a limit or broke its engine. The message is a clause: "it used more than ..."."""

    def __init__(self, reason: Reason, limits: Limits) -> None:
        self.reason = reason
        super().__init__(
            {
                "cpu": f"it used more than {round(limits.cpu_seconds, 1):g} s of CPU time",
                "memory": f"it used more than {limits.memory_bytes // MIB} MiB of memory",
                "deadline": f"it took longer than {round(limits.wall_seconds, 1):g} s",
                "host_calls": f"it made more than {limits.host_calls:,} host calls",
                "host_work": f"its host calls took more than {limits.host_cpu_seconds:g} s of the worker's time, "
                f"or sent more than {limits.host_call_bytes // MIB} MiB",
                "message_size": f"it produced more than {limits.message_bytes // MIB} MiB at once",
                "nesting": f"its sandboxed calls were nested more than {MAX_NESTING} deep",
                "crash": "it crashed its interpreter, as very deep recursion or lack of memory can",
            }[reason]
        )


class NoSeccomp(Unavailable):
    """The host cannot confine a process, and the operator has not allowed it to go without."""


class HostError(Exception):
    """Raised by a host-call handler. The sandboxed code gets the message as an error that it can catch."""
