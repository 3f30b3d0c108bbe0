"""Asking a tenant's model: its provider, its choice of models and its tokens for the day."""

import asyncio
import logging
import re
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Self

import aiohttp
import msgspec
from opentelemetry import metrics, trace

from storystate import exact_json
from storystate.contracts.limits import MIB
from storystate.contracts.tenants import Provider
from storystate.errors import Unavailable
from storystate.models.completion import AnswerShape, Completion, Json
from storystate.models.failures import ModelProblem, provider_failed
from storystate.models.retries import asked_wait, wait_before_retry
from storystate.models.settings import ModelSettings
from storystate.settings import PREFIX
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.tenancy.allowances import count_tokens, tokens_used_today
from storystate.storage.tenancy.tenants import Tenant

MAX_ANSWER_BYTES = 64 * MIB
MAX_QUOTED_CHARACTERS = 1000
CONNECT_SECONDS = 10
END_SECONDS = 0.05
# The statuses that blame the request, which its sender can correct. They are passed on as they are.
_REQUEST_FAULTS = (400, 404, 413, 422, 429)
_HAS_LOGIN = re.compile(r"https?://[^/?#]*@")

# For an answer that was stopped, or whose provider reports no usage.
BYTES_PER_TOKEN = 4
SECONDS_PER_DAY = 24 * 3600
_NO_MESSAGES: Json = {"record_exception": False, "set_status_on_exception": False}

logger = logging.getLogger(__name__)
_tracer = trace.get_tracer(__name__)
_tokens = metrics.get_meter(__name__).create_counter(
    "storystate.model.tokens", "{token}", "Tokens that model providers read and wrote."
)


class _Model(msgspec.Struct):
    id: str


class _ModelList(msgspec.Struct):
    data: list[_Model]


def open_session(settings: ModelSettings) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # Each open stream holds a connection, so a cap would make one reply wait for another to end.
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=settings.model_timeout),
        # Tenants share the session.
        cookie_jar=aiohttp.DummyCookieJar(),
    )


