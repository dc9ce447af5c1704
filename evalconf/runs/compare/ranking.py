"""Ranking runs of the same cases: which cannot be shown worse than another, and at what cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec import Struct, to_builtins

from evalconf.core.errors import Exit, InputError, suggest
from evalconf.core.result import Brief, Grade
from evalconf.core.run import Run, Trusted
from evalconf.core.text import plural
from evalconf.project.loading import Project
from evalconf.project.pins import default_target, endpoint_of, pin_target
from evalconf.runs.clusters import find_shared_clusters
from evalconf.runs.compare.comparison import PairedCost, compare_runs
from evalconf.runs.compare.findings import Comparison
from evalconf.runs.compare.pairing import (
    CaseKey,
    index_by_case,
    not_comparable_error,
    shared_repeats,
    sum_up_outcomes,
)
from evalconf.stats.paired import (
    ALPHA,
    Verdict,
    allow_for_clusters,
    clusters_text,
    find_beaten_systems,
    p_of_passes,
    p_of_scores,
)
from evalconf.stats.rates import Mean, Rate, Sums
from evalconf.store.database import Store
from evalconf.store.results import Results
from evalconf.store.runs import list_runs

_PASSED = {"pass": True, "fail": False}
_ABSENT = Grade("na", "")


class Column(NamedTuple):
    """One thing that runs are measured on: all cases, a check, a judge or a score."""

    name: str
    kind: Literal["total", "check", "judge", "score"]


class Contender(Struct):
    """One run in a ranking, with its figures."""

    run: Run
    cost: float | None  # of one repeat of the ranked cases, whoever paid for the responses
    latency: float | None  # the median, in seconds
    errors: int
    figures: dict[Column, Rate | Mean] = {}
    worse_on: list[Column] = []  # than some other run, beyond chance
    obstacle: str = ""  # why it is not ranked
    best: bool = False  # it cannot be shown worse than any other
    passed_over: str = ""  # why it is not recommended, although it is among the best
    may_lose: float | None = None  # how far it may lie below the highest


class Ranking(Struct):
    """Runs of the same cases in order, with those that cannot be shown worse than another."""

    entries: list[Contender]  # the highest first
    columns: list[Column]
    criterion: Column
    cases: int
    notes: list[str]
    present: Run | None = None  # of the setting in evals.yaml
    beats_present: bool = False  # the cheapest is shown to be better than that

    @classmethod
    def of(
        cls,
        entries: list[Contender],
        columns: list[Column],
        criterion: Column,
        cases: int,
        notes: list[str],
    ) -> "Ranking":
        ranking = cls(
            entries=entries, columns=columns, criterion=criterion, cases=cases, notes=notes
        )
        sign = 1 if ranking.low_is_better else -1
        for entry in entries:
            entry.best = not entry.obstacle and criterion not in entry.worse_on
        entries.sort(key=lambda e: len(e.worse_on))  # which settles a tie
        entries.sort(key=lambda e: (bool(e.obstacle), sign * (e.figures[criterion].value or 0)))
        return ranking

    @property
    def low_is_better(self) -> bool:
        name, kind = self.criterion
        return kind == "score" and self.entries[0].run.tally.scale(name).better == "low"

    @property
    def best(self) -> list[Contender]:
        return [entry for entry in self.entries if entry.best]

    @property
    def cheapest(self) -> Contender | None:
        """The cheapest of the best. Among equal or unknown costs, it is the highest."""
        fit = [entry for entry in self.best if not entry.passed_over]
        priced = [entry for entry in fit if entry.cost is not None]
        return min(priced or fit, key=lambda entry: round(entry.cost or 0, 10), default=None)

    @property
    def is_settled(self) -> bool:
        """Whether no run that was cut short could still beat those that are ranked."""
        runs = (entry.run for entry in self.entries if entry.run.status in ("running", "stopped"))
        return all((stop := run.stopped_early) and stop.verdict == "worse" for run in runs)

    @property
    def exit_code(self) -> Exit:
        return Exit.INCOMPLETE if any(entry.obstacle for entry in self.entries) else Exit.OK

    def entry_json(self, entry: Contender) -> dict[str, Any]:
        run, total = entry.run, entry.figures[self.criterion]

        def figures(kind: str) -> dict[str, Any]:
            return {
                column.name: entry.figures[column].to_json() | {"worse": column in entry.worse_on}
                for column in self.columns
                if column.kind == kind and entry.figures[column].n
            }

        return {
            "id": run.id,
            "name": run.scope.name,
            "suite": run.suite,
            "target": run.target,
            "set": run.scope.overrides,
            "on": self.criterion.name,
            "n": total.n,
            "rate": total.value if total.n else None,
            "interval": list(total.interval) if total.n and total.interval else None,
            "best": entry.best,
            "cheapest": entry is self.cheapest and entry.cost is not None,
            "passed_over": entry.passed_over or None,
            "may_lose": entry.may_lose,
            "cost": entry.cost,
            "latency": entry.latency,
            "errors": entry.errors,
            "not_ranked": entry.obstacle or None,
            **{f"{kind}s": figures(kind) for kind in ("check", "judge", "score")},
        }


TOTAL = Column("all cases", "total")


@dataclass
class _Side:
    """One run's grades, for each column, on the cases that are ranked."""

    entry: Contender
    grades: dict[Column, list[Grade]] = field(default_factory=dict)

    def values(self, column: Column) -> list[Any]:
        """High is better, and None is undecided."""
        if column.kind != "score":
            return [_PASSED.get(grade.outcome) for grade in self.grades[column]]
        sign = -1 if self.entry.run.tally.scale(column.name).better == "low" else 1
        return [None if g.score is None else sign * g.score for g in self.grades[column]]


