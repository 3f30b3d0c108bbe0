"""Asking a tenant's moderation service. It is reached as a model provider is, so its key and address are as safe."""

import asyncio
import logging
import re

from storystate.contracts.tenants import Moderation, Provider
from storystate.models.client import Models
from storystate.models.failures import ModelProblem
from storystate.models.provider import ProviderClient

# For one request, with its retry.
SECONDS = 10
# A service may read only the beginning of a long text, so that goes in parts, which overlap.
PART_CHARACTERS, OVERLAP_CHARACTERS = 8000, 400
PARTS_AT_ONCE = 32
_ROUTE = re.compile(r"^([^?]*)/moderations/?(?=\?|$)")

logger = logging.getLogger(__name__)


class Moderator:
    """For one request. It does not ask twice about the same text."""

    def __init__(self, models: Models, moderation: Moderation) -> None:
        provider = Provider(_ROUTE.sub(r"\1", moderation.url), moderation.key, moderation.model)
        self._client = ProviderClient(models.session, provider, retries=1)
        self._on_error = moderation.on_error
        self._passed = set[str]()

    async def refuse_flagged(self, what: str, *texts: str) -> None:
        if await self.flags(*texts):
            raise ModelProblem(400, "content_filter", f"Moderation has flagged the {what} (content_filter). Reword it.")

    async def flags(self, *texts: str) -> bool:
        parts = [part for text in dict.fromkeys(texts) for part in _parts(text) if part not in self._passed]
        for start in range(0, len(parts), PARTS_AT_ONCE):
            if await self._ask(parts[start : start + PARTS_AT_ONCE]):
                return True
        return False

    async def _ask(self, parts: list[str]) -> bool:
        try:
            async with asyncio.timeout(SECONDS):
                is_flagged = await self._client.flags(parts)
        except (ModelProblem, TimeoutError) as error:
            # Its own words may quote the text, and are not for end users either.
            logger.warning("A moderation service gave no verdict: %s", type(error).__name__)
            if self._on_error == "allow":
                return False
            raise ModelProblem(
                503,
                "moderation_unavailable",
                "The text could not be checked by the moderation service. Retry, and tell the operator if it lasts.",
            ) from None
        if not is_flagged:
            self._passed.update(parts)
        return is_flagged


def _parts(text: str) -> list[str]:
    starts = range(0, max(1, len(text) - OVERLAP_CHARACTERS), PART_CHARACTERS - OVERLAP_CHARACTERS)
    return [part for start in starts if (part := text[start : start + PART_CHARACTERS]).strip()]
