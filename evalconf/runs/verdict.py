"""The verdict of a run: whether it is fine, by its results, the baseline and its tier.

`settle` holds the stored results against a baseline, and `verdict_of` reads the verdict from
what that leaves in the run. Exit codes, headings and reports all come from there.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from evalconf.core.errors import Exit
from evalconf.core.result import Attempt, Result, Standing
from evalconf.core.run import Measured, Run
from evalconf.core.tally import state_of
from evalconf.core.text import plural
from evalconf.project.baseline import KnownCase
from evalconf.runs.baseline import Baseline, collect_known_cases, set_standing
from evalconf.runs.compare.findings import ScoreRows
from evalconf.stats.paired import (
    ALARM_ALPHA,
    Flips,
    broad_loss_p,
    failures_to_tell_from_flaky,
    holm,
)
from evalconf.stats.rates import score_text
from evalconf.store.results import Results
from evalconf.store.runs import update_run

_Pairs = dict[str, tuple[KnownCase, KnownCase]]  # by case id


class Verdict(Struct, frozen=True):
    """Whether a run is fine, as an exit code and in words."""

    exit_code: Exit
    # For the sign and the colour. A run that does not block may still not be green.
    outcome: Literal["pass", "fail", "error"]
    words: str
    aside: str = ""  # what was tolerated

    def to_json(self) -> dict[str, Any]:
        return {"exit_code": int(self.exit_code), "outcome": self.outcome, "words": self.words}


def verdict_of(run: Run) -> Verdict:
    """A run's verdict, by the totals that `settle` left in it."""
    tally, aside = run.tally, _describe_tolerated(run)
    if new := tally.standings[Standing.NEW]:
        return Verdict(Exit.QUALITY, "fail", f"blocked by {plural(new, 'case')}", aside)
    if tally.losses:
        return Verdict(Exit.QUALITY, "fail", "blocked by a loss against the baseline", aside)
    if run.untested:
        return Verdict(Exit.INCOMPLETE, "error", f"incomplete: {run.untested}", aside)
    if run.cut_short:
        ran = f"{tally.done:,} of {run.total:,} cases ran"
        return Verdict(Exit.INCOMPLETE, "error", f"incomplete: {ran}")
    if tally.with_errors:
        errors = f"{plural(tally.with_errors, 'case')} had errors"
        return Verdict(Exit.INCOMPLETE, "error", f"incomplete: {errors}", aside)
    if names := ", ".join(tally.worse_judges):
        return Verdict(Exit.OK, "error", f"nothing blocks, but {names} got worse", aside)
    if tally.done and tally.counts["na"] - tally.scored == tally.done:
        return Verdict(Exit.OK, "error", "nothing blocks, but nothing was checked")
    return Verdict(Exit.OK, "pass", "nothing blocks", aside)


def exit_code_of(runs: Iterable[Run]) -> Exit:
    """The exit code of several runs. What blocks goes before what is incomplete."""
    codes = {verdict_of(run).exit_code for run in runs}
    return Exit.QUALITY if Exit.QUALITY in codes else max(codes)


def _describe_tolerated(run: Run) -> str:
    tally, asides = run.tally, []
    kinds = {
        "known": tally.standings[Standing.KNOWN],
        "advisory": tally.standings[Standing.ADVISORY] - tally.unconfirmed,
        "unconfirmed": tally.unconfirmed,
    }
    if failures := " and ".join(plural(n, f"{kind} failure") for kind, n in kinds.items() if n):
        asides.append(f"{failures} {'does' if sum(kinds.values()) == 1 else 'do'} not block")
    if (idle := tally.counts["na"] - tally.scored) and not run.untested:
        asides.append(f"{idle:,} of {plural(tally.done, 'case')} had nothing to check")
    return f" ({'; '.join(asides)})" if asides else ""


def baseline_id(baseline: Baseline | None) -> str:
    """What a run notes of the baseline that it was held against. Empty for none."""
    return baseline.run.id if baseline else ""


def settle(results: Results, baseline: Baseline | None) -> None:
    """Hold a stored run against this baseline: each case, and then the run as a whole."""
    run = results.run
    baseline = baseline and baseline.for_run(run)
    with results.store.transaction():
        if run.baseline_id != baseline_id(baseline):
            _renew_standings(results, baseline)
            run.baseline_id, run.has_baseline = baseline_id(baseline), bool(baseline)
        run.tally.losses, run.tally.falls, run.tally.worse_judges = [], [], {}
        # Tests for chance are made once. Of a dozen shards, one would often fail them.
        if baseline and run.status == "finished" and not run.scope.shard:
            note_losses(results, baseline)
        update_run(results.store, run)


