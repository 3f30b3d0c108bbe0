"""Released signatures that name no payer, and so charge the tenant alone. Only `storystate.released` leads here."""

from collections.abc import Callable

from storystate.contracts.usage import Payer
from storystate.models.client import ChargedModels, TenantModels
from storystate.models.completion import Completion, Json
from storystate.models.metering import Meter


async def check_quota(self: TenantModels) -> None:
    await _charged(self).check_quota()


async def complete(
    self: TenantModels, request: Json, on_chunk: Callable[[Json], None] | None = None, *, retry: bool = True
) -> Completion:
    return await _charged(self).complete(request, on_chunk, retry=retry)


def _charged(models: TenantModels) -> ChargedModels:
    return models.charging(Meter(models._database, models._tenant.caller(), Payer(None, None)))
