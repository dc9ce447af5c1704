"""Stage 3: the gate runs suites on both snapshots."""

import re
import shutil

import pytest

from evalconf.core.run import SliceTrust, Trusted, Untrusted
from support.knowledge import TOPICS, Docs
from support.suites import Priced
from support.workspace import shared_data


def trusting(monkeypatch, trust):
    for module in ("gate.suites", "project.calibration"):
        monkeypatch.setattr(f"evalconf.{module}.read_trust", lambda *_: trust)


def test_a_wrong_price_blocks_while_the_hit_rate_stands(any_docs):
    priced = Priced(any_docs)
    live = priced.promote()["snapshotId"]
    blocked = priced.promote(wrong=["candle"], code=1)
    gate = blocked["qualityGate"]
    assert blocked["reason"] == "right broke in 1 case, and was fixed in 0 (suite faq)"
    assert (gate["evalHitRate"], gate["evalCheck"], gate["suiteCheck"]) == (1, "pass", "fail")
    row = gate["suites"]["faq"]["checks"]["right"]
    assert (row["n"], row["broke"], row["broken_cases"]) == (12, 1, ["candle"])
    [case] = gate["brokenCases"]
    assert case["passages"] == [
        {
            "ref": "guide#candle",
            "before": "The candle is sold for 10 euros a piece.",
            "after": "The candle is sold for 99 euros a piece.",
        }
    ]
    assert any_docs.statuses()[live] == "active"


def test_only_a_waiver_of_this_stage_is_the_way_on(priced, docs):
    priced.promote()
    priced.promote("--waive", "eval", "--waive", "sanity", "--reason", "x", wrong=["apple"], code=1)
    shown = docs.run("promote", "--snapshot", code=1).text
    assert "guide#apple 10 euros → 99 euros" in shown and "--waive suite --reason" in shown
    gate = docs.promote("--waive", "suite", "--reason", "a new price")["qualityGate"]
    assert (gate["waived"], gate["waiverReason"]) == (["suite"], "a new price")
    assert docs.history()[-2]["why"].startswith("suite: a new price [right broke in 1 case")


def test_this_waiver_covers_no_other_stage_and_no_suite_runs_after_a_block(priced, docs):
    priced.promote()
    docs.write_edition(2, TOPICS[:11])
    gate = docs.promote("--waive", "suite", "--reason", "x", code=1)["qualityGate"]
    assert (gate["evalCheck"], gate["suiteCheck"]) == ("fail", "skipped")


@pytest.mark.parametrize(
    ("policy", "broken", "code"),
    [
        ({}, 1, 1),
        ({"tolerance": 0.25}, 3, 0),
        ({"tolerance": 0.25}, 4, 1),
        ({"rule": "never_worse"}, 1, 0),
        ({"rule": "never_worse"}, 2, 1),
        ({"rule": "never_worse", "tolerance": 0.25}, 4, 0),
        ({"rule": "never_worse", "tolerance": 0.24}, 4, 1),
        ({"rule": "significant"}, 7, 0),
        ({"rule": "significant"}, 9, 1),
        ({"rule": "significant", "tolerance": 0.7}, 9, 0),
    ],
)
def test_the_rules_weigh_the_broken_against_one_that_was_fixed(priced, policy, broken, code):
    priced.configure(**policy)
    priced.promote(wrong=TOPICS[-1:])
    assert (
        len(priced.promote(wrong=TOPICS[:broken], code=code)["qualityGate"]["brokenCases"])
        == broken
    )


@pytest.mark.parametrize(("kept", "code"), [(7, 0), (6, 1)])
def test_significant_applies_to_the_hit_rate(docs, kept, code):
    docs.configure(gate={"rule": "significant"})
    docs.promote()
    docs.write_edition(2, [*TOPICS[:kept], *(f"other{n}" for n in range(12 - kept))])
    docs.promote(code=code)


def test_a_fix_on_one_check_does_not_pay_for_a_break_on_another(priced):
    priced.add_check("dear", {"type": "contains", "value": "99"})
    priced.promote()
    assert priced.promote(wrong=["apple"], code=1)["reason"].startswith("right broke")


