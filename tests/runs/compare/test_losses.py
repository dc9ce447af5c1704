"""Losses that are no plain step from pass to fail, in `compare` and against a baseline."""

import shutil

import pytest

from support.evals import HAS_OK, PYTHON_JUDGE, write_labelled

CHECK = """
def check(output, case):
    if output == "error":
        raise OSError("down")
    return {"ok": True, "no": False}.get(output)

def other(output, case):
    return True
"""


@pytest.fixture
def say(evals, workspace):
    """Has the target give these outputs, and runs it."""

    def run(outputs, *flags, code=None):
        workspace.write("app.py", f"def draft(case): return {outputs}[int(case['id'][1:])]")
        if not (workspace.root / "checks.py").exists():
            workspace.write("checks.py", CHECK)
            checks = {"mine": {"python": "checks.py:check"}}
            evals.setup(
                list(map(str, range(len(outputs)))),
                targets={"t": {"python": "app.py:draft"}},
                checks=checks,
            )
        evals.cli("lock")
        return evals.run(*flags, code=code)

    return run


def compared(evals, code, before="previous"):
    return evals.cli("compare", before, "latest", "--fail-on", "worse", "--json", code=code).json


@pytest.mark.parametrize(
    ("before", "after", "code", "lost"),
    [
        (["ok"] + ["na"] * 39, ["ok"] + ["no"] * 39, 1, {"fail": 39}),
        (["ok"] * 117 + ["no"] * 30, ["Sorry."] * 117 + ["ok"] * 30, 1, {"na": 117}),
        (["ok"] * 20, ["ok"] + ["error"] * 19, 4, {"error": 19}),
        (["no"] * 20, ["ok"] * 10 + ["error"] * 10, 4, {"error": 10}),
        (["ok"] * 3, ["error"] * 3, 4, {}),
        (["ok"] * 20, ["ok"] * 18 + ["na", "error"], 0, {}),
    ],
)
def test_cases_that_stop_being_decided_are_a_loss(evals, say, before, after, code, lost):
    say(before), say(after)
    found = compared(evals, code)
    assert found["checks"]["mine"]["lost_to"] == found["lost_to"] == lost
    assert found["verdict"] == ("worse" if code == 1 else "inconclusive")


def test_a_run_sees_the_same_loss_against_its_baseline(evals, say, workspace):
    say(["ok"] * 20, code=0)
    evals.cli("baseline", "set", "latest")
    assert say(["ok"] * 18 + ["na"] * 2, code=0)["losses"] == []
    assert "none failed. 2 had nothing to check." in evals.cli("show").text
    [loss] = say(["ok"] * 12 + ["na"] * 8, "--junit", "out.xml", code=1)["losses"]
    assert loss == "mine has nothing to check in 8 cases that it checked in the baseline"
    assert 'failures="1"' in workspace.read("out.xml")
    assert "Left out: 8 na." in evals.cli("compare", "baseline", "latest").text
    shards = [evals.run("--shard", f"{n}/2")["id"] for n in (1, 2)]
    assert evals.cli("runs", "merge", *shards, "--json", code=1).json["runs"][0]["losses"] == [loss]


@pytest.mark.parametrize(
    ("old", "new"),
    [("def check", "# why\n\ndef check"), ('"no"', "'no'"), ("return True", "return 1 > 0")],
)
def test_comments_layout_and_other_functions_redefine_nothing(evals, say, workspace, old, new):
    say(["ok"] * 40 + ["no"], code=1)
    evals.cli("baseline", "set", "latest")
    workspace.edit("checks.py", old, new)
    shutil.rmtree(workspace.root / ".evalconf")
    assert say(["ok"] * 40 + ["no"], code=0)["standings"]["known"] == 1
    say(["no"] * 41)
    assert compared(evals, 1, "baseline")["broke"] == 40


def test_a_redefined_check_loses_its_known_failures_and_grades_old_outputs_again(
    evals, say, workspace
):
    say(["no"] + ["fine"] * 20, code=1)
    evals.cli("baseline", "set", "latest")
    workspace.edit("checks.py", '"ok": True', '"fine": True')
    assert say(["no"] + ["fine"] * 20, code=1)["standings"]["new"] == 1
    assert "'mine' has been redefined" in evals.cli("run", code=1).text
    say(["no"] * 21)
    found = compared(evals, 1, "baseline")
    assert found["broke"] == 20 and "Graded again" in found["notes"][0]
    shutil.rmtree(workspace.root / ".evalconf")
    say(["no"] * 21)
    assert "its definition differs" in compared(evals, 3, "baseline")["doubt"]
    evals.cli("compare", "baseline", "latest")


@pytest.mark.parametrize("trusted", [False, True])
def test_a_judge_that_is_down_moves_no_verdict(evals, workspace, trusted):
    workspace.write(
        "judge.py", PYTHON_JUDGE.replace("    return", "    assert '!' not in output\n    return")
    )
    pairs = [("ok", "no!")] * 10 + [("no", "ok!")] * 10
    cases = [{"old": old, "text": new} for old, new in pairs]
    targets = {"old": {"field": "old"}, "t": {"field": "text"}}
    evals.setup(cases, targets=targets, judges={"j": {"python": "judge.py:judge"}})
    if trusted:
        write_labelled(workspace, [((30, 0, 0, 30), {})])
        evals.cli("judge", "measure", "j", "--check")
    flags = "--tier", "regression", "--target", "old", "--target", "t", "--json"
    [found] = evals.cli("run", *flags, code=1).json["comparisons"]
    assert (found["verdict"], found["fixed"], found["broke"]) == ("inconclusive", 10, 10)


def test_an_untrusted_judge_is_no_part_of_the_total(evals, workspace):
    workspace.write("judge.py", PYTHON_JUDGE)
    tiers, judges = {"smoke": {"judges": "advisory"}}, {"j": {"python": "judge.py:judge"}}
    runs = evals.with_sides([("ok", "ok BAD")] * 20, judges=judges, tiers=tiers)
    found = evals.cli("compare", *runs, "--fail-on", "worse", "--json").json
    assert (found["judges"]["j"]["verdict"], found["verdict"]) == ("worse", "inconclusive")


def test_identical_runs_are_said_to_be_so(evals):
    runs = evals.with_sides([("ok", "ok"), ("no", "no")])
    text = evals.cli("compare", *runs).text
    assert "No case changed against old" in text and "inconclusive" not in text
    assert evals.cli("compare", *runs, "--json").json["verdict"] == "inconclusive"


def test_runs_that_share_no_check_are_not_shown_to_be_no_worse(evals):
    evals.setup(["ok"]).run()
    evals.setup(checks={"other": HAS_OK["ok"]}).run()
    assert compared(evals, 3)["doubt"] == "the runs have no code check in common"


@pytest.mark.parametrize(
    ("before", "lead"), [("ok", "It is not known how this compares"), ("no", "Better than")]
)
def test_a_pass_that_became_an_error_never_reads_as_fine(evals, say, before, lead):
    say([before] * 12 + ["ok"]), say(["ok"] * 12 + ["error"])
    text = evals.cli("compare").text
    assert lead in text and not text.startswith("▲")
    assert "1 case that passed before ended in an error. Of the rest, 12 of 12 cases pass" in text
