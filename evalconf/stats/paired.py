"""Systems on the same cases: their difference, its interval, and whether it is noise.

It also says what a comparison could have shown, when a run may stop early, and when a failure is
more than flaky. The cases that a change needs go by Connor's approximation, with a continuity
correction because the test is the exact one.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import combinations, count
from math import ceil, comb, erfc, exp, fsum, hypot, lgamma, log, sqrt
from typing import Any, Literal, TypeVar

from msgspec import Struct

from evalconf.stats.rates import (
    Z95,
    Bounds,
    Clusters,
    Interval,
    Mean,
    Rate,
    Sums,
    cluster_of,
    clustered_p,
    score_text,
    sign_flip_p,
)

ALPHA = 0.05

Verdict = Literal["better", "worse", "inconclusive"]

_Z_POWER = 0.8416212335729143  # 80%
LEAST_CLUSTERS = 6  # with fewer, chance moves them all one way too often

_ROUNDING = 1e-12  # of a score's size. A smaller difference is no change.

LEAST_PAIRS = 30
LEAST_CLUSTERS_TO_STOP = 10
# How many standard deviations the forecast must lie from the line. A claim needs more.
_FOR_A_CLAIM, _FOR_NONE = 3.5, 2.5

Value = TypeVar("Value")
# Of two systems' values, case by case: how far the first is ahead, and the two-sided p of that.
PairTest = Callable[[Sequence[Value], Sequence[Value]], tuple[float, float]]

# Half of the 5% of false alarms goes to single cases, and half to a loss across many.
ALARM_ALPHA = 0.025
LEAST_DRAWS = 5  # of each case in a baseline, for these methods to hold
MOST_DRAWS = 200  # of a flaky case that keeps failing


class Paired(Struct, frozen=True):
    """The cases that both systems decided, counted by how they went.

    Differences are `after - before`.
    """

    both: int = 0  # pass before and after
    fixed: int = 0
    broke: int = 0
    neither: int = 0

    @property
    def n(self) -> int:
        return self.both + self.fixed + self.broke + self.neither

    @property
    def cells(self) -> tuple[int, int, int, int]:
        return self.both, self.fixed, self.broke, self.neither

    @property
    def before(self) -> Rate:
        return Rate(self.both + self.broke, self.n)

    @property
    def after(self) -> Rate:
        return Rate(self.both + self.fixed, self.n)

    @property
    def delta(self) -> float | None:
        return (self.fixed - self.broke) / self.n if self.n else None

    @property
    def interval(self) -> Interval:
        """Newcombe's method 10: the two Wilson intervals, joined by their correlation."""
        before, after, delta = self.before.value, self.after.value, self.delta
        if before is None or after is None or delta is None:
            return (-1.0, 1.0)
        (low_before, high_before), (low_after, high_after) = (
            self.before.interval,
            self.after.interval,
        )
        phi = self._correlation()

        def joined(first: float, second: float) -> float:
            return sqrt(max(0.0, first**2 - 2 * phi * first * second + second**2))

        return (
            max(-1.0, delta - joined(after - low_after, high_before - before)),
            min(1.0, delta + joined(high_after - after, before - low_before)),
        )

    @property
    def p(self) -> float:
        return mcnemar(self.fixed, self.broke)

    @property
    def clusters(self) -> int | None:
        """How many there are, where cases share them."""
        return None

    @property
    def design(self) -> float:
        """How many cases tell as much about the difference as one independent case."""
        return 1.0

    @property
    def squares(self) -> int:
        """The variance of `fixed - broke`, were the two sides alike."""
        return self.fixed + self.broke

    def verdict(self, p: float | None = None) -> Verdict:
        """Say whether the change is beyond chance. Pass `p` where it was corrected."""
        if (self.p if p is None else p) >= ALPHA:
            return "inconclusive"
        return "better" if self.fixed > self.broke else "worse"

    def to_json(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "before": self.before.value,
            "after": self.after.value,
            "fixed": self.fixed,
            "broke": self.broke,
            "delta": self.delta,
            "interval": list(self.interval),
            "p": self.p,
            "verdict": self.verdict(),
        }

    def _correlation(self) -> float:
        """Phi, drawn towards zero by a continuity correction where it is positive."""
        n, before, after = self.n, self.before.k, self.after.k
        margins = before * (n - before) * after * (n - after)
        cross = self.both * self.neither - self.fixed * self.broke
        return (max(cross - n / 2, 0) if cross > 0 else cross) / sqrt(margins) if margins else 0.0