def _renew_standings(results: Results, baseline: Baseline | None) -> None:
    run, changed = results.run, []
    tally = run.tally.emptied()
    for stored in results.read(order="id"):
        tally.add(result := apply_baseline(stored, baseline, run))
        if result != stored:
            changed.append(result)
    results.delete([result.case.id for result in changed])
    results.add(changed)
    run.tally = tally


def apply_baseline(result: Result, baseline: Baseline | None, run: Run) -> Result:
    """The result with its standing, which follows from its attempts and redraws alone."""
    entry, redraws = baseline.entry(result.case) if baseline else None, result.redraws
    if redraws or result.standing != Standing.FINE:
        result = replace(Result.of(result.case, *result.attempts), redraws=redraws)
    result = set_standing(result, entry, run)
    draws = (*result.attempts, *redraws)
    if result.standing == Standing.KNOWN and (needed := failures_to_break(result, baseline, run)):
        if redraws and is_undecided(redraws[-1], result, run):
            return replace(result, standing=Standing.ERROR)
        if len(draws) >= needed:
            broken = {name for draw in draws for name in failures_of(draw, result, entry, run)}
            return replace(
                result,
                standing=Standing.NEW,
                blocking=tuple(name for name in result.known if name in broken),
                known=tuple(name for name in result.known if name not in broken),
                flaky=False,
            )
    if not may_be_chance(result, baseline, run):
        return result
    if any(_clears(draw, result, entry, run) for draw in draws):
        standing = Standing.KNOWN if result.known else Standing.ADVISORY
        return replace(
            result, standing=standing, blocking=(), unconfirmed=result.blocking, flaky=True
        )
    if redraws and is_undecided(redraws[-1], result, run):
        return replace(result, standing=Standing.ERROR, blocking=())
    return result


def failures_to_break(result: Result, baseline: Baseline | None, run: Run) -> int | None:
    """How many draws must fail to show that a case which was flaky in the baseline is broken.

    None where it was not flaky, has passed a draw of this run, or passed too seldom to tell.
    """
    entry = baseline.entry(result.case) if baseline else None
    if not (baseline and entry and entry.draws):
        return None
    graders = [n for n in entry.draws if n in entry.results and run.blocks(n, result.case.fields)]
    before = list(zip(*(entry.draws[name] for name in graders), strict=False))
    passes = sum("pass" in outcomes and "fail" not in outcomes for outcomes in before)
    if passes in (0, len(before)):
        return None
    decided = [draw for draw in result.redraws if not is_undecided(draw, result, run)]
    if not all(any(failures_of(one, result, entry, run)) for one in (*result.attempts, *decided)):
        return None
    return failures_to_tell_from_flaky(passes, len(before), baseline.flaky_cases * run.scope.suites)


def may_be_chance(result: Result, baseline: Baseline | None, run: Run) -> bool:
    """Whether a failure must be confirmed before it blocks.

    One that the baseline has no draws for, as of an edited case or a stricter check, blocks at
    once: the test for a broad loss could not make up for letting it go.
    """
    if not (run.scope.confirm and result.blocking):
        return False
    if baseline is None:
        return True
    entry = baseline.entry(result.case)
    return entry is not None and all(name in entry.results for name in result.blocking)


def failures_of(draw: Attempt, result: Result, entry: KnownCase | None, run: Run) -> Iterator[str]:
    """The graders that hold this draw against the case: not those that it never passed."""
    for name, grade in draw.grades.items():
        never_passed = entry and entry.results.get(name) == "fail" and name not in entry.draws
        if grade.outcome == "fail" and not never_passed and run.blocks(name, result.case.fields):
            yield name


def is_undecided(draw: Attempt, result: Result, run: Run) -> bool:
    """Whether a draw has no output, or an error from a grader that blocks."""
    errors = (name for name, grade in draw.grades.items() if grade.outcome == "error")
    return draw.failure is not None or any(run.blocks(name, result.case.fields) for name in errors)


def _clears(draw: Attempt, result: Result, entry: KnownCase | None, run: Run) -> bool:
    """Whether the case did as well in this draw as it did in the baseline."""
    if is_undecided(draw, result, run) or any(failures_of(draw, result, entry, run)):
        return False
    return all(
        draw.grades[name].outcome in ("pass", entry and entry.results[name])
        for name in result.blocking
    )


class _Test(NamedTuple):
    """Of a grader whose results moved at all."""

    grader: str
    p: float  # one-sided
    loss: str  # in words, should it be beyond chance


