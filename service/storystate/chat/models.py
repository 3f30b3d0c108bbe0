"""The models as one tenant may use them: its provider, its choice of models and its tokens for the day."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Self

import aiohttp
from opentelemetry import metrics, trace

from storystate import exact_json
from storystate.chat.completion import Completion, Json
from storystate.chat.failures import ModelProblem, provider_failed
from storystate.chat.provider import ProviderClient, open_session
from storystate.chat.settings import ModelSettings
from storystate.errors import Unavailable
from storystate.settings import PREFIX
from storystate.storage import token_usage
from storystate.storage.database import Database
from storystate.storage.keys import Namespace
from storystate.storage.tenants import Tenant

# For an answer that was stopped, or whose provider reports no usage.
BYTES_PER_TOKEN = 4
SECONDS_PER_DAY = 24 * 3600
_NO_MESSAGES: Json = {"record_exception": False, "set_status_on_exception": False}

logger = logging.getLogger(__name__)
_tracer = trace.get_tracer(__name__)
_tokens = metrics.get_meter(__name__).create_counter(
    "storystate.model.tokens", "{token}", "Tokens that model providers read and wrote."
)


class Models:
    """One for each process."""

    def __init__(self, database: Database, settings: ModelSettings, session: aiohttp.ClientSession) -> None:
        self.database = database
        self.settings = settings
        self.session = session

    @classmethod
    @asynccontextmanager
    async def open(cls, database: Database) -> AsyncIterator[Self]:
        settings = ModelSettings.load()
        async with open_session(settings) as session:
            yield cls(database, settings, session)


class TenantModels:
    def __init__(self, models: Models, tenant: Tenant) -> None:
        # A tenant's provider replaces the shared one whole, so the shared key never goes to another address.
        provider = tenant.provider or models.settings.provider
        if provider is None:
            raise ModelProblem(
                503,
                "provider_not_configured",
                f"No model provider is configured. Have the operator set {PREFIX}MODEL_URL or the tenant's `provider`.",
            )
        self._client = ProviderClient(models.session, provider, models.settings.model_retries)
        self._database = models.database
        self._tenant = tenant
        self._namespace = Namespace(tenant.namespace)
        self._default = provider.model
        if tenant.models and self._default not in tenant.models:
            self._default = tenant.models[0]

    async def available(self) -> list[Json]:
        allowed = self._tenant.models
        if allowed is None:
            return await self._client.models()
        return [{"id": name, "object": "model", "created": 0, "owned_by": "provider"} for name in allowed]

    def choose(self, model: str | None) -> str:
        model, allowed = model or self._default, self._tenant.models
        if model is None:
            setting = "the tenant's `provider.model`" if self._tenant.provider else f"{PREFIX}MODEL"
            raise ModelProblem(
                400, "model_missing", f"No model is named. Name one, or have the operator set {setting}."
            )
        if allowed is not None and model not in allowed:
            raise ModelProblem(
                403,
                "model_not_allowed",
                f"The operator does not allow the model {model[:200]!r}. Allowed: {', '.join(allowed) or 'none'}.",
            )
        return model

    async def check_quota(self) -> None:
        limit = self._tenant.limits.model_tokens_per_day
        if await token_usage.used_today(self._database, self._namespace) >= limit:
            raise ModelProblem(
                429,
                "insufficient_quota",
                f"The tenant has used its {limit:,} model tokens for today (limit model_tokens_per_day). "
                "Wait for midnight UTC, or ask the operator for more.",
                SECONDS_PER_DAY - datetime.now(UTC).timestamp() % SECONDS_PER_DAY,
            )

    async def complete(
        self, request: Json, on_chunk: Callable[[Json], None] | None = None, *, retry: bool = True
    ) -> Completion:
        """One request in OpenAI's format, after `check_quota`. It is counted even if it fails or is cancelled."""
        model = self.choose(request.get("model"))
        # Some providers take a list of fallbacks as `models`, and some ignore the case of a field's name.
        others = [name for name in request if name != "model" and name.casefold() in ("model", "models")]
        if others and self._tenant.models is not None:
            raise ModelProblem(
                403, "model_not_allowed", f"The tenant's models are restricted. Leave out `{others[0]}`."
            )
        body = exact_json.encode(request | {"model": model})
        completion, accepted = Completion(), asyncio.Event()

        def take(chunk: Json) -> None:
            completion.add(chunk)
            if on_chunk is not None:
                on_chunk(chunk)

        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
        # A provider's error message may quote the story, so the span gets only its code.
        with _tracer.start_span("model", kind=trace.SpanKind.CLIENT, attributes=attributes, **_NO_MESSAGES) as span:
            try:
                ended = await self._client.complete(body, accepted.set, take, retry=retry)
            except ModelProblem as problem:
                span.set_status(trace.StatusCode.ERROR, problem.code)
                raise
            finally:
                if accepted.is_set():
                    await self._count(completion, len(body))
            if not (ended or completion.finish_reason):
                raise provider_failed("The model provider stopped before the end of its answer. Retry.")
        completion.name_calls(f"call_{secrets.token_hex(6)}")
        return completion

    async def _count(self, completion: Completion, request_bytes: int) -> None:
        usage = completion.usage
        sizes = {"prompt": request_bytes, "completion": len(exact_json.encode(completion.message))}
        for kind, size in sizes.items():
            if usage.get(f"{kind}_tokens") is None:
                usage[f"{kind}_tokens"] = size // BYTES_PER_TOKEN
            _tokens.add(max(0, usage[f"{kind}_tokens"]), {"kind": kind})
        usage["total_tokens"] = usage.get("total_tokens") or usage["prompt_tokens"] + usage["completion_tokens"]
        try:
            await token_usage.count(self._database, self._namespace, max(0, usage["total_tokens"]))
        except Unavailable:
            logger.warning("%d model tokens went uncounted, because Redis was away", usage["total_tokens"])
