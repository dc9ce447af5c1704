import json
import random
import re

import pytest

from evalconf.core.messages import parse_if_json
from support.spans import calls, chat, export, gives, refund, says, span, tool
from support.workspace import shared_data

FIRST = f"{1:032x}"
# Each file, whether it marks a tool's failure, and what it holds of the passages.
SAMPLES = {
    "anthropic-messages.jsonl": (True, None),
    "openai-chat.jsonl": (False, None),
    "openai-responses.jsonl": (False, None),
    "langsmith-langgraph.jsonl": (True, "text"),
    "langfuse-sdk.otlp.json": (True, "text"),
    "openinference.otlp.json": (True, "text"),
    "otel-genai.otlp.json": (True, "ids"),
    "otel-genai.otlp.pb": (True, "ids"),
    "otel-genai-log-events.otlp.json otel-genai-log-events.otlp-logs.json": (False, None),
    "otel-genai-span-events.otlp.json": (True, None),
    "pydantic-ai-v1-events.otlp.json": (True, None),
    "traceloop-indexed.otlp.json": (False, None),
}


def expected():
    return json.loads(shared_data("traces/expected.json").read_text())


def path(trace):
    return [step.get("role") or step.get("name") or step["kind"] for step in trace["steps"]]


def assert_holds(trace, wanted):
    assert (trace["input"], trace["draft"]) == (wanted["input"], wanted["output"])
    made = [step for step in trace["steps"] if step["kind"] == "tool"]
    for step, call in zip(made, wanted["tool_calls"], strict=True):
        assert (step["name"], step["arguments"]) == (call["name"], call["arguments"])
        if "result" in call:
            assert (parse_if_json(step["result"]), step["error"]) == (call["result"], False)
        else:
            assert call["error_contains"] in step["result"]
    counts = [trace["usage"][key] for key in ("model_calls", "tokens_in", "tokens_out")]
    assert counts == [wanted[key] for key in ("model_calls", "input_tokens", "output_tokens")]


@pytest.mark.parametrize("names", SAMPLES)
def test_what_real_sdks_export(load, names):
    truth, (marks_failure, passages) = expected(), SAMPLES[names]
    found = load(*(shared_data(f"traces/{name}") for name in names.split()))
    assert load.said["warnings"] == []
    for trace, wanted in zip(found, truth["conversations"], strict=True):
        assert_holds(trace, wanted)
        said = [(step["role"], step["text"]) for step in trace["steps"] if "role" in step]
        history = [tuple(message.values()) for message in wanted["history"]]
        opening = [("system", truth["system"]), *history, ("user", wanted["input"])]
        assert said[: len(opening)] == opening
    assert path(found[1])[2:] == ["assistant", "get_order", "get_order", "assistant"]
    assert found[1]["steps"][4]["error"] == marks_failure
    documents = truth["conversations"][0]["retrievals"][0]["documents"] if passages else []
    assert found[0]["retrieved"] == [
        {"ref": one["id"], "text": one["text"] if passages == "text" else ""} for one in documents
    ]
    ids = truth["trace_ids_in_conversation_order"][names.split()[0]]
    assert ids[0].startswith("lines") or ids == [trace["id"] for trace in found]


def test_what_the_langfuse_server_exports(load):
    others = expected()["other_conversations"]
    found = {t["input"]: t for t in load(*(shared_data(f"traces/{name}") for name in others))}
    for wanted in others.values():
        assert_holds(found[wanted["input"]], wanted)
        assert "tool" not in path(found[wanted["input"]])


def test_spans_without_content_are_counted_and_wait_for_their_logs(load):
    assert load(shared_data("traces/otel-genai-log-events.otlp.json")) == []
    assert load.said["without_content"] == 3
    assert "CAPTURE_MESSAGE_CONTENT" in load.said["warnings"][0]
    found = load(shared_data("traces/otel-genai-log-events.otlp-logs.json"))
    assert_holds(found[0], expected()["conversations"][0])


