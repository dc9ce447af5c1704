"""What a baseline file may hold, and what the merge of two keeps."""

from copy import deepcopy

import pytest
from msgspec import ValidationError, convert

from evalconf.project.baseline import BaselineFile, merge_baseline
from evalconf.project.cases import Dataset
from evalconf.project.loading import load_project

PINS = {"dataset": "s@1", "cases": "", "fixture": [], "target": {}, "judges": {}}
P, F, N = "pass", "fail", "na"


def file(cases, repeat=1, checks="ab", **head):
    return {
        "version": 2,
        "suite": "s",
        "target": "t",
        "tier": "smoke",
        "judges": "off",
        "repeat": repeat,
        "where": {},
        "run": "r",
        "started": "",
        "git_commit": None,
        "pins": PINS | {"checks": dict.fromkeys(checks, "")},
        "trust": {},
        "cases": deepcopy(cases),
        **head,
    }


def case(outcome, case_hash="h", **parts):
    return {"hash": case_hash, "results": {"a": outcome}, **parts}


@pytest.mark.parametrize(
    "entry",
    [
        case(P, ""),
        case(P, scores={"b": 1}),
        case(P, results={"gone": P}),
        case(F, draws={"b": [F, P]}),
        case(F, results={"a": F, "b": F}, draws={"a": [F, P], "b": [F, P, P]}),
    ],
)
def test_a_case_must_fit_the_rest_of_the_file(entry):
    convert(file({"c": case(F, draws={"a": [F, P]}, scores={"a": 1})}, 2, "a"), BaselineFile)
    with pytest.raises(ValidationError, match="'c' does not fit"):
        convert(file({"c": entry}, 2), BaselineFile)


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        (case(P), case(F), case(P), case(F)),
        (case(P), case(P), case(F), case(F)),
        (case(F), case(F), case(P), case(P)),
        (case(N), case(F), case(P), case(P)),
        (case(P), case(N), case(F), case(F)),
        (case(P, "older"), case(F), case(P), case(P)),
        (None, case(N), case(N), case(N)),
        (None, case("error"), case("error"), case("error")),
        (case(P), case(F, "edited"), case(P), case(F, "edited")),
        (None, None, case(F), case(F)),
        (case(F, flaky=True), case(F), case(F, flaky=True), case(F)),
        (case(F, scores={"a": 1}), case(F), case(F, scores={"a": 0}), case(F, scores={"a": 0})),
        (case(F, scores={"a": 1}), case(F, scores={"a": 0}), case(F), case(F, scores={"a": 0})),
        (None, case(F, scores={"a": 1}), case(F, scores={"a": 0}), case(F, scores={"a": 1})),
        (None, None, case(F, results={"a": F, "gone": F}), case(F)),
        (None, None, case(F, scores={"a": 1, "b": 1}), case(F, scores={"a": 1})),
    ],
)
def test_what_two_branches_know_of_a_case(base, ours, theirs, merged):
    sides = (file({"c": one} if one else {}) for one in (base, ours, theirs))
    assert merge_baseline(*sides, None)["cases"] == {"c": merged}


@pytest.mark.parametrize(
    ("outcome", "drawn", "repeat", "kept"),
    [
        (F, [P, P, F], 3, [P, P, F]),
        (F, [P, P, F], 2, [F, P]),
        (F, [P, P, F], 1, None),
        (F, [P, F], 3, None),
        (P, [P, F], 2, None),
    ],
)
def test_draws_stay_where_they_fit_the_merged_file(outcome, drawn, repeat, kept):
    ours = file({"c": case(outcome, draws={"a": drawn})}, 3)
    merged = merge_baseline(None, ours, file({}, repeat), None)
    assert merged["cases"]["c"].get("draws") == (kept and {"a": kept})


def test_todays_cases_decide_between_two_edits_and_whether_the_pins_are_todays(evals, workspace):
    evals.setup(["x", "y"], lock=False)
    dataset = Dataset(load_project(workspace.root), "s")
    first, second = (one.hash for one in dataset)
    ours = {"c0": case(F, "edited"), "c1": case(F, second), "removed": case(F)}
    merged = merge_baseline(None, file(ours), file({"c0": case(P, first)}), dataset)
    assert merged["cases"] == {"c0": case(P, first), "c1": case(F, second)}
    assert merged["pins"]["cases"] == dataset.hash
    merged = merge_baseline(None, file(ours), file({}), dataset)
    assert (merged["cases"]["c0"], merged["pins"]["cases"]) == (case(F, "edited"), "")
