"""Running again and again, whenever a file is saved."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from evalconf.calls.budget import Budget
from evalconf.core.errors import InputError, notify
from evalconf.core.files import note_reads, shown_path
from evalconf.core.run import CallOptions, Run, Selection
from evalconf.project.cases import find_case_files
from evalconf.project.code import with_imports
from evalconf.project.loading import Project, find_config, load_project
from evalconf.project.pins import dependency_files
from evalconf.runs import batch
from evalconf.runs.compare.findings import Comparison
from evalconf.runs.runner import Batch, OnProgress
from evalconf.store.database import open_store

POLL_SECONDS = 0.3
_RUNS_IN_A_ROW = 3  # during which a file changes, before it is taken for the run's own output

_Stamp = tuple[int, int, int] | None


class Watch:
    """Runs a selection again whenever a file that it depends on changes."""

    def __init__(
        self, config: Path | None, selection: Selection, options: CallOptions, dask: str | None
    ) -> None:
        self._config, self._dask = config or find_config(), dask
        self._selection, self._options = replace(selection, unlocked=True), options
        self._environment = dict(os.environ)  # before .env is read
        self._last: dict[tuple[str, str], Run] = {}
        self.budget = None if options.budget is None else Budget(options.budget)
        self.files = Watcher()

    def run(
        self, on_start: batch.OnStart, on_progress: OnProgress
    ) -> tuple[Project, Batch, list[Comparison]]:
        """One run of the project as it is now, and what has changed since the last one."""

        def start(runs: list[Run]) -> None:
            self.files.note_imports()
            on_start(runs)

        for name in os.environ.keys() - self._environment.keys():
            del os.environ[name]
        with self.files.running():
            # A missing file is left to whoever reads it, so that it gets watched.
            self.files.follow(project := load_project(self._config))
            ran = batch.run_batch(
                project,
                self._selection,
                self._options,
                dask=self._dask,
                budget=self.budget,
                on_start=start,
                on_progress=on_progress,
            )
        runs = {(run.suite, run.subject): run for run in ran.runs if run.status == "finished"}
        earlier = {run.id: self._last[key] for key, run in runs.items() if key in self._last}
        # After a run in which nothing could be decided, the one before is what counts.
        self._last |= {k: run for k, run in runs.items() if run.tally.with_errors < run.total}
        with open_store(project.home) as store:
            return (
                project,
                ran,
                batch.compare_with_references(project, store, list(runs.values()), earlier),
            )


def _stamp(path: Path) -> _Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino


class Watcher:
    """Watches every file that evalconf has read, and what patterns and imports lead to."""

    def __init__(self) -> None:
        self._project: Project | None = None  # the last that could be loaded
        self._matched: set[Path] = set()  # by its patterns, when it was loaded
        self._stamps: dict[Path, _Stamp] = {}
        self._restless: Counter[Path] = Counter()
        self._written: set[Path] = set()

    @contextmanager
    def running(self) -> Iterator[None]:
        """A file is stamped before it is read, so that a save during the run is not missed."""
        self._stamps = {path: _stamp(path) for path in self._stamps}
        try:
            with note_reads(self._note):
                yield
        finally:
            self.note_imports()
            self._restless = Counter(
                {path: self._restless[path] + 1 for path in self._find_changed()}
            )
            for path in (p for p, count in self._restless.items() if count >= _RUNS_IN_A_ROW):
                self._written.add(path)
                notify(f"{shown_path(path)} changes during every run, so it is no longer watched")

    def __len__(self) -> int:
        return sum(map(bool, self._stamps.values()))

    def follow(self, project: Project) -> None:
        self._project = project
        self._matched = self._list_files()

    def note_imports(self) -> None:
        code = [path for path in self._stamps if path.suffix == ".py"]
        for path in with_imports(self._project.root, code) if self._project else ():
            self._note(path)

    def wait(self) -> list[Path]:
        """The files that were saved, once they have come to rest."""
        changed: dict[Path, _Stamp] = {}
        while True:
            time.sleep(POLL_SECONDS)
            before, changed = changed, self._find_changed()
            if changed and changed == before:
                self._stamps |= changed
                return list(changed)

    def _note(self, path: Path) -> None:
        if path not in self._stamps:
            self._stamps[path] = _stamp(path)

    def _find_changed(self) -> dict[Path, _Stamp]:
        paths = {*self._stamps, *(self._list_files() - self._matched)} - self._written
        now = {path: _stamp(path) for path in paths}
        return {path: stamp for path, stamp in now.items() if stamp != self._stamps.get(path)}

    def _list_files(self) -> set[Path]:
        """What the project's patterns match now, which may be a new file."""
        found: set[Path] = set()
        if project := self._project:
            for suite in project.config.suites:
                with suppress(InputError):
                    found.update(find_case_files(project, suite))
            for target in project.config.targets:
                found.update(dependency_files(project, target))
        return found
