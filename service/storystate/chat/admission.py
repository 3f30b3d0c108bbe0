"""Letting a reply begin within its user's limits, and counting it when it ends."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from storystate.contracts.jobs import Caller
from storystate.contracts.limits import LimitedUser, user_limit_named
from storystate.contracts.usage import Payer
from storystate.errors import Unavailable
from storystate.models.completion import Json
from storystate.models.failures import ModelProblem
from storystate.models.metering import BYTES_PER_TOKEN, USUAL_ANSWER_TOKENS, Meter, check_tenant, user_out_of_tokens
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.tenancy import allowances
from storystate.storage.tenancy.tallies import Counts
from storystate.waiting import all_ended

# How long a reply waits for others to give back the tokens that they hold and do not use.
WAIT_SECONDS, PAUSE_SECONDS = 5, 0.1
# A request up to this size is let in on the user's last token. A larger one must fit in what is left.
SHORT_REQUEST_TOKENS = 32_000


class _ReplyMeter(Meter):
    """Holds a charge back until it matters, so that a reply's last request and the reply itself are one write."""

    _owed: tuple[str, Counts, int] | None = None

    async def check(self) -> None:
        await self.settle()
        await super().check()

    async def count_reply(self, model: str) -> None:
        _, counts, tokens = self._owed or (model, Counts(), 0)
        self._owed = model, counts._replace(replies=1), tokens
        await self.settle()

    async def settle(self) -> None:
        owed, self._owed = self._owed, None
        if owed:
            await super()._charge(*owed)

    async def _charge(self, model: str, counts: Counts, tokens: int) -> None:
        earlier, self._owed = self._owed, (model, counts, tokens)
        if earlier:
            await super()._charge(*earlier)


@dataclass
class Admission:
    database: Database
    caller: Caller
    limited: LimitedUser | None
    attempt: str
    _tokens_left: int | None = None
    _meter: _ReplyMeter | None = None

    async def begin(self, request_bytes: int, answer_tokens: int | None, seconds: float) -> None:
        """Call `end` whether or not this refuses."""
        limited, tenant = self.limited, check_tenant(self.database, self.caller)
        if limited is None or not (limited.limits.replies_per_minute or limited.limits.model_tokens_per_day):
            await tenant
            return
        user = self._admit(limited, request_bytes, answer_tokens, seconds)
        # Both end before either's refusal is raised, so that nothing is held after `end`.
        await all_ended(tenant, user)

    async def _admit(self, limited: LimitedUser, request_bytes: int, answer_tokens: int | None, seconds: float) -> None:
        """Tokens are held for the reply, so that those which begin together cannot each spend what is left."""
        give_up = time.monotonic() + WAIT_SECONDS
        namespace, per_day = Namespace(self.caller.namespace), limited.limits.model_tokens_per_day
        read = request_bytes // BYTES_PER_TOKEN
        wanted = min(read + (answer_tokens or USUAL_ANSWER_TOKENS), per_day or 0)
        while True:
            verdict, number = await allowances.admit_reply(
                self.database, namespace, limited, self.attempt, wanted, seconds
            )
            if verdict != "held" or time.monotonic() > give_up:
                break
            await asyncio.sleep(PAUSE_SECONDS)
        if verdict == "replies":
            detail = f"The user has had {limited.limits.replies_per_minute:,} replies within a minute"
            raise _too_soon(detail, "replies_per_minute", number / 1000)
        if per_day is None:
            return
        if verdict == "tokens":
            raise user_out_of_tokens(per_day)
        if verdict == "held":
            raise _too_soon("Replies under way may use all of the user's tokens for today", "model_tokens_per_day", 1)
        if read > max(number, SHORT_REQUEST_TOKENS):
            name = user_limit_named("model_tokens_per_day")
            raise ModelProblem(429, "insufficient_quota", f"The request has more tokens than are left ({name}).")
        self._tokens_left = number

    def meter(self, payer: Payer, spent: Json) -> Meter:
        self._meter = _ReplyMeter(self.database, self.caller, payer, spent)
        self._meter.tokens_left = self._tokens_left
        return self._meter

    async def settle(self) -> None:
        """Charge what the model has used so far."""
        if self._meter:
            await self._meter.settle()

    async def end(self, model: str, *, has_replied: bool) -> None:
        await (self._meter.count_reply(model) if has_replied and self._meter else self.settle())
        await self._release()

    async def _release(self) -> None:
        if self.limited and self.limited.limits.model_tokens_per_day:
            # If this fails, the hold lapses.
            with suppress(Unavailable):
                namespace = Namespace(self.caller.namespace)
                await allowances.release_tokens(self.database, namespace, self.limited.user, self.attempt)


def _too_soon(cause: str, name: str, seconds: float) -> ModelProblem:
    return ModelProblem(429, "rate_limit_exceeded", f"{cause} ({user_limit_named(name)}). Retry shortly.", seconds)
