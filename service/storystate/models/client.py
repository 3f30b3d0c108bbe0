"""Asking a tenant's model: its provider, its choice of models, and what each refuses."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Set
from contextlib import asynccontextmanager, suppress
from typing import Self

import aiohttp
from opentelemetry import trace

from storystate import exact_json
from storystate.contracts.prompts import USUAL_BYTES_PER_TOKEN, Window
from storystate.errors import Unavailable
from storystate.models import windows
from storystate.models.completion import Completion, Json
from storystate.models.dialects import FAILED_ENDINGS
from storystate.models.failures import ModelProblem, Refusal, provider_failed
from storystate.models.metering import Meter
from storystate.models.provider import ProviderClient, open_session
from storystate.models.settings import ModelSettings
from storystate.models.text_calls import TextCalls
from storystate.models.traits import ANSWER_FEATURES, Traits, adapted
from storystate.settings import PREFIX
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.tenancy import model_traits
from storystate.storage.tenancy.tenants import Tenant

# How long a reply waits for the provider's list of models, and when one that did not come is asked for again.
LISTING_SECONDS, LISTING_RETRY_SECONDS = 3, 60
_NO_MESSAGES: Json = {"record_exception": False, "set_status_on_exception": False}

_tracer = trace.get_tracer(__name__)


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
    """What is known of a tenant's models, for one reply or one other piece of work."""

    def __init__(self, models: Models, tenant: Tenant) -> None:
        # A tenant's provider replaces the shared one whole, so the shared key never goes to another address.
        provider = tenant.provider or models.settings.provider
        if provider is None:
            raise ModelProblem(
                503,
                "provider_not_configured",
                f"No model provider is configured. Have the operator set {PREFIX}MODEL_URL or the tenant's `provider`.",
            )
        self.provider = provider
        self._traits: dict[str, Traits] = {}
        self._lessons = Traits()
        self._one_system_message = provider.one_system_message
        if provider.one_system_message is None:
            self._one_system_message = models.settings.chat_one_system_message
        self._client = ProviderClient(models.session, provider, models.settings.model_retries)
        self._models = models
        self._database = models.database
        self._tenant = tenant
        self._namespace = Namespace(tenant.namespace)
        self._default = provider.model
        if tenant.models and self._default not in tenant.models:
            self._default = tenant.models[0]

    def charging(self, meter: Meter) -> "ChargedModels":
        charged = ChargedModels(self._models, self._tenant, meter)
        charged._traits, charged._lessons = self._traits, self._lessons
        return charged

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

    async def traits(self, model: str) -> Traits:
        if model not in self._traits:
            traits = self._traits[model] = Traits.of(await model_traits.read(self._database, self._key_of(model)))
            traits.window = self.provider.context_tokens or traits.window
        return self._traits[model]

    async def listed_traits(self, model: str) -> Traits:
        """With what the provider's list of models says, which is read now and then."""
        traits = await self.traits(model)
        if traits.listed_until < time.time() and self.provider.url:
            entry, lasts = Json(), model_traits.KEEP_SECONDS
            try:
                entry = await asyncio.wait_for(self._client.listing_of(model), LISTING_SECONDS)
            except (ModelProblem, TimeoutError):
                lasts = LISTING_RETRY_SECONDS
            traits.add(listed := Traits.listed_in(entry, time.time() + lasts))
            traits.window = self.provider.context_tokens or traits.window
            await self._remember(model, listed)
        return traits

    async def window(self, model: str, answer_tokens: int | None) -> Window:
        """As far as the provider's options, its list of models, or its refusals tell."""
        traits = await (self.traits if self.provider.context_tokens else self.listed_traits)(model)
        return Window(traits.window, answer_tokens, traits.bytes_per_token or USUAL_BYTES_PER_TOKEN)

    def narrow(self, window: Window, refusal: Refusal, size: int, least: int) -> Window:
        """The window to try next, when a prompt of `size` bytes was too long. Others learn it once it has worked."""
        narrower = windows.narrowed(window, refusal.window, size, least)
        # If the answer was to be longer than the prompt, a guess says little about the window.
        if refusal.window or (window.answer_tokens or 0) < window.tokens_in(size):
            learnt = refusal.window or narrower.tokens
            self._lessons.add(Traits(window=learnt, most=learnt))
        return narrower

    async def calibrate(self, model: str, window: Window, size: int, completion: Completion) -> None:
        """Corrects the estimate of tokens by what the provider counted in a prompt of `size` bytes."""
        traits, counted = await self.traits(model), None if completion.is_usage_estimated else completion.usage
        known = traits.bytes_per_token or USUAL_BYTES_PER_TOKEN
        if counted and (ratio := windows.corrected(window, known, size, counted["prompt_tokens"])):
            traits.add(lesson := Traits(bytes_per_token=ratio))
            await self._remember(model, lesson)

    def as_sent(self, request: Json, traits: Traits, *more: str, is_own: bool = False) -> Json:
        """The request without what its model refuses, and without `more`."""
        refused = {*traits.refuses, *more, *(["later_system_message"] if self._one_system_message else [])}
        return adapted(request, refused if is_own else refused - ANSWER_FEATURES)

    def _key_of(self, model: str) -> str:
        """Each tenant learns for itself, so that one's tools or prompts cannot spoil a model for another."""
        return self._namespace.model_traits(self.provider.url, model)

    async def _remember(self, model: str, traits: Traits) -> None:
        if facts := traits.stored():
            with suppress(Unavailable):
                await model_traits.add(self._database, self._tenant, self._key_of(model), facts)


