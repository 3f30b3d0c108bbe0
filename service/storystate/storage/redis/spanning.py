"""Committing a transaction on a cluster. Most lie in one partition, and are one script as on a single Redis.

One that spans partitions takes two phases. Each other partition checks its guards and keeps its writes aside, which
locks the keys of both. The home partition then commits and notes that it has. Last, the others apply what they kept.
Whoever finds that unfinished after a crash asks the home partition, and finishes or undoes it.
"""

import asyncio
import random
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from msgspec import Struct

from storystate.errors import Unavailable
from storystate.storage import keys
from storystate.storage.redis.database import Argument, Database, Script
from storystate.storage.redis.nodes import Partition
from storystate.waiting import all_ended

# For a copy of a key in every other partition.
EVERYWHERE = "everywhere"
# For a count that may be a little off: it is checked before the commit and changed after it, with no lock.
LOOSELY = "loosely"
# For what a cluster can do without.
UNPARTITIONED = "unpartitioned"
# For a count that the script will raise by itself. The command is not sent, and says by about how much.
FORETOLD = "foretold"
# A transaction that is unfinished after this long is taken to have lost its process.
ABANDONED_MS = 2000
LOCKED_SECONDS = 10
LONGEST_PAUSE_SECONDS = 0.1
# What finish.lua answers for a job that ends without its writes.
NOT_COMMITTED = (b"gone", b"late", b"kept-full")

# One of the words above. Or, for a spread key, a partition's number or an owner in whose partition it is meant.
# Otherwise a spread key is guarded and deleted everywhere, and written beside the conversation that is changed.
Where = str | int
# Runs a script that ends in transaction.lua's `transact`. A number above 0 is that of the guard which failed.
# It is told whether other partitions take part.
Commit = Callable[[Partition, list[Argument], bool], Awaitable[Any]]

_TRANSACT = Script("transact")
_PREPARE = Script("prepare")
_SETTLE = Script("settle")
_UNFINISHED = Script("unfinished")
_DECIDE = Script("decide")


class Guard(Struct):
    # The test, the key, the field and the value.
    terms: tuple[str, str, str, Argument]
    refusal: Callable[[], Exception]
    where: Where = ""


class Write(Struct, gc=False):
    command: tuple[Argument, ...]
    where: Where = ""


class _Locked(Exception):
    """Another transaction is between its phases."""


@dataclass(slots=True)
class _Part:
    guards: list[Guard] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)

    async def send(self, partition: Partition, commit: Commit, name: str = "") -> Any:
        guards = [Guard(("unlocked", "", name, ""), _Locked), *self.guards]
        result = await commit(partition, arguments(guards, self.writes), bool(name))
        if isinstance(result, int) and result:
            raise guards[result - 1].refusal()
        return result


def arguments(guards: Sequence[Guard], writes: Iterable[Write]) -> list[Argument]:
    flat: list[Argument] = [len(guards)]
    for guard in guards:
        flat += guard.terms
    for write in writes:
        if write.where not in (EVERYWHERE, FORETOLD):
            flat.append(len(write.command))
            flat += write.command
    return flat


def transact(partition: Partition, given: list[Argument], _spans: bool) -> Awaitable[Any]:
    return partition.durable.run(_TRANSACT, (), *given)


async def commit(
    database: Database, guards: list[Guard], writes: list[Write], by: Commit, home: int | None, owner: str | None
) -> Any:
    """`owner` is the conversation that is changed, if one is."""
    if home is None:
        named = [owner or "", *(str(each.command[1]) for each in writes), *(each.terms[1] for each in guards)]
        home = next((held[0].number for held in map(database.holding, named) if len(held) == 1), 0)
    plan = _Plan(database, home, database.at(owner).number if owner else home)
    for write in writes:
        plan.place_write(write)
    for guard in guards:
        await plan.place_guard(guard)
    began = monotonic()
    while True:
        try:
            result = await plan.carry_out(by)
        except _Locked:
            if (waited := monotonic() - began) > LOCKED_SECONDS:
                raise Unavailable("Too many others are writing the same data. Retry shortly.") from None
            if waited > ABANDONED_MS / 1000:
                await asyncio.gather(*(repair(database, database.partitions[each]) for each in plan.parts))
            await asyncio.sleep(random.uniform(0, min(LONGEST_PAUSE_SECONDS, 0.005 + waited)))
        else:
            if result not in NOT_COMMITTED:
                await plan.follow_up()
            return result


async def repair(database: Database, partition: Partition, age_ms: int = ABANDONED_MS) -> None:
    """Finish the transactions that this partition has committed, and settle those that it has prepared."""

    async def settle(name: bytes, home: int) -> None:
        is_committed = await database.partitions[home].durable.run(_DECIDE, (), name)
        await partition.durable.run(_SETTLE, (), name, is_committed)

    committed, prepared = await partition.run(_UNFINISHED, (), age_ms, ABANDONED_MS)
    # Together, so that one which waits for a primary that is away holds up no other.
    await all_ended(
        *(_resume(database, partition, name, others) for name, others, _ in committed),
        *(settle(name, home) for name, home, _ in prepared),
    )


async def complete(database: Database, key: str, *, by_job: bool = False) -> None:
    """Finish what may have written this key, before that is acknowledged. Others' work may be waiting for a primary
    that is away, so it is left to `repair`.
    """
    partition = database.at(key)
    committed, _ = await partition.run(_UNFINISHED, (), 0, ABANDONED_MS)
    for name, others, owner in committed:
        if key.encode().startswith(owner) if owner else not by_job:
            await _resume(database, partition, name, others)