VARYING = """
    from pathlib import Path

    def quote(case):
        text, calls = case["retrieved"][0]["text"], Path(__file__).parent / "calls"
        if "apple" not in text:
            return text
        side = "new" if "Now" in text else "old"
        with calls.open("a") as file:
            file.write(side + " ")
        draws = %r[side]
        draw = draws[min(calls.read_text().count(side), len(draws)) - 1]
        if draw == "!":
            raise ConnectionError("the model is down")
        return text if draw == "+" else "No idea."
"""


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [("+", "--+", 0), ("+-", "-", 0), ("+", "-", 1), ("+-+", "-", 1), ("+", "-!", 4)],
)
def test_a_break_is_confirmed_where_the_answers_vary(priced, docs, workspace, old, new, code):
    priced.promote()
    workspace.write("app.py", VARYING % {"old": old, "new": new})
    workspace.edit("docs/guide.md", "The apple", "Now the apple")
    body = docs.promote(code=code)
    if code == 0:
        assert body["qualityGate"]["brokenCases"] == []
        assert "1 case failed by chance, as further draws showed: apple" in str(body)


def test_the_gates_run_tells_a_chance_failure_from_a_break(priced, docs, workspace):
    priced.promote()
    workspace.write("app.py", VARYING % {"old": "+", "new": "-+"})
    workspace.edit("docs/guide.md", "The apple", "Now the apple")
    run = docs.promote()["qualityGate"]["suites"]["faq"]["runs"]["after"]["id"]
    shown = workspace.run("show", run).text
    assert "No failure that blocks in faq" in shown
    assert "1 failed, but passed when tried again" in shown


def test_with_no_setting_the_suites_on_these_docs_run_and_the_rest_are_named(priced, docs):
    priced.write()
    fixture = docs.run("snapshot", "freeze", "docs", "--json").json["fixture"]
    docs.workspace.write("hidden.jsonl", [{"id": "melon", "question": "melon?"}])
    docs.sections["targets"]["blind"] = {"field": "question"}
    faq = docs.sections["suites"]["faq"] | {"target": "app", "fixture": fixture}
    docs.sections["suites"] = {
        "faq": faq,
        "unrelated": faq | {"fixture": None},
        "hidden": faq | {"holdout": True, "cases": "hidden.jsonl"},
        "unseeing": faq | {"target": "blind"},
    }
    docs.configure(gate={"approval": "required"})
    first = priced.promote(code=5)
    hidden, unseeing = first["warnings"][1:]
    assert "'hidden' is a holdout" in hidden and "suite 'unseeing' cannot be given" in unseeing
    docs.run("approve", "--snapshot", first["snapshotId"])
    assert list(priced.promote(wrong=["apple"], code=1)["qualityGate"]["suites"]) == ["faq"]
    docs.configure(gate={"suites": []})
    assert docs.promote()["qualityGate"]["suiteCheck"] == "skipped"


def test_a_first_snapshot_that_fails_every_case_is_blocked(priced, docs):
    docs.sections["suites"]["faq"]["checks"] = ["right"]
    priced.configure()
    assert "passes no check in any case" in priced.promote(wrong=TOPICS, code=1)["reason"]


def test_a_waiver_outlasts_the_release_script_until_something_changes(priced, docs):
    priced.promote()
    priced.configure(approval="required")
    waiver = "--waive", "suite", "--reason", "a new price"
    priced.write(wrong=["apple"])
    shown = docs.run("promote", "--snapshot", "--dry-run", *waiver).text
    assert "get through under a waiver" in shown and "docs pass" not in shown
    docs.promote(*waiver, code=5)
    priced.configure(max_trivial=0.3)
    docs.promote(code=1)
    waiting = docs.promote(*waiver, code=5)["snapshotId"]
    docs.promote("--dry-run")
    assert docs.promote(code=5)["qualityGate"]["waiverReason"] == "a new price"
    docs.run("approve", "--snapshot", waiting)


def test_every_suite_counts(priced, docs):
    suites = docs.sections["suites"]
    suites["first"] = suites["last"] = {**suites["faq"], "checks": ["found"]}
    priced.configure(suites=["first", "faq", "last"])
    priced.promote()
    blocked = priced.promote(wrong=["apple"], code=1)
    assert list(blocked["qualityGate"]["suites"]) == ["first", "faq", "last"]


