"""Precision and recall of each class, from the counts of what was expected and what was given."""

from collections import Counter
from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

from evalconf.stats.proportions import Rate


class ClassCounts(NamedTuple):
    right: int
    expected: int
    given: int

    @property
    def recall(self) -> Rate:
        return Rate(self.right, self.expected)

    @property
    def precision(self) -> Rate:
        return Rate(self.right, self.given)

    @property
    def f1(self) -> float:
        return 2 * self.right / (self.expected + self.given)


class ClassTable(NamedTuple):
    cells: dict[str, dict[str, int]]  # by the expected class, then the given one

    @classmethod
    def of(cls, counts: Mapping[str, Mapping[str, int]]) -> "ClassTable":
        """Labels that differ only in letter case are one class, spelt as it was expected."""
        spelt: dict[str, str] = {}
        for name in [*sorted(counts), *sorted(got for row in counts.values() for got in row)]:
            spelt.setdefault(name.casefold(), name)
        cells: dict[str, Counter[str]] = {}
        for expected in sorted(counts, key=str.casefold):
            row = cells.setdefault(spelt[expected.casefold()], Counter())
            for got, count in sorted(counts[expected].items()):
                row[spelt[got.casefold()]] += count
        return cls({name: dict(row) for name, row in cells.items()})

    @property
    def classes(self) -> dict[str, ClassCounts]:
        """Those that some case expects. Any other answer counts against recall."""
        given: Counter[str] = Counter()
        for row in self.cells.values():
            given.update(row)
        return {
            name: ClassCounts(row.get(name, 0), sum(row.values()), given[name])
            for name, row in self.cells.items()
        }

    @property
    def macro_f1(self) -> float:
        return fmean(one.f1 for one in self.classes.values())
