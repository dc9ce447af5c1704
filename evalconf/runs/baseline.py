"""Baselines: the failures that a team knows of, in a committed file per suite and target."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET, ValidationError, convert, to_builtins
from msgspec.structs import replace

from evalconf.core.case import Case, Place
from evalconf.core.errors import InputError, StateError, notify
from evalconf.core.files import check_version, read_text, shown_path
from evalconf.core.hashing import digest, short_hash
from evalconf.core.json_files import parse_json
from evalconf.core.result import Attempt, Result, Standing
from evalconf.core.run import Run, Scope
from evalconf.core.tally import ClusterTally, Tally
from evalconf.core.text import plural
from evalconf.project.baseline import BASELINE_VERSION, BaselineFile, KnownCase, write_baseline
from evalconf.project.cases import Dataset
from evalconf.project.loading import Project
from evalconf.runs.clusters import cluster_keys
from evalconf.stats.paired import LEAST_DRAWS
from evalconf.store.database import Store
from evalconf.store.results import Results
from evalconf.store.runs import add_run, runs_by_prefix


class Baseline(NamedTuple):
    """A baseline file as it was read: its run, and what it knows of each case."""

    run: Run  # as far as the file tells of it
    cases: dict[str, KnownCase]
    redefined: Sequence[str] = ()  # the graders that are others in the run at hand
    flaky_cases: int = 0  # those with a grader that both passed and failed

    @property
    def has_repeats(self) -> bool:
        """Whether it keeps several attempts of each case."""
        return self.run.has_draws and self.run.scope.repeat > 1

    def for_run(self, run: Run) -> "Baseline":
        return self._replace(redefined=run.redefined_since(self.run))

    def known(self, case_id: str, case_hash: str) -> KnownCase | None:
        """An edited case has none: what was known was known of another case."""
        entry = self.cases.get(case_id)
        return entry if entry and entry.hash == case_hash else None

    def entry(self, case: Case) -> KnownCase | None:
        """What is known of it by the graders that are still the same."""
        entry = self.known(case.id, case.hash)
        if not (entry and self.redefined):
            return entry
        return replace(
            entry, results={n: o for n, o in entry.results.items() if n not in self.redefined}
        )

    def results(self) -> Iterator[Result]:
        without_inputs = replace(self.run, scope=Scope())  # so no judge can be told to block
        repeats = self.run.scope.repeat if self.run.has_draws else 1
        for position, (case_id, entry) in enumerate(self.cases.items()):
            case = Case.of(case_id, {}, origin=Place(position=position), hash=entry.hash)
            drawn = {
                n: entry.draws.get(n) or [worst] * repeats for n, worst in entry.results.items()
            }
            attempts = (
                Attempt(None, {n: entry.grade_with(n, drawn[n][at]) for n in drawn})
                for at in range(repeats)
            )
            yield set_standing(
                replace(Result.of(case, *attempts), flaky=entry.flaky), entry, without_inputs
            )


def set_standing(result: Result, entry: KnownCase | None, run: Run) -> Result:
    """The result with its standing, given what the baseline knows of its case."""
    known = [name for name, outcome in entry.results.items() if outcome == "fail"] if entry else []
    if not known and result.outcome in ("pass", "na"):
        return result

    blocks = partial(run.blocks, case=result.case.fields)
    failed = [name for name, grade in result.grades.items() if grade.outcome == "fail"]
    # One pass is no news of a grader that also passed in some of the baseline's draws.
    flaky = [name for name, drawn in entry.draws.items() if "pass" in drawn] if entry else []
    passed = [name for name, grade in result.grades.items() if grade.outcome == "pass"]
    is_settled = len(result.attempts) >= LEAST_DRAWS
    fixed = tuple(n for n in known if n in passed and (is_settled or n not in flaky))
    still = tuple(name for name in failed if name in known)
    blocking = tuple(name for name in failed if name not in known and blocks(name))
    if result.outcome == "fail":
        tolerated = Standing.KNOWN if any(map(blocks, still)) else Standing.ADVISORY
        standing = Standing.NEW if blocking else tolerated
    else:
        fine = Standing.FIXED if fixed else Standing.FINE
        standing = Standing.ERROR if result.outcome == "error" else fine
    is_flaky = result.flaky or (run.scope.repeat == 1 and any(name in flaky for name in still))
    return replace(
        result, standing=standing, blocking=blocking, known=still, fixed=fixed, flaky=is_flaky
    )


def baseline_path(project: Project, suite: str, target: str) -> Path:
    return project.root / "suites" / suite / f"baseline.{target}.json"


def read_baseline(project: Project, suite: str, target: str) -> Baseline | None:
    """The committed baseline of a suite and target, if there is one."""
    path = baseline_path(project, suite, target)
    return parse_baseline(read_text(path), path, suite, target) if path.exists() else None


def parse_baseline(text: str, path: Path, suite: str, target: str) -> Baseline:
    """Read the text of a baseline file. `path` names it in an error."""
    data = parse_json(text, path)
    check_version(path, data.get("version") if isinstance(data, dict) else None, BASELINE_VERSION)
    try:
        file = convert(data, BaselineFile)
    except ValidationError as error:
        raise InputError(
            f"{shown_path(path)} is damaged: {error}",
            hint="restore it from git, or delete it and run `evalconf baseline set latest`",
        ) from None
    run = Run(
        # Named after its content, so that a changed file is never taken for the one before.
        id=f"baseline-{short_hash(digest(data))}",
        batch=file.run,
        suite=suite,
        target=target,
        tier=file.tier,
        started=file.started,
        total=len(file.cases),
        pins=file.pins,
        scope=Scope(judges=file.judges, repeat=file.repeat, tier_where=file.where),
        has_baseline=True,
        meanings=file.meanings,
        has_draws=file.version > 1,
        tally=Tally.of(file.pins.checks, file.pins.judges, {}, file.scales),
        status="baseline",
        git_commit=file.git_commit,
        trust=file.trust,
    )
    run.tally.clusters = ClusterTally(file.cluster) if file.cluster else None
    return Baseline(run, file.cases, flaky_cases=sum(map(_is_flaky, file.cases.values())))


def _is_flaky(case: KnownCase) -> bool:
    return any({"pass", "fail"} <= set(outcomes) for outcomes in case.draws.values())


def load_baseline_run(store: Store, baseline: Baseline) -> Run:
    """The baseline as a run: the very run where this store has it, else one without outputs."""
    for original in runs_by_prefix(store, baseline.run.batch):
        if _worst(collect_known_cases(Results(store, original))) == _worst(baseline.cases):
            return original
    with store.transaction():
        if loaded := runs_by_prefix(store, baseline.run.id):
            return loaded[0]
        run = replace(baseline.run, tally=baseline.run.tally.emptied())
        results = list(baseline.results())
        for result in results:
            run.tally.add(result, baseline.cases[result.case.id].cluster)
        add_run(store, run)
        Results(store, run).add(results)
    return run


def as_baseline_file(results: Results) -> BaselineFile:
    """A run without its inputs and outputs, as a baseline holds it."""
    run, scope, cost = results.run, results.run.scope, results.run.tally.full_cost
    return BaselineFile(
        version=BASELINE_VERSION,
        suite=run.suite,
        target=run.target,
        tier=run.tier,
        judges=scope.judges,
        repeat=scope.repeat,
        where=scope.tier_where,
        run=run.id,
        started=run.started,
        git_commit=run.git_commit,
        pins=run.pins,
        trust=run.trust,
        cases=collect_known_cases(results),
        meanings=run.meanings,
        scales=run.tally.scales,
        cost=UNSET if cost is None else round(cost / scope.repeat, 6),
        cluster=run.tally.clusters.path if run.tally.clusters else UNSET,
    )


def set_baseline(project: Project, results: Results) -> Path:
    """Write a run's outcomes as the baseline, and give the file's path."""
    run = results.run
    if obstacle := find_baseline_obstacle(run):
        raise StateError(
            f"run {run.id} cannot become the baseline: {obstacle[0]}",
            hint=obstacle[1],
            code="NOT_A_BASELINE",
        )
    file = as_baseline_file(results)
    try:
        earlier = read_baseline(project, run.suite, run.target)
    except InputError:  # setting a baseline is how a damaged one is mended
        earlier = None
    if earlier:
        file = _with_cases_not_run(
            project, _with_judges_not_asked(project, file, earlier), earlier, run
        )
    path = baseline_path(project, run.suite, run.target)
    write_baseline(path, to_builtins(file))
    return path


def _with_judges_not_asked(project: Project, file: BaselineFile, earlier: Baseline) -> BaselineFile:
    """A run that asked no judge says nothing of them, so what was known stays."""
    old = earlier.run
    judges = [
        n for n in old.pins.judges if n in project.config.judges and n not in file.pins.graders
    ]
    if file.judges != "off" or not judges:
        return file
    cases = dict(file.cases)
    for case_id, case in file.cases.items():
        if known := earlier.known(case_id, case.hash):
            kept = _only(known, judges, file.repeat)
            cases[case_id] = replace(
                case,
                results=case.results | kept.results,
                draws=case.draws | kept.draws,
                flaky=case.flaky or bool(kept.draws),
            )
    notify(f"this run asked no judge, so the baseline keeps the outcomes of {', '.join(judges)}")
    return replace(
        file,
        judges=old.scope.judges,
        pins=replace(file.pins, judges={name: old.pins.judges[name] for name in judges}),
        trust={name: one for name, one in old.trust.items() if name in judges},
        meanings={n: one for n, one in old.meanings.items() if n in judges} | file.meanings,
        cases=cases,
    )


def _with_cases_not_run(
    project: Project, file: BaselineFile, earlier: Baseline, run: Run
) -> BaselineFile:
    """A tier that takes some of the cases says nothing of the others."""
    if not file.where or run.suite not in project.config.suites:
        return file
    graders = file.pins.graders.keys() - run.redefined_since(earlier.run)
    others = {
        case.id: _only(known, graders, file.repeat)
        for case in Dataset(project, run.suite)
        if case.id not in file.cases and (known := earlier.known(case.id, case.hash))
    }
    cases = dict(sorted((file.cases | others).items()))
    return replace(file, where={}, cases=cases) if others else file


def _only(case: KnownCase, graders: Collection[str], repeat: int) -> KnownCase:
    """What is known by these graders. Draws fit only a file with as many repeats."""
    return replace(
        case,
        results={name: one for name, one in case.results.items() if name in graders},
        draws={n: one for n, one in case.draws.items() if n in graders and len(one) == repeat},
        scores={name: one for name, one in case.scores.items() if name in graders},
        causes={name: one for name, one in case.causes.items() if name in graders},
    )


def collect_known_cases(results: Results) -> dict[str, KnownCase]:
    """A run's results as a baseline keeps them, by case id."""
    cases, clusters = {}, results.run.tally.clusters
    keys = cluster_keys(results, clusters.path) if clusters else {}
    for brief in results.briefs():
        whole = results.get(brief.case_id) if results.run.scope.repeat > 1 else None
        drawn = (
            {n: [a.grades[n].outcome for a in whole.attempts] for n in brief.grades}
            if whole
            else {}
        )
        draws = {name: outcomes for name, outcomes in drawn.items() if len(set(outcomes)) > 1}
        worst = {name: grade.outcome for name, grade in brief.grades.items()}
        scores = {name: g.score for name, g in brief.grades.items() if g.score is not None}
        causes = {name: g.blame.cause for name, g in brief.grades.items() if g.blame}
        cases[brief.case_id] = KnownCase(
            hash=brief.case_hash,
            results=worst,
            flaky=brief.flaky,
            draws=draws,
            scores=scores,
            causes=causes,
            cluster=keys.get(brief.case_id),
        )
    return cases


