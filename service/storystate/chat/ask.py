"""What a client has asked for in one chat request, with its headers read."""

from dataclasses import dataclass, field
from hashlib import blake2b

import msgspec
from msgspec import Raw, Struct

from storystate.contracts.chat import (
    ChatRequest,
    ReplyOptions,
)
from storystate.contracts.jobs import Caller
from storystate.contracts.limits import LimitedUser
from storystate.storage.tenancy.tenants import Tenant


@dataclass(frozen=True, kw_only=True)
class Ask:
    tenant: Tenant
    caller: Caller
    conversation: str
    request: ChatRequest
    body: bytes
    turn: str | None
    parent: str | None
    idempotency_key: str | None
    show_activity: bool
    options: ReplyOptions = field(default_factory=ReplyOptions)
    # The conversation's user, if any limit holds for them.
    limited_user: LimitedUser | None = None

    @property
    def records(self) -> bool:
        return self.request.tool_choice != "none"

    @property
    def tools_size(self) -> int:
        return len(msgspec.json.decode(self.body, type=_Tools).tools) if self.request.tools else 0

    @property
    def fingerprint(self) -> str:
        # Without options it is as earlier releases made it, so that a retry outlasts an upgrade.
        chosen = [] if self.options == ReplyOptions() else [self.options]
        headers = msgspec.json.encode(["chat", self.turn, self.parent, self.show_activity, *chosen])
        return blake2b(headers + self.body, digest_size=16).hexdigest()


class _Tools(Struct):
    tools: Raw