def test_a_tools_name_alone_is_no_content(load):
    bare = span(2, 1, gen_ai__operation__name="execute_tool", gen_ai__tool__name="get_order")
    assert load(export(span(1), bare)) == []
    assert load.said["without_content"] == 1


@pytest.mark.parametrize("name", ["spans.jsonl", "lines.json"])
def test_a_collectors_lines_in_any_order_make_one_trace(load, workspace, name):
    lines = "".join(json.dumps(export(one)) + "\n" for one in reversed(refund()))
    (trace,) = load(workspace.write(name, "\ufeff" + lines))
    assert path(trace) == ["system", "user", "get_order", "assistant"]
    assert trace["created"] == "2026-05-28T20:26:40Z"
    assert trace["usage"] == {"model_calls": 2, "tokens_in": 20, "tokens_out": 4, "seconds": 5}


def test_a_trace_that_is_cut_over_two_imports_is_whole(load):
    load(export(*refund()[2:]))
    (trace,) = load(export(*refund()[:2]))
    assert (trace["draft"], trace["usage"]["model_calls"]) == ("It has shipped.", 2)
    load(export(*refund()))
    assert load.said["unchanged"] == 1


def test_side_calls_give_no_draft_but_their_tools_are_steps(load):
    asked, call = [says("user", "Refund me")], calls("delegate")
    (trace,) = load(
        export(
            span(1, input__value="Refund me", output__value="Done. Regards", plan="Pro"),
            chat(2, asked, call, 1),
            tool(3, "delegate", {}, 1),
            chat(4, [says("user", "Pay out")], calls("pay", "c2", amount=5), 3),
            tool(5, "pay", {"amount": 5}, 3, error="no funds"),
            chat(6, [*asked, call, gives("ok")], says("assistant", "Done."), 1),
            chat(7, [says("user", "Give this a title")], says("assistant", "A refund"), 1),
        )
    )
    assert (trace["input"], trace["draft"]) == ("Refund me", "Done. Regards")
    assert path(trace) == ["user", "delegate", "pay", "assistant"]
    assert (trace["steps"][2]["result"], trace["steps"][2]["error"]) == ("no funds", True)
    assert trace["metadata"] == {"plan": "Pro"}


def test_a_call_that_two_libraries_trace_counts_once(load):
    asked, reply = [says("user", "Hi")], says("assistant", "Hello")
    (trace,) = load(export(chat(1, asked, reply), chat(2, asked, reply, 1)))
    assert (path(trace), trace["usage"]["tokens_in"]) == (["user", "assistant"], 10)


def test_an_sdks_own_span_beside_its_instrumentations_counts_once(load):
    own = span(3, 1, start=2, gen_ai__operation__name="chat", gen_ai__usage__input_tokens=10)
    call = chat(2, [says("user", "Hi")], says("assistant", "Hello"), 1)
    (trace,) = load(export(span(1), call, own))
    assert (trace["usage"]["model_calls"], trace["usage"]["tokens_in"]) == (1, 10)


def test_an_earlier_answer_is_not_the_draft_of_a_call_that_ended_in_a_tool(load):
    asked = [says("user", "Hi"), says("assistant", "Hello"), says("user", "Cancel")]
    (trace,) = load(export(chat(1, asked, calls("cancel"))))
    assert (trace["input"], trace["draft"]) == ("Cancel", "")
    assert "the draft is empty in 1 trace" in load.said["warnings"][0]


def test_indexed_messages_are_sorted_by_number(load):
    turns = {f"gen_ai__prompt__{n}__content": f"turn {n}" for n in sorted(range(12), key=str)}
    (trace,) = load(export(span(1, **turns, gen_ai__completion__0__content="Bye")))
    assert [step["text"] for step in trace["steps"]] == [*(f"turn {n}" for n in range(12)), "Bye"]


