"""Which of several systems on the same cases are shown to be worse than another."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import combinations
from typing import Any, TypeVar

from evalconf.stats.clusters import clustered_p
from evalconf.stats.means import sign_flip_p
from evalconf.stats.paired import ALPHA, holm, mcnemar

Value = TypeVar("Value")
# Of two systems' values, case by case: how far the first is ahead, and the two-sided p of that.
PairTest = Callable[[Sequence[Value], Sequence[Value]], tuple[float, float]]


def beaten(
    systems: Sequence[Sequence[Value]], test: PairTest[Value], alpha: float = ALPHA
) -> set[int]:
    """Corrected over all pairs, so any system at all is wrongly among them at most `alpha` of
    the time. Correcting only for the comparisons with one system would not give that."""
    pairs = list(combinations(range(len(systems)), 2))
    tests = [test(systems[first], systems[second]) for first, second in pairs]
    adjusted = holm([p for _, p in tests])
    return {
        second if lead > 0 else first
        for (first, second), (lead, _), p in zip(pairs, tests, adjusted, strict=True)
        if p < alpha
    }


def by_passes(first: Sequence[bool | None], second: Sequence[bool | None]) -> tuple[float, float]:
    """None is a case that was not decided."""
    seen = Counter(zip(first, second, strict=True))
    return seen[True, False] - seen[False, True], mcnemar(seen[True, False], seen[False, True])


def in_clusters(test: PairTest[Any], clusters: Sequence[Hashable] | None) -> PairTest[Any]:
    """`clusters` has each case's, in the order of the values."""

    def clustered(first: Sequence[Any], second: Sequence[Any]) -> tuple[float, float]:
        lead, p = test(first, second)
        cases = zip(clusters or (), first, second, strict=True)
        return lead, clustered_p(p, ((key, a - b) for key, a, b in cases if None not in (a, b)))

    return clustered if clusters else test


def by_scores(first: Sequence[float | None], second: Sequence[float | None]) -> tuple[float, float]:
    """High is better."""
    pairs = zip(first, second, strict=True)
    gaps = [one - other for one, other in pairs if one is not None and other is not None]
    return sum(gaps), sign_flip_p(gaps)
