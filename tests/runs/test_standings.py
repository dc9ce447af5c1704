"""From grades to a verdict, against a baseline, for each way that the draws can fall.

A case is written as its attempts, then `|` and its redraws. An attempt has a letter each for the
checks `a` and `b` and the judge `j`: pass, fail, error, na, a score in tenths, or `-` for not
asked. Those that are left out pass. `!` is an attempt without an output.
"""

from pathlib import Path

import orjson
import pytest
from msgspec.json import encode
from msgspec.structs import asdict, replace

from evalconf.core.case import Case, Place
from evalconf.core.errors import EvalconfWarning
from evalconf.core.output import Output
from evalconf.core.result import Attempt, Grade, Result, Scale, group_errors
from evalconf.core.run import (
    CallOptions,
    Pins,
    ProjectFile,
    Run,
    Scope,
    Selection,
    SliceTrust,
    Trusted,
    Unmeasured,
    Untrusted,
)
from evalconf.core.tally import NO_VALUE, ClusterTally, Tally, slice_of, slices_of
from evalconf.gate.promotion import PromoteOptions
from evalconf.project.cases import Dataset
from evalconf.project.loading import load_project
from evalconf.runs.baseline import (
    as_baseline_file,
    find_baseline_obstacle,
    load_baseline_run,
    parse_baseline,
    set_baseline,
)
from evalconf.runs.plan import new_id
from evalconf.runs.verdict import settle, verdict_of
from evalconf.store.database import open_store
from evalconf.store.results import Results
from evalconf.store.runs import add_run

OUTCOMES = {"p": "pass", "f": "fail", "e": "error", "n": "na"}
PINS = Pins(
    dataset="s@1", cases="", fixture=[], target={}, checks={"a": "1", "b": "2"}, judges={"j": {}}
)
STRICTER_A = replace(PINS, checks={"a": "3", "b": "2"})
COUNTS = 30, 0, 0, 30, 0, 0
UNMEASURED, TRUSTED = Unmeasured(""), Trusted(*COUNTS, None, None, {})
ON_EVEN = Untrusted(
    *COUNTS, "", "kind", {"even": SliceTrust(*COUNTS, True), "odd": SliceTrust(*COUNTS, False)}
)
STEADY, FLAKY = "p p p p p", "f p p p p"


def attempt(letters):
    if letters == "!":
        return Attempt(None, dict.fromkeys("abj", Grade("error", "")), failure="down")
    grades = {
        name: Grade("na", "", score=int(one) / 10) if one.isdigit() else Grade(OUTCOMES[one], "")
        for name, one in zip("abj", letters.ljust(3, "p"), strict=True)
        if one != "-"
    }
    return Attempt(Output(""), grades)


def result_of(written, at=0, case_hash="hash"):
    fields = {"kind": "odd" if at % 2 else "even"}
    case = Case.of(
        f"c{at}", fields, origin=Place(position=at), hash=case_hash, json=orjson.dumps(fields)
    )
    attempts, redraws = (map(attempt, part.split()) for part in written.partition("|")[::2])
    return replace(Result.of(case, *attempts), redraws=tuple(redraws))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with open_store(tmp_path_factory.mktemp("store")) as opened:
        yield opened


def stored(store, cases, /, hashes=None, pins=PINS, trust=UNMEASURED, scales=None, **scope):
    """A finished run of these cases."""
    results = list(map(result_of, cases, range(len(cases)), hashes or ["hash"] * len(cases)))
    run = Run(
        id=new_id(),
        batch="",
        suite="s",
        target="t",
        tier="smoke",
        started="2026-01-01T00:00:00Z",
        total=len(cases),
        pins=pins,
        scope=Scope(**{"repeat": len(results[0].attempts), "judges": "advisory"} | scope),
        tally=Tally.of("ab", pins.judges, {"j": "kind"} if trust is ON_EVEN else {}, scales or {}),
        status="finished",
        trust=dict.fromkeys(pins.judges, trust),
    )
    for result in results:
        run.tally.add(result)
    with store.transaction():
        add_run(store, run)
        Results(store, run).add(results)
    return Results(store, run)


