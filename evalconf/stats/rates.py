"""Rates and means with their 95% intervals, also where cases come in clusters or repeats."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from math import cbrt, ceil, comb, copysign, erfc, exp, floor, fsum, hypot, lgamma, sqrt
from statistics import fmean, median
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

Z95 = 1.959963984540054

Interval = tuple[float, float]

Bounds = tuple[float, float] | None

_T95 = (12.7062, 4.3027, 3.1824, 2.7764, 2.5706)
_COUNTED_UP_TO = 60  # changes, whose sign flips are counted rather than approximated
_LEVELS = 240

Clusters = Mapping[str, Hashable]  # by case id. A case that is not there is a cluster of its own.


def wilson(count: float, total: float) -> Interval:
    """Wilson's score interval. With nothing observed, anything is possible."""
    if not total:
        return (0.0, 1.0)
    centre = (count + Z95**2 / 2) / (total + Z95**2)
    half = Z95 * sqrt(count * (total - count) / total + Z95**2 / 4) / (total + Z95**2)
    return (0.0 if count == 0 else centre - half, 1.0 if count == total else centre + half)


class Rate(Struct, frozen=True, array_like=True):
    """A count `k` out of `n`, with its 95% interval. It is stored as `[k, n]`."""

    k: int
    n: int

    @property
    def value(self) -> float | None:
        return self.k / self.n if self.n else None

    @property
    def interval(self) -> Interval:
        return wilson(*self.worth)

    @property
    def design(self) -> float:
        """How many of its cases tell as much as one independent case."""
        return 1.0

    @property
    def worth(self) -> tuple[float, float]:
        """The count and the denominator, in independent cases."""
        return self.k / self.design, self.n / self.design

    def clustered(self, design: float) -> "Rate":
        """The same rate, with the wider interval of cases that come in clusters."""
        return self if design == 1 else _ClusteredRate(self.k, self.n, design)

    def to_json(self) -> dict[str, Any]:
        return {"k": self.k, "n": self.n, "value": self.value, "interval": list(self.interval)}

    def __str__(self) -> str:
        return rate_text(self.k, self.n, self.interval)


def rate_text(k: int, n: int, interval: Interval) -> str:
    """As in `9/10 90.0% [59.6%, 98.2%]`."""
    return f"{k}/{n} {k / n:.1%} [{interval[0]:.1%}, {interval[1]:.1%}]" if n else "0/0"


class _ClusteredRate(Rate, frozen=True):
    given_design: float

    @property
    def design(self) -> float:
        return self.given_design


class ClusteredCounts(dict[str, int]):
    """Outcomes of cases in clusters. The rates that are made of them allow for that."""

    def __init__(self, counts: Mapping[str, int], design: float) -> None:
        super().__init__(counts)
        self.design = design


def pass_rate(counts: Mapping[str, int]) -> Rate:
    """The share of decided cases that pass. Errors and `na` are left out."""
    return _rate(counts, "pass")


def fail_rate(counts: Mapping[str, int]) -> Rate:
    return _rate(counts, "fail")


def _rate(counts: Mapping[str, int], outcome: str) -> Rate:
    rate = Rate(counts[outcome], counts["pass"] + counts["fail"])
    return rate.clustered(counts.design) if isinstance(counts, ClusteredCounts) else rate


def difference_interval(first: Rate, second: Rate) -> Interval:
    """Newcombe's interval for `first - second`, from independent samples."""
    if first.value is None or second.value is None:
        return (-1.0, 1.0)
    (low1, high1), (low2, high2) = first.interval, second.interval
    difference = first.value - second.value
    return (
        difference - hypot(first.value - low1, high2 - second.value),
        difference + hypot(high1 - first.value, second.value - low2),
    )


