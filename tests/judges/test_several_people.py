import os
import random

import pytest

from evalconf.core.errors import StateError
from evalconf.judges.labelling import (
    is_due,
    order_for_labelling,
    set_label,
    settle_dispute,
    undo_label,
)
from evalconf.project.labels import read_drafts
from evalconf.project.loading import load_project
from support.evals import PYTHON_JUDGE

LABELS = "judges/j/labels.jsonl"


class Team:
    def __init__(self, evals, size=3, **settings):
        self.workspace = evals.workspace
        self.workspace.write("j.py", PYTHON_JUDGE)
        drafts = [{"draft_id": f"d{n}", "draft": f"Draft {n}"} for n in range(size)]
        self.workspace.write("judges/j/drafts.jsonl", drafts)
        evals.setup(["ok"], judges={"j": {"python": "j.py:judge", **settings}})
        self.project = load_project(self.workspace.root)

    @property
    def drafts(self):
        return read_drafts(self.project, "j")

    def says(self, person, at, verdict, how=set_label):
        os.environ["EVALCONF_USER"] = person
        return how(self.project, "j", self.drafts[at], verdict, f"{person} says {verdict}")

    @property
    def state(self):
        return [
            (d.label and d.label.verdict, d.verdicts.disputed, sorted(d.verdicts.by_person))
            for d in self.drafts
        ]


def test_each_person_keeps_their_label_and_takes_back_only_their_own(evals):
    team = Team(evals)
    first, second = team.says("ada", 0, "pass"), team.says("ada", 0, "fail")
    team.says("grace", 0, "pass")
    assert team.state[0] == ("fail", True, ["ada", "grace"])
    undo_label(team.project, second)
    assert team.state[0] == ("pass", False, ["ada", "grace"])
    undo_label(team.project, first)
    assert team.state[0] == ("pass", False, ["grace"])


def test_a_label_that_was_decided_on_an_older_state_is_refused(evals):
    team = Team(evals)
    unlabelled, given = team.drafts[0], team.says("ada", 0, "pass")
    with pytest.raises(StateError, match="changed elsewhere"):
        set_label(team.project, "j", unlabelled, "fail")
    team.says("ada", 0, "fail")
    with pytest.raises(StateError, match="changed elsewhere"):
        undo_label(team.project, given)
    seen = team.drafts[0]
    team.says("grace", 0, "pass")
    with pytest.raises(StateError, match="changed elsewhere"):
        settle_dispute(team.project, "j", seen, "fail", "")


def test_a_settlement_holds_until_somebody_new_disagrees(evals):
    team = Team(evals)
    team.says("ada", 0, "pass")
    team.says("grace", 0, "fail")
    settled = team.says("ada", 0, "fail", settle_dispute)
    assert team.state[0] == ("fail", False, ["ada", "grace"])
    undo_label(team.project, settled)
    assert team.state[0][1]
    team.says("grace", 0, "fail", settle_dispute)
    team.says("linus", 0, "pass")
    assert team.state[0][1]
    team.says("linus", 0, "pass", settle_dispute)
    assert team.state[0][:2] == ("pass", False)


def test_lines_may_be_shuffled_and_doubled_as_a_union_merge_does(evals, workspace):
    team = Team(evals)
    for person, at, verdict in [("ada", 0, "pass"), ("ada", 0, "fail"), ("ada", 1, "pass")]:
        team.says(person, at, verdict)
    team.says("grace", 1, "fail")
    team.says("grace", 1, "fail", settle_dispute)
    undo_label(team.project, team.says("grace", 2, "pass"))
    before = workspace.lines(LABELS)
    workspace.run("judge", "split")
    expected = team.state, [draft.pile for draft in team.drafts]
    assert [verdict for verdict, *_ in team.state] == ["fail", "fail", None]
    rows = before + workspace.lines(LABELS) * 2
    workspace.write("judges/j/drafts.jsonl", workspace.lines("judges/j/drafts.jsonl") * 2)
    for seed in range(10):
        workspace.write(LABELS, random.Random(seed).sample(rows, len(rows)))
        assert (team.state, [draft.pile for draft in team.drafts]) == expected


def test_a_draft_that_one_branch_has_shown_is_not_sealed(evals, workspace):
    team = Team(evals)
    for piles in (("sealed", "dev"), ("dev", "sealed")):
        workspace.write(LABELS, [{"draft_id": "d0", "verdict": "pass", "pile": p} for p in piles])
        assert team.drafts[0].pile == "dev"


def test_a_released_correction_of_a_spreadsheet_is_no_dispute(evals, workspace):
    workspace.write(
        "labels.csv", "Draft ID;Verdict;Labelled by\nd0;pass;bob\nd1;pass;bob\nd1;fail;Eve\n"
    )
    row = {"draft_id": "d0", "verdict": "fail", "labelled_by": "ada", "version": 1}
    workspace.write("labels.added.jsonl", [row])
    assert Team(evals, labels="labels.csv").state[:2] == [
        ("fail", False, ["ada"]),
        ("pass", True, ["bob", "eve"]),
    ]


def test_labels_that_share_the_drafts_file_are_added_beside_it(evals, workspace):
    workspace.write("both.jsonl", [{"draft_id": "d0", "draft": "x", "verdict": "pass"}])
    team = Team(evals, drafts="both.jsonl", labels="both.jsonl")
    given = team.says("ada", 0, "fail")
    assert team.state == [("fail", False, ["ada"])]
    undo_label(team.project, given)
    assert team.state == [("pass", False, [])]


@pytest.mark.parametrize(("labellers", "each", "most"), [(["Ada", "Grace"], 100, 35), ([], 30, 12)])
def test_two_who_never_see_each_other_get_different_drafts_and_a_few_of_the_same(
    evals, labellers, each, most
):
    team = Team(evals, 200, labellers=labellers)
    settings = team.project.config.judges["j"]
    ada, grace = (
        {draft.id for draft in order_for_labelling(team.drafts, person, settings)[:each]}
        for person in ("ada", "grace")
    )
    assert 3 <= len(ada & grace) <= most


def test_only_a_small_overlap_is_asked_for_twice(evals, workspace):
    team = Team(evals, 200)
    rows = [{"draft_id": f"d{n}", "verdict": "pass", "labelled_by": "Ada"} for n in range(200)]
    workspace.write(LABELS, rows)
    assert not any(is_due(draft, "ada", None) for draft in team.drafts)
    assert 15 <= sum(is_due(draft, "grace", None) for draft in team.drafts) <= 45


def test_a_colleagues_spreadsheet_adds_to_the_labels(evals, workspace):
    team = Team(evals, size=4)
    team.says("ada", 0, "pass")
    team.says("ada", 1, "pass")
    workspace.write("judges/j/lead.csv", "draft_id,verdict\nd1,fail\nd2,fail\n")
    team = Team(evals, size=4, labels="judges/j/lead.csv")
    team.says("ada", 3, "pass")
    assert [draft.verdicts.disputed for draft in team.drafts] == [False, True, False, False]
    assert [team.drafts[at].label.verdict for at in (0, 2, 3)] == ["pass", "fail", "pass"]
    workspace.write("judges/j/bo.csv", "draft_id,verdict\nd2,pass\n")
    team = Team(evals, size=4, labels="judges/j/bo.csv")
    assert [draft.label.verdict for draft in team.drafts] == ["pass"] * 4
