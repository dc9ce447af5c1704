"""What a measurement says about a judge."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import to_builtins

from evalconf.config.judges import TrustPolicy
from evalconf.core.grade import Grade
from evalconf.core.spending import Spending
from evalconf.core.tally import NO_VALUE
from evalconf.core.text import plural
from evalconf.core.trust import Measured, Trusted
from evalconf.judges.calibration import Measurement
from evalconf.judges.confusion import RATES, Confusion
from evalconf.judges.labels import Draft
from evalconf.judges.team import Accord
from evalconf.judges.trust import measured_trust, obstacles
from evalconf.stats.power import more_observations_needed
from evalconf.stats.proportions import Rate, differ, difference_interval

_MANY_LOOKS = 3


class SliceGap(NamedTuple):
    """One rate, in a slice and in the other or, where there are several, in all others."""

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


@dataclass
class Findings:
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
    labellers: Accord  # on all piles

    @cached_property
    def earned(self) -> Measured:
        return measured_trust(self.measurement, self.drafts, self.trust)

    @property
    def trusted(self) -> bool:
        return isinstance(self.earned, Trusted)

    @cached_property
    def slices(self) -> dict[str, Confusion]:
        return self.measurement.sliced(self.drafts, self.by)

    def is_trusted(self, part: Confusion) -> bool:
        return not obstacles(self.measurement, self.drafts, part, self.trust)

    @property
    def differences(self) -> Iterator[SliceGap]:
        values, whole = list(self.slices), self.measurement.confusion
        for value in values[:1] if len(values) == 2 else values:
            for name in RATES:
                own, every = getattr(self.slices[value], name), getattr(whole, name)
                if own.n and (rest := Rate(every.k - own.k, every.n - own.n)).n:
                    other = values[1] if len(values) == 2 else "the rest"
                    yield SliceGap(name, value, other, own, rest)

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