async def _resume(database: Database, home: Partition, name: bytes, others: bytes) -> None:
    # The commit may not have reached the replicas yet, and must before any other partition acts on it.
    if await home.durable.run(_DECIDE, (), name):
        await _finish(database, name, home.number, map(int, others.split()))


class _Plan:
    """A transaction, sorted by partition."""

    def __init__(self, database: Database, home: int, owners: int) -> None:
        self._database = database
        self._home = home
        self._owners = owners
        self.parts = defaultdict[int, _Part](_Part, {home: _Part()})
        self._loose: list[Write] = []
        self._growth = defaultdict[tuple[str, str], int](int)

    def place_write(self, write: Write) -> None:
        if write.where == LOOSELY:
            self._loose.append(write)
        elif write.where == FORETOLD:
            _, key, name, growth = write.command
            self._growth[str(key), str(name)] += int(growth)
        elif write.where != UNPARTITIONED:
            for command in _one_key_each(write.command):
                self._place(command, write.where)

    async def place_guard(self, guard: Guard) -> None:
        test, key, name, value = guard.terms
        held = self._database.holding(key)
        if guard.where == UNPARTITIONED:
            return
        if guard.where == LOOSELY:
            if await held[0].run(_TRANSACT, (), *arguments([guard], ())):
                raise guard.refusal()
        elif test == "at-most" and len(held) > 1:
            adding = max(0, self._growth[key, name])
            if await self._database.totals.read(key, name, int(value) + adding, adding) > int(value):
                raise guard.refusal()
        elif name == "version" and keys.is_character(key):
            # Each partition has a copy.
            self.parts[self._home].guards.append(guard)
        else:
            for partition in held if guard.where == "" else [self._partition(guard.where)]:
                self.parts[partition.number].guards.append(guard)

    async def carry_out(self, by: Commit) -> Any:
        partitions, home = self._database.partitions, self._home
        if not (others := [number for number in self.parts if number != home]):
            return await self.parts[home].send(partitions[home], by)
        name, own = secrets.token_hex(12), self.parts[home]
        note = Write(("NOTE-COMMITTED", name, " ".join(map(str, others))))

        def prepare(partition: Partition, given: list[Argument], _spans: bool) -> Awaitable[Any]:
            return partition.durable.run(_PREPARE, (), name, home, *given)

        prepared = (self.parts[number].send(partitions[number], prepare) for number in others)
        try:
            for failure in filter(None, await asyncio.gather(*prepared, return_exceptions=True)):
                raise Unavailable(failure.detail) if isinstance(failure, Unavailable) else failure
            result = await _Part(own.guards, [*own.writes, note]).send(partitions[home], by, name)
        except Exception as error:
            if not (isinstance(error, Unavailable) and error.outcome == "unknown"):
                await self._undo(name, others)
            raise
        if result in NOT_COMMITTED:
            await self._undo(name, others)
        else:
            await _finish(self._database, name, home, others)
        return result

    async def follow_up(self) -> None:
        for (key, name), growth in self._growth.items():
            self._database.totals.note(key, name, growth)
        for write in self._loose:
            with suppress(Unavailable):
                await self._database.at(str(write.command[1])).run(_TRANSACT, (), *arguments((), [write]))

    def _place(self, command: tuple[Argument, ...], where: Where) -> None:
        name, key = command[0], str(command[1])
        held = [partition.number for partition in self._database.holding(key)]
        if where == EVERYWHERE:
            held = [number for number in range(len(self._database.partitions)) if number not in held]
            # Or two changes could reach the copies in different orders.
            for number in held:
                self.parts[number].guards.append(Guard(("held", key, "", ""), _Locked))
        elif len(held) > 1 and (where != "" or name not in ("DEL", "UNLINK")):
            held = [self._owners if where == "" else self._partition(where).number]
            if name in ("HINCRBY", "INCRBY"):
                self._growth[key, str(command[2]) if name == "HINCRBY" else ""] += int(command[-1])
        for number in held:
            self.parts[number].writes.append(Write(command))

    def _partition(self, where: Where) -> Partition:
        return self._database.partitions[where] if isinstance(where, int) else self._database.at(where)

    async def _undo(self, name: str, others: list[int]) -> None:
        """What cannot be undone now is left to `repair`."""
        undone = (self._database.partitions[number].run(_SETTLE, (), name, 0) for number in others)
        await asyncio.gather(*undone, return_exceptions=True)


async def _finish(database: Database, name: str | bytes, home: int, others: Iterable[int]) -> None:
    try:
        await asyncio.gather(*(database.partitions[number].durable.run(_SETTLE, (), name, 1) for number in others))
    except Unavailable as failure:
        raise Unavailable(failure.detail, "unknown") from None
    database.partitions[home].call("HDEL", keys.COMMITTED, name).cancel()


def _one_key_each(command: tuple[Argument, ...]) -> Iterator[tuple[Argument, ...]]:
    name, *rest = command
    if name == "MSET":
        yield from (("SET", *pair) for pair in zip(rest[::2], rest[1::2], strict=True))
    elif name in ("DEL", "UNLINK"):
        yield from ((name, key) for key in rest)
    else:
        yield command
