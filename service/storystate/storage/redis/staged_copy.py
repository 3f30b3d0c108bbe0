"""The copy of one hash, or of a shelf's order, that a large write is made in. See staging.py."""

import asyncio
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from storystate.storage import keys
from storystate.storage.redis import hashes
from storystate.storage.redis.database import Argument, Database, Script
from storystate.storage.redis.transaction import Stale, Transaction

# Redis spends about as long on an argument as on this many bytes. A size that counts both is a weight.
ARGUMENT_BYTES = 100
# About 3 ms of Redis's time.
PIECE_WEIGHT = 256 * 1024
# A script copies a value three times more than a plain command does.
PLAIN_FROM_BYTES = 1024 * 1024
ENTRIES_AT_ONCE = 500
# Up to this many fields are listed with their sizes first, so that a large value is copied by itself or not at all.
FEW_FIELDS = 2000
KEEP_MS = 10_000

Command = tuple[Argument, ...]

_STAGE = Script("stage")
_FIELD_SIZES = Script("field_sizes")


def weight_of(arguments: Sequence[Argument]) -> int:
    return ARGUMENT_BYTES * len(arguments) + sum([len(each) for each in arguments if isinstance(each, (str, bytes))])


class StagedCopy:
    """It expires unless it is renewed, so a crash leaves nothing to sweep. Any step may raise `Stale`."""

    def __init__(self, database: Database, live: str) -> None:
        self._database = database
        self._live = live
        self._is_order = keys.is_order(live)
        self._staged, self._progress = keys.staged(live, secrets.token_hex(8))
        self._steps = self._length = self._live_length = 0

    async def begin(self, coming: Sequence[Command]) -> None:
        """Copy the live key. Fields that the `coming` commands delete may be left out."""
        await self._step("begin")
        if self._is_order:
            for first in range(0, self._live_length, ENTRIES_AT_ONCE):
                await self._step("copy_ranks", first, first + ENTRIES_AT_ONCE - 1)
        elif self._live_length > FEW_FIELDS:
            await self._copy_scanned()
        elif self._live_length:
            await self._copy_listed({str(field).encode() for each in coming if each[0] == "HDEL" for field in each[2:]})

    async def write(self, command: Command) -> None:
        name, _, *arguments = command
        for piece in _pieces(arguments, 2 if name in ("HSET", "ZADD") else 1):
            if name == "HSET" and isinstance(value := piece[1], bytes) and len(value) >= PLAIN_FROM_BYTES:
                await self._set_plainly(piece[0], value)
            else:
                await self._step("write", name, *piece)

    async def renew(self) -> None:
        for key in (self._staged, self._progress):
            await self._database.call("PEXPIRE", key, KEEP_MS, "XX")

    def swap_in(self, transaction: Transaction) -> None:
        transaction.require(self._progress, "steps", str(self._steps))
        if self._length:
            transaction.require_by("exists", self._staged, "", "", Stale)
            transaction.add("SWAP-IN", self._live, self._staged)
        else:
            transaction.add("UNLINK", self._live)

    async def discard(self) -> None:
        await self._database.call("UNLINK", self._staged, self._progress)

    async def _copy_scanned(self) -> None:
        cursor, count = None, 1
        while cursor != b"0":
            cursor, size = await self._step("copy_scanned", cursor or 0, count)
            count = hashes.next_count(count, size)

    async def _copy_listed(self, doomed: set[bytes]) -> None:
        fields: list[bytes] = []
        weight = 0
        for field, size in await self._database.run(_FIELD_SIZES, (self._live,)):
            if field in doomed:
                continue
            if size < PLAIN_FROM_BYTES:
                fields.append(field)
                weight += size + 4 * ARGUMENT_BYTES
            elif value := await self._database.call("HGET", self._live, field):
                await self._set_plainly(field, value)
            else:
                raise Stale
            if weight >= PIECE_WEIGHT:
                await self._step("copy_fields", *fields)
                fields, weight = [], 0
        await self._step("copy_fields", *fields)

    async def _set_plainly(self, field: Argument, value: bytes) -> None:
        # First, so that the copy's length is the one that the next step expects.
        await self._step("write", "HSET", field, "")
        call = self._database.call
        await asyncio.gather(call("HSET", self._staged, field, value), call("PEXPIRE", self._staged, KEEP_MS))
        if not await self._step("check", field, len(value)):
            raise Stale

    async def _step(self, name: str, *arguments: Argument) -> Any:
        named, kind = (self._live, self._staged, self._progress), "order" if self._is_order else "hash"
        done = await self._database.run(_STAGE, named, name, self._steps, kind, KEEP_MS, *arguments)
        if done is None:
            raise Stale
        self._steps += 1
        self._length, self._live_length, result = done
        return result


def _pieces(arguments: Sequence[Argument], width: int) -> Iterator[Sequence[Argument]]:
    """Runs of whole entries, each of `width` arguments. A heavy run is halved until it is light, or one entry."""
    step = width * ENTRIES_AT_ONCE
    for start in range(0, len(arguments), step):
        waiting = [arguments[start : start + step]]
        while waiting:
            piece = waiting.pop()
            if len(piece) == width or weight_of(piece) <= PIECE_WEIGHT:
                yield piece
            else:
                middle = len(piece) // (2 * width) * width
                waiting += (piece[middle:], piece[:middle])
