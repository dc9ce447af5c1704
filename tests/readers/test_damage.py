"""Particular damage that once ended in exit 70, or went unnoticed."""

import io
import json
from zipfile import ZipFile

import pytest

from support.samples import workbook
from support.workspace import unpack_release


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"checks":{"ok":{"pass":1,"fail":1', '"checks":{"ok":{"pass":2,"fail":0'),
        ('"standings":[1,0,0,0,0,1]', '"standings":[0,0,0,0,0,2]'),
        ('"position":1', '"position":9223372036854775808'),
        ('"blocking":["ok"]', '"blocking":["other"]'),
    ],
)
def test_an_export_whose_totals_are_not_its_results_is_refused(evals, monkeypatch, old, new):
    evals.setup(["ok", "no"]).run(code=1)
    evals.cli("runs", "export", "-o", "runs.jsonl")
    evals.workspace.edit("runs.jsonl", old, new)
    monkeypatch.setenv("EVALCONF_HOME", "other")
    assert "the file is damaged" in evals.cli("runs", "import", "runs.jsonl", code=2).text
    assert evals.cli("runs", "list", "--json").json["runs"] == []


@pytest.mark.parametrize(
    ("old", "new"), [(b'<row r="4"', b'<row r="99999999999"'), (b'Height="15"', b'Height="tall"')]
)
def test_a_damaged_sheet_is_refused(evals, workspace, old, new):
    packed = workspace.root / "t.xlsx"
    with ZipFile(io.BytesIO(workbook())) as whole, ZipFile(packed, "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name).replace(old, new))
    evals.setup(suite={"cases": "t.xlsx"}, lock=False)
    assert "t.xlsx: not a readable .xlsx workbook" in evals.cli("lock", code=2).text


@pytest.mark.parametrize("in_its_place", ["", "0123456789"])
def test_a_calibration_that_lost_a_wrong_verdict_is_refused(workspace, in_its_place):
    unpack_release(workspace, "0.1.0")
    name = "judges/zahl_durch_zitat_gedeckt/calibration.json"
    missed = json.loads(workspace.read(name))["measurements"][0]["drafts"]["fn"].split()
    workspace.edit(name, missed[0], in_its_place)
    done = workspace.run("run", "--offline", "--tier", "regression", code=2)
    assert "calibration.json is damaged" in done.text


def test_a_baseline_in_conflict_with_a_damaged_side_is_left_as_it_is(evals, workspace):
    evals.setup(["no"]).run(code=1)
    evals.cli("baseline", "set", "latest")
    (path,) = workspace.root.glob("suites/*/baseline.*.json")
    damaged = path.read_text().replace('"results":{"ok":"fail"}', '"results":"fail"')
    path.write_text(text := f"<<<<<<< a\n{damaged}=======\n{path.read_text()}>>>>>>> b\n")
    assert "cannot be merged" in evals.cli("lock", "--bump", code=2).text
    assert path.read_text() == text


TEMPLATES = {
    "brackets": "{{ " + "[" * 400 + "]" * 400 + " }}",
    "loops": "{% for a in text %}" * 30 + "{% endfor %}" * 30,
    "digits": "{{ " + "9" * 5000 + " }}",
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_past_pythons_limits_is_refused(evals, server, workspace, name):
    workspace.write("p.j2", TEMPLATES[name])
    evals.with_model(["ok"], target={"prompt": "p.j2"}, lock=False)
    assert "p.j2: not a valid template" in evals.cli("run", "--unlocked", code=2).text
    config = {
        "prompts": ["Hi", TEMPLATES[name]],
        "providers": ["echo"],
        "tests": [{"vars": {"text": "a"}}],
    }
    workspace.write("pf.yaml", config)
    done = workspace.run("import", "promptfoo", "pf.yaml", "-o", "new", "--json")
    assert "not a valid template" in done.json["unconverted"][0]
