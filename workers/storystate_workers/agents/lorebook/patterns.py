"""Running a book's patterns in the sandbox, so that one which never ends takes little time and no other key along."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import msgspec

from storystate_workers.engine.agent import Context
from storystate_workers.sandboxes.patterns.client import BadPattern
from storystate_workers.sandboxes.patterns.messages import Trial

# For one request.
MOST_CALLS = 48
MOST_STOPS = 12
# A pattern that was stopped is not tried again in the conversation for so many messages.
REST_MESSAGES = 50

_TOO_SLOW = "took too long, and counts as not matching"
_NOT_TRIED = "was not tried, because the book's patterns had used up their time"


class BookPatterns:
    def __init__(self, context: Context[Any]) -> None:
        self._context = context
        self._calls = self._stops = 0
        # The message count at which each was stopped.
        self._resting: dict[str, int] | None = None

    async def match(self, trials: Sequence[Trial], lines: Sequence[str]) -> list[bool | str]:
        resting = await self._read_resting()
        awake = [trial for trial in trials if not resting or _digest(trial) not in resting]
        outcomes = dict(zip(awake, await self._try(awake, lines), strict=True))
        return [outcomes.get(trial, _TOO_SLOW) for trial in trials]

    async def _try(self, trials: Sequence[Trial], lines: Sequence[str]) -> list[bool | str]:
        if not trials or self._calls >= MOST_CALLS or self._stops >= MOST_STOPS:
            return [_NOT_TRIED] * len(trials)
        self._calls += 1
        try:
            outcomes = await (await self._context.sandbox.patterns()).test(trials, lines)
        except BadPattern:
            self._stops += 1
        else:
            return [f"is not valid: {each}" if isinstance(each, str) else each for each in outcomes]
        if half := len(trials) // 2:
            return await self._try(trials[:half], lines) + await self._try(trials[half:], lines)
        await self._put_to_rest(trials[0])
        return [_TOO_SLOW]

    async def _read_resting(self) -> dict[str, int]:
        if self._resting is None:
            self._resting = {}
            if written := await self._context.cache.get("resting"):
                now = await self._context.messages.count()
                stopped = msgspec.json.decode(written, type=dict[str, int])
                self._resting = {name: then for name, then in stopped.items() if abs(now - then) < REST_MESSAGES}
        return self._resting

    async def _put_to_rest(self, trial: Trial) -> None:
        resting = await self._read_resting()
        resting[_digest(trial)] = await self._context.messages.count()
        await self._context.cache.put("resting", msgspec.json.encode(resting), keep=1)


def _digest(trial: Trial) -> str:
    return blake2b(f"{trial.flags}/{trial.pattern}".encode(), digest_size=8).hexdigest()
