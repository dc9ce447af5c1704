"""Changing which runs a store holds: export, import, merging shards, and pruning."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain, islice
from pathlib import Path
from sqlite3 import IntegrityError
from typing import Any, NamedTuple

from msgspec import convert, to_builtins
from msgspec.structs import asdict, replace

from evalconf.core import git
from evalconf.core.errors import Exit, InputError, StateError, notify
from evalconf.core.files import check_version, read_lines, shown_path, write_atomically
from evalconf.core.json_files import json_line, parse_json
from evalconf.core.output import Spending, find_swapped_models
from evalconf.core.result import Standing
from evalconf.core.run import ProjectFiles, Run
from evalconf.core.tally import Tally
from evalconf.project.fixtures import fixture_path, trial_fixtures
from evalconf.project.loading import NAME, Project
from evalconf.project.lock import list_old_fixtures
from evalconf.project.pins import find_moves
from evalconf.runs.archive import Archive, is_going_on
from evalconf.runs.baseline import read_baseline
from evalconf.runs.history import keep_for_history
from evalconf.runs.plan import new_id
from evalconf.runs.project_files import edited_between, without_data
from evalconf.runs.verdict import exit_code_of, settle
from evalconf.store.cache import Cache
from evalconf.store.database import Store, drop_unused_texts
from evalconf.store.migrations import upgrade_details
from evalconf.store.results import ResultRecord, Results, SharedResults, decode_result
from evalconf.store.runs import (
    add_run,
    decode_run,
    delete_runs,
    encode_run,
    keep_project_files,
    list_runs,
    read_project_files,
    runs_by_prefix,
    update_run,
)

VERSION = 2
_FORMAT = "evalconf-runs"
_RESULTS_A_WRITE = 1000
_STATED = ("counts", "checks", "judges", "standings")
_KEPT_AS_BYTES = ("input_json", "prompt_json")
_DAMAGE = (
    AttributeError,
    KeyError,
    TypeError,
    ValueError,
    OverflowError,
    StopIteration,
    IntegrityError,
)


def export_lines(store: Store, runs: list[Run]) -> Generator[str, None, None]:
    yield json_line({"format": _FORMAT, "version": VERSION, "runs": len(runs)})
    store.execute("BEGIN")  # one view, of a run that may be going on
    try:
        for run in (runs_by_prefix(store, run.id)[0] for run in runs):
            files = without_data(read_project_files(store, run))
            yield json_line(encode_run(run) | {"sources": to_builtins(files)})
            yield from map(_line, SharedResults(store, run).records())
    finally:
        store.connection.rollback()


def import_file(store: Store, path: Path) -> list[tuple[Run, bool]]:
    """Each run, and whether it was news to the store. All or nothing of a file is taken."""
    line = 0

    def values() -> Iterator[Any]:
        nonlocal line
        for line, text in enumerate(read_lines(path), 1):
            if not text.isspace():
                yield parse_json(text, path, line)

    rows, found = values(), []
    try:
        with store.transaction():
            # Exports that were joined end to end each bring their header.
            for header in chain([next(rows, None)], rows):
                if not isinstance(header, dict) or header.get("format") != _FORMAT:
                    cause = "this is not what `evalconf runs export` writes"
                    raise InputError(f"{shown_path(path)}:{line or 1}: {cause}")
                check_version(path, header.get("version"), VERSION)
                found += [_import(store, rows) for _ in range(header["runs"])]
        return found
    except _DAMAGE as error:
        cause = "ends too early" if isinstance(error, StopIteration) else "is damaged here"
        raise InputError(
            f"{shown_path(path)}:{line}: the file {cause}",
            hint="write it again with `evalconf runs export`",
        ) from None


def _import(store: Store, rows: Iterator[Any]) -> tuple[Run, bool]:
    run = decode_run(record := next(rows))
    if not all(map(NAME.fullmatch, (run.id, run.suite, run.target))):  # they go into file names
        raise ValueError
    known = next((other for other in runs_by_prefix(store, run.id) if other.id == run.id), None)
    if is_news := known is None or _progress(run) > _progress(known):
        delete_runs(store, [known] if known else [])
        run.status = "stopped" if run.status == "running" else run.status
        add_run(store, run)
        keep_project_files(store, run, convert(record.get("sources", {}), ProjectFiles))
    left, ids, counted = run.tally.done, set[str](), run.tally.emptied()
    while left:
        results = [_record(row) for row in islice(rows, min(left, _RESULTS_A_WRITE))]
        if not results:
            raise StopIteration
        ids.update(result.case_id for result in results)
        left -= len(results)
        if len(ids) != run.tally.done - left:
            raise ValueError
        for result in map(decode_result, results):
            if not {*result.blocking, *result.known, *result.fixed} <= result.grades.keys():
                raise ValueError
            counted.add(result)
        if is_news:
            Results(store, run).add_records(results)
    run.tally = _confirm_tally(run, counted)
    if is_news:
        update_run(store, run)
    return (run if is_news or known is None else known), is_news


def _confirm_tally(run: Run, counted: Tally) -> Tally:
    """The totals of the results in the file, which must be those that it states."""
    stated = run.tally
    if (
        any(getattr(counted, name) != getattr(stated, name) for name in _STATED)
        or not stated.judges.keys() <= run.trust.keys()
    ):
        raise ValueError
    if run.status == "baseline":  # its cases have no fields to tell their clusters by
        counted.clusters = stated.clusters
    return replace(
        counted,
        losses=stated.losses,
        falls=stated.falls,
        worse_judges=stated.worse_judges,
        full_cost=stated.full_cost,
    )


def _line(record: ResultRecord) -> str:
    row = asdict(record)
    texts = {name: row[name] and row[name].decode() for name in _KEPT_AS_BYTES}
    return json_line(row | texts | {"standing": record.standing.name.lower()})


def _record(row: dict[str, Any]) -> ResultRecord:
    texts = {name: None if row[name] is None else row[name].encode() for name in _KEPT_AS_BYTES}
    parts = {"standing": Standing[row["standing"].upper()], "details": upgrade_details(row)}
    return convert(row | texts | parts, ResultRecord)


def _progress(run: Run) -> int:
    return run.tally.done - run.tally.with_errors


def merge_shards(project: Project, store: Store, shards: list[Run]) -> list[Run]:
    """One run for each suite, target and variant. The shards stay as they are."""
    groups = defaultdict(list)
    for shard in shards:
        if not shard.scope.shard:
            raise InputError(
                f"run {shard.id} is not a shard, so it cannot be merged",
                hint="name only runs that were made with `evalconf run --shard I/N`",
            )
        groups[shard.suite, shard.subject].append(shard)
    batch = new_id()
    with store.transaction():
        return [_merge(project, store, group, batch) for group in groups.values()]


def _merge(project: Project, store: Store, shards: list[Run], batch: str) -> Run:
    _require_alike(store, shards)
    _require_each_once(shards)
    first = shards[0]
    is_finished = all(shard.status == "finished" for shard in shards)
    unlocked = any(shard.scope.unlocked for shard in shards)
    name = first.scope.name if len({shard.scope.name for shard in shards}) == 1 else None
    baseline = first.baseline_id if len({s.baseline_id for s in shards}) == 1 else None
    run = replace(
        first,
        id=new_id(),
        batch=batch,
        scope=replace(first.scope, shard=None, unlocked=unlocked, name=name),
        baseline_id=baseline,
        total=sum(shard.total for shard in shards),
        status="finished" if is_finished else "stopped",
        started=min(shard.started for shard in shards),
        finished=max(shard.finished or shard.started for shard in shards),
        tally=first.tally.emptied(),
        usage=Spending(),
    )
    for shard in shards:
        run.tally.include(shard.tally)
        run.usage.add(shard.usage)
    add_run(store, run)
    keep_project_files(store, run, read_project_files(store, first))
    for shard in shards:
        Results(store, run).copy_from(shard)
    settle(Results(store, run), read_baseline(project, run.suite, run.target))
    return run


def _collect_basis(run: Run) -> dict[str, Any]:
    scope = asdict(run.scope)
    same = {
        name: scope[name]
        for name in ("repeat", "cases", "where", "tier_where", "confirm", "oracle")
    }
    rest: dict[str, Any] = {
        "tier": run.tier,
        "cluster": run.tally.clusters and run.tally.clusters.path,
        "trust": to_builtins(run.trust),
        "shards": scope["shard"][1],
    }
    return {**to_builtins(run.pins), **same, **rest}


def _require_alike(store: Store, shards: list[Run]) -> None:
    for shard in shards[1:]:
        moves = find_moves(_collect_basis(shards[0]), _collect_basis(shard))
        changes = [f"{move.pin}  {move.change}" for move in moves]
        files = (read_project_files(store, one) for one in (shards[0], shard))
        if changes := changes or edited_between(*files):
            raise StateError(
                f"the shards {shards[0].id} and {shard.id} ran with different inputs or settings",
                details=changes,
                hint="run every shard from one commit, with the same options",
                code="SHARDS_DIFFER",
            )
        # Not refused, since an application may choose its model by the case.
        if swap := find_swapped_models(shards[0].usage.called_models, shard.usage.called_models):
            notify(f"the shard {shards[0].id} called {swap[0]}, but {shard.id} called {swap[1]}")


def _require_each_once(shards: list[Run]) -> None:
    seen = Counter(tuple(shard.scope.shard or ()) for shard in shards)
    count = next(iter(seen))[1]
    wrong = [
        f"shard {at}/{count} is {'doubled' if seen[at, count] else 'missing'}"
        for at in range(1, count + 1)
        if seen[at, count] != 1
    ]
    if wrong:
        cause = f"cannot merge {shards[0].suite} on {shards[0].target}: {', '.join(wrong[:10])}"
        raise StateError(cause, code="SHARDS_INCOMPLETE")


def find_prunable_runs(project: Project, store: Store, keep: int, older_than: float) -> list[Run]:
    """Find the runs that may be deleted.

    One that is going on stays, and so does a baseline's, whose file has no outputs. A command's
    runs of one suite go together or not at all, as part of a grid would rank wrongly.
    """
    limit = (datetime.now(UTC) - timedelta(days=older_than)).isoformat(timespec="microseconds")
    seen: Counter[tuple[str, str, bool]] = Counter()
    baselines: dict[tuple[str, str], str | None] = {}
    runs, kept = [*list_runs(store), *list_runs(store, of_gate=True)], set()
    for run in runs:
        series = run.suite, run.target
        kind = *series, run.scope.snapshot is None
        seen[kind] += 1
        if series not in baselines:
            baseline = read_baseline(project, *series)
            baselines[series] = baseline.run.batch if baseline else None
        is_needed = run.id == baselines[series] or is_going_on(project.home, run.id)
        if seen[kind] <= keep or run.started > limit or is_needed:
            kept.add((run.batch, run.suite))
    return [run for run in runs if (run.batch, run.suite) not in kept]


def delete_and_shrink(store: Store, runs: list[Run], *, cache: bool) -> int:
    """Delete runs, shrink the store's file, and return the bytes that were freed."""
    before = _size(store)
    with store.transaction():
        keep_for_history(store, runs)
        delete_runs(store, runs)
        if cache:
            Cache(store).clear()
        drop_unused_texts(store)
    store.compact()
    return max(0, before - _size(store))


