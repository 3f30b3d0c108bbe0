"""The request that controllers get: it enforces the tenant's size limits and reaches the services."""

from io import BytesIO
from typing import Any
from urllib.parse import unquote_to_bytes

from litestar import Request, Response
from litestar.datastructures import State

from storystate import exact_json
from storystate.api import bodies
from storystate.api.access import Principal
from storystate.api.answers import relay
from storystate.api.bodies import Batch, Body, Shape
from storystate.api.rooms import ORDINARY_BYTES, SMALL_BYTES, Claims
from storystate.api.services import Services
from storystate.contracts.jobs import Caller, Operation
from storystate.errors import Invalid, Malformed, NotFound, TooLarge
from storystate.models.moderation import Moderator
from storystate.pacing import paced
from storystate.storage.keys import Namespace
from storystate.storage.redis.database import Database
from storystate.storage.state.conversation import Conversation
from storystate.storage.tenancy import tenants
from storystate.storage.tenancy.tenants import Tenant

MAX_IDEMPOTENCY_KEY_LENGTH = 255

# For a route's `opt`: which of the tenant's limits its body is held to, if not `request_bytes`.
LARGE_BODY = {"body_limit": "large_request_bytes"}
FILE_BODY = {"body_limit": "file_bytes"}
CHARACTER_BODY = {"body_limit": "character_bytes"}
# For a route's `opt`: a frontend resends a message with a cut emoji for ever, so refusing it would end the chat.
MENDED_BODY = {"mended": True}


def as_text(field: str) -> dict[str, Any]:
    """For a route's `opt`: the handler gets this field from `take_text`, so that it is never built whole."""
    return {"as_text": field}


def batch(bounded: Batch) -> dict[str, Any]:
    """For a route's `opt`: reading stops where this passes the tenant's limit. A worker checks short bodies."""
    return {"batch": bounded}


