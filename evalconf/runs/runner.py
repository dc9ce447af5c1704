"""Carrying out planned runs: case after case, with confirmed failures and early stops."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from evalconf.calls.caller import Caller, Services, for_each
from evalconf.calls.errors import StopError
from evalconf.core.case import Case
from evalconf.core.errors import Exit
from evalconf.core.result import Result, Standing
from evalconf.core.run import Run, StoppedEarly
from evalconf.project.loading import Project
from evalconf.runs.archive import claim_run
from evalconf.runs.baseline import read_baseline
from evalconf.runs.open_run import OpenRun
from evalconf.runs.plan import Plan, count_use
from evalconf.runs.project_files import collect_project_files
from evalconf.runs.verdict import (
    apply_baseline,
    exit_code_of,
    failures_of,
    failures_to_break,
    is_undecided,
    may_be_chance,
    settle,
)
from evalconf.runs.warnings import list_warnings
from evalconf.stats.paired import LEAST_DRAWS, failures_to_confirm
from evalconf.store.database import Store
from evalconf.store.results import Results
from evalconf.store.runs import keep_project_files, list_runs

if TYPE_CHECKING:
    from evalconf.runs.compare.findings import Comparison
    from evalconf.runs.compare.ranking import Ranking

OnProgress = Callable[[Run], object]
_LEAD = 6  # for each call in flight, the cases that may be begun before an early stop is known

# A case that was flaky in the baseline must fail this many times as often as one that was not.
_FLAKY_FACTOR = 3


class EarlyStop(Protocol):
    """Follows a run's results, and says when its verdict is certain."""

    cases: list[Case]  # in the order in which they are to be counted

    def see(self, result: Result) -> StoppedEarly | None:
        """Count one more result, and return the stop once the verdict is clear."""


class _UntilStop:
    """Gives cases until an early stop.

    Results are counted in the cases' order. As they finish, quick ones would come first.
    """

    def __init__(
        self, early_stop: EarlyStop, work: Callable[[Case], Awaitable[Result]], lead: int
    ) -> None:
        """`lead` is how many cases may be begun past one that is slow."""
        self.stop: StoppedEarly | None = None
        self._early_stop, self._work = early_stop, work
        self._waiting: dict[str, Result] = {}
        self._counted = 0
        self._room = asyncio.Semaphore(lead)

    def __iter__(self) -> Iterator[Case]:
        for case in self._early_stop.cases:
            if self.stop:
                return
            yield case

    async def work(self, case: Case) -> None:
        await self._room.acquire()
        if not self.stop:
            self._waiting[case.id] = await self._work(case)
        cases = self._early_stop.cases
        while not self.stop and (result := self._next(cases)):
            self._counted += 1
            self.stop = self._early_stop.see(result)
            self._room.release()
        if self.stop:
            self._room.release()  # so that each case that still waits gets to see the stop

    def _next(self, cases: list[Case]) -> Result | None:
        is_left = self._counted < len(cases)
        return self._waiting.pop(cases[self._counted].id, None) if is_left else None


class Batch(Struct):
    """What one command found: its runs, and the comparisons and rankings that follow from them."""

    runs: list[Run]
    warnings: list[str] = []
    recorded: dict[str, int] = {}  # responses, by file
    stopped_by: StopError | None = None
    comparisons: list["Comparison"] = []  # within each suite, the first target against each other
    rankings: list["Ranking"] = []  # of a grid, for each suite
    planted: dict[str, dict[str, Any]] = {}  # what the JSON of a run gains, by its id

    @property
    def exit_code(self) -> Exit:
        return exit_code_of(self.runs)


async def execute_plans(
    project: Project,
    plans: list[Plan],
    services: Services,
    on_progress: OnProgress,
    early_stops: Mapping[str, EarlyStop],
) -> Batch:
    """Run the plans in turn. A plan whose run is in the store already is resumed.

    `early_stops` are by the id of the run that each may stop.
    """
    batch = Batch([plan.run for plan in plans])
    open_runs = [await OpenRun.start(project, plan, services) for plan in plans]
    resuming = open_runs[0].account.resuming
    with ExitStack() as claims:
        for run in batch.runs:
            claims.enter_context(claim_run(project.home, run.id))
        if not resuming:
            _register(project, services.store, open_runs)
            batch.warnings += _count_holdout_uses(project, batch.runs)
        for open_run in open_runs:
            called = Counter(open_run.run.usage.called_models if resuming else ())
            try:
                with open_run.filling():
                    await _run_cases(open_run, on_progress, early_stops.get(open_run.run.id))
            except StopError as error:
                batch.stopped_by = error
                break
            finally:
                batch.recorded |= open_run.recorded
            batch.warnings += list_warnings(project, services, open_run.plan, called)
    if resuming:
        batch.runs = _with_finished_runs(project, services.store, batch.runs)
    return batch


