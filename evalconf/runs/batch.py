"""One command's runs: starting them, and holding them against each other or an earlier run."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from evalconf.calls.budget import Budget
from evalconf.calls.caller import (
    Account,
    CallEstimate,
    DryCaller,
    Services,
    awith_services,
    with_services,
)
from evalconf.calls.python.functions import Functions
from evalconf.core.case import Case
from evalconf.core.errors import InputError, StateError, notify
from evalconf.core.json_files import json_line
from evalconf.core.result import Result
from evalconf.core.run import CallOptions, Run, Selection, StoppedEarly
from evalconf.core.tally import cluster_key
from evalconf.project.failure_modes import drop_measured_modes
from evalconf.project.loading import Project
from evalconf.project.pins import default_target
from evalconf.runs.archive import name_in_words, named_runs, resolve_run
from evalconf.runs.clusters import suite_clusters
from evalconf.runs.compare.comparison import PairedCases, compare_runs
from evalconf.runs.compare.findings import LOSSES, Comparison
from evalconf.runs.compare.pairing import index_by_case, make_brief, shared_repeats
from evalconf.runs.compare.twins import planted_json
from evalconf.runs.evaluator import Evaluator, make_target_setup
from evalconf.runs.plan import Plan, plan_resumption, plan_runs
from evalconf.runs.recording import open_recording
from evalconf.runs.runner import Batch, OnProgress, execute_plans
from evalconf.runs.targets.retrieval import without_oracle
from evalconf.stats.paired import (
    LEAST_CLUSTERS_TO_STOP,
    LEAST_PAIRS,
    Paired,
    Verdict,
    heads_for_a_verdict,
    settled_verdict,
)
from evalconf.store.database import Store, open_store
from evalconf.store.results import Results

if TYPE_CHECKING:
    from evalconf.runs.compare.ranking import Ranking

OnStart = Callable[[list[Run]], object]

_LOOKS_UP_TO = 50

DAYS_A_MONTH = 30


def run_batch(
    project: Project,
    selection: Selection,
    options: CallOptions,
    *,
    resume: bool = False,
    dask: str | None = None,
    on_start: OnStart = lambda _: None,
    on_progress: OnProgress = lambda _: None,
    budget: Budget | None = None,
) -> Batch:
    """Plan and carry out one command's runs. A `budget` is one that earlier runs have drawn on."""
    functions = Functions(project.root)
    if dask:
        from evalconf.runs.dask import DaskFunctions

        functions = DaskFunctions(project, dask)
    # None of the user's code runs until the plans have passed the lock.
    with functions.warming_up() if _may_run_python(project, selection) else nullcontext():
        if resume:
            with open_store(project.home) as store:
                plans = plan_resumption(project, store, selection, options)
            began = plans[0].run.scope
            options = replace(options, no_cache=began.no_cache, record=began.record)
        else:
            plans = plan_runs(project, selection)
        on_start([plan.run for plan in plans])
    work = partial(_run_and_compare, project, plans, selection, on_progress, budget=budget)
    return with_services(project, options, work, functions)


def _may_run_python(project: Project, selection: Selection) -> bool:
    config = project.config
    suites = (name for name in config.suites if name in (selection.suites or [name]))
    names = selection.targets or [default_target(project, suite) or "" for suite in suites]
    return any(target.python for name, target in config.targets.items() if name in names)


async def arun_batch(
    project: Project, selection: Selection, options: CallOptions, functions: Functions
) -> Batch:
    """Do what `run_batch` does, on the loop that is running."""
    work = partial(
        _run_and_compare, project, plan_runs(project, selection), selection, lambda _: None
    )
    return await awith_services(project, options, work, functions)


async def _run_and_compare(
    project: Project,
    plans: list[Plan],
    selection: Selection,
    on_progress: OnProgress,
    services: Services,
    budget: Budget | None = None,
) -> Batch:
    store = services.store
    if budget:
        services.budget = budget.on_new_loop()
    # Found before the runs are stored, so that what cannot work is refused before any call.
    references: dict[str, Run] = {}
    early_stops: dict[str, ComparisonStop] = {}
    for plan in plans if selection.against or selection.early_stop else ():
        reference = _find_reference(project, store, plan.run, selection.against or "baseline")
        references[plan.run.id] = reference
        if selection.early_stop:
            early_stops[plan.run.id] = _make_early_stop(store, reference, plan)
    batch = await execute_plans(project, plans, services, on_progress, early_stops)
    for one in batch.runs:
        drop_measured_modes(project, one)
    batch.planted = {run.id: planted_json(Results(store, run)) for run in batch.runs}
    is_grid = bool(plans[0].run.scope.overrides)
    if not (references or is_grid):
        batch.comparisons = [*_compare_targets(store, batch), *_compare_with_oracle(store, batch)]
        return batch
    comparisons = compare_with_references(project, store, batch.runs, references)
    for comparison in comparisons:
        comparison.against = name_in_words(selection.against or "")
    batch.rankings = rank_variants(project, store, batch.runs) if is_grid else []
    batch.comparisons = comparisons or list(_compare_with_oracle(store, batch))
    return batch


