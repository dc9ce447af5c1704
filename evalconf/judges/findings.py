"""What measurements say about a judge: its trust, the labels it lacks, and two versions paired."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import ceil
from typing import Any

from msgspec import Struct, to_builtins

from evalconf.core.errors import InputError, StateError
from evalconf.core.output import Spending
from evalconf.core.result import Grade
from evalconf.core.run import Measured, Trusted
from evalconf.core.tally import NO_VALUE, slice_of
from evalconf.core.text import plural
from evalconf.project.calibration import (
    RATES,
    Confusion,
    Measurement,
    decide_trust,
    list_trust_obstacles,
    read_calibration,
)
from evalconf.project.labels import VERDICTS, Draft, PileShares, disputed_drafts, read_drafts
from evalconf.project.loading import Project
from evalconf.project.pins import Move, find_moves, pin_judge
from evalconf.project.settings import TrustPolicy
from evalconf.stats.agreement import Agreement, cohen_kappa
from evalconf.stats.paired import Flips, Paired, Verdict, holm, more_observations_needed
from evalconf.stats.rates import Rate, differ, difference_interval, wilson
from evalconf.store.database import Store, open_store
from evalconf.store.runs import list_measurements

_MANY_LOOKS = 3

_SEALED_SHARE = 1 - PileShares().build - PileShares().dev
_MOST = 2000  # sealed drafts of one kind; a judge that needs more is as good as at its limit
_CELLS = {"fail": ("tp", "fn"), "pass": ("tn", "fp")}

_OUTCOMES = {"tpr": {"tp": "pass", "fn": "fail"}, "tnr": {"tn": "pass", "fp": "fail"}}


class LabellerAgreement(Struct, frozen=True):
    """How far a judge's labellers agreed, each on their own, and what is still to be settled."""

    agreement: Agreement
    disputed: list[Draft]

    def to_json(self) -> dict[str, Any]:
        return {**self.agreement.to_json(), "disputed": [draft.id for draft in self.disputed]}


def labeller_agreement(drafts: Sequence[Draft]) -> LabellerAgreement:
    """Work out how far people agree on the drafts that several of them labelled."""
    said = ({name: one.verdict for name, one in d.verdicts.by_person.items()} for d in drafts)
    return LabellerAgreement(cohen_kappa(said, VERDICTS), disputed_drafts(drafts))


def measure_agreement(project: Project, judge: str) -> LabellerAgreement:
    """Read a judge's labels, and work out how far their givers agree."""
    return labeller_agreement(read_drafts(project, judge))


class SliceGap(Struct, frozen=True):
    """One of a judge's rates in a slice, set against that in all other slices."""

    rate: str
    first: str
    second: str
    first_rate: Rate
    second_rate: Rate

    @property
    def is_shown(self) -> bool:
        return differ(self.first_rate, self.second_rate)

    @property
    def verdict(self) -> str:
        return "differ" if self.is_shown else "not shown to differ"

    @property
    def labels_needed(self) -> int | None:
        rates = self.first_rate, self.second_rate
        return None if self.is_shown else more_observations_needed(*rates)

    def to_json(self) -> dict[str, Any]:
        return {
            "rate": self.rate,
            "slices": [self.first, self.second],
            "interval": list(difference_interval(self.first_rate, self.second_rate)),
            "differ": self.is_shown,
            "verdict": self.verdict,
            "labels_needed": self.labels_needed,
        }