def _worst(cases: dict[str, KnownCase]) -> dict[str, KnownCase]:
    """All that every version of the file holds."""
    return {
        case_id: KnownCase(case.hash, case.results, case.flaky) for case_id, case in cases.items()
    }


def find_baseline_obstacle(run: Run) -> tuple[str, str] | None:
    """Why a run cannot become the baseline and what to do, or None where it can."""
    if run.status == "baseline":
        return "it is the baseline already", "name a run, such as `latest`"
    if run.scope.snapshot:
        return "the gate ran it, on a snapshot", "run the tier with `evalconf run`"
    if flags := " and ".join(run.scope.departures):
        return f"it ran with {flags}", f"run the tier without {flags}"
    if run.scope.filtered:
        return "it ran only some of the cases", "run the tier without --case, --where and --shard"
    if run.scope.unlocked:
        return "it ran with --unlocked", "run `evalconf lock`, then run the tier again"
    if run.untested:
        return run.untested, "mend the checks or the cases, then run the tier again"
    if not run.complete:
        if run.status != "finished":
            return "it is incomplete (it did not finish)", "finish it with `evalconf run --resume`"
        errors = plural(run.tally.with_errors, "case")
        again = f"mend their cause, then run `evalconf run --tier {run.tier}`"
        return f"it is incomplete ({errors} had errors)", again
    return None