def list_planned_runs(project: Project, selection: Selection) -> list[tuple[Run, list[Case]]]:
    """The runs that `run` would make, and their cases. Nothing is called or stored."""
    return [(plan.run, list(plan.cases())) for plan in plan_runs(project, selection)]


class Estimate(Struct, frozen=True):
    """What a dry run foresees, with a line for each target and grader of each run."""

    lines: list[CallEstimate]

    def total(self, column: str) -> Any:
        values = [getattr(line, column) for line in self.lines]
        return None if None in values else sum(values)

    def monthly(self, runs_a_day: float) -> dict[str, float | None]:
        """The cost of a month, with the cache as it is now and with nothing cached."""
        totals = {column: self.total(column) for column in ("cost", "full_cost")}
        return {k: v and v * runs_a_day * DAYS_A_MONTH for k, v in totals.items()}


async def estimate_runs(project: Project, plans: list[Plan], services: Services) -> Estimate:
    """Go through the plans' cases, counting each call in place of making it."""
    from evalconf.runs.search import with_searches

    found = Estimate([])
    for plan in plans:
        run, line = (
            plan.run,
            partial(CallEstimate, plan.run.suite, plan.run.target, variant=plan.run.scope.variant),
        )
        judges = [name for name in run.pins.judges if project.config.judges[name].model]
        checks = [name for name in run.pins.checks if project.config.checks[name].embedder]
        lines = {"": line("generation", run.target)}
        lines |= {name: line("check", name) for name in checks}
        lines |= {name: line("judge", name) for name in judges}
        recording = open_recording(project, run)
        embedding = line("embedding", "for the search")
        searched = with_searches(project, plan, services, recording, estimate=embedding)
        setup = make_target_setup(project, searched, services)
        if setup.settings.python:
            from evalconf.runs.targets.python import start_application

            # What it calls as it is imported must be stored already, since nothing may be paid.
            await start_application(setup, Account(services.offline(), recording=recording))
        evaluator = Evaluator.of(project, searched, services, [*checks, *judges])
        account = Account(services, recording=recording)
        for case in plan.cases():
            await evaluator.evaluate(case, partial(DryCaller, lines, account), run.scope.repeat)
        found.lines.extend([*lines.values(), embedding] if embedding.live else lines.values())
    return found


def dry_run(project: Project, selection: Selection, options: CallOptions) -> Estimate:
    """Estimate the calls and the cost of what `run` would do."""
    work = partial(estimate_runs, project, plan_runs(project, selection))
    return with_services(project, replace(options, budget=None), work)


def rerun_case(project: Project, like: Run, case_id: str) -> tuple[Run, Result]:
    """One case, as the project is now. After an edit the lock is stale, so it runs unlocked."""
    selection = Selection(
        tier=like.tier,
        suites=[like.suite],
        targets=[like.target],
        cases=[case_id],
        where={},
        repeat=like.scope.repeat,
    )
    sets = [f"{path}={json_line(value).strip()}" for path, value in like.scope.overrides.items()]
    selection = replace(selection, sets=sets, oracle=like.scope.oracle)
    try:
        batch = run_batch(project, selection, CallOptions())
    except StateError as error:
        if not error.code.startswith("LOCK_"):
            raise
        batch = run_batch(project, replace(selection, unlocked=True), CallOptions())
    if batch.stopped_by:
        raise batch.stopped_by
    with open_store(project.home) as store:
        return batch.runs[0], next(Results(store, batch.runs[0]).read())


def _compare_with_oracle(store: Store, batch: Batch) -> Iterator["Comparison"]:
    """Each run with --oracle, against the last one that differs from it in that alone."""
    for run in batch.runs:
        if run.scope.oracle and run.total and not batch.stopped_by:
            if usual := without_oracle(store, run):
                yield compare_runs(store, usual, run)
            else:
                batch.warnings.append(
                    f"to see what a better search could gain on {run.suite}, run it without "
                    f"--oracle too, and then `evalconf compare latest {run.id}`"
                )


def _compare_targets(store: Store, batch: Batch) -> list["Comparison"]:
    first: dict[str, Run] = {}
    later = [run for run in batch.runs if run.total and first.setdefault(run.suite, run) is not run]
    if batch.stopped_by or not later:
        return []
    return [compare_runs(store, first[run.suite], run) for run in later]


