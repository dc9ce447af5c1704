"""Drift: setting production against a suite, to find what the suite does not cover."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct, to_builtins
from msgspec.structs import asdict, replace

from evalconf.calls.caller import Account, Caller, OnTotal, Services, for_each, with_services
from evalconf.checks.grounding import find_citations
from evalconf.core.blocks import (
    Block,
    Facts,
    Heading,
    Headline,
    NextStep,
    Paragraph,
    Phrase,
    Row,
    Table,
)
from evalconf.core.case import DRAFTED, Case, inputs_of
from evalconf.core.environment import now
from evalconf.core.errors import Exit, StateError, UndecidedError
from evalconf.core.fields import as_list, as_text, leaves
from evalconf.core.hashing import digest
from evalconf.core.output import Output, logged_case
from evalconf.core.result import Grade, combine_outcomes
from evalconf.core.run import CallOptions, Measured, Run, Trust
from evalconf.core.tally import Counts, no_counts
from evalconf.core.text import excerpt, plural, some_of
from evalconf.project.calibration import adjust_trust, corrected_rate, read_trust
from evalconf.project.cases import Dataset, apply_aliases
from evalconf.project.fixtures import Fixture, load_fixture
from evalconf.project.loading import Project
from evalconf.project.pins import default_target, definitions_today
from evalconf.runs.archive import resolve_run
from evalconf.runs.baseline import load_baseline_run, read_baseline
from evalconf.runs.clusters import design_of, with_clusters
from evalconf.runs.graders.panel import Panel
from evalconf.stats.paired import ALPHA, holm, points, points_interval
from evalconf.stats.rates import (
    ClusteredCounts,
    Interval,
    Rate,
    difference_interval,
    fail_rate,
    higher_p,
)
from evalconf.store.database import Store, open_store
from evalconf.store.results import Results
from evalconf.store.runs import list_runs
from evalconf.store.traces import Trace, add_drift_report, drift_reports
from evalconf.traces.importing import RecentTraces, TraceSource

VERSION = 1
_CASES_NAMED = 30
_COLUMNS = ("failing", "in production", "in the suite", ">points", "95% interval", "")

# A collection's live snapshot: its id, and its chunks as a fixture.
LiveFixture = Callable[[str], tuple[str, Fixture] | None]

COMMON_SHARE = 0.05
_COMMON_COUNT = 3
_MOST_VALUES = 50  # a field with more is a name or a text, not a kind of traffic
_LONGEST_VALUE = 40
_NOT_KINDS = {"draft", "sent", "retrieved", "created", "id", "subject", "body"}

# How many outputs had each combination of outcomes, by check and judge.
Patterns = Counter[tuple[tuple[str, str], ...]]


class RateRow(Struct, frozen=True):
    """How often one check or judge fails, in production and in the suite.

    On both sides, a rate is of the outputs that were decided.
    """

    name: str
    production: Mapping[str, int]
    suite: Mapping[str, int]
    trust: Trust | None = None  # of a judge
    # That chance alone puts production so far above, and below. Corrected over the rows.
    p_higher: float = 1.0
    p_lower: float = 1.0

    @property
    def rates(self) -> tuple[Rate, Rate]:
        return fail_rate(self.production), fail_rate(self.suite)

    @property
    def delta(self) -> float | None:
        production, suite = (rate.value for rate in self.rates)
        return None if production is None or suite is None else production - suite

    @property
    def interval(self) -> Interval:
        return difference_interval(*self.rates)

    @property
    def verdict(self) -> str:
        if self.delta is None:
            return "not comparable"
        if self.p_higher < ALPHA:
            return "drift"
        return "lower" if self.p_lower < ALPHA else "not shown to differ"

    @property
    def cells(self) -> list[str]:
        name = f"{self.name} (judge, {self.trust.word})" if self.trust else self.name
        change = (
            ("", "") if self.delta is None else (points(self.delta), points_interval(self.interval))
        )
        return [name, *map(str, self.rates), *change, self.verdict]

    @property
    def corrections(self) -> dict[str, Any]:
        sides = {"production": self.production, "suite": self.suite}
        if not isinstance(self.trust, Measured) or self.trust.caveat:
            return {}
        return {side: corrected_rate(self.trust, counts) for side, counts in sides.items()}

    def to_json(self) -> dict[str, Any]:
        production, suite = self.rates
        return {
            "production": production.to_json() | {"counts": self.production},
            "suite": suite.to_json() | {"counts": self.suite},
            "delta": self.delta,
            "interval": list(self.interval),
            "p": self.p_higher,
            "verdict": self.verdict,
            "corrected": {side: rate.to_json() for side, rate in self.corrections.items()} or None,
        }


def add_p_values(rows: list[RateRow], total: RateRow) -> list[RateRow]:
    """The rows and the total, each with one-sided Fisher tests that are corrected by Holm."""
    family = [row.rates for row in rows if row.delta is not None]
    if len(family) > 1:  # or else the total repeats the only row
        family.append(total.rates)
    higher = dict(zip(family, holm([higher_p(*rates) for rates in family]), strict=True))
    lower = dict(zip(family, holm([higher_p(*rates[::-1]) for rates in family]), strict=True))
    return [
        replace(row, p_higher=higher.get(row.rates, 1.0), p_lower=lower.get(row.rates, 1.0))
        for row in (*rows, total)
    ]


class StaleCase(Struct, frozen=True):
    """A case whose output cites sections that are not as they were in the live docs."""

    id: str
    sections: dict[str, str]  # by ref: changed or vanished


class Gap(Struct, frozen=True):
    """A value or cited section that is common in production, and absent from the suite."""

    field: str | None
    value: str
    share: Rate

    @property
    def name(self) -> str:
        return f"{self.field}={self.value}" if self.field else f"cites {self.value}"


class DriftReport(Struct):
    """Production's drafts set against a run of the suite."""

    checked: str
    file: str
    run: Run
    graded: int
    total: RateRow
    rows: list[RateRow]
    snapshot: str | None
    stale: list[StaleCase]
    gaps: list[Gap]
    errors: int
    notes: list[str]

    @property
    def drifted(self) -> list[str]:
        return [row.name for row in (*self.rows, self.total) if row.verdict == "drift"]

    @property
    def exit_code(self) -> Exit:
        return Exit.QUALITY if self.drifted else Exit.INCOMPLETE if self.errors else Exit.OK

    @property
    def facts(self) -> list[tuple[str, str]]:
        corrected = [
            ("judge", f"{row.name}, in {'the suite' if side == 'suite' else side}: {rate}")
            for row in self.rows
            for side, rate in row.corrections.items()
        ]
        caveats = (row.trust.caveat for row in self.rows if isinstance(row.trust, Measured))
        corrected += [("judge", caveat) for caveat in caveats if caveat]
        return corrected + [("note", note) for note in self.notes]

    def to_json(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "checked": self.checked,
            "file": self.file,
            "suite": self.run.suite,
            "run": self.run.id,
            "graded": self.graded,
            "errors": self.errors,
            "drift": bool(self.drifted),
            "total": self.total.to_json(),
            "checks": {row.name: row.to_json() for row in self.rows if not row.trust},
            "judges": {
                r.name: r.to_json() | {"trust": to_builtins(r.trust)} for r in self.rows if r.trust
            },
            "snapshotId": self.snapshot,
            "stale_cases": [asdict(case) for case in self.stale],
            "uncovered": [{**asdict(gap), "share": gap.share.to_json()} for gap in self.gaps],
            "notes": self.notes,
        }


