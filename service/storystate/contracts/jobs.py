"""What the API hands to a worker, and what comes back."""

from typing import Any, ClassVar, Self, TypeVar

import msgspec
from msgspec import Struct

from storystate import exact_json
from storystate.contracts.limits import NO_USER_LIMITS, LaterLimits, Limits, UserLimits
from storystate.errors import Forbidden, Problem, ProblemDocument, Relayed, StillTracking

T = TypeVar("T")


class Operation(Struct):
    """One kind of work. Its class name picks the worker's handler."""

    # A read-only operation skips the line of writes, and whatever it changes is dropped.
    read_only: ClassVar[bool] = False


class Caller(Struct, frozen=True, array_like=True):
    tenant: str
    namespace: str
    limits: Limits
    # Set when the caller's key is bound to one user.
    user: str | None = None
    by_token: bool = False
    # Those that a token is bound to. None allows all.
    characters: frozenset[str] | None = None
    # For a token, and what it leaves to the background: the limits that hold where its user has none of their own.
    user_limits: UserLimits = NO_USER_LIMITS
    later_limits: LaterLimits = LaterLimits()
    # Whether any of the tenant's users has limits of their own.
    has_limited_users: bool = False

    @property
    def may_be_limited(self) -> bool:
        """Whether any limit for users may hold for the one whose conversation it writes."""
        return self.has_limited_users or self.user_limits != NO_USER_LIMITS

    def may_use(self, character_id: str) -> bool:
        return self.characters is None or character_id in self.characters

    def check_character(self, character_id: str) -> None:
        if not self.may_use(character_id):
            raise Forbidden(f"This token is not for the character {character_id!r}. Ask the site for one that is.")


class Parcel(Struct, frozen=True, array_like=True):
    """Names content that is too large for the queue."""

    name: str
    size: int


# Before the function of a job whose operation is in a parcel, so that a worker which cannot unpack it refuses it.
PARCELLED = "parcelled "


class Job(Struct, array_like=True):
    function: str
    caller: Caller
    # The id of the conversation or character that the operation is about.
    subject: str
    operation: msgspec.Raw
    trace: dict[str, str] = {}
    parcel: Parcel | None = None
    # Not if the answer is to be kept, nor for an earlier release's API.
    takes_parcel: bool = False


class Answer(Struct, array_like=True, omit_defaults=True):
    """An HTTP answer, encoded once by the worker so that a repeated request gets the same bytes."""

    status: int
    body: bytes = b""
    etag: str | None = None
    # The conversation and the turn whose tracking pass the job has to wait for.
    awaits: tuple[str, str] | None = None
    # What the job has asked of models, in OpenAI's format.
    usage: dict[str, Any] | None = None
    # In place of a large body.
    parcel: Parcel | None = None

    @classmethod
    def of(cls, answer: Any, status: int = 200, etag: str | None = None) -> Self:
        return cls(status, exact_json.encode(answer), etag)

    @classmethod
    def failure(cls, problem: Problem) -> Self:
        awaits = problem.place if isinstance(problem, StillTracking) else None
        return cls(problem.status, exact_json.encode(problem.document()), awaits=awaits)

    @property
    def is_final(self) -> bool:
        """Whether a retry with the same idempotency key should get this answer again."""
        return self.status < 500 and self.status != 429

    def checked(self) -> Self:
        if self.status >= 400:
            raise Relayed(msgspec.json.decode(self.body, type=ProblemDocument))
        return self

    def decode(self, kind: type[T]) -> T:
        return msgspec.json.decode(self.checked().body, type=kind)
