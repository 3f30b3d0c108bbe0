from litestar import Response, get

from storystate.api.guard import MONITOR
from storystate.api.parameters import PAGE_SIZE, Cursor, Limit, after_of, cursor_of
from storystate.api.request import Call
from storystate.contracts.ops import Summary
from storystate.storage import tenants
from storystate.telemetry import prometheus
from storystate.telemetry.overview import Overview


@get("/metrics", opt=MONITOR, tags=["Service"], media_type="text/plain")
async def get_metrics(request: Call) -> Response[str]:
    """Prometheus metrics. Every replica answers for the whole deployment, so scrape one address."""
    overview = await Overview.read(request.database, request.services.settings)
    return Response(prometheus.exposition(overview.series()).decode(), media_type=prometheus.MEDIA_TYPE)


@get("/v1/ops/summary", opt=MONITOR, tags=["Service"])
async def get_ops_summary(request: Call, cursor: Cursor = None, limit: Limit = PAGE_SIZE) -> Summary:
    """Traffic, the queue, processes and Redis, over all replicas, with a page of the tenants and what they use."""
    found, end = await tenants.page(request.database, after_of(cursor, str), limit)
    overview = await Overview.read(request.database, request.services.settings)
    return await overview.summary(request.database, found, cursor_of(end))


ROUTES = [get_metrics, get_ops_summary]