@pytest.mark.parametrize("side", ["live", "candidate"])
def test_an_error_never_promotes_even_with_a_waiver(priced, docs, workspace, side):
    live = priced.promote()["snapshotId"]
    workspace.write("fault", "apple is sold for " + ("10" if side == "live" else "99"))
    failed = priced.promote("--waive", "suite", "--reason", "x", wrong=["apple"], code=4)
    assert failed["code"] == "GATE_INCOMPLETE" and "1 of 12 cases" in failed["reason"]
    assert (docs.statuses()[live], docs.actions()[-1]) == ("active", "error")


def test_a_case_that_had_nothing_to_check_and_now_fails_is_broken(priced, docs, workspace):
    workspace.write(
        "c.py", "def check(output, case):\n    return False if '99' in output else None"
    )
    docs.sections["suites"]["faq"]["checks"] = ["found"]
    priced.add_check("sane", {"python": "c.py:check"})
    priced.promote()
    assert priced.promote(wrong=["apple"], code=1)["reason"].startswith("sane broke in 1 case")


@pytest.mark.parametrize(
    ("verdict", "wrong", "code", "reason"),
    [
        ("None if '99' in output else True", 1, 0, ""),
        ("None if '99' in output else True", 8, 1, "own no longer applies to 8 cases"),
        ("None if '99' in output or 'apple' not in output else True", 1, 1, "own applied to no"),
        ("0.2 if '99' in output else 0.9", 1, 0, ""),
        ("0.2 if '99' in output else 0.9", 8, 1, "the score of own went from 0.9 to 0.433"),
    ],
)
def test_other_losses_block_when_real(priced, docs, workspace, verdict, wrong, code, reason):
    workspace.write("c.py", f"def check(output, case):\n    return {verdict}")
    docs.sections["suites"]["faq"]["checks"] = ["found"]
    priced.add_check("own", {"python": "c.py:check"})
    priced.promote()
    assert priced.promote(wrong=TOPICS[:wrong], code=code).get("reason", "").startswith(reason)


def test_tolerance_is_a_share_of_the_cases_that_a_check_decides(priced, workspace):
    verdict = "'99' not in output if case['question'] < 'c' else None"
    workspace.write("c.py", f"def check(output, case):\n    return {verdict}")
    priced.add_check("rare", {"python": "c.py:check"})
    priced.configure(tolerance=0.25)
    priced.promote()
    assert priced.promote(wrong=["apple"], code=1)["reason"].startswith("rare broke in 1 case")


def test_a_failure_that_is_no_longer_checked_is_no_fix(priced, workspace):
    verdict = "None if 'lemon is sold for 10' in output else '99' not in output"
    workspace.write("c.py", f"def check(output, case):\n    return {verdict}")
    priced.add_check("own", {"python": "c.py:check"})
    priced.configure(rule="never_worse")
    priced.promote(wrong=["lemon"])
    assert priced.promote(wrong=["apple"], code=1)["reason"].startswith("own broke in 1 case")


def test_a_suite_that_checks_nothing_blocks(priced, docs):
    docs.workspace.write("c.py", "def right(output, case):\n    return None")
    docs.sections["checks"]["right"] = {"python": "c.py:right"}
    docs.sections["suites"]["faq"]["checks"] = ["right"]
    priced.configure()
    assert "no code check or trusted judge applied" in priced.promote(code=1)["reason"]


TRUSTED = Trusted(30, 0, 0, 30, 0, 0, None, None, {})
ON_APPLES = Untrusted(
    *(30, 0, 0, 30, 0, 0), "", "id", {"apple": SliceTrust(30, 0, 0, 30, 0, 0, trusted=True)}
)


@pytest.mark.parametrize(
    ("trust", "wrong", "code"),
    [(None, "apple", 0), (TRUSTED, "apple", 1), (ON_APPLES, "apple", 1), (ON_APPLES, "lemon", 0)],
)
def test_a_judge_blocks_only_where_it_is_trusted(priced, monkeypatch, trust, wrong, code):
    priced.use_judge("'99' not in output")
    if trust:
        trusting(monkeypatch, trust)
    priced.promote()
    notes = priced.promote(wrong=[wrong], code=code)["qualityGate"]["notes"]
    assert ("the judge 'fair' is unmeasured, so it was not asked" in notes) == (trust is None)


