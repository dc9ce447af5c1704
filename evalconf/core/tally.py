"""A run's running totals, stored with it so that no summary has to read its results."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Context, Decimal, localcontext
from hashlib import sha256
from math import comb
from typing import Any

from msgspec import Struct, field

from evalconf.core.case import Case
from evalconf.core.fields import as_list, as_text, lookup
from evalconf.core.output import add_costs
from evalconf.core.result import OUTCOMES, Grade, Result, Scale, Standing

BINS = 10
# Sums this exact do not overflow, cancel, or depend on the order in which cases finish.
_EXACT = Context(prec=120)

SCORED = "scored"

_PASSED = {"pass": 1, "fail": 0}

Counts = dict[str, int]
NO_VALUE = "(none)"
_DEFAULT_SCALE = Scale()


class Scores(Struct):
    """The totals of one check's scores, from which its mean and histogram come."""

    n: int = 0
    sums: tuple[Decimal, ...] = (Decimal(0),) * 3  # of the scores, their squares and their cubes
    rough: dict[str, int] = {}  # how often each rounded score came, for a histogram
    only_outcomes: bool = True  # each was 1 for a pass or 0 for a fail, so the rate says it all

    def add(self, score: float, outcome: str, scale: Scale) -> None:
        one, fma = Decimal(repr(score)), _EXACT.fma
        total, squares, cubes = self.sums
        square = _EXACT.multiply(one, one)
        self.sums = (_EXACT.add(total, one), _EXACT.add(squares, square), fma(square, one, cubes))
        self.n += 1
        key = str(_bin(score, *scale.range)) if scale.range else f"{score:.2g}"
        self.rough[key] = self.rough.get(key, 0) + 1
        self.only_outcomes &= is_only_outcome(score, outcome)

    def include(self, other: "Scores") -> None:
        self.n += other.n
        self.sums = tuple(map(_EXACT.add, self.sums, other.sums))
        for key, count in other.rough.items():
            self.rough[key] = self.rough.get(key, 0) + count
        self.only_outcomes &= other.only_outcomes

    def moments(self) -> tuple[float, float, float]:
        """The mean, the standard deviation of the sample, and the skewness."""
        with localcontext(_EXACT):
            mean, squares, cubes = (total / self.n for total in self.sums)
            variance = max(squares - mean**2, Decimal(0))
            third = cubes - 3 * mean * squares + 2 * mean**3
            skew = third / (variance * variance.sqrt()) if variance else 0
            deviation = (variance * self.n / max(self.n - 1, 1)).sqrt()
        return float(mean), float(deviation), float(skew)

    def histogram(self, scale: Scale) -> tuple[float, float, list[int]]:
        """The histogram's two ends, and the count in each bin between them."""
        if scale.range:
            return *scale.range, [self.rough.get(str(at), 0) for at in range(BINS)]
        values, counts = {float(key): count for key, count in self.rough.items()}, [0] * BINS
        low, high = min(values), max(values)
        for value, count in values.items():
            counts[_bin(value, low, high)] += count
        return low, high, counts


def state_of(grade: Grade) -> str:
    """A grade's outcome, for pairing. One that only gives a score is SCORED, and not `na`."""
    return SCORED if grade.outcome == "na" and grade.score is not None else grade.outcome


def is_only_outcome(score: float, outcome: str) -> bool:
    """Whether a score says no more than the outcome: 1 for a pass, or 0 for a fail."""
    return (score, outcome) in ((1, "pass"), (0, "fail"))


def _bin(score: float, low: float, high: float) -> int:
    share = (score / 2 - low / 2) / (high / 2 - low / 2) if high > low else 0
    return int(max(0, min(BINS - 1, BINS * share + 1e-9)))


def cluster_value(case: Case, path: str) -> str:
    """What a case has in the field that it clusters by. Empty for nothing."""
    value = lookup(case.fields, path)
    return "" if value in (None, [], {}) else as_text(value).strip()


def cluster_key(case: Case, path: str) -> str:
    """A short key for the case's cluster. A case with no value is a cluster of its own."""
    value = cluster_value(case, path)
    text = f"={value}" if value else f"#{case.id}"
    return sha256(text.encode(errors="replace")).hexdigest()[:12]


def figure_name(kind: str, *names: str) -> str:
    """Names one rate or mean of a run, such as a check's score."""
    return "/".join((kind, *names))


