"""Pairing two runs case by case, and telling change from noise."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import quantiles

from evalconf.core.errors import InputError
from evalconf.core.output import add_costs
from evalconf.core.result import Brief, Grades
from evalconf.core.run import Run, Trusted
from evalconf.core.tally import NO_VALUE, SCORED, slices_of, state_of
from evalconf.core.text import plural
from evalconf.project.loading import Project
from evalconf.runs.clusters import find_shared_clusters
from evalconf.runs.compare.findings import (
    LOSSES,
    CauseMoves,
    Comparison,
    OutcomeRow,
    RowKind,
    ScoreRows,
    Shift,
    diff_sources,
    pin_moves,
    unpinned_differences,
)
from evalconf.runs.compare.pairing import (
    not_comparable_error,
    pair_cases,
    regrade,
    shared_repeats,
    sum_up_outcomes,
)
from evalconf.stats.paired import ALPHA, Flips, StoppedPairs, holm, mcnemar
from evalconf.store.database import Store
from evalconf.store.results import Results

TOTAL = "all cases"
_NOTHING_ALIKE = "no code check or trusted judge is the same in both runs"
_OTHER_REPEATS = "the number of repeats differs"


def compare_runs(
    store: Store,
    before: Run,
    after: Run,
    *,
    common: bool = False,
    by: str | None = None,
    project: Project | None = None,
) -> Comparison:
    """Compare two runs case by case.

    Runs of different datasets are refused, unless `common` limits them to identical cases. With a
    `project`, outputs are graded again by its checks where those were redefined.
    """
    if not common and before.pins.cases != after.pins.cases:
        raise not_comparable_error(
            "the runs used different datasets",
            [before, after],
            "pass --common to compare the cases that are identical in both",
        )
    redefined, repeats = after.redefined_since(before), shared_repeats(before, after)
    renewed: list[str] = []
    again: list[dict[str, Grades]] = [{}, {}]
    if project and repeats and after.pins.checks.keys() & redefined:
        renewed, again = regrade(project, (before, after), redefined, repeats)
    path, clusters = find_shared_clusters(store, (before, after), project)
    counts = PairedCases(
        store, before, after, by=by, renewed=renewed, cluster=path, clusters=clusters
    )
    for old, new in pair_cases(store, before, after):
        if not (old and new):
            counts.unpaired["only_before" if old else "only_after"] += 1
        elif old.case_hash != new.case_hash:
            counts.unpaired["edited"] += 1
        else:
            counts.add(_with(old, again[0]), _with(new, again[1]))
    # The gate leaves out the cases that cannot have changed, which may be all.
    if not counts.total.seen and not (before.scope.snapshot and before.batch == after.batch):
        cause = "the runs have no case in common"
        raise not_comparable_error(
            cause, [before, after], "see `evalconf runs list` for other runs"
        )
    found = counts.comparison()
    if before.stopped_early or after.stopped_early:
        for row in (found.total, *found.rows, *found.slices):
            row.table = StoppedPairs.of(row.table)
        for score in found.scores:
            score.shifts.was_stopped = True
    if project:
        found.edits = diff_sources(project.root, store, before, after)
    return found


def _with(brief: Brief, regraded: dict[str, Grades]) -> Brief:
    grades = regraded.get(brief.case_id)
    return brief._replace(grades=brief.grades | grades) if grades else brief


class PairedCases:
    """Counts how each pair of results went, and gives the comparison that they add up to."""

    def __init__(
        self,
        store: Store,
        before: Run,
        after: Run,
        by: str | None,
        renewed: list[str],
        cluster: str | None = None,
        clusters: dict[str, str] | None = None,
    ) -> None:
        self.cluster, self.clusters = cluster, clusters
        self.paired_clusters: set[str] = set()
        self.store, self.before, self.after, self.by = store, before, after, by
        old, new = before.pins.graders, after.pins.graders
        self.by_name = {name: Flips(clusters=clusters) for name in new if name in old}
        self.renewed = renewed
        self.redefined = [name for name in after.redefined_since(before) if name not in renewed]
        judges = (name for name in self.by_name if name in after.trust)
        self.untrusted = [name for name in judges if not isinstance(after.trust[name], Trusted)]
        # The total is of what was measured alike. If nothing was, it is marked not comparable.
        self.alike = self.by_name.keys() - {*self.redefined, *self.untrusted}
        self.in_total = [name for name in self.by_name if name in self.alike or not self.alike]
        self.total = Flips(clusters=clusters)
        self.causes = CauseMoves(self.alike - {*renewed})
        self.scores = ScoreRows(after.tally.scale, clusters)
        # A slice that is one cluster speaks of that cluster alone.
        in_slices = None if by == cluster else clusters
        self.slices: defaultdict[str, Flips] = defaultdict(lambda: Flips(clusters=in_slices))
        self.breaks: dict[str, list[str]] = {}
        self.flaky: list[str] = []
        self.unpaired: Counter[str] = Counter()
        self.efforts = PairedCost(before.scope.repeat), PairedCost(after.scope.repeat)

    def add(self, old: Brief, new: Brief) -> None:
        case_id = new.case_id
        for name, flips in self.by_name.items():
            if name in old.grades and name in new.grades:
                before, after = old.grades[name], new.grades[name]
                flips.add(case_id, state_of(before), state_of(after))
                self.scores.add(name, case_id, before, after)
                if before.outcome == "pass" and after.outcome == "fail" and name in self.in_total:
                    self.breaks.setdefault(case_id, []).append(name)
        was, now = sum_up_outcomes((old, new), self.in_total, self.after.trust)
        self.total.add(case_id, was, now)
        if self.clusters:
            self.paired_clusters.add(self.clusters.get(case_id, case_id))
        self.causes.add(old, new, was, now)
        if self.by:
            for value in self._values(case_id, self.by):
                self.slices[value].add(case_id, was, now)
        if old.flaky or new.flaky:
            self.flaky.append(case_id)
        # A call that failed has no cost or latency to set against the other's.
        if "error" not in (was, now):
            self.efforts[0].add(old)
            self.efforts[1].add(new)

    def _values(self, case_id: str, field: str) -> list[str]:
        with_inputs = self.before if self.after.status == "baseline" else self.after
        result = Results(self.store, with_inputs).get(case_id)
        return slices_of(result.case.fields if result else {}, field)

    def comparison(self) -> Comparison:
        before, after = self.before, self.after
        for_all = "" if shared_repeats(before, after) else _OTHER_REPEATS
        of_total = for_all or ("" if self.alike else _NOTHING_ALIKE)
        old, new = self.efforts
        rows = _correct_for_number(self._rows(for_all))
        for row in rows:
            if score := self.scores.get(row.name):
                score.obstacle, score.incomplete = row.obstacle, row.incomplete
        return Comparison(
            before=before,
            after=after,
            total=_correct_for_number([_make_row(self.total, TOTAL, "total", of_total)])[0],
            rows=rows,
            scores=self.scores.as_family(),
            causes=self.causes,
            by=self.by,
            slices=self._slices(of_total),
            moves=pin_moves(before, after),
            circumstances=unpinned_differences(before, after),
            breaks=self.breaks,
            flaky=self.flaky,
            cost=Shift(old.cost, new.cost),
            latency=Shift(old.latency(50), new.latency(50)),
            latency_p95=Shift(old.latency(95), new.latency(95)),
            only_before=self.unpaired["only_before"],
            only_after=self.unpaired["only_after"],
            edited=self.unpaired["edited"],
            notes=list(self._list_notes()),
            cluster=self.cluster,
            clusters=self.clusters,
            cluster_count=len(self.paired_clusters) if self.cluster else None,
        )

    def _rows(self, for_all: str) -> Iterator[OutcomeRow]:
        for name, flips in self.by_name.items():
            obstacle = "its definition differs" if name in self.redefined else for_all
            yield _make_row(
                flips, name, "judge" if name in self.after.tally.judges else "check", obstacle
            )

    def _slices(self, obstacle: str) -> list[OutcomeRow]:
        if self.slices.keys() == {NO_VALUE}:
            raise InputError(
                f"no case of these runs has the field '{self.by}'",
                hint=f"`evalconf show {self.after.id} --case ID` shows a case's fields; "
                "write a nested one as customer.plan",
            )
        values = sorted(self.slices)
        return _correct_for_number(
            _make_row(self.slices[value], value, "slice", obstacle) for value in values
        )

    def _list_notes(self) -> Iterator[str]:
        before, after = self.before, self.after
        if before.id == after.id:
            yield "Both names mean the same run."
        for side, run in {"before": before, "after": after}.items():
            if run.cut_short:
                done = f"{run.tally.done:,} of {plural(run.total, 'case')}"
                if run.stopped_early:
                    yield f"The run {side} stopped early: {done} ran. Its intervals are wider."
                else:
                    yield f"The run {side} did not finish: {done} ran."
            if run.scope.oracle:
                yield f"The run {side} used --oracle: it shows the most that a search could give."
            if run.scope.unlocked:
                yield f"The run {side} was made with --unlocked."
            if own := [name for name in run.pins.graders if name not in self.by_name]:
                yield f"Left out, as only the run {side} has it: {', '.join(own)}."
        if left_out := [name for name in self.redefined if name not in self.in_total]:
            yield f"Left out of the total, as its definition differs: {', '.join(left_out)}."
        if self.alike and self.untrusted:
            yield f"Left out of the total, as a judge without trust: {', '.join(self.untrusted)}."
        if self.renewed:
            names = ", ".join(self.renewed)
            yield f"Graded again as it is today, since its definition differs: {names}."
        if self.unpaired:
            kinds = {"only_before": "only before", "only_after": "only after", "edited": "edited"}
            parts = [
                f"{self.unpaired[k]:,} {words}" for k, words in kinds.items() if self.unpaired[k]
            ]
            shared = plural(self.total.seen.total(), "case")
            yield f"Compared on the {shared} that both ran. Left out: {', '.join(parts)}."
        if before.scope.repeat != after.scope.repeat:
            yield self._repeats_note()

    def _repeats_note(self) -> str:
        counts = self.before.scope.repeat, self.after.scope.repeat
        had = f"The runs had {counts[0]} and {counts[1]} repeats"
        if shared := shared_repeats(self.before, self.after):
            first = "the first" if shared == 1 else f"the first {shared}"
            return f"{had}, so {first} of each case is compared."
        return f"{had}, and this baseline keeps only the worst. Run with --repeat {max(counts)}."


def _make_row(flips: Flips, name: str, kind: RowKind, obstacle: str = "") -> OutcomeRow:
    """Make a row of a comparison from the outcomes that its cases had in both runs."""
    seen, table = flips.seen, flips.table
    errors = sum(count for outcomes, count in seen.items() if "error" in outcomes)
    errors_after = sum(count for (_, new), count in seen.items() if new == "error")
    drifts = {outcome: flips.against(outcome) for outcome in LOSSES}
    row = OutcomeRow(
        name=name,
        kind=kind,
        table=table,
        errors=errors,
        errors_after=errors_after,
        na=seen.total() - table.n - errors,
        fixed=flips.fixed,
        broken=flips.broken,
        p_adjusted=table.p,
        obstacle=obstacle,
        drifts=drifts,
        scored=seen[SCORED, SCORED],
        passes_lost=seen["pass", "error"],
    )
    may_have_broken = seen["pass", "error"] + seen["error", "fail"] + seen["error", "error"]
    may_be_worse = _is_worse(table.fixed, table.broke + may_have_broken)
    row.hidden = drifts["error"].verdict() == "better" or (
        may_be_worse and not _is_worse(table.fixed, table.broke)
    )
    return row


def _is_worse(fixed: int, broke: int) -> bool:
    return broke > fixed and mcnemar(fixed, broke) < ALPHA


def _correct_for_number(rows: Iterable[OutcomeRow]) -> list[OutcomeRow]:
    """The rows, corrected for their number, with the surest changes first."""
    rows = list(rows)
    tested = [row for row in rows if row.comparable and row.table.n]
    for row, p in zip(tested, holm([row.table.p for row in tested]), strict=True):
        row.p_adjusted = p
    comparable = [row for row in rows if row.comparable]
    for outcome in LOSSES:
        for row, p in zip(comparable, holm([r.drifts[outcome].p for r in comparable]), strict=True):
            # Where no failure came from `na` or went there, the row's own test has said it all.
            drift, table = row.drifts[outcome], row.table
            is_news = outcome != "fail" or (drift.fixed, drift.broke) != (table.fixed, table.broke)
            if is_news and drift.verdict(p) == "worse":
                row.losses.append(outcome)

    def urgency(row: OutcomeRow) -> tuple[bool, bool, float]:
        unsure = row.verdict == "inconclusive"
        return unsure, row.kind == "judge", 0 if unsure else row.table.p

    return sorted(rows, key=urgency)


class PairedCost:
    """The cost and latency of one run's side of the pairs."""

    def __init__(self, repeat: int) -> None:
        self._repeat = repeat
        self._cost: float | None = 0.0
        self._is_empty = True
        self._latencies = array("d")

    def add(self, brief: Brief) -> None:
        self._is_empty = False
        self._cost = add_costs(self._cost, brief.cost)
        if brief.latency is not None:
            self._latencies.append(brief.latency)

    @property
    def cost(self) -> float | None:
        return None if self._cost is None or self._is_empty else self._cost / self._repeat

    def latency(self, percentile: int) -> float | None:
        if len(self._latencies) < 2:
            return next(iter(self._latencies), None)
        return quantiles(self._latencies, n=100, method="inclusive")[percentile - 1]
