"""What each release stored must open in every later one. Mend the code, never the data."""

import pytest

from evalconf.cases.drafted import DraftedCases
from evalconf.project.decisions import Decisions
from evalconf.project.loading import load_project
from evalconf.runs.compare.votes import Preferences
from evalconf.store.database import open_store
from evalconf.store.runs import list_runs
from evalconf.traces.shared_sample import read_sample
from support.workspace import REPOSITORY, unpack_release


@pytest.fixture(params=sorted(path.name for path in (REPOSITORY / "tests/released").iterdir()))
def ask(request, workspace):
    unpack_release(workspace, request.param)
    return lambda *arguments: workspace.run(*arguments, "--json").json


def test_the_store_opens_whole(ask, workspace):
    assert [run["target"] for run in ask("runs", "list")["runs"]] == ["plain", "assistant"]
    assert all(case["output"] for case in ask("show", "latest")["cases"])
    assert [event["action"] for event in ask("history", "docs")["history"]] == [
        "blocked",
        "promoted",
    ]
    assert ask("search", "docs", "Nachtzuschlag")["hits"]
    assert len(ask("traces", "rank")["traces"]) == 5
    assert "failing in production" in workspace.run("drift", "--history").stdout
    draft = next(one for one in ask("snapshot", "list")["snapshots"] if one["status"] == "draft")
    assert ask("snapshot", "create")["snapshotId"] == draft["snapshotId"]


def test_lock_fixture_recording_baseline_and_calibration_hold_in_a_fresh_clone(ask, monkeypatch):
    monkeypatch.setenv("EVALCONF_HOME", "elsewhere")
    ask("lock", "--check")
    [run] = ask("run", "--tier", "regression", "--offline")["runs"]
    assert (run["calls"]["recorded"] >= 6, run["standings"]["known"] > 0) == (True, True)
    assert [trust["status"] for trust in run["trust"].values()] == ["untrusted"]
    assert ask("compare", "baseline", "latest")["changed"] == []
    assert ask("judge", "measure", "--offline")["looks"] == 1
    assert ask("runs", "import", "runs.jsonl")["runs"][0]["counts"] == run["counts"]


def test_what_people_wrote_is_still_there(ask):
    assert [(m["name"], m["status"]) for m in ask("traces", "modes")["modes"]] == [
        ("wrong plan", "measured")
    ]
    project = load_project()
    assert len(read_sample(project).traces) == 5
    with open_store(project.home) as store:
        assert Preferences(project, *list_runs(store)).summary.endswith("1 tied: inconclusive")


@pytest.mark.parametrize("version", ["0.2.0", "0.3.0"])
def test_an_audit_and_a_trace_from_spans_are_still_there(workspace, version):
    unpack_release(workspace, version)
    assert workspace.run("traces", "show", "a" * 32, "--json").json["draft"] == "Hello"
    [path] = workspace.root.glob("judges/*/audits/*")
    audit = workspace.run("judge", "audit", path.parents[1].name, path.stem, "--json").json
    assert (audit["n"], len(audit["waiting"])) == (2, 2)


def test_a_sheet_that_was_sent_out_before_a_rewording_comes_back(workspace):
    unpack_release(workspace, "0.3.0")
    labels = workspace.root / "judges/amount_supported/labels.jsonl"
    assert "Grace" not in labels.read_text("utf-8")
    workspace.run("judge", "import", "amount_supported", "sheet.csv", "--by", "Grace")
    assert labels.read_text("utf-8").count('"Grace"') == 2
    assert len(read_sample(load_project()).files) == 1


@pytest.fixture
def shop(workspace, server, monkeypatch):
    unpack_release(workspace, "0.3.0/shop")
    monkeypatch.setenv("SHOP_MODEL", server.url)
    return workspace


def test_captured_calls_replay_in_a_fresh_clone(shop, server, monkeypatch):
    monkeypatch.setenv("EVALCONF_HOME", "elsewhere")
    [run] = shop.run("run", "--suite", "orders", "--offline", "--json").json["runs"]
    assert (run["counts"]["pass"], run["calls"]["recorded"], server.calls) == (1, 1, [])


def test_a_pruned_run_is_still_in_the_trend(shop):
    [kept] = shop.run("runs", "list", "--json").json["runs"]
    first, *_, last = shop.run("trend", "--suite", "orders", "--json").json["points"]
    assert (first["run"] != kept["id"], last["run"]) == (True, kept["id"])
    assert (first["rate"], first["cost"] > 0) == (1, True)


def test_drafted_and_dropped_cases_are_still_there(shop):
    drafted = DraftedCases(load_project(), "faq")
    assert [case.answer for case in drafted.read()] == ["14 days"]
    assert [case.answer for case in drafted.read_dropped()] == ["5 euros"]


def test_decisions_hold_in_a_fresh_clone(shop, monkeypatch):
    assert "14 days" in shop.run("search", "docs", "refund").text
    monkeypatch.setenv("EVALCONF_HOME", "elsewhere")
    assert [one.decision for one in Decisions(load_project(), "docs").all] == [
        "approved",
        "rejected",
    ]
    assert "A typo" in shop.run("promote", "docs", "--snapshot", "--initial", code=3).text
    shop.edit("docs/terms.md", "41 days", "14 days")
    shop.run("promote", "docs", "--snapshot", "--initial")
