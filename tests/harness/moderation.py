"""A moderation endpoint on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness.clients import ok

BAD, KEY = "vile business", "mod-secret-0123456789abcdef"


class Moderation(ThreadingHTTPServer):
    """Flags BAD. Its `fault(texts)` may give another status and body."""

    def __init__(self, operator, author):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}/v1", []
        self.fault = lambda _: None
        self._operator, self._tenant = operator, author.tenant

    def __enter__(self):
        ok(self.attach())
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def attach(self, **options):
        moderation = {"url": self.url, "key": KEY, "model": "strict"} | options
        return self._operator.patch(f"/tenants/{self._tenant}", {"moderation": moderation})

    def handle_error(self, *_):
        """A check that is no longer needed hangs up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        status, answer = self.server.fault(texts) or (200, {"results": [{"flagged": BAD in text} for text in texts]})
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