def describe_drift(report: DriftReport) -> Iterator[Block]:
    """Whether production fails more often than the suite, and what the suite is missing."""
    run = report.run
    if report.drifted:
        names = ", ".join(report.drifted)
        yield Headline(f"Drift: production fails more often than {run.suite} on {names}.", "fail")
    elif report.errors:
        errors = plural(report.errors, "answer")
        yield Headline(f"The check is incomplete: {errors} could not be graded.", "error")
    else:
        yield Headline(f"Production is not shown to fail more often than {run.suite}.", "pass")
    graded = f"{plural(report.graded, 'answer')} of {report.file}"
    yield Paragraph(Phrase(f"{run.pins.dataset} · {graded} · against run {run.id}", "muted"))
    rows = []
    for row in (*report.rows, report.total):
        *cells, verdict = row.cells
        shown = Phrase(verdict, "worse" if verdict == "drift" else "plain")
        rows.append(Row([*cells, shown], strong=row is report.total))
    yield Table(_COLUMNS, rows)
    yield Facts(report.facts)
    if report.stale:
        cases = plural(len(report.stale), "case")
        yield Heading(f"{cases} citing sections that differ in {report.snapshot}")
        by_section: dict[tuple[str, str], list[str]] = {}
        for case in report.stale:
            for section in case.sections.items():
                by_section.setdefault(section, []).append(case.id)
        rows = [
            Row([Phrase(ref, verbatim=True), fate, some_of(ids, _CASES_NAMED)])
            for (ref, fate), ids in by_section.items()
        ]
        yield Table(["section", "", "cases"], rows)
    if report.gaps:
        yield Heading("Common in production, and absent from the suite")
        rows = [Row([Phrase(gap.name, verbatim=True), str(gap.share)]) for gap in report.gaps]
        yield Table(["", "share"], rows)
    if report.drifted or report.gaps:
        yield NextStep("To turn such traces into cases, start with `evalconf traces --help`.")


