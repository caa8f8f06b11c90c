"""A provider on loopback, with the plain model's cache behind the real wire formats.

A request's `x-trouble` header asks for a failure: a status, "flaky" (529 at the first attempt),
"drop" (no answer), "cut" (half an answer), or "hold" (half, and the rest once `release` is set).
A request with the word in `REFUSED` gets a 400, or the status in its `x-refusal` header.
"""

import base64
import gzip
import json
import re
import struct
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Event, Lock, Thread
from typing import NamedTuple
from urllib.parse import unquote

from tests.support.provider import Provider, Request

ANSWER = "The parcel left on Tuesday."
REFUSED = "unacceptable"
COOKIE = "session=SECRET-cookie"


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes


class StandIn(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.lock, self.release = Lock(), Event()
        self.reset()
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self, pause=20):
        """Each request is taken to come `pause` seconds after the one before."""
        self.pause, self.served = pause, []
        self.provider, self.numbers = Provider(), count()
        self.received, self.sent = [], {}
        self.release.clear()

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._receive()
        self._send(200, "application/json", [b'{"data": [], "has_more": false}'])

    def _receive(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.received.append(Received(self.path, headers, body))
        return gzip.decompress(body) if headers.get("content-encoding") == "gzip" else body

    def do_POST(self):
        raw, trouble = self._receive(), self.headers.get("x-trouble", "")
        if trouble == "flaky" and self.headers["x-stainless-retry-count"] == "0":
            trouble = "529"
        if REFUSED.encode() in raw:
            trouble = self.headers.get("x-refusal", "400")
        if trouble == "drop":
            self.close_connection = True
        elif trouble.isdigit():
            error = {"type": "error", "error": {"type": "api_error", "message": "Bad SECRET-key"}}
            self._send(int(trouble), "application/json", [json.dumps(error).encode()])
        elif "count_tokens" in self.path:
            self._send(200, "application/json", [b'{"input_tokens": 7}'])
        else:
            self._generate(json.loads(raw), trouble)

    def _generate(self, body, trouble):
        path = unquote(self.path.partition("?")[0])
        api = next(
            (api for end, api in _APIS.items() if re.search(f"(?:{end})$", path)), "messages"
        )
        in_url = re.search(r"/models?/([^/]+?)(?:/invoke|/converse|:\w*(Predict|Content))", path)
        with self.server.lock:
            number = next(self.server.numbers)
            request = Request(body, self.server.pause * number, api, in_url[1] if in_url else "")
            usage = self.server.provider.serve(request)
            self.server.served.append(request)
        name = f"reply_{number}"
        whole, events = _REPLIES[api]({"id": name, "model": request.model_id}, usage)
        if path.endswith("response-stream"):
            kind, chunks = "application/vnd.amazon.eventstream", list(map(_frame, events))
        elif path.endswith("converse-stream"):
            chunks = [_aws_frame(*item) for event in events for item in event.items()]
            kind = "application/vnd.amazon.eventstream"
        elif body.get("stream") or path.endswith("streamGenerateContent"):
            kind, chunks = "text/event-stream", list(map(_event, events))
            chunks += [b"data: [DONE]\n\n"] * (api == "chat")
        else:
            kind, chunks = "application/json", [json.dumps(whole).encode()]
        self.server.sent[name] = b"".join(chunks)
        self._send(200, kind, chunks, trouble)

    def _send(self, status, kind, chunks, trouble=""):
        self.send_response(status)
        headers = {"Content-Type": kind, "Set-Cookie": COOKIE, "retry-after-ms": "1"}
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            headers["Content-Encoding"] = "gzip"
            packer = zlib.compressobj(wbits=31)
            chunks = [packer.compress(each) + packer.flush(zlib.Z_SYNC_FLUSH) for each in chunks]
            chunks[-1] += packer.flush()
        if 300 <= status < 400:
            headers["Location"] = self.headers["x-location"]
        for name, value in (headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for number, chunk in enumerate([*chunks, b""]):
                if number == 1 and trouble == "cut":
                    self.close_connection = True
                    return
                if number == 1 and trouble == "hold":
                    self.server.release.wait(60)
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))


def _messages(names, usage):
    text = {"type": "text", "text": ANSWER}
    whole = {**names, "type": "message", "role": "assistant", "content": [text], "usage": usage}
    opening = whole | {"content": [], "usage": usage | {"output_tokens": 1}}
    ending = {"stop_reason": "end_turn"}
    output = {"output_tokens": usage["output_tokens"]}
    return whole | ending, [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": text | {"text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": text | {"type": "text_delta"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": output},
        {"type": "message_stop"},
    ]


def _chat(names, usage):
    said, choice = {"role": "assistant", "content": ANSWER}, {"index": 0, "finish_reason": "stop"}
    whole = {**names, "object": "chat.completion", "created": 1, "usage": usage}
    chunk = whole | {"object": "chat.completion.chunk"}
    return whole | {"choices": [choice | {"message": said}]}, [
        chunk | {"choices": [choice | {"delta": said}], "usage": None},
        chunk | {"choices": []},
    ]


def _responses(names, usage):
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    said = {"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}
    whole = {**names, "object": "response", "status": "completed", "output": [said], "usage": usage}
    return whole, [
        {"type": "response.created", "response": whole | {"output": [], "usage": None}},
        {"type": "response.completed", "response": whole},
    ]


def _converse(_, usage):
    said = {"role": "assistant", "content": [{"text": ANSWER}]}
    ending, counts = {"stopReason": "end_turn"}, {"usage": usage, "metrics": {"latencyMs": 1}}
    return {"output": {"message": said}, **ending, **counts}, [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": ANSWER}}},
        {"messageStop": ending},
        {"metadata": counts},
    ]


def _gemini(names, usage):
    said = {"content": {"role": "model", "parts": [{"text": ANSWER}]}}
    opening = {"responseId": names["id"], "modelVersion": names["model"], "candidates": [said]}
    ending = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}
    return opening | {"usageMetadata": usage}, [opening, opening | ending]


_APIS = {
    "/completions": "chat",
    "/responses": "responses",
    "/converse(-stream)?": "converse",
    "Content": "gemini",
}
_REPLIES = {
    "messages": _messages,
    "chat": _chat,
    "responses": _responses,
    "converse": _converse,
    "gemini": _gemini,
}


def _event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _frame(event):
    return _aws_frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


def _aws_frame(kind, event):
    """One message of an AWS event stream."""
    payload = json.dumps(event).encode()
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in ((b":event-type", kind.encode()), (b":message-type", b"event"))
    )
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    for rest in headers + payload, b"":
        frame += struct.pack(">I", zlib.crc32(frame)) + rest
    return frame