class Findings(Struct, dict=True):
    """All that one measurement of a judge found."""

    judge: str
    trust: TrustPolicy
    measurement: Measurement
    drafts: list[Draft]
    by: str | None
    grades: dict[str, Grade]  # by draft id
    shows_disagreements: bool
    looks: int
    spent: bool
    outdated: list[str]
    usage: Spending
    leaks: list[str]
    labellers: LabellerAgreement  # on all piles

    @cached_property
    def earned(self) -> Measured:
        return decide_trust(self.measurement, self.drafts, self.trust)

    @property
    def trusted(self) -> bool:
        return isinstance(self.earned, Trusted)

    @cached_property
    def slices(self) -> dict[str, Confusion]:
        return self.measurement.slice_pile(self.drafts, self.by)

    def is_trusted(self, part: Confusion) -> bool:
        return not list_trust_obstacles(self.measurement, self.drafts, part, self.trust)

    @property
    def differences(self) -> Iterator[SliceGap]:
        values, whole = list(self.slices), self.measurement.confusion
        for value in values[:1] if len(values) == 2 else values:
            for name in RATES:
                own, every = getattr(self.slices[value], name), getattr(whole, name)
                if own.n and (rest := Rate(every.k - own.k, every.n - own.n)).n:
                    other = values[1] if len(values) == 2 else "the rest"
                    yield SliceGap(
                        rate=name, first=value, second=other, first_rate=own, second_rate=rest
                    )

    def drafts_in(self, *cells: str) -> list[Draft]:
        return [draft for draft in self.drafts if self.measurement.cells[draft.key] in cells]

    @property
    def warnings(self) -> list[str]:
        warnings = list(self.leaks)
        if unasked := [draft for draft in self.drafts_in("na") if draft.fails]:
            warnings.append(
                f"the judge did not apply to {plural(len(unasked), 'failing draft')}, "
                "so a run would not catch such failures; they are left out of the rates"
            )
        if NO_VALUE in self.slices:
            warnings.append(f"some drafts have no '{self.by}', and make the slice {NO_VALUE}")
        if self.measurement.pile == "sealed" and self.spent:
            warnings.append(
                "the sealed pile is spent: its disagreements were revealed, so no later version "
                f"can earn trust on it; `judge split {self.judge} --retire` moves it to dev"
            )
        elif self.measurement.pile == "sealed" and self.looks > _MANY_LOOKS:
            warnings.append(
                f"{self.looks} versions have been measured on this sealed pile, and the best of "
                "many looks better than it is; iterate with --pile dev"
            )
        return warnings

    def to_json(self) -> dict[str, Any]:
        def figures(part: Confusion, trusted: bool) -> dict[str, Any]:
            return {**part.to_json(), "trusted": trusted, "looks": self.looks}

        usage, shown = self.usage, self.shows_disagreements
        return {
            "judge": self.judge,
            "version": self.measurement.version,
            "pile": self.measurement.pile,
            **figures(self.measurement.confusion, self.trusted),
            "why_untrusted": self.earned.reason,
            "spent": self.spent,
            "by": self.by,
            "slices": {v: figures(part, self.is_trusted(part)) for v, part in self.slices.items()},
            "differences": [difference.to_json() for difference in self.differences],
            "disagreements": list(map(self._row, self.drafts_in("fn", "fp"))) if shown else None,
            "agreement": self.labellers.to_json(),
            "outdated_labels": self.outdated,
            "calls": usage.calls,
            "cost": usage.cost,
            "warnings": self.warnings,
        }

    def _row(self, draft: Draft) -> dict[str, Any]:
        assert draft.label
        return {
            "draft_id": draft.id,
            "draft": draft.text,
            "label": {"verdict": draft.label.verdict, "reason": draft.label.reason},
            "judge": to_builtins(self.grades[draft.id]),
        }


class LabelsNeeded(Struct, frozen=True):
    """How many more labels a judge needs to earn trust.

    A count is None where no number of labels would do, because the judge errs too often.
    """

    failing: int | None
    passing: int | None
    is_measured: bool  # by the rates that it showed, rather than those of a flawless judge

    def __str__(self) -> str:
        if self.failing is None or self.passing is None:
            return "More labels will not earn trust: the judge errs too often."
        if not (self.failing or self.passing):
            if self.is_measured:
                return "There are enough labels for this judge."
            return "Enough labels for a judge that never errs. One that does will need more."
        counts = {"failing": self.failing, "passing": self.passing}
        kinds = {f"{count:,} more {kind}": count for kind, count in counts.items() if count}
        noun = "label" if list(kinds.values())[-1] == 1 else "labels"
        labels = f"{' and '.join(kinds)} {noun}"
        if not self.is_measured:
            return f"Trust needs at least {labels}."
        return f"Trust needs about {labels}, or a better judge."


