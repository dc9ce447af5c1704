"""A suite's past: the baselines in git's history, and the whole runs of this store."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time
from pathlib import Path

from msgspec import Struct
from msgspec.json import encode

from evalconf.core import git
from evalconf.core.environment import parse_time
from evalconf.core.errors import InputError
from evalconf.core.run import Run
from evalconf.project.loading import Project
from evalconf.runs.baseline import (
    Baseline,
    as_baseline_file,
    baseline_path,
    find_baseline_obstacle,
    load_baseline_run,
    parse_baseline,
)
from evalconf.store.database import Store
from evalconf.store.results import Results
from evalconf.store.runs import keep_outcomes, list_pruned_runs, list_runs, read_outcomes

_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")


class Moment(Struct, frozen=True):
    """A time at which a suite's outcomes are known: from a commit, or else from a run."""

    time: datetime
    commit: str | None
    run_id: str | None = None  # None for a committed baseline
    run: Run | None = None  # None also for a run that was pruned


def is_date(name: str) -> bool:
    return bool(_DATE.fullmatch(name))


def parse_date(text: str, day_at: time = time.max) -> datetime:
    """Read a date, or a date and a time. A date alone is taken at `day_at`, in UTC."""
    try:
        when = datetime.fromisoformat(text) if is_date(text) else None
    except ValueError:
        when = None
    if when is None:
        raise InputError(
            f"'{text}' is not a date", hint="write it as 2026-11-30, or as 2026-11-30T14:00"
        )
    if len(text) == len("2026-11-30"):
        when = datetime.combine(when, day_at)
    return when if when.tzinfo else when.replace(tzinfo=UTC)


def is_whole(run: Run) -> bool:
    """Whether a run tested the project as it was locked, on all of its tier's cases."""
    is_trial = run.scope.in_memory or run.stopped_early
    return not is_trial and find_baseline_obstacle(run) is None


def keep_for_history(store: Store, runs: list[Run]) -> None:
    """Keep the outcomes of those runs that are whole. Call it before they are deleted."""
    for run in filter(is_whole, runs):
        keep_outcomes(store, run, encode(as_baseline_file(Results(store, run))))


class SuiteHistory:
    """The past of one suite on one target."""

    def __init__(self, project: Project, store: Store, suite: str, target: str) -> None:
        self._root, self._store = project.root, store
        self.suite, self.target = suite, target
        self.file = project.relative(baseline_path(project, suite, target))

    def list_moments(self) -> list[Moment]:
        """The oldest first. Runs on branches that are not merged into this one are left out."""
        moments: list[Moment] = []
        for commit, when in git.list_commits(self._root, self.file):
            # Commits keep their order, whatever their authors' clocks said.
            moments.append(Moment(max(when, moments[-1].time) if moments else when, commit))
        pruned = list_pruned_runs(self._store, self.suite, self.target)
        by_number = {
            number: Moment(parse_time(started), commit, run_id)
            for number, run_id, started, commit in pruned
        }
        for run in filter(is_whole, list_runs(self._store, suite=self.suite, target=self.target)):
            by_number[run.number] = Moment(parse_time(run.started), run.git_commit, run.id, run)
        # Runs that began in the same second keep their order, whether or not they were pruned.
        runs = [by_number[number] for number in sorted(by_number)]
        elsewhere = git.list_other_commits(self._root) if runs else set()
        moments += (one for one in runs if one.commit not in elsewhere)
        return sorted(moments, key=lambda one: one.time)

    def read_files(self, moments: list[Moment]) -> Iterator[bytes | None]:
        """Each moment's outcomes as a baseline file. None where a commit deleted the file."""
        commits = (one.commit or "" for one in moments if not one.run_id)
        committed = git.read_versions(self._root, self.file, commits)
        for moment in moments:
            if moment.run:
                yield encode(as_baseline_file(Results(self._store, moment.run)))
            elif moment.run_id:
                yield read_outcomes(self._store, moment.run_id)
            else:
                yield next(committed)

    def read_baseline(self, commit: str) -> Baseline | None:
        """The baseline that this commit has, if any."""
        [content] = git.read_versions(self._root, self.file, [commit])
        return None if content is None else self._parse(content, commit[:7])

    def _parse(self, content: bytes, origin: str) -> Baseline:
        text = content.decode("utf-8-sig", "replace")
        return parse_baseline(text, Path(f"{origin}:{self.file}"), self.suite, self.target)

    def load_run(self, moment: Moment) -> Run | None:
        """A moment as a run in the store, which can be shown and compared."""
        if moment.run:
            return moment.run
        [content] = self.read_files([moment])
        if content is None:
            return None
        origin = moment.run_id or (moment.commit or "")[:7]
        return load_baseline_run(self._store, self._parse(content, origin))

    def find_at_ref(self, ref: str) -> Run:
        """The baseline that is committed at a branch, tag or commit."""
        if baseline := self.read_baseline(git.resolve_commit(self._root, ref)):
            return load_baseline_run(self._store, baseline)
        raise InputError(
            f"{ref} has no baseline of {self.suite} on {self.target}: {self.file} is not in it",
            hint="on that branch, run `evalconf baseline set latest` and commit the file",
            code="UNKNOWN_RUN",
        )

    def find_by_date(self, date: str) -> Run:
        """The last whole run or committed baseline by a date."""
        limit, moments = parse_date(date), self.list_moments()
        for moment in reversed(moments):
            if moment.time <= limit and (run := self.load_run(moment)):
                return run
        hint = "run `evalconf run`"
        if git.is_shallow(self._root):
            hint = f"this clone is shallow: fetch its history with `{git.FETCH_ALL}`"
        elif moments:
            hint = f"the first is of {moments[0].time.date()}"
        raise InputError(
            f"{self.suite} on {self.target} has no whole run and no committed baseline by {date}",
            hint=hint,
            code="UNKNOWN_RUN",
        )
