"""The worker's sandbox pool, and a tenant's limits in it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, TypeVar

from msgspec import Meta

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import Limits
from storystate.settings import FromEnvironment
from storystate.storage.queue.sandbox_slots import SandboxSlots
from storystate_workers.engine.services import Services
from storystate_workers.sandboxes import limits as sandbox_limits
from storystate_workers.sandboxes.patterns.client import Patterns
from storystate_workers.sandboxes.pool import HostHandler, Sandboxes, no_host_calls

T = TypeVar("T")


class SandboxSettings(FromEnvironment, frozen=True, kw_only=True):
    sandbox_slots: Annotated[int, Meta(ge=1)] = 64
    sandbox_spares: Annotated[int, Meta(ge=0)] = 2


class TenantSandbox:
    """Runs code that a tenant or a model wrote, in that tenant's share of the pool."""

    def __init__(self, services: Services, caller: Caller) -> None:
        self._services = services
        self._tenant = caller.tenant
        self.limits = limits_in_sandbox(caller.limits)

    async def call(
        self,
        engine: str,
        request: object,
        answer: type[T],
        limits: sandbox_limits.Limits,
        host: HostHandler = no_host_calls,
    ) -> T:
        """`limits` are the tenant's, with an allowance for the size of the request. Raises `Killed`."""
        pool = await sandboxes(self._services)
        return await pool.call(engine, request, answer, tenant=self._tenant, limits=limits, host=host)

    async def patterns(self) -> Patterns:
        return Patterns(await sandboxes(self._services), self._tenant, self.limits)


async def sandboxes(services: Services) -> Sandboxes:
    return await services.shared(_open)


def limits_in_sandbox(limits: Limits) -> sandbox_limits.Limits:
    return sandbox_limits.Limits(
        cpu_seconds=limits.cpu_seconds,
        memory_bytes=limits.memory_bytes,
        wall_seconds=limits.call_seconds,
        concurrent=limits.concurrent_sandboxes,
    )


@asynccontextmanager
async def _open(services: Services) -> AsyncIterator[Sandboxes]:
    if services.offline_model:
        async with Sandboxes(allow_unconfined=services.settings.allow_unconfined) as pool:
            yield pool
        return
    settings, slots = SandboxSettings.load(), SandboxSlots(services.database)
    pool = Sandboxes(
        slots=settings.sandbox_slots,
        spares=settings.sandbox_spares,
        allow_unconfined=services.settings.allow_unconfined,
        shared_slot=lambda tenant, limits: slots.hold(tenant, limits.concurrent),
    )
    async with slots.running(), pool:
        yield pool
