"""Reading stored runs: finding, browsing and comparing them.

A run that is going on holds a lock on a file, which the system lifts however the process ends. That
tells it from one that was killed. SQLite takes the lock, as it does so on every platform.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalconf.core.errors import InputError, StateError, suggest
from evalconf.core.files import shown_path
from evalconf.core.git import GIT_PREFIX, resolve_commit
from evalconf.core.result import Result
from evalconf.core.run import Run
from evalconf.project.failure_modes import drop_measured_modes
from evalconf.project.loading import NAME, Project
from evalconf.project.pins import default_target
from evalconf.runs.baseline import baseline_path, load_baseline_run, read_baseline
from evalconf.runs.clusters import with_clusters
from evalconf.runs.history import SuiteHistory, is_date
from evalconf.runs.verdict import baseline_id, settle
from evalconf.store.database import Store, open_store
from evalconf.store.results import Results
from evalconf.store.runs import list_runs, runs_by_prefix

if TYPE_CHECKING:
    from evalconf.runs.compare.findings import Comparison
    from evalconf.runs.compare.votes import Preferences

RELATIVE = ("previous", "baseline")
_ROLES = {"baseline": "the baseline", "previous": "the previous run"}
_ID = re.compile(r"[0-9a-f]{10}|baseline-[0-9a-f]{7}")


class Archive(AbstractContextManager["Archive"]):
    """The stored runs, for one thread.

    A name is an id or its prefix, a --name, latest, previous, baseline, git:REF or a date.
    """

    def __init__(
        self, project: Project, suite: str | None = None, target: str | None = None
    ) -> None:
        """`suite` and `target` narrow what names and lists stand for."""
        self.project, self._suite, self._target = project, suite, target
        self.store = open_store(project.home)

    def __exit__(self, *failure: Any) -> None:
        self.store.__exit__(*failure)

    def version(self) -> int:
        """Changes whenever another connection commits."""
        return self.store.version()

    def find(self, name: str) -> Run:
        run = resolve_run(self.project, self.store, name, self._suite, self._target)
        return self.bring_up_to_date(self._settle([run])[0])

    def find_all(self, name: str) -> list[Run]:
        """Find the runs of a name. `latest` and a run's name stand for all of their command."""
        named = partial(named_runs, self.store, name, self._suite, self._target)
        return (self.last_batch() if name == "latest" else named()) or [self.find(name)]

    def bring_up_to_date(self, run: Run) -> Run:
        """The run with what has been learnt since it ran: audits, clusters and measured modes."""
        run = with_clusters(self.project, self.store, run)
        drop_measured_modes(self.project, run)
        if not run.trust:
            return run
        from evalconf.project.audits import with_audits

        return with_audits(self.project, Results(self.store, run))

    def last_batch(self) -> list[Run]:
        return self._settle(last_batch(self.store, self._suite, self._target))

    def _settle(self, runs: list[Run]) -> list[Run]:
        """The last runs of a suite and target follow its baseline. Earlier ones are history."""
        series = defaultdict(list)
        for run in runs:
            # The gate has its own verdict, and a run that does not name its baseline keeps its own.
            follows = not run.scope.snapshot and run.baseline_id is not None
            if follows and run.status == "finished" and run.suite in self.project.config.suites:
                series[run.suite, run.target].append(run)
        for (suite, target), own in series.items():
            [last] = list_runs(self.store, suite=suite, target=target, limit=1)
            if current := [run for run in own if run.batch == last.batch]:
                # A baseline that cannot be read stops `run`, and need not stop a look at one.
                with suppress(InputError, StateError):
                    baseline = read_baseline(self.project, suite, target)
                    for run in current:
                        if run.baseline_id != baseline_id(baseline):
                            settle(self.results(run), baseline)
        return runs

    def runs(self, limit: int = -1) -> list[Run]:
        """The newest first."""
        runs = list_runs(self.store, suite=self._suite, target=self._target, limit=limit)
        return self._settle(runs)

    def earlier(self, run: Run, limit: int) -> list[Run]:
        return list_runs(self.store, suite=run.suite, target=run.target, before=run, limit=limit)

    def baseline_of(self, run: Run) -> Run | None:
        baseline = read_baseline(self.project, run.suite, run.target)
        return load_baseline_run(self.store, baseline) if baseline else None

    def is_going_on(self, run: Run) -> bool:
        return is_going_on(self.project.home, run.id)

    def results(self, run: Run) -> Results:
        return Results(self.store, run)

    def result(self, run: Run, case_id: str) -> Result:
        if result := self.results(run).get(case_id):
            return result
        nearest = suggest(case_id, self.results(run).ids())
        raise InputError(f"run {run.id} has no case '{case_id}'{nearest}")

    def preferences(self, comparison: "Comparison") -> "Preferences":
        """The blind votes on a comparison. They are in a file, and so outlive this archive."""
        from evalconf.runs.compare.votes import Preferences

        return Preferences(self.project, comparison.before, comparison.after, comparison.clusters)

    def compare(
        self, names: Sequence[str], *, common: bool = False, by: str | None = None
    ) -> "Comparison":
        from evalconf.runs.compare.comparison import compare_runs

        runs = resolve_pair(self.project, self.store, names, self._suite, self._target)
        self._settle(list(runs))
        found = compare_runs(self.store, *runs, common=common, by=by, project=self.project)
        found.against = name_in_words(names[0])
        if names[0].startswith(GIT_PREFIX) and not _is_of_the_past(names[1]):
            from evalconf.runs.review import review_branch

            commit = resolve_commit(self.project.root, names[0].removeprefix(GIT_PREFIX))
            found.review = review_branch(self.project, self.store, commit, runs[1].suite)
        return found


