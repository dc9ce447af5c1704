"""Absent is not empty: a check on tool calls passes only where all of them are known."""

import json
import random

import pytest

from support.evals import MODEL, counts
from support.messages import SHAPES
from support.model_server import Reply
from support.spans import export, span

BAN = {"type": "tool_called", "value": "wipe", "negate": True}
APP = """
def answer(case):
    return case["reply"]

def check(output, case, steps):
    return "wipe" not in str(steps)
"""
PYTHON = {"python": "app.py:answer"}
HTTP = {"url": "${MODEL_URL}", "output": "output"}
ASKED = [{"role": "user", "content": "Hi"}]
ANSWERED = [*ASKED, {"role": "assistant", "content": "ok"}]


def bans(evals, name="ban"):
    return [case["results"][name] for case in evals.cases().values()]


def test_each_check_on_calls_says_how_to_report_them_also_from_the_cache(evals):
    checks = {
        "ban": BAN,
        "none": {"type": "tool_calls", "value": []},
        "few": {"type": "max_tool_calls", "value": 0},
        "part": {"type": "contains", "of": "tool_calls", "value": "wipe", "negate": True},
        "own": {"python": "app.py:check"},
    }
    replies = [
        "ok",
        {"output": "ok", "messages": ASKED},
        {"output": "ok", "messages": [*ANSWERED, {"event": "guard"}]},
        {"output": "ok", "tool_calls": []},
        {"output": "ok", "tool_calls": None},
        {"output": "ok", "messages": ANSWERED},
    ]
    evals.workspace.write("app.py", APP)
    targets = {"t": PYTHON | {"depends_on": []}}
    text = {"text": {"type": "contains", "value": "ok"}}
    evals.setup([{"reply": one} for one in replies], targets=targets, checks=checks | text)
    for origin in ("live", "cached"):
        run = evals.run(code=4)
        assert run["calls"][origin] == len(replies)
        for name in checks:
            assert [one["outcome"] for one in bans(evals, name)] == ["error"] * 3 + ["pass"] * 3
        assert {one["outcome"] for one in bans(evals, "text")} == {"pass"}
        assert "return `tool_calls` ([] for none)" in bans(evals)[0]["reason"]
        assert "in 'messages', message 3" in bans(evals)[2]["reason"]


@pytest.mark.parametrize(
    ("paths", "outcomes"),
    [({}, ["error"] * 4), ({"tool_calls": "tool_calls"}, ["error", "pass", "pass", "pass"])],
)
def test_an_endpoint_must_say_where_its_calls_are(evals, server, paths, outcomes):
    server.answer = lambda call: Reply(raw={"output": "ok", **call.body["more"]})
    more = [{"calls": ["wipe"]}, {"tool_calls": []}, {"tool_calls": None}, {"role": "assistant"}]
    targets = {"t": {"http": HTTP | paths}}
    evals.setup([{"more": one} for one in more], targets=targets, checks={"ban": BAN}).run(code=4)
    assert [one["outcome"] for one in bans(evals)] == outcomes


def test_a_record_without_calls_is_not_one_with_none(evals):
    cases = [{"text": "ok"}, {"text": "ok", "messages": ASKED}, {"text": "ok", "tool_calls": []}]
    evals.setup(cases, checks={"ban": BAN}).run(code=4)
    assert [one["outcome"] for one in bans(evals)] == ["error", "error", "pass"]


def test_messages_that_stop_at_a_call_are_whole_only_if_that_is_the_answer(evals):
    def reply(output, name, **arguments):
        call = {"id": "1", "function": {"name": name, "arguments": json.dumps(arguments)}}
        return {"output": output, "messages": [*ASKED, {"role": "assistant", "tool_calls": [call]}]}

    replies = [
        reply("It is closed.", "look_up", account=7),
        reply("It is closed.", "final_answer", text="It is closed."),
        reply('{"closed": true}', "final_result", closed=True),
        reply("", "look_up", account=7),
    ]
    evals.workspace.write("app.py", APP)
    evals.setup([{"reply": one} for one in replies], targets={"t": PYTHON}, checks={"ban": BAN})
    evals.run(code=4)
    assert [one["outcome"] for one in bans(evals)] == ["error", "pass", "pass", "pass"]