class _ClusteredPairs(Paired, frozen=True, kw_only=True, dict=True):
    """Pairs in clusters, which are never surer than independent ones would be."""

    parts: tuple[Paired, ...]  # one for each cluster

    @cached_property
    def _changes(self) -> Sums:
        return Sums((part.fixed - part.broke, part.n) for part in self.parts)

    @property
    def before(self) -> Rate:
        return super().before.clustered(
            Sums((part.before.k, part.n) for part in self.parts).design()
        )

    @property
    def after(self) -> Rate:
        return super().after.clustered(Sums((part.after.k, part.n) for part in self.parts).design())

    @property
    def interval(self) -> Interval:
        low, high = self._changes.interval_of_change(Paired(*self.cells).interval, 1) or (-1.0, 1.0)
        return max(-1.0, low), min(1.0, high)

    @property
    def p(self) -> float:
        return max(super().p, self._changes.p)

    @property
    def squares(self) -> int:
        return max(super().squares, sum((part.fixed - part.broke) ** 2 for part in self.parts))

    @property
    def clusters(self) -> int:
        return self._changes.count

    @property
    def design(self) -> float:
        plain = self.fixed + self.broke - self.n * (self.delta or 0) ** 2
        if self.clusters < 2 or plain <= 0:
            return self.n / self.clusters
        return max(1.0, (self.n * self._changes.error) ** 2 / plain)


class Flips:
    """Collects how each case's outcome went from one side to the other."""

    def __init__(
        self, pairs: Iterable[tuple[str, str, str]] = (), clusters: Clusters | None = None
    ) -> None:
        self._clusters = clusters
        self._in_clusters: defaultdict[Hashable, Counter[tuple[str, str]]] = defaultdict(Counter)
        self.seen: Counter[tuple[str, str]] = Counter()
        self.fixed: list[str] = []
        self.broken: list[str] = []
        for pair in pairs:
            self.add(*pair)

    def add(self, case_id: str, old: str, new: str) -> None:
        self.seen[old, new] += 1
        if self._clusters is not None:
            self._in_clusters[cluster_of(self._clusters, case_id)][old, new] += 1
        if old == "pass" and new == "fail":
            self.broken.append(case_id)
        elif old == "fail" and new == "pass":
            self.fixed.append(case_id)

    @property
    def table(self) -> Paired:
        return self._paired(_decided)

    def against(self, outcome: str) -> Paired:
        """Pairs "has another outcome" with "has this one". An error hides all the others."""
        return self._paired(lambda seen: _against(outcome, seen))

    def _paired(self, table_of: Callable[[Counter[tuple[str, str]]], Paired]) -> Paired:
        whole, parts = table_of(self.seen), list(map(table_of, self._in_clusters.values()))
        if all(part.n < 2 for part in parts):
            return whole
        return _ClusteredPairs(*whole.cells, parts=tuple(parts))


def _decided(seen: Counter[tuple[str, str]]) -> Paired:
    return Paired(
        seen["pass", "pass"], seen["fail", "pass"], seen["pass", "fail"], seen["fail", "fail"]
    )


def _against(outcome: str, seen: Counter[tuple[str, str]]) -> Paired:
    cells: Counter[tuple[bool, bool]] = Counter()
    for (old, new), cases in seen.items():
        if outcome == "error" or "error" not in (old, new):
            cells[old == outcome, new == outcome] += cases
    return Paired(cells[False, False], cells[True, False], cells[False, True], cells[True, True])


def mcnemar(fixed: int, broke: int) -> float:
    """The exact two-sided p: how often a fair coin splits the changed cases this unevenly."""
    flips, fewer = fixed + broke, min(fixed, broke)
    if flips - 2 * fewer <= 1:
        return 1.0
    if flips <= 200:
        return 2 * sum(comb(flips, k) for k in range(fewer + 1)) / (1 << flips)
    # Integers of that size are slow, so the tail is summed relative to its largest term.
    term = tail = 1.0
    for k in range(fewer, 0, -1):
        term *= k / (flips - k + 1)
        tail += term
    largest = lgamma(flips + 1) - lgamma(fewer + 1) - lgamma(flips - fewer + 1) - flips * log(2)
    return min(1.0, 2 * tail * exp(largest))


def holm(ps: Sequence[float]) -> list[float]:
    """Each p, raised so that the chance of any false claim among them all stays at alpha."""
    adjusted, highest = [1.0] * len(ps), 0.0
    for rank, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        highest = max(highest, min(1.0, (len(ps) - rank) * ps[index]))
        adjusted[index] = highest
    return adjusted


