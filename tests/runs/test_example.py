import subprocess
import sys

import pytest

import evalconf
from evalconf.cli.main import COMMANDS, cli

REPORT_IMPORTS = """
import atexit, sys
from evalconf.cli.main import main
atexit.register(lambda: print("imported", *sys.modules, file=sys.stderr))
main()
"""
HEAVY = {"litellm", "textual", "jsonschema", "aiohttp", "numpy", "rich.console"}


def test_the_example_replays_its_recording_and_nothing_blocks(example):
    output = example.run("run", "--tier", "regression", "--offline")
    assert "recorded responses from smollm2-1.7B" in output.text
    assert "amount_supported 20/23 (untrusted)" in output.text
    assert len(output.stdout.splitlines()) <= 24


def test_editing_the_plain_target_moves_the_smoke_tier(example):
    example.run("run", "--target", "plain", "--tier", "regression", "--offline")
    example.edit("suites/support-drafts/plain_assistant.py", "[doc:", "[doc:old-")
    assert "which was not retrieved" in example.run("run", "--target", "plain", code=1).text


def test_the_judges_recording_gives_its_committed_calibration(example):
    calibration = example.read("judges/amount_supported/calibration.json")
    found = example.run("judge", "measure", "--offline", "--json").json
    assert (found["errors"], found["trusted"], found["looks"]) == (0, False, 1)
    assert example.read("judges/amount_supported/calibration.json") == calibration


def imported_by(*arguments):
    command = [sys.executable, "-c", REPORT_IMPORTS, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(done.stderr.partition("imported")[2].split())
    assert "click" in imported
    return imported


def test_help_imports_nothing_heavy():
    assert not imported_by("--help") & {*HEAVY, "pydantic", "rich"}


def test_a_replay_imports_nothing_heavy(example):
    example.run("runs", "list")
    assert not imported_by("run") & HEAVY


def test_a_cached_run_imports_no_feature_that_its_project_lacks(workspace, server):
    workspace.write("cases.jsonl", [{"id": "a", "question": "Hello?"}])
    workspace.write(
        "evals.yaml",
        """
        models: {m: {name: openai/m, api_base: "${MODEL_URL}", price: {input: 1}}}
        targets: {t: {model: m, prompt: [{role: user, content: "{{ question }}"}]}}
        checks: {short: {type: max_length, value: 1000}}
        suites: {s: {cases: cases.jsonl, checks: [short]}}
        """,
    )
    workspace.run("run", "--unlocked")
    imported = imported_by("run", "--unlocked", "--json")
    features = {
        "calls.capture",
        "calls.replies",
        "calls.retry",
        "core.redaction",
        "documents.reader",
        "project.labels",
        "runs.compare.ranking",
        "runs.watch",
    }
    assert not imported & {*HEAVY, "rich", "regex", "sqlite_utils"}
    assert not imported & {f"evalconf.{name}" for name in features}


def test_a_project_without_templates_runs_without_jinja(workspace):
    workspace.write("cases.jsonl", [{"id": "a", "answer": "Hello"}])
    workspace.write(
        "evals.yaml",
        """
        targets: {t: {field: answer}}
        checks: {short: {type: max_length, value: 1000}}
        suites: {s: {cases: cases.jsonl, checks: [short]}}
        """,
    )
    assert "jinja2" not in imported_by("run", "--unlocked")


def test_settings_load_no_plugin_of_pydantic_but_users_models_do(example):
    example.write("site/spy-1.dist-info/METADATA", "Name: spy\nVersion: 1\n")
    example.write("site/spy-1.dist-info/entry_points.txt", "[pydantic]\nspy = spy:plugin\n")
    example.write("site/spy.py", "raise SystemExit('loaded')")
    program = (
        "import sys, pydantic, evalconf.project.loading as loading; sys.path.append('site');"
        "loading.load_project(); print('read'); pydantic.create_model('Own')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("read\n", "loaded\n")


def test_the_worker_for_users_code_starts_without_pydantic():
    program = "import sys, evalconf.calls.python.worker; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "asyncio" in imported and "pydantic" not in imported


WITHOUT_EXTRAS = """
import importlib, pkgutil, sys
import evalconf, evalconf.cli
extras = "apsw sqlite_vec fastapi starlette uvicorn psycopg pyarrow opentelemetry distributed mcp"
sys.modules.update(dict.fromkeys(extras.split()))
for package in (evalconf, evalconf.cli):
    for _, name, _ in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        try:
            name.endswith("__main__") or importlib.import_module(name)
        except (ImportError, evalconf.EvalconfError):
            print(name.removeprefix("evalconf."))
"""


def test_only_the_modules_of_an_extra_need_it():
    failed = subprocess.check_output([sys.executable, "-c", WITHOUT_EXTRAS], text=True)
    assert set(failed.split()) == {
        *("cli.server.access", "cli.server.app", "cli.server.bodies"),
        *("runs.backends.dense", "runs.backends.postgres", "runs.targets.mcp"),
    }


def test_every_command_has_an_example_in_its_help(workspace):
    for name in (name for group in COMMANDS.values() for name in group):
        for words in [[], *([sub] for sub in getattr(cli.get_command(None, name), "commands", ()))]:
            assert (
                f"evalconf {name}"
                in workspace.run(name, *words, "--help").text.partition("Example")[2]
            )


def test_the_python_api(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = example.root / "evals.yaml"
    assert evalconf.run("regression", offline=True, config=config)["exit_code"] == 0
    assert evalconf.compare("baseline", "latest", config=config)["verdict"] == "inconclusive"
    with pytest.raises(evalconf.EvalconfError, match="no live snapshot") as raised:
        evalconf.search("docs", "Nachtzuschlag", config=config)
    assert (raised.value.code, raised.value.exit_code) == ("NO_ACTIVE_SNAPSHOT", 3)
    promoted = evalconf.promote("docs", config=config)
    found = evalconf.search("docs", "Nachtzuschlag", top_k=1, config=config)
    assert (found["snapshotId"], len(found["hits"])) == (promoted["snapshotId"], 1)