def rank_runs(
    store: Store,
    runs: Sequence[Run],
    *,
    on: str | None = None,
    common: bool = False,
    project: Project | None = None,
) -> Ranking:
    """Rank runs on all cases, or on the check or judge that `on` names."""
    if not common and len({run.pins.cases for run in runs}) > 1:
        hint = "pass --common to rank them on the cases that are identical in all"
        raise not_comparable_error("the runs used different datasets", runs, hint)
    if not (repeats := shared_repeats(*runs)):
        raise not_comparable_error(
            "a baseline with more repeats keeps only the worst of them", runs
        )
    found = [index_by_case(Results(store, run), repeats) for run in runs]
    cases = _shared_cases(runs, found)
    names, counted = _find_shared_graders(runs)
    columns = [TOTAL, *_columns(runs, names)]
    cluster, keys = find_shared_clusters(store, runs, project)
    clusters = [keys.get(case_id, case_id) for case_id, _ in cases] if keys else None
    sides = [
        _make_side(run, own, cases, columns, counted) for run, own in zip(runs, found, strict=True)
    ]
    for side in sides if clusters else ():
        _widen(side, clusters or [])
    columns = [c for c in columns if any(side.entry.figures[c].n for side in sides)]
    criterion = _choose_criterion(columns, on, names, runs)
    _set_aside(sides, criterion)
    ranked = [side for side in sides if not side.entry.obstacle]
    for column in columns:
        # The other columns only inform, and share one chance of a false claim.
        alpha = ALPHA if column == criterion else ALPHA / (len(columns) - 1)
        for at in _find_worse(ranked, column, alpha, clusters):
            ranked[at].entry.worse_on.append(column)
    notes = list(_list_notes(runs, names, counted, len(cases)))
    if cluster and clusters:
        notes.append(f"Clusters: {clusters_text(len(set(clusters)), cluster)}.")
    ranking = Ranking.of([side.entry for side in sides], columns, criterion, len(cases), notes)
    advise(ranking, store, project)
    return ranking


def _shared_cases(runs: Sequence[Run], found: list[dict[CaseKey, Brief]]) -> list[CaseKey]:
    """Those of every finished run. One that was cut short must not shrink the others."""
    own = [set(some) for some in found]
    whole = [cases for run, cases in zip(runs, own, strict=True) if not run.cut_short]
    if not (shared := set.intersection(*whole) if whole else set.union(*own)):
        raise not_comparable_error("the runs have no case in common", runs)
    return sorted(shared)


def _find_shared_graders(runs: Sequence[Run]) -> tuple[list[str], list[str]]:
    """Those that are the same in all runs, and of them, those that count in the total."""
    names = [
        name
        for name in runs[0].pins.graders
        if all(name in run.pins.graders for run in runs)
        and set.intersection(*(run.defines(name) for run in runs))
    ]
    untrusted = {n for run in runs for n, one in run.trust.items() if not isinstance(one, Trusted)}
    return names, [name for name in names if name not in untrusted]


def _columns(runs: Sequence[Run], names: list[str]) -> Iterator[Column]:
    for name in names:
        yield Column(name, "judge" if name in runs[0].trust else "check")
        if any(name in r.tally.scores and not r.tally.scores[name].only_outcomes for r in runs):
            yield Column(name, "score")


