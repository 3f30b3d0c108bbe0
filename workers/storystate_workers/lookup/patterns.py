"""A model's regular expressions and JMESPath filters, which run in a sandbox under the tenant's limits."""

import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from storystate.contracts.jobs import Caller
from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.sandboxing import limits_in_sandbox, sandboxes
from storystate_workers.engine.services import Services
from storystate_workers.sandboxes.patterns.client import BadPattern, Patterns
from storystate_workers.sandboxes.patterns.messages import Matches

IsRegex = Annotated[bool, Meta(description="True if the query is a JavaScript regular expression.")]

REGEX_LITERAL = re.compile(r"/(.+)/([dgimsuv]*)", re.DOTALL)
_NEEDS_UNICODE = re.compile(r"\\[pPu]\{")


async def find_regex(
    services: Services, caller: Caller, regex: str, texts: Sequence[str], spans_per_text: int
) -> list[Matches]:
    """A bare pattern ignores case, and its `^` and `$` match at every line. `/pattern/flags` has only its flags."""
    if literal := REGEX_LITERAL.fullmatch(regex):
        regex, flags = literal.groups()
    else:
        flags = "imu" if _NEEDS_UNICODE.search(regex) else "im"
    try:
        return await (await _patterns(services, caller)).find(regex, texts, flags=flags, spans_per_text=spans_per_text)
    except BadPattern as error:
        raise AgentError(str(error)) from None


async def filter_jmespath(services: Services, caller: Caller, condition: str, records: bytes) -> list[int]:
    try:
        return await (await _patterns(services, caller)).filter(condition, records)
    except BadPattern as error:
        raise AgentError(str(error)) from None


async def _patterns(services: Services, caller: Caller) -> Patterns:
    return Patterns(await sandboxes(services), caller.tenant, limits_in_sandbox(caller.limits))
