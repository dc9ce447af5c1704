"""`pytest evals.yaml`, in a process of its own."""

import os
import re
import subprocess
import sys
import tomllib

from support.forked import ForkedPython
from support.model_server import Reply
from support.workspace import REPOSITORY


def pytest_says(*arguments, start=ForkedPython):
    """The exit code, each test's outcome, and all that was printed."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    plugin = project["entry-points"]["pytest11"]["evalconf"]
    process = start(
        [sys.executable, "-m", "pytest", "-p", plugin, "-v", *arguments],
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    printed = process.communicate()[0]
    outcomes = dict(re.findall(r"^evals.yaml::(\S+) (?:<- \S+ )?([A-Z]+)", printed, re.MULTILINE))
    return process.returncode, outcomes, printed


def test_each_case_is_a_test_of_one_run(evals, server):
    evals.with_model(["ok", "known"], model={"retries": 0}).run(code=1)
    evals.cli("baseline", "set", "latest")
    server.answer = lambda call: Reply(status=400) if call.prompt == "down" else call.prompt
    evals.setup(["ok", "known", "wrong \x1b[2J words", "down", {"text": "x", "checks": []}])
    code, outcomes, printed = pytest_says("evals.yaml")
    assert (code, list(outcomes.values())) == (1, ["PASSED", "XFAIL", "FAILED", "ERROR", "SKIPPED"])
    assert re.search(r"\nok: .*'ok'.*\n\noutput:\nwrong .* words", printed)
    assert "\x1b" not in printed
    assert evals.cli("show", "--json").json["total"] == 5


def test_k_selects_before_any_call(evals, server):
    evals.config["suites"]["other"] = {"cases": "cases.jsonl", "target": "t", "checks": ["ok"]}
    evals.with_model(["ok 0", {"text": "ok 1", "tags": "refund"}, "ok 2"])
    assert (pytest_says("evals.yaml", "--collect-only")[0], server.calls) == (0, [])
    code, outcomes, _ = pytest_says("evals.yaml", "-k", "(other and c0) or (refund and not other)")
    assert (code, outcomes) == (0, {"other::c0": "PASSED", "s::c1": "PASSED"})
    assert sorted(call.prompt for call in server.calls) == ["ok 0", "ok 1"]


def test_workers_share_one_run(evals, server):
    evals.with_model([f"ok {n}" for n in range(6)])
    assert pytest_says("evals.yaml", "-p", "xdist.plugin", "-n2", "--evalconf-no-cache")[0] == 0
    assert len(server.calls) == 6


def test_what_stops_a_run_is_never_green(evals, server):
    server.answer = lambda call: Reply(status=401)
    evals.with_model(["ok", "ok too"])
    code, outcomes, printed = pytest_says("evals.yaml")
    assert (code, set(outcomes.values()), "401" in printed) == (1, {"ERROR"}, True)
    evals.setup(["changed"], lock=False)
    code, _, printed = pytest_says("evals.yaml")
    assert (code, "evals.lock is out of date" in printed) == (2, True)


def test_unasked_it_does_and_imports_nothing(evals, workspace):
    evals.setup(["no"])
    heavy = "{'pydantic', 'msgspec', 'click', 'evalconf.project'}"
    workspace.write("test_own.py", f"import sys\ndef test(): assert not {heavy} & set(sys.modules)")
    assert pytest_says(".", start=subprocess.Popen)[:2] == (0, {})
    assert not (workspace.root / ".evalconf/evalconf.db").exists()