def _cases_for(change: float, flipping: float) -> float:
    """How many cases show a true `change`, when a share `flipping` of them goes either way."""
    flipping = max(flipping, change)  # a change cannot come about with fewer flips
    spread = Z95 * sqrt(flipping) + _Z_POWER * sqrt(flipping - change**2)
    return ((spread + sqrt(spread**2 + 4 * change)) / (2 * change)) ** 2


def detectable_change(table: Paired) -> float | None:
    """The smallest true change that these cases would show. None if they are too few for any."""
    flipping = (table.fixed + table.broke) / (table.n or 1)
    low, high, worth = 0.0, 1.0, table.n / table.design
    if _cases_for(high, flipping) > worth or (table.clusters or table.n) < LEAST_CLUSTERS:
        return None
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _cases_for(middle, flipping) > worth else (low, middle)
    return high


def cases_needed(table: Paired) -> int | None:
    """How many cases would show the observed change, were it the true one."""
    if not table.delta:
        return None
    needed = _cases_for(abs(table.delta), (table.fixed + table.broke) / table.n) * table.design
    if table.clusters:
        needed = max(needed, LEAST_CLUSTERS * table.n / table.clusters)
    return _two_digits(ceil(needed))


def more_observations_needed(first: Rate, second: Rate) -> int | None:
    """How many more, in both groups together, would show two independent rates to differ."""
    if first.value is None or second.value is None or first.value == second.value:
        return None
    mean = (first.value + second.value) / 2
    apart = sqrt(first.value * (1 - first.value) + second.value * (1 - second.value))
    spread = Z95 * sqrt(2 * mean * (1 - mean)) + _Z_POWER * apart
    each = ceil((spread / (first.value - second.value)) ** 2)
    return _two_digits(max(1, max(0, each - first.n) + max(0, each - second.n)))


def _two_digits(count: int) -> int:
    """More would claim a precision that the estimate lacks."""
    step: int = 10 ** max(0, len(str(count)) - 2)
    return ceil(count / step) * step


class Shifts:
    """How each case's score went from one side to the other. Differences are `after - before`."""

    def __init__(
        self,
        bounds: Bounds = None,
        *,
        high_is_better: bool = True,
        clusters: Clusters | None = None,
    ) -> None:
        self._clusters = clusters
        self.bounds, self._sign = bounds, 1 if high_is_better else -1
        self.cases: list[str] = []
        self.olds: list[float] = []
        self.news: list[float] = []
        self.differences: list[float] = []
        self.was_stopped = False  # early, by how the cases looked
        self._presence = Flips(clusters=clusters)

    def add(self, case_id: str, old: float | None, new: float | None) -> None:
        """Add a case's two scores, with None for no score. Leave out a case with an error."""
        if old is not None or new is not None:
            self._presence.add(case_id, _as_outcome(old), _as_outcome(new))
        if old is None or new is None:
            return
        self.cases.append(case_id)
        self.olds.append(old)
        self.news.append(new)
        is_change = abs(new - old) > _ROUNDING * max(abs(old), abs(new))
        self.differences.append(new - old if is_change else 0.0)

    @property
    def n(self) -> int:
        return len(self.cases)

    @property
    def presence(self) -> Paired:
        """Pairs "has a score" with "has none"."""
        return self._presence.table

    @property
    def before(self) -> float | None:
        return self._mean(self.olds)

    @property
    def after(self) -> float | None:
        return self._mean(self.news)

    @property
    def delta(self) -> float | None:
        return self._mean(self.differences)

    @property
    def gains(self) -> list[float]:
        """The differences, with the better way up."""
        return [self._sign * one for one in self.differences]

    @property
    def interval(self) -> Interval | None:
        """The 95% interval of the mean difference.

        One more change is added each way, as Bonett and Price do for paired rates: where few cases
        moved, their own spread says too little.
        """
        width = self.bounds[1] - self.bounds[0] if self.bounds else None
        sums = self._sums
        if self.n < 2 or (sums and sums.count < 2):
            return (-width, width) if width else None
        largest = max(map(abs, self.differences)) or width or 0.0
        samples = (self.differences, [*self.differences, largest, -largest])
        ends = [end for sample in samples for end in Mean.of(sample).interval or ()]
        if sums:
            ends += sums.interval_of_change((min(ends), max(ends)), largest) or ()
        if self.was_stopped and largest:
            margin = self._stopped_margin(largest) / self.n
            ends += [(self.delta or 0) - margin, (self.delta or 0) + margin]
        return (max(min(ends), -width), min(max(ends), width)) if width else (min(ends), max(ends))

    def _stopped_margin(self, largest: float) -> float:
        totals: defaultdict[Hashable, float] = defaultdict(float)
        for case_id, difference in zip(self.cases, self.differences, strict=True):
            totals[cluster_of(self._clusters or {}, case_id)] += difference / largest
        shares = [difference / largest for difference in self.differences]
        squares = max(hypot(*totals.values()), hypot(*shares)) ** 2
        return largest * _margin_after_stop(
            squares, squares / fsum(map(abs, shares)) if squares else 1
        )

    @property
    def p(self) -> float:
        sums = self._sums
        return max(sign_flip_p(self.differences), sums.p if sums else 0.0)

    @property
    def _sums(self) -> Sums | None:
        if self._clusters is None:
            return None
        keys = (cluster_of(self._clusters, case_id) for case_id in self.cases)
        sums = Sums.of(zip(keys, self.differences, strict=True))
        return None if sums.are_single else sums

    def verdict(self, p: float) -> Verdict:
        if p >= ALPHA or not self.delta:
            return "inconclusive"
        return "better" if self._sign * self.delta > 0 else "worse"

    def _mean(self, values: list[float]) -> float | None:
        return fsum(value / self.n for value in values) if self.n else None


