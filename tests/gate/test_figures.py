"""Which rule of each stage is marked as broken, and what is noted beside it."""

import pytest

from evalconf.core.errors import IncompleteError
from evalconf.core.run import Trusted
from evalconf.gate.promotion import PromoteOptions, promote
from evalconf.gate.sanity import check_sanity
from evalconf.project.settings import GatePolicy
from evalconf.store.snapshots import Snapshot, SourceFigures
from support.evals import MODEL
from support.knowledge import TOPICS
from support.model_server import Reply, verdict
from support.suites import RETRIEVE

SOURCES, TEXTLESS = "sources of 10+ chunks", "pages left without text"
BIG = {"big.md": 100}


def sources(counts, trivial=0):
    """A text in place of a count is a hard error."""
    return [
        SourceFigures(name, "", 0, [], [], count)
        if isinstance(count, str)
        else SourceFigures(name, "", count, [1] * trivial, [], None)
        for name, count in counts.items()
    ]


def sanity(before, after, trivial=0, **found):
    active = Snapshot("live", "active", "", sum(before.values()), {}) if before else None
    return check_sanity(GatePolicy(), sources(after, trivial), active, sources(before), **found)


def broken(stage):
    return [figure.name for figure in stage.figures if not figure.holds]


@pytest.mark.parametrize(
    ("before", "after", "found", "reasons", "marked"),
    [
        ({}, BIG, {"trivial": 20}, [], []),
        (
            {},
            BIG,
            {"trivial": 21},
            ["21 of 100 chunks are empty or trivial, over 20%"],
            ["trivial chunks"],
        ),
        (BIG, {"big.md": 49}, {}, ["chunk_count dropped from 100 to 49"], ["chunks", SOURCES]),
        (
            BIG | {"a.md": 10},
            BIG | {"a.md": 4},
            {},
            ["a.md: chunk_count dropped from 10 to 4"],
            [SOURCES],
        ),
        (
            BIG | {"a.md": 10},
            BIG | {"a.md": "cut"},
            {"textless": ["a.md"]},
            ["hard error in a.md: cut"],
            ["hard errors"],
        ),
        (
            BIG | {"a.md": 1},
            BIG,
            {"textless": ["a.md"]},
            ["a.md: chunk_count dropped from 1 to 0"],
            [TEXTLESS],
        ),
        (
            BIG | {"a.md": 1},
            BIG | {"a.md": 0},
            {"textless": ["a.md"], "emptied": ["a.md"]},
            ["a.md: chunk_count dropped from 1 to 0"],
            [TEXTLESS],
        ),
        (BIG, BIG, {"emptied": ["a.jsonl"]}, ["a.jsonl had text, and gives none"], [TEXTLESS]),
        (BIG | {"a.md": 1}, BIG | {"a.txt": 1}, {"textless": ["a.html"]}, [], []),
        (BIG | {"a.md": 1}, BIG | {"a.md": 1}, {"textless": ["a.html"]}, [], []),
        (BIG | {"a.md": 0}, BIG, {"textless": ["a.html"]}, [], []),
    ],
)
def test_sanity_marks_the_rule_that_blocks(before, after, found, reasons, marked):
    stage = sanity(before, after, **found)
    assert [reason.removesuffix(" (sanity-check)") for reason in stage.reasons] == reasons
    assert (broken(stage), stage.outcome) == (marked, "fail" if reasons else "pass")


def test_sanitys_figures_and_notes():
    stage = sanity(BIG | {"a.md": 10, "b.md": 9, "c.md": 9}, BIG | {"c.md": 9}, trivial=1)
    assert [(figure.active, figure.candidate) for figure in stage.figures[:3]] == [
        ("128", "109"),
        ("2", "1 moved too far"),
        ("", "2/109 1.8%"),
    ]
    assert stage.notes == ["b.md was removed (9 chunks)"]
    assert sanity({}, BIG).figures[0].active == ""


def dry_run(docs):
    return promote(docs.project, "docs", options=PromoteOptions(dry_run=True)).report


def test_the_eval_set_marks_its_rules_and_says_when_a_loss_is_small(docs):
    def write(edition, unfound, gone=()):
        docs.write_edition(edition, [topic for topic in TOPICS if topic not in gone])
        for topic in unfound:
            docs.workspace.edit("docs/guide.md", f"The {topic} is", "This thing is")

    def evaluation(unfound, gone=(), **policy):
        docs.configure(gate=policy)
        write(2, unfound, gone)
        found = dry_run(docs).evaluation
        assert len(found.reasons) == len(broken(found))
        return broken(found), len(found.notes), [one.question for one in found.missed]

    write(1, ["apple"])
    docs.promote()
    hit_rate, apple = ["hit rate, top 1"], ["apple?"]
    assert evaluation(TOPICS[:2]) == (hit_rate, 1, apple)
    assert evaluation(TOPICS[:2], gone=["lemon"]) == (hit_rate, 0, apple)
    assert evaluation(TOPICS[:7]) == (hit_rate, 0, apple)
    assert evaluation(["lemon"], rule="nothing_breaks") == (hit_rate, 0, [])
    assert evaluation([], rule="nothing_breaks", min_hit_rate=1) == ([], 0, [])
    assert evaluation(TOPICS[:2], tolerance=0.1, min_hit_rate=0.9) == (
        ["minimum hit rate"],
        0,
        apple,
    )


