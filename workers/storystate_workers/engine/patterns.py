"""A model's regular expressions and JMESPath filters, which run in a sandbox under the tenant's limits."""

import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from storystate_workers.engine.failures import AgentError
from storystate_workers.engine.sandboxing import TenantSandbox
from storystate_workers.sandboxes.patterns.client import BadPattern
from storystate_workers.sandboxes.patterns.messages import Matches

IsRegex = Annotated[bool, Meta(description="True if the query is a JavaScript regular expression.")]

REGEX_LITERAL = re.compile(r"/(.+)/([dgimsuv]*)", re.DOTALL)
_NEEDS_UNICODE = re.compile(r"\\[pPu]\{")


class SandboxedPatterns:
    """A pattern that is malformed or passes a limit raises `AgentError`."""

    def __init__(self, sandbox: TenantSandbox) -> None:
        self._sandbox = sandbox

    async def find(self, regex: str, texts: Sequence[str], spans_per_text: int) -> list[Matches]:
        """A bare pattern ignores case, and its `^` and `$` match at every line. `/pattern/flags` has only its flags."""
        if literal := REGEX_LITERAL.fullmatch(regex):
            regex, flags = literal.groups()
        else:
            flags = "imu" if _NEEDS_UNICODE.search(regex) else "im"
        try:
            return await (await self._sandbox.patterns()).find(regex, texts, flags=flags, spans_per_text=spans_per_text)
        except BadPattern as error:
            raise AgentError(str(error)) from None

    async def filter(self, condition: str, records: bytes) -> list[int]:
        """The indexes of the records, a JSON array, for which a JMESPath condition holds."""
        try:
            return await (await self._sandbox.patterns()).filter(condition, records)
        except BadPattern as error:
            raise AgentError(str(error)) from None
