from datetime import date
from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from storystate.api.access import AUTHOR_OR_OPERATOR
from storystate.api.parameters import PAGE_SIZE, Cursor, Limit, TenantQuery, after_of, cursor_of
from storystate.api.request import ApiRequest
from storystate.contracts.usage import Grouping, UsagePage
from storystate.errors import Invalid
from storystate.storage.keys import Namespace
from storystate.storage.tenancy import usage_reports
from storystate.storage.tenancy.tallies import Tally


@get("/v1/usage", opt=AUTHOR_OR_OPERATOR, tags=["Users"])
async def get_usage(
    request: ApiRequest,
    by: Annotated[Grouping, QueryParameter(description="What a row's `key` is.")] = "user",
    first: Annotated[date | None, QueryParameter(name="from", description="The first day, in UTC.")] = None,
    last: Annotated[date | None, QueryParameter(name="to", description="The last day, which is included.")] = None,
    user: Annotated[str | None, QueryParameter(description="Only this user's.")] = None,
    cursor: Cursor = None,
    limit: Limit = PAGE_SIZE,
    character: Annotated[str | None, QueryParameter(description="Only this character's, with `by=day`.")] = None,
    model: Annotated[str | None, QueryParameter(description="Only this model's, with `by=day`.")] = None,
    tenant: TenantQuery = None,
) -> UsagePage:
    """Replies and model tokens, for today and the 90 days before."""
    period = usage_reports.Period(first or date.min, last or date.max)
    if period.first > period.last:
        raise Invalid("`from` is after `to`. Swap them.")
    after = after_of(cursor, str)
    database, namespace = request.database, Namespace((await request.caller_in(tenant)).namespace)
    if name := character or model:
        if by != "day" or user or (character and model):
            raise Invalid("`character` and `model` need `by=day`, and go neither together nor with `user`.")
        tally = Tally("character" if character else "model", name)
        rows, end = await usage_reports.days_of(database, namespace, tally, period, after, limit)
    else:
        rows, end = await usage_reports.page(database, namespace, by, period, user or None, after, limit)
    return UsagePage(rows, cursor_of(end))


ROUTES = [get_usage]
