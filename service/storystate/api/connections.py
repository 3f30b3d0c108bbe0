"""What a connection may take before anyone knows whose it is: bytes, time, and a place among the open ones."""

import asyncio
import math
import resource
from http import HTTPStatus
from typing import Any, cast

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from storystate.api.corking import CorkedTransport
from storystate.api.problems import MEDIA_TYPE
from storystate.errors import HeadTooLarge, Problem, TooSlow

HEAD_BYTES = 128 * 1024
USUAL_HEAD_BYTES = 8 * 1024
HEADERS, USUAL_HEADERS = 256, 32
# What Python spends on a header, beside its text.
HEADER_BYTES = 150
PIPELINED = 128
# Roughly what a request takes beside its head, once it has been parsed.
REQUEST_BYTES = 4096
# For all connections together: unfinished heads, long ones of idle connections, and requests that wait behind others.
PENDING_BYTES = 32 * 1024 * 1024
# For Redis, providers and files.
SPARE_DESCRIPTORS = 128

# A client earns seconds by moving bytes, and loses one for each that it keeps the service waiting.
SLOWEST_RATE = 4_000
# While others wait for the memory that its request holds.
HURRIED_RATE, HURRIED_SECONDS = 1_000_000, 5

TOO_LARGE = (
    f"A request's line and headers may have {HEAD_BYTES:,} bytes and {HEADERS} headers. Send less, or use the body."
)
TOO_SLOW = "The request came too slowly, and changed nothing. Send it again over a quicker connection."


class Connections:
    """All that one process has open. One sweep a second stands in for a timer on every request."""

    def __init__(self, most: int, patience: int) -> None:
        self.most = _allow_connections(most)
        self.patience = patience
        self.open: set[BoundedProtocol] = set()
        # Those that are between requests, oldest first.
        self.idle: dict[BoundedProtocol, None] = {}
        self._pending: dict[BoundedProtocol, int] = {}
        self._pending_bytes = 0

    def add(self, connection: "BoundedProtocol") -> None:
        """When there are too many, the one that has been idle for longest goes, which may be this one."""
        self.open.add(connection)
        self.idle[connection] = None
        if len(self.open) > self.most:
            next(iter(self.idle)).drop()

    def remove(self, connection: "BoundedProtocol") -> None:
        self.open.discard(connection)
        self.idle.pop(connection, None)
        self.clear_pending(connection)

    def add_pending(self, connection: "BoundedProtocol", size: int) -> None:
        """An honest head is complete in a moment, so it is the oldest that make way."""
        self._pending[connection] = self._pending.get(connection, 0) + size
        self._pending_bytes += size
        while self._pending_bytes > PENDING_BYTES:
            next(iter(self._pending)).drop()

    def clear_pending(self, connection: "BoundedProtocol") -> None:
        self._pending_bytes -= self._pending.pop(connection, 0)

    def sweep(self) -> None:
        for connection in tuple(self.open):
            connection.keep_pace()


