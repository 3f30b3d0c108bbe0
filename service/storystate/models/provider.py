"""HTTP to one OpenAI-compatible API. Its key and its address stay out of every error and log."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Annotated, Any, TypeVar

import aiohttp
import msgspec

from storystate.contracts.limits import MIB
from storystate.contracts.tenants import Provider
from storystate.models.completion import AnswerShape, Json
from storystate.models.dialects import OWNER_WITH_PROPS
from storystate.models.failures import ModelProblem, Refusal, provider_failed, redacted
from storystate.models.retries import asked_wait, wait_before_retry
from storystate.models.settings import ModelSettings

MAX_ANSWER_BYTES = 64 * MIB
CONNECT_SECONDS = 10
END_SECONDS = 0.05
SLACK_SHARE = 0.01
# `_patience` watches the reading, so aiohttp need not set a timer of its own for every chunk.
_UNTIL_CONNECTED = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS)
_HAS_LOGIN = re.compile(r"https?://[^/?#]*@")
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

T = TypeVar("T")
# Called for each sign of life. A provider's keep-alive comments and blank lines are none.
Alive = Callable[[], None]

logger = logging.getLogger(__name__)


class _Model(msgspec.Struct):
    id: str


class _ModelList(msgspec.Struct):
    data: list[_Model]


class _Verdict(msgspec.Struct):
    flagged: bool


class _Verdicts(msgspec.Struct):
    results: Annotated[list[_Verdict], msgspec.Meta(min_length=1)]


def open_session(settings: ModelSettings) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # Each open stream holds a connection, so a cap would make one reply wait for another to end.
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=settings.model_timeout),
        # Tenants share the session.
        cookie_jar=aiohttp.DummyCookieJar(),
    )


class ProviderClient:
    def __init__(self, session: aiohttp.ClientSession, provider: Provider, retries: int) -> None:
        self._session = session
        self._provider = provider
        self._retries = retries

    async def models(self) -> list[Json]:
        models: list[Json] = (await self._get("models", _ModelList, self._retries))["data"]
        return models

    async def listing_of(self, model: str) -> Json:
        """What the provider says of one model, which may be nothing."""
        listed = (await self._get("models", _ModelList, 0))["data"]
        # llama.cpp answers with its one model whatever a request names.
        only = listed[0] if len(listed) == 1 and listed[0].get("owned_by") == OWNER_WITH_PROPS else {}
        entry: Json = next((each for each in listed if each["id"] == model), only)
        if entry.get("owned_by") == OWNER_WITH_PROPS:
            with suppress(Refusal):
                entry["props"] = await self._get("../props", msgspec.Struct, 0, {"model": entry["id"]})
        return entry

    async def complete(
        self, body: bytes, on_accepted: Callable[[], None], on_chunk: Callable[[Json], None], *, retry: bool
    ) -> bool:
        """A whole answer is handed on as one chunk. Returns whether the provider marked the answer's end."""
        has_begun = False

        async def read(response: aiohttp.ClientResponse, alive: Alive) -> bool:
            nonlocal has_begun
            on_accepted()
            if response.content_type != "text/event-stream":
                answer = self._decode(await _read(response, alive), AnswerShape)
                on_chunk(answer)
                return bool(answer.get("choices"))
            async with aclosing(_events(response, alive)) as events:
                async for data in events:
                    if data == b"[DONE]":
                        # A connection can serve the next round only if this answer is read to its end.
                        with suppress(TimeoutError, aiohttp.ClientError):
                            await asyncio.wait_for(response.content.wait_eof(), END_SECONDS)
                        return True
                    on_chunk(chunk := self._decode(data, AnswerShape))
                    if not has_begun and (has_begun := _has_output(chunk)):
                        # The first words go out before the rest that came with them is read.
                        await asyncio.sleep(0)
            return False

        return await self._ask("chat/completions", body, None, read, lambda: 0 if has_begun else self._retries * retry)

    async def flags(self, texts: list[str]) -> bool:
        """Whether `/moderations` flags any of them."""

        async def read(response: aiohttp.ClientResponse, alive: Alive) -> bool:
            return any(each["flagged"] for each in self._decode(await _read(response, alive), _Verdicts)["results"])

        model = {"model": self._provider.model} if self._provider.model else {}
        body = msgspec.json.encode({"input": texts if len(texts) > 1 else texts[0]} | model)
        return await self._ask("moderations", body, None, read, lambda: self._retries)

    async def _get(self, path: str, shape: type[msgspec.Struct], retries: int, query: Json | None = None) -> Json:
        async def read(response: aiohttp.ClientResponse, alive: Alive) -> Json:
            return self._decode(await _read(response, alive), shape)

        return await self._ask(path, None, query, read, lambda: retries)

    async def _ask(
        self,
        path: str,
        body: bytes | None,
        query: Json | None,
        read: Callable[[aiohttp.ClientResponse, Alive], Awaitable[T]],
        retries: Callable[[], int],
    ) -> T:
        attempt = 0
        while True:
            response = None
            try:
                seconds = self._session.timeout.sock_read
                async with _patience(seconds) as alive, (response := await self._send(path, body, query)):
                    if response.status == 200:
                        return await read(response, alive)
                    raise Refusal(response.status, _json_or_none(await _read(response, alive)), self._provider.key)
            except Refusal as refusal:
                assert response is not None
                logger.warning("A model provider answered %d", refusal.provider_status)
                refusal.retry_after = asked_wait(response.headers)
                wait = wait_before_retry(refusal.provider_status, response.headers, attempt)
                if wait is None or refusal.is_lasting or attempt >= retries():
                    raise
                await asyncio.sleep(wait)
            except TimeoutError:
                raise ModelProblem(
                    504, "provider_timeout", "The model provider did not answer in time. Retry."
                ) from None
            except aiohttp.ClientError as error:
                # Usually a kept-alive connection that the provider had just closed.
                was_closed = isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError)
                if response is not None or not was_closed or attempt >= retries():
                    logger.warning("The connection to a model provider failed: %s", type(error).__name__)
                    raise provider_failed(
                        "The connection to the model provider failed. Retry, and tell the operator if it lasts."
                    ) from None
            attempt += 1

    async def _send(self, path: str, body: bytes | None, query: Json | None) -> aiohttp.ClientResponse:
        base, question, own_query = self._provider.url.partition("?")
        url, headers = f"{base.rstrip('/')}/{path}{question}{own_query}", {"Content-Type": "application/json"}
        if self._provider.key:
            if _HAS_LOGIN.match(url):
                raise provider_failed(
                    "The model provider has a key, and a login in its URL. Have the operator drop one."
                )
            headers["Authorization"] = f"Bearer {self._provider.key}"
        method = "GET" if body is None else "POST"
        # A redirect would carry the prompt to an address that the operator did not choose.
        return await self._session.request(
            method, url, params=query, data=body, headers=headers, allow_redirects=False, timeout=_UNTIL_CONNECTED
        )

    def _decode(self, data: bytes, shape: type[msgspec.Struct]) -> Json:
        try:
            answer: Json = msgspec.json.decode(data)
            if b"error" in data and (refusal := Refusal.inside(answer, self._provider.key)):
                raise refusal
            msgspec.convert(answer, shape)
        except _UNREADABLE as error:
            raise provider_failed(
                f"The model provider's answer is not in OpenAI's format ({redacted(str(error), self._provider.key)}). "
                "Ask the operator to check the provider's URL."
            ) from None
        return answer


