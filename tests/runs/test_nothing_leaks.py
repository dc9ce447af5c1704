"""Secrets and personal data are planted in every input, and looked for in all that is written."""

import json
import shutil
import sys

import pytest

from support import spans
from support.evals import MODEL, PYTHON_JUDGE
from support.model_server import Reply
from support.suites import Priced

ENVIRONMENT = {
    "SHOP_API_KEY": "madeUp-0011223344556677aa",
    "DB_PASSWORD": 'made"Up&9f8e7d6c',
    "CLIENT_SECRET": "madeUp-1a2b3c4d5e6f",
    "DATABASE_URL": "postgres://shop:madeUp-5566url@db/shop",
}
ECHO = " ".join(ENVIRONMENT.values())
TOOL_RESULT = {"mail": "tool@example.org", "card": "5555555555554444", "password": "toolPw-77"}
UNREAD = {"session_token": "madeUpSession0123456789", "customer": "reply@example.org"}
IN_TRACE = ["trace@example.org", "+49 30 1234567", "4111 1111 1111 1111", "sk-madeup1234567890abc"]
IN_DATA_FILE = "DE89370400440532013000"
SECRETS = ["0011223344556677aa", "9f8e7d6c", "1a2b3c4d5e6f", "5566url"]
PLANTED = [
    *(*SECRETS, "id@example.org"),
    *(*TOOL_RESULT.values(), *UNREAD.values(), *IN_TRACE, IN_DATA_FILE),
]

APP = f"""
import json
import os
from urllib.request import urlopen

def echo():
    return " ".join(os.environ[name] for name in {list(ENVIRONMENT)})

def answer(case):
    return "Failed with " + echo()

def converse(case):
    call = {{"id": "1", "type": "function", "function": {{"name": "look", "arguments": "{{}}"}}}}
    result = {{"role": "tool", "tool_call_id": "1", "content": json.dumps(Desk(case).look())}}
    messages = [{{"role": "assistant", "tool_calls": [call]}}, result]
    return {{"output": answer(case), "messages": messages}}

def ask(case):
    messages = [{{"role": "system", "content": echo()}}, {{"role": "user", "content": "Hi"}}]
    while True:
        url = os.environ["MODEL_URL"] + "/chat/completions?key=" + os.environ["SHOP_API_KEY"]
        body = json.dumps({{"model": "m", "messages": messages}}).encode()
        said = json.load(urlopen(url, body))["choices"][0]["message"]
        if said["content"]:
            return said["content"]
        result = json.dumps(Desk(case).look())
        messages += [said, {{"role": "tool", "tool_call_id": "call_1", "content": result}}]

def check(output, case):
    return False, "Could not log in with " + echo()

class Desk:
    def __init__(self, case):
        pass

    def look(self) -> dict:
        "Look the customer up."
        return json.load(open("in/customer.json")) | {{"log": echo()}}
"""
PROGRAM = """
    import json, os
    from urllib.request import Request, urlopen

    import app

    def ask(*messages):
        body = json.dumps({"model": "m", "messages": messages}).encode()
        key = {"authorization": "Bearer " + os.environ["SHOP_API_KEY"]}
        sent = Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key)
        return json.load(urlopen(sent))["choices"][0]["message"]

    question = {"role": "user", "content": "Log in with " + app.echo()}
    result = {"role": "tool", "tool_call_id": "call_1", "content": json.dumps(app.Desk(0).look())}
    print(ask(question, ask(question), result)["content"])
"""
PROMPT = [{"role": "user", "content": "{{ text }}"}]


def look_then_answer(call):
    has_looked = call.body["messages"][-1]["role"] == "tool"
    return f"Failed with {ECHO}" if has_looked else Reply(None, tool=("look", {}))


# One row for each kind of target: its settings, and what the server answers it.
TARGETS = {
    "python": ({"python": "app.py:answer", "depends_on": ["in"]}, None),
    "messages": ({"python": "app.py:converse", "depends_on": ["in"]}, None),
    "captured": ({"python": "app.py:ask"}, look_then_answer),
    "model": ({"model": "m", "prompt": PROMPT}, lambda call: f"Failed with {ECHO}"),
    "agent": ({"model": "m", "prompt": PROMPT, "environment": "app.py:Desk"}, look_then_answer),
    "command": ({"command": [sys.executable, "-S", "program.py"]}, look_then_answer),
    "http": (
        {"http": {"url": "${MODEL_URL}", "output": "text"}, "depends_on": ["in"]},
        lambda call: Reply(raw={"text": f"Failed with {ECHO}", **UNREAD}),
    ),
}
# Every command that writes for git or for others.
ON_RUNS = [
    "run --record --junit out/junit.xml",
    "baseline set latest",
    "run --tier regression",
    "rank previous latest --html out/rank.html",
    "runs export -o out/runs.jsonl",
    *(f"report latest -o out/report.{kind}" for kind in ("md", "html", "csv", "xml")),
    "judge drafts j --from latest",
]
ON_TRACES = [
    "run",
    "traces import in/traces.jsonl",
    "drift in/traces.jsonl --markdown out/drift.md",
    "traces sample -n 2 --save",
    "traces note id@example.org trace@example.org --mode leak",
    "traces modes leak --describe Leaks",
    f"traces note t2 {ECHO.replace(' ', ',')},trace@example.org",
    "traces cluster --model m",
    "traces to-cases",
    "traces to-drafts j",
]