def _as_outcome(score: float | None) -> str:
    return "fail" if score is None else "pass"


def _forecast(table: Paired, seen: int, total: int) -> tuple[float, float]:
    """How far the whole run's lead will lie past what a verdict needs, and the spread of that."""
    scale, squares = total / seen, table.squares
    needed = Z95 * sqrt(squares * scale) + 1
    variance = (squares + 2 * _step(table) ** 2) / (seen + 2)
    return abs(table.fixed - table.broke) * scale - needed, sqrt(variance * (total - seen) * scale)


def _step(table: Paired) -> float:
    """How far one draw usually moves the lead, if it does: 1, unless cases come in clusters."""
    squares = table.squares
    return squares / (table.fixed + table.broke) if squares else 1.0


def settled_verdict(table: Paired, seen: int, total: int) -> Verdict | None:
    """The verdict that all `total` draws will give, if that is all but certain after `seen`.

    A draw is a whole cluster, or else a case.
    """
    if not LEAST_CLUSTERS_TO_STOP <= seen < total or table.n < LEAST_PAIRS:
        return None
    past, spread = _forecast(table, seen, total)
    if past > _FOR_A_CLAIM * spread:
        return "better" if table.fixed > table.broke else "worse"
    return "inconclusive" if past < -_FOR_NONE * spread else None


def heads_for_a_verdict(table: Paired, seen: int, total: int) -> bool:
    """Whether the whole run would show a change, if the rest went as these draws did."""
    return _forecast(table, seen, total)[0] > 0


def _margin_after_stop(squares: float, step: float) -> float:
    """The margin of a sum of changes, by Robbins's mixture, which holds wherever one stops."""
    weight = squares / step**2 + 10
    return step * sqrt(weight * log(40 * weight))


class StoppedPairs(Paired, frozen=True, kw_only=True):
    """Pairs whose number depended on how they looked, so that the usual interval would flatter."""

    usual: Paired  # which may allow for clusters

    @classmethod
    def of(cls, usual: Paired) -> "StoppedPairs":
        return cls(*usual.cells, usual=usual)

    @property
    def interval(self) -> Interval:
        low, high = self.usual.interval
        if self.delta is None:
            return low, high
        half = _margin_after_stop(self.usual.squares, _step(self.usual)) / self.n
        return max(-1.0, min(low, self.delta - half)), min(1.0, max(high, self.delta + half))

    @property
    def before(self) -> Rate:
        return self.usual.before

    @property
    def after(self) -> Rate:
        return self.usual.after

    @property
    def p(self) -> float:
        return self.usual.p

    @property
    def clusters(self) -> int | None:
        return self.usual.clusters

    @property
    def design(self) -> float:
        return self.usual.design


