"""A switch outside the store, through each way in which it can fail."""

import pytest


@pytest.fixture
def released(python_docs):
    first = python_docs.release(1)
    python_docs.write_edition(2)
    return first, python_docs.create()


@pytest.mark.parametrize("fault", ["switch-raises", "switch-ignored", "switch-raises-after"])
def test_a_failed_switch_leaves_the_old_snapshot_live(python_docs, workspace, released, fault):
    first, second = released
    workspace.write("outside/fault", fault)
    assert python_docs.promote(code=4)["code"] == "SWITCH_FAILED"
    assert python_docs.live() == (first, {1})
    assert python_docs.actions() == ["promoted", "switch_failed"]
    python_docs.promote()
    assert python_docs.live() == (second, {2})


@pytest.mark.parametrize(
    ("fault", "edition", "action"),
    [("switch-dies-before", 1, "switch_failed"), ("switch-dies-after", 2, "promoted")],
)
def test_a_crash_is_reconciled(python_docs, workspace, released, fault, edition, action):
    workspace.write("outside/fault", fault)
    process = workspace.fork("promote", "--snapshot")
    process.communicate()
    assert process.returncode == 9
    assert python_docs.actions() == ["promoted", action]
    assert python_docs.statuses()[released[edition - 1]] == "active"
    assert python_docs.live() == (released[edition - 1], {edition})


def test_an_unconfirmed_switch_is_settled_once_the_backend_answers(
    python_docs, workspace, released
):
    workspace.write("outside/fault", "switch-goes-silent")
    assert python_docs.promote(code=4)["code"] == "SWITCH_UNCONFIRMED"
    assert "state that the store last saw" in python_docs.run("history").text
    workspace.write("outside/fault", "")
    assert python_docs.actions() == ["promoted", "promoted"]
    assert python_docs.statuses()[released[1]] == "active"


def test_an_error_in_a_stage_never_promotes_even_with_a_waiver(python_docs, workspace, released):
    workspace.write("outside/fault", "search")
    failure = python_docs.promote("--waive", "eval", "--reason", "hurry", code=4)
    assert "ConnectionError: the cluster is down (backend.py:" in failure["reason"]
    assert python_docs.statuses()[released[0]] == "active"
    assert python_docs.actions() == ["promoted", "error"]


def test_a_switch_by_hand_is_noticed(python_docs, workspace, released):
    workspace.write("outside/live", released[1])
    assert python_docs.statuses() == {released[0]: "retired", released[1]: "active"}
    assert python_docs.actions() == ["promoted", "reconciled"]


def test_an_empty_store_scores_the_live_index_but_cannot_count_it(
    python_docs, released, monkeypatch
):
    monkeypatch.setenv("EVALCONF_HOME", "another-machine")
    assert "chunk_count cannot be compared" in python_docs.promote(code=1)["reason"]
    promoted = python_docs.promote("--waive", "sanity", "--reason", "new runner")
    assert promoted["qualityGate"]["previousHitRate"] == 1
    python_docs.run("rollback")
    assert python_docs.live() == (released[0], {1})


def test_an_incomplete_backend_is_named(python_docs, workspace):
    workspace.edit("backend.py", "def drop(", "def remove(")
    assert "no plain (not async) method 'drop'" in python_docs.promote(code=2)["reason"]


def test_what_a_backend_prints_stays_out_of_the_json(python_docs):
    output = python_docs.run("snapshot", "create", "--json")
    assert f"indexing {output.json['snapshotId']}" in output.stderr
