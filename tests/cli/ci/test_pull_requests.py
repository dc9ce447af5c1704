"""A pull request in a fresh clone, with the commands of the workflows that `init` writes."""

import json
import shlex
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

from evalconf.core.yaml_files import read_yaml
from support.repository import (
    clone,
    commit_all,
    commit_baseline,
    git,
    start_repository,
)


def run_job(workspace, monkeypatch, *, code, host="github", options=()):
    """Gives the comment."""
    clone(monkeypatch, workspace.root, *options)
    if host == "github":
        monkeypatch.setenv("GITHUB_BASE_REF", "main")
        steps = read_yaml(Path(".github/workflows/evals.yml")).value["jobs"]["regression"]["steps"]
        lines = [step.get("run", "") for step in steps]
    else:
        monkeypatch.setenv("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main")
        monkeypatch.setenv("CI_MERGE_REQUEST_DIFF_BASE_SHA", git("rev-parse", "origin/main"))
        lines = read_yaml(Path(".gitlab-ci.yml")).value["evals-regression"]["script"]
    [line] = [line for line in lines if line.startswith("evalconf ci run")]
    monkeypatch.setenv("CI", "true")
    workspace.run(*shlex.split(line)[1:], code=code)
    return Path("report.md").read_text(encoding="utf-8")


def open_branch(evals, host="github", **sections):
    start_repository(evals, **sections)
    evals.cli("init", "--ci", host)
    commit_baseline(evals, 2)
    git("checkout", "-q", "-b", "work")


@pytest.mark.parametrize("host", ["github", "gitlab"])
def test_a_worse_branch_that_set_its_baseline_is_called_worse(evals, workspace, monkeypatch, host):
    open_branch(evals, host)
    commit_baseline(evals, 20)
    first, _, second, *_ = run_job(workspace, monkeypatch, code=0, host=host).splitlines()
    assert first == (
        "### ⚠️ Worse than main: 20 of 40 cases pass, down from 38. "
        "18 broke, which is beyond chance."
    )
    assert second.startswith("This branch accepts 18 new failures into the baseline of s: c10,")
    assert second in evals.cli("report", "latest", "--against", "git:main").stdout
    assert "! This branch changes what is asked, compared with main." in evals.cli("ci", "run").text
    assert evals.cli("runs", "import", "runs.jsonl").text.endswith("is here already")


def test_a_new_failure_blocks_and_an_idle_branch_is_green(evals, workspace, monkeypatch):
    open_branch(evals)
    git("checkout", "-q", "main")
    evals.setup([{"n": n, "expect": {"says": "ok"}} for n in range(41)])
    commit_all()
    git("checkout", "-q", "work")
    comment = run_job(workspace, monkeypatch, code=0)
    assert (comment.startswith("### ✅"), "This branch" in comment) == (True, False)
    Path("app.py").write_text(workspace.read("app.py").replace("< 2", "< 3"))
    evals.cli("ci", "run", code=1)
    assert Path("report.md").read_text().startswith("### ❌ 1 new failure")


def test_a_branch_that_asks_less_is_not_green(evals, workspace, monkeypatch):
    says = {"type": "contains", "from": "expect.says"}
    short, other = {"type": "max_length", "value": 5}, {"type": "min_length", "value": 1}
    open_branch(evals, checks={"ok": says, "short": short, "other": other})
    cases = workspace.lines("cases.jsonl")[1:]
    cases[0]["expect"]["says"] = "o"
    cases[1]["checks"] = ["short"]
    cases[2]["expect"]["more"] = "An added expectation loosens nothing."
    checks = {"ok": says, "short": short | {"value": 500}}
    evals.setup(cases, checks=checks, tiers={"smoke": {"where": {"n": 3}}})
    commit_baseline(evals, 2)
    comment = run_job(workspace, monkeypatch, code=0)
    assert comment.startswith("### ⚠️ This branch changes what is asked")
    assert [line for line in comment.splitlines() if line.startswith("This branch")] == [
        "This branch removes 1 case from s: c0.",
        "This branch changes, and may loosen, what is expected in 1 case of s: c1.",
        "This branch removes the check ok from 1 case of s: c2.",
        "This branch changes, and may loosen, the check short: value 5 → 500.",
        "This branch removes the check other from s.",
        "This branch changes the tier smoke: where.n (unset) → 3.",
    ]


def test_changed_docs_are_gated_against_the_base_branch(evals, workspace, monkeypatch):
    git("init", "-q", "-b", "main")
    workspace.write("docs/a.md", "# Plans\n\n## Seats\n\nA seat costs 45 euros on the Pro plan.\n")
    workspace.write("app.py", "def answer(case):\n    return case['retrieved'][0]['text']\n")
    evals.setup(
        [{"question": "What does a seat cost?", "expect": {"says": "45", "refs": ["a#seats"]}}],
        suite={"fixture": "docs"},
        targets={"t": {"python": "app.py:answer", "retrieve": {"query": "{{ question }}"}}},
        checks={
            "right": {"type": "contains", "from": "expect.says"},
            "found": {"type": "retrieval", "from": "expect.refs"},
        },
        collections={"docs": {"sources": "docs", "language": "en"}},
    ).cli("init", "--ci")
    commit_all()
    git("checkout", "-q", "-b", "work")
    assert "docs" not in evals.cli("ci", "run", "--against", "git:main").stdout
    workspace.edit("docs/a.md", "45", "54")
    evals.cli("lock")
    evals.cli("baseline", "set", evals.run(code=1)["id"])  # so that only the gate can block
    commit_all()
    comment = run_job(workspace, monkeypatch, code=1)
    assert comment.startswith("### ❌ The new docs fail against git:main: 1 answer broke.")
    assert ("45 euros" in comment, "54 euros" in comment) == (True, True)


