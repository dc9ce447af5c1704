import os
import re

import jsonschema
import pytest

from evalconf.core.yaml_files import read_yaml
from support.model_server import Reply

# An edit that a newcomer might make, and the reason that the run must then give.
FAULTS = {
    "rag": ("suites/faq/assistant.py", "len(word) > 3", "False", "4 wrong despite the right"),
    "agent": ("suites/orders/agent.py", "that has shipped", "twice", 'cancel_order(order="A-23")'),
    "extraction": ("suites/invoices/extractor.py", r"\btotal", "total", "total is 2000.0"),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_each_kind_passes_with_no_key_and_catches_a_fault(workspace, kind):
    workspace.run("init", "--for", kind)
    jsonschema.validate(
        read_yaml(workspace.root / "evals.yaml").value, workspace.run("schema").json
    )
    assert "✓ All 5 cases of" in workspace.run("run", "--tier", "regression").text
    *edit, reason = FAULTS[kind]
    workspace.edit(*edit)
    assert reason in workspace.run("run", code=1).text


@pytest.mark.parametrize("kind", FAULTS)
def test_each_kind_has_a_target_for_a_model(workspace, server, kind):
    workspace.run("init", "--for", kind)
    workspace.edit("evals.yaml", "    params: {", f"    api_base: {server.url}\n    params: {{")
    workspace.edit("evals.yaml", "gpt-5.4-mini-2026-03-17", "m")
    workspace.run("lock")
    server.answer = lambda call: (
        Reply(None, tool=("get_order", {"order": "A-17"}))
        if "tools" in call.body and len(call.body["messages"]) == 1
        else "I cannot say."
    )
    [run] = workspace.run("run", "--target", "llm", "--json", code=1).json["runs"]
    assert (run["counts"]["pass"], run["counts"]["fail"]) == (0, 5)
    if kind == "agent":  # it changes nothing, which is right in three cases, but tells nothing
        shown = workspace.run("show").text
        assert "right_changes 3/5" in shown and "says_expected 0/3" in shown


@pytest.mark.parametrize("kind", FAULTS)
def test_the_demo_can_go_as_init_says(workspace, kind):
    demo = workspace.run("init", "--for", kind).text.split("the demo: ")[1].strip().split(", ")
    for name in demo:
        next(workspace.root.glob(f"suites/*/{name}")).unlink()
    workspace.write("app.py", "def answer(case): return 'Hello'")
    config = re.sub(r"(?m)^  llm:.*\n(    .*\n)+", "", workspace.read("evals.yaml"))
    workspace.write("evals.yaml", re.sub(r"python: \S+", "python: app.py:answer", config, count=1))
    workspace.run("lock")


def test_a_kind_is_not_silently_dropped_in_an_existing_project(evals):
    assert "evals.yaml" in evals.setup(["ok"]).cli("init", "--for", "agent", "--ci", code=2).text


def test_a_new_project_runs_and_promotes_with_no_key(workspace):
    workspace.write(".gitignore", "node_modules/\n.env")
    workspace.run("init")
    workspace.run("lock", "--check")
    assert (
        workspace.run("run", "--tier", "regression", "--json").json["runs"][0]["counts"]["pass"]
        == 5
    )
    workspace.run("promote", "collection", "--snapshot")
    assert workspace.read(".gitignore") == "node_modules/\n.env\n.evalconf/\n__pycache__/\n"


def test_nothing_is_overwritten(workspace):
    workspace.write("new/suites/faq/prompt.j2", "mine")
    assert "prompt.j2" in workspace.run("init", "new", code=2).text
    assert [path.name for path in (workspace.root / "new").iterdir()] == ["suites"]


def test_an_existing_project_can_take_the_workflow(evals):
    written = evals.setup(["ok"]).cli("init", "--ci", "--json").json["written"]
    assert written == [".github/workflows/evals.yml"]


def test_shell_completion(workspace):
    words = {
        "_EVALCONF_COMPLETE": "bash_complete",
        "COMP_WORDS": "evalconf judge me",
        "COMP_CWORD": "2",
    }
    assert workspace.spawn(env=os.environ | words).communicate()[0].strip() == "plain,measure"