def _is_of_the_past(name: str) -> bool:
    return name.startswith(GIT_PREFIX) or is_date(name)


def _is_relative(name: str) -> bool:
    """Whether a name stands for another run in each suite and target."""
    return name in RELATIVE or _is_of_the_past(name)


def name_in_words(name: str) -> str:
    """What a report calls a run that was named by its role, a git ref or a date. Else empty."""
    if name in _ROLES:
        return _ROLES[name]
    if name.startswith(GIT_PREFIX):
        return name.removeprefix(GIT_PREFIX).removeprefix("origin/")
    return name if is_date(name) else ""


def resolve_run(
    project: Project, store: Store, name: str, suite: str | None = None, target: str | None = None
) -> Run:
    """Find the run that a name stands for."""
    if name == "latest":
        return _latest(store, suite, target)
    if runs := named_runs(store, name, suite, target):
        return _require_one(runs, f"the name '{name}' stands for several runs")
    if name == "previous":
        latest = _latest(store, suite, target)
        earlier = list_runs(store, suite=latest.suite, target=latest.target, before=latest, limit=1)
        if not earlier:
            raise _unknown(f"{latest.id} is the only run of {latest.suite} on {latest.target}")
        return earlier[0]
    if name == "baseline":
        return _find_baseline(project, store, suite, target)
    if _is_of_the_past(name):
        suite, target = _pick_series(project, store, suite, target)
        history = SuiteHistory(project, store, suite=suite, target=target)
        if is_date(name):
            return history.find_by_date(name)
        return history.find_at_ref(name.removeprefix(GIT_PREFIX))
    found = runs_by_prefix(store, name.lower()) if name else []
    found = [run for run in found if run.status != "baseline" or run.id == name]
    if len(found) > 1:
        raise _unknown(f"'{name}' begins several ids: {', '.join(run.id for run in found[:10])}")
    if not found:
        nearest = suggest(name, filter(None, (run.scope.name for run in list_runs(store))))
        usual = "; give an id, a name, latest, previous, baseline, git:REF or a date"
        raise _unknown(f"there is no run '{name}'{nearest if nearest.endswith('?') else usual}")
    return found[0]


def resolve_pair(
    project: Project, store: Store, names: Sequence[str], suite: str | None, target: str | None
) -> tuple[Run, Run]:
    """Find two runs. A name such as `baseline` is of the other run's suite and target."""
    lead = 0 if _is_relative(names[1]) and not _is_relative(names[0]) else 1
    first = resolve_run(project, store, names[lead], suite, target)
    if _is_relative(other := names[1 - lead]):
        suite, target = first.suite, first.target
    second = resolve_run(project, store, other, suite, target)
    return (second, first) if lead else (first, second)


