"""What goes wrong with a model provider, in words that are safe to show to a tenant."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from storystate.errors import Problem
from storystate.models.dialects import SIGNS, WINDOW_IN_REFUSAL, Cause

MAX_QUOTED_CHARACTERS = 1000
SEARCHED_CHARACTERS = 20_000
# The statuses that blame the request, which its sender can correct. They are passed on as they are.
_REQUEST_FAULTS = (400, 404, 413, 422, 429)
_IN_OWN_WORDS = {
    "insufficient_quota": "The site cannot pay for more replies. Tell its operator.",
    "content_filter": "The model provider's moderation refused the request.",
    "context_length_exceeded": "The prompt is too long for the model. Shorten the message, or lower `max_tokens`.",
    "provider_error": "The model provider gave no reply. Check the sampling fields and retry, or tell the site.",
}


class ModelProblem(Problem):
    """`code` is for OpenAI's clients, which tell errors apart by it."""

    def __init__(self, status: int, code: str, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.status, self.code, self.retry_after = status, code, retry_after
        self.outcome = "not_applied" if status >= 500 else None


class Refusal(ModelProblem):
    """An error that the provider answered with. `causes` are those that its words suggest, which may be several."""

    def __init__(self, status: int, answer: Any, key: str | None) -> None:
        text = msgspec.json.encode(answer).decode()[:SEARCHED_CHARACTERS]
        self.provider_status = status
        self.causes: Sequence[Cause] = [cause for cause, sign in SIGNS.items() if sign.search(text)]
        self.window = None
        code, message = (redacted(each, key) for each in _complaint(answer))
        passed_on = status if status in _REQUEST_FAULTS else 502
        if status == 402 or "no_credit" in self.causes:
            detail = f"The model provider's account has run out of credit. Tell the operator. It answered: {message}"
            super().__init__(429 if status == 429 else 402, "insufficient_quota", detail)
        elif status == 403 and "moderation" in self.causes:
            super().__init__(403, "content_filter", f"The model provider's moderation refused the request: {message}")
        elif status in (401, 403):
            # These answers tend to quote a part of the key.
            detail = f"The model provider refused the operator's key ({status}). Tell the operator."
            super().__init__(502, "provider_error", detail)
        elif "too_long" in self.causes and status != 429:
            found = WINDOW_IN_REFUSAL.search(text)
            self.window = int(found[found.lastindex or 0][:9]) if found else None
            detail = f"The prompt is too long for the model. The model provider answered {status}: {message}"
            super().__init__(413 if status == 413 else 400, "context_length_exceeded", detail)
        else:
            super().__init__(passed_on, code or "provider_error", f"The model provider answered {status}: {message}")

    @classmethod
    def inside(cls, answer: Any, key: str | None) -> "Refusal | None":
        """The error that an answer with the status 200 holds, or a chunk of one."""
        match answer:
            case {"error": error} | {"choices": [{"error": error}, *_]} | [{"error": error}, *_] if error:
                given = [error.get(name) for name in ("code", "status")] if isinstance(error, dict) else []
                statuses = (int(each) for each in map(str, given) if re.fullmatch("[45][0-9][0-9]", each))
                is_limited = re.search("rate.?limit", str(error), re.IGNORECASE)
                return cls(next(statuses, 429 if is_limited else 502), {"error": error}, key)
        return None

    @property
    def is_lasting(self) -> bool:
        """Whether there is no use in sending the same request again."""
        is_about_the_request = any(cause in ("too_long", "tools", "later_system_message") for cause in self.causes)
        return self.code == "insufficient_quota" or (is_about_the_request and self.provider_status != 429)


def provider_failed(detail: str) -> ModelProblem:
    return ModelProblem(502, "provider_error", detail)


def unquoted(problem: ModelProblem) -> ModelProblem:
    """For an end user. A provider's words may quote the prompt, or tell of the operator's account."""
    if not isinstance(problem, Refusal) and problem.code != "provider_error":
        return problem
    code = problem.code if problem.code in _IN_OWN_WORDS else "provider_error"
    return ModelProblem(problem.status, code, _IN_OWN_WORDS[code], problem.retry_after)


def redacted(text: str, key: str | None) -> str:
    if key:
        # Also a word that has only the key's beginning or end, as a masked key does.
        text = text.replace(key, "[key]")[: 2 * MAX_QUOTED_CHARACTERS]
        if len(key) >= 16:
            text = re.sub(rf"[\w*-]*(?:{re.escape(key[:8])}|{re.escape(key[-8:])})[\w*-]*", "[key]", text)
    return text[:MAX_QUOTED_CHARACTERS]


def _complaint(answer: Any) -> tuple[str, str]:
    """The code and the message of an error, whose shape differs between providers."""
    match answer:
        case None:
            return "", "It gave no reason."
        case [{"error": _} as first, *_]:
            return _complaint(first)
        case {"error": {"message": str(message), "metadata": {"raw": raw}} as error} if raw:
            # A router has the words of the provider behind it there.
            with suppress(msgspec.DecodeError, RecursionError, TypeError):
                raw = msgspec.json.decode(raw)
            code, cause = _complaint(raw)
            return code or _code_of(error), f"{message}: {cause}"
        case {"error": {"message": str(message)} as error}:
            return _code_of(error), message
        case str(message):
            return "", message
        case {"error": str(message)} if len(answer) == 1:
            return "", message
    return "", msgspec.json.format(msgspec.json.encode(answer).decode(), indent=0)


def _code_of(error: dict[str, Any]) -> str:
    return code if isinstance(code := error.get("code"), str) else ""