def higher_p(first: Rate, second: Rate) -> float:
    """Fisher's exact test: how often chance alone puts the first rate this far above the second."""
    # In whole independent cases, each rounded towards the other rate.
    (k1, n1), (k2, n2) = first.worth, second.worth
    first, second = Rate(floor(k1), ceil(n1)), Rate(ceil(k2), ceil(k2) + floor(n2 - k2))

    def log_choose(n: int, k: int) -> float:
        return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)

    events, whole = first.k + second.k, log_choose(first.n + second.n, first.k + second.k)
    tail = range(first.k, min(first.n, events) + 1)
    return min(
        1.0,
        sum(exp(log_choose(first.n, k) + log_choose(second.n, events - k) - whole) for k in tail),
    )


def differ(first: Rate, second: Rate) -> bool:
    """Whether two independent rates demonstrably differ."""
    low, high = difference_interval(first, second)
    return low > 0 or high < 0


def t95(degrees: int) -> float:
    """Student's 97.5% point: tabled, then by Fisher's expansion."""
    if degrees <= len(_T95):
        return _T95[degrees - 1]
    z = Z95
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + fsum(term / degrees**power for power, term in enumerate(terms, 1))


class Mean(Struct, frozen=True):
    """The mean of `n` scores, with what its 95% interval needs."""

    n: int
    value: float
    deviation: float
    skew: float
    bounds: Bounds = None
    # With clusters: how many cases tell as much as one, and what an unbounded interval must span.
    design: float = 1.0
    spans: tuple[float, ...] | None = ()

    @classmethod
    def of(cls, values: Sequence[float], bounds: Bounds = None) -> "Mean":
        n = len(values)
        mean = fsum(value / n for value in values)
        spread = hypot(*(value - mean for value in values))
        skew = sqrt(n) * fsum(((v - mean) / spread) ** 3 for v in values) if spread else 0.0
        return cls(
            n=n, value=mean, deviation=spread / sqrt(max(n - 1, 1)), skew=skew, bounds=bounds
        )

    @property
    def interval(self) -> Interval | None:
        """The 95% interval, or None for a single score without bounds.

        Within bounds it is Wilson's, as no spread can be greater than a rate's. Otherwise it is the
        union of Student's and Hall's, which allows for skew.
        """
        if self.bounds:
            low, high = self.bounds
            share = min(1.0, max(0.0, (self.value - low) / (high - low)))
            worth = self.n / self.design
            least, most = wilson(share * worth, worth)
            return low + least * (high - low), low + most * (high - low)
        if self.n < 2 or self.spans is None:
            return None
        t, error = t95(self.n - 1), self.deviation / sqrt(self.n)
        ends = [self.value - error * end for end in (t, -t, self._hall(t), self._hall(-t))]
        return min(*ends, *self.spans), max(*ends, *self.spans)

    def _hall(self, t: float) -> float:
        a = self.skew / (3 * sqrt(self.n))
        return (cbrt(1 + 3 * a * (t - a / 2)) - 1) / a if abs(a) > 1e-9 else t

    def to_json(self) -> dict[str, Any]:
        return {"n": self.n, "mean": self.value, "interval": self.interval and list(self.interval)}


def sign_flip_p(differences: Sequence[float]) -> float:
    """Two-sided: how often random signs give the differences a sum this far from zero."""
    largest = max(map(abs, differences), default=0.0)
    shares = [one / largest for one in differences if one]
    if len(shares) > _COUNTED_UP_TO:
        corrected = max(0.0, abs(fsum(shares)) - min(map(abs, shares)))
        return erfc(corrected / hypot(*shares) / sqrt(2))
    steps = [int(copysign(max(1, round(abs(one) * _LEVELS)), one)) for one in shares]
    fewer = min(sum(s for s in steps if s > 0), -sum(s for s in steps if s < 0))
    # One integer holds, digit by digit, how many subsets of the steps have each sum.
    bits, subsets = len(steps) + 2, 1
    up_to_fewer = (1 << ((fewer + 1) * bits)) - 1
    for step in sorted(map(abs, steps)):  # the small ones first keep the integer short for longest
        subsets = (subsets + (subsets << (step * bits))) & up_to_fewer
    tail = subsets % ((1 << bits) - 1)  # the digits' sum
    return min(1.0, 2 * tail / (1 << len(steps)))


