"""Comparing a run with an earlier one as it goes, to stop it once the verdict is clear."""

from hashlib import sha256

from evalconf.comparison.paired_cases import PairedCases
from evalconf.comparison.pairing import brief_of, by_case, shared_repeats
from evalconf.comparison.values import LOSSES
from evalconf.core.errors import InputError, StateError
from evalconf.core.result import Result
from evalconf.core.run import EarlyStop, Run
from evalconf.running.plan import Plan
from evalconf.stats.paired import Paired, Verdict
from evalconf.stats.stopping import LEAST_PAIRS, heads_for_a_verdict, settled
from evalconf.store.database import Store
from evalconf.store.results import Results


class Follower:
    """The verdict that it foresees is `compare`'s, on all cases."""

    def __init__(self, store: Store, before: Run, plan: Plan) -> None:
        if clusters := plan.run.tally.clusters or before.tally.clusters:
            raise InputError(
                f"--early-stop takes cases to be independent, but those of {plan.run.suite} "
                f"come in clusters, by {clusters.path}",
                hint="leave out --early-stop; --against still compares the whole run",
            )
        self._before, self._after = before, plan.run
        self._repeats = shared_repeats(before, plan.run)
        olds = by_case(Results(store, before), self._repeats)
        cases = list(plan.cases())
        self._olds = {c.id: old for c in cases if (old := olds.get((c.id, c.hash)))}
        # Seeded by the dataset, so that the same experiment stops at the same case.
        seed = plan.run.pins.cases
        self.cases = sorted(
            cases, key=lambda c: (c.id not in self._olds, sha256(f"{seed}{c.id}".encode()).digest())
        )
        self._counts = PairedCases(store, before, plan.run, None, [])
        self._a_score_moved = False
        if obstacle := self._obstacle():
            raise StateError(
                f"--early-stop cannot compare with run {before.id}: {obstacle}",
                hint="name another run with --against, or leave out --early-stop",
                code="NOT_COMPARABLE",
            )

    @property
    def pairs(self) -> int:
        return len(self._olds)

    def _obstacle(self) -> str:
        if self._before.cut_short:
            return "it did not finish"
        if not self._olds:
            return "it has none of these cases"
        if self._repeats is None:
            return "the number of repeats differs"
        if self._counts.redefined:
            return f"{', '.join(self._counts.redefined)} had another definition then"
        alike = self._counts.alike
        grades = (g for old in self._olds.values() for n, g in old.grades.items() if n in alike)
        if not any(grade.outcome in ("pass", "fail") for grade in grades):
            return "no code check or trusted judge of this run passed or failed a case there"
        return ""

    def see(self, result: Result) -> EarlyStop | None:
        if not (old := self._olds.get(result.case.id)):
            return None
        self._counts.add(old, brief_of(result, self._repeats))
        seen = self._counts.total.seen.total()
        verdict = self._verdict(seen) if seen >= LEAST_PAIRS else None
        return EarlyStop(seen, self._after.total, verdict, self._before.id) if verdict else None

    def _verdict(self, seen: int) -> Verdict | None:
        counts, table = self._counts, self._counts.total.table
        verdict = settled(table.fixed, table.broke, seen, self.pairs)
        if verdict in (None, "worse"):
            return verdict

        def is_in_sight(one: Paired) -> bool:
            return heads_for_a_verdict(one.fixed, one.broke, seen, self.pairs)

        # Cases that are lost to errors or to `na` could still overturn it.
        losses = map(counts.total.against, LOSSES)
        if any(is_in_sight(lost) for lost in losses if lost.broke > lost.fixed):
            return None
        if verdict == "better":
            return verdict
        # "No change" would mislead while one check or score is on its way to a verdict.
        if self._a_score_moved or any(is_in_sight(one.table) for one in counts.by_name.values()):
            return None
        scores = (row for row in counts.scores.as_family() if not row.only_outcomes)
        self._a_score_moved = any(row.verdict != "inconclusive" for row in scores)
        return None if self._a_score_moved else verdict
