"""Counting what models are asked, and refusing to ask past a limit."""

import logging
from datetime import UTC, datetime

from opentelemetry import metrics

from storystate import exact_json
from storystate.contracts.jobs import Caller
from storystate.contracts.usage import Payer
from storystate.errors import Unavailable
from storystate.models.completion import Completion, Json, add_usage
from storystate.models.failures import ModelProblem
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.tenancy.allowances import count_tokens, tokens_used_today

# For an answer that was stopped, or whose provider reports no usage.
BYTES_PER_TOKEN = 4
SECONDS_PER_DAY = 24 * 3600

logger = logging.getLogger(__name__)
_tokens = metrics.get_meter(__name__).create_counter(
    "storystate.model.tokens", "{token}", "Tokens that model providers read and wrote."
)


class Meter:
    def __init__(self, database: Database, caller: Caller, payer: Payer, spent: Json | None = None) -> None:
        """Each request's `usage` is also added to `spent`."""
        self._database = database
        self._caller = caller
        self._namespace = Namespace(caller.namespace)
        self._payer = payer
        self._spent = {} if spent is None else spent

    async def check(self) -> None:
        await check_tenant(self._database, self._caller)

    async def count(self, model: str, completion: Completion, request_bytes: int) -> None:
        usage = completion.usage
        sizes = {"prompt": request_bytes, "completion": len(exact_json.encode(completion.message))}
        for kind, size in sizes.items():
            if usage.get(f"{kind}_tokens") is None:
                usage[f"{kind}_tokens"] = size // BYTES_PER_TOKEN
                completion.is_usage_estimated = True
            _tokens.add(max(0, usage[f"{kind}_tokens"]), {"kind": kind})
        usage["total_tokens"] = usage.get("total_tokens") or usage["prompt_tokens"] + usage["completion_tokens"]
        add_usage(self._spent, usage)
        try:
            await count_tokens(self._database, self._namespace, max(0, usage["total_tokens"]))
        except Unavailable:
            logger.warning("%d model tokens went uncounted, because Redis was away", usage["total_tokens"])


async def check_tenant(database: Database, caller: Caller) -> None:
    limit = caller.limits.model_tokens_per_day
    if await tokens_used_today(database, Namespace(caller.namespace)) >= limit:
        raise ModelProblem(
            429,
            "insufficient_quota",
            f"The tenant has used its {limit:,} model tokens for today (limit model_tokens_per_day). "
            "Wait for midnight UTC, or ask the operator for more.",
            SECONDS_PER_DAY - datetime.now(UTC).timestamp() % SECONDS_PER_DAY,
        )
