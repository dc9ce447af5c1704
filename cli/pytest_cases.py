"""A tier's cases as pytest's tests. They run together, once, when the first of them is reached."""

import shlex
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import pytest
from msgspec import Struct, json
from msgspec.structs import replace

from evalconf.calls.python.isolation import isolate
from evalconf.core.case import Case
from evalconf.core.errors import EvalconfError, Exit
from evalconf.core.result import Result, Standing
from evalconf.core.run import CallOptions, Run, Selection
from evalconf.core.text import printable
from evalconf.project.loading import Project, load_project
from evalconf.reports.run import find_first_reason, standing_word
from evalconf.runs.archive import Archive
from evalconf.runs.batch import list_planned_runs, run_batch
from evalconf.runs.verdict import verdict_of

_OUTPUT_SHOWN = 4000


class _FinishedRuns(Struct):
    runs: dict[str, str]  # ids, by the name of their collector
    stopped: str  # why some cases have no result


def _describe_error(error: EvalconfError) -> str:
    return printable(f"{error}\nhint: {error.hint}" if error.hint else str(error))


class EvalsFile(pytest.File):
    """An evals.yaml as pytest collects it: one collector for each run of the tier."""

    project: Project

    def option(self, name: str) -> Any:
        return self.config.getoption(f"evalconf_{name}")

    @cached_property
    def selection(self) -> Selection:
        return Selection(
            tier=self.option("tier"),
            suites=self.option("suite") or (),
            targets=self.option("target") or (),
            unlocked=self.option("unlocked"),
        )

    def collect(self) -> Iterator["SuiteRun"]:
        if self.option("concurrency") < 1:
            raise self.CollectError("--evalconf-concurrency must be at least 1")
        try:
            self.project = load_project(self.path, check_files=True)
            planned = list_planned_runs(self.project, self.selection)
        except EvalconfError as error:
            raise self.CollectError(_describe_error(error)) from None
        for run, cases in planned:
            suite = SuiteRun.from_parent(self, name=self.name_of(run))
            suite.planned, suite.cases = run, cases
            yield suite

    def name_of(self, run: Run) -> str:
        return f"{run.suite}[{run.target}]" if self.selection.targets else run.suite

    @cached_property
    def finished(self) -> _FinishedRuns:
        """The runs, which are made when this is first asked for."""
        if not (worker := getattr(self.config, "workerinput", None)):
            return self._run()
        # Each of xdist's workers holds every test, so the first runs them for all.
        from filelock import FileLock

        from evalconf.core.hashing import digest, short_hash

        name = f"evalconf-{worker['testrunuid']}-{short_hash(digest(str(self.path)))}"
        shared = Path(self.config.option.basetemp or Path(gettempdir(), "x")).parent / name
        with FileLock(f"{shared}.lock"):
            if not shared.exists():
                shared.write_bytes(json.encode(self._run()))
            return json.decode(shared.read_bytes(), type=_FinishedRuns)

    def _run(self) -> _FinishedRuns:
        flags = {name: self.option(name) for name in ("concurrency", "no_cache", "offline")}
        budget, runs = self.option("budget"), dict[str, str]()
        for selection in self._list_selections():
            try:
                with isolate():
                    options = CallOptions(**flags, budget=budget)
                    batch = run_batch(self.project, selection, options)
            except EvalconfError as error:
                return _FinishedRuns(runs, _describe_error(error))
            runs |= {self.name_of(run): run.id for run in batch.runs}
            for warning in batch.warnings:
                self.warn(pytest.PytestWarning(printable(warning)))
            if batch.stopped_by:
                return _FinishedRuns(runs, _describe_error(batch.stopped_by))
            if budget is not None:
                budget = max(0, budget - sum(run.usage.cost or 0 for run in batch.runs))
        return _FinishedRuns(runs, "")

    def _list_selections(self) -> Iterator[Selection]:
        """What is left after -k and its like. Suites may share ids, so a part runs by itself."""
        chosen: dict[SuiteRun, list[str]] = {}
        for item in self.session.items:
            if isinstance(item, CaseTest) and item.getparent(EvalsFile) is self:
                chosen.setdefault(item.suite, []).append(item.name)
        whole = [suite.planned for suite, ids in chosen.items() if len(ids) == len(suite.cases)]
        together = not self.selection.targets
        if whole and together:
            yield replace(self.selection, suites=[run.suite for run in whole])
        for suite, ids in chosen.items():
            run, is_whole = suite.planned, len(ids) == len(suite.cases)
            if not (is_whole and together):
                cases = () if is_whole else ids
                yield replace(self.selection, suites=[run.suite], targets=[run.target], cases=cases)


class SuiteRun(pytest.Collector):
    """One suite on one target, with a test for each case."""

    planned: Run
    cases: list[Case]

    def collect(self) -> Iterator["CaseTest"]:
        for case in self.cases:
            test = CaseTest.from_parent(self, name=case.id)
            test.suite, test.case = self, case
            test.extra_keyword_matches.update(case.about.get("tags", ()))
            yield test

    @property
    def file(self) -> EvalsFile:
        assert isinstance(self.parent, EvalsFile)
        return self.parent

    @cached_property
    def stored(self) -> tuple[Run | None, dict[str, Result]]:
        if (run_id := self.file.finished.runs.get(self.name)) is None:
            return None, {}
        with Archive(self.file.project) as archive:
            run = archive.find(run_id)
            return run, {result.case.id: result for result in archive.results(run).read()}


class CaseTest(pytest.Item):
    """One case. A new failure fails it, and a known one is an expected failure."""

    suite: SuiteRun
    case: Case

    def setup(self) -> None:
        """Fail here if the case was not decided, which pytest counts as an error."""
        run, results = self.suite.stored
        if run is None or (result := results.get(self.name)) is None:
            pytest.fail(self.suite.file.finished.stopped or "the case did not run", pytrace=False)
        self._run, self._result = run, result
        if result.standing != Standing.NEW and result.has_errors:
            undecided = [name for name, grade in result.grades.items() if grade.outcome == "error"]
            pytest.fail(self._report(undecided), pytrace=False)
        # A run can also fall short as a whole, as when no check applied to any case.
        is_told = run.tally.standings[Standing.NEW] or run.tally.with_errors
        if verdict_of(run).exit_code != Exit.OK and not is_told and len(results) == run.total:
            pytest.fail(printable(verdict_of(run).words), pytrace=False)

    def runtest(self) -> None:
        result = self._result
        if result.standing == Standing.NEW:
            pytest.fail(self._report(list(result.blocking)), pytrace=False)
        if result.outcome == "fail":
            pytest.xfail(printable(f"{standing_word(result)} failure: {find_first_reason(result)}"))
        if result.outcome == "na":
            pytest.skip("no check decided this case")

    def reportinfo(self) -> tuple[Path, int, str]:
        origin = self.case.origin
        path = self.suite.file.project.root / (origin.file or "")
        return path, max(0, origin.line - 1), f"{self.suite.name}: {self.name}"

    def _report(self, names: list[str]) -> str:
        result = self._result
        reasons = [f"{name}: {result.grades[name].reason or 'failed'}" for name in names]
        is_undecided = result.failure is not None and result.standing != Standing.NEW
        lines = [str(result.failure)] if is_undecided else reasons
        if (text := result.text) is not None:
            shown = f"{text[:_OUTPUT_SHOWN]}…" if len(text) > _OUTPUT_SHOWN else text
            lines += ["", "output:", shown]
        lines += ["", f"see `evalconf show {self._run.id} --case {shlex.quote(self.name)}`"]
        return printable("\n".join(lines))
