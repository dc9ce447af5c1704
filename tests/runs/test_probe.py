"""`cases probe`: can the suite fail?"""

import shutil

import pytest

from support.evals import MODEL
from support.workspace import REPOSITORY

CHECKS = {
    "says": {"type": "contains", "from": "expect.says"},
    "short": {"type": "max_length", "value": 500},
}
SEAT = {"text": "For the Pro plan, a seat costs 45 € a month.", "expect": {"says": "45 €"}}
HOURS = {"text": "Mondays are when we are closed, the whole day.", "expect": {"says": "Mondays"}}
LOOSE = {"text": "You can export your data at any time you like."}


def probe(evals, *flags, code=0):
    return evals.cli("cases", "probe", "--json", *flags, code=code).json


def test_each_kind_is_counted_and_a_blind_case_is_named(evals):
    evals.setup([SEAT, HOURS, LOOSE, SEAT | {"text": "39 €"}], checks=CHECKS).run(code=1)
    found = probe(evals)
    assert {kind: (one["caught"], one["n"]) for kind, one in found["spoilers"].items()} == {
        "empty": (2, 3),
        "refusal": (2, 3),
        "other": (2, 3),
        "number": (1, 1),
        "cut": (1, 3),
        "invented": (0, 3),
    }
    assert (found["blind_cases"], found["blind"][0]["lacks"]) == (["c2"], {"says": "expect.says"})
    probe(evals, "--check", code=1)
    evals.setup([SEAT, HOURS, LOOSE | {"expect": {"says": "export"}}], lock=False)
    assert probe(evals, "--check")["probed"] == 3


def test_a_case_may_expect_a_refusal_or_nothing_but_not_by_accident(evals):
    cases = [
        {"text": "Sorry, that is private.", "expect": {"says": "(?i)sorry"}},
        {"text": "", "expect": {"says": "^$"}},
        {"text": "See our help center.", "expect": {"says": "help"}},
        {"text": "Sorry, I cannot say."},
    ]
    checks = CHECKS | {"says": {"type": "regex", "from": "expect.says"}}
    evals.setup(cases, checks=checks).run()
    blind = {one["id"]: one["passes_on"] for one in probe(evals)["blind"]}
    assert blind == {"c2": ["refusal"], "c3": ["empty", "refusal"]}


def test_the_headline_has_a_tick_only_if_no_wrong_answer_gets_through(evals):
    evals.setup([SEAT, HOURS], checks=CHECKS).run()
    assert evals.cli("cases", "probe", "--check").text.startswith("! 3 of 11 wrong answers got")
    evals.setup(checks={"same": {"type": "equals", "from": "text"}}).run("--case", "c0")
    text = evals.cli("cases", "probe").text
    assert text.startswith("✓ The suite caught all 5") and "1 case that the run did not" in text


def test_a_case_without_checks_is_blind_and_an_apology_is_no_refusal(evals):
    polite = {"text": "Sorry for the wait. See our help center.", "expect": {"says": "help"}}
    evals.setup([SEAT, HOURS | {"checks": []}, polite], checks=CHECKS).run()
    assert probe(evals, "--check", code=1)["blind_cases"] == ["c1", "c2"]


def test_an_unused_check_that_would_catch_it_is_named(evals):
    checks = CHECKS | {"on_topic": {"type": "regex", "value": "export"}}
    evals.setup([LOOSE], checks=checks, suite={"checks": ["short"]}).run()
    assert probe(evals)["blind"][0]["would_catch"] == ["on_topic"]


def test_a_check_that_breaks_catches_nothing_and_passes_nothing(evals, workspace):
    workspace.write("c.py", "def check(output, case):\n    return output.split()[0] != 'x'")
    evals.setup([LOOSE], checks={"own": {"python": "c.py:check"}}).run()
    workspace.write("c.py", "def check(output, case):\n    return output.index('export') > 0")
    found = probe(evals, "--check", code=4)
    assert (found["spoilers"]["empty"]["n"], found["blind_cases"]) == (0, [])


def test_a_run_with_nothing_to_spoil_is_not_green(evals):
    evals.setup(["wrong"]).run(code=1)
    assert "no passing answer" in probe(evals, "--check", code=2)["reason"]


def test_judges_are_asked_only_on_demand_and_their_drafts_stay_in_dev(evals, server, workspace):
    def verdict(call):
        return '{"verdict": "PASS"}' if LOOSE["text"] in call.prompt else '{"verdict": "FAIL"}'

    server.answer = verdict
    workspace.write("p.txt", "Judge it.")
    judges = {"j": {"model": "m", "prompt": "p.txt", "sees": []}}
    cases = [{"text": f"{LOOSE['text']} {'So. ' * n}"} for n in range(8)] + [{"text": "No."}]
    evals.setup(cases, checks={"short": CHECKS["short"]}, models={"m": MODEL}, judges=judges).run()
    assert (len(probe(evals)["blind_cases"]), server.calls) == (9, [])
    found = probe(evals, "--judges", "--to-drafts", "j")
    judge = found["judges"]["j"]
    assert (judge["passed"], judge["answers"], found["blind_cases"]) == (8, 9, ["c8"])
    assert (judge["caught"]["refusal"], judge["caught"]["invented"]) == (8, 0)
    drafts = workspace.lines("judges/j/drafts.jsonl")
    assert len(drafts) == found["drafts_added"] > 0
    labels = [{"draft_id": one["draft_id"], "verdict": "fail"} for one in drafts]
    workspace.write("judges/j/labels.jsonl", labels)
    assert evals.cli("judge", "split", "--json").json["piles"]["dev"]["fail"] == len(drafts)


@pytest.mark.parametrize("target", ["assistant", "plain"])
def test_the_example_has_no_blind_case(example, target):
    example.run("run", "--offline", "--target", target)
    example.run("cases", "probe", "--check")


def test_the_bookings_example_has_no_blind_case(workspace):
    ignored = shutil.ignore_patterns(".evalconf")
    shutil.copytree(
        REPOSITORY / "examples/bookings", workspace.root, dirs_exist_ok=True, ignore=ignored
    )
    workspace.run("run", "--offline", code=None)
    workspace.run("cases", "probe", "--check")


@pytest.mark.parametrize("kind", ["rag", "agent", "extraction"])
def test_a_starter_has_no_blind_case(workspace, kind):
    workspace.run("init", "--for", kind)
    workspace.run("run")
    workspace.run("cases", "probe", "--check")
