import json

import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evalconf.core.errors import EvalconfError
from evalconf.core.yaml_files import read_yaml
from evalconf.project.loading import load_project
from support.workspace import REPOSITORY

EXAMPLE = read_yaml(REPOSITORY / "evals.yaml").value
# All that UTF-8 can hold. Left to find that out, Hypothesis would encode each one.
CHARACTERS = st.characters(exclude_categories=["Cs"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | st.text(CHARACTERS, max_size=6),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.text(CHARACTERS, max_size=4), inner, max_size=2)
    ),
    max_leaves=4,
)


def test_every_mistake_is_reported_at_once_with_its_line(workspace):
    workspace.write(
        "evals.yaml",
        """
        models:
          drafter: {name: openai/x, parms: {}}
        targets:
          t: {model: draftr, prompt: missing.j2}
        checks:
          c: {type: contians, value: x}
        """,
    )
    text = workspace.run("lock", code=2).text
    assert "evals.yaml:2: models.drafter.parms: unknown key 'parms'; did you mean 'params'?" in text
    assert "evals.yaml:4: targets.t.model: unknown model 'draftr'; did you mean 'drafter'?" in text
    assert "there is no file 'missing.j2'" in text
    assert "evals.yaml:6: checks.c.type: 'contians' is not allowed here; did you mean" in text


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("models: {m: {name: '${NAME}'}}", 2, "only in addresses and headers"),
        ("models: {m: {name: x, params: {api_key: k}}}", 2, "keys stay out"),
        ("checks: {c: {type: regex, value: '('}}", 2, "not a valid regular expression"),
        ('checks: {c: {type: regex, value: "\\b45"}}', 2, "backspace"),
        ("checks: {}\nchecks: {}", 2, "given twice"),
        ("suites: [", 2, "not valid YAML"),
        ("<your suites>: {}", 2, "unknown key '<your suites>'"),
        ("version: 2", 3, "newer evalconf"),
    ],
)
def test_a_mistake_names_its_cause(workspace, text, code, words):
    workspace.write("evals.yaml", text)
    output = workspace.run("lock", "--json", code=code)
    assert words in output.json["reason"]


def test_the_config_is_found_from_below_or_named(evals, workspace, monkeypatch, tmp_path):
    evals.setup(["ok"])
    monkeypatch.chdir(workspace.write("deep/er/file", "").parent)
    evals.run()
    monkeypatch.chdir(tmp_path)
    assert "evalconf init" in workspace.run("run", code=2).text
    workspace.run("-c", workspace.root / "evals.yaml", "run")


def test_an_env_file_beside_it_is_loaded(evals, server, workspace, monkeypatch):
    monkeypatch.delenv("MODEL_URL")
    workspace.write(".env", f"MODEL_URL={server.url}")
    assert evals.with_model(["ok"]).run()["calls"]["live"] == 1


def test_the_schema_accepts_the_example_and_refuses_a_typo(workspace):
    schema = workspace.run("schema").json
    jsonschema.validate(EXAMPLE, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"suites": {"s": {"cases": "x", "chekcs": []}}}, schema)


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), VALUES)
def test_any_value_in_any_place_loads_or_is_explained(workspace, data, value):
    config = parent = json.loads(json.dumps(EXAMPLE))
    key = data.draw(st.sampled_from(sorted(config)))
    while parent[key] and isinstance(parent[key], dict) and data.draw(st.integers(0, 4)):
        parent = parent[key]
        key = data.draw(st.sampled_from(sorted(parent)))
    parent[key] = value
    workspace.write("evals.yaml", json.dumps(config))
    try:
        assert load_project(workspace.root).config.version == 1
    except EvalconfError as error:
        assert "evals.yaml" in str(error)


def test_a_broken_path_is_one_mistake(evals):
    http = {"url": "http://127.0.0.1:1/", "body": {}, "output": "text", "messages": "a["}
    evals.setup(["ok"], suite={"cluster": "b["}, targets={"t": {"http": http}}, lock=False)
    said = evals.cli("lock", code=2).text
    assert "has 2 mistakes" in said
    assert (said.count("suites.s.cluster"), said.count("targets.t.http.messages")) == (1, 1)