def baseline_of(results, **changes):
    file = replace(as_baseline_file(results), **changes)
    return parse_baseline(encode(file).decode(), Path("baseline.json"), "s", "t")


def settled(store, before, now, **settings):
    results = stored(store, now, **settings)
    settle(results, baseline_of(stored(store, before)) if before else None)
    return results


def standing(result):
    graders = ("blocking", "known", "fixed", "unconfirmed")
    named = (f"{kind}={''.join(names)}" for kind in graders if (names := getattr(result, kind)))
    return " ".join([result.standing.name, *named, *(["flaky"] if result.flaky else [])])


@pytest.mark.parametrize(
    ("before", "now", "wanted"),
    [
        ("p", "f", "NEW blocking=a"),
        ("p", "f | p", "NEW blocking=a"),
        ("fp", "ff", "NEW blocking=b known=a"),
        ("ff", "pf", "KNOWN known=b fixed=a"),
        ("fpf", "fpf", "KNOWN known=aj"),
        ("ppf", "ppf", "ADVISORY known=j"),
        ("p", "ppf", "ADVISORY"),
        ("f", "p", "FIXED fixed=a"),
        ("f", "n", "FINE"),
        ("f", "e", "ERROR"),
        ("f e", "p", "FIXED fixed=a"),
        ("f p", "p p p p", "FINE"),
        ("f p", STEADY, "FIXED fixed=a"),
        ("f p", "f f", "KNOWN known=a"),
        ("ff pf", "ff", "KNOWN known=ab flaky"),
        ("p", "f p", "NEW blocking=a flaky"),
        (FLAKY, "f | f f f", "KNOWN known=a flaky"),
        (FLAKY, "f | f f f f", "NEW blocking=a"),
        (FLAKY, "f | f p f f", "KNOWN known=a flaky"),
        (FLAKY, "f | f f f fpe", "NEW blocking=a"),
        (FLAKY, "f | fee", "ERROR known=a flaky"),
        (FLAKY, "f | !", "ERROR known=a flaky"),
        (FLAKY, "ff | f f f f", "NEW blocking=b known=a flaky"),
        ("ff pf pf pf pf", "ff | ff ff ff ff", "NEW blocking=a known=b"),
        ("fpp ppf ppf ppf ppf", "f | f f f f", "NEW blocking=a"),
        ("fp pf p p p", "f | f f f f f f f f", "KNOWN known=a flaky"),
        ("fp pf p p p", "f | f f f f f f f f f", "NEW blocking=a"),
        ("f n n n p", "f | f f f f", "KNOWN known=a flaky"),
    ],
)
def test_a_cases_standing(store, before, now, wanted):
    assert standing(settled(store, [before], [now]).get("c0")) == wanted


