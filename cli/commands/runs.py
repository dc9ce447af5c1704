"""`evalconf runs` and `baseline`."""

import sys
from contextlib import closing
from pathlib import Path

import click

from evalconf.core.blocks import Headline, NextStep, Paragraph, Row, Table
from evalconf.core.files import shown_path
from evalconf.core.limits import MIB
from evalconf.core.run import Run
from evalconf.core.text import money, plural
from evalconf.reports.json import run_json
from evalconf.reports.run import list_marks
from evalconf.reports.summary import summarise_run
from evalconf.runs.archive import Archive
from evalconf.runs.baseline import set_baseline
from evalconf.runs.clusters import rate_of
from evalconf.runs.export import (
    export_runs,
    import_runs,
    merge_runs,
    prune_runs,
)
from evalconf.stats.rates import rate_cells

from .. import console
from ..options import config_option, current_project, json_option, output_option, run_picker


@click.group("runs")
def runs() -> None:
    """List, export, import, merge and prune runs.

    \b
    Example:
      evalconf runs list
    """


@runs.command("list")
@click.option("--suite", help="Only runs of this suite.")
@click.option("--target", help="Only runs of this target.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="The most runs to list.")
@json_option
@config_option
def list_(suite: str | None, target: str | None, limit: int | None, as_json: bool) -> None:
    """List runs, the newest first.

    \b
    Example:
      evalconf runs list --suite support-drafts --limit 10
    """
    with Archive(current_project(), suite, target) as archive:
        runs = archive.runs(-1 if limit is None else limit)
    if as_json:
        return console.print_json({"runs": list(map(run_json, runs))})
    if not runs:
        return console.note("There is no run yet. Start one with `evalconf run`.")
    headers = ["run", "started (UTC)", "suite", "target", "tier", ">passed", ">rate"]
    rows = []
    for run in runs:
        started = run.started[:16].replace("T", " ")
        what = (run.id, started, run.pins.dataset, run.target, run.tier)
        figures = (*rate_cells(rate_of(run.tally)), money(run.usage.cost))
        rows.append(Row([*what, *figures, _marks(run, archive.is_going_on(run))]))
    table = Table([*headers, "95% interval", ">cost", ""], rows)
    return console.print_blocks([table, NextStep(f"See a run with `evalconf show {runs[0].id}`.")])


def _marks(run: Run, going_on: bool) -> str:
    progress = f"{run.tally.done:,}/{run.total:,}"
    marks = {
        f"{'running' if going_on else 'stopped'} at {progress}": run.status != "finished",
        f"{run.tally.with_errors:,} with errors": run.tally.with_errors,
    }
    return ", ".join([*(mark for mark, holds in marks.items() if holds), *list_marks(run)])


@runs.command("export")
@click.argument("names", nargs=-1, metavar="[RUN]...")
@output_option
@run_picker
@json_option
@config_option
def export(
    names: tuple[str, ...],
    output: Path | None,
    suite: str | None,
    target: str | None,
    as_json: bool,
) -> None:
    """Write whole runs to a file, for `runs import` or `runs merge` on another machine.

    `latest`, the default, stands for every run that the last command made.

    \b
    Example:
      evalconf runs export latest -o runs.jsonl
    """
    with Archive(current_project(), suite, target) as archive:
        ids, lines = export_runs(archive, names or ["latest"])
        with closing(lines):
            console.deliver(lines, output, as_json, {"runs": ids})


@runs.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@json_option
@config_option
def import_(files: tuple[Path, ...], as_json: bool) -> None:
    """Add exported runs to this store. One that is there already is left as it is.

    \b
    Example:
      evalconf runs import runs.jsonl && evalconf tui
    """
    with Archive(current_project()) as archive:
        found = import_runs(archive, files)
    if as_json:
        return console.print_json({"runs": [run_json(r) | {"imported": new} for r, new in found]})
    for run, is_news in found:
        what = f"{run.id} ({run.pins.dataset} on {run.target})"
        console.say(f"Imported {what}" if is_news else f"{what} is here already")
    return None


@runs.command("merge")
@click.argument("shards", nargs=-1, required=True, metavar="FILE_OR_RUN...")
@json_option
@config_option
def merge(shards: tuple[str, ...], as_json: bool) -> None:
    """Join the shards of `run --shard I/N` into whole runs.

    Different pins, and missing or doubled shards, exit 3. Otherwise it exits as `run` would
    have for the whole, with the baseline as it is here.

    \b
    Example:
      evalconf runs merge shard-*.jsonl
    """
    with Archive(current_project()) as archive:
        runs, exit_code = merge_runs(archive, shards)
        if as_json:
            console.print_json({"runs": list(map(run_json, runs))})
        else:
            summaries = (summarise_run(archive.results(run), name_target=True) for run in runs)
            console.print_blocks(block for summary in summaries for block in summary)
    sys.exit(exit_code)


@runs.command("prune")
@click.option(
    "--keep",
    type=click.IntRange(0),
    metavar="N",
    help="Keep the last N runs of each suite and target.  [default: 20, or 1 with --older-than]",
)
@click.option(
    "--older-than", type=click.FloatRange(0, 36_500), metavar="DAYS", help="Keep all younger runs."
)
@click.option("--cache", is_flag=True, help="Also empty the cache of responses.")
@click.option("--dry-run", is_flag=True, help="Name what would go, and delete nothing.")
@json_option
@config_option
def prune_(
    keep: int | None, older_than: float | None, cache: bool, dry_run: bool, as_json: bool
) -> None:
    """Delete old runs and free their space. A baseline's run is kept, and so is the trend.

    It also removes the fixtures that earlier locks froze, unless a suite, case or baseline names
    them. One that git does not have is moved beside the store.

    \b
    Example:
      evalconf runs prune --keep 5
    """
    if keep is None:
        keep = 20 if older_than is None else 1
    with Archive(current_project()) as archive:
        pruned = prune_runs(archive, keep, older_than or 0, cache=cache, dry_run=dry_run)
    ids, files = [run.id for run in pruned.runs], list(map(shown_path, pruned.fixtures))
    count, fixtures = plural(len(ids), "run"), plural(len(files), "old fixture")
    if as_json:
        body = {"deleted": ids, "fixtures": files, "freed_bytes": pruned.freed_bytes}
        return console.print_json(body | {"dry_run": dry_run})
    if dry_run:
        console.say(f"Would delete {count}", *(f"\n  {run_id}" for run_id in ids))
    else:
        console.say(f"Deleted {count}, and freed {pruned.freed_bytes / MIB:,.1f} MiB.")
    if files:
        removed = "Would remove" if dry_run else "Removed"
        console.say(f"{removed} {fixtures}", *(f"\n  {file}" for file in files))
    if pruned.set_aside and not dry_run:
        console.say(f"What git does not have is kept in {shown_path(pruned.set_aside)}.")
    return None


@click.group("baseline")
def baseline() -> None:
    """Accept a run's failures as known, so that only new ones block.

    \b
    Example:
      evalconf baseline set latest
    """


@baseline.command("set")
@click.argument("name", metavar="RUN")
@run_picker
@json_option
@config_option
def set_(name: str, suite: str | None, target: str | None, as_json: bool) -> None:
    """Write a run's outcomes to the baseline file of its suite and target.

    A filtered, unlocked or incomplete run is refused, with exit 3.

    \b
    Example:
      evalconf baseline set latest --target assistant
    """
    project = current_project()
    with Archive(project, suite, target) as archive:
        run = archive.find(name)
        path = set_baseline(project, archive.results(run))
    failing = run.tally.counts["fail"]
    if as_json:
        console.print_json({"run": run.id, "path": project.relative(path), "failing": failing})
    else:
        known = (
            f"Accepted {plural(failing, 'failing case')} as known"
            if failing
            else "No case of this run fails"
        )
        console.print_blocks(
            [
                Headline(f"{known}. From here on, only a new failure blocks a run.", "pass"),
                Paragraph(f"Wrote {shown_path(path)}. Commit it."),
            ]
        )