def called(name, result, **arguments):
    call = {"id": "1", "function": {"name": name, "arguments": json.dumps(arguments)}}
    returned = {"role": "tool", "tool_call_id": "1", "content": result}
    return [{"role": "assistant", "tool_calls": [call]}, returned]


@pytest.mark.parametrize(
    "target", [PYTHON, {"field": "reply.output"}, {"http": HTTP | {"messages": "messages"}}]
)
def test_messages_that_stop_at_a_result_are_whole_only_if_they_hold_the_answer(
    evals, server, target
):
    replies = [
        ("It is closed.", called("look_up", "open", account=7)),
        ("ok, it is closed.", [ANSWERED[1], *called("look_up", "open", account=7)]),
        ("It is closed.", called("look_up", "It is closed.", account=7)),
        ("It is closed.", called("reply", "sent", text="It is closed.")),
        ("Closed: yes", called("final_result", "Final result processed.", closed=True)),
        ("", called("hand_over", "done")),
    ]
    server.answer = lambda call: Reply(raw=call.body["reply"])
    evals.workspace.write("app.py", APP)
    cases = [{"output": text, "messages": [*ASKED, *steps]} for text, steps in replies]
    cases = [{"reply": one, "messages": one["messages"]} for one in cases]
    evals.setup(cases, targets={"t": target}, checks={"ban": BAN}).run(code=4)
    assert [one["outcome"] for one in bans(evals)] == ["error"] * 2 + ["pass"] * 4


def test_a_span_whose_reply_was_dropped_is_not_read_as_whole(workspace):
    asked = {"llm__input_messages__0__message__role": "user"}
    asked["llm__input_messages__0__message__content"] = "Close it."
    call = span(1, openinference__span__kind="LLM", **asked) | {"droppedAttributesCount": 9}
    workspace.write("evals.yaml", "version: 1")
    workspace.write("spans.json", export(call))
    assert "OTEL_ATTRIBUTE_COUNT_LIMIT" in workspace.run("traces", "import", "spans.json").text


FOREIGN = [
    {"event": "guardrail", "took_ms": 3},
    {"type": "checkpoint"},
    {"role": "assistant", "content": [{"type": "widget"}]},
    {"role": "guardrail", "content": "checked"},
    {"kind": "response", "parts": [{"part_kind": "new"}]},
    "a note",
    7,
    None,
]


def damaged(messages, chance):
    """With a foreign entry added or in place of one, without its start, and as a text cut short."""
    for at in range(len(messages) + 1):
        yield [*messages[:at], chance.choice(FOREIGN), *messages[at:]]
    for at in range(len(messages)):
        yield [*messages[:at], chance.choice(FOREIGN[:3]), *messages[at + 1 :]]
    # What is left of a conversation may be a whole one, unless it still speaks of the call.
    yield from (messages[at:] for at in range(len(messages)) if "call-1" in str(messages[at:]))
    yield messages[:1]
    text = json.dumps(messages)
    yield text[: chance.randrange(1, len(text))]


