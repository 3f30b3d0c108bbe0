from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

MIB = 1024 * 1024
LARGEST_COUNT = 2**53
# So that a tenant with a small quota can still send the largest request, and use Idempotency-Keys.
LEAST_FOR_MEMORY = 32 * MIB

Count = Annotated[int, Meta(ge=1, le=LARGEST_COUNT)]
Seconds = Annotated[float, Meta(gt=0, le=10**9)]


class Limits(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A tenant's limits. Only those that differ from the defaults are stored or sent with a job."""

    request_bytes: Count = MIB
    large_request_bytes: Count = 16 * MIB
    file_bytes: Count = 16 * MIB
    character_bytes: Count = 64 * MIB
    character_files: Count = 2_000
    json_depth: Annotated[int, Meta(ge=8, le=200)] = 64
    batch_calls: Count = 128
    batch_messages: Count = 20_000
    script_lines: Count = 10_000
    store_items: Count = 100_000
    custom_store_bytes: Count = 4 * MIB
    agent_files_bytes: Count = 16 * MIB
    tool_result_chars: Annotated[int, Meta(ge=500, le=2**53)] = 16_000
    preload_budget: Count = 16_000
    cpu_seconds: Seconds = 1
    run_cpu_seconds: Seconds = 5
    memory_bytes: Count = 64 * MIB
    call_seconds: Seconds = 60
    run_wait_seconds: Seconds = 24 * 3600
    lua_log_events: Count = 16_384
    requests_per_second: Count = 2_000
    concurrent_jobs: Count = 64
    queued_jobs: Count = 4_000
    concurrent_sandboxes: Count = 8
    stored_bytes: Count = 4096 * MIB
    conversation_bytes: Count = 512 * MIB
    kept_reply_bytes_per_day: Count = 4096 * MIB
    model_tokens_per_day: Count = 50_000_000


class LaterLimits(Struct, frozen=True, omit_defaults=True):
    """A tenant's further limits. The first release refuses a tenant or a job with a new name in its `Limits`."""

    character_versions: Count = 500
    # With `stored_bytes`, these bound the tenant's memory in Redis. One that is not set follows `usual_for_memory`.
    overhead_bytes: Count | None = None
    kept_bytes: Count | None = None
    queued_bytes: Count | None = None

    def over(self, defaults: "LaterLimits") -> "LaterLimits":
        return msgspec.structs.replace(defaults, **msgspec.to_builtins(self))


class UserLimits(Struct, frozen=True, omit_defaults=True):
    """One user's limits. One that is missing does not apply."""

    replies_per_minute: Count | None = None
    model_tokens_per_day: Count | None = None
    requests_per_second: Count | None = None
    conversations: Count | None = None
    stored_bytes: Count | None = None

    def over(self, defaults: "UserLimits") -> "UserLimits":
        return msgspec.structs.replace(defaults, **msgspec.to_builtins(self))


class LimitedUser(NamedTuple):
    user: str
    limits: UserLimits


NO_USER_LIMITS = UserLimits()
# Before the name of a user's limit, it makes that of the tenant's default for tokens.
FOR_TOKENS = "user_"


def usual_for_tokens(limits: Limits) -> UserLimits:
    """Never more than half of what the tenant has."""
    return UserLimits(
        replies_per_minute=60,
        model_tokens_per_day=min(2_000_000, limits.model_tokens_per_day // 2 or 1),
        requests_per_second=min(100, limits.requests_per_second // 2 or 1),
        conversations=1_000,
        stored_bytes=min(64 * MIB, limits.stored_bytes // 2 or 1),
    )


def usual_for_memory(limits: Limits) -> LaterLimits:
    """In proportion to the quota, so that one number sizes a tenant."""
    stored, replies = limits.stored_bytes, limits.kept_reply_bytes_per_day
    granted_replies = 0 if replies == Limits().kept_reply_bytes_per_day else replies
    return LaterLimits(
        overhead_bytes=max(LEAST_FOR_MEMORY, min(2 * stored, LARGEST_COUNT)),
        kept_bytes=max(LEAST_FOR_MEMORY, stored, granted_replies),
        queued_bytes=max(LEAST_FOR_MEMORY, stored // 4),
    )


def user_limit_named(name: str) -> str:
    return f"the user's limit {name}, or the tenant's {FOR_TOKENS}{name}"
