"""A loopback proxy in front of the tests' S3 server, which can spoil requests and replies."""

import http.client
import os
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from distsub.runtime.sandbox import close_idle


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    seconds: float = 0  #: over which the body trickles out


def refusal(status, code):
    return Reply(status, f"<Error><Code>{code}</Code><Message>quoting-a-secret</Message></Error>".encode())


class Request(BaseHTTPRequestHandler):
    def forward(self):
        connection = http.client.HTTPConnection(self.server.upstream)
        connection.request(self.command, self.path, self.body, dict(self.headers))
        response = connection.getresponse()
        headers = {name.lower(): value for name, value in response.getheaders()}
        headers.pop("transfer-encoding", None)
        return Reply(response.status, response.read(), headers)

    def hang(self):
        self.server.closing.wait(20)

    def _serve(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        reply = self.server.answer(self)
        if reply is None:  # the connection closes without a word
            return
        self.send_response_only(reply.status)
        headers = {**reply.headers, "connection": "close"}
        if self.command != "HEAD":
            headers["content-length"] = len(reply.body)
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            piece = len(reply.body) // 20 + 1
            for start in range(0, len(reply.body), piece):
                time.sleep(reply.seconds / 20)
                self.wfile.write(reply.body[start : start + piece])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve


@contextmanager
def proxied(answer):
    """Inside the `s3` fixture, `answer(request)` gives every reply. The keys stay those of the fixture."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Request) as server, pytest.MonkeyPatch.context() as patch:
        server.upstream = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
        server.answer = answer
        server.closing = threading.Event()
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        close_idle()  # a reader process keeps the endpoint that it started with
        try:
            yield
        finally:
            close_idle()
            server.closing.set()
            server.shutdown()