def last_batch(store: Store, suite: str | None = None, target: str | None = None) -> list[Run]:
    """The runs of the last command that ran this suite and target, in the order they ran."""
    newest = list_runs(store, suite=suite, target=target, limit=1)
    return (
        list_runs(store, suite=suite, target=target, batch=newest[0].batch)[::-1] if newest else []
    )


def named_runs(
    store: Store, name: str, suite: str | None = None, target: str | None = None
) -> list[Run]:
    """The runs of the last command that was given this name, in the order they ran."""
    if name in RELATIVE or _ID.fullmatch(name):
        return []
    runs = [run for run in list_runs(store, suite=suite, target=target) if run.scope.name == name]
    return [run for run in reversed(runs) if run.batch == runs[0].batch]


def require_usable_name(name: str) -> None:
    """Raise InputError for a name that a run cannot be found by."""
    if name == "latest" or _is_relative(name) or _ID.fullmatch(name):
        raise InputError(
            f"--name: '{name}' would be taken for another run",
            hint="choose a name that is not an id, a date, latest, previous or baseline",
        )
    if not NAME.fullmatch(name):
        raise InputError(f"--name: '{name}' may hold only letters, digits and . - _")


def _latest(store: Store, suite: str | None, target: str | None) -> Run:
    runs = last_batch(store, suite, target)
    if not runs:
        of = "".join(f" {word} {name}" for word, name in (("of", suite), ("on", target)) if name)
        raise InputError(f"there is no run{of} yet", hint="run `evalconf run`", code="UNKNOWN_RUN")
    return _require_one(runs, "the last command made several runs")


def _require_one(runs: list[Run], cause: str) -> Run:
    if len(runs) > 1:
        how = "" if runs[0].scope.overrides else "with --suite and --target, or "
        raise InputError(
            cause,
            details=[
                f"{run.id}  --suite {run.suite} --target {run.target}  {run.scope.variant}".rstrip()
                for run in runs
            ],
            hint=f"pick one {how}by its id",
            code="AMBIGUOUS_RUN",
        )
    return runs[0]


def _pick_series(
    project: Project, store: Store, suite: str | None, target: str | None
) -> tuple[str, str]:
    """The suite and target that are meant: those named, or run last, or the only ones."""
    if not (suite and target) and (runs := last_batch(store, suite, target)):
        is_one_series = len({(run.suite, run.target) for run in runs}) == 1  # as a grid is
        latest = runs[0] if is_one_series else _latest(store, suite, target)
        suite, target = latest.suite, latest.target
    suite = suite or project.pick("suites", None)
    target = target or default_target(project, project.pick("suites", suite))
    return suite, target or project.pick("targets", None)


def _find_baseline(project: Project, store: Store, suite: str | None, target: str | None) -> Run:
    suite, target = _pick_series(project, store, suite, target)
    baseline = read_baseline(project, suite, target)
    if baseline is None:
        raise InputError(
            f"there is no baseline: {shown_path(baseline_path(project, suite, target))} "
            "does not exist",
            hint="run `evalconf run`, then `evalconf baseline set latest`",
            code="UNKNOWN_RUN",
        )
    return load_baseline_run(store, baseline)


def _unknown(cause: str) -> InputError:
    return InputError(cause, hint="see `evalconf runs list`", code="UNKNOWN_RUN")


def _path(home: Path, run_id: str) -> Path:
    return home / f"{run_id}.running"


def _lock(connection: sqlite3.Connection) -> bool:
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


@contextmanager
def claim_run(home: Path, run_id: str) -> Iterator[None]:
    """Mark a run as going on in this block. It is an error if another process has done so."""
    with closing(sqlite3.connect(_path(home, run_id), timeout=0.2)) as connection:
        if not _lock(connection):
            raise StateError(
                f"run {run_id} is still going on in another process",
                hint="wait for it to end, or stop that process",
                code="RUN_BUSY",
            )
        yield
    with suppress(OSError):
        _path(home, run_id).unlink()


def is_going_on(home: Path, run_id: str) -> bool:
    """Whether some process is running it now."""
    if not _path(home, run_id).exists():
        return False
    with closing(sqlite3.connect(_path(home, run_id), timeout=0)) as connection:
        return not _lock(connection)