class ClusterTally(Struct):
    """A run's totals for each cluster of cases that belong together."""

    path: str  # the suite's `cluster`
    cases: dict[str, int] = {}  # by cluster
    sums: dict[str, dict[str, tuple[float, int]]] = {}  # by figure, then cluster: the sum, and n

    def add(self, result: Result, key: str | None = None) -> None:
        key = key or cluster_key(result.case, self.path)
        self.cases[key] = self.cases.get(key, 0) + 1
        for name, value in _list_figures(result):
            self._add(name, key, value, 1)

    def include(self, other: "ClusterTally") -> None:
        for key, count in other.cases.items():
            self.cases[key] = self.cases.get(key, 0) + count
        for name, sums in other.sums.items():
            for key, (total, n) in sums.items():
                self._add(name, key, total, n)

    def _add(self, name: str, key: str, total: float, n: int) -> None:
        sums = self.sums.setdefault(name, {})
        had = sums.get(key, (0, 0))
        sums[key] = had[0] + total, had[1] + n


def _list_figures(result: Result) -> Iterator[tuple[str, float]]:
    if result.outcome in _PASSED:
        yield figure_name("rate", ""), _PASSED[result.outcome]
    for name, grade in result.grades.items():
        if grade.outcome in _PASSED:
            yield figure_name("rate", name), _PASSED[grade.outcome]
        if grade.score is not None:
            yield figure_name("score", name), grade.score
        if grade.labels:
            expected, given = (label.casefold() for label in grade.labels)
            yield figure_name("recall", name, expected), int(expected == given)
            yield figure_name("precision", name, given), int(expected == given)
        for graded in grade.fields or ():
            yield figure_name("field", name, graded), int(result.has_right(name, graded))
    if len(result.attempts) > 1:
        passes = [_PASSED[one.outcome] for one in result.attempts if one.outcome in _PASSED]
        for k in range(1, len(passes) + 1):
            yield figure_name("pass^k", str(k)), comb(sum(passes), k) / comb(len(passes), k)


def no_counts() -> Counts:
    return dict.fromkeys(OUTCOMES, 0)


def slice_of(case: Mapping[str, Any], path: str) -> str:
    """The case's value of a field, as the name of its slice."""
    value = lookup(case, path)
    return NO_VALUE if value is None or value == "" else as_text(value)


def slices_of(case: Mapping[str, Any], path: str) -> list[str]:
    """The slices that a case counts under: one for each item, where the field is a list."""
    values = (as_text(value) for value in as_list(lookup(case, path)) if value not in ("", None))
    return list(dict.fromkeys(values)) or [NO_VALUE]


