"""Opening a planned run, filling it with results, and closing it. `run` and the gate both do."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from evalconf.calls.caller import Account, Caller, Services
from evalconf.calls.recording import Recording
from evalconf.core.case import Case
from evalconf.core.environment import now
from evalconf.core.result import Result
from evalconf.core.run import RunStatus
from evalconf.project.loading import Project
from evalconf.runs.evaluator import Evaluator, make_target_setup
from evalconf.runs.plan import Plan
from evalconf.runs.recording import Recorder, open_recording
from evalconf.runs.verdict import settle
from evalconf.store.results import Results
from evalconf.store.runs import add_run, update_run


class OpenRun:
    """A run under way. Its plan says what was asked, and its results what was found.

    Making one shows all that can be wrong with the project, before anything is stored.
    """

    def __init__(
        self,
        project: Project,
        plan: Plan,
        services: Services,
        *,
        scratch_of: str | None = None,
        recording: Recording | None = None,
    ) -> None:
        """Responses that the cache would not give again are kept under the name `scratch_of`."""
        self._project, self._services = project, services
        self.run = run = plan.run
        self._recording = recording or open_recording(project, run)
        if run.pins.search:
            from evalconf.runs.search import with_searches

            plan = with_searches(project, plan, services, self._recording)
        self.plan = plan
        self.evaluator = Evaluator.of(project, plan, services, run.pins.graders)
        # With one call a case, its result is committed as soon as its response would be.
        calls_again = run.pins.judges or run.scope.repeat > 1 or run.scope.confirm
        if not scratch_of and (calls_again or project.config.targets[run.target].takes_turns):
            scratch_of = run.id
        self.account = Account(
            services=services,
            spending=run.usage,
            recording=self._recording,
            scratch_of=scratch_of,
            resuming=bool(run.number),
        )
        self.done: set[str] = set()  # the cases that an earlier try has finished
        self._pending: list[Result] = []
        self._recorder: Recorder | None = None

    @classmethod
    async def start(
        cls, project: Project, plan: Plan, services: Services, *, scratch_of: str | None = None
    ) -> "OpenRun":
        """Make one after importing its application, whose calls on import belong to the run."""
        recording = open_recording(project, plan.run)
        setup = make_target_setup(project, plan, services)
        if setup.settings.python and setup.settings.capture:
            from evalconf.runs.targets.python import start_application

            account = Account(services, spending=plan.run.usage, recording=recording)
            await start_application(setup, account)
        return cls(project, plan, services, scratch_of=scratch_of, recording=recording)

    @property
    def recorded(self) -> dict[str, int]:
        """The responses that --record has saved, by file."""
        return self._recorder.saved if self._recorder else {}

    @property
    def has_unsaved(self) -> bool:
        return bool(self._pending) or self._services.cache.has_pending

    @property
    def is_whole(self) -> bool:
        """Whether every case has its result."""
        return self.run.tally.done + len(self._pending) == self.run.total

    def register(self) -> None:
        """Put a new run into the store."""
        options, run = self._services.options, self.run
        run.scope = replace(run.scope, no_cache=options.no_cache, record=options.record)
        add_run(self._services.store, run)

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Add results in this block. However it ends, they are kept, and the run is closed."""
        run = self.run
        if run.scope.record:
            self._recorder = Recorder(
                project=self._project,
                run=run,
                dataset=self.plan.dataset,
                store=self._services.store,
                recording=self._recording,
            )
        run.stopped_early = None
        if self.account.resuming:
            self._resume()
        try:
            yield
        except sqlite3.Error:
            raise  # the totals in memory are ahead of the store, and must not follow
        except BaseException:
            self._close("stopped")
            raise
        self._close("stopped" if run.stopped_early else "finished")

    async def evaluate(self, case: Case) -> Result:
        callers = partial(Caller, self.account)
        return await self.evaluator.evaluate(case, callers, self.run.scope.repeat)

    def add(self, result: Result) -> None:
        self._pending.append(result)

    def commit(self) -> None:
        """Results, responses and totals go in one transaction, so they always agree."""
        run, store = self.run, self._services.store
        results = Results(store, run)
        pending, self._pending = self._pending, []
        for result in pending:
            run.tally.add(result)
        with store.transaction():
            if self._recorder:
                self._recorder.commit()
            self._services.cache.flush()
            results.add(pending)
            if run.cut_short:
                update_run(store, run)
            else:
                settle(results, self.plan.baseline)

    def _resume(self) -> None:
        """Drop an earlier try's errors, to try them again."""
        run, erred = self.run, []
        results = Results(self._services.store, run)
        run.tally = run.tally.emptied()
        for result in results.read():
            if result.has_errors:
                erred.append(result.case.id)
            else:
                self.done.add(result.case.id)
                run.tally.add(result)
        run.status, run.finished = "running", None
        with results.store.transaction():
            results.delete(erred)
            settle(results, self.plan.baseline)

    def _close(self, status: RunStatus) -> None:
        self.commit()
        self.run.status, self.run.finished = status, now()
        with self._services.store.transaction():
            self.commit()
            if self._recorder:
                self._recorder.save()
        if self.run.complete:
            self._services.cache.drop_scratch(self.run.id)
