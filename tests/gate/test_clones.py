"""An approver and a release machine, each in a clone of their own."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalconf.project.decisions import Decision, Decisions
from support.knowledge import TOPICS
from support.workspace import Workspace

AGAINST = "promote", "--snapshot", "--against", "git:main"


class Clone(Workspace):
    def git(self, *arguments):
        identity = "-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "pull.rebase=false"
        subprocess.run(
            ["git", *identity, *map(str, arguments)], cwd=self.root, check=True, capture_output=True
        )

    def run(self, *arguments, **options):
        return super().run(*arguments, "--config", self.root / "evals.yaml", **options)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-m", "edit")

    def copy(self, root):
        self.git("clone", self.root, root)
        clone = Clone(root)
        clone.git("switch", "-c", "edit")
        return clone

    def merge(self, other):
        other.commit()
        self.git("pull", "--no-edit", other.root, "edit")

    def release(self, code=0):
        return self.run("promote", "--snapshot", "--json", code=code).json


@pytest.fixture
def release(docs, workspace, monkeypatch):
    """The release machine, on main, with the first edition live."""
    monkeypatch.setenv("EVALCONF_USER", "ada")
    docs.configure(gate={"approval": "required"})
    workspace.write(".gitignore", ".evalconf\n")
    machine = Clone(workspace.root)
    machine.release(code=5)
    machine.run("approve")
    machine.git("init", "-b", "main")
    machine.commit()
    return machine


@pytest.fixture
def approver(release, tmp_path_factory):
    clone = release.copy(tmp_path_factory.mktemp("approver"))
    clone.edit("docs/guide.md", "apple is described in edition1", "apple is described in edition2")
    return clone


def test_an_approval_from_one_clone_is_released_by_another_and_only_once(release, approver):
    approver.run(*AGAINST, "-o", approver.root / ".evalconf/gate.md", code=5)
    assert "edition1 → edition2" in approver.read(".evalconf/gate.md")
    approved = approver.run("approve", "--reason", "read it", "--json").json
    assert approved["qualityGate"]["verdict"] == "approved"
    assert approver.run("snapshot", "list", "--json").json["active"] is None
    approver.run(*AGAINST)

    release.merge(approver)
    assert release.run("history", "--json").json["history"][0]["why"] == "read it"
    body = release.release()
    assert (body["snapshotId"], body["status"]) == (approved["snapshotId"], "active")
    assert (body["approval"]["by"], body["approval"]["reason"]) == ("ada", "read it")
    release.run("rollback")
    assert "have been live since" in release.release(code=5)["warnings"][0]


@pytest.mark.parametrize("moved", ["docs", "live", "pins"])
def test_an_approval_of_something_else_is_refused(release, approver, docs, moved):
    approver.run(*AGAINST, code=5)
    approver.run("approve")
    if moved == "live":
        page = release.write("docs/more.md", "A page that the approver has never seen.")
        release.release(code=5)
        release.run("approve")
        page.unlink()
        release.commit()
    release.merge(approver)
    if moved == "docs":
        release.edit("docs/guide.md", "edition2", "edition3")
    if moved == "pins":
        docs.ask_about(TOPICS[:5])
    warnings = " ".join(release.release(code=5)["warnings"])
    assert {"docs": "", "live": "it was compared with", "pins": "eval set has changed"}[
        moved
    ] in warnings
    assert "edition1" in release.run("search", "docs", "apple").text


def test_a_rejection_outweighs_an_approval_from_another_clone(release, approver, tmp_path_factory):
    other = release.copy(tmp_path_factory.mktemp("other"))
    shutil.copy(approver.root / "docs/guide.md", other.root / "docs")
    other.run(*AGAINST, code=5)
    rejected = other.run("reject", "--reason", "not before April", "--json").json["snapshotId"]
    approver.run(*AGAINST, code=5)
    approver.run("approve")
    release.merge(other)
    release.merge(approver)
    assert release.release(code=3)["reason"].endswith("was rejected by ada: not before April")
    release.run("snapshot", "drop", "--snapshot", rejected)
    release.release(code=5)


def test_the_approvers_waiver_is_honoured(release, approver):
    approver.edit("docs/guide.md", "The lemon", "The melon")
    approver.run(*AGAINST, code=1)
    approver.run("approve", code=3)
    approver.run(*AGAINST, "--waive", "eval", "--reason", "no more lemons", code=5)
    approver.run("approve")
    release.merge(approver)
    gate = release.release()["qualityGate"]
    assert (gate["waived"], gate["waiverReason"]) == (["eval"], "no more lemons")


def test_the_docs_at_the_ref_are_read_with_the_settings_there(release, approver, docs):
    approver.git("mv", "docs", "manual")
    approver.edit(
        "evals.yaml", '"sources": "docs"', '"sources": "manual", "chunking": {"by": "section"}'
    )
    body = approver.run(*AGAINST, "--json", code=5).json
    assert body["previousSnapshotId"] == docs.live()[0]


def test_docs_that_git_does_not_have_are_refused(release):
    assert "The docs are the same as at git:main" in release.run(*AGAINST).text
    release.run("promote", "--snapshot", "--against", "main", code=2)
    release.git("rm", "-r", "--cached", "docs")
    release.git("commit", "-m", "built from now on")
    assert "has no folder 'docs'" in release.run(*AGAINST, code=2).text


def test_a_damaged_decision_stops_the_release(release):
    release.write("collections/docs/decisions.jsonl", [{"version": 1, "decision": "reject"}])
    assert (
        "decisions.jsonl:1: this line cannot be read as a decision"
        in release.release(code=2)["reason"]
    )


@pytest.mark.parametrize(("command", "line"), [("approve", "approved"), ("reject", "rejected")])
def test_a_decision_reaches_its_file_before_the_store(docs, workspace, monkeypatch, command, line):
    def die(*_):
        in_file.extend(one.decision for one in Decisions(docs.project, "docs").all)
        raise KeyboardInterrupt

    docs.configure(gate={"approval": "required"})
    docs.promote(code=5)
    in_file = []
    monkeypatch.setattr("evalconf.store.snapshots.History.append", die)
    workspace.run(command, code=130)
    assert in_file == [line]


def test_decisions_that_are_written_at_once_all_stay(docs):
    def reject(snapshot):
        Decisions(project, "docs").append(Decision(1, "rejected", snapshot, "2026-06-01", "ada"))

    project, snapshots = docs.project, list("abcdefgh")
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(reject, snapshots))
    assert sorted(Decisions(project, "docs").rejections()) == snapshots