@pytest.mark.parametrize(
    ("before", "now", "settings", "wanted"),
    [
        (STEADY, "f | p", {}, "ADVISORY unconfirmed=a flaky"),
        (STEADY, "f | ppe", {}, "ADVISORY unconfirmed=a flaky"),
        (STEADY, "f | ppf", {}, "ADVISORY unconfirmed=a flaky"),
        (STEADY, "f", {}, "NEW blocking=a"),
        (STEADY, "fe", {}, "NEW blocking=a"),
        (STEADY, "f | f", {}, "NEW blocking=a"),
        (STEADY, "f | pf", {}, "NEW blocking=a"),
        (STEADY, "f | n", {}, "NEW blocking=a"),
        (STEADY, "ff | pn", {}, "NEW blocking=ab"),
        (STEADY, "f | pe", {}, "ERROR"),
        (STEADY, "p", {}, "FINE"),
        ("n n", "f | n", {}, "ADVISORY unconfirmed=a flaky"),
        ("pf pf", "ff | pf", {}, "KNOWN known=b unconfirmed=a flaky"),
        ("pf pp", "ff | pf", {}, "NEW blocking=a known=b flaky"),
        (None, "f | p", {}, "ADVISORY unconfirmed=a flaky"),
        (STEADY, "ff | p", {"pins": STRICTER_A}, "NEW blocking=ab"),
        (STEADY, "f | p", {"hashes": ["edited"]}, "NEW blocking=a"),
        (STEADY, "pf | p", {"hashes": ["edited"], "pins": STRICTER_A}, "NEW blocking=b"),
    ],
)
def test_only_a_draw_as_good_as_the_baseline_clears_a_failure(store, before, now, settings, wanted):
    results = settled(store, before and [before], [now], confirm=True, **settings)
    assert standing(results.get("c0")) == wanted
    assert results.run.tally.with_errors == (wanted == "ERROR" or now == "fe")
    assert results.run.tally.unconfirmed == wanted.startswith("ADVISORY")


def test_a_standing_does_not_outlive_its_baseline(store):
    results = settled(store, ["f"], ["p"])
    settle(results, None)
    assert (standing(results.get("c0")), results.run.has_baseline) == ("FINE", False)


def gone(name, count):
    return f"{name} has nothing to check in {count} cases that it checked in the baseline"


def fell(name, share):
    return f"{name} passes {share}% of its draws, against 100.0% in the baseline"


PASSING = ["p"] * 20


def among_passing(written, count):
    return [written] * count + ["p"] * (20 - count)


@pytest.mark.parametrize(
    ("before", "now", "settings", "losses"),
    [
        (PASSING, among_passing("n", 5), {}, []),
        (PASSING, among_passing("n", 6), {}, [gone("a", 6)]),
        (PASSING, among_passing("n", 6), {"confirm": True}, [gone("a", 6)]),
        (PASSING, among_passing("n", 6), {"suites": 2}, []),
        (PASSING, among_passing("n", 7), {"shard": [1, 2]}, []),
        (PASSING, among_passing("nn", 6), {}, []),
        (["pn", *PASSING[1:]], among_passing("n", 6), {}, []),
        (among_passing("-", 9), among_passing("n", 9), {}, []),
        (PASSING, among_passing("n", 7), {"pins": STRICTER_A}, [gone("a", 7)]),
        (PASSING, ["nn"] * 20, {"pins": STRICTER_A}, [gone("b", 20)]),
        (PASSING, among_passing("f | p", 8), {"confirm": True}, [fell("a", 60.0)]),
        (["p p"] * 20, among_passing("f", 8), {}, [fell("a", 60.0)]),
        (PASSING, among_passing("f", 8), {"trust": TRUSTED}, []),
    ],
)
def test_a_loss_across_cases(store, before, now, settings, losses):
    assert settled(store, before, now, **settings).run.tally.losses == losses


@pytest.mark.parametrize(
    ("trust", "now", "worse"),
    [
        (TRUSTED, ["ppf", "p"] * 10, {"j": fell("j", 50.0)}),
        (ON_EVEN, ["ppf", "p"] * 10, {"j": fell("j", 0.0)}),
        (ON_EVEN, ["p", "ppf"] * 10, {}),
        (UNMEASURED, ["ppf"] * 20, {}),
    ],
)
def test_a_judge_gets_worse_only_where_it_is_trusted(store, trust, now, worse):
    tally = settled(store, PASSING, now, trust=trust).run.tally
    assert (tally.worse_judges, tally.losses) == (worse, [])


