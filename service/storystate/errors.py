"""Failures that the API's caller can act on. Each becomes an RFC 9457 problem document."""

from http import HTTPStatus
from typing import Literal

import msgspec

Outcome = Literal["not_applied", "unknown"]


class ProblemDocument(msgspec.Struct, omit_defaults=True):
    type: str
    title: str
    status: int
    detail: str
    outcome: Outcome | None = None


class Problem(Exception):
    """`detail` names the cause and the fix."""

    status: int = 500
    outcome: Outcome | None = None

    def __init__(self, detail: str) -> None:
        super().__init__(detail)
        self.detail = detail

    def document(self) -> ProblemDocument:
        title = HTTPStatus(self.status).phrase
        return ProblemDocument("about:blank", title, self.status, self.detail, self.outcome)


class Malformed(Problem):
    status = 400


class Unauthenticated(Problem):
    status = 401


class Forbidden(Problem):
    status = 403


class NotFound(Problem):
    status = 404

    @classmethod
    def named(cls, kind: str, name: str) -> "NotFound":
        return cls(f"There is no {kind} {name!r}. Check the id, or create it first.")


class TooSlow(Problem):
    status = 408


class Conflict(Problem):
    status = 409


class PreconditionFailed(Problem):
    status = 412


class TooLarge(Problem):
    status = 413


class Invalid(Problem):
    status = 422


class Throttled(Problem):
    status = 429


class HeadTooLarge(Problem):
    status = 431


class ServerProblem(Problem):
    """Not the caller's fault. `outcome` says whether a write may have happened."""

    def __init__(self, detail: str, outcome: Outcome = "not_applied") -> None:
        super().__init__(detail)
        self.outcome = outcome


class Unavailable(ServerProblem):
    status = 503


class StillTracking(Unavailable):
    """A job would build on a turn whose tracking pass is pending. The dispatcher waits, and submits it again."""

    def __init__(self, conversation: str, turn: str) -> None:
        super().__init__(f"The changes of the turn {turn!r} are still being tracked. Retry shortly.")
        self.place = conversation, turn


class TimedOut(ServerProblem):
    status = 504


class Relayed(Problem):
    """A problem that a worker reported, raised again in the API tier."""

    def __init__(self, document: ProblemDocument) -> None:
        super().__init__(document.detail)
        self.status, self.outcome = document.status, document.outcome