def _make_side(
    run: Run,
    found: dict[CaseKey, Brief],
    cases: list[CaseKey],
    columns: list[Column],
    counted: list[str],
) -> _Side:
    own = [found.get(case) for case in cases]
    in_all = [
        Grade(sum_up_outcomes([one], counted, run.trust)[0], "") if one else _ABSENT for one in own
    ]
    effort, answered = PairedCost(run.scope.repeat), 0
    for brief, total in zip(own, in_all, strict=True):
        if brief and total.outcome != "error":
            effort.add(brief)
            answered += 1
    # As if every case had been answered, or errors would make a variant look cheap.
    cost = effort.cost * (len(cases) / answered) if answered and effort.cost is not None else None
    errors = sum(total.outcome == "error" for total in in_all)
    side = _Side(Contender(run, cost, effort.latency(50), errors))
    for column in columns:
        of_name = (brief.grades.get(column.name, _ABSENT) if brief else _ABSENT for brief in own)
        side.grades[column] = grades = in_all if column == TOTAL else list(of_name)
        if column.kind == "score":
            scores = [grade.score for grade in grades if grade.score is not None]
            side.entry.figures[column] = Mean.of(scores, run.tally.scale(column.name).range)
        else:
            passes = [one for one in side.values(column) if one is not None]
            side.entry.figures[column] = Rate(sum(passes), len(passes))
    return side


def _widen(side: _Side, clusters: list[str]) -> None:
    for column, figure in side.entry.figures.items():
        is_mean = isinstance(figure, Mean)
        values = [g.score for g in side.grades[column]] if is_mean else side.values(column)
        sums = Sums.of((k, v) for k, v in zip(clusters, values, strict=True) if v is not None)
        side.entry.figures[column] = (
            sums.widen(figure) if isinstance(figure, Mean) else figure.clustered(sums.design())
        )


def _choose_criterion(
    columns: list[Column], on: str | None, names: list[str], runs: Sequence[Run]
) -> Column:
    if on is None:
        if usual := next((one for one in columns if one.kind in ("total", "score")), None):
            return usual
        cause = "no code check or trusted judge that is the same in all runs decided a case"
        hint = "to rank on a judge without trust, run `evalconf rank --on JUDGE`"
        raise not_comparable_error(cause, runs, hint if columns else "")
    if own := [column for column in columns if column.name == on]:
        return own[-1]  # its score, if it has one
    if any(on in run.pins.graders for run in runs):
        cause = "decided no case" if on in names else "is not the same in all runs"
        raise not_comparable_error(f"'{on}' {cause}", runs)
    raise InputError(f"--on: the runs have no check or judge '{on}'{suggest(on, names)}")


def _set_aside(sides: list[_Side], criterion: Column) -> None:
    """What is unfinished, or hidden by errors, is neither among the best nor worse."""
    for side in sides:
        if (run := side.entry.run).cut_short:
            stop = run.stopped_early
            side.entry.obstacle = f"stopped early, {stop.verdict}" if stop else "unfinished"
        elif run.scope.oracle and not all(one.entry.run.scope.oracle for one in sides):
            side.entry.obstacle = "ran with --oracle"
    sides = [side for side in sides if not side.entry.obstacle]
    answered = [[grade.outcome != "error" for grade in side.grades[criterion]] for side in sides]
    hidden = find_beaten_systems(answered, p_of_passes)
    for at, side in enumerate(sides):
        if at in hidden or not side.entry.figures[criterion].n:
            side.entry.obstacle = "nothing decided" if all(answered[at]) else "too many errors"


def _find_worse(
    sides: list[_Side], column: Column, alpha: float, clusters: list[str] | None
) -> set[int]:
    """A variant that leaves the checks nothing to decide has lost, as it has in `compare`."""
    values = [side.values(column) for side in sides]
    checked = [
        [
            None if grade.outcome == "error" else value is not None
            for grade, value in zip(side.grades[column], own, strict=True)
        ]
        for side, own in zip(sides, values, strict=True)
    ]
    # At a tenth of the level, this test adds few false claims.
    evading = find_beaten_systems(checked, allow_for_clusters(p_of_passes, clusters), alpha / 10)
    rest = [at for at in range(len(sides)) if at not in evading]
    lost = find_beaten_systems(
        [values[at] for at in rest],
        allow_for_clusters(p_of_scores if column.kind == "score" else p_of_passes, clusters),
        alpha,
    )
    return evading | {rest[at] for at in lost}