class ProviderClient:
    """HTTP to one OpenAI-compatible API. Its key and its address stay out of every error and log."""

    def __init__(self, session: aiohttp.ClientSession, provider: Provider, retries: int) -> None:
        self._session = session
        self._provider = provider
        self._retries = retries

    async def models(self) -> list[Json]:
        async with self._request("GET", "models", None, self._retries) as response:
            models: list[Json] = self._decode(await _read(response), _ModelList)["data"]
            return models

    async def complete(
        self, body: bytes, on_accepted: Callable[[], None], on_chunk: Callable[[Json], None], *, retry: bool
    ) -> bool:
        """A whole answer is handed on as one chunk. Returns whether the provider marked the answer's end."""
        async with self._request("POST", "chat/completions", body, self._retries if retry else 0) as response:
            on_accepted()
            if response.content_type != "text/event-stream":
                answer = self._decode(await _read(response), AnswerShape)
                on_chunk(answer)
                return bool(answer.get("choices"))
            async with aclosing(_events(response)) as events:
                async for data in events:
                    if data == b"[DONE]":
                        # A connection can serve the next round only if this answer is read to its end.
                        with suppress(TimeoutError, aiohttp.ClientError):
                            await asyncio.wait_for(response.content.wait_eof(), END_SECONDS)
                        return True
                    on_chunk(self._decode(data, AnswerShape))
            return False

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: bytes | None, retries: int
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with await self._accepted(method, path, body, retries) as response:
                yield response
        except TimeoutError:
            raise ModelProblem(504, "provider_timeout", "The model provider did not answer in time. Retry.") from None
        except aiohttp.ClientError as error:
            logger.warning("The connection to a model provider failed: %s", type(error).__name__)
            raise provider_failed(
                "The connection to the model provider failed. Retry, and tell the operator if it lasts."
            ) from None

    async def _accepted(self, method: str, path: str, body: bytes | None, retries: int) -> aiohttp.ClientResponse:
        base, question, query = self._provider.url.partition("?")
        url, headers = f"{base.rstrip('/')}/{path}{question}{query}", {"Content-Type": "application/json"}
        if self._provider.key:
            if _HAS_LOGIN.match(url):
                raise provider_failed(
                    "The model provider has a key, and a login in its URL. Have the operator drop one."
                )
            headers["Authorization"] = f"Bearer {self._provider.key}"
        attempt = 0
        while True:
            try:
                # A redirect would carry the prompt to an address that the operator did not choose.
                response = await self._session.request(method, url, data=body, headers=headers, allow_redirects=False)
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                # Usually a kept-alive connection that the provider had just closed.
                if attempt >= retries:
                    raise
            else:
                if response.status == 200:
                    return response
                async with response:
                    refusal = self._refusal(response, await _read(response))
                wait = wait_before_retry(response.status, response.headers, attempt)
                if wait is None or attempt >= retries:
                    raise refusal
                await asyncio.sleep(wait)
            attempt += 1

    def _decode(self, data: bytes, shape: type[msgspec.Struct]) -> Json:
        try:
            answer = msgspec.json.decode(data, type=Json)
            if answer.get("error"):
                raise provider_failed(f"The model provider failed: {self._complaint(answer)[1]}")
            msgspec.convert(answer, shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise provider_failed(
                f"The model provider's answer is not in OpenAI's format ({self._redacted(str(error))}). "
                "Ask the operator to check the provider's URL."
            ) from None
        return answer

    def _refusal(self, response: aiohttp.ClientResponse, content: bytes) -> ModelProblem:
        status = response.status
        logger.warning("A model provider answered %d", status)
        if status in (401, 403):
            # These answers tend to quote a part of the key.
            return provider_failed(f"The model provider refused the operator's key ({status}). Tell the operator.")
        code, message = None, "It gave no reason."
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            code, message = self._complaint(msgspec.json.decode(content))
        return ModelProblem(
            status if status in _REQUEST_FAULTS else 502,
            code or "provider_error",
            f"The model provider answered {status}: {message}",
            asked_wait(response.headers),
        )

    def _complaint(self, answer: Any) -> tuple[str | None, str]:
        """The code and the message of an error, whose shape differs between providers."""
        match answer:
            case {"error": {"message": str(message)} as error}:
                code = error.get("code")
                return self._redacted(code) if isinstance(code, str) else None, self._redacted(message)
            case {"error": str(message)} if len(answer) == 1:
                return None, self._redacted(message)
        return None, self._redacted(msgspec.json.format(msgspec.json.encode(answer).decode(), indent=0))

    def _redacted(self, text: str) -> str:
        if key := self._provider.key:
            # Also a word that has only the key's beginning or end, as a masked key does.
            text = text.replace(key, "[key]")[: 2 * MAX_QUOTED_CHARACTERS]
            if len(key) >= 16:
                text = re.sub(rf"[\w*-]*(?:{re.escape(key[:8])}|{re.escape(key[-8:])})[\w*-]*", "[key]", text)
        return text[:MAX_QUOTED_CHARACTERS]


async def _pieces(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    async for piece in response.content.iter_any():
        if response.content.total_bytes > MAX_ANSWER_BYTES:
            raise provider_failed(f"The model's answer is longer than {MAX_ANSWER_BYTES:,} bytes. Set `max_tokens`.")
        yield piece


async def _read(response: aiohttp.ClientResponse) -> bytes:
    return b"".join([piece async for piece in _pieces(response)])


async def _events(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
    """The data of each server-sent event."""
    data: list[bytes] = []
    rest = b""
    async for piece in _pieces(response):
        *lines, rest = (rest + piece).split(b"\n")
        for line in map(bytes.strip, lines):
            if line.startswith(b"data:"):
                data.append(line[5:].lstrip())
            elif not line:
                if any(data):
                    yield b"\n".join(data)
                data = []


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
        if await tokens_used_today(self._database, self._namespace) >= limit:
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
            await count_tokens(self._database, self._namespace, max(0, usage["total_tokens"]))
        except Unavailable:
            logger.warning("%d model tokens went uncounted, because Redis was away", usage["total_tokens"])
