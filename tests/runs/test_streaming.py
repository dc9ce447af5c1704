"""HTTP targets that stream, from a server on loopback that sends each case's own bytes."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from evalconf.calls.replies import Splitter
from support.model_server import Reply

OPENAI = {"stream": "sse", "output": "choices[0].delta.content"}
DONE = "data: [DONE]\n\n"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        case = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", case.get("type", "text/event-stream"))
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        for part in case["parts"]:
            if isinstance(part, float):
                time.sleep(part)
            else:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(part.encode()), part.encode()))
        self.wfile.write(b"" if case.get("drops") else b"0\r\n\r\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def answer(evals):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def run(settings, *parts, **case):
        http = {"url": f"http://127.0.0.1:{server.server_port}", "retries": 0, **settings}
        evals.setup([{"parts": parts, **case}], targets={"t": {"http": http}}).run(code=None)
        return evals.cases()["c0"]

    yield run
    server.shutdown()
    server.server_close()


def sse(value, name=None):
    return f"event: {name}\n" * bool(name) + f"data: {json.dumps(value)}\n\n"


def delta(**fields):
    return sse({"choices": [{"delta": fields, "finish_reason": None}]})


@pytest.mark.parametrize(
    ("settings", "parts"),
    [
        (
            OPENAI,
            [
                ": ping\n\n",
                delta(content="o"),
                delta(content="k \ud83d"),
                delta(content="\ude00"),
                DONE,
            ],
        ),
        ({"stream": "sse"}, [sse(["a"], "sources"), "data: ok\r\n\r\n", "data:  😀\r\n\r\n"]),
        ({"stream": "sse", "output": "t"}, [sse({"t": text}) for text in ("o", "ok", "ok 😀")]),
        (
            {"stream": "sse", "output": "delta.text"},
            [sse({}, "message_start"), sse({"delta": {"text": "ok 😀"}}), sse({}, "message_stop")],
        ),
        (
            {"stream": "ndjson", "output": "t"},
            ['{"t": "ok", "done": false}\n{"t"', ': " 😀", "done": false}\n', '{"done": true}'],
        ),
    ],
    ids=["openai", "plain", "growing", "anthropic", "ollama"],
)
def test_the_pieces_are_the_answer(answer, settings, parts):
    case = answer(settings, *parts)
    assert (case["outcome"], case["output"]) == ("pass", "ok 😀")


def test_pieces_that_happen_to_repeat_are_all_kept(answer):
    case = answer(OPENAI, *(delta(content=piece) for piece in ("", "1", "10", "100")), DONE)
    assert case["output"] == "110100"


def test_a_whole_reply_may_hold_a_conversation_and_passages_of_any_shape(answer):
    calls = [{"id": "1", "function": {"name": "book", "arguments": "{}"}}]
    log = [{"role": "assistant", "tool_calls": calls}, {"role": "assistant", "content": "ok"}]
    paths = {"messages": "log", "retrieved": "hits[].{ref: at, text: said}"}
    reply = json.dumps({"log": log, "hits": [{"at": "a.md", "said": "A"}]})
    case = answer(paths, reply, type="application/json")
    assert (case["output"], case["tool_calls"][0]["name"]) == ("ok", "book")
    assert case["retrieved"] == [{"ref": "a.md", "text": "A"}]


def test_bytes_may_be_cut_anywhere():
    splitter, stream = (
        Splitter("sse"),
        "data: ü\u2028\r\ndata: b\r\n\r\nevent: x\rdata:c\r\r".encode(),
    )
    events = [event for byte in stream for event in splitter.feed(bytes([byte]))]
    assert [(event.name, event.text) for event in events] == [("", "ü\u2028\nb"), ("x", "c")]


def test_the_first_token_is_timed_and_sources_and_tool_calls_are_kept(answer, evals):
    waited = {"type": "equals", "of": "data.first_token >= `0.2`", "value": True}
    evals.config["checks"] = {"waited": waited}
    paths = {"retrieved": "sources[].{ref: at, text: said}", "tool_calls": "choices[0].delta.calls"}
    pieces = [{"name": "book", "arguments": '{"n"'}, {"arguments": ": 2}"}]
    calls = [delta(calls=[{"index": 0, "function": piece}]) for piece in pieces]
    sources = sse([{"at": "a.md", "said": "A"}], "sources")
    parts = [sources, delta(content=""), 0.2, delta(content="ok"), *calls, DONE]
    case = answer(OPENAI | paths, *parts)
    assert case["outcome"] == "pass"
    assert case["retrieved"] == [{"ref": "a.md", "text": "A"}]
    assert case["tool_calls"] == [{"name": "book", "arguments": {"n": 2}}]


@pytest.mark.parametrize(
    ("settings", "parts", "case", "said"),
    [
        ({}, [delta(content="ok"), DONE], {}, "set `stream: sse`"),
        ({}, [delta(content="ok"), DONE], {"type": "text/plain"}, "set `stream: sse`"),
        ({}, ['{"t": "ok"}\n{"t": "!"}\n'], {"type": "application/json"}, "set `stream: ndjson`"),
        ({"stream": "sse"}, ["data: ok\n\n"], {"drops": True}, "the stream broke off"),
        (OPENAI, [delta(content="ok")], {}, "broke off at event 2, with no mark of its end"),
        (OPENAI, [delta(content="ok"), 'data: {"cho'], {}, "in the middle of an event"),
        ({"stream": "sse", "done": "bye"}, ["data: ok\n\n"], {}, "with no mark of its end"),
        (OPENAI, [delta(content="ok"), sse({"error": "busy"}), DONE], {}, "reported an error"),
        (OPENAI, [sse({"token": "ok"}), DONE], {}, "no event of the stream has anything at"),
        ({"stream": "sse"}, [sse({"token": "ok"}), DONE], {}, "set `output`"),
        (OPENAI, ['{"text": "ok"}'], {"type": "application/json"}, "holds no event"),
    ],
)
def test_a_stream_that_is_undeclared_or_not_whole_is_an_error(answer, settings, parts, case, said):
    found = answer(settings, *parts, **case)
    assert (found["outcome"], said in found["error"]) == ("error", True), found


def call(call_id, name, arguments, index=0):
    function = {"name": name, "arguments": arguments}
    return delta(tool_calls=[{"index": index, "id": call_id, "function": function}])


def ending(reason):
    return sse({"choices": [{"delta": {}, "finish_reason": reason}]})


@pytest.mark.parametrize(
    "calls",
    [
        [call("a", "book", '{"n": 1}'), call("b", "mail", "{}")],
        [call("", "book", '{"n": 1}', None), call("", "mail", "{}", None)],
        [call("a", "bo", ""), call("b", "mail", "{}"), call("a", "ok", '{"n": 1}')],
        [call("a", "book", '{"n"'), call("a", "mail", "{}", 1), call("a", "book", ": 1}")],
        [call("a", "book", '{"n"'), call("b", None, ": 1}"), call("c", "mail", "{}", 1)],
    ],
    ids=["by id", "by neither", "name in pieces", "by index", "an id for each piece"],
)
def test_streamed_calls_are_told_apart(answer, calls):
    paths = {"tool_calls": "choices[0].delta.tool_calls"}
    case = answer(OPENAI | paths, *calls, ending("tool_calls"), delta(content="ok"), DONE)
    made = [(one["name"], one["arguments"]) for one in case["tool_calls"]]
    assert (case["outcome"], made) == ("pass", [("book", {"n": 1}), ("mail", {})])


@pytest.mark.parametrize("rest", [[], [delta(content="It is")]])
def test_a_stream_that_stops_after_a_tool_round_is_an_error(answer, rest):
    parts = [delta(content="ok, I look."), call("a", "book", "{}"), ending("tool_calls"), *rest]
    case = answer(OPENAI | {"tool_calls": "choices[0].delta.tool_calls"}, *parts)
    assert (case["outcome"], "broke off" in case["error"]) == ("error", True)


def parts(*own, **fields):
    return sse({"content": {"parts": own}, **fields})


@pytest.mark.parametrize(
    ("output", "events"),
    [
        (OPENAI["output"], [delta(content=[{"type": "thinking", "thinking": [{"text": "Hm."}]}])]),
        (OPENAI["output"], [delta(reasoning_content="Hm.")]),
        ("content.parts[0].text", [parts({"text": "Hm.", "thought": True})]),
        ("delta", [sse({"type": "reasoning-delta", "delta": "Hm."})]),
    ],
)
def test_reasoning_is_never_the_answer(answer, output, events):
    said = {"content.parts[0].text": parts({"text": "ok"}), "delta": sse({"delta": "ok"})}
    settings = {"stream": "sse", "output": output}
    case = answer(settings, *events, said.get(output, delta(content="ok")), DONE)
    assert (case["output"], case["reasoning"]) == ("ok", "Hm.")


@pytest.mark.parametrize("mark", [{}, {"partial": False}, {"type": "final"}])
def test_a_last_event_that_repeats_the_text_does_not_double_it(answer, mark):
    events = [parts({"text": piece}) for piece in ("It ", "is ", "ok")]
    settings = {"stream": "sse", "output": "content.parts[0].text"}
    assert answer(settings, *events, parts({"text": "It is ok"}, **mark))["output"] == "It is ok"


@pytest.mark.parametrize(
    ("earlier", "sends", "output"),
    [
        (["It", "It is", "It is ok"], None, "10"),
        (["It", " is ok"], None, "110"),
        (["ok"], None, None),
        (["ok"], "cumulative", "10"),
        (["ok"], "pieces", "110"),
    ],
)
def test_pieces_or_cumulative_text_is_decided_for_the_endpoint(
    evals, server, earlier, sends, output
):
    server.answer = lambda call: Reply(raw="".join(sse({"t": t}) for t in call.body["t"]).encode())
    http = {"url": "${MODEL_URL}", "stream": "sse", "output": "t", "sends": sends, "retries": 0}
    evals.setup([{"t": earlier}, {"t": ["1", "10"]}], targets={"t": {"http": http}})
    evals.run("--concurrency", 1, code=None)
    case = evals.cases()["c1"]
    assert case["output"] == output if output else "set `sends`" in case["error"]


@pytest.mark.parametrize("stream", [None, "sse"])
def test_an_endpoints_own_ending_is_an_error_until_it_is_listed(answer, stream):
    reply = {"t": "ok", "stop_reason": "Handed-Over"}
    sent, kind = (sse(reply), "text/event-stream") if stream else (json.dumps(reply), "text/json")
    settings = {"stream": stream, "output": "t"}
    assert "whole_endings" in answer(settings, sent, type=kind)["error"]
    assert answer(settings | {"whole_endings": ["Handed-Over"]}, sent, type=kind)["output"] == "ok"