def count_labels_needed(project: Project, judge: str, drafts: Sequence[Draft]) -> LabelsNeeded:
    """Work out how many more failing and passing labels would earn the judge trust.

    Only part of the new labels will be sealed, and with `trust.by` every slice needs its own.
    """
    trust, measurements = (
        project.config.judges[judge].trust,
        read_calibration(project, judge).measurements,
    )
    pins = pin_judge(project, judge) if measurements else None
    cells = next((one.cells for one in reversed(measurements) if one.pins == pins), {})
    slices: dict[str, list[Draft]] = {}
    for draft in drafts:
        slices.setdefault(slice_of(draft.fields, trust.by) if trust.by else "", []).append(draft)

    def more(verdict: str, least: float) -> int | None:
        total = 0
        for own in slices.values():
            kind = [d for d in own if d.label and d.label.verdict == verdict]
            found = Counter(cells.get(draft.key) for draft in kind)
            right, wrong = (found[cell] for cell in _CELLS[verdict])
            rate = right / (right + wrong) if wrong else 1.0
            enough = next((n for n in range(1, _MOST) if wilson(rate * n, n)[0] >= least), None)
            if enough is None:
                return None
            piles = Counter(draft.pile for draft in kind if cells.get(draft.key) != "na")
            total += max(0, ceil((enough - piles["sealed"]) / _SEALED_SHARE - 1e-9) - piles[""])
        return total

    return LabelsNeeded(more("fail", trust.min_tpr), more("pass", trust.min_tnr), bool(cells))


class VersionComparison(Struct, frozen=True):
    """Two measured versions of a judge, paired on the drafts that both decided."""

    before: Measurement
    after: Measurement
    tables: dict[str, Paired]  # tpr and tnr. A pass is agreement with the label.

    @property
    def moves(self) -> list[Move]:
        return list(find_moves(self.before.pins, self.after.pins))

    @property
    def verdicts(self) -> dict[str, Verdict]:
        ps = zip(self.tables, holm([table.p for table in self.tables.values()]), strict=True)
        return {name: self.tables[name].verdict(p) for name, p in ps}

    def to_json(self) -> dict[str, Any]:
        sides = {"before": self.before, "after": self.after}
        return {
            "pile": self.after.pile,
            **{
                side: {"version": m.version, "measured": m.measured, **m.confusion.to_json()}
                for side, m in sides.items()
            },
            **{n: t.to_json() | {"verdict": self.verdicts[n]} for n, t in self.tables.items()},
            "pins": [move.to_json() for move in self.moves],
        }


def compare_judge_versions(
    project: Project, judge: str, pile: str | None, wanted: tuple[str, ...]
) -> VersionComparison:
    """Pair two measured versions of a judge.

    By default they are the last two, on the sealed pile if two were measured there.
    """
    with open_store(project.home) as store:
        tried = [pile] if pile else ["sealed", "dev"]
        piles = {one: _find_latest(project, store, judge, one) for one in tried}
    for versions in piles.values():
        names = [_named(versions, prefix) for prefix in wanted]
        names += [name for name in versions if name not in names][::-1][: 2 - len(names)][::-1]
        if len(names) == 2 and all(names):
            return _pair_versions(versions[names[0]], versions[names[1]])
    raise InputError(
        f"'{judge}' does not have two measured versions to compare",
        details=[
            f"{name}  {measurement.pile}  {measurement.measured}"
            for versions in piles.values()
            for name, measurement in versions.items()
        ],
        hint=f"run `evalconf judge measure {judge} --pile dev` before and after a change",
    )


def _find_latest(project: Project, store: Store, judge: str, pile: str) -> dict[str, Measurement]:
    """Each version's last measurement, the oldest first."""
    measurements = read_calibration(project, judge).measurements
    if pile != "sealed":
        measurements = list(map(Measurement.from_record, list_measurements(store, judge, pile)))
    latest: dict[str, Measurement] = {}
    for measurement in measurements:
        latest.pop(measurement.version, None)
        latest[measurement.version] = measurement
    return latest


def _named(versions: dict[str, Measurement], prefix: str) -> str:
    found = [version for version in versions if version.startswith(prefix.lower())]
    return found[0] if len(found) == 1 else ""


def _pair_versions(before: Measurement, after: Measurement) -> VersionComparison:
    both = [
        (key, cell, after.cells[key]) for key, cell in before.cells.items() if key in after.cells
    ]
    tables = {
        name: Flips((key, of.get(old, "na"), of.get(new, "na")) for key, old, new in both).table
        for name, of in _OUTCOMES.items()
    }
    if not any(table.n for table in tables.values()):
        raise StateError(
            "the two versions decided no draft in common",
            hint="measure both versions on the same drafts",
            code="NOT_COMPARABLE",
        )
    return VersionComparison(before, after, tables)