def _allow_connections(wanted: int) -> int:
    """Raises the process's limit on open files as far as it needs and may. Returns how many fit."""
    soft, hard = (math.inf if each < 0 else each for each in resource.getrlimit(resource.RLIMIT_NOFILE))
    needed = int(min(wanted + SPARE_DESCRIPTORS, hard))
    if soft < needed:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        except ValueError:
            needed = int(soft)
    return min(wanted, max(needed - SPARE_DESCRIPTORS, needed // 2))


class _Enough(Exception):
    """Stops the parser."""


class BoundedProtocol(HttpToolsProtocol):
    """uvicorn by itself buffers a head of any size, and waits for ever for a head, a body or a reader."""

    def __init__(self, connections: Connections, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._all = connections
        self._seconds_left: float = connections.patience
        # Since the last head or piece of a body ended, so trailers and chunk extensions count too.
        self._head_bytes = 0
        self._is_in_head = self._is_in_body = self._is_deaf = False
        # Since the last sweep, and at it.
        self._moved = self._unsent = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)
        self._all.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._all.remove(self)
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        if self._is_deaf:
            # Closing on unread bytes resets the connection, and the client might lose its answer with it.
            if self._head_bytes > 8 * HEAD_BYTES:
                self.drop()
            return
        queued = len(self.pipeline)
        super().data_received(data)
        if self._head_bytes > HEAD_BYTES and not self._is_deaf:
            self._refuse(HeadTooLarge(TOO_LARGE))
        if self._is_in_head or self.pipeline:
            self._all.add_pending(self, len(data) + REQUEST_BYTES * (len(self.pipeline) - queued))
        elif self._is_in_body and self.cycle.response_complete:
            # Nothing else holds back the rest of a refused body, and the loop reads up to 8 MB at a turn.
            self.flow.pause_reading()
            self.loop.call_soon(self._read_on)

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= PIPELINED:
            # The last answer says `Connection: close`, and the client sends the rest again.
            self.cycle.keep_alive, self._is_deaf = False, True
            raise _Enough
        self._is_in_head = True
        super().on_message_begin()

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= HEADERS:
            self._refuse(HeadTooLarge(TOO_LARGE))
            raise _Enough
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if self._head_bytes > USUAL_HEAD_BYTES or len(self.headers) > USUAL_HEADERS:
            size = len(self.url) + sum(len(name) + len(value) for name, value in self.headers)
            if size > HEAD_BYTES:
                self._refuse(HeadTooLarge(TOO_LARGE))
                raise _Enough
            self.scope["head_bytes"] = size + HEADER_BYTES * len(self.headers)  # type: ignore[typeddict-unknown-key]
        super().on_headers_complete()
        self.cycle.transport = cast("asyncio.Transport", CorkedTransport(self.transport))
        self._head_bytes, self._is_in_head, self._is_in_body = 0, False, True
        if not self.pipeline:
            self._seconds_left = self._all.patience
            self._all.idle.pop(self, None)
            self._all.clear_pending(self)

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if not self.cycle.response_complete:
            self._moved += len(body)
            super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes, self._is_in_body = 0, False
        if self.cycle.response_complete:
            # Its bytes have stopped the timer that was set when it was answered.
            self._unset_keepalive_if_required()
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )
        super().on_message_complete()

    def on_response_complete(self) -> None:
        is_last = not self.pipeline
        super().on_response_complete()
        if self.pipeline:
            self.flow.pause_reading()
        elif is_last and self in self._all.open:
            self._all.idle[self], self._seconds_left = None, self._all.patience
            # uvicorn keeps the last request until the next, with what nobody has read of its body.
            self.cycle.body = self.cycle.body[:0]
            if not self._is_in_head:
                self._all.clear_pending(self)
                if size := cast("int", self.cycle.scope.get("head_bytes")):
                    self._all.add_pending(self, size)

    def resume_writing(self) -> None:
        self._seconds_left = self._all.patience
        super().resume_writing()

    def send_400_response(self, msg: str) -> None:
        if not self._is_deaf:
            super().send_400_response(msg)

    def keep_pace(self) -> None:
        """Called once a second. Counting calls, and not the time, keeps a stall of this process from being blamed."""
        unsent = self.transport.get_write_buffer_size()
        moved, self._moved, self._unsent = self._moved + max(0, self._unsent - unsent), 0, unsent
        if not (unsent or self._awaits_input()):
            return
        claims: Any = self.cycle and self.cycle.scope.get("claims")
        is_hurried = claims is not None and claims.are_in_the_way()
        rate, most = (HURRIED_RATE, HURRIED_SECONDS) if is_hurried else (SLOWEST_RATE, self._all.patience)
        self._seconds_left = min(most, self._seconds_left + moved / rate) - 1
        if self._seconds_left < 0:
            if unsent or self._is_deaf:
                self.drop()
            else:
                self._refuse(TooSlow(TOO_SLOW))

    def drop(self) -> None:
        self._all.remove(self)
        self._is_deaf = True
        self.transport.abort()

    def _awaits_input(self) -> bool:
        if self.cycle is None or self.cycle.response_complete:
            # Without the timer for an idle connection, it has sent something since: if only blank lines.
            return self._is_in_head or self._is_in_body or self._is_deaf or self.timeout_keep_alive_task is None
        return self._is_in_body and not (self.flow.read_paused or self.cycle.waiting_for_100_continue)

    def _read_on(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def _refuse(self, problem: Problem) -> None:
        """The answer goes out only if no other is due before it."""
        self._is_deaf, self._head_bytes, self._seconds_left = True, 0, 1
        cycle = self.cycle
        if self._is_in_body:
            is_next = not (self.pipeline or cycle.response_started)
        else:
            is_next = cycle is None or cycle.response_complete
        if not is_next:
            self.drop()
            return
        if self._is_in_body:
            cycle.disconnected = cycle.response_complete = True
            cycle.message_event.set()
        body = msgspec.json.encode(problem.document())
        self.transport.write(
            f"HTTP/1.1 {problem.status} {HTTPStatus(problem.status).phrase}\r\nconnection: close\r\n"
            f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\n\r\n".encode()
            + body
        )
        self.transport.write_eof()