@pytest.mark.parametrize(
    ("now", "scales", "falls"),
    [
        ("3", {}, ["a scores 0.340 over 10 cases, against 0.500 in the baseline"]),
        ("7", {}, []),
        ("3", {"a": Scale((0, 2))}, []),
    ],
)
def test_scores_fall_only_on_one_scale(store, now, scales, falls):
    tally = settled(store, ["5"] * 10, [now] * 8 + ["5"] * 2, scales=scales).run.tally
    assert (tally.falls, tally.losses) == (falls, [])


BLOCKING = {"judges": "blocking"}
NO_CHECK = "incomplete: no check applied to any case"


@pytest.mark.parametrize(
    ("before", "now", "settings", "words"),
    [
        (["f"], ["f"], {}, "nothing blocks (1 known failure does not block)"),
        (
            ["f", "p", "p"],
            ["f", "ppf", "f | p"],
            {"confirm": True},
            "nothing blocks (1 known failure and 1 advisory failure and 1 unconfirmed failure "
            "do not block)",
        ),
        (None, ["p", "nnn", "5nn"], {}, "nothing blocks (1 of 3 cases had nothing to check)"),
        (None, ["5nn"], {}, "nothing blocks"),
        (None, ["nnn"], {}, NO_CHECK),
        (None, ["nnn"], {"cases": ["c0"]}, "nothing blocks, but nothing was checked"),
        (None, ["nnn"], {"where": {"a": ["b"]}}, "nothing blocks, but nothing was checked"),
        (None, ["nnp"], BLOCKING, NO_CHECK),
        (None, ["nnp"], {"trust": TRUSTED}, NO_CHECK),
        (None, ["ppf"], BLOCKING, "nothing blocks (1 advisory failure does not block)"),
        (None, ["ppf"], BLOCKING | {"trust": ON_EVEN}, "blocked by 1 case"),
        (None, ["nnp", "nnp"], BLOCKING | {"trust": ON_EVEN}, "nothing blocks"),
        (
            None,
            ["nnn", "nnp"],
            BLOCKING | {"trust": ON_EVEN},
            "incomplete: no check or trusted judge applied to any case",
        ),
        (None, ["nne"], {}, "incomplete: 1 case had errors"),
    ],
)
def test_the_verdict_in_words(store, before, now, settings, words):
    verdict = verdict_of(settled(store, before, now, **settings).run)
    assert verdict.words + verdict.aside == words


def test_a_variant_is_named_by_what_was_set():
    assert Scope(overrides={"k": 3, "stop": None}).variant == "k=3 stop=null"


def test_a_run_that_did_not_finish_has_no_loss_and_is_no_baseline(store):
    results = stored(store, among_passing("n", 9))
    results.run.status = "stopped"
    settle(results, baseline_of(stored(store, PASSING)))
    assert results.run.tally.losses == []
    assert find_baseline_obstacle(results.run)[0] == "it is incomplete (it did not finish)"


def test_a_baseline_of_version_1_has_one_draw_of_each_case(store):
    run = stored(store, ["f p", "p p"])
    cases = {name: replace(one, draws={}) for name, one in as_baseline_file(run).cases.items()}
    old, new = baseline_of(run, version=1, cases=cases), baseline_of(run)
    assert [one.has_repeats for one in (old, new)] == [False, True]
    assert [len(next(one.results()).attempts) for one in (old, new)] == [1, 2]
    flaky, steady = old.cases.values()
    rates = [flaky.passes("a", 2), flaky.passes("a", 1), steady.passes("a", 2)]
    assert [(rate.k, rate.n) for rate in rates] == [(0, 0), (0, 1), (2, 2)]


def test_the_flaky_cases_of_a_baseline_both_passed_and_failed_a_grader(store):
    assert baseline_of(stored(store, ["fp pp", "ff pn", "f n", "p p", "p p"])).flaky_cases == 2


def test_a_baseline_is_read_as_its_own_run_while_that_is_unchanged(store):
    results = stored(store, ["f", "p"])
    assert load_baseline_run(store, baseline_of(results)).id == results.run.id
    merged = baseline_of(stored(store, ["p", "p"]), run=results.run.id)
    loaded = load_baseline_run(store, merged)
    assert (loaded.status, loaded.has_baseline, loaded.tally.counts["pass"]) == (
        "baseline",
        True,
        2,
    )