def cluster_of(clusters: Clusters, case_id: str) -> Hashable:
    """A case's cluster. One that has none is a cluster of its own."""
    return clusters.get(case_id, (case_id,))


def clustered_p(plain: float, differences: Iterable[tuple[Hashable, float]]) -> float:
    """The p of differences that come in clusters. It is never below `plain`."""
    sums = Sums.of(differences)
    return plain if sums.are_single else max(plain, sums.p)


class Sums:
    """Each cluster's sum of values, and its size."""

    def __init__(self, parts: Iterable[Sequence[float]]) -> None:
        self._parts = [(total, size) for total, size in parts if size]
        self.count = len(self._parts)
        self.n = round(fsum(size for _, size in self._parts))
        self.mean = fsum(total / self.n for total, _ in self._parts)

    @classmethod
    def of(cls, values: Iterable[tuple[Hashable, float]]) -> "Sums":
        """Sum up pairs of a case's cluster and its value."""
        groups: dict[Hashable, list[float]] = {}
        for cluster, value in values:
            groups.setdefault(cluster, []).append(value)
        return cls((fsum(own), len(own)) for own in groups.values())

    @property
    def are_single(self) -> bool:
        """Whether no two cases share a cluster, so that the plain methods hold."""
        return self.count == self.n

    @cached_property
    def error(self) -> float:
        """The mean's standard error, by leaving out one cluster at a time."""
        return self._jackknife.deviation / sqrt(self.count) if self.count > 1 else 0.0

    @property
    def interval(self) -> Interval | None:
        """The jackknife's interval for the mean. One cluster gives none."""
        if self.count < 2:
            return None
        # The same error, on as many degrees of freedom as the clusters are worth.
        worth = self._degrees + 1
        return replace(self._jackknife, n=worth, deviation=self.error * sqrt(worth)).interval

    @cached_property
    def p(self) -> float:
        """The p of a test in which each cluster's sum is as likely to have the other sign."""
        return sign_flip_p([total for total, _ in self._parts])

    def interval_of_change(self, plain: Interval, step: float) -> Interval | None:
        """The interval of a mean difference, which is never narrower than `plain`.

        Where few clusters moved, their spread says too little, so one more is added each way. If
        none moved, each case of those two moves by `step`.
        """
        if self.count < 2:
            return None
        size = self.n / self.count
        usual = median([abs(total) for total, _ in self._parts if total] or [size * step])
        padded = Sums([*self._parts, (usual, size), (-usual, size)])
        ends = [*plain, *(self.interval or ()), *(padded.interval or ())]
        return min(ends), max(ends)

    def widen(self, mean: Mean) -> Mean:
        """The mean of the same values, with an interval that allows for the clusters."""
        if self.are_single:
            return mean
        if mean.bounds:
            return replace(mean, design=self.design(*mean.bounds))
        return replace(mean, spans=self.interval)

    def design(self, low: float = 0, high: float = 1) -> float:
        """How many cases tell as much as one independent case: Korn and Graubard's measure.

        Where nearly all pass, the data cannot show whether failures come in clusters. So one
        failure's worth of the worst is assumed: that a cluster tells no more than one case.
        """
        if self.are_single:
            return 1.0
        worst = self._typical_size
        if self.count < 2:
            return worst
        share = min(1.0, max(0.0, (self.mean - low) / (high - low)))
        seen, plain = (self.n * self.error / (high - low)) ** 2, self.n * share * (1 - share)
        few = (t95(self._degrees) / t95(self.n - 1)) ** 2
        return max(1.0, min(self.n, (few * seen + worst) / (plain + 1)))

    @cached_property
    def _typical_size(self) -> float:
        """The size of the cluster that a case picked at random is in."""
        return fsum(size**2 for _, size in self._parts) / self.n

    @property
    def _degrees(self) -> int:
        """Satterthwaite's: a few large clusters among many small ones count as few."""
        fourths = fsum(size**4 for _, size in self._parts)
        return min(self.count - 1, round((self.n * self._typical_size) ** 2 / fourths))

    @cached_property
    def _jackknife(self) -> Mean:
        pulls = [(total - self.mean * size) / (self.n - size) for total, size in self._parts]
        return replace(Mean.of([(self.count - 1) * pull for pull in pulls]), value=self.mean)


