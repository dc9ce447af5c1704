import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from evalconf.cli.server.access import EXPORT_BYTES
from evalconf.core.spans.assembly import assemble_trace
from evalconf.traces import importing as spanned
from support.spans import export, refund, says, tool
from support.workspace import shared_data

JSON = {"Content-Type": "application/json"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def shown(workspace, number=1):
    return workspace.run("traces", "show", f"{number:032x}", "--json").json


def test_the_token_for_traces_can_do_nothing_else(connect):
    paths = connect("admin").get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path]] + [("get", "/docs")]
    sender = connect("sender")
    replies = {p: sender.request(m, p.format(name="docs", id="a")) for m, p in routes}
    allowed = sorted(path for path, reply in replies.items() if reply.status_code != 403)
    assert allowed == ["/health", "/v1/logs", "/v1/traces"]


def test_spans_that_come_late_twice_and_at_once_make_whole_traces(connect, workspace):
    sender = connect("sender")
    spans = [one for trace in (1, 2, 3) for one in reversed(refund(trace=trace))] * 2
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda one: sender.post("/v1/traces", json=export(one)), spans))
    assert {(reply.status_code, reply.text) for reply in replies} == {(200, "{}")}
    for number in (1, 2, 3):
        trace = shown(workspace, number)
        assert (trace["draft"], len(trace["steps"])) == ("It has shipped.", 4)
        assert trace["usage"]["tokens_in"] == 20


def test_log_records_join_their_spans(admin, workspace):
    for route, name in (("logs", "otlp-logs.json"), ("traces", "otlp.json")):
        body = shared_data(f"traces/otel-genai-log-events.{name}").read_bytes()
        assert admin.post(f"/v1/{route}", content=body, headers=JSON).status_code == 200
    trace = shown(workspace, 0x66A08C594B2EB9FEA4E44B119B667C51)
    assert (trace["draft"], trace["usage"]["tokens_in"]) == ("Have a good day.", 135)


def test_what_is_sent_is_redacted_as_the_config_says_now(admin, workspace):
    config = workspace.read("evals.yaml")
    spans = export(*refund("I am ada@example.org"))
    workspace.write("evals.yaml", "traces: [")
    assert admin.post("/v1/traces", json=spans).status_code == 503
    workspace.write("evals.yaml", config)
    assert admin.post("/v1/traces", json=spans).status_code == 200
    assert shown(workspace)["input"].endswith("@redacted.example")


def test_a_body_that_is_wrong_or_too_large_is_refused(admin, workspace):
    packed = JSON | {"Content-Encoding": "gzip"}
    good = json.dumps(export(*refund())).encode()
    for body, headers, status in [
        (good, {"Content-Type": "text/plain"}, 415),
        (good, JSON | {"Content-Encoding": "br"}, 415),
        (good, PROTOBUF, 400),
        (good, packed, 400),
        (gzip.compress(good)[:-9], packed, 400),
        (b"[]", JSON, 400),
        (b'{"draft": "x"}', JSON, 400),
        (json.dumps(export(*refund(), {"attributes": 1})).encode(), JSON, 400),
        (good + b" " * EXPORT_BYTES, JSON, 413),
        (gzip.compress(good + b" " * EXPORT_BYTES), packed, 413),
    ]:
        assert admin.post("/v1/traces", content=body, headers=headers).status_code == status
    assert workspace.run("traces", "list", "--json").json["traces"] == []


@pytest.fixture
def served(workspace, monkeypatch):
    """The address of the real command, in a project with a suite and no collection."""
    workspace.write(
        "app.py", "def answer(case):\n    return f\"{case['history']} {case['input']}\""
    )
    workspace.write(
        "evals.yaml",
        """
        targets: {app: {python: "app.py:answer"}}
        checks: {recalls: {type: regex, value: "Hello.*Where is it"}}
        suites: {support: {cases: cases.jsonl, target: app, checks: [recalls]}}
        """,
    )
    monkeypatch.setenv("EVALCONF_TRACES_TOKEN", "sender")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = workspace.fork("serve", "--port", 0)
    yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
    server.terminate()
    server.communicate()


def test_a_span_from_the_real_exporter_becomes_a_case_that_runs(served, workspace):
    headers = {"Authorization": "Bearer sender"}
    exporter = OTLPSpanExporter(
        f"{served}/v1/traces", headers=headers, compression=Compression.Gzip
    )
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("shop")
    asked = [says("user", "Hi"), says("assistant", "Hello"), says("user", "Where is it?")]
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(asked),
        "gen_ai.output.messages": json.dumps([says("assistant", "Lost.")]),
    }
    tool = {"gen_ai.tool.name": "find", "gen_ai.tool.call.result": "in Zürich"}
    with tracer.start_as_current_span("request") as root:
        tracer.start_span("tool", attributes=tool).end()
        tracer.start_span("chat", attributes=chat).end()
    provider.shutdown()
    workspace.run("traces", "to-cases", f"{root.get_span_context().trace_id:032x}")
    (case,) = workspace.lines("cases.jsonl")
    assert (case["input"], case["tool_results"]) == ("Where is it?", {"find": "in Zürich"})
    assert [message["content"] for message in case["messages"]] == ["Hi", "Hello", "Where is it?"]
    workspace.run("lock")
    assert "1/1" in workspace.run("run").text


def test_a_long_trace_is_put_together_once_when_it_is_read(connect, workspace, monkeypatch):
    sizes = []
    monkeypatch.setattr(
        spanned, "assemble_trace", lambda spans: sizes.append(len(spans)) or assemble_trace(spans)
    )
    sender = connect("sender")
    for first in range(1, 100, 20):
        batch = [tool(n, "look", {"n": n}) for n in range(first, first + 20)]
        assert sender.post("/v1/traces", json=export(*batch)).status_code == 200
    assert sizes == [20]
    assert [len(shown(workspace)["steps"]) for _ in range(2)] == [100, 100]
    assert sizes == [20, 100]
