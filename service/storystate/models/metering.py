"""Counting what models are asked, and refusing to ask past a limit."""

import asyncio
import logging
from datetime import UTC, datetime

import msgspec
from opentelemetry import metrics

from storystate import exact_json
from storystate.contracts.jobs import Caller
from storystate.contracts.limits import user_limit_named
from storystate.contracts.usage import Payer
from storystate.errors import Unavailable
from storystate.models.completion import Completion, Json, add_usage
from storystate.models.failures import ModelProblem
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.tenancy import usage, user_limits
from storystate.storage.tenancy.allowances import tokens_used_today
from storystate.storage.tenancy.tallies import Counts

# For an answer that was stopped, or whose provider reports no usage.
BYTES_PER_TOKEN = 4
SECONDS_PER_DAY = 24 * 3600
# What an answer of no given length is taken to need. Some providers refuse a `max_tokens` above it.
USUAL_ANSWER_TOKENS = 4096
# A provider's wrong count must not overflow a sum.
CREDIBLE_TOKENS = 10**9
LENGTH_FIELDS = ("max_completion_tokens", "max_tokens")

# A number that no float can hold is not an error here.
_decode = msgspec.json.Decoder(float_hook=str).decode

logger = logging.getLogger(__name__)
_tokens = metrics.get_meter(__name__).create_counter(
    "storystate.model.tokens", "{token}", "Tokens that model providers read and wrote."
)


class Meter:
    def __init__(self, database: Database, caller: Caller, payer: Payer, spent: Json | None = None) -> None:
        """Each request's `usage` is also added to `spent`."""
        # Of the user's tokens for the day, if they have a limit.
        self.tokens_left: int | None = None
        self._database = database
        self._caller = caller
        self._payer = payer
        self._spent = {} if spent is None else spent

    async def check(self) -> None:
        await asyncio.gather(check_tenant(self._database, self._caller), self._check_user())

    def bounded(self, request: Json) -> Json:
        """The request, with an answer that is no longer than the user has tokens left."""
        if (left := self.tokens_left) is None:
            return request
        asked = {name: length for name in LENGTH_FIELDS if (length := _plain(request.get(name))) is not None}
        if not asked:
            return request | {"max_tokens": left} if left < USUAL_ANSWER_TOKENS else request
        return request | {name: left for name, each in asked.items() if not (type(each) is int and 0 < each <= left)}

    async def count(self, model: str, completion: Completion, request_bytes: int) -> None:
        """Fills in the completion's `usage` where the provider has not."""
        used, estimated = completion.usage, 0
        sizes = {"prompt": request_bytes, "completion": len(exact_json.encode(completion.message))}
        for kind, size in sizes.items():
            if used.get(f"{kind}_tokens") is None:
                used[f"{kind}_tokens"] = size // BYTES_PER_TOKEN
                estimated += size // BYTES_PER_TOKEN
                completion.is_usage_estimated = True
            _tokens.add(max(0, used[f"{kind}_tokens"]), {"kind": kind})
        used["total_tokens"] = used.get("total_tokens") or used["prompt_tokens"] + used["completion_tokens"]
        add_usage(self._spent, used)
        read, written, total = (min(max(0, used[f"{kind}_tokens"]), CREDIBLE_TOKENS) for kind in (*sizes, "total"))
        await self._charge(model, Counts(0, read, written, estimated), total)

    async def count_reply(self, model: str) -> None:
        await self._charge(model, Counts(replies=1), 0)

    async def _charge(self, model: str, counts: Counts, tokens: int) -> None:
        try:
            await usage.charge(self._database, self._caller, self._payer, model, counts, tokens)
        except Unavailable:
            logger.warning("%d model tokens and %d replies went uncounted, because Redis was away", tokens, counts[0])

    async def _check_user(self) -> None:
        if (user := self._payer.user) is None:
            return
        database, namespace = self._database, Namespace(self._caller.namespace)
        own, used = await asyncio.gather(
            user_limits.of_user(database, namespace, user), usage.tokens_of_user_today(database, namespace, user)
        )
        if limit := own.over(self._caller.user_limits).model_tokens_per_day:
            if used >= limit:
                raise user_out_of_tokens(limit)
            self.tokens_left = limit - used


async def check_tenant(database: Database, caller: Caller) -> None:
    limit = caller.limits.model_tokens_per_day
    if await tokens_used_today(database, Namespace(caller.namespace), limit) >= limit:
        raise _until_midnight(
            f"The tenant has used its {limit:,} model tokens for today (limit model_tokens_per_day). "
            "Wait for midnight UTC, or ask the operator for more."
        )


def user_out_of_tokens(limit: int) -> ModelProblem:
    name = user_limit_named("model_tokens_per_day")
    return _until_midnight(f"The user has used their {limit:,} model tokens for today ({name}). Wait for midnight UTC.")


def _until_midnight(detail: str) -> ModelProblem:
    seconds = SECONDS_PER_DAY - datetime.now(UTC).timestamp() % SECONDS_PER_DAY
    return ModelProblem(429, "insufficient_quota", detail, seconds)


def _plain(field: object) -> object:
    return _decode(field) if isinstance(field, msgspec.Raw) else field
