"""Stands between a client and a server on loopback, where a test can slow or break off what is sent."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

CHUNK_BYTES = 16_384


class Relay(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.behind = ("127.0.0.1", urlsplit(url).port)
        # Called with each chunk from a client, before it is passed on.
        self.watch = lambda chunk: None
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.behind) as behind:
            threading.Thread(target=_pass_on, args=(behind, self.request, lambda _: None), daemon=True).start()
            _pass_on(self.request, behind, lambda chunk: self.server.watch(chunk))


def _pass_on(source, target, watch):
    with suppress(OSError):
        while chunk := source.recv(CHUNK_BYTES):
            watch(chunk)
            target.sendall(chunk)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