def measure_drift(
    project: Project,
    suite: str | None,
    file_or_days: TraceSource | int,
    options: CallOptions,
    *,
    against: str | None,
    target: str | None,
    **asked: Any,
) -> DriftReport:
    """Grade production's drafts as the suite would, and keep and give the report."""
    name = _suite(project, suite)

    async def work(services: Services) -> DriftReport:
        if against:
            run = resolve_run(project, services.store, against, name, target)
        else:
            run = _find_reference_run(project, services.store, name, target)
        if isinstance(file_or_days, int):
            recent = RecentTraces(services.store, file_or_days, project.config.traces)
            return await _check_drift(project, services, run, recent, **asked)
        return await _check_drift(project, services, run, file_or_days, **asked)

    return with_services(project, options, work)


def drift_history(project: Project, suite: str | None) -> list[dict[str, Any]]:
    """The reports of earlier drift checks on a suite."""
    with open_store(project.home) as store:
        return drift_reports(store, _suite(project, suite))


def _suite(project: Project, name: str | None) -> str:
    ordinary = [name for name, suite in project.config.suites.items() if not suite.holdout]
    return project.pick("suites", name or (ordinary[0] if len(ordinary) == 1 else None))


def _cited_refs(project: Project, output: Output | None) -> set[str]:
    if output is None:
        return set()
    refs = [passage.ref for passage in output.passages or ()] or None
    patterns = [None, *project.config.citation_patterns]
    return {one.ref for pattern in patterns for one in find_citations(output.text, pattern, refs)}


class TrafficMix:
    """How often each short field value and each cited section occurs."""

    def __init__(self) -> None:
        self.count = 0
        self.values: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.cited: Counter[str] = Counter()

    def add(self, data: dict[str, Any], cited: set[str]) -> None:
        self.count += 1
        self.cited.update(cited)
        for path, value in leaves(inputs_of(data)):
            if path.rpartition(".")[2] not in _NOT_KINDS and len(self.values[path]) <= _MOST_VALUES:
                kinds = (v for v in as_list(value) if isinstance(v, str | bool))
                self.values[path].update(
                    {t for v in kinds if 0 < len(t := as_text(v)) <= _LONGEST_VALUE}
                )


