"""The memory that one process has for bodies and answers in flight, and each tenant's share of it."""

import asyncio
from collections import Counter
from typing import Any, NamedTuple

from storystate.api.connections import USUAL_HEAD_BYTES
from storystate.errors import Throttled
from storystate.fairness.garbage import Litter, hold_off_collections
from storystate.settings import PREFIX, Settings

# Up to this size a body or an answer takes about as much as its connection does, and is not counted.
SMALL_BYTES = 16 * 1024
# Larger bodies have a room of their own, so that a chat never waits behind uploads.
ORDINARY_BYTES = 1024 * 1024
# A full collection takes a few milliseconds for the values that fit in this.
MANY_VALUES_BYTES = 5_000_000
TENANTS_SHARE, MODEST_SHARE, USERS_SHARE = 2, 3, 16
TENANTS_CONNECTIONS = 0.75
# For each tenant in one room, and a sixteenth of it for a user. The server has read up to 320 KB of each.
MOST_WAITING = 512


class Holder(NamedTuple):
    tenant: str
    # Only for a token, which must not take what the tenant's other users need.
    user: str | None = None

    @property
    def shares(self) -> list[tuple["Holder", int]]:
        """Whom it counts for, and by how much the room's size is divided for each."""
        whole = Holder(self.tenant), TENANTS_SHARE
        return [whole] if self.user is None else [whole, (self, USERS_SHARE)]


class _Waiter(NamedTuple):
    claim: "Claim"
    size: int
    granted: asyncio.Event