class PassK(Struct, frozen=True):
    """The chance that a case passes in all of k attempts."""

    value: float
    interval: Interval
    n: int  # the cases with at least k decided attempts

    def to_json(self) -> dict[str, Any]:
        return {"value": self.value, "interval": list(self.interval), "n": self.n}


def pass_k(
    cases: Mapping[str, Mapping[str, int]], design: Callable[[int], float] = lambda _: 1
) -> dict[int, PassK]:
    """Estimate pass^k for each k. `cases` counts them by decided attempts, then by passes.

    The case is the unit. Its estimate lies between 0 and 1, so it varies no more than a pass or a
    fail with the same mean would, and Wilson's interval is safe.
    """
    found = {}
    for k in range(1, max(map(int, cases), default=0) + 1):
        groups = [
            (count, comb(int(passes), k) / comb(int(attempts), k))
            for attempts, by_passes in cases.items()
            for passes, count in by_passes.items()
            if int(attempts) >= k
        ]
        n, total = sum(count for count, _ in groups), sum(count * one for count, one in groups)
        found[k] = PassK(total / n, wilson(total / design(k), n / design(k)), n)
    return found


class ClassCounts(Struct, frozen=True):
    """How often a class was expected, given, and both."""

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


class ClassTable(Struct, frozen=True):
    """A confusion table of the classes that were expected and given."""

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
        """The counts of each class that some case expects. Any other answer lowers recall."""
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


class Stratum(Struct, frozen=True):
    """A group of `size` items, with the rate in a random sample of it."""

    size: int
    sample: Rate


def post_stratified(strata: Sequence[Stratum]) -> tuple[float, Interval]:
    """Estimate the rate over all strata, with its interval.

    The strata's own intervals are combined as Newcombe combines two (MOVER).
    """
    strata = [one for one in strata if one.size]
    total = sum(one.size for one in strata)
    seen = Rate(sum(one.sample.k for one in strata), sum(one.sample.n for one in strata))
    value, below, above = 0.0, [], []
    for one in strata:
        share = seen.k / seen.n if one.sample.value is None else one.sample.value
        low, high = _within(one)
        value += one.size / total * share
        below.append(one.size / total * (share - low))
        above.append(one.size / total * (high - share))
    # The truth is a whole number of items, and what the sample has shown is certain.
    least = max(seen.k, floor(total * (value - hypot(*below))))
    most = min(seen.k + total - seen.n, ceil(total * (value + hypot(*above))))
    return value, (least / total, most / total)


def _within(stratum: Stratum) -> Interval:
    """Agresti and Coull's, with half a continuity correction, narrowed by the share seen."""
    size, k, n = stratum.size, stratum.sample.k, stratum.sample.n
    certain = k / size, (k + size - n) / size
    if n in (0, size):
        return certain
    effective = n * (size - 1) / (size - n)
    centre = (k / n * effective + Z95**2 / 2) / (effective + Z95**2)
    half = Z95 * sqrt(centre * (1 - centre) / (effective + Z95**2)) + 0.25 / effective
    return max(certain[0], centre - half), min(certain[1], centre + half)


def rate_cells(rate: Rate) -> tuple[str, str, str]:
    """Count and denominator, the rate, and its interval."""
    if rate.value is None:
        return "0/0", "–", ""
    low, high = rate.interval
    return f"{rate.k:,}/{rate.n:,}", f"{rate.value:.1%}", f"[{low:.1%}, {high:.1%}]"


def score_text(score: float | None) -> str:
    if score is None:
        return "–"
    size = abs(score)
    style = ".3g" if size >= 1e12 or 0 < size < 0.001 else ",.1f" if size >= 100 else ".3f"
    return f"−{size:{style}}" if score < 0 else format(score, style)