@pytest.fixture
def planted(evals, workspace, server, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    workspace.write("in/customers.csv", f"name,iban\nErika,{IN_DATA_FILE}\n")
    workspace.write("in/customer.json", TOOL_RESULT)
    workspace.write("app.py", APP)
    workspace.write("program.py", PROGRAM)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    workspace.write("j.py", PYTHON_JUDGE)

    def setup(target):
        checks = {"own": {"python": "app.py:check"}, "ok": {"type": "contains", "value": "ok"}}
        judges = {"j": {"python": "j.py:judge"}}
        evals.setup(
            ["Hi"], models={"m": MODEL}, targets={"t": target}, checks=checks, judges=judges
        )

    return setup


def written_by(workspace, commands):
    texts = {}
    for command in commands:
        done = workspace.run(*command.split(), code=None)
        assert done.code in (0, 1), done.text
    for path in workspace.root.rglob("*"):
        name = path.relative_to(workspace.root)
        if path.is_file() and name.parts[0] not in (".evalconf", "in", "__pycache__"):
            texts[name.as_posix()] = path.read_text(encoding="utf-8")
    return texts


def leaks(texts):
    return [(name, one) for name, text in texts.items() for one in PLANTED if one in text]


def secrets_in_store(workspace):
    stored = b"".join(path.read_bytes() for path in workspace.root.glob(".evalconf/evalconf.db*"))
    assert stored
    return [one for one in SECRETS if one.encode() in stored]


@pytest.mark.parametrize("kind", TARGETS)
def test_nothing_planted_in_a_run_is_written(planted, workspace, server, monkeypatch, kind):
    target, server.answer = TARGETS[kind]
    planted(target)
    texts = written_by(workspace, ON_RUNS)
    for name in ENVIRONMENT:  # as in a later step of a CI job
        monkeypatch.delenv(name)
    texts |= written_by(workspace, ["runs export -o out/later.jsonl"])
    for name in ("suites/s/recording.t.jsonl", "out/runs.jsonl", "judges/j/drafts.jsonl"):
        assert "Failed with [hidden] [hidden: DB_PASSWORD]" in texts[name]
    assert "Failed with" in texts["summary.md"] and "out/rank.html" in texts
    assert not leaks(texts) and not secrets_in_store(workspace)
    if kind in ("captured", "command"):
        asked = str([one["asked"] for one in workspace.lines("suites/s/recording.t.jsonl")[1:]])
        assert "[hidden]" in asked and "@redacted.example" in asked


def test_nothing_planted_in_a_trace_is_written(planted, workspace, server):
    said = f"{', '.join(IN_TRACE)}, {ECHO}"
    steps = [{"kind": "tool", "name": "look", "arguments": {}, "result": json.dumps(TOOL_RESULT)}]
    trace = {"text": said, "draft": said, "steps": steps, "by": {IN_TRACE[0]: 1}}
    other = trace | {"id": "t2", "text": f"Once more: {said}"}
    workspace.write("in/traces.jsonl", [trace | {"id": "id@example.org"}, other])
    planted({"field": "text"})
    group = {"name": "echo", "description": f"It said {ECHO}", "notes": [1]}
    server.script(json.dumps({"groups": [group]}))
    texts = written_by(workspace, ON_TRACES)
    texts["what the model was sent"] = json.dumps([call.body for call in server.calls])
    assert server.calls and any("It said [hidden]" in text for text in texts.values())
    assert all(
        "@redacted.example" in texts[name] for name in ("cases.jsonl", "judges/j/drafts.jsonl")
    )
    assert not leaks(texts)


def test_nothing_planted_in_the_docs_is_written_by_the_gate(docs, workspace, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    priced = Priced(docs)
    priced.promote()
    priced.configure(approval="required")
    priced.write(wrong=["apple"])
    workspace.edit("docs/guide.md", "99 euros", f"99 euros {ECHO}")
    workspace.edit("docs/guide.md", "lemon is sold", f"lemon is sold {ECHO}")
    workspace.write("docs/keys.md", f"Log in with {ECHO} or {IN_TRACE[-1]}")
    docs.promote("-o", "out/blocked.md", code=1)
    docs.promote("-o", "out/waived.md", "--waive", "suite", "--reason", ECHO, code=5)
    docs.run("approve", "--reason", ECHO)
    docs.run("rollback")
    docs.run("reject", "--snapshot", docs.create(), "--reason", ECHO)
    texts = {n: text for n, text in written_by(workspace, []).items() if not n.startswith("docs/")}
    for name in ("out/blocked.md", "out/waived.md", "collections/docs/decisions.jsonl"):
        assert "hidden" in texts[name]
    assert not leaks(texts)


def test_nothing_planted_in_a_request_is_kept_or_told_by_the_server(docs, workspace, monkeypatch):
    from starlette.testclient import TestClient

    from evalconf.cli.server.access import Tokens
    from evalconf.cli.server.app import create_app

    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    priced = Priced(docs)
    priced.promote()
    priced.configure(approval="required")
    workspace.edit("docs/guide.md", "lemon is sold", f"lemon is sold {ECHO}")
    app = create_app(docs.project, Tokens("admin", "reader", False, "sender"))
    client = TestClient(app, "http://127.0.0.1", headers={"Authorization": "Bearer admin"})
    texts = {}

    def ask(method, path, body=None):
        reply = client.request(method, path, json=body)
        assert reply.is_success, reply.text
        texts[f"{method} {path}"] = reply.text
        return reply.json()

    trace = spans.refund(f"{', '.join(IN_TRACE)}, {ECHO}", json.dumps(TOOL_RESULT))
    ask("POST", "/v1/traces", spans.export(*trace))
    made = ask("POST", "/collections/docs/snapshots")
    snapshot = f"/collections/docs/snapshots/{made['snapshotId']}"
    ask("POST", f"{snapshot}/promote")
    ask("GET", snapshot)
    ask("POST", f"{snapshot}/approve", {"reason": ECHO})
    ask("POST", "/collections/docs/rollback", {"reason": ECHO})
    assert "hidden" in str(ask("GET", "/collections/docs/history"))
    written = written_by(workspace, [])
    texts |= {name: text for name, text in written.items() if not name.startswith("docs/")}
    texts["the trace"] = workspace.run("traces", "show", f"{1:032x}", "--json").stdout
    assert "@redacted.example" in texts["the trace"] and not leaks(texts)


def test_a_check_that_looks_for_a_secret_still_finds_it(planted, evals, workspace):
    check = "import os\ndef tight(output, case): return os.environ['DB_PASSWORD'] not in output"
    workspace.write("tight.py", check)
    evals.setup(
        ["Hi"],
        targets={"t": {"python": "app.py:answer"}},
        checks={"tight": {"python": "tight.py:tight"}},
    )
    assert evals.run("--record", code=1)["counts"]["fail"] == 1
    assert "decided by a secret" in evals.cases()["c0"]["results"]["tight"]["reason"]
    assert evals.run("--offline", code=1)["counts"]["fail"] == 1


def test_a_recording_keeps_what_is_read_and_is_no_answer_once_more_is_read(
    evals, workspace, server
):
    user = {"plan": "Pro", "name": "Erika", "seats": 5}
    server.answer = lambda call: Reply(raw={"text": "ok", "user": user, "session": "s-1"})
    workspace.write("VERSION", "1")
    target = {"http": {"url": "${MODEL_URL}", "output": "text"}, "depends_on": ["VERSION"]}
    checks = {"plan": {"type": "equals", "of": "data.user.plan", "value": "Pro"}}
    evals.setup(["Hi"], targets={"t": target}, checks=checks).run("--record")
    assert evals.run("--record")["calls"]["recorded"] == 1
    (_, entry) = workspace.lines("suites/s/recording.t.jsonl")
    assert entry["response"]["data"] == {"user": {"plan": "Pro"}}

    shutil.rmtree(workspace.root / ".evalconf")
    workspace.write("seats.py", "def seats(output, case, data): return data['user']['seats'] == 5")
    evals.setup(checks=checks | {"seats": {"python": "seats.py:seats"}})
    assert evals.run("--offline", code=4)["counts"]["fail"] == 0
    assert evals.run("--record")["calls"]["live"] == 1
    assert evals.run("--offline")["calls"]["recorded"] == 1


def test_a_tool_gets_a_secret_that_the_model_was_told_and_no_other(planted, evals, server):
    login = """
        class Desk:
            def __init__(self, case): pass
            def login(self, word: str) -> bool:
                return word.startswith("made")
        """
    evals.workspace.write("desk.py", login)
    told = ENVIRONMENT["DB_PASSWORD"]
    words = [told, "[hidden: CLIENT_SECRET]"]
    server.script(*(Reply(None, tool=("login", {"word": word})) for word in words), "ok")
    evals.with_model([f"Log in with {told}"], target={"environment": "desk.py:Desk"}).run()
    assert [call.prompt for call in server.calls[1:]] == ["true", "false"]