def test_a_range_that_one_chunk_meets_is_no_typo_and_a_reason_is_no_waiver(docs, workspace):
    asked = {"question": "apple?", "expectedSource": "guide.md", "expectedOrdinalRange": [0, 1]}
    workspace.write("questions.json", [asked])
    docs.run("lock")
    docs.release(1)
    docs.write_edition(2)
    report = promote(docs.project, "docs", options=PromoteOptions(reason="weekly")).report
    assert (report.evaluation.likely_typos, report.waiver) == ([], None)
    assert report.evaluation.figures[0].active.startswith("1/1 100.0%")
    assert docs.history()[-1]["why"] == "weekly; hit rate 1/1 → 1/1"


def test_no_rule_lets_a_first_snapshot_through_that_answers_nothing(docs):
    docs.configure(gate={"rule": "significant"})
    docs.write_edition(1, ["melon"])
    found = dry_run(docs).evaluation
    assert (broken(found), len(found.missed), found.p) == (["hit rate, top 1"], 12, None)
    assert found.figures[0].active == ""


def test_the_answers_that_are_not_grounded_are_named(docs, workspace, server, monkeypatch):
    trust = Trusted(30, 0, 0, 30, 0, 0, None, None, {})
    monkeypatch.setattr("evalconf.gate.retrieval.read_trust", lambda *_: trust)
    server.answer = lambda call: verdict("FAIL" if "apple" in call.prompt else "PASS")
    workspace.write("j.txt", "Is it grounded?")
    docs.sections = {"models": {"m": MODEL}, "judges": {"j": {"model": "m", "prompt": "j.txt"}}}
    docs.ask_about(TOPICS[:3], lock=False)
    docs.configure(gate={"grounding": {"model": "m", "judge": "j"}})
    found = promote(docs.project, "docs").report.evaluation
    assert (found.ungrounded, broken(found)) == (["apple?"], [])
    docs.write_edition(2)
    docs.sections["judges"]["j"]["when"] = {"output_matches": "never"}
    docs.configure()
    assert broken(dry_run(docs).evaluation) == ["grounded"]


@pytest.fixture
def quoting(priced, server):
    """Three cases, for a model that quotes its passage."""
    docs, prompt = priced.docs, [{"role": "user", "content": "{{ retrieved[0].text }}"}]
    docs.workspace.write("faq.jsonl", docs.workspace.lines("faq.jsonl")[:3])
    docs.sections["models"] = {"m": MODEL}
    docs.sections["suites"]["faq"]["tag"] = "three"
    priced.set_target({"model": "m", "prompt": prompt, "retrieve": RETRIEVE})
    priced.write()
    return priced


IDLE = {"type": "citations_resolve"}
FAR = {"type": "similarity", "value": "Something else"}


@pytest.mark.parametrize(
    ("other", "rows", "is_blocked"),
    [
        (IDLE, ["right"], True),
        (FAR, ["right", "other"], True),
        ({"type": "contains", "value": "sold"}, ["right", "other"], False),
        ({"type": "retrieval", "from": "expect.refs", "metric": "mrr"}, ["right"], False),
    ],
)
def test_a_first_snapshot_must_pass_or_measure_something(quoting, docs, other, rows, is_blocked):
    docs.sections["suites"]["faq"]["checks"] = ["right"]
    quoting.add_check("other", other)
    quoting.write(wrong=TOPICS)
    answers = dry_run(docs).answers
    reason = "the first snapshot passes no check in any case (suite faq)"
    assert answers.reasons == ([reason] if is_blocked else [])
    assert ([one.name for one in answers.figures], broken(answers)) == (rows, [])
    assert answers.notes == (["the check 'other' applied to no case"] if other is IDLE else [])


def test_the_suites_figures_leave_out_a_check_that_has_nothing_to_say(quoting, docs, server):
    quoting.add_check("idle", IDLE)
    docs.promote()
    quoting.write(wrong=TOPICS[:2])
    server.calls.clear()
    answers = dry_run(docs).answers
    assert [one.name for one in answers.figures] == ["right", "found"]
    assert (broken(answers), [one.id for one in answers.broken]) == (["right"], ["apple", "bridge"])
    # One confirmed break blocks, so only the first is drawn again: 5 times a side in all.
    assert len(server.calls) == 2 + 2 * 4


def test_a_net_loss_is_not_drawn_again(quoting, docs, server):
    quoting.configure(rule="never_worse")
    docs.promote()
    quoting.write(wrong=TOPICS[:1])
    reasons = ["right broke in 1 case, and was fixed in 0 (suite faq)"]
    assert (dry_run(docs).answers.reasons, len(server.calls)) == (reasons, 3 + 1)