def _register(project: Project, store: Store, open_runs: list[OpenRun]) -> None:
    """Store every run before the first starts, so that --resume finds them all."""
    files = [collect_project_files(project, one.run) for one in open_runs]
    with store.transaction():
        for open_run, own in zip(open_runs, files, strict=True):
            open_run.register()
            keep_project_files(store, open_run.run, own)


def _count_holdout_uses(project: Project, runs: list[Run]) -> list[str]:
    return [
        f"this is use {count_use(project, run)} of the holdout '{run.suite}'; "
        "each change that is made after looking at it makes it less of one"
        for run in runs
        if project.config.suites[run.suite].holdout
    ]


def _with_finished_runs(project: Project, store: Store, resumed: list[Run]) -> list[Run]:
    """The command's other runs still count: their failures have not gone away."""
    by_id, runs = {run.id: run for run in resumed}, []
    for run in list_runs(store, batch=resumed[0].batch)[::-1]:
        if run.id in by_id:
            runs.append(by_id[run.id])
        elif run.complete:
            settle(Results(store, run), read_baseline(project, run.suite, run.target))
            runs.append(run)
    return runs


async def _run_cases(
    open_run: OpenRun, on_progress: OnProgress, early_stop: EarlyStop | None
) -> None:
    run, plan, services = open_run.run, open_run.plan, open_run.account.services
    confirmer = Confirmer(open_run) if run.scope.confirm else None
    on_progress(run)

    async def work(case: Case) -> Result:
        result = apply_baseline(await open_run.evaluate(case), plan.baseline, run)
        if confirmer:
            result = await confirmer.confirm(result)
        open_run.add(result)
        return result

    def save(_: int) -> None:
        if open_run.has_unsaved:
            open_run.commit()
            on_progress(run)

    if early_stop:
        cases = _UntilStop(early_stop, work, _LEAD * services.options.concurrency)
        await for_each(services, cases, cases.work, save)
        run.stopped_early = None if open_run.is_whole else cases.stop
    else:
        left = (case for case in plan.cases() if case.id not in open_run.done)
        await for_each(services, left, work, save)


class Confirmer:
    """Tries a failing case again, until it passes or has failed too often for chance."""

    def __init__(self, open_run: OpenRun) -> None:
        plan, account = open_run.plan, open_run.account
        baseline = plan.baseline
        draws = baseline.run.scope.repeat if baseline and baseline.has_repeats else LEAST_DRAWS
        # By the whole suite, so that its shards agree, and with its share of the tier's alarms.
        self._failures = failures_to_confirm(len(plan.dataset) * plan.run.scope.suites, draws)
        self._plan, self._evaluator, self._account = plan, open_run.evaluator, account
        self._stored_only = replace(account, services=account.services.offline())

    async def confirm(self, result: Result) -> Result:
        """A case blocks only once it has failed on every draw. The rates keep the first ones."""
        run, baseline, case = self._plan.run, self._plan.baseline, result.case
        if not self._is_in_doubt(result):
            return result
        # A replay needs no key, so it has only the draws that were stored with it.
        is_recorded = result.output is not None and result.output.usage.origin == "recorded"
        is_replay = is_recorded or self._account.services.options.offline
        account = self._stored_only if is_replay else self._account
        while self._is_in_doubt(result):
            drawn = len(result.attempts) + len(result.redraws)
            draw = await self._evaluator.attempt(case, Caller(account, case.id, drawn))
            if is_replay and is_undecided(draw, result, run):
                break
            result = apply_baseline(replace(result, redraws=(*result.redraws, draw)), baseline, run)
        return result

    def _is_in_doubt(self, result: Result) -> bool:
        run, baseline = self._plan.run, self._plan.baseline
        drawn = len(result.attempts) + len(result.redraws)
        needed = failures_to_break(result, baseline, run)
        if result.standing == Standing.KNOWN:
            return needed is not None and drawn < needed
        if result.standing != Standing.NEW or (needed is not None and drawn >= needed):
            return False
        return may_be_chance(result, baseline, run) and drawn < self._failures_needed(result)

    def _failures_needed(self, result: Result) -> int:
        baseline = self._plan.baseline
        if entry := baseline and baseline.entry(result.case):
            for draw in (*result.attempts, *result.redraws):
                failed = failures_of(draw, result, entry, self._plan.run)
                if {entry.results.get(name) for name in failed} == {"fail"}:
                    return _FLAKY_FACTOR * self._failures
        return self._failures
