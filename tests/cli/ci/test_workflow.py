"""The workflows that `init --ci` writes."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from evalconf.core.errors import missing_extra
from evalconf.core.yaml_files import read_yaml

WORKFLOW = ".github/workflows/evals.yml"
COMMIT = {"vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.fixture
def installed_from(monkeypatch):
    def record(**fields):
        found = SimpleNamespace(read_text=lambda _: json.dumps(fields) if fields else None)
        monkeypatch.setattr("evalconf.cli.ci.workflow.metadata.distribution", lambda _: found)

    return record


@pytest.mark.parametrize(
    ("record", "source"),
    [
        (
            {"url": "https://me:key@git.test/e", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+https://git.test/e@abc",
        ),
        ({"url": "https://github.com/o/e", **COMMIT}, "git+https://github.com/o/e@abc"),
        ({"url": "ssh://git@github.com/o/e", **COMMIT}, "git+https://github.com/o/e@abc"),
        ({"url": "ssh://git@git.test/e", **COMMIT}, "git+ssh://git@git.test/e@abc"),
        ({"url": "https://files.test/e.whl?key=1"}, "https://files.test/e.whl"),
        ({"url": "file://ROOT/vendor/e.whl"}, "./vendor/e.whl"),
        ({"url": "file:///elsewhere/e.whl"}, "file:///elsewhere/e.whl"),
        ({}, ""),
    ],
)
def test_it_installs_from_where_this_copy_came_from(
    evals, workspace, installed_from, record, source
):
    installed_from(**json.loads(json.dumps(record).replace("ROOT", str(workspace.root))))
    said = evals.setup(["ok"]).cli("init", "--ci").text
    assert read_yaml(workspace.root / WORKFLOW).value["env"]["EVALCONF_SOURCE"] == source
    is_reachable = source == "./vendor/e.whl" or record.get("url") == "https://github.com/o/e"
    assert ("set EVALCONF_SOURCE" in said) != is_reachable
    assert "requirements.txt" not in workspace.read(WORKFLOW)


def test_a_clone_stands_for_its_remote(evals, workspace, installed_from, tmp_path):
    git = "git -c user.name=a -c user.email=a@b.test"
    script = f"""git init -q clone; cd clone; git remote add origin git@github.com:o/e.git
        {git} commit -q --allow-empty -m first; git rev-parse HEAD"""
    commit = subprocess.check_output(script, shell=True, cwd=tmp_path, text=True).strip()
    installed_from(url=(tmp_path / "clone").as_uri(), dir_info={})
    evals.setup(["ok"]).cli("init", "--ci")
    assert f"git+https://github.com/o/e.git@{commit}" in workspace.read(WORKFLOW)


def test_a_project_in_a_subfolder_gets_its_workflow_at_the_top(workspace):
    workspace.write(".git/HEAD", "")
    workspace.write("requirements.txt", "")
    workspace.run("init", "apps/my bot", "--ci")
    found = read_yaml(workspace.root / ".github/workflows/evals-apps-my-bot.yml").value
    assert found["defaults"]["run"]["working-directory"] == "apps/my bot"
    steps = found["jobs"]["regression"]["steps"]
    paths = {one["with"]["path"] for one in steps if "path" in one.get("with", {})}
    assert paths == {"apps/my bot/.evalconf", "apps/my bot/runs.jsonl"}
    assert steps[2]["run"].endswith("-r ../../requirements.txt")


def test_it_installs_the_extras_and_passes_the_secrets_that_the_project_needs(workspace):
    workspace.write("cases/all.parquet", "")
    workspace.write(
        "evals.yaml",
        """
        models: {m: {name: anthropic/x}, e: {name: openai/e, api_key_env: OWN_KEY}}
        suites: {s: {cases: cases}}
        collections: {docs: {sources: docs, backend: {postgres: {url: "${DOCS_DATABASE}"}}}}
        """,
    )
    workspace.run("init", "--ci")
    found = read_yaml(workspace.root / WORKFLOW).value
    assert list(found["env"])[1:] == ["ANTHROPIC_API_KEY", "DOCS_DATABASE", "OWN_KEY"]
    for job in found["jobs"].values():
        install = job["steps"][2]["run"]
        assert ("pyarrow" in install, "psycopg" in install, "apsw" in install) == (
            True,
            True,
            False,
        )


def test_gitlab_gets_its_jobs_beside_those_that_it_has(workspace):
    workspace.write(".git/HEAD", "")
    workspace.run("init", "--ci", "gitlab")
    assert "cd " not in workspace.read(".gitlab-ci.yml")
    said = workspace.run("init", "apps/my bot", "--ci", "gitlab").text
    assert "add `include: .gitlab/evals-apps-my-bot.yml`" in said
    found = read_yaml(workspace.root / ".gitlab/evals-apps-my-bot.yml").value
    job = found["evals-apps-my-bot-regression"]
    assert found[job["extends"]]["before_script"][0] == job["after_script"][0] == "cd 'apps/my bot'"
    assert job["artifacts"]["paths"] == ["apps/my bot/report.md", "apps/my bot/runs.jsonl"]


def test_a_hint_names_an_extras_packages_and_not_evalconf():
    hint = missing_extra("x", "postgres").hint
    assert ("psycopg" in hint, "evalconf" in hint) == (True, False)


def test_an_address_that_only_this_machine_has_is_named(workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert "OPENAI_BASE_URL is set here" in workspace.run("init", "--ci").text
