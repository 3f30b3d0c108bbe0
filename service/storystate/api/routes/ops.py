from typing import Annotated

from litestar import Response, get
from litestar.params import QueryParameter

from storystate.api.access import MONITOR
from storystate.api.parameters import PAGE_SIZE, Cursor, Limit, after_of, cursor_of
from storystate.api.request import ApiRequest
from storystate.contracts.ops import Summary
from storystate.storage.tenancy import tenants
from storystate.telemetry import prometheus
from storystate.telemetry.overview import Overview

OnlyTenant = Annotated[str | None, QueryParameter(description="Give this tenant in place of a page of them.")]


@get("/metrics", opt=MONITOR, tags=["Service"], media_type="text/plain")
async def get_metrics(request: ApiRequest) -> Response[str]:
    """Prometheus metrics. Every replica answers for the whole deployment, so scrape one address."""
    overview = await Overview.read(request.database, request.services.settings)
    return Response(prometheus.exposition(overview.series()).decode(), media_type=prometheus.MEDIA_TYPE)


@get("/v1/ops/summary", opt=MONITOR, tags=["Service"])
async def get_ops_summary(
    request: ApiRequest, cursor: Cursor = None, limit: Limit = PAGE_SIZE, tenant: OnlyTenant = None
) -> Summary:
    """Traffic, the queue, processes and Redis, over all replicas, with a page of the tenants and what they use."""
    if tenant is None:
        found, end = await tenants.page(request.database, after_of(cursor, str), limit)
    else:
        found, end = [await tenants.get(request.database, tenant)], None
    overview = await Overview.read(request.database, request.services.settings)
    return await overview.summary(request.database, found, cursor_of(end))


ROUTES = [get_metrics, get_ops_summary]