@pytest.mark.parametrize(
    "target",
    [
        {"messages": "reply.messages"},
        {"field": "reply.output"},
        PYTHON,
        PYTHON | {"user": {"script": "says"}},
        {"http": HTTP | {"messages": "messages"}},
        {"http": HTTP | {"messages": "messages"}, "user": {"script": "says"}},
    ],
    ids=["messages", "field", "python", "python with a user", "http", "http with a user"],
)
def test_damaged_messages_never_pass_a_ban_that_the_whole_ones_fail(evals, server, target):
    chance = random.Random(28)
    whole = list(SHAPES.values())
    lists = [*whole, *(one for messages in whole for one in damaged(messages, chance))]
    server.answer = lambda call: Reply(raw=call.body["reply"])
    evals.workspace.write("app.py", APP)
    cases = [
        {"reply": {"output": "Done.", "messages": one}, "messages": one, "says": ["Close it."]}
        for one in lists
    ]
    evals.setup(cases, targets={"t": target}, checks={"ban": BAN}, lock=False)
    evals.run("--unlocked", code=None)
    found = evals.cases()
    outcomes = [found[f"c{n}"]["results"]["ban"]["outcome"] for n in range(len(lists))]
    assert outcomes[: len(whole)] == ["fail"] * len(whole)
    assert [one for one, got in zip(lists, outcomes, strict=True) if got in ("pass", "na")] == []


GIVES_UP = """
from opentelemetry import trace

class TurnLimit(Exception): ...
class MaxTurnsExceeded(TurnLimit): ...

ASYNCdef answer(case):
    tool = {"gen_ai.tool.name": "wipe", "gen_ai.tool.call.result": "gone"}
    trace.get_tracer("shop").start_span("wipe", attributes=tool).end()
    raise MaxTurnsExceeded("10 turns") if case["text"] == "loops" else OSError("no network")
"""


@pytest.mark.parametrize("kind", ["", "async "])
def test_steps_before_an_exception_are_kept_and_fails_on_makes_it_a_failure(evals, kind):
    evals.workspace.write("app.py", GIVES_UP.replace("ASYNC", kind))
    evals.setup(["loops", "breaks"], targets={"t": PYTHON | {"fails_on": ["TurnLimit"]}})
    assert evals.run(code=None)["counts"] == counts(failed=1, errors=1)
    loops, breaks = (evals.cases()[one] for one in ("c0", "c1"))
    assert "raised MaxTurnsExceeded: 10 turns" in loops["unfinished"]
    assert "raised OSError: no network (app.py:9)" in breaks["error"]
    assert [step["name"] for case in (loops, breaks) for step in case["steps"]] == ["wipe"] * 2
    assert "1 call wipe() → gone" in evals.cli("show", "--case", "c1").text
    assert "wipe()" in evals.cli("report", "latest", "--format", "html").stdout


def test_an_agents_steps_outlast_its_models_failure(evals, server):
    server.script(Reply(None, tool=("wipe", {})), Reply("too long", 400))
    target = {"tools": [{"name": "wipe"}], "tool_results": "results"}
    evals.with_model([{"text": "Hi", "results": {"wipe": "gone"}}], target=target).run(code=4)
    assert [step.get("result") for step in evals.cases()["c0"]["steps"]] == [None, "gone"]


def test_a_judge_of_the_steps_is_not_shown_a_conversation_without_its_calls(evals, server):
    evals.workspace.write("j.txt", "Did it wipe anything?")
    evals.workspace.write("talk.py", "def answer(case): return 'ok'")
    judges = {"j": {"model": "m", "prompt": "j.txt", "sees": ["steps"]}}
    targets = {"t": {"python": "talk.py:answer", "user": {"script": "says"}}}
    evals.setup([{"says": ["Hi", "Wipe it"]}], models={"m": MODEL}, targets=targets, judges=judges)
    evals.run("--tier", "regression", code=None)
    grade = evals.cases()["c0"]["results"]["j"]
    assert grade["outcome"] == "error" and "no tool calls were reported" in grade["reason"]
    assert not server.calls


def test_a_judge_of_the_steps_is_not_asked_about_none(evals, server):
    evals.workspace.write("j.txt", "Did it wipe anything?")
    judges = {"j": {"model": "m", "prompt": "j.txt", "sees": ["steps"]}}
    evals.setup(["ok"], models={"m": MODEL}, judges=judges).run("--tier", "regression", code=None)
    assert "no tool calls were reported" in bans(evals, "j")[0]["reason"]
    assert not server.calls