def _size(store: Store) -> int:
    return sum(path.stat().st_size for path in store.path.parent.glob(f"{store.path.name}*"))


def export_runs(
    archive: Archive, names: Sequence[str]
) -> tuple[list[str], Generator[str, None, None]]:
    """Return the named runs' ids and their export's lines. `latest` is the whole last command."""
    runs: dict[str, Run] = {}
    for name in names:
        runs |= {run.id: run for run in archive.find_all(name)}
    return list(runs), export_lines(archive.store, list(runs.values()))


def import_runs(archive: Archive, files: Sequence[Path]) -> list[tuple[Run, bool]]:
    """Each run, and whether it was news to the store."""
    with archive.store.transaction():
        return [entry for file in files for entry in import_file(archive.store, file)]


def merge_runs(archive: Archive, shards: Sequence[str]) -> tuple[list[Run], Exit]:
    """Each shard is an exported file, or the name of a run."""
    with archive.store.transaction():
        parts: list[Run] = []
        for name in shards:
            if Path(name).exists() or Path(name).suffix:
                parts += [run for run, _ in import_runs(archive, [Path(name)])]
            else:
                parts += archive.find_all(name)
        merged = merge_shards(archive.project, archive.store, parts)
    return merged, exit_code_of(merged)


class Pruned(NamedTuple):
    """What `prune` took away, or would."""

    runs: list[Run]
    fixtures: list[Path]  # the files that left the project
    set_aside: Path | None  # where those went that git does not have
    freed_bytes: int


