"""What a client can make the API hold before, and while, it is known."""

import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from tests.harness.clients import MEMORY, Operator, ok
from tests.harness.processes import PATIENCE, Deployment

GET = b"GET /healthz HTTP/1.1\r\nHost: test\r\n"


@pytest.fixture(scope="module")
def tight(deployment, tmp_path_factory):
    """Another API on the shared Redis."""
    bounds = {"client_seconds": 1, "connections": 16, "bytes_in_flight": 4_000_000}
    with Deployment(tmp_path_factory.mktemp("tight"), deployment.redis_url, workers=0, **bounds) as running:
        yield running


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def open_one(url, sent=b""):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE))
            connection.sendall(sent)
            return connection

        yield open_one


def received(connection):
    """All that comes until the server ends the connection."""
    content = b""
    with suppress(ConnectionResetError):
        while piece := connection.recv(65536):
            content += piece
    return content


def refusal(connection):
    return json.loads(received(connection).partition(b"\r\n\r\n")[2])["status"]


def head_of(method, chat, path, length=0):
    head = f"{method} {chat.prefix}{path} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {chat.key}\r\n"
    return f"{head}Content-Length: {length}\r\n\r\n".encode()


@pytest.mark.parametrize(
    "head",
    [GET + b"A: " + b"x" * 140_000, GET + b"A: x\r\n" * 300, b"GET /" + b"x" * 140_000],
    ids=["one header", "many headers", "url"],
)
def test_a_head_past_its_bound_is_refused_before_it_ends(deployment, connect, head):
    assert refusal(connect(deployment.url, head)) == 431


def test_a_long_head_within_the_bound_is_served(deployment, connect):
    head = GET + b"Cookie: %b\r\nConnection: close\r\n\r\n" % (b"x" * 100_000)
    assert received(connect(deployment.url, head)).startswith(b"HTTP/1.1 200")


def test_pipelined_requests_are_answered_up_to_a_number_and_the_client_is_told_to_send_the_rest_again(
    deployment, connect
):
    answers = received(connect(deployment.url, (GET + b"\r\n") * 500)).split(b"HTTP/1.1 200")[1:]
    assert 128 <= len(answers) < 500
    assert b"connection: close" in answers[-1]


@pytest.mark.long
def test_clients_that_stall_are_let_go_with_their_room_and_have_changed_nothing(tight, author, connect):
    chat, long_chat = author.chat(MEMORY), author.chat(MEMORY)
    long_chat.say("x" * 9_000_000)
    body = b'{"messages": [{"role": "user", "content": "Hello"}]}'
    senders = connect(tight.url, GET), connect(tight.url, head_of("POST", chat, "/messages", len(body) + 1) + body)
    reader = connect(tight.url, head_of("GET", long_chat, "/messages"))
    assert reader.recv(12) == b"HTTP/1.1 200"
    # It needs the room that the reader holds.
    assert len(long_chat.via(tight.url).texts()[0]) == 9_000_000
    assert len(received(reader)) < 9_000_000
    assert [refusal(each) for each in senders] == [408, 408]
    assert chat.texts() == []


@pytest.mark.long
def test_the_connection_that_has_been_idle_longest_makes_way_for_a_new_one(deployment, tmp_path, connect):
    request = GET + b"Connection: close\r\n\r\n"
    # So patient that no connection ends for its silence.
    with Deployment(tmp_path, deployment.redis_url, workers=0, connections=16, client_seconds=600) as full:
        oldest, second, *_ = [connect(full.url) for _ in range(16)]
        assert received(connect(full.url, request)).startswith(b"HTTP/1.1 200")
        assert select.select([oldest, second], [], [], 0)[0] == [oldest]
        second.sendall(request)
        assert (received(oldest), received(second)[:12]) == (b"", b"HTTP/1.1 200")


@pytest.mark.long
def test_a_tenants_streams_leave_connections_for_others(tight, author, connect):
    head = head_of("GET", author.chat(MEMORY), "/events")
    statuses = [connect(tight.url, head).recv(12)[-3:] for _ in range(13)]
    assert statuses == [b"200"] * 12 + [b"429"]
    assert Operator(tight.url).tenant().get("/whoami").status_code == 200


@pytest.mark.long
def test_bodies_and_answers_past_the_room_wait_their_turn(tight, author):
    chat, text = author.chat(MEMORY).via(tight.url), "x" * 1_500_000
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(chat.say, [text] * 4))
        pages = list(threads.map(lambda _: ok(chat.get("/messages", limit=1)), range(4)))
    assert [page["messages"][0]["content"] == text for page in pages] == [True] * 4
