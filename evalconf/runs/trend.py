"""How a suite's pass rate went over time, and whether it is better than at the start."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from itertools import repeat
from statistics import fmean
from typing import Any

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder

from evalconf.core.errors import StateError, notify
from evalconf.core.git import is_shallow
from evalconf.core.result import Outcome, combine_outcomes
from evalconf.core.run import Pins, Trust, Trusted, definition
from evalconf.core.text import some_of
from evalconf.project.baseline import BASELINE_VERSION, KnownCase
from evalconf.project.loading import Project
from evalconf.project.pins import default_target
from evalconf.runs.archive import Archive
from evalconf.runs.compare.comparison import compare_runs
from evalconf.runs.compare.findings import Comparison
from evalconf.runs.history import Moment, SuiteHistory, parse_date
from evalconf.stats.rates import Rate, Sums

_MONTH = timedelta(days=30)
# The pins that the trend marks, by the word that it has for each.
_MARKED = {
    "model": "model",
    "prompt": "prompt",
    "code": "code",
    "target": "settings",
    "fixture": "docs",
    "search": "search",
    "cases": "cases",
}


class Point(Struct, frozen=True, kw_only=True):
    """One committed baseline or whole run on the trend."""

    moment: Moment
    run: str
    rate: Rate
    graders: dict[str, Rate]  # the checks, and the judges that were trusted then
    scores: dict[str, float]  # the mean of each check that only measures
    cost: float | None  # of one attempt at every case, were nothing cached
    changed: list[str]  # since the point before

    def to_json(self) -> dict[str, Any]:
        return {
            "date": self.moment.time.isoformat(timespec="seconds"),
            "commit": self.moment.commit,
            "run": self.run,
            "n": self.rate.n,
            "rate": self.rate.value,
            "interval": list(self.rate.interval),
            "changed": self.changed,
            "rates": {name: rate.to_json() for name, rate in self.graders.items()},
            "scores": self.scores,
            "cost": self.cost,
        }


class Trend(Struct, frozen=True, kw_only=True):
    """A suite's points on one target, the oldest first, and how the last compares."""

    suite: str
    target: str
    points: list[Point]
    since: Comparison | None  # with the first point. None if they have no case in common.
    month: Comparison | None  # with the point that stood a month ago, where that is a later one
    is_cut_short: bool  # the clone is shallow, so it may lack earlier baselines

    def to_json(self) -> dict[str, Any]:
        return {
            "suite": self.suite,
            "target": self.target,
            "points": [point.to_json() for point in self.points],
            "since": self.since.to_json() if self.since else None,
            "month": self.month.to_json() if self.month else None,
            "shallow": self.is_cut_short,
        }


class _Head(Struct):
    """The parts of a baseline file that a trend needs. Its cases are left unread."""

    version: int
    run: str
    repeat: int
    where: dict[str, list[str]]
    pins: Pins
    trust: dict[str, Trust]
    cases: dict[str, Raw]
    meanings: dict[str, str] = {}
    cost: float | None = None

    @property
    def trusted(self) -> set[str]:
        return {name for name, trust in self.trust.items() if isinstance(trust, Trusted)}


class _Pattern(Struct, frozen=True, cache_hash=True):
    """What a case came to. Most cases share a few patterns, so those are counted."""

    cluster: str | None
    outcomes: tuple[tuple[str, tuple[Outcome, ...]], ...]  # each grader's one, or its repeats'
    scores: tuple[tuple[str, float], ...]  # by the checks that neither passed nor failed it


class _Sighting(Struct):
    """A moment, with its cases counted by what they came to."""

    moment: Moment
    head: _Head
    patterns: Counter[_Pattern]


_decode_head = Decoder(_Head).decode
_decode_case = Decoder(KnownCase).decode


def list_series(project: Project, suite: str | None, target: str | None) -> list[tuple[str, str]]:
    """The suites and targets to show: those that were named, or else each suite on its own."""
    named = project.pick("targets", target) if target else None
    suites = [project.pick("suites", suite)] if suite else project.config.suites
    series = []
    for name in suites:
        own = named or default_target(project, name)
        series += [(name, one) for one in ([own] if own else project.config.targets)]
    return series


def find_trend(archive: Archive, suite: str, target: str, since: str | None = None) -> Trend:
    """Read a suite's history. With `since`, start with the point that stood on that day."""
    history = SuiteHistory(archive.project, archive.store, suite, target)
    sightings = _choose(list(_read_sightings(history)))
    if since:
        sightings = _start_at(sightings, parse_date(since, time.min))
    points = _make_points(sightings)
    month_ago = datetime.now(UTC) - _MONTH
    by_then = [point for point in points if point.moment.time <= month_ago]
    has_month = 1 < len(by_then) < len(points)
    return Trend(
        suite=suite,
        target=target,
        points=points,
        since=_compare(archive, history, points[0], points[-1]) if points[1:] else None,
        month=_compare(archive, history, by_then[-1], points[-1]) if has_month else None,
        is_cut_short=is_shallow(archive.project.root),
    )


