"""Counting the paired cases of two runs, and making a comparison of the counts."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from evalconf.comparison.cause_moves import CauseMoves
from evalconf.comparison.counting import Effort, as_family, row_of
from evalconf.comparison.differences import circumstances, pin_moves
from evalconf.comparison.pairing import shared_repeats, totals
from evalconf.comparison.values import Comparison, Row, Shift
from evalconf.core.errors import InputError
from evalconf.core.result import Brief
from evalconf.core.run import Run
from evalconf.core.scores import state_of
from evalconf.core.tally import NO_VALUE, slices_of
from evalconf.core.text import plural
from evalconf.core.trust import Trusted
from evalconf.stats.paired import Flips
from evalconf.stats.scores import ScoreRows
from evalconf.store.database import Store
from evalconf.store.results import Results

TOTAL = "all cases"
_NOTHING_ALIKE = "no code check or trusted judge is the same in both runs"
_OTHER_REPEATS = "the number of repeats differs"


class PairedCases:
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
        self.efforts = Effort(before.scope.repeat), Effort(after.scope.repeat)

    def add(self, old: Brief, new: Brief) -> None:
        case_id = new.case_id
        for name, flips in self.by_name.items():
            if name in old.grades and name in new.grades:
                before, after = old.grades[name], new.grades[name]
                flips.add(case_id, state_of(before), state_of(after))
                self.scores.add(name, case_id, before, after)
                if before.outcome == "pass" and after.outcome == "fail" and name in self.in_total:
                    self.breaks.setdefault(case_id, []).append(name)
        was, now = totals((old, new), self.in_total, self.after.trust)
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
        rows = as_family(self._rows(for_all))
        for row in rows:
            if score := self.scores.get(row.name):
                score.obstacle, score.incomplete = row.obstacle, row.incomplete
        return Comparison(
            before=before,
            after=after,
            total=as_family([row_of(self.total, TOTAL, "total", of_total)])[0],
            rows=rows,
            scores=self.scores.as_family(),
            causes=self.causes,
            by=self.by,
            slices=self._slices(of_total),
            moves=pin_moves(before, after),
            circumstances=circumstances(before, after),
            breaks=self.breaks,
            flaky=self.flaky,
            cost=Shift(old.cost, new.cost),
            latency=Shift(old.latency(50), new.latency(50)),
            latency_p95=Shift(old.latency(95), new.latency(95)),
            only_before=self.unpaired["only_before"],
            only_after=self.unpaired["only_after"],
            edited=self.unpaired["edited"],
            notes=list(self._notes()),
            cluster=self.cluster,
            clusters=self.clusters,
            cluster_count=len(self.paired_clusters) if self.cluster else None,
        )

    def _rows(self, for_all: str) -> Iterator[Row]:
        for name, flips in self.by_name.items():
            obstacle = "its definition differs" if name in self.redefined else for_all
            yield row_of(
                flips, name, "judge" if name in self.after.tally.judges else "check", obstacle
            )

    def _slices(self, obstacle: str) -> list[Row]:
        if self.slices.keys() == {NO_VALUE}:
            raise InputError(
                f"no case of these runs has the field '{self.by}'",
                hint=f"`evalconf show {self.after.id} --case ID` shows a case's fields; "
                "write a nested one as customer.plan",
            )
        values = sorted(self.slices)
        return as_family(row_of(self.slices[value], value, "slice", obstacle) for value in values)

    def _notes(self) -> Iterator[str]:
        before, after = self.before, self.after
        if before.id == after.id:
            yield "Both names mean the same run."
        for side, run in {"before": before, "after": after}.items():
            if run.cut_short:
                done = f"{run.tally.done:,} of {plural(run.total, 'case')}"
                if run.scope.stopped_early:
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