def find_beaten_systems(
    systems: Sequence[Sequence[Value]], test: PairTest[Value], alpha: float = ALPHA
) -> set[int]:
    """Find the systems that another is shown to beat, by their places in the list.

    It corrects over all pairs, so any system at all is wrongly among them at most `alpha` of the
    time. Correcting only for the comparisons with one system would not give that.
    """
    pairs = list(combinations(range(len(systems)), 2))
    tests = [test(systems[first], systems[second]) for first, second in pairs]
    adjusted = holm([p for _, p in tests])
    return {
        second if lead > 0 else first
        for (first, second), (lead, _), p in zip(pairs, tests, adjusted, strict=True)
        if p < alpha
    }


def p_of_passes(first: Sequence[bool | None], second: Sequence[bool | None]) -> tuple[float, float]:
    """The first system's lead in passes, and its p. None is a case that was not decided."""
    seen = Counter(zip(first, second, strict=True))
    return seen[True, False] - seen[False, True], mcnemar(seen[True, False], seen[False, True])


def allow_for_clusters(test: PairTest[Any], clusters: Sequence[Hashable] | None) -> PairTest[Any]:
    """Make a test allow for clusters. `clusters` has each case's, in the order of the values."""

    def clustered(first: Sequence[Any], second: Sequence[Any]) -> tuple[float, float]:
        lead, p = test(first, second)
        cases = zip(clusters or (), first, second, strict=True)
        return lead, clustered_p(p, ((key, a - b) for key, a, b in cases if None not in (a, b)))

    return clustered if clusters else test


def p_of_scores(
    first: Sequence[float | None], second: Sequence[float | None]
) -> tuple[float, float]:
    """The first system's lead in scores, and its p. High is better."""
    pairs = zip(first, second, strict=True)
    gaps = [one - other for one, other in pairs if one is not None and other is not None]
    return sum(gaps), sign_flip_p(gaps)


def failures_to_confirm(cases: int, draws: int) -> int:
    """How often in a row a case must fail, that passed all of the baseline's draws.

    Whatever its true rate, a case passes `draws` times and then fails r times with at most the
    chance below.
    """

    def chance(r: int) -> float:
        return (draws / (draws + r)) ** draws * (r / (draws + r)) ** r

    return next(r for r in count(1) if cases * chance(r) <= ALARM_ALPHA)


def failures_to_tell_from_flaky(passes: int, draws: int, flaky_cases: int) -> int | None:
    """How often in a row a case must fail, that passed only some of the baseline's draws.

    It is Fisher's exact test: the chance that all the passes fall among the baseline's draws,
    were nothing changed. None where that would take more draws than anyone wants to pay for.
    """
    for failures in range(1, MOST_DRAWS + 1):
        if flaky_cases * comb(draws, passes) / comb(draws + failures, passes) <= ALARM_ALPHA:
            return failures
    return None


def broad_loss_p(
    cases: Iterable[tuple[Rate, Rate]], clusters: Iterable[Hashable] | None = None
) -> float:
    """Mantel and Haenszel's one-sided test, on each case's passes before and after.

    With each case's cluster, the loss must also be spread over more of them than chance explains.
    """
    shortfalls, variance = [], 0.0
    for (before, after), cluster in zip(cases, clusters or count(), strict=False):
        passes, draws = before.k + after.k, before.n + after.n
        if before.n and after.n:
            shortfalls.append((cluster, after.n * passes / draws - after.k))
            variance += before.n * after.n * passes * (draws - passes) / draws**2 / (draws - 1)
    shortfall, sums = fsum(own for _, own in shortfalls), Sums.of(shortfalls)
    plain = erfc((shortfall - 0.5) / sqrt(2 * variance)) / 2 if variance else 1.0
    return plain if sums.are_single else max(plain, sums.p / 2)


def points(difference: float) -> str:
    """A difference of rates, in percentage points."""
    return f"{100 * difference:+.1f}".replace("-", "−") if round(difference, 4) else "0.0"


def points_interval(interval: Interval) -> str:
    return f"[{points(interval[0])}, {points(interval[1])}]"


def score_change_text(difference: float) -> str:
    return f"+{score_text(difference)}" if difference > 0 else score_text(difference)


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def change_cells(table: Paired) -> tuple[str, str, str]:
    """The difference, its interval, and p."""
    if table.delta is None:
        return "–", "", ""
    return points(table.delta), points_interval(table.interval), p_text(table.p)


def clusters_text(count: int, path: str) -> str:
    """Say how many clusters there are, and whether they are too few."""
    few = f"; it takes {LEAST_CLUSTERS} to show any change" if count < LEAST_CLUSTERS else ""
    return f"{count:,} by {path}, which every interval and test allows for{few}"
