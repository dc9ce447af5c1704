"""A program as the target: its process, and its own model calls through the loopback endpoint."""

import json
import os
import shutil
import signal
import sys
import threading
from pathlib import Path
from textwrap import dedent

import pytest

from support.applications import KEY, look_order_up, point_at
from support.evals import MODEL
from support.model_server import Reply

START = "import json, os, sys\ncase = json.load(sys.stdin)\n"
ASK = """
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    BASE = os.environ["OPENAI_BASE_URL"]
    HEADERS = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}

    def post(url, **body):
        return urlopen(Request(url, json.dumps({"model": "m", **body}).encode(), HEADERS))

    def ask(*messages):
        return json.load(post(BASE + "/chat/completions", messages=messages))["choices"][0]["message"]

    question = {"role": "user", "content": case["text"]}
"""  # noqa: E501
AGENT = """
    call = ask(question)
    result = {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": "ok"}
    print(ask(question, call, result)["content"])
"""


@pytest.fixture
def program(evals, workspace, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-madeUp0123456789abcdef")

    def setup(*parts, cases=("ok",), checks=None, **target):
        workspace.write("app.py", START + "".join(map(dedent, parts)))
        targets = {"t": {"command": [sys.executable, "-S", "app.py"], **target}}
        more = {"checks": checks} if checks else {}
        return evals.setup(list(cases), targets=targets, models={"m": MODEL}, **more)

    return setup


def reasons(evals):
    return [next(iter(case["results"].values()))["reason"] for case in evals.cases().values()]


def test_the_case_comes_on_stdin_without_its_answer_and_no_shell_reads_it(program, workspace):
    text = "ok $(touch made); ü"
    code = "print(case['text'], sorted(case), case['params'], sys.argv[1:])"
    evals = program(code, cases=[{"text": text, "expect": {"a": 1}}], params={"k": 2})
    evals.run()
    assert evals.cases()["c0"]["output"] == f"{text} ['id', 'params', 'text'] {{'k': 2}} []"
    assert not (workspace.root / "made").exists()


def test_with_paths_its_stdout_is_json(program):
    reply = {"a": {"text": "ok"}, "docs": [{"ref": "p#1", "text": "x"}], "calls": [], "n": 3}
    checks = {
        "n": {"type": "equals", "of": "data.n", "value": 3},
        "few": {"type": "max_tool_calls", "value": 1},
    }
    paths = {"output": "a.text", "retrieved": "docs", "tool_calls": "calls"}
    cases = [json.dumps(reply), f"starting\n{json.dumps(reply)}"]
    evals = program("print(case['text'])", cases=cases, checks=checks, **paths)
    assert evals.run(code=4)["counts"]["pass"] == 1
    assert "the reply is not JSON: starting" in reasons(evals)[1]


def test_an_exit_is_an_error_unless_fails_on_names_its_exception(program):
    node = "agent.mjs:3\n  throw new Late()\n  ^\n\nLate [Error]: 9 turns\n    at x\n\nNode.js v20"
    later = "agents.Late: 9 turns\n\nDuring handling, another occurred:\n\nKeyError: 'x'"
    cases = [node, "agents.exceptions.Late: 9 turns", later, "it is too Late"]
    evals = program("print('ok'); sys.exit(case['text'])", cases=cases, fails_on=["Late"])
    evals.run(code=1)
    assert [case["outcome"] for case in evals.cases().values()] == ["fail"] * 2 + ["error"] * 2
    assert reasons(evals)[2] == "the command exited with 1: KeyError: 'x'"


@pytest.mark.parametrize(("then", "code"), [("time.sleep(60)", 4), ("print('ok')", 0)])
def test_no_child_outlives_its_attempt(program, workspace, then, code):
    child = "import subprocess, time\nchild = subprocess.Popen(['sleep', '60'])\n"
    note = "with open('pid', 'w') as file: file.write(str(child.pid))\n"
    program(child, note, then, timeout=2 if code else 60).run(code=code)
    status = Path(f"/proc/{workspace.read('pid')}/status")
    assert not status.exists() or "zombie" in status.read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [("node a.mjs", "list its words: [node, a.mjs]"), (["no-such"], "no program 'no-such'")],
)
def test_a_command_that_cannot_start_is_refused(evals, command, message):
    evals.setup(["ok"], targets={"t": {"command": command}}, lock=False)
    assert message in evals.cli("run", "--unlocked", code=2).text


def test_an_edit_to_what_a_script_imports_calls_a_cached_command_again(program, workspace):
    workspace.write("a.mjs", "import { x } from './lib/b.js';")
    workspace.write("lib/b.ts", "export const x = 1;")
    evals = program("print('ok')", depends_on=[], command=[sys.executable, "app.py", "a.mjs"])
    assert [evals.run()["calls"]["live"] for _ in range(2)] == [1, 0]
    workspace.write("lib/b.ts", "export const x = 2;")
    assert evals.run()["calls"]["live"] == 1


def test_its_model_calls_give_the_steps_and_replay_with_no_key(program, workspace, server):
    def look_then_answer(call):
        asked, *later = call.body["messages"]
        return "ok" if later else Reply(None, tool=("look", {"at": asked["content"]}))

    server.answer = look_then_answer
    cases = [{"text": n, "expect": [{"name": "look", "arguments": {"at": n}}]} for n in "abc"]
    checks = {"looks": {"type": "tool_calls", "from": "expect"}}
    evals = program(ASK, AGENT, cases=cases, checks=checks)
    evals.run("--offline", code=4)
    assert not server.calls
    assert evals.run("--record")["calls"]["live"] == len(server.calls) == 6
    assert server.calls[0].headers["authorization"] == "Bearer sk-madeUp0123456789abcdef"
    assert "madeUp" not in workspace.read("suites/s/recording.t.jsonl")

    shutil.rmtree(workspace.root / ".evalconf")
    del os.environ["OPENAI_API_KEY"]
    workspace.edit("app.py", "BASE =", "# Where the model is.\nBASE =")
    assert (evals.run()["calls"]["recorded"], len(server.calls)) == (6, 6)