class ChargedModels(TenantModels):
    """The only way to ask a model. `TenantModels.charging` makes one."""

    def __init__(self, models: Models, tenant: Tenant, meter: Meter) -> None:
        super().__init__(models, tenant)
        self._meter = meter

    async def check_quota(self) -> None:
        await self._meter.check()

    async def complete(
        self,
        request: Json,
        on_chunk: Callable[[Json], None] | None = None,
        *,
        retry: bool = True,
        text_calls: Set[str] = frozenset(),
        is_own: bool = False,
    ) -> Completion:
        """One request in OpenAI's format, after `check_quota`. It is counted even if it fails or is cancelled.

        If the model refuses something that the request can do without, it is asked again. One that `is_own`, and not a
        client's, can do without more. `text_calls` names the tools that the model may call in its text.
        """
        model = self.choose(request.get("model"))
        # Some providers take a list of fallbacks as `models`, and some ignore the case of a field's name.
        others = [name for name in request if name != "model" and name.casefold() in ("model", "models")]
        if others and self._tenant.models is not None:
            raise ModelProblem(
                403, "model_not_allowed", f"The tenant's models are restricted. Leave out `{others[0]}`."
            )
        traits, request = await self.traits(model), request | {"model": model}
        request = request if is_own else self._meter.bounded(request)

        def body_without(*more: str) -> bytes:
            return exact_json.encode(self.as_sent(request, traits, *more, is_own=is_own))

        while True:
            body, completion = body_without(), Completion()
            try:
                await self._ask(model, body, completion, on_chunk, TextCalls(text_calls) if text_calls else None, retry)
                break
            except Refusal as refusal:
                if any(value for name, value in completion.message.items() if name != "role"):
                    raise
                lesson = Traits({"tools"} & {*refusal.causes} if "tools" in request else set(), refusal.window)
                causes = () if lesson.refuses or "too_long" in refusal.causes else refusal.causes
                remedy = next((cause for cause in causes if body_without(cause) != body), None)
                lesson.refuses |= {remedy} if remedy else set()
                traits.add(lesson)
                self._lessons.add(lesson)
                if remedy is None:
                    raise
        # An error can quote a user's words, so it teaches others only once acting on it has helped.
        if "tools" in request:
            self._lessons.refuses.discard("tools")
        # The fault may be in what a client put there, and without the option nobody's stream would report its usage.
        if request.get("stream_options") != {"include_usage": True}:
            self._lessons.refuses.discard("stream_options")
        lessons, self._lessons = self._lessons, Traits()
        await self._remember(model, lessons)
        return completion

    async def _ask(
        self,
        model: str,
        body: bytes,
        completion: Completion,
        on_chunk: Callable[[Json], None] | None,
        written: TextCalls | None,
        retry: bool,
    ) -> None:
        accepted = asyncio.Event()

        def take(chunk: Json) -> None:
            completion.add(chunk)
            if on_chunk is not None:
                on_chunk(chunk)

        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
        # A provider's error message may quote the story, so the span gets only its code.
        with _tracer.start_span("model", kind=trace.SpanKind.CLIENT, attributes=attributes, **_NO_MESSAGES) as span:
            try:
                receive = (lambda chunk: take(written.filtered(chunk))) if written else take
                _check_ending(await self._client.complete(body, accepted.set, receive, retry=retry), completion)
                if written and (rest := written.feed("", is_last=True)):
                    take(completion.envelope | {"choices": [{"index": 0, "delta": {"content": rest}}]})
            except ModelProblem as problem:
                span.set_status(trace.StatusCode.ERROR, problem.code)
                if isinstance(problem, Refusal) and not completion.envelope:
                    accepted.clear()
                raise
            except asyncio.CancelledError:
                # The provider has the prompt, and bills for it though nobody waits.
                accepted.set()
                raise
            finally:
                if accepted.is_set():
                    await self._meter.count(model, completion, len(body))
        if written:
            completion.add_written(written.calls)
        completion.name_calls(f"call_{secrets.token_hex(6)}")


def _check_ending(is_marked: bool, completion: Completion) -> None:
    if (ending := completion.finish_reason or "").lower() in FAILED_ENDINGS:
        raise provider_failed(f"The model provider ended its answer with `{ending}`. Retry.")
    if not (is_marked or ending):
        raise provider_failed("The model provider stopped before the end of its answer. Retry.")