@pytest.mark.parametrize(("verdict", "code"), [("None", 1), ("1 / 0", 4)])
def test_a_trusted_judge_that_decides_nothing_promotes_nothing(
    priced, docs, monkeypatch, verdict, code
):
    live = priced.promote()["snapshotId"]
    priced.use_judge(verdict)
    trusting(monkeypatch, TRUSTED)
    priced.promote(wrong=["apple"], code=code)
    assert docs.statuses()[live] == "active"


def test_without_an_eval_set_the_retrieval_checks_give_the_questions(priced, docs):
    docs.configure(eval_set=None)
    assert priced.promote()["qualityGate"]["eval"]["after"]["hitRate"]["k"] == 12
    docs.write_edition(2, TOPICS[:11])
    [lost] = docs.promote(code=1)["qualityGate"]["eval"]["lost"]
    assert (lost["question"], lost["expected"]) == ("lemon?", "guide#lemon")
    docs.sections["suites"]["faq"]["checks"] = ["right"]
    priced.configure()
    assert "has no eval_set" in docs.promote(code=2)["reason"]


def test_the_suites_must_be_current_in_the_lock(priced, docs):
    docs.sections["checks"]["right"] = {"type": "contains", "value": "euros"}
    docs.configure(lock=False)
    assert docs.promote(code=3)["code"] == "LOCK_STALE"


@pytest.mark.parametrize("change", ["code", "check", "cases"])
def test_an_approval_rests_on_the_suites(priced, docs, workspace, change):
    priced.promote()
    priced.configure(approval="required")
    blocked = priced.promote(wrong=["apple"], code=1)["snapshotId"]
    assert "right broke" in docs.run("approve", "--snapshot", blocked, code=3).text
    docs.promote("--waive", "suite", "--reason", "a new price", code=5)
    shown = docs.run("history", "--snapshot", blocked).text
    assert "suites waived" in shown and "It can be approved" in shown
    if change == "code":
        workspace.edit("app.py", "def quote", "# edited\ndef quote")
    elif change == "check":
        docs.sections["checks"]["right"]["ignore_case"] = True
        priced.configure()
    else:
        workspace.edit("faq.jsonl", "10 euros", "10")
        docs.run("lock", "--bump")
    assert "suites have changed" in docs.run("approve", "--snapshot", blocked, code=3).text


def test_an_approval_is_stale_once_a_judges_trust_has_changed(priced, docs, monkeypatch):
    priced.use_judge("True")
    priced.configure(approval="required")
    trusting(monkeypatch, ON_APPLES)
    waiting = priced.promote(code=5)["snapshotId"]
    trusting(monkeypatch, TRUSTED)
    assert "suites have changed" in docs.run("approve", "--snapshot", waiting, code=3).text


def test_the_gates_runs_can_be_read_but_are_neither_latest_nor_a_baseline(priced, docs):
    priced.promote()
    runs = priced.promote(wrong=["apple"], code=1)["qualityGate"]["suites"]["faq"]["runs"]
    before, after = runs["before"]["id"], runs["after"]["id"]
    assert docs.run("compare", before, after, "--json").json["broken_cases"] == ["apple"]
    docs.run("show", "latest", code=2)
    assert "the gate ran it" in docs.run("baseline", "set", after, code=3).text


def test_on_xquad_falsified_answers_are_blocked_while_the_hit_rate_stands(workspace):
    data = shared_data("xquad/en")
    shutil.copytree(data / "docs", workspace.root / "articles")
    shutil.copyfile(data / "eval-set.json", workspace.root / "xquad.json")
    docs = Docs(workspace, sources="articles", eval_set="xquad.json", top_k=5)
    priced = Priced(docs)
    shutil.copyfile(data / "qa.jsonl", workspace.root / "faq.jsonl")
    docs.sections["suites"]["faq"] |= {"checks": ["right"], "tag": "xquad"}
    docs.sections["checks"]["right"]["from"] = "answers"
    priced.configure()
    docs.promote()
    asked = " ".join(case["question"] for case in workspace.lines("faq.jsonl"))
    for page in (workspace.root / "articles").iterdir():
        text = re.sub(
            r"\b1\d{3}\b", lambda y: y[0] if y[0] in asked else "1111", page.read_text("utf-8")
        )
        page.write_text(text, "utf-8")
    gate = docs.promote(code=1)["qualityGate"]
    assert gate["evalHitRate"] == gate["previousHitRate"] > 0.99
    assert (gate["suiteCheck"], gate["suites"]["faq"]["verdict"]) == ("fail", "worse")