def test_a_shallow_clone_says_in_the_comment_what_to_fetch(evals, workspace, monkeypatch):
    open_branch(evals, cases=3)
    comment = run_job(workspace, monkeypatch, code=2, options=["--depth=1"])
    assert "git fetch --depth=1 origin main:refs/remotes/origin/main" in comment


def test_a_stale_lock_is_red_and_a_fork_is_told_about_keys(evals, workspace, monkeypatch):
    evals.setup(["ok"])
    event = workspace.write(
        "event.json", {"pull_request": {"head": {"repo": {"full_name": "a/r"}}}}
    )
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(event))
    monkeypatch.setenv("GITHUB_REPOSITORY", "o/r")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    assert "no secrets" not in evals.cli("ci", "run").text
    evals.setup(["ok", "ok too"], lock=False)
    assert "gets no secrets" in evals.cli("ci", "run", code=3).text
    assert "evals.lock" in workspace.read("report.md")
    assert workspace.read("report.md") in workspace.read("summary.md")


def test_a_scheduled_job_makes_every_call_live(evals, server, monkeypatch):
    evals.with_model(["ok"]).run()
    for event, live in (("pull_request", 0), ("schedule", 1)):
        monkeypatch.setenv("GITHUB_EVENT_NAME", event)
        evals.cli("ci", "run")
        assert evals.cli("runs", "list", "--json").json["runs"][0]["calls"]["live"] == live


def test_a_long_comment_keeps_every_verdict(evals, workspace):
    suite = {"cases": "cases.jsonl", "target": "t", "checks": ["ok"]}
    evals.config["suites"] |= {"second": suite, "third": suite}
    cases = [{"text": f"{n} " + "<" * 80, "expect": f"word {n}"} for n in range(50)]
    evals.setup(cases, checks={"ok": {"type": "contains", "from": "expect"}})
    evals.cli("ci", "run", code=1)
    report = workspace.read("report.md")
    assert (len(report) < 65_000, "do not fit here" in report) == (True, True)
    assert all(f"✗ {name} on t: 50 of 50" in report for name in ("s", "second", "third"))


@pytest.fixture
def forge():
    """A server that lists `comments`, and notes what it is asked to write."""

    class Forge(BaseHTTPRequestHandler):
        comments, written, status = [], [], 200

        def do_GET(self):
            start = 100 * (int(self.path.partition("&page=")[2] or 1) - 1)
            self.answer({"id": 9} if self.path == "/user" else self.comments[start : start + 100])

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]
            self.written.append((self.command, self.path, self.headers["Authorization"], body))
            self.answer({})

        do_PATCH = do_PUT = do_POST

        def answer(self, value):
            self.send_response(self.status)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

    with HTTPServer(("127.0.0.1", 0), Forge) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        Forge.url = f"http://127.0.0.1:{server.server_port}"
        yield Forge
        server.shutdown()


@pytest.mark.parametrize("host", ["github", "gitlab"])
def test_the_comment_replaces_only_its_own(workspace, monkeypatch, forge, host):
    workspace.write("report.md", "News")
    if host == "github":
        event = workspace.write("event.json", {"pull_request": {"number": 7}})
        names = {
            "API_URL": forge.url,
            "EVENT_PATH": event,
            "REPOSITORY": "o/r",
            "WORKFLOW": "evals",
        }
        variables = {f"GITHUB_{name}": value for name, value in names.items()}
        new, update = "/repos/o/r/issues/7/comments", ("PATCH", "/repos/o/r/issues/comments/3")
    else:
        variables = {"CI_API_V4_URL": forge.url, "CI_JOB_NAME": "evals"}
        variables |= {"CI_MERGE_REQUEST_IID": 7, "CI_MERGE_REQUEST_PROJECT_ID": 5}
        new = "/projects/5/merge_requests/7/notes"
        update = "PUT", f"{new}/3"
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv(token := f"{host.upper()}_TOKEN", raising=False)
    assert token in workspace.run("ci", "comment", code=2).text
    monkeypatch.setenv(token, "made-up")

    marker = "<!-- evalconf: evals -->\n"
    own = {"id": 3, "user": {"type": "Bot"}, "author": {"id": 9}, "body": marker}
    quoted = own | {"id": 1, "user": {"type": "User"}, "author": {"id": 8}}
    forge.comments += [quoted, *[own | {"id": 2, "body": "Another job's"}] * 120]
    workspace.run("ci", "comment")
    forge.comments.append(own)
    workspace.run("ci", "comment")
    rest = "Bearer made-up", f"{marker}News"
    assert forge.written == [("POST", new, *rest), (*update, *rest)]
    forge.status = 403
    assert "HTTP 403" in workspace.run("ci", "comment", code=4).text