@pytest.fixture
def accept(store, evals, workspace):
    """Makes a run of the project's first cases its baseline, and gives the file."""
    evals.setup(["x", "y", "z"], judges={"j": {"python": "j.py:judge"}}, lock=False)
    project = load_project(workspace.root)
    hashes = [case.hash for case in Dataset(project, "s")]

    def run(cases, **settings):
        results = stored(store, cases, hashes, **settings)
        results.run.meanings = dict.fromkeys(("b", *results.run.pins.judges), results.run.id)
        return orjson.loads(set_baseline(project, results).read_bytes())

    return run


UNJUDGED = {"judges": "off", "pins": replace(PINS, judges={})}
SOME = {"tier_where": {"kind": ["even"]}}


def test_a_run_without_judges_keeps_all_that_was_known_of_them(accept):
    first = accept(["fpf ppp", "p p"], trust=TRUSTED)
    with pytest.warns(EvalconfWarning, match="the baseline keeps the outcomes of j"):
        file = accept(["pp- pp-", "fp- pp-"], **UNJUDGED)
    assert [file[key] for key in ("judges", "trust", "pins")] == [
        first[key] for key in ("judges", "trust", "pins")
    ]
    assert file["meanings"] == {"j": first["run"], "b": file["run"]}
    assert [(one["draws"], one["flaky"]) for one in file["cases"].values()] == [
        ({"j": ["fail", "pass"]}, True),
        ({"a": ["fail", "pass"]}, True),
    ]
    with pytest.warns(EvalconfWarning, match="the baseline keeps the outcomes of j"):
        kept = accept(["pp-", "pp-"], **UNJUDGED)["cases"]["c0"]
    assert (kept["results"]["j"], "draws" in kept) == ("fail", False)
    assert accept(["pp-"], pins=UNJUDGED["pins"])["pins"]["judges"] == {}


def test_a_judge_that_has_left_the_project_is_not_kept(accept):
    accept(["pp-"], pins=replace(PINS, judges={"gone": {}}))
    assert accept(["pp-"], **UNJUDGED)["pins"]["judges"] == {}


def test_a_smaller_tier_keeps_the_cause_of_another_cases_failure(accept, workspace):
    file = accept(["p", "f"])
    file["cases"]["c1"]["causes"] = {"a": "docs"}
    workspace.write("suites/s/baseline.t.json", file)
    assert accept(["p"], **SOME)["cases"]["c1"]["causes"] == {"a": "docs"}


def test_a_smaller_tier_keeps_the_other_cases_by_the_graders_that_are_the_same(accept):
    first = accept(["f f", "f4 p4"])
    file = accept(["p p"], **SOME)
    assert (file["where"], file["cases"]["c1"]) == ({}, first["cases"]["c1"])
    assert (list(file["cases"]), file["cases"]["c0"]["results"]["a"]) == (["c0", "c1"], "pass")
    kept = accept(["p p"], pins=STRICTER_A, **SOME)["cases"]["c1"]
    assert (list(kept["results"]), "draws" in kept) == (["b", "j"], False)
    assert list(accept(["p p"])["cases"]) == ["c0"]
    assert accept(["p p"], **SOME)["where"] == SOME["tier_where"]


@pytest.mark.parametrize(
    ("written", "outcome", "score"),
    [("2 6", "na", 0.4), ("p 6", "pass", 0.6), ("6 f", "fail", 0.6), ("2 e 6", "error", None)],
)
def test_a_case_has_the_worst_outcome_and_the_mean_score(written, outcome, score):
    result = result_of(written)
    grade = result.grades["a"]
    assert (grade.outcome, grade.score, result.flaky) == (outcome, score, False)


