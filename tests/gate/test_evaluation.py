import shutil

import pytest

from evalconf.core.run import Trusted
from support.evals import MODEL
from support.knowledge import TOPICS, Docs
from support.workspace import shared_data


def test_a_worse_snapshot_is_blocked_and_the_lost_questions_are_named(docs):
    docs.promote()
    docs.write_edition(2, TOPICS[:11])
    body = docs.promote(code=1)
    assert body["reason"] == "hit_rate dropped from 1.000 (12/12) to 0.917 (11/12) (eval-set)"
    assert body["qualityGate"]["eval"]["lost"] == [
        {"question": "lemon?", "expected": "guide#lemon", "before": ["guide#lemon"], "after": []}
    ]
    shown = docs.run("promote", "--snapshot", code=1).text
    assert "12/12 100.0% [75.8%, 100.0%] 11/12 91.7% [64.6%, 98.5%]" in shown
    assert "1 question whose passage is changed or gone" in shown
    docs.write_edition(2)
    docs.workspace.edit("docs/guide.md", "The lemon", "The citrus")
    shown = docs.run("promote", "--snapshot", code=1).text
    assert "the search misses 1 question" in shown and "worse in general (p = 1.00)" in shown


def test_a_tie_passes_and_shows_its_swaps(docs):
    docs.write_edition(1, TOPICS[1:])
    docs.promote()
    docs.write_edition(2, TOPICS[:-1])
    figures = docs.promote()["qualityGate"]["eval"]
    assert [one["question"] for one in figures["lost"] + figures["gained"]] == ["lemon?", "apple?"]


def test_nothing_breaks_covers_the_hit_rate_where_it_is_written_out(docs):
    docs.configure(gate={"rule": "nothing_breaks"})
    docs.write_edition(1, TOPICS[1:])
    docs.promote()
    docs.write_edition(2, TOPICS[:-1])
    assert docs.promote(code=1)["reason"] == "hit_rate lost 1 question, and gained 1 (eval-set)"


def test_a_first_snapshot_that_answers_no_question_is_blocked(docs):
    docs.write_edition(1, ["melon"])
    assert "(0/12): the first snapshot answers no question" in docs.promote(code=1)["reason"]


@pytest.mark.parametrize(("tolerance", "code"), [(0.25, 0), (0.24, 1)])
def test_tolerance_is_inclusive(docs, tolerance, code):
    docs.promote()
    docs.configure(gate={"tolerance": tolerance})
    docs.write_edition(2, TOPICS[:9])
    assert docs.promote(code=code)["qualityGate"]["evalHitRate"] == 0.75


def test_the_active_snapshot_is_scored_afresh(docs):
    assert docs.promote()["qualityGate"]["evalHitRate"] == 1
    docs.ask_about([*TOPICS, "melon", "nectar", "orchid", "pepper"])
    docs.write_edition(2, [*TOPICS, "melon"])
    gate = docs.promote()["qualityGate"]
    assert (gate["previousHitRate"], gate["evalHitRate"]) == (12 / 16, 13 / 16)


@pytest.mark.parametrize("rule", ["never_worse", "significant"])
def test_min_hit_rate_holds_without_an_active_snapshot(docs, rule):
    docs.configure(gate={"min_hit_rate": 0.8, "rule": rule})
    docs.write_edition(1, TOPICS[:9])
    assert "0.750 (9/12) is below min_hit_rate 0.8" in docs.promote(code=1)["reason"]


def test_ranges_are_inclusive_and_mrr_counts_ranks(docs, workspace):
    asked = [("candle", [2, 5]), ("forest", [2, 5]), ("garden", [2, 5]), ("apple bridge", [1, 1])]
    questions = [
        {"question": text, "expectedSource": "guide.md", "expectedOrdinalRange": span}
        for text, span in asked
    ]
    workspace.write("questions.json", questions)
    docs.configure(top_k=2)
    workspace.edit("docs/guide.md", "The apple is", "The apple, an apple, is")
    score = docs.promote()["qualityGate"]["eval"]["after"]
    assert (score["hitRate"]["k"], score["mrr"]) == (3, (1 + 1 + 0 + 0.5) / 4)


def test_expectations_that_nothing_can_meet_are_named_as_typos(docs, workspace):
    expectations = [
        {"expectedSource": "giude.md"},
        {"expectedRef": "guide#aple"},
        {"expectedSource": "guide.md", "expectedOrdinalRange": [40, 50]},
    ]
    workspace.write("questions.json", [{"question": "apple", **one} for one in expectations])
    docs.run("lock")
    assert docs.promote(code=1)["warnings"][1:] == [
        "expectedSource 'giude.md' is in neither snapshot: likely a typo for 'guide.md'",
        "expectedRef 'guide#aple' is in neither snapshot: likely a typo for 'guide#apple'",
        "the range of guide.md [40–50] is in neither snapshot: likely a typo",
    ]


@pytest.mark.parametrize(("language", "reference"), [("de", 0.929), ("en", 0.966), ("ar", 0.934)])
def test_xquad_reaches_the_figures_of_bm25s(workspace, language, reference):
    data = shared_data(f"xquad/{language}")
    shutil.copyfile(data / "eval-set.json", workspace.root / "xquad.json")
    docs = Docs(workspace, sources=str(data / "docs"), eval_set="xquad.json", language=language)
    gate = docs.promote()["qualityGate"]
    assert gate["chunkCount"] == 240
    assert gate["evalHitRate"] >= reference


@pytest.fixture
def trusted(monkeypatch):
    trust = Trusted(30, 0, 0, 30, 0, 0, None, None, {})
    monkeypatch.setattr("evalconf.gate.retrieval.read_trust", lambda *_: trust)


def test_an_unmeasured_judge_is_not_asked_about_grounding(docs, workspace, server):
    workspace.write("j.py", "def judge(output, case):\n    return 'edition1' in output")
    docs.sections = {"models": {"m": MODEL}, "judges": {"j": {"python": "j.py:judge"}}}
    docs.configure(gate={"grounding": {"model": "m", "judge": "j"}})
    docs.release(1)
    docs.write_edition(2)
    assert "evalconf judge measure j" in docs.promote()["qualityGate"]["notes"][0]
    assert server.calls == []


def test_answers_that_are_less_grounded_block(docs, workspace, server, trusted):
    workspace.write("j.py", "def judge(output, case):\n    return 'edition1' in output")
    docs.sections = {"models": {"m": MODEL}, "judges": {"j": {"python": "j.py:judge"}}}
    docs.configure(gate={"grounding": {"model": "m", "judge": "j"}})
    docs.release(1)
    docs.write_edition(2)
    blocked = docs.promote(code=1)
    assert blocked["reason"].startswith("grounded_rate dropped from 1.000 (12/12) to 0.000")
    assert docs.live()[1] == {1}


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    ("verdict", "code", "reason"),
    [("None", 1, "the judge applied to no answer"), ("1 / 0", 4, "12 of 12 answers could not")],
)
def test_a_judge_that_decides_nothing_promotes_nothing(
    docs, workspace, server, trusted, is_first, verdict, code, reason
):
    before = [] if is_first else [docs.release(1)]
    workspace.write("j.py", f"def judge(output, case):\n    return {verdict}")
    docs.sections = {"models": {"m": MODEL}, "judges": {"j": {"python": "j.py:judge"}}}
    docs.configure(gate={"grounding": {"model": "m", "judge": "j"}})
    docs.write_edition(2)
    assert reason in docs.promote(code=code)["reason"]
    assert [one for one, status in docs.statuses().items() if status == "active"] == before