def _find_gaps(production: TrafficMix, suite: TrafficMix, *, with_citations: bool) -> list[Gap]:
    """Find what is common in production and absent from the suite, the most common first."""
    least = max(_COMMON_COUNT, COMMON_SHARE * production.count)
    found: dict[tuple[str, str, int], Gap] = {}
    for path in sorted(production.values, key=len):
        own, theirs = production.values[path], suite.values.get(path)
        if theirs and max(len(own), len(theirs)) <= _MOST_VALUES:
            for value, count in own.items():
                if count >= least and value not in theirs:
                    # An alias and the path that it copies are one finding.
                    gap = Gap(path, value, Rate(count, production.count))
                    found.setdefault((path.rpartition(".")[2], value, count), gap)
    sections = [
        Gap(None, ref, Rate(count, production.count))
        for ref, count in production.cited.items()
        if with_citations and count >= least and ref not in suite.cited
    ]
    return sorted([*found.values(), *sections], key=lambda gap: (-gap.share.k, gap.name))


class LiveDocs:
    """Each fixture's sections, held against those of its collection's live snapshot."""

    def __init__(self, project: Project, fixtures: list[str], live_fixture: LiveFixture) -> None:
        self.snapshot: str | None = None
        self.unchecked: list[str] = []
        self._fates: dict[str, dict[str, str]] = {}
        for collection in sorted({name.partition("@")[0] for name in fixtures}):
            is_known = collection in project.config.collections
            if not (live := is_known and live_fixture(collection)):
                self.unchecked.append(collection)
                continue
            self.snapshot, now = live[0], _sections(live[1])
            for name in (name for name in fixtures if name.startswith(f"{collection}@")):
                self._fates[name] = dict(_fates(_sections(load_fixture(project, name)), now))

    def stale(self, case_id: str, fixture: str | None, cited: set[str]) -> StaleCase | None:
        fates = self._fates.get(fixture or "", {})
        moved = {ref: fates[ref] for ref in sorted(cited) if ref in fates}
        return StaleCase(case_id, moved) if moved else None


def _sections(fixture: Fixture) -> dict[str, list[str]]:
    """Each section's words, so that new chunking or line breaks change nothing."""
    sections: defaultdict[str, list[str]] = defaultdict(list)
    for chunk in fixture.chunks:
        sections[chunk.ref] += chunk.text.split()
    return sections


def _fates(
    then: Mapping[str, list[str]], now: Mapping[str, list[str]]
) -> Iterator[tuple[str, str]]:
    for ref, words in then.items():
        if now.get(ref) != words:
            yield ref, "changed" if ref in now else "vanished"


class _Production(NamedTuple):
    patterns: Patterns
    mix: TrafficMix
    errors: list[str]


def _find_reference_run(project: Project, store: Store, suite: str, chosen: str | None) -> Run:
    """The latest whole run, or one just like it that also had judges, or else the baseline.

    With no target `chosen`, the suite's own comes first, and then any.
    """
    target = chosen or default_target(project, suite)
    runs = list_runs(store, suite=suite, target=target)
    if not runs and not chosen:
        runs = list_runs(store, suite=suite)
    runs = [run for run in runs if not (run.scope.filtered or run.scope.departures)]
    if runs := [run for run in runs if run.status == "finished"]:
        alike = (
            run for run in runs if replace(run.pins, judges=runs[0].pins.judges) == runs[0].pins
        )
        return next((run for run in alike if run.tally.judges), runs[0])
    if target and (baseline := read_baseline(project, suite, target)):
        return load_baseline_run(store, baseline)
    on, flag = (f" on '{chosen}'", f" --target {chosen}") if chosen else ("", "")
    raise StateError(
        f"there is no whole run of '{suite}'{on} to compare production with",
        hint=f"run `evalconf run --tier regression --suite {suite}{flag}`",
        code="NO_RUN",
    )


