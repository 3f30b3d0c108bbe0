"""Which limit a request was refused for."""

import re

from storystate.contracts.limits import FOR_TOKENS, LaterLimits, Limits, UserLimits
from storystate.errors import Problem

# The model provider's 429, which is passed on and says nothing of the tenant.
PROVIDER = "provider"
OTHER = "other"

_LIMITS = {
    *Limits.__struct_fields__,
    *LaterLimits.__struct_fields__,
    *(FOR_TOKENS + name for name in UserLimits.__struct_fields__),
}
# Only a problem's text comes back from a worker, and each refusal's names its limit.
_NAMED = re.compile(r"(the user's )?limit (\w+)")


def limit_behind(problem: Problem) -> str | None:
    """None if the problem is no refusal for size or rate."""
    if problem.status not in (413, 429):
        return None
    names = ((FOR_TOKENS if of_user else "") + name for of_user, name in reversed(_NAMED.findall(problem.detail)))
    return next((name for name in names if name in _LIMITS), OTHER)