def test_a_case_with_an_error_on_the_live_side_is_named_and_not_drawn_again(quoting, docs, server):
    docs.promote()
    docs.run("runs", "prune", "--cache")
    quoting.write(wrong=TOPICS[:1])
    server.answer = lambda call: Reply("too long", 400) if "10" in call.prompt else call.prompt
    with pytest.raises(IncompleteError) as stopped:
        dry_run(docs)
    [detail] = stopped.value.details
    assert detail.startswith("apple: ") and "too long" in detail
    assert (detail.startswith("apple: right"), len(server.calls)) == (False, 3 + 2)


def test_a_check_that_errs_is_named(quoting, docs):
    quoting.add_check("odd", {"type": "number", "from": "question"})
    with pytest.raises(IncompleteError) as stopped:
        dry_run(docs)
    assert stopped.value.details[0].startswith("apple: odd: the case's question: the value must")


def test_a_real_loss_gives_its_p_and_marks_the_score_that_fell(quoting, docs, workspace):
    cases = [{"id": t, "question": f"{t}?", "expect": {"price": "10 euros"}} for t in TOPICS]
    workspace.write("faq.jsonl", cases)
    docs.sections["suites"]["faq"] |= {"tag": "twelve", "checks": ["right"]}
    quoting.configure(rule="significant")
    quoting.add_check("near", {"type": "similarity", "value": "for 10 euros", "threshold": 0})
    docs.promote()
    quoting.write(wrong=TOPICS)
    answers = dry_run(docs).answers
    assert broken(answers) == ["right", "near", "near, mean score"]
    assert answers.reasons[0].startswith("right broke in 12 cases, and was fixed in 0, p ")


def test_where_no_passage_changed_there_is_nothing_to_compare_or_pay(quoting, docs, server):
    docs.promote()
    quoting.write(wrong=["lemon"])
    assert dry_run(docs).answers.notes == ["3 of 3 cases got the same passages"]
    docs.run("runs", "prune", "--cache")
    assert (dry_run(docs).answers.outcome, len(server.calls)) == ("pass", 3)


@pytest.mark.parametrize(("citing", "marked"), [(["apple"], ["cites"]), (["apple", "bridge"], [])])
def test_an_empty_cache_does_not_decide_whether_a_check_still_applies(
    quoting, docs, workspace, citing, marked
):
    quoting.add_check("cites", IDLE)
    for topic in citing:
        workspace.edit("docs/guide.md", f"The {topic} is", f"The {topic} [1] is")
    docs.promote()
    docs.run("runs", "prune", "--cache")
    workspace.edit("docs/guide.md", "apple [1]", "apple")
    answers = dry_run(docs).answers
    assert (broken(answers), answers.outcome) == (marked, "fail" if marked else "pass")
    assert not any("applied to no case" in note for note in answers.notes)


def test_a_lost_question_is_gone_only_with_all_of_its_passages(quoting, docs, workspace):
    expect = {"price": "10", "refs": ["guide#apple", "guide#melon"]}
    cases = [{"id": n, "question": "apple?", "expect": expect, "page": n // 2} for n in range(4)]
    workspace.write("faq.jsonl", cases)
    docs.sections["suites"]["faq"] |= {"tag": "four", "cluster": "page"}
    docs.configure(eval_set=None)
    docs.promote()
    workspace.edit("docs/guide.md", "The apple is", "This thing is")
    found = dry_run(docs).evaluation
    assert ([one.is_gone for one in found.lost], found.p) == ([False] * 4, 0.5)  # of two clusters


def test_a_break_is_drawn_twenty_times_at_most(quoting, docs, server):
    docs.promote()
    quoting.write(wrong=TOPICS[:1])
    server.script("No idea.")
    server.calls.clear()
    answers = dry_run(docs).answers
    assert (answers.outcome, len(server.calls)) == ("pass", 1 + 2 * 19)


def test_a_changed_passage_is_paired_by_its_ref(quoting, docs, workspace):
    docs.promote()
    workspace.edit(
        "docs/guide.md", "{#apple}\n\nThe apple is sold for 10", "{#fruit}\n\nThe apple is 9"
    )
    report = promote(
        docs.project, "docs", options=PromoteOptions(waive=["eval"], reason="x")
    ).report
    [case] = report.answers.broken
    assert [(one.ref, bool(one.before), bool(one.after)) for one in case.passages] == [
        ("guide#apple", True, False),
        ("guide#fruit", False, True),
    ]


def test_an_expected_ref_that_no_chunk_has_is_named_as_a_typo(quoting, docs, workspace):
    refs = ["guide#apple", "guide.md", "guide#aple", "The apple is sold for 10 euros."]
    workspace.write(
        "faq.jsonl", [{"id": "a", "question": "apple?", "expect": {"price": "10", "refs": refs}}]
    )
    docs.sections["suites"]["faq"]["tag"] = "one"
    workspace.write("docs/more.md", "Another page, which is about something else.")
    docs.configure(eval_set=None)
    assert dry_run(docs).evaluation.likely_typos == [
        "the expected ref 'guide#aple' is in neither snapshot: likely a typo for 'guide#apple'"
    ]