class Room:
    """Whoever holds nothing may take any size, and a room that is not past its size admits one more.

    So the largest request gets in like any other. Since two of those fill it, as much again is kept for tenants that
    hold little.
    """

    def __init__(self, size: int, patience: float) -> None:
        self.used = 0
        self._size = size
        self._patience = patience
        self._held = Counter[Holder]()
        self._waiting: list[_Waiter] = []

    async def admit(self, claim: "Claim", size: int) -> None:
        holder = claim.holder
        ahead = [each.claim.holder for each in self._waiting if each.claim.holder.tenant == holder.tenant]
        if len(ahead) >= MOST_WAITING or (holder.user and ahead.count(holder) >= MOST_WAITING // USERS_SHARE):
            raise _no_room()
        waiter = _Waiter(claim, size, asyncio.Event())
        self._waiting.append(waiter)
        self._grant()
        try:
            if not waiter.granted.is_set():
                await asyncio.wait_for(waiter.granted.wait(), self._patience)
        except TimeoutError:
            raise _no_room() from None
        finally:
            if not waiter.granted.is_set():
                self._waiting.remove(waiter)
                self._grant()

    def resize(self, claim: "Claim", size: int) -> None:
        is_smaller = size < claim.size
        self._count(claim, size)
        if is_smaller:
            self._grant()

    def is_short_for(self, claim: "Claim") -> bool:
        """Whether anyone but its holder suffers while the claim stands."""
        others = (each.claim.holder for each in self._waiting if each.claim.holder != claim.holder)
        if self.used > self._size and self._helps_to_fill(claim.holder.tenant):
            return self.used - claim.size > self._size or any(others)
        return any(other.tenant == claim.holder.tenant for other in others)

    def _helps_to_fill(self, tenant: str) -> bool:
        """One that holds little does not, unless such tenants fill the room by themselves."""
        little = self._size // MODEST_SHARE
        if self._held[Holder(tenant)] > little:
            return True
        return sum(held for holder, held in self._held.items() if holder.user is None and held <= little) > self._size

    def _grant(self) -> None:
        """Of the tenants' next requests, that of the one who holds least goes first."""
        while fitting := list(filter(self._fits, self._next_in_line())):
            waiter = min(fitting, key=self._held_by_tenant)
            self._waiting.remove(waiter)
            self._count(waiter.claim, waiter.size)
            waiter.granted.set()

    def _fits(self, waiter: _Waiter) -> bool:
        is_modest = self._held_by_tenant(waiter) + waiter.size <= self._size // MODEST_SHARE
        return self.used <= (2 * self._size if is_modest else self._size)

    def _held_by_tenant(self, waiter: _Waiter) -> int:
        return self._held[Holder(waiter.claim.holder.tenant)]

    def _next_in_line(self) -> list[_Waiter]:
        """A request that does not fit a share keeps later ones out of that share, or small ones would starve it."""
        fitting, closed = [], set[Holder]()
        for waiter in self._waiting:
            for holder, part in reversed(waiter.claim.holder.shares):
                held = self._held[holder]
                if holder in closed or (held and held + waiter.size > self._size // part):
                    closed.add(holder)
                    break
            else:
                fitting.append(waiter)
                closed.add(Holder(waiter.claim.holder.tenant))
        return fitting

    def _count(self, claim: "Claim", size: int) -> None:
        growth, claim.size = size - claim.size, size
        claim.peak = max(claim.peak, size)
        self.used += growth
        for holder, _ in claim.holder.shares:
            self._held[holder] += growth
            if not self._held[holder]:
                del self._held[holder]


class Claim:
    """What one request holds of one room."""

    def __init__(self, room: Room, holder: Holder) -> None:
        self.room, self.holder = room, holder
        self.size = self.peak = 0

    async def take(self, size: int) -> None:
        """What it held is given back first, so that no two requests can wait for each other."""
        if size > self.size:
            self.hold(0)
            await self.room.admit(self, size)

    def hold(self, size: int) -> None:
        """For what is in memory already, whether it fits or not."""
        self.room.resize(self, size)


class Claims(NamedTuple):
    """One for each room. A request takes them in this order, so that none waits for one that waits for it."""

    body: Claim
    large_body: Claim
    values: Claim
    answer: Claim

    def are_in_the_way(self) -> bool:
        return any(claim.size and claim.room.is_short_for(claim) for claim in self)


class Rooms:
    def __init__(self, settings: Settings, connections: int) -> None:
        size, patience = settings.bytes_in_flight, settings.job_timeout
        self._values = Room(size, patience)
        # A chat keeps its body for as long as the model writes, so ordinary bodies get more.
        self._rooms = Room(2 * size, patience), Room(size, patience), self._values, Room(size, patience)
        self._litter = Litter(size // 2)
        self._most_open = int(connections * TENANTS_CONNECTIONS)
        self._open = Counter[str]()

    def enter(self, scope: Any, tenant: str) -> None:
        """A request with a long head counts as several."""
        if self._open[tenant] >= self._most_open:
            raise Throttled(
                f"The tenant has {self._most_open:,} requests and streams open, its share of {PREFIX}CONNECTIONS. "
                "Close some."
            )
        weight = 1 + scope.get("head_bytes", 0) // USUAL_HEAD_BYTES
        self._open[tenant] += weight
        scope["entered"] = tenant, weight

    def leave(self, scope: Any) -> None:
        scope["has_left"] = True
        if entered := scope.get("entered"):
            tenant, weight = entered
            self._open[tenant] -= weight
            if not self._open[tenant]:
                del self._open[tenant]
        if claims := scope.get("claims"):
            for claim in claims:
                claim.hold(0)
            self._litter.add(sum(claim.peak for claim in claims))
            self.time_collections()

    def time_collections(self) -> None:
        hold_off_collections(self._values.used > MANY_VALUES_BYTES)

    def claims_of(self, scope: Any) -> Claims:
        """They last until the answer has been sent. All requests without a tenant share one share."""
        claims: Claims | None = scope.get("claims")
        if claims is None:
            holder = _holder_of(scope)
            claims = scope["claims"] = Claims(*(Claim(room, holder) for room in self._rooms))
        return claims


def _holder_of(scope: Any) -> Holder:
    key = scope.get("auth")
    if key is None or key.tenant is None:
        return Holder("")
    return Holder(key.tenant.namespace, key.user if key.is_token else None)


def _no_room() -> Throttled:
    return Throttled(
        f"Too many large requests or answers are under way ({PREFIX}BYTES_IN_FLIGHT). Retry, with fewer at once."
    )