def test_messages_that_were_cut_off_are_reported(load):
    cut = json.dumps([says("user", "Hi")])[:30]
    (trace,) = load(export(chat(1, cut, says("assistant", "Hello"))))
    assert (trace["draft"], path(trace)) == ("Hello", ["assistant"])
    assert "cut off" in load.said["warnings"][0]


def logged(messages, reply, **more):
    message = {"role": "assistant", "content": reply}
    usage = {"prompt_tokens": 10, "completion_tokens": 1}
    response = {"choices": [{"message": message}], "usage": usage}
    return {"request": {"messages": messages}, "response": response, **more}


@pytest.mark.parametrize("seed", range(3))
def test_interleaved_conversations_that_begin_alike_stay_apart(load, seed):
    rows = []
    for name in "abc":
        messages = []
        for question, reply in (("Hi", "Hello"), (f"I am {name}", "Go on"), ("Bye", name)):
            messages = [*messages, {"role": "user", "content": question}]
            rows.append(logged(messages, reply, customer=name))
            messages = [*messages, {"role": "assistant", "content": reply}]
    random.Random(seed).shuffle(rows)
    found = load(rows, name="log.jsonl")
    assert sorted((t["draft"], t["steps"][2]["text"], t["usage"]["tokens_in"]) for t in found) == [
        (name, f"I am {name}", 30) for name in "abc"
    ]


def test_a_retry_belongs_to_the_call_that_failed(load):
    asked = [{"role": "user", "content": "Hi"}]
    failed = {"request": {"messages": asked}, "response": {"error": {"message": "overloaded"}}}
    (trace,) = load([failed, logged(asked, "Hello")], name="log.jsonl")
    assert (path(trace), trace.get("error")) == (["user", "assistant"], None)