def _compare(
    archive: Archive, history: SuiteHistory, first: Point, last: Point
) -> Comparison | None:
    before, after = history.load_run(first.moment), history.load_run(last.moment)
    assert before and after
    try:
        found = compare_runs(archive.store, before, after, common=True, project=archive.project)
    except StateError as error:
        if error.code != "NOT_COMPARABLE":
            raise
        return None
    found.against = str(first.moment.time.date())
    return found


def _read_sightings(history: SuiteHistory) -> Iterator[_Sighting]:
    moments, unread = history.list_moments(), []
    for moment, content in zip(moments, history.read_files(moments), strict=True):
        if content is None:
            continue
        try:
            head = _decode_head(content.removeprefix(b"\xef\xbb\xbf"))
            patterns = Counter(map(_read_case, map(bytes, head.cases.values())))
        except DecodeError:
            head = None
        if head is None or head.version > BASELINE_VERSION:
            unread.append(moment.run_id or (moment.commit or "")[:7])
            continue
        head.cases = {}  # they would hold on to the whole file
        yield _Sighting(moment, head, patterns)
    if unread:
        notify(
            f"{history.file} is damaged, or from a newer evalconf, in {some_of(unread)}; "
            "the trend leaves that out"
        )


@lru_cache(maxsize=20_000)  # most lines are the same from one commit to the next
def _read_case(line: bytes) -> _Pattern:
    case = _decode_case(line)
    outcomes = ((name, tuple(case.draws.get(name, [one]))) for name, one in case.results.items())
    scores = (item for item in case.scores.items() if case.results.get(item[0]) == "na")
    return _share(_Pattern(case.cluster, tuple(outcomes), tuple(scores)))


@lru_cache(maxsize=20_000)
def _share(pattern: _Pattern) -> _Pattern:
    """One object for equal patterns, since counting them then needs no comparison."""
    return pattern


def _choose(sightings: list[_Sighting]) -> list[_Sighting]:
    """Count a run once, and leave out the runs of a tier that takes other cases."""
    committed = [one for one in sightings if not one.moment.run_id]
    seen = {one.head.run for one in committed}
    filters = [one.head.where for one in committed[-1:] or reversed(sightings)]
    where = min(filters, key=len, default={})
    return [
        one
        for one in sightings
        if not one.moment.run_id or (one.head.run not in seen and one.head.where == where)
    ]


def _start_at(sightings: list[_Sighting], start: datetime) -> list[_Sighting]:
    earlier = [one for one in sightings if one.moment.time < start]
    later = sightings[len(earlier) :]
    if later and later[0].moment.time.date() == start.date():
        return later
    return [*earlier[-1:], *later]


def _make_points(sightings: list[_Sighting]) -> list[Point]:
    if not sightings:
        return []
    # More repeats or more judges in one point would look like a loss.
    repeats = min(one.head.repeat for one in sightings)
    always_asked = set.intersection(*(one.head.trusted for one in sightings))
    points = []
    for at, one in enumerate(sightings):
        head = one.head
        graders = [*head.pins.checks, *sorted(head.trusted)]
        in_total = {*head.pins.checks, *always_asked} or head.trusted or head.pins.judges
        rates = {name: _compute_rate(one.patterns, {name}, repeats) for name in graders}
        point = Point(
            moment=one.moment,
            run=head.run,
            rate=_compute_rate(one.patterns, in_total, repeats),
            graders={name: rate for name, rate in rates.items() if rate.n},
            scores=_average_scores(one.patterns),
            cost=head.cost,
            changed=_list_changes(sightings[at - 1].head, head) if at else [],
        )
        points.append(point)
    return points


def _average_scores(patterns: Counter[_Pattern]) -> dict[str, float]:
    scores: defaultdict[str, list[float]] = defaultdict(list)
    for pattern in patterns:
        for name, score in pattern.scores:
            scores[name] += repeat(score, patterns[pattern])
    return {name: fmean(values) for name, values in scores.items()}


def _compute_rate(patterns: Counter[_Pattern], graders: Collection[str], repeats: int) -> Rate:
    """The share of cases that pass all of these graders, allowing for their clusters."""
    clusters: defaultdict[str | None, list[int]] = defaultdict(lambda: [0, 0])
    for pattern, count in patterns.items():
        cluster, outcomes = pattern.cluster, pattern.outcomes
        drawn = (one for name, own in outcomes if name in graders for one in own[:repeats])
        if (outcome := combine_outcomes(drawn)) in ("pass", "fail"):
            clusters[cluster][0] += count if outcome == "pass" else 0
            clusters[cluster][1] += count
    rate = Rate(sum(k for k, _ in clusters.values()), sum(n for _, n in clusters.values()))
    if not rate.n or None in clusters:
        return rate
    return rate.clustered(Sums(clusters.values()).design())


def _list_changes(before: _Head, after: _Head) -> list[str]:
    old, new = before.pins, after.pins
    changed = [word for pin, word in _MARKED.items() if getattr(old, pin) != getattr(new, pin)]
    redefined = {
        name
        for name in old.graders.keys() & new.graders.keys()
        if definition(old.graders[name], before.meanings.get(name)).isdisjoint(
            definition(new.graders[name], after.meanings.get(name))
        )
    }
    if old.checks.keys() != new.checks.keys() or redefined & new.checks.keys():
        changed.append("checks")
    if redefined & new.judges.keys():
        changed.append("judges")
    return changed
