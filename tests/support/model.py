"""A scripted chat-completions model on loopback: the only thing that the tests fake."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    name: str
    arguments: dict | str


def call(name, /, **arguments):
    return Call(name, arguments)


def bash(command, **arguments):
    return call("bash", command=command, **arguments)


def edit(path, old, new, **arguments):
    return call("edit_file", path=str(path), old_text=old, new_text=new, **arguments)


def read(path, **arguments):
    return call("read_file", path=str(path), **arguments)


def write(path, content):
    return call("write_file", path=str(path), content=content)


@dataclass
class Deltas:
    """Text in pieces. With `hold`, the stream stays open after them until that event is set."""

    pieces: list[str]
    hold: threading.Event | None = None
    reasoning: list[str] = field(default_factory=list)


@dataclass
class Raw:
    body: bytes | dict
    status: int = 200
    headers: dict = field(default_factory=dict)


class ScriptedModel:
    """Each request takes one step: text, Deltas, a Call, a list of text and Calls, or Raw.

    A step may also be a function of the request's body that returns one. With the script
    used up, `otherwise` is the step.
    """

    def __init__(self):
        self.steps = []
        self.otherwise = "ok"
        self.requests = []
        self.window = 200_000
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *steps):
        self.steps += steps

    def results(self):
        """The tool results in the latest request, in order."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    def heard(self):
        """The text of all the messages in the latest request."""
        return "\n".join(_text_of(message) for message in self.requests[-1]["messages"])

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _take(self, body):
        with self._lock:
            self.requests.append(body)
            number, step = len(self.requests), self.steps.pop(0) if self.steps else self.otherwise
        if problem := unanswered_calls(body["messages"]):
            return number, Raw({"error": {"message": problem}}, 400)
        return number, step(body) if callable(step) else step


def unanswered_calls(messages):
    """Real providers refuse a history whose calls and results do not pair up."""
    awaited = []
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in awaited:
                return f"a result for the unknown call {message['tool_call_id']}"
            awaited.remove(message["tool_call_id"])
        elif awaited:
            return f"no result for the calls {awaited}"
        else:
            awaited = [call["id"] for call in message.get("tool_calls") or ()]
    return None


def _text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _event(delta, finish=None, **extra):
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **extra}
    return f"data: {json.dumps(chunk)}\n\n".encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self._raw(Raw({"data": [{"id": "scripted", "context_length": self.server.model.window}]}))

    def do_POST(self):
        data = self.rfile.read(size := int(self.headers["Content-Length"]))
        if len(data) < size:  # the client was killed
            return
        number, step = self.server.model._take(json.loads(data))
        if isinstance(step, Raw):
            self._raw(step)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        calls = 0
        for part in step if isinstance(step, list) else [step]:
            if isinstance(part, Call):
                arguments = part.arguments if isinstance(part.arguments, str) else json.dumps(part.arguments)
                function = {"name": part.name, "arguments": arguments}
                self._chunks(
                    _event(
                        {"tool_calls": [{"index": calls, "id": f"c{number}_{calls}", "function": function}]}
                    )
                )
                calls += 1
            else:
                self._deltas(Deltas([part]) if isinstance(part, str) else part)
        usage = {"prompt_tokens": size // 4, "completion_tokens": 10}
        self._chunks(_event({}, "tool_calls" if calls else "stop", usage=usage), b"data: [DONE]\n\n", b"")

    def _deltas(self, deltas):
        self._chunks(*(_event({"reasoning_content": piece}) for piece in deltas.reasoning))
        self._chunks(*(_event({"content": piece}) for piece in deltas.pieces))
        while deltas.hold and not deltas.hold.wait(0.02) and not self.server.model._closing.is_set():
            pass

    def _chunks(self, *events):
        self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in events))

    def _raw(self, raw):
        is_json = isinstance(raw.body, dict)
        body = json.dumps(raw.body).encode() if is_json else raw.body
        self.send_response(raw.status)
        kind = "application/json" if is_json else "text/event-stream"
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **raw.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