async def _check_drift(
    project: Project,
    services: Services,
    run: Run,
    file: TraceSource,
    *,
    live_fixture: LiveFixture,
    sample: int | None = None,
    seed: int = 0,
    on_progress: OnTotal = lambda *_: None,
) -> DriftReport:
    notes: list[str] = []
    names = _find_alike_graders(project, run, notes)
    results = Results(services.store, run)
    unusual = _find_unusual(project, results, notes)
    # Read once before any call, so that a fault in the last line costs nothing.
    count = sum(1 for _ in file)
    notes += file.warnings
    traces: Iterable[Trace] = file
    if sample is not None and sample < count:
        traces, count = heapq.nsmallest(sample, file, key=lambda t: digest([seed, t.id])), sample
    production = await _grade(
        project, services, run, names, traces, lambda done: on_progress(done, count)
    )
    suite: Patterns = Counter(
        tuple((name, grade.outcome) for name, grade in brief.grades.items())
        for brief in results.briefs()
        if brief.case_id not in unusual
    )
    tally = with_clusters(project, services.store, run, without=unusual).tally

    def of_suite(graders: set[str], name: str) -> Counts:
        return ClusteredCounts(_counts(suite, graders), design_of(tally, "rate", name))

    rows = [
        RateRow(name, _counts(production.patterns, {name}), of_suite({name}, name), trust)
        for name in names
        for trust in [
            adjust_trust(run, name, read_trust(project, name)) if name in run.tally.judges else None
        ]
    ]
    # A check that only one side can decide, such as one on `expect`, would tilt the total.
    shared = {row.name for row in rows if row.delta is not None}
    if not shared and not production.errors:
        raise StateError(
            f"no check or judge of '{run.suite}' decided both a case and a production draft",
            hint="add a check that needs only the answer, which every trace has",
            details=notes,
            code="NOT_COMPARABLE",
        )
    if production.errors:
        first = excerpt(production.errors[0], 200)
        notes.append(f"{plural(len(production.errors), 'draft')} had errors; the first: {first}")
    total = RateRow("all", _counts(production.patterns, shared), of_suite(shared, ""))
    *rows, total = add_p_values(rows, total)
    docs = LiveDocs(project, run.pins.fixture, live_fixture)
    mix, stale = _measure_suite(project, results, docs, notes)
    found = _find_gaps(production.mix, mix, with_citations=run.status != "baseline")
    report = DriftReport(
        checked=now(),
        file=file.path.name,
        run=run,
        graded=count,
        total=total,
        rows=rows,
        snapshot=docs.snapshot,
        stale=stale,
        gaps=found,
        errors=len(production.errors),
        notes=notes,
    )
    add_drift_report(services.store, run.suite, report.to_json())
    return report


def _find_unusual(project: Project, results: Results, notes: list[str]) -> set[str]:
    """The ids of the cases that are no ordinary traffic: incidents, and drafted ones."""
    run = results.run
    cases: Iterable[Case]
    if run.status == "baseline":  # its file keeps no tags
        ran = {brief.case_id for brief in results.briefs()}
        cases = (case for case in Dataset(project, run.suite) if case.id in ran)
    else:
        cases = (result.case for result in results.read(order="id"))
    tags = {case.id: as_list(case.fields.get("tags")) for case in cases}
    found = {case_id for case_id in tags if "incident" in tags[case_id]}
    if found and len(found) == run.tally.done:
        raise StateError(
            f"every case of run {run.id} is an incident, so it cannot stand for production",
            hint="add ordinary traffic with `evalconf traces to-cases --ordinary N`, and run again",
            code="NOT_COMPARABLE",
        )
    if found:
        notes.append(f"Left out of the suite's rates: {plural(len(found), 'incident')}.")
    drafted = {case_id for case_id in tags if DRAFTED in tags[case_id]} - found
    if drafted and len(found | drafted) == run.tally.done:
        raise StateError(
            f"the cases of run {run.id} were drafted from the docs, not taken from production",
            hint="add ordinary traffic with `evalconf traces to-cases --ordinary N`, and run again",
            code="NOT_COMPARABLE",
        )
    if drafted:
        notes.append(f"Left out of the suite's rates: {plural(len(drafted), 'drafted case')}.")
    return found | drafted