class ComparisonStop:
    """Stops a run once `compare`'s verdict on all cases is certain. Clusters are drawn whole."""

    def __init__(self, store: Store, before: Run, plan: Plan) -> None:
        self._before, self._after = before, plan.run
        self._repeats = shared_repeats(before, plan.run)
        olds = index_by_case(Results(store, before), self._repeats)
        cases = list(plan.cases())
        self._olds = {c.id: old for c in cases if (old := olds.get((c.id, c.hash)))}
        path = suite_clusters(plan.dataset)
        clusters = {case.id: cluster_key(case, path) for case in cases} if path else None
        draws = clusters or {case.id: case.id for case in cases}

        def turn(case: Case) -> tuple[bool, bytes]:
            # Seeded by the dataset, so that the same experiment stops at the same case.
            lot = sha256(f"{plan.run.pins.cases}{draws[case.id]}".encode())
            return case.id not in self._olds, lot.digest()

        self.cases = sorted(cases, key=turn)
        lasts = {draws[case.id]: case.id for case in self.cases if case.id in self._olds}
        self._ends, self._drawn = set(lasts.values()), 0
        self._counts = PairedCases(
            store, before, plan.run, by=None, renewed=[], cluster=path, clusters=clusters
        )
        self._a_score_moved = False
        if obstacle := self._obstacle():
            raise StateError(
                f"--early-stop cannot compare with run {before.id}: {obstacle}",
                hint="name another run with --against, or leave out --early-stop",
                code="NOT_COMPARABLE",
            )

    @property
    def pairs(self) -> int:
        return len(self._olds)

    @property
    def draws(self) -> int:
        return len(self._ends)

    def _obstacle(self) -> str:
        if self._before.cut_short:
            return "it did not finish"
        if not self._olds:
            return "it has none of these cases"
        if self._repeats is None:
            return "the number of repeats differs"
        if self._counts.redefined:
            return f"{', '.join(self._counts.redefined)} had another definition then"
        alike = self._counts.alike
        grades = (g for old in self._olds.values() for n, g in old.grades.items() if n in alike)
        if not any(grade.outcome in ("pass", "fail") for grade in grades):
            return "no code check or trusted judge of this run passed or failed a case there"
        return ""

    def see(self, result: Result) -> StoppedEarly | None:
        if not (old := self._olds.get(result.case.id)):
            return None
        self._counts.add(old, make_brief(result, self._repeats))
        if result.case.id not in self._ends:
            return None
        self._drawn += 1
        # A look goes through every cluster so far, so it is not taken after each of thousands.
        if self._counts.clusters and self._drawn % (1 + self._drawn // _LOOKS_UP_TO):
            return None
        seen, verdict = self._counts.total.seen.total(), self._verdict(self._drawn)
        return StoppedEarly(seen, self._after.total, verdict, self._before.id) if verdict else None

    def _verdict(self, seen: int) -> Verdict | None:
        counts, table = self._counts, self._counts.total.table
        verdict = settled_verdict(table, seen, self.draws)
        if verdict in (None, "worse"):
            return verdict

        def is_in_sight(one: Paired) -> bool:
            return heads_for_a_verdict(one, seen, self.draws)

        # Cases that are lost to errors or to `na` could still overturn it.
        losses = map(counts.total.against, LOSSES)
        if any(is_in_sight(lost) for lost in losses if lost.broke > lost.fixed):
            return None
        if verdict == "better":
            return verdict
        # "No change" would mislead while one check or score is on its way to a verdict.
        if self._a_score_moved or any(is_in_sight(one.table) for one in counts.by_name.values()):
            return None
        scores = (row for row in counts.scores.as_family() if not row.only_outcomes)
        self._a_score_moved = any(row.verdict != "inconclusive" for row in scores)
        return None if self._a_score_moved else verdict


def _find_reference(project: Project, store: Store, run: Run, name: str) -> Run:
    """The run is not stored yet, so the one before it is still the latest."""
    name = "latest" if name == "previous" else name
    named = named_runs(store, name, run.suite)
    target = None if len(named) == 1 else run.target
    found = resolve_run(project, store, name, run.suite, target)
    if found.suite != run.suite:
        raise InputError(
            f"--against: run {found.id} is of the suite '{found.suite}', not of '{run.suite}'",
            hint=f"pass --suite {found.suite}",
        )
    return found


def _make_early_stop(store: Store, reference: Run, plan: Plan) -> ComparisonStop:
    made = ComparisonStop(store, reference, plan)
    if made.pairs <= LEAST_PAIRS:
        notify(f"--early-stop needs over {LEAST_PAIRS} cases, so {plan.run.suite} runs whole")
    elif made.draws <= LEAST_CLUSTERS_TO_STOP:
        notify(
            f"--early-stop needs over {LEAST_CLUSTERS_TO_STOP} clusters, so "
            f"{plan.run.suite} runs whole"
        )
    return made


def compare_with_references(
    project: Project, store: Store, runs: list[Run], references: dict[str, Run]
) -> list[Comparison]:
    """Compare each run with its reference. `references` are by the id of the run."""
    found = []
    for run in (run for run in runs if run.id in references and run.tally.done):
        try:
            found.append(compare_runs(store, references[run.id], run, common=True, project=project))
        except StateError as error:
            notify(f"run {run.id} cannot be compared with {references[run.id].id}: {error.cause}")
    return found


def rank_variants(project: Project, store: Store, runs: list[Run]) -> list["Ranking"]:
    """Rank the runs of each suite that ran in several variants."""
    from evalconf.runs.compare.ranking import rank_runs

    found = []
    for suite in dict.fromkeys(run.suite for run in runs):
        with suppress(StateError):  # nothing was decided, which the runs' summaries then say
            if (own := [run for run in runs if run.suite == suite])[1:]:
                found.append(rank_runs(store, own, project=project))
    return found