def test_responses_that_name_the_previous_one_are_one_conversation(load):
    call = {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c", "output": "here"}
    reply = {"type": "message", "role": "assistant", "content": "Found"}
    requests = {"input": "Find it"}, {"input": [result], "previous_response_id": "r0"}
    rows = [
        {
            "request": {"model": "m", "instructions": "Be brief.", **request},
            "response": {"id": f"r{at}", "object": "response", "output": [output]},
        }
        for at, (request, output) in enumerate(zip(requests, (call, reply), strict=True))
    ]
    (trace,) = load(rows, name="log.jsonl")
    assert path(trace) == ["system", "user", "find", "assistant"]
    assert trace["steps"][2]["result"] == "here"


def test_langsmiths_decorated_functions_and_nested_runs(load):
    def run(name, kind, inputs, outputs, *children):
        own = {"id": name, "name": name, "run_type": kind, "inputs": inputs, "outputs": outputs}
        return own | {"child_runs": list(children), "prompt_tokens": 10, "completion_tokens": 1}

    documents = [{"page_content": "30 days", "metadata": {"source": "returns.md"}}]
    call = logged([{"role": "user", "content": "Context: 30 days. How long?"}], "30 days.")
    search = run("search", "retriever", {"query": "returns"}, {"output": documents})
    model = run("model", "llm", call["request"], call["response"])
    root = run("app", "chain", {"question": "How long?"}, {"output": "30 days."}, search, model)
    (trace,) = load({"runs": [root]})
    assert (trace["id"], trace["input"], trace["usage"]["tokens_in"]) == ("app", "How long?", 10)
    assert trace["retrieved"] == [{"ref": "returns.md", "text": "30 days"}]


def test_a_reply_that_is_nested_too_deeply_costs_no_other_trace(load):
    deep = chat(1, [says("user", "Hi")], "replaced", trace=2)
    (reply,) = (one for one in deep["attributes"] if one["key"] == "gen_ai.output.messages")
    reply["value"]["stringValue"] = json.loads("[" * 300 + "]" * 300)
    assert "It has shipped." in [trace.get("draft") for trace in load(export(*refund(), deep))]
    assert "nested more than" in str(load.said)


def test_langfuses_table_of_traces(load, workspace):
    rows = (
        'id,timestamp,sessionId,input,output\nt1,2026-06-02T10:00:00Z,s,"{""query"":""Hi""}",Yo\n'
    )
    (trace,) = load(workspace.write("export.csv", rows))
    assert [trace[key] for key in ("input", "draft", "session_id")] == ["Hi", "Yo", "s"]


def test_redaction_covers_steps_and_the_spans_that_are_kept(load, workspace):
    result = json.dumps({"note": "call\n0171 2345678", "owner": "jürgen@example.org"})
    spans = export(*refund("I am ada@example.org", result))
    load(spans, flags=["--no-redact"])
    load(spans)
    (trace,) = load(spans, flags=["--no-redact"])
    assert re.fullmatch(r"I am \w+@redacted\.example", trace["input"])
    note, owner = parse_if_json(trace["steps"][2]["result"]).values()
    assert re.fullmatch(r"call\n0100 0\d{6}", note) and owner.endswith("@redacted.example")
    files = b"".join(file.read_bytes() for file in workspace.root.glob(".evalconf/*.db*"))
    assert b"example.org" not in files and b"2345678" not in files


@pytest.mark.parametrize(
    ("name", "content", "flags", "cause"),
    [
        ("a.json", json.dumps(export(*refund()))[:-40], [], "a.json: not valid JSON"),
        ("a.json", export({"name": "x"}), [], "record 1: a span needs a traceId"),
        ("a.jsonl", [export(*refund()), {"resourceSpans": [1]}], [], "a.jsonl:2: this is not OTLP"),
        ("a.json", export(), [], "holds no traces"),
        ("a.pb", b"\n\x7fshort", [], "is cut off"),
        ("a.jsonl", [{"draft": "x"}], ["--format", "langsmith"], "a.jsonl:1: a run needs an id"),
    ],
)
def test_a_faulty_file_is_named_and_adds_nothing(load, workspace, name, content, flags, cause):
    workspace.write(name, content)
    assert cause in workspace.run("traces", "import", name, *flags, code=2).text
    assert workspace.run("traces", "list", "--json").json["traces"] == []


def changed(value, chance):
    """With one value somewhere in it, even in JSON in a text, swapped for one of another kind."""
    if isinstance(inner := parse_if_json(value), dict | list) and inner and chance.random() < 0.95:
        inner = inner.copy()
        at = chance.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
        inner[at] = changed(inner[at], chance)
        return json.dumps(inner) if isinstance(value, str) else inner
    return chance.choice([None, -1, 2**63, True, "", "x", [], [[None]], {}, {"role": []}])


def test_any_damage_to_a_file_gives_traces_or_exit_2(load, workspace):
    chance = random.Random(1)
    call = logged([{"role": "user", "content": "Hi"}], "Hello")
    taken, given = call.values()
    run = {"id": "r", "run_type": "llm", "inputs": taken, "outputs": given}
    seen = {"id": "o", "type": "GENERATION", "startTime": 1, "input": taken, "output": given}
    codes = set()
    for row in [export(*refund()), call, run, {"id": "t", "observations": [seen]}] * 15:
        workspace.write("a.jsonl", [row, changed(changed(row, chance), chance)])
        codes.add(workspace.run("traces", "import", "a.jsonl", code=None).code)
    assert codes == {0, 2}


def test_list_and_show_print_users_text_as_text(load, workspace):
    load(export(*refund("[bold]Where\x1b[2J is it?")))
    for command in (["list"], ["show", FIRST]):
        said = workspace.run("traces", *command).stdout
        assert "[bold]Where" in said and "It has shipped." in said and "\x1b" not in said


def test_the_start_of_an_id_leads_to_the_whole(load, workspace):
    load(export(*refund()))
    assert f"did you mean '{FIRST}'" in workspace.run("traces", "show", "0000", code=2).text
