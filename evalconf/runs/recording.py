"""A run's recording: opening it, and what `--record` keeps in it, also after a kill or a resume."""

import ast
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from evalconf.calls.recording import DATA_PART, NO_CASE, STEPS_PART, Pruner, Recording, Use
from evalconf.core.run import Run
from evalconf.core.values import split_reference
from evalconf.project.cases import Dataset
from evalconf.project.loading import Project
from evalconf.project.pins import endpoint_of
from evalconf.store.database import Store
from evalconf.store.runs import add_unsaved, drop_unsaved, read_unsaved

SEARCH = "(search)"  # who asked, for what a collection's search found

_INTO_DATA = re.compile(r"(?<![\w.'\"])(?=(data\b.*))")


class Recorder:
    """Saves a run's responses to its recording, by way of the store, so a kill loses none."""

    def __init__(
        self, project: Project, run: Run, dataset: Dataset, store: Store, recording: Recording
    ) -> None:
        self._project, self._run, self._dataset = project, run, dataset
        self._store, self._recording = store, recording
        self._is_first_try = not run.tally.done
        self.saved: dict[str, int] = {}  # responses, by file
        recording.take_back(read_unsaved(store, run))

    def commit(self) -> None:
        """Call it in the transaction that keeps the results of these responses."""
        add_unsaved(self._store, self._run, self._recording.hand_over())

    def save(self) -> None:
        """Call it in the transaction that ends the run, which --resume otherwise takes up."""
        run, dataset = self._run, self._dataset
        ids, names = set(dataset.ids), {run.target, SEARCH, *dataset.judges, *dataset.checks}
        # A run of every case has renewed all that its target and graders still use.
        everything = self._is_first_try and run.complete and run.total == len(ids)
        renewed = {run.target, SEARCH, *run.pins.graders} if everything else set()

        def is_obsolete(use: Use) -> bool:
            if use.case == NO_CASE:  # a module that was loaded already makes these calls no more
                return False
            was_renewed = use.by in renewed and use.repeat < run.scope.repeat
            return was_renewed or use.case not in ids or use.by not in names

        count = self._recording.save(self._project.root, is_obsolete)
        self.saved = {self._project.relative(self._recording.path): count}
        drop_unsaved(self._store, run)


def _list_parts_read(project: Project, run: Run) -> Iterator[str]:
    """The parts of a response that the suite's graders can read, which a recording must keep."""
    config = project.config
    checks = [config.checks[name] for name in run.pins.checks]
    judges = [config.judges[name] for name in (*config.suites[run.suite].judges, *run.pins.judges)]
    for check in checks:
        yield from _INTO_DATA.findall(check.of)
        if check.type == "not_obeyed" or isinstance(check.options.get("skip_errors"), str):
            yield STEPS_PART
    # The next turn of a conversation is sent the steps so far.
    if config.targets[run.target].user or any(STEPS_PART in judge.sees for judge in judges):
        yield STEPS_PART
    for reference in [*(one.python for one in checks), *(one.python for one in judges)]:
        if reference:
            yield from _list_parts_taken(project, reference)


def _list_parts_taken(project: Project, reference: str) -> set[str]:
    """Those that a function names as parameters. Both, where its source does not tell."""
    file, name = split_reference(reference)
    with suppress(OSError, SyntaxError, ValueError):
        for node in reversed(ast.parse((project.root / file).read_bytes()).body):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
                if node.decorator_list:
                    break
                parameters = (*node.args.args, *node.args.kwonlyargs)
                return {one.arg for one in parameters} & {DATA_PART, STEPS_PART}
    return {DATA_PART, STEPS_PART}


def record_command(run: Run) -> str:
    """The command that records all that this run asks for. Only some tiers ask judges."""
    tier = [] if run.scope.snapshot else ["--tier", run.tier]
    flags = shlex.join([*tier, "--suite", run.suite, "--target", run.target])
    return f"evalconf run --record {flags}"


def open_recording(project: Project, run: Run) -> Recording:
    """Open a run's recording. It never answers for a variant with another address or headers."""
    path = project.root / "suites" / run.suite / f"recording.{run.target}.jsonl"
    recording = Recording(
        path, record_command(run), Pruner(partial(_list_parts_read, project, run))
    )
    if paths := run.scope.overrides:
        is_elsewhere = run.endpoint != endpoint_of(project, run.target)
        if is_elsewhere or any(path.startswith(("http.url", "http.headers")) for path in paths):
            recording.answer_nothing()
    return recording