class ApiRequest(Request[None, Principal, State]):
    __slots__ = ("_content", "_kept", "_text")

    @property
    def services(self) -> Services:
        services: Services = self.app.state["services"]
        return services

    @property
    def database(self) -> Database:
        return self.services.database

    @property
    def caller(self) -> Caller:
        return self.auth.caller

    @property
    def namespace(self) -> Namespace:
        return Namespace(self.caller.namespace)

    async def tenant_named(self, name: str | None) -> Tenant | None:
        """The key's own by default. Only the operator, who has none, can name another."""
        own = self.auth.tenant
        if name is None:
            return own
        if own is not None and own.id != name:
            raise NotFound.named("tenant", name)
        return await tenants.get(self.database, name)

    async def caller_in(self, tenant_name: str | None) -> Caller:
        if tenant := await self.tenant_named(tenant_name):
            return tenant.caller()
        raise Invalid("The admin key has no tenant of its own. Name one with `?tenant=ID`.")

    @property
    def idempotency_key(self) -> str | None:
        key = self.header(b"idempotency-key")
        if key is not None and not 0 < len(key) <= MAX_IDEMPOTENCY_KEY_LENGTH:
            raise Invalid(f"An Idempotency-Key has 1 to {MAX_IDEMPOTENCY_KEY_LENGTH} characters.")
        return key

    def header(self, name: bytes) -> str | None:
        """Quicker than `headers`, which decodes them all. `name` is in lower case."""
        for key, value in self.scope["headers"]:
            if key == name:
                return value.decode("latin-1")
        return None

    def file_path(self, routed: str) -> str:
        """The router drops empty segments and replaces bad bytes, so that `a//b` would overwrite `a/b`."""
        try:
            sent = unquote_to_bytes(self.scope["raw_path"]).decode()
        except UnicodeDecodeError:
            raise Invalid("The URL cannot be a file's path: it is not UTF-8.") from None
        if "//" in sent or sent.endswith("/"):
            raise Invalid("The URL cannot be a file's path: it has an empty segment.")
        return routed.removeprefix("/")

    @property
    def claims(self) -> Claims:
        return self.services.rooms.claims_of(self.scope)

    async def body(self) -> bytes:
        if not hasattr(self, "_content"):
            self._content = await self._read_within_limit()
            if "mended" in self.route_handler.opt:
                self._content = b"".join([each async for each in paced(exact_json.mended_stretches(self._content))])
        return self._content

    async def json(self) -> Any:
        """What Litestar gives a handler as `data`."""
        opt, field = self.route_handler.opt, self.route_handler.parsed_data_field
        value, self._text = await self._decode(
            Shape(field.annotation if field else Any, opt.get("as_text"), opt.get("batch"))
        )
        # Only a chat's body is passed on as it came.
        if "mended" not in opt:
            self._content = b""
        return value

    async def plain_json(self) -> Any:
        """With the fields that the route's struct does not have."""
        return (await self._decode(Shape())).value

    def take_text(self) -> bytes:
        """The field that the route named with `as_text`. Empty if the body lacks it."""
        text, self._text = self._text, b""
        return text

    async def submit(self, conversation_id: str, operation: Operation) -> Response[Any]:
        """Have a worker do the operation, at most once for each Idempotency-Key, and pass its answer on."""
        key, self._content = self.idempotency_key, b""
        dispatcher, deletes = self.services.dispatcher, self.method == "DELETE"
        return relay(await dispatcher.to_conversation(self.caller, conversation_id, operation, key, deletes=deletes))

    async def submit_to_character(self, character_id: str, operation: Operation) -> Response[Any]:
        self._content = b""
        dispatcher, deletes = self.services.dispatcher, self.method == "DELETE"
        return relay(await dispatcher.to_character(self.caller, character_id, operation, deletes=deletes))

    async def moderate(self, what: str, *texts: str) -> None:
        """For what a token writes outside a chat."""
        if self.auth.is_token and self.auth.tenant and (moderation := self.auth.tenant.moderation):
            await Moderator(self.services.models, moderation).refuse_flagged(what, *texts)

    async def conversation(self, conversation_id: str) -> Conversation:
        """For reading. Only workers write to conversations."""
        kept: Conversation | None = getattr(self, "_kept", None)
        self._kept: Conversation | None = None
        if kept is not None and kept.record.id == conversation_id:
            return kept
        return await Conversation.open(self.database, self.caller, conversation_id)

    def keep(self, conversation: Conversation) -> None:
        """The next `conversation` need not read it again."""
        self._kept = conversation

    async def _decode(self, shape: Shape) -> Body:
        try:
            return await bodies.read(await self.body(), shape, self.auth.limits, self._make_room_for_values)
        except exact_json.TooDeep as error:
            raise Invalid(f"The body is {error}. Flatten it.") from None
        except exact_json.BadJson as error:
            raise Malformed(f"The body is {error}. Send JSON in UTF-8.") from None

    async def _make_room_for_values(self, size: int) -> None:
        if size > SMALL_BYTES:
            await self.claims.values.take(size)
            self.services.rooms.time_collections()

    async def _read_within_limit(self) -> bytes:
        # A token sends one message, and never a history or a file.
        name = "request_bytes" if self.auth.is_token else self.route_handler.opt.get("body_limit", "request_bytes")
        limit = getattr(self.auth.limits, name)
        content, announced = BytesIO(), int(self.header(b"content-length") or 0)
        while (size := max(content.tell(), announced)) <= limit:
            # Without a Content-Length, it may be as large as the room takes.
            if size > ORDINARY_BYTES:
                await self.claims.large_body.take(announced or limit)
            elif size > SMALL_BYTES:
                await self.claims.body.take(announced or min(limit, ORDINARY_BYTES))
            message: Any = await self.receive()
            if message["type"] != "http.request":
                raise Malformed("The connection closed before the end of the body.")
            content.write(message["body"])
            if content.tell() <= limit and not message["more_body"]:
                if size > SMALL_BYTES and not announced:
                    is_large = content.tell() > ORDINARY_BYTES
                    self.claims.body.hold(0 if is_large else content.tell())
                    self.claims.large_body.hold(content.tell() if is_large else 0)
                return content.getvalue()
        raise TooLarge(f"The body is larger than {limit:,} bytes (limit {name}). Send less at once.")