def test_only_the_attempt_that_is_shown_marks_a_place():
    failed, passed = Grade("fail", "", span=(0, 1)), Grade("pass", "")
    attempts = (
        Attempt(Output(""), {"a": a, "b": b}) for a, b in [(failed, passed), (passed, failed)]
    )
    grades = Result.of(Case.of("c", {}), *attempts).grades
    assert (grades["a"].span, grades["b"].span) == ((0, 1), None)


def test_one_attempt_that_was_cut_off_marks_the_case():
    attempts = (Attempt(Output("", truncated=one), {}) for one in (True, False))
    assert Result.of(Case.of("c", {}), *attempts).truncated
    assert not result_of("p p").truncated


def test_each_kind_of_error_is_listed(store):
    results = settled(store, None, ["fe", "f | e", "p", "f", "e"], confirm=True)
    assert group_errors(results.briefs(order="position")) == [["c0", "c4"], ["c1"]]


def test_no_switch_is_on_unless_it_is_asked_for(store):
    run = stored(store, ["p"]).run
    for one in (Selection(), CallOptions(), PromoteOptions(), Scope(), ProjectFile("a", ""), run):
        assert [name for name, value in asdict(one).items() if value is True] == []


def test_a_failure_without_a_grade_is_an_error():
    assert Result.of(Case.of("c", {}), Attempt(None, {}, "down")).has_errors


def test_a_field_is_right_where_an_attempt_says_nothing_of_it():
    right = Attempt(Output(""), {"a": Grade("pass", "", fields={"x": True})})
    assert Result.of(Case.of("c", {}), right, attempt("e--")).has_right("a", "x")


def test_a_range_includes_its_ends():
    assert [Scale().holds(score) for score in (-0.1, 0, 1, 1.1)] == [False, True, True, False]


def test_a_case_without_a_value_has_a_slice_of_its_own():
    assert [slice_of({"a": value}, "a") for value in (None, "", 0)] == [NO_VALUE, NO_VALUE, "0"]
    assert [slices_of({"a": value}, "a") for value in ([""], ["x", None])] == [[NO_VALUE], ["x"]]


def tally_of(*cases, clusters=None):
    tally = replace(Tally.of("ab", "j", {}, {"a": Scale(None)}), clusters=clusters)
    for at, written in enumerate(cases):
        tally.add(result_of(written, at))
    return tally


def test_only_repeats_are_counted_by_their_passes():
    once, twice = (tally_of(one, clusters=ClusterTally("kind")) for one in ("p", "p f e"))
    assert (once.passes, twice.passes) == ({}, {"2": {"1": 1}})
    assert "pass^k/1" not in once.clusters.sums
    assert list(twice.clusters.sums["pass^k/1"].values()) == [(0.5, 1)]


def test_clusters_count_each_class_by_whether_it_was_right():
    tally = ClusterTally("kind")
    grade = Grade("fail", "", labels=("Bug", "Refund"))
    tally.add(Result.of(Case.of("c", {}), Attempt(None, {"a": grade})), "key")
    assert tally.sums["recall/a/bug"] == tally.sums["precision/a/refund"] == {"key": (0, 1)}


def test_a_tally_with_clusters_takes_in_one_without():
    tally = tally_of("p", clusters=ClusterTally("kind"))
    tally.include(tally_of("f"))
    assert (tally.done, sum(tally.clusters.cases.values())) == (2, 1)


def test_equal_scores_without_bounds_fill_one_bin():
    assert tally_of("5", "5").scores["a"].histogram(Scale(None)) == (0.5, 0.5, [2] + [0] * 9)


@pytest.mark.parametrize(
    ("cases", "does"), [("5", True), ("5p", False), ("5f", False), ("n", False)]
)
def test_a_check_only_measures_if_it_has_scores_and_decides_nothing(cases, does):
    assert tally_of(*cases).only_measures("a") == does
