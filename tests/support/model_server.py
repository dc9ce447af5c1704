"""A loopback server that speaks the protocols of OpenAI, Anthropic and Gemini."""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SIGNATURE = "c2lnbmVk"


@dataclass
class Reply:
    text: str | None = "fine"
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    truncated: bool = False
    refused: bool = False
    tool: tuple | None = None  # a name and its arguments
    thinking: str = ""  # with a signature, where the protocol has one
    cached: int = 0  # of the 100 input tokens
    raw: object = None  # sent as it is, in place of a completion


@dataclass
class Call:
    path: str
    headers: dict
    body: dict
    at: float

    @property
    def prompt(self):
        """The last message's text."""
        turn = (self.body.get("messages") or self.body["contents"])[-1]
        content = turn.get("content", turn.get("parts"))
        return content if isinstance(content, str) else content[0]["text"]


def verdict(word, reason="because", quote=None):
    return json.dumps({"quote": quote, "verdict": word, "reason": reason})


class ModelServer(ThreadingHTTPServer):
    """Set `answer` to a function of a Call that gives a Reply or a text. By default it echoes."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_address[1]}"
        self.url = f"{self.origin}/v1"
        self.answer = lambda call: call.prompt
        self.reported_model = "served-1"
        self.calls = []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self._is_stopped = False
        self._serving = threading.Thread(target=self._serve, daemon=True)
        self._serving.start()

    def _serve(self):
        """`serve_forever` would poll for its end."""
        while not self._is_stopped:
            self.handle_request()

    def script(self, *replies):
        """Give these replies in order, and the last from then on."""
        left = list(replies)
        self.answer = lambda call: left.pop(0) if len(left) > 1 else left[0]

    def stop(self):
        if not self._is_stopped:
            self._is_stopped = True
            socket.create_connection(self.server_address).close()  # wakes it
            self._serving.join()
            self.server_close()

    def handle_error(self, request, client_address):
        """A client that timed out or was killed has gone away."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(self.path, headers, body, time.monotonic())
        with server.lock:
            server.calls.append(call)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            reply = server.answer(call)
            reply = reply if isinstance(reply, Reply) else Reply(reply)
            time.sleep(reply.delay)
        finally:
            with server.lock:
                server.in_flight -= 1
        self._send(reply)

    def do_GET(self):
        self.server.calls.append(Call(self.path, {}, {}, time.monotonic()))
        self._send(Reply("no such file", 404))

    def do_CONNECT(self):
        """As a proxy that lets nobody through."""
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.calls.append(Call(self.path, headers, {}, time.monotonic()))
        self._send(Reply("who are you?", 407))

    def _send(self, reply):
        body = reply.raw
        if body is None and reply.status != 200:
            body = {"type": "error", "error": {"type": "api_error", "message": reply.text}}
        elif body is None:
            protocol = _anthropic if self.path.endswith("/messages") else _openai
            protocol = _gemini if ":generateContent" in self.path else protocol
            body = protocol(reply, self.server.reported_model)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(reply.status)
            headers = {"Content-Type": "application/json", "Content-Length": len(content)}
            for name, value in (headers | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def _openai(reply, model):
    message = {"role": "assistant", "content": reply.text}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.refused:
        message |= {"content": None, "refusal": "I cannot help with that."}
    if reply.tool:
        function = {"name": reply.tool[0], "arguments": json.dumps(reply.tool[1])}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
    finish = "length" if reply.truncated else "tool_calls" if reply.tool else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": 100,
            "completion_tokens": 20,
            "total_tokens": 120,
            "prompt_tokens_details": {"cached_tokens": reply.cached},
        },
    }


def _anthropic(reply, model):
    content = [] if reply.refused or not reply.text else [{"type": "text", "text": reply.text}]
    if reply.thinking:
        content.insert(0, {"type": "thinking", "thinking": reply.thinking, "signature": SIGNATURE})
    if reply.tool:
        name, arguments = reply.tool
        content.append({"type": "tool_use", "id": "toolu_1", "name": name, "input": arguments})
    stop = "refusal" if reply.refused else "max_tokens" if reply.truncated else "end_turn"
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": stop,
        "usage": {
            "input_tokens": 100 - reply.cached,
            "cache_read_input_tokens": reply.cached,
            "output_tokens": 20,
        },
    }


def _gemini(reply, model):
    parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    if reply.text and not reply.refused:
        parts.append({"text": reply.text})
    if reply.tool:
        call = {"functionCall": {"name": reply.tool[0], "args": reply.tool[1]}}
        parts.append(call | ({"thoughtSignature": SIGNATURE} if reply.thinking else {}))
    finish = "SAFETY" if reply.refused else "MAX_TOKENS" if reply.truncated else "STOP"
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}],
        "modelVersion": model,
        "usageMetadata": {
            "promptTokenCount": 100,
            "cachedContentTokenCount": reply.cached,
            "candidatesTokenCount": 15,
            "thoughtsTokenCount": 5,
            "totalTokenCount": 120,
        },
    }


def completion(text, finish="stop", usage=None, **choice):
    """A reply in OpenAI's protocol, with an ending or a usage of the test's own."""
    body = _openai(Reply(text), "served-1")
    body["choices"][0] |= {"finish_reason": finish, **choice}
    return Reply(raw=body | ({} if usage is None else {"usage": usage}))
