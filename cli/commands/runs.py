"""`evalconf runs`."""

import click

from evalconf.common.text import money
from evalconf.runs.claim import is_going_on
from evalconf.stats.wording import rate_cells
from evalconf.store.database import open_store
from evalconf.store.runs import Run, list_runs
from evalconf.store.tally import pass_rate

from .. import console
from ..options import config_option, current_project, json_option


@click.group("runs")
def command() -> None:
    """List, export, import, merge and prune runs.

    \b
    Example:
      evalconf runs list
    """


@command.command("list")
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
    project = current_project()
    with open_store(project.home) as store:
        runs = list_runs(store, suite=suite, target=target, limit=-1 if limit is None else limit)
    if as_json:
        return console.print_json({"runs": [run.to_json() for run in runs]})
    if not runs:
        return console.note("There is no run yet. Start one with `evalconf run`.")
    table = console.table(
        "run", "started (UTC)", "dataset", "target", "tier", ">passed", ">rate", "95% interval"
    )
    table.add_column("cost", justify="right")
    table.add_column("")
    for run in runs:
        started = run.started[:16].replace("T", " ")
        marks = _marks(run, is_going_on(project.home, run.id))
        what = (run.id, started, run.pins["dataset"], run.target, run.tier)
        table.add_row(*what, *rate_cells(pass_rate(run.tally.counts)), money(run.usage.cost), marks)
    return console.out().print(table)


def _marks(run: Run, going_on: bool) -> str:
    progress = f"{run.tally.done:,}/{run.total:,}"
    marks = {
        f"{'running' if going_on else 'stopped'} at {progress}": run.status != "finished",
        f"{run.tally.with_errors:,} with errors": run.tally.with_errors,
        "unlocked": run.scope.unlocked,
        "filtered": run.scope.filtered,
    }
    return ", ".join(mark for mark, holds in marks.items() if holds)