class Tally(Struct):
    """A run's totals, which grow with each result."""

    counts: Counts = field(default_factory=no_counts)
    checks: dict[str, Counts] = {}
    judges: dict[str, Counts] = {}
    slice_by: dict[str, str] = {}  # a judge's `trust.by`
    slices: dict[str, dict[str, Counts]] = {}  # by judge, then value
    standings: list[int] = field(default_factory=lambda: [0] * len(Standing))
    unmeasured: Counts = {}
    with_errors: int = 0  # also those that count as `fail`, for another check's sake
    with_fixes: int = 0
    truncated: int = 0
    flaky: int = 0
    full_cost: float | None = 0.0  # of every response used, whether or not this run paid
    scored: int = 0  # cases with a score, which counts as having been checked
    unconfirmed: int = 0  # cases whose only new failures did not come again
    # With repeats, the cases by how many attempts were decided, then by how many passed.
    passes: dict[str, Counts] = {}
    losses: list[str] = []  # against the baseline, across cases; set once the run has finished
    falls: list[str] = []  # the same for scores that only measure, and so cannot block
    worse_judges: dict[str, str] = {}  # the same by judge, for trusted ones that only advise
    scores: dict[str, Scores] = {}  # by check
    scales: dict[str, Scale] = {}  # where they are not the default
    labels: dict[str, dict[str, Counts]] = {}  # by check, then the expected and the given class
    fields: dict[str, dict[str, Counts]] = {}  # by check, then field
    causes: Counts = {}  # of the failing cases, where there is a `retrieval` check
    clusters: ClusterTally | None = None

    @classmethod
    def of(
        cls,
        checks: Iterable[str],
        judges: Iterable[str],
        slice_by: dict[str, str],
        scales: dict[str, Scale],
    ) -> "Tally":
        """A tally of nothing yet."""
        return cls(no_counts(), _uncounted(checks), _uncounted(judges), slice_by, scales=scales)

    @property
    def done(self) -> int:
        return sum(self.counts.values())

    def emptied(self) -> "Tally":
        """A tally of nothing yet, for the same graders."""
        empty = Tally.of(self.checks, self.judges, self.slice_by, self.scales)
        empty.causes = dict.fromkeys(self.causes, 0)
        empty.clusters = self.clusters and ClusterTally(self.clusters.path)
        return empty

    def scale(self, check: str) -> Scale:
        return self.scales.get(check, _DEFAULT_SCALE)

    def only_measures(self, check: str) -> bool:
        """Whether a check gave scores, and passed or failed no case."""
        counts = self.checks.get(check, {})
        return check in self.scores and not (counts["pass"] or counts["fail"])

    def add(self, result: Result, cluster: str | None = None) -> None:
        """Count a result. `cluster` is its key, where it has no fields to tell that by."""
        if self.clusters:
            self.clusters.add(result, cluster)
        self.counts[result.outcome] += 1
        self.standings[result.standing] += 1
        for name, grade in result.grades.items():
            (self.checks.get(name) or self.judges[name])[grade.outcome] += 1
            if grade.score is not None and name in self.checks:
                if name not in self.scores:
                    self.scores[name] = Scores()
                self.scores[name].add(grade.score, grade.outcome, self.scale(name))
            if grade.blame:
                _add_counts(self.causes, {grade.blame.cause: 1})
            if grade.labels:
                _add_counts(self.labels, {name: {grade.labels[0]: {grade.labels[1]: 1}}})
            if grade.fields:
                self._add_fields(name, grade.fields, result)
            if name in self.slice_by:
                by_value = self.slices.setdefault(name, {})
                value = slice_of(result.case.fields, self.slice_by[name])
                by_value.setdefault(value, no_counts())[grade.outcome] += 1
        if len(result.attempts) > 1:
            outcomes = [attempt.outcome for attempt in result.attempts]
            passed = outcomes.count("pass")
            _add_counts(self.passes, {str(passed + outcomes.count("fail")): {str(passed): 1}})
        if result.outcome == "na":
            self.scored += any(grade.score is not None for grade in result.grades.values())
        for mode in result.case.about.get("unmeasured", ()):
            self.unmeasured[mode] = self.unmeasured.get(mode, 0) + 1
        self.with_errors += result.has_errors
        self.with_fixes += bool(result.fixed)
        self.truncated += result.truncated
        self.flaky += result.flaky
        self.unconfirmed += bool(result.unconfirmed) and result.standing == Standing.ADVISORY
        self.full_cost = add_costs(self.full_cost, result.cost)
        for redraw in result.redraws:
            self.full_cost = add_costs(self.full_cost, redraw.cost)

    def _add_fields(self, check: str, names: Iterable[str], result: Result) -> None:
        counts = self.fields.setdefault(check, {})
        for name in names:
            is_right = result.has_right(check, name)
            counts.setdefault(name, no_counts())["pass" if is_right else "fail"] += 1

    def include(self, other: "Tally") -> None:
        """Add the totals of other cases, such as another shard's."""
        counted = ("counts", "checks", "judges", "slices", "unmeasured", "passes", "causes")
        for name in (*counted, "labels", "fields"):
            _add_counts(getattr(self, name), getattr(other, name))
        for name in ("with_errors", "with_fixes", "truncated", "flaky", "scored", "unconfirmed"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        if self.clusters and other.clusters:
            self.clusters.include(other.clusters)
        for name, scores in other.scores.items():
            self.scores.setdefault(name, Scores()).include(scores)
        self.standings = list(map(sum, zip(self.standings, other.standings, strict=True)))
        self.full_cost = add_costs(self.full_cost, other.full_cost)


def _uncounted(names: Iterable[str]) -> dict[str, Counts]:
    return {name: no_counts() for name in names}


def _add_counts(total: dict[str, Any], part: dict[str, Any]) -> None:
    for key, value in part.items():
        if isinstance(value, dict):
            _add_counts(total.setdefault(key, {}), value)
        else:
            total[key] = total.get(key, 0) + value
