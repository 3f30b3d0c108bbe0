"""The worker's sandbox pool, and a tenant's limits in it."""

from storystate.contracts.limits import Limits
from storystate_workers.engine.services import Services
from storystate_workers.sandboxes import limits as sandbox_limits
from storystate_workers.sandboxes.pool import Sandboxes


async def sandboxes(services: Services) -> Sandboxes:
    return await services.shared(_open)


def limits_in_sandbox(limits: Limits) -> sandbox_limits.Limits:
    return sandbox_limits.Limits(
        cpu_seconds=limits.cpu_seconds,
        memory_bytes=limits.memory_bytes,
        wall_seconds=limits.call_seconds,
        concurrent=limits.concurrent_sandboxes,
    )


def _open(services: Services) -> Sandboxes:
    return Sandboxes(allow_unconfined=services.settings.allow_unconfined)