def _list_notes(
    runs: Sequence[Run], names: list[str], counted: list[str], cases: int
) -> Iterator[str]:
    if all(run.scope.oracle for run in runs):
        yield "Ran with --oracle: these are the figures of a search that never misses."
    if any(run.tally.done > cases for run in runs):
        yield f"Ranked on the {plural(cases, 'case')} that all finished runs have."
    if others := {name: 0 for run in runs for name in run.pins.graders if name not in names}:
        yield f"Left out, as it is not the same in all runs: {', '.join(others)}."
    if untrusted := [name for name in names if name not in counted]:
        yield f"Left out of all cases, as a judge without trust: {', '.join(untrusted)}."
    if len(repeats := {run.scope.repeat for run in runs}) > 1:
        yield f"The repeats differ, so the first {min(repeats)} of each case are ranked."


def advise(ranking: Ranking, store: Store, project: Project | None) -> None:
    """Pass over the cheap runs that are worse, and say whether the present setting should stay."""
    if len(ranking.entries) < 2 or not ranking.best:
        return
    leader = ranking.best[0]
    ranking.present = present = _find_present_run(project, store, ranking) if project else None
    as_ranked = next((entry for entry in ranking.entries if entry.run is present), None)
    is_outdone = as_ranked is not None and not as_ranked.best

    def compared(before: Run, entry: Contender) -> Comparison:
        return compare_runs(store, before, entry.run, common=True, project=project)

    while chosen := ranking.cheapest:
        if chosen is not leader:
            with_leader = compared(leader.run, chosen)
            if "worse" in _verdicts(with_leader):
                chosen.passed_over = "`compare` calls it worse than the highest"
                continue
            chosen.may_lose = _may_lose(ranking, with_leader)
        if present is None or chosen is as_ranked:
            return
        verdicts = _verdicts(compared(present, chosen))
        if "worse" in verdicts:
            chosen.passed_over = "`compare` calls it worse than the present setting"
        elif is_outdone and "better" not in verdicts:
            chosen.passed_over = "it is not shown to be better than the present setting"
        else:
            # Among many variants one looks better by luck, which the ranking's tests allow for.
            is_beyond_luck = as_ranked is None or bool(as_ranked.worse_on)
            ranking.beats_present = "better" in verdicts and is_beyond_luck
            return


def _verdicts(comparison: Comparison) -> set[Verdict]:
    """On all cases, and on each check, score and trusted judge."""
    untrusted = {n for n, trust in comparison.after.trust.items() if not isinstance(trust, Trusted)}
    rates = {row.verdict for row in comparison.rows if row.name not in untrusted}
    return {comparison.total.verdict, *rates, *(row.verdict for row in comparison.scores)}


def _may_lose(ranking: Ranking, comparison: Comparison) -> float | None:
    """The worse end of the 95% interval of the difference, on what the runs are ranked by."""
    name, kind = ranking.criterion
    if kind == "score":
        interval = next(
            (row.shifts.interval for row in comparison.scores if row.name == name), None
        )
    else:
        row = next((row for row in comparison.rows if row.name == name), comparison.total)
        interval = row.table.interval
    if interval is None:
        return None
    return interval[1] if ranking.low_is_better else -interval[0]


def _find_present_run(project: Project, store: Store, ranking: Ranking) -> Run | None:
    """A run of the suite's target as evals.yaml has it: a ranked one, or else the last such."""
    leader = ranking.best[0].run
    target = (
        default_target(project, leader.suite) if leader.suite in project.config.suites else None
    )
    if target is None:
        return None
    settings = pin_target(project, target)
    wanted = settings.pop("model", None), settings.pop("prompt", None), settings
    endpoint = endpoint_of(project, target)

    def is_present(run: Run) -> bool:
        is_elsewhere = run.scope.overrides and run.endpoint != endpoint
        has = to_builtins(run.pins.model), run.pins.prompt, run.pins.target
        return run.target == target and has == wanted and not is_elsewhere

    ranked = (entry.run for entry in ranking.entries if not entry.obstacle)
    earlier = (
        run
        for run in list_runs(store, suite=leader.suite, target=target)
        if run.complete and run.scope.oracle == leader.scope.oracle and not run.scope.filtered
        if (run.pins.cases, run.scope.tier_where) == (leader.pins.cases, leader.scope.tier_where)
        if leader.target != target or run.pins.code == leader.pins.code
    )
    return next(filter(is_present, ranked), None) or next(filter(is_present, earlier), None)