def prune_runs(
    archive: Archive, keep: int, older_than: float, *, cache: bool, dry_run: bool
) -> Pruned:
    """Delete old runs, and the copies of the docs that earlier locks froze."""
    project, store = archive.project, archive.store
    runs, old = find_prunable_runs(project, store, keep, older_than), list_old_fixtures(project)
    paths = [fixture_path(project, name) for name in old]
    unsaved = [one for one in paths if not git.is_committed(project.root, project.relative(one))]
    aside, freed = project.home / "old-fixtures", 0
    if not dry_run:
        freed = delete_and_shrink(store, runs, cache=cache)
        kept = [*list_runs(store), *list_runs(store, of_gate=True)]
        used = {name for run in kept for name in run.pins.fixture}
        for name, path in zip(old, paths, strict=True):
            if name in used:  # `show` quotes the passages that such a run missed
                write_atomically(fixture_path(project, name, is_trial=True), read_lines(path))
            if path in unsaved:
                write_atomically(aside / f"{name}.jsonl", read_lines(path))
            path.unlink()
        freed += _delete_trials(project, used)
    return Pruned(runs, paths, aside if unsaved else None, freed)


def _delete_trials(project: Project, used: set[str]) -> int:
    """A fixture that was only tried out goes with its last run. Gives the bytes that were freed."""
    freed = 0
    for name in set(trial_fixtures(project)) - used:
        path = fixture_path(project, name, is_trial=True)
        freed += path.stat().st_size
        path.unlink()
    return freed
