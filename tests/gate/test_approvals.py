"""What a decision covers, when two meet, and when another command comes between."""

import pytest
from msgspec.structs import replace

from evalconf.core.errors import InputError, StateError
from evalconf.gate.collection import open_collection
from evalconf.gate.decisions import approve, load_candidate
from evalconf.gate.promotion import PromoteOptions, promote
from support.knowledge import TOPICS

WAIVER = "--waive", "eval", "--reason", "no more lemons"


@pytest.fixture
def guarded(docs):
    docs.release(1)
    docs.configure(gate={"approval": "required"})
    docs.write_edition(2)
    return docs


def commit_decision(docs, snapshot, kind="approved"):
    """As a line that came from another clone."""
    basis = load_candidate(docs.project, "docs", snapshot).report.basis
    with open_collection(docs.project, "docs", "grace") as collection:
        decision = collection.new_decision(kind, snapshot, "")
        collection.decisions().append(replace(decision, against=basis.active, pins=basis.pins))


@pytest.mark.parametrize(("against", "hint"), [("dev", "git:dev"), ("", "git:main")])
def test_against_takes_a_git_ref_and_no_expectation(against, hint):
    with pytest.raises(InputError) as refused:
        PromoteOptions(against=against)
    assert refused.value.hint == f"write it as {hint}"
    with pytest.raises(InputError, match="takes no --expect-active"):
        PromoteOptions(against=hint, expect_active="none")


def test_a_waiver_that_waits_is_gated_again_only_by_a_command_that_has_it(guarded):
    guarded.write_edition(2, TOPICS[:11])
    guarded.promote(*WAIVER, code=5)
    guarded.promote(*WAIVER, "--dry-run")
    guarded.promote(code=5)
    guarded.promote(*WAIVER, code=5)
    waits = ["waived", "awaiting_approval"]
    assert guarded.actions() == ["promoted", *waits, "dry_run", *waits]
    guarded.configure(top_k=2)
    guarded.promote("--dry-run", code=1)
    guarded.configure(top_k=1)
    guarded.promote(code=1)


def test_a_waiver_under_which_the_gate_still_blocked_does_not_wait(guarded):
    guarded.write_edition(2, TOPICS[:3])
    guarded.promote("--waive", "sanity", "--reason", "a shorter guide", code=1)
    guarded.promote(code=1)


def test_an_approval_covers_no_waiver_that_it_did_not_see(guarded):
    guarded.write_edition(2, TOPICS[:11])
    commit_decision(guarded, guarded.promote(*WAIVER, code=5)["snapshotId"])
    body = guarded.promote(*WAIVER, code=5)
    assert "the approval by grace does not hold: it waived no eval stage" in body["warnings"]


def test_after_a_rollback_only_a_newer_approval_releases_again(guarded):
    snapshot = guarded.promote(code=5)["snapshotId"]
    guarded.run("approve")
    guarded.run("rollback")
    guarded.promote(code=5)
    commit_decision(guarded, snapshot)
    assert guarded.promote()["approval"]["by"] == "grace"
    assert guarded.actions().count("approved") == 2


def test_of_several_that_wait_the_only_one_that_can_be_approved_is_meant(guarded):
    guarded.promote(code=5)
    guarded.write_edition(3)
    guarded.promote(code=5)
    assert "2 snapshots wait" in guarded.run("approve", code=2).text
    listed = guarded.run("snapshot", "list", "--json").json["snapshots"]
    assert all(one["awaitingApproval"] == (one["status"] == "draft") for one in listed)
    guarded.configure(top_k=2)
    assert "2 snapshots wait" in guarded.run("approve", code=2).text
    latest = guarded.promote(code=5)["snapshotId"]
    assert guarded.run("approve", "--json").json["snapshotId"] == latest


def test_a_result_is_stale_once_another_snapshot_has_been_live(guarded):
    first, waiting = guarded.live()[0], guarded.promote(code=5)["snapshotId"]
    guarded.write_edition(3)
    guarded.run("approve", "--snapshot", guarded.promote(code=5)["snapshotId"])
    obstacle = load_candidate(guarded.project, "docs", waiting).obstacle
    assert obstacle.endswith(
        f"result: it was compared with {first}, but {guarded.live()[0]} is live"
    )
    guarded.run("rollback")
    assert "another snapshot has been live since" in guarded.run("approve", code=3).text
    assert guarded.actions()[-1] == "stale"


def test_what_stands_in_the_way_of_an_approval(guarded):
    def obstacle(snapshot):
        shown = load_candidate(guarded.project, "docs", snapshot).to_json()
        assert shown["approvable"] == (shown["obstacle"] is None)
        return shown["obstacle"] and shown["obstacle"].removeprefix(f"snapshot {snapshot} ")

    live, snapshot = guarded.live()[0], guarded.create()
    assert (obstacle(live), obstacle(snapshot)) == ("is live", "has not been through the gate")
    assert guarded.run("approve", "--snapshot", live, "--json").json["status"] == "active"
    guarded.promote(code=5)
    guarded.promote("--dry-run")
    assert obstacle(snapshot) is None
    with pytest.raises(StateError, match=f"is {live}, but none was expected"):
        approve(guarded.project, "docs", snapshot, expect_active="none")
    for _ in range(2):
        guarded.run("reject", "--snapshot", snapshot)
    assert obstacle(snapshot) == "was rejected"
    assert len(guarded.workspace.lines("collections/docs/decisions.jsonl")) == 1
    assert guarded.actions().count("rejected") == 1


def test_a_rejection_holds_in_the_store_alone_and_in_the_file_alone(guarded, workspace):
    snapshot = guarded.promote(code=5)["snapshotId"]
    guarded.run("reject")
    (workspace.root / "collections/docs/decisions.jsonl").unlink()
    assert guarded.promote(code=3)["reason"] == f"snapshot {snapshot} was rejected"
    commit_decision(guarded, guarded.live()[0], "rejected")
    assert "it is live already" in guarded.promote("active", code=3)["hint"]


def test_a_snapshot_that_another_clone_rejected_does_not_wait(guarded):
    commit_decision(guarded, guarded.promote(code=5)["snapshotId"], "rejected")
    assert "no snapshot of 'docs' waits" in guarded.run("approve", code=3).text


def test_a_rollback_undoes_a_release_of_docs_that_were_live_before(docs):
    first, second, _ = (docs.release(edition) for edition in (1, 2, 1))
    for earlier in (second, first):
        docs.run("rollback")
        assert docs.live()[0] == earlier
    assert docs.run("rollback", "--json", code=3).json["code"] == "NOTHING_TO_ROLL_BACK"


@pytest.mark.parametrize("meanwhile", ["the same", "another", "rejected"])
def test_a_command_that_came_between_the_gate_and_the_switch(docs, meanwhile):
    docs.release(1)
    docs.write_edition(3)
    another = docs.create()
    docs.write_edition(2)
    snapshot = docs.create()
    commands = {
        "the same": ["promote", "--snapshot", snapshot],
        "another": ["promote", "--snapshot", another],
        "rejected": ["reject", "--snapshot", snapshot],
    }

    def come_between(step):
        if step.startswith("indexing"):
            docs.run(*commands[meanwhile])

    if meanwhile == "the same":
        assert (
            promote(docs.project, "docs", snapshot, None, come_between).verdict == "already_active"
        )
    else:
        with pytest.raises(StateError):
            promote(docs.project, "docs", snapshot, None, come_between)
        assert (docs.actions()[-1], docs.live()[0] == snapshot) == ("stale", False)
