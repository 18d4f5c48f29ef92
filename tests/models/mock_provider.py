"""A provider on the loopback interface, for any HTTP protocol."""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal


@dataclass
class Response:
    """Each piece of `body` is one HTTP chunk. After them it ends, breaks off, or says no more."""

    body: bytes | list[bytes] = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    then: Literal["end", "break", "hang"] = "end"


@dataclass
class Request:
    target: str
    headers: dict[str, str]
    json: dict
    connection: int


def sse(*events):
    """A stream with each event as its data: JSON, or text as it is."""
    lines = (event if isinstance(event, str) else json.dumps(event) for event in events)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


class MockProvider(ThreadingHTTPServer):
    """Gives its replies in order, and repeats the last.

    A reply is a `Response`, a body, or a function from the `Request` to either. It also serves as
    a proxy for plain HTTP, which answers by itself: `target` is then a whole URL.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.requests, self.connections = [], [], []
        self.hung_up = threading.Semaphore(0)  # Released as each connection ends.
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()

    def reply(self, *replies):
        self.replies, self.requests = list(replies), []

    def drop_connections(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *exception):
        self.shutdown()
        self.drop_connections()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.append(self.connection)
        with contextlib.suppress(OSError):
            super().handle()
        self.server.hung_up.release()

    def do_POST(self):
        server = self.server
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(self.rfile.read(int(headers["content-length"])))
        request = Request(self.path, headers, body, server.connections.index(self.connection))
        server.requests.append(request)
        reply = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        reply = reply(request) if callable(reply) else reply
        self._send(reply if isinstance(reply, Response) else Response(reply))

    def _send(self, response):
        self.send_response_only(response.status)
        for name, value in {"transfer-encoding": "chunked", **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        pieces = [response.body] if isinstance(response.body, bytes) else response.body
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        if response.then == "end":
            self.wfile.write(b"0\r\n\r\n")
            return
        if response.then == "hang":
            self.rfile.read(1)
        self.close_connection = True