@asynccontextmanager
async def _patience(seconds: float | None) -> AsyncIterator[Alive]:
    clock = asyncio.get_running_loop().time
    async with asyncio.timeout(seconds) as silence:

        def alive() -> None:
            """It allows a little more than it must, so that the timer need not be set again for every chunk."""
            if seconds and not silence.expired() and (silence.when() or 0) < (due := clock() + seconds):
                silence.reschedule(due + seconds * SLACK_SHARE)

        yield alive


def _has_output(chunk: Json) -> bool:
    messages = (choice.get("delta") or choice.get("message") or {} for choice in chunk.get("choices") or ())
    return any(value for message in messages for name, value in message.items() if name != "role")


def _json_or_none(content: bytes) -> Any:
    with suppress(*_UNREADABLE):
        return msgspec.json.decode(content)
    return None


async def _pieces(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    async for piece in response.content.iter_any():
        if response.content.total_bytes > MAX_ANSWER_BYTES:
            raise provider_failed(f"The model's answer is longer than {MAX_ANSWER_BYTES:,} bytes. Set `max_tokens`.")
        yield piece


async def _read(response: aiohttp.ClientResponse, alive: Alive) -> bytes:
    pieces = []
    async for piece in _pieces(response):
        pieces.append(piece)
        if not piece.isspace():
            alive()
    return b"".join(pieces)


async def _events(response: aiohttp.ClientResponse, alive: Alive) -> AsyncGenerator[bytes, None]:
    """The data of each server-sent event."""
    data: list[bytes] = []
    rest = b""
    async for piece in _pieces(response):
        *lines, rest = (rest + piece).split(b"\n")
        if b"data:" in piece or rest.startswith(b"data:"):
            alive()
        for line in map(bytes.strip, lines):
            if line.startswith(b"data:"):
                data.append(line[5:].lstrip())
            elif not line:
                if any(data):
                    yield b"\n".join(data)
                data = []
