"""`evalconf run`."""

import asyncio
import re
import sys
from pathlib import Path
from typing import Any

import click

from evalconf.config.project import Project
from evalconf.models.calls import DEFAULT_CONCURRENCY, CallOptions
from evalconf.runs.plan import Plan, Selection, plan_resumption, plan_runs
from evalconf.runs.runner import Batch, execute
from evalconf.store.database import Store, open_store
from evalconf.store.runs import Run

from .. import console
from ..options import config_option, current_project, json_option
from ..views.progress import progress
from ..views.run_summary import next_command, print_summary


def _where(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    where: dict[str, list[str]] = {}
    for condition in given:
        field, equals, value = condition.partition("=")
        if not field or not equals:
            raise click.BadParameter(f"'{condition}' must look like customer.plan=Pro")
        where.setdefault(field.strip(), []).append(value.strip())
    return where


def _shard(_: click.Context, __: click.Parameter, given: str | None) -> tuple[int, int] | None:
    if given is None:
        return None
    parts = re.fullmatch(r"(\d+)/(\d+)", given)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise click.BadParameter(f"'{given}' must look like 2/4, counting from 1")
    return int(parts[1]), int(parts[2])


@click.command("run")
@click.option("--tier", default="smoke", show_default=True, help="The tier to run.")
@click.option("--suite", "suites", multiple=True, help="Run this suite, not the tier's.")
@click.option("--target", "targets", multiple=True, help="Run this target. Give two to compare.")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Run only this case.")
@click.option(
    "--where", multiple=True, metavar="FIELD=VALUE", callback=_where, help="Run only such cases."
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help=f"The most calls in flight.  [default: {DEFAULT_CONCURRENCY}]",
)
@click.option("--repeat", type=click.IntRange(1), metavar="N", help="Run each case N times.")
@click.option("--no-cache", is_flag=True, help="Ignore the cache and recordings.")
@click.option("--offline", is_flag=True, help="Make no call: a response not stored is an error.")
@click.option("--record", is_flag=True, help="Write the responses used to a file to commit.")
@click.option("--unlocked", is_flag=True, help="Run despite a missing or stale lock.")
@click.option("--dry-run", is_flag=True, help="Show the calls, tokens and cost, and run nothing.")
@click.option(
    "--runs-per-day",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="With --dry-run, project the monthly cost.",
)
@click.option(
    "--budget", type=click.FloatRange(0), metavar="USD", help="Stop before spending more."
)
@click.option(
    "--resume", is_flag=True, help="Finish the last unfinished run, and retry its errors."
)
@click.option("--shard", metavar="I/N", callback=_shard, help="Run part I of N, for `runs merge`.")
@click.option("--dask", metavar="ADDRESS", help="Run Python functions on this Dask scheduler.")
@click.option("--allow-holdout", is_flag=True, help="Run a holdout suite although CI is set.")
@click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML here."
)
@json_option
@config_option
def command(as_json: bool, **flags: Any) -> None:
    """Run a tier, and record it.

    Exits 0 if nothing blocks, 1 on a check failure that the baseline lacks, 3 on a missing or
    stale lock, and 4 if errors or the budget left the run incomplete.

    \b
    Examples:
      evalconf run --tier regression
      evalconf run --target old --target new --where customer.locale=de
    """
    _refuse_contradictions(flags)
    project = current_project(check_files=True)
    selection = Selection(**{name: flags[name] for name in Selection.__dataclass_fields__})
    options = CallOptions(
        flags["concurrency"] or DEFAULT_CONCURRENCY,
        *(flags[name] for name in ("no_cache", "offline", "record", "budget")),
    )
    plans = [] if flags["resume"] else plan_runs(project, selection)
    with open_store(project.home) as store:
        plans = plans or plan_resumption(project, store, selection)
        if flags["dry_run"]:
            return _dry_run(project, store, plans, options, flags["runs_per_day"], as_json)
        batch = _execute(project, store, plans, options, flags)
        _print(store, batch, as_json)
    sys.exit(batch.exit_code)


def _refuse_contradictions(flags: dict[str, Any]) -> None:
    if flags["offline"] and flags["no_cache"]:
        raise click.UsageError("--offline with --no-cache leaves no way to get a response")
    if flags["runs_per_day"] and not flags["dry_run"]:
        raise click.UsageError("--runs-per-day goes with --dry-run")
    if flags["resume"] and flags["dry_run"]:
        raise click.UsageError("--dry-run cannot be combined with --resume")


def _execute(
    project: Project, store: Store, plans: list[Plan], options: CallOptions, flags: dict[str, Any]
) -> Batch:
    with progress() as report:

        def on_progress(run: Run) -> None:
            report(f"{run.suite} · {run.target}", run.tally.done, run.total)

        try:
            return asyncio.run(execute(project, store, plans, options, on_progress))
        except KeyboardInterrupt:
            console.hint("what has run is stored; `evalconf run --resume` finishes the rest")
            raise


def _dry_run(
    project: Project,
    store: Store,
    plans: list[Plan],
    options: CallOptions,
    runs_a_day: float | None,
    as_json: bool,
) -> None:
    from dataclasses import replace

    from evalconf.runs.estimate import estimate

    from ..views.estimate import estimate_json, print_estimate

    found = asyncio.run(estimate(project, store, plans, replace(options, budget=None)))
    if as_json:
        console.print_json(estimate_json(found, runs_a_day))
    else:
        print_estimate(found, runs_a_day)


def _print(store: Store, batch: Batch, as_json: bool) -> None:
    stop = batch.stopped_by
    if as_json:
        body = {"runs": [run.to_json() for run in batch.runs], "warnings": batch.warnings}
        console.print_json(body | (stop.to_json() if stop else {}))
    else:
        for at, run in enumerate(run for run in batch.runs if run.tally.done or not stop):
            if at:
                console.say()
            print_summary(store, run)
    for file, count in batch.recorded.items():
        console.note(f"Recorded {count:,} responses in {file}")
    for warning in batch.warnings:
        console.warn(warning)
    if stop:
        console.error(stop)
    elif not as_json:
        worst = next(run for run in batch.runs if run.exit_code == batch.exit_code)
        console.note(console.styled(f"{'next':11}", "dim"), next_command(worst, store))
