"""A remote service on loopback that answers as a test tells it to, down to the bytes."""

import contextlib
import json
import socket
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes
    port: int  # the client's, which tells connections apart

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@dataclass
class Plain:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)

    def send(self, handler):
        body = self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()
        handler.send_response(self.status)
        for name, value in {**self.headers, "Content-Length": len(body)}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(body)


@dataclass
class Stream:
    """Each piece is one HTTP chunk. Then it ends properly, hangs up (`cut`) or goes silent (`stall`)."""

    pieces: list
    then: str = "end"

    def send(self, handler):
        handler.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        for piece in filter(None, self.pieces):
            handler.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        if self.then == "end":
            handler.wfile.write(b"0\r\n\r\n")
        else:
            Raw(b"", self.then).send(handler)


@dataclass
class Raw:
    data: bytes
    then: str = "cut"

    def send(self, handler):
        handler.wfile.write(self.data)
        if self.then == "stall":
            handler.rfile.read(1)
            handler.server.remote.hung_up.set()
        handler.close_connection = True


def event(data):
    return b"data: %b\n\n" % (data if isinstance(data, bytes) else json.dumps(data).encode())


def error(status, message, headers=None, **fields):
    return Plain({"error": {"message": message, **fields}}, status, headers or {})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        self.server.remote.connections.append(self.connection)
        with contextlib.suppress(OSError):
            super().handle()

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, body, self.client_address[1])
        self.server.remote.answer(seen).send(self)

    do_GET = do_POST = do_CONNECT = serve


class Remote:
    def __init__(self, tls=None):
        self.seen = []
        self.connections = []
        self.hung_up = threading.Event()  # the client left a stalled answer
        self._answers = defaultdict(deque)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.remote = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
        self.drop_connections()

    def on(self, path_end, *answers):
        """Each answer, or function from a request to one, serves once. The last serves from then on."""
        self._answers[path_end] = deque(answers)

    def requests(self, path_end):
        return [seen for seen in self.seen if seen.path.endswith(path_end)]

    def drop_connections(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def answer(self, seen):
        self.seen.append(seen)
        for path_end, answers in self._answers.items():
            if seen.target.partition("?")[0].endswith(path_end):
                answer = answers.popleft() if len(answers) > 1 else answers[0]
                return answer(seen) if callable(answer) else answer
        return error(404, "no such path")