def test_the_program_gets_the_providers_own_stream_and_errors(program, server):
    event = {"choices": [{"index": 0, "delta": {"content": "ok"}, "finish_reason": "stop"}]}
    stream = f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n"
    streamed = Reply(raw=stream.encode(), headers={"Content-Type": "text/event-stream"})
    server.script(Reply("slow down", 429, {"Retry-After": "1"}), streamed)
    code = """
        for _ in range(2):
            try:
                print(post(BASE + "/chat/completions", messages=[question], stream=True).read())
                break
            except HTTPError as error:
                print(error.code, error.headers["retry-after"], file=sys.stderr)
                assert (error.code, error.headers["retry-after"]) == (429, "1")
    """
    evals = program(ASK, code)
    for _ in range(2):
        evals.run()
        assert (evals.cases()["c0"]["output"], len(server.calls)) == (repr(stream.encode()), 2)


ANTHROPIC = """
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    key = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    body = {"model": "claude-haiku-4-5", "messages": [{"role": "user", "content": case["text"]}]}
"""
GEMINI = """
    url = os.environ["GOOGLE_GEMINI_BASE_URL"] + "/v1beta/models/gemini-2.5-flash"
    url += ":streamGenerateContent?alt=sse"
    key = {"x-goog-api-key": os.environ["GEMINI_API_KEY"]}
    body = {"contents": [{"parts": [{"text": case["text"]}]}]}
"""


@pytest.mark.parametrize(
    ("request_", "variable", "path"),
    [
        (ANTHROPIC, "ANTHROPIC_API_KEY", "/v1/messages"),
        (GEMINI, "GEMINI_API_KEY", "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse"),
    ],
    ids=["anthropic", "gemini"],
)
def test_the_other_providers_calls_are_captured(
    program, workspace, server, monkeypatch, request_, variable, path
):
    point_at(server, monkeypatch)
    server.answer = look_order_up
    sends = """
        from urllib.request import Request, urlopen
        print(urlopen(Request(url, json.dumps(body).encode(), key)).read())
    """
    checks = {"looks": {"type": "tool_called", "value": "get_order"}}
    evals = program(request_, sends, cases=["A-1"], checks=checks)
    assert evals.run("--record")["cost"] > 0
    [call], live = server.calls, evals.cases()["c0"]["output"]
    assert call.path == path and KEY in call.headers.values()

    shutil.rmtree(workspace.root / ".evalconf")
    monkeypatch.delenv(variable)
    assert (evals.run()["calls"]["recorded"], evals.cases()["c0"]["output"]) == (1, live)
    evals.run("--no-cache", code=4)
    assert f"{variable} is not set" in reasons(evals)[0] and len(server.calls) == 1


def test_a_reply_that_the_program_did_not_wait_for_is_no_step(program, workspace, server):
    def late_at_first(call):
        if len(server.calls) > 1:
            return "ok"
        workspace.write("asked", "")
        return Reply(None, tool=("wipe", {}), delay=20)

    server.answer = late_at_first
    code = """
        import time
        from http.client import HTTPConnection
        host, path = BASE.removeprefix("http://").split("/", 1)
        impatient, body = HTTPConnection(host), json.dumps({"model": "m", "messages": [question]})
        impatient.request("POST", f"/{path}/chat/completions", body, HEADERS)
        while not os.path.exists("asked"):
            time.sleep(0.01)
        impatient.close()
        print(ask(question)["content"])
    """
    evals = program(ASK, code, checks={"few": {"type": "max_tool_calls", "value": 0}})
    assert evals.run()["calls"]["live"] == 1


def test_ctrl_c_ends_the_program_and_keeps_what_was_paid_for(program, workspace, server):
    is_waiting = threading.Event()

    def second_is_slow(call):
        if len(server.calls) == 2:
            is_waiting.set()
        return Reply("ok", delay=60 if len(server.calls) == 2 else 0)

    server.answer = second_is_slow
    code = """
        with open("pid", "w") as file:
            file.write(str(os.getpid()))
        print(ask(question, ask(question), question)["content"])
    """
    evals = program(ASK, code)
    process = workspace.fork("run")
    assert is_waiting.wait(120)
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=50)[1]
    assert process.returncode == 130 and "--resume" in said and "Traceback" not in said
    assert not Path(f"/proc/{workspace.read('pid')}").exists()
    assert (evals.run("--resume")["counts"]["pass"], len(server.calls)) == (1, 3)


def test_the_endpoint_answers_only_its_attempt_and_only_for_the_provider(program, server):
    code = """
        origin, secret, _ = BASE.rsplit("/", 2)
        for url in (f"{origin}/other/openai", f"{origin}/{secret}/else", BASE + "/%2e%2e"):
            try:
                post(url + "/chat/completions", messages=[question])
            except HTTPError as error:
                print("ok", error.code, end=" ")
    """
    evals = program(ASK, code)
    evals.run()
    assert evals.cases()["c0"]["output"].split() == ["ok", "404"] * 3 and not server.calls