def note_losses(results: Results, baseline: Baseline) -> None:
    """Put each in a sentence, into the run's tally."""
    run, tally, before = results.run, results.run.tally, baseline.run
    graders = [name for name in run.pins.graders if name in before.pins.graders]
    judges = [name for name in graders if name in run.trust and run.trust[name].is_believed]
    blocking = [name for name in graders if name in run.deciders]
    # Elsewhere every new failure blocks by itself.
    tolerates_chance = run.scope.confirm or baseline.has_repeats
    if not (
        tolerates_chance or judges or tally.scores or any(c["na"] for c in tally.checks.values())
    ):
        return
    # By id alone, so that editing the cases hides no loss.
    pairs = {
        case_id: (baseline.cases[case_id], now)
        for case_id, now in collect_known_cases(results).items()
        if case_id in baseline.cases
    }
    blockers: list[_Test] = []
    advisers: list[_Test] = []
    measures: list[_Test] = []
    for name in dict.fromkeys([*blocking, *judges]):
        own = _graded_by(name, pairs, results)
        tests = blockers if name in blocking else advisers
        # A grader that was rewritten and then applies to nothing is a mistake, not a loss.
        if not (run.untested and name in baseline.redefined):
            tests += _test_undecided(name, own, run)
        if tolerates_chance or name not in blocking:
            tests += _test_broad_loss(name, own, before, run)
        if name in tally.checks and tally.scale(name).range == before.tally.scale(name).range:
            (measures if tally.only_measures(name) else tests).extend(_test_scores(name, own, run))
    # All that can block shares one allowance for false alarms, with the tier's other suites.
    tally.losses = [test.loss for test in _beyond_chance(blockers, ALARM_ALPHA / run.scope.suites)]
    tally.falls = [test.loss for test in _beyond_chance(measures, ALARM_ALPHA)]
    tally.worse_judges = {test.grader: test.loss for test in _beyond_chance(advisers, ALARM_ALPHA)}


def _beyond_chance(tests: list[_Test], alpha: float) -> list[_Test]:
    return [test for test, p in zip(tests, holm([t.p for t in tests]), strict=True) if p < alpha]


def _graded_by(name: str, pairs: _Pairs, results: Results) -> _Pairs:
    """The cases that it graded both times. A judge counts only where it is trusted."""
    own = {i: pair for i, pair in pairs.items() if all(name in side.results for side in pair)}
    if isinstance(trust := results.run.trust.get(name), Measured) and trust.by:
        covered = {one.case.id for one in results.read(order="id") if trust.covers(one.case.fields)}
        return {case_id: pair for case_id, pair in own.items() if case_id in covered}
    return own


def _clusters(pairs: _Pairs) -> dict[str, str] | None:
    return {case_id: now.cluster for case_id, (_, now) in pairs.items() if now.cluster} or None


def _test_scores(name: str, pairs: _Pairs, run: Run) -> Iterator[_Test]:
    rows, repeat = ScoreRows(run.tally.scale, _clusters(pairs)), run.scope.repeat
    for case_id, (known, now) in pairs.items():
        rows.add(name, case_id, known.grade(name, repeat), now.grade(name, repeat))
    if (row := rows.get(name)) and not row.only_outcomes and any(row.shifts.gains):
        shifts = row.shifts
        was, now_ = score_text(shifts.before), score_text(shifts.after)
        loss = (
            f"{name} scores {now_} over {plural(shifts.n, 'case')}, against {was} in the baseline"
        )
        yield _Test(name, shifts.p / 2 if sum(shifts.gains) < 0 else 1.0, loss)


def _test_undecided(name: str, pairs: _Pairs, run: Run) -> Iterator[_Test]:
    repeat = run.scope.repeat
    states = (
        (case_id, state_of(known.grade(name, repeat)), state_of(now.grade(name, repeat)))
        for case_id, (known, now) in pairs.items()
    )
    table = Flips(states, _clusters(pairs)).against("na")
    if table.broke or table.fixed:
        cases = plural(table.broke, "case")
        loss = f"{name} has nothing to check in {cases} that it checked in the baseline"
        yield _Test(name, table.p / 2 if table.broke > table.fixed else 1.0, loss)


def _test_broad_loss(name: str, pairs: _Pairs, before: Run, run: Run) -> Iterator[_Test]:
    rates = [
        (known.passes(name, before.scope.repeat), now.passes(name, run.scope.repeat))
        for known, now in pairs.values()
    ]
    if (p := broad_loss_p(rates, (_clusters(pairs) or {}).values())) < 1:
        was, now = (
            sum(r.k for r in side) / sum(r.n for r in side) for side in zip(*rates, strict=True)
        )
        loss = f"{name} passes {now:.1%} of its draws, against {was:.1%} in the baseline"
        yield _Test(name, p, loss)