def _find_alike_graders(project: Project, run: Run, notes: list[str]) -> list[str]:
    """The run's checks and judges that are still defined as they were then."""
    config = project.config
    then = run.pins.graders
    today = definitions_today(project, [n for n in then if n in config.checks | config.judges])
    names = [name for name in today if not run.defines(name).isdisjoint(today[name])]
    if changed := [name for name in then if name not in names]:
        notes.append(f"Left out, as they changed after run {run.id}: {', '.join(changed)}.")
    if absent := [name for name in config.suites[run.suite].judges if name not in then]:
        notes.append(f"Left out, as run {run.id} had no judges: {', '.join(absent)}.")
    if special := [name for name in names if name not in _for_all_traffic(project, run)]:
        notes.append(
            f"Only for traces that name them, as only some cases do: {', '.join(special)}."
        )
    return names


def _for_all_traffic(project: Project, run: Run) -> list[str]:
    """The suite's own checks and judges, and those that every case names."""
    suite, counts = project.config.suites[run.suite], run.tally.checks | run.tally.judges
    everywhere = [name for name in counts if sum(counts[name].values()) == run.tally.done]
    return list(dict.fromkeys([*suite.checks, *suite.judges, *everywhere]))


async def _grade(
    project: Project,
    services: Services,
    run: Run,
    names: list[str],
    traces: Iterable[Trace],
    on_done: Callable[[int], object],
) -> _Production:
    found, config = _Production(Counter(), TrafficMix(), []), project.config
    panel, account = Panel(project, names, services), Account(services)
    # Where nobody logged what was retrieved, every citation would seem not to resolve.
    blind = [
        n for n in names if n in config.checks and config.checks[n].type == "citations_resolve"
    ]
    usual = _for_all_traffic(project, run)

    async def grade(trace: Trace) -> None:
        fields = {
            **apply_aliases(inputs_of(trace.data), config.suites[run.suite].fields),
            "id": trace.id,
        }
        # A trace may name its checks and judges, as a case does.
        checks = as_list(trace.data.get("checks") or [n for n in usual if n in config.checks])
        own = [
            *checks,
            *(n for n in usual if n in config.judges),
            *as_list(trace.data.get("judge")),
        ]
        graders = tuple(n for n in names if n in own and ("retrieved" in fields or n not in blind))
        output = Output(trace.data["draft"])
        try:
            case, output = logged_case(trace.id, trace.data["draft"], fields, graders)
            grades = await panel.grade(case, output, Caller(account, case.id))
        except UndecidedError as error:
            grades = dict.fromkeys(graders, Grade("error", str(error)))
        found.patterns[tuple((name, grade.outcome) for name, grade in grades.items())] += 1
        found.mix.add(fields, _cited_refs(project, output))
        found.errors.extend(islice((g.reason for g in grades.values() if g.outcome == "error"), 1))

    await for_each(services, traces, grade, on_done)
    return found


def _counts(patterns: Patterns, names: set[str]) -> Counts:
    counts = no_counts()
    for pattern, times in patterns.items():
        counts[combine_outcomes(outcome for name, outcome in pattern if name in names)] += times
    return counts


def _measure_suite(
    project: Project, results: Results, docs: LiveDocs, notes: list[str]
) -> tuple[TrafficMix, list[StaleCase]]:
    run, mix, stale = results.run, TrafficMix(), []
    default = project.config.suites[run.suite].fixture
    if run.status == "baseline":
        notes.append("A baseline keeps no outputs, so run the suite to have its citations checked.")
        for case in Dataset(project, run.suite):
            mix.add(case.inputs, set())
        return mix, []
    for result in results.read(order="position"):
        data, cited = result.case.fields, _cited_refs(project, result.output)
        mix.add(data, cited)
        fixture = data.get("fixture", default if default in run.pins.fixture else None)
        stale.append(
            docs.stale(result.case.id, fixture or next(iter(run.pins.fixture), None), cited)
        )
    notes += [
        f"'{name}' has no active snapshot to hold citations against." for name in docs.unchecked
    ]
    return mix, [case for case in stale if case]
