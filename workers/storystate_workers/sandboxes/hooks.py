"""The request and answer that every language's engine has in common."""

import os
from typing import Annotated

import msgspec

SEED_BYTES = 16


class Script(msgspec.Struct, frozen=True):
    path: str
    source: str


class Invocation(msgspec.Struct, kw_only=True):
    """Load a script and call `hook(*arguments, store, studio, context)`. Values are JSON."""

    script: Script
    libraries: list[Script] = []
    hook: str | None = None
    """Without one, the outcome lists the script's functions."""
    arguments: bytes = b"[]"
    parameters: bytes | None = None
    """For a tool hook, whose arguments are a name and an object: the JSON Schema of that object."""
    store: bytes = b"{}"
    stand_ins: dict[str, str] = {}
    """The sandbox fills this in, for the members of `store` that it has set aside."""
    context: bytes = b"{}"
    code_cpu_seconds: float = 1.0
    """The part of the call's CPU time that the author's code may use. The rest is for copying the store."""
    seed: bytes = msgspec.field(default_factory=lambda: os.urandom(SEED_BYTES))
    """For the language's own random numbers."""


class Fault(msgspec.Struct, frozen=True):
    path: Annotated[str, msgspec.Meta(max_length=1024)]
    line: int | None
    message: str


class Outcome(msgspec.Struct, kw_only=True):
    bad_arguments: list[str] = []
    """How the arguments differ from their schema. If they do, the script was not loaded."""
    fault: Fault | None = None
    functions: list[str] = []
    value: bytes = b"null"
    store: bytes = b"{}"


class Compiled(msgspec.Struct, kw_only=True):
    fault: Fault | None = None
    source: str = ""
    lines: list[int] = []
    """For each line of `source`, the line that the author wrote."""
