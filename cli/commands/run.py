"""`evalconf run`, and what it prints: the progress, each run's summary, and the next step."""

import os
import re
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

import click
from click.core import ParameterSource

from evalconf.core.blocks import Block, Facts, Heading, Headline, NextStep, Paragraph, Row, Table
from evalconf.core.errors import EvalconfError, StateError
from evalconf.core.files import shown_path, write_atomically
from evalconf.core.json_files import json_line
from evalconf.core.output import Spending
from evalconf.core.result import Standing, group_errors
from evalconf.core.run import CallOptions, Run, Selection
from evalconf.core.text import money, plural, some_of
from evalconf.project.loading import Project
from evalconf.reports.comparison import describe_comparison, describe_flips, state_comparison
from evalconf.reports.json import batch_json
from evalconf.reports.run import describe_calls, describe_early_stop, find_first_reason
from evalconf.reports.summary import advise_recording, state_verdict, summarise_run
from evalconf.runs import batch
from evalconf.runs.archive import Archive
from evalconf.runs.baseline import find_baseline_obstacle
from evalconf.runs.batch import DAYS_A_MONTH, Estimate, OnStart
from evalconf.runs.compare.findings import Comparison
from evalconf.runs.runner import Batch, OnProgress
from evalconf.runs.verdict import verdict_of
from evalconf.store.results import Results

from .. import console
from ..console import styled
from ..options import (
    call_options,
    config_option,
    current_project,
    group_options,
    json_option,
    read_call_options,
    record_option,
    where_option,
)

_EXCLUSIVE = {
    "--resume": ("--dry-run", "--set", "--name", "--against", "--early-stop", "--watch"),
    # A recording is of the whole suite, on the target as it is.
    "--record": ("--set", "--oracle", "--early-stop", "--watch"),
    "--shard": ("--early-stop",),
    "--watch": ("--dry-run", "--junit", "--early-stop"),
}

_GROUPS = {
    "Choose what to run": "--tier --suite --target --case --where --allow-holdout",
    "Try a change": "--set --name --against --early-stop --watch --unlocked --oracle",
    "Allow for randomness": "--repeat --confirm",
    "Control calls and cost": (
        "--dry-run --runs-per-day --budget --concurrency --no-cache --offline --record"
    ),
    "Split or resume a long run": "--resume --shard --dask",
}

_LISTED = 10

_MOST_FAILURES = 5


def _shard(_: click.Context, __: click.Parameter, given: str | None) -> tuple[int, int] | None:
    if given is None:
        return None
    parts = re.fullmatch(r"(\d+)/(\d+)", given)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise click.BadParameter(f"'{given}' must look like 2/4, counting from 1")
    return int(parts[1]), int(parts[2])


@click.command("run", cls=group_options(_GROUPS, rest="Output and configuration"))
@click.option("--tier", default="smoke", show_default=True, help="The tier to run.")
@click.option("--suite", "suites", multiple=True, help="Run this suite, not the tier's.")
@click.option("--target", "targets", multiple=True, help="Run this target. Give two to compare.")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Run only this case.")
@where_option
@click.option("--repeat", type=click.IntRange(1), metavar="N", help="Run each case N times.")
@click.option(
    "--confirm/--no-confirm",
    default=None,
    help="Draw a new failure again before it blocks. Default: if the baseline has repeats.",
)
@click.option(
    "--oracle",
    is_flag=True,
    help="Hand the target the expected passages, to see what a better search could gain.",
)
@click.option("--name", metavar="NAME", help="Name the run. The name works wherever RUN does.")
@click.option(
    "--set",
    "sets",
    multiple=True,
    metavar="PATH=V1,V2",
    help="Try these values in the target, such as params.k=3,5. Several make a grid.",
)
@click.option("--against", metavar="RUN", help="Compare with this run.")
@click.option(
    "--early-stop",
    is_flag=True,
    help="Stop once the verdict against that run, by default the baseline, is clear.",
)
@click.option("--watch", is_flag=True, help="Run again whenever a file is saved, unlocked.")
@call_options
@record_option
@click.option("--unlocked", is_flag=True, help="Run despite a missing or stale lock.")
@click.option("--dry-run", is_flag=True, help="Show the calls, tokens and cost, and run nothing.")
@click.option(
    "--runs-per-day",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="With --dry-run, project the monthly cost.",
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
def run(as_json: bool, **flags: Any) -> None:
    """Run the cases, check the outputs, and store the run.

    A tier is a named choice of suites and judges in evals.yaml. The baseline is a committed list
    of known failures, and the lock pins what a run depends on.

    Exits 0 if nothing blocks, 1 on a failure that the baseline lacks, 3 on a missing or
    stale lock or a blocking tier with no trusted judge, and 4 if errors or the budget left the
    run incomplete, or if no check applied to any case.

    \b
    Examples:
      evalconf run --tier regression
      evalconf run --target old --target new --where customer.locale=de
      evalconf run --set retrieve.top_k=3,5,8 --set prompt=short.j2,long.j2
    """
    _refuse_contradictions(flags)
    options = read_call_options(flags)
    tier_source = click.get_current_context().get_parameter_source("tier")
    if flags["resume"] and tier_source == ParameterSource.DEFAULT:
        flags["tier"] = ""
    selection = Selection(**{name: flags[name] for name in Selection.__struct_fields__})
    if flags["watch"]:
        watch(selection, options, flags, as_json)
    project = current_project(check_files=True)
    if flags["dry_run"]:
        found = batch.dry_run(project, selection, options)
        return show_estimate(found, flags["runs_per_day"], as_json)
    try:
        ran = _execute(project, selection, options, flags)
    except StateError as error:
        if as_json or error.code not in ("LOCK_STALE", "LOCK_MISSING") or not console.can_ask():
            raise
        project = _offer_to_lock(project)
        ran = _execute(project, selection, options, flags)
    with Archive(project) as archive:
        _print_batch(archive, ran, as_json)
        if flags["junit"] or os.environ.get("GITHUB_STEP_SUMMARY"):
            write_ci_reports(archive, ran, flags["junit"])
    sys.exit(ran.exit_code)


def _refuse_contradictions(flags: dict[str, Any]) -> None:
    if flags["runs_per_day"] and not flags["dry_run"]:
        raise click.UsageError("--runs-per-day goes with --dry-run")
    given = {f"--{name.replace('_', '-')}" for name, value in flags.items() if value}
    given |= {"--set"} if flags["sets"] else set()
    for flag, others in _EXCLUSIVE.items():
        if flag in given and (other := next(filter(given.__contains__, others), None)):
            raise click.UsageError(f"{other} cannot be combined with {flag}")


def _offer_to_lock(project: Project) -> Project:
    """Show all that the lock would accept, also of suites that do not run, and ask."""
    from evalconf.project.git_merge import lock_project
    from evalconf.project.lock import check_lock

    try:
        check_lock(project)
    except StateError as stale:
        if stale.code not in ("LOCK_STALE", "LOCK_MISSING"):
            raise
        console.note(str(stale))
        question = "Accept this, and run?" if stale.details else "Write it, and run?"
        if not click.confirm(question, err=True):
            raise StateError("nothing was run", hint=stale.hint, code=stale.code) from None
    done = lock_project(project.source.path, check=False, bump=True, ids=False)
    tags = f" and the tags in {shown_path(project.source.path)}" if done.locked.bumped else ""
    console.note(f"Wrote {shown_path(done.path)}{tags}. Commit that with your change.\n")
    return current_project(check_files=True)


def _execute(
    project: Project, selection: Selection, options: CallOptions, flags: dict[str, Any]
) -> Batch:
    with show_batch_progress() as (on_start, on_progress):
        try:
            how = {flag: flags[flag] for flag in ("resume", "dask")}
            return batch.run_batch(
                project, selection, options, **how, on_start=on_start, on_progress=on_progress
            )
        except KeyboardInterrupt:
            console.hint("what has run is stored; `evalconf run --resume` finishes the rest")
            raise


def _print_batch(archive: Archive, ran: Batch, as_json: bool) -> None:
    stop = ran.stopped_by
    if as_json:
        console.print_json(batch_json(ran))
        for run in () if stop else ran.runs:
            warn_of_errors(archive, run)
    else:
        print_runs(archive, ran)
    for file, count in ran.recorded.items():
        console.note(f"Recorded {plural(count, 'response')} in {file}")
    for warning in dict.fromkeys(ran.warnings):
        console.warn(warning)
    if stop:
        console.error(stop)
    elif not (as_json or ran.rankings):
        print_next_step(archive, ran)


def watch(
    selection: Selection, options: CallOptions, flags: dict[str, Any], as_json: bool
) -> NoReturn:
    """Run again whenever a file is saved, until Ctrl-C or until the budget is spent."""
    from evalconf.runs.watch import Watch

    config = click.get_current_context().meta.get("config")
    session = Watch(config, selection, options, flags["dask"])
    while True:
        try:
            with show_batch_progress() as (on_start, on_progress):
                project, ran, changes = session.run(on_start, on_progress)
            with Archive(project) as archive:
                _print_round(archive, ran, changes, as_json)
            if ran.stopped_by:
                raise ran.stopped_by
        except EvalconfError as error:
            if error.code == "BUDGET_SPENT" or not session.files:
                raise
            console.error(error)
        budget = session.budget
        spent = f" {money(budget.spent)} of {money(budget.dollars)} is spent." if budget else ""
        console.note(f"\nWatching {plural(len(session.files), 'file')}.{spent} Ctrl-C ends it.")
        saved = some_of(sorted(map(shown_path, session.files.wait())), _LISTED)
        console.note(styled(f"\n{time.strftime('%H:%M:%S')} saved: {saved}\n", "bold"))


def _print_round(archive: Archive, ran: Batch, changes: list[Comparison], as_json: bool) -> None:
    if as_json:
        console.write(json_line(batch_json(ran) | {"changes": [one.to_json() for one in changes]}))
    else:
        print_runs(archive, ran)
        for change in changes:
            _print_change(archive, change, is_one_of_many=len(ran.runs) > 1)
    for warning in dict.fromkeys(ran.warnings):
        console.warn(warning)


def _print_change(archive: Archive, change: Comparison, *, is_one_of_many: bool) -> None:
    broken, run = [*change.broken, *change.also_broken], change.after
    of = f" of {run.suite} on {run.subject}" if is_one_of_many else ""
    title = Heading(f"Since the last run{of}: {len(change.fixed):,} fixed, {len(broken):,} broke")
    blocks: list[Block] = [title, *describe_flips(archive.results(run), change, _LISTED)]
    blocks.append(state_comparison(change))
    if unpaired := change.only_after + change.edited:
        blocks.append(Paragraph(f"Not compared, as new or edited: {plural(unpaired, 'case')}."))
    console.say()
    console.print_blocks(blocks)


def write_ci_reports(archive: Archive, ran: Batch, junit_path: Path | None) -> None:
    """Write JUnit XML if it was asked for, and the job's summary on GitHub."""
    from evalconf.reports.files import junit_report, render_job_summaries

    if junit_path:
        write_atomically(junit_path, junit_report(archive, ran.runs))
    if os.environ.get("GITHUB_STEP_SUMMARY"):
        for summary in render_job_summaries(archive, ran.runs, ran.comparisons):
            append_to_job_summary(summary)


def append_to_job_summary(text: str) -> None:
    """Add Markdown to the summary of a GitHub job. A failure to write it only warns."""
    if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    try:
        with Path(name).open("a", encoding="utf-8") as summary:
            summary.write(f"\n{text}")
    except OSError as error:
        console.warn(f"cannot write the job summary {shown_path(Path(name))}: {error.strerror}")


def show_estimate(estimate: Estimate, runs_a_day: float | None, as_json: bool) -> None:
    console.report(
        as_json,
        lambda: _estimate_json(estimate, runs_a_day),
        lambda: _print_estimate(estimate, runs_a_day),
    )


def _estimate_json(estimate: Estimate, runs_a_day: float | None) -> dict[str, Any]:
    return {
        "dry_run": True,
        "calls": {origin: estimate.total(origin) for origin in ("live", "cached", "recorded")},
        "tokens": {"input": estimate.total("tokens_in"), "output": estimate.total("tokens_out")},
        "cost": estimate.total("cost"),
        "full_cost": estimate.total("full_cost"),
        "monthly": estimate.monthly(runs_a_day) if runs_a_day else None,
        "lines": estimate.lines,
    }


def _print_estimate(estimate: Estimate, runs_a_day: float | None) -> None:
    columns = ("live", "cached", "recorded", "tokens_in", "tokens_out")
    rows = []
    for line in estimate.lines:
        counts = (f"{getattr(line, column):,}" for column in columns)
        what = f"{line.kind} {line.name} {line.variant}".rstrip()
        rows.append(Row([line.suite, what, *counts, money(line.cost)]))
    totals = (f"{estimate.total(column):,}" for column in columns)
    cost = estimate.total("cost")
    rows.append(Row(["total", "", *totals, money(cost)], strong=True))
    headers = ["suite", "", *(f">{column.replace('_', ' ')}" for column in columns), ">cost"]
    price = "an unknown cost" if cost is None else f"a cost of {money(cost)}"
    calls = plural(int(estimate.total("live") or 0), "call")
    blocks: list[Block] = [
        Headline(f"This run would make about {calls}, at {price}."),
        Table(headers, rows, keys=2),
        Paragraph(f"With nothing cached, the cost would be {money(estimate.total('full_cost'))}."),
    ]
    if runs_a_day:
        monthly = estimate.monthly(runs_a_day)
        blocks.append(
            Paragraph(
                f"A month of {DAYS_A_MONTH} days at {runs_a_day:g} runs a day: "
                f"{money(monthly['cost'])} if each is like this one, "
                f"{money(monthly['full_cost'])} with nothing cached."
            )
        )
    method = (
        "Nothing was called. Input is estimated from its length and output at max_tokens, "
        "and a judge is counted for every output that is not known yet. An application is taken "
        "to make its last run's calls, so another model or prompt file can cost more."
    )
    console.print_blocks([*blocks, NextStep(f"{method}\nLeave out --dry-run to run it.")])


@contextmanager
def show_batch_progress() -> Iterator[tuple[OnStart, OnProgress]]:
    """Show the progress of a command's runs. A grid has one bar for all of them."""
    runs: list[Run] = []
    # Users' functions may print.
    with console.show_progress() as report, redirect_stdout(sys.stderr):

        def on_progress(run: Run) -> None:
            if run.scope.overrides and runs[1:]:
                done = sum(one.total if one.stopped_early else one.tally.done for one in runs)
                report(f"{len(runs)} runs", done, sum(one.total for one in runs))
            else:
                report(f"{run.suite} · {run.subject}", run.tally.done, run.total)

        yield runs.extend, on_progress


def warn_of_errors(archive: Archive, run: Run) -> None:
    """Name the causes of a run's errors, where no summary of it is printed."""
    results = archive.results(run)
    groups = group_errors(results.briefs([Standing.ERROR], "standing"))
    firsts = filter(None, (results.get(ids[0]) for ids in groups[:_MOST_FAILURES]))
    if causes := [f"{one.case.id}: {find_first_reason(one)}" for one in firsts]:
        if more := len(groups) - len(causes):
            causes.append(f"and {plural(more, 'other cause')}")
        of = f"{run.scope.variant}: " if run.scope.overrides else ""
        console.warn(f"{of}{verdict_of(run).words}; {'; '.join(causes)}")


def print_runs(archive: Archive, ran: Batch) -> None:
    """Print a summary of each run. The runs that are ranked get one table in its place."""
    ranked = {entry.run.id for ranking in ran.rankings for entry in ranking.entries}
    runs = ran.runs
    blocks: list[Block] = []
    for run in runs:
        if run.id not in ranked and (run.tally.done or not ran.stopped_by):
            blocks += _fit_summary(archive, run, ran.warnings)
    for comparison in ran.comparisons:
        if comparison.after.id not in ranked:
            blocks += describe_comparison(archive.results(comparison.after), comparison)
    if ranked:
        blocks += _describe_grid(archive, ran, [run for run in runs if run.id in ranked])
    elif runs[1:] and not ran.stopped_by:
        blocks += _recall_worst(ran, runs)
    console.print_blocks(blocks)


def _fit_summary(archive: Archive, run: Run, warnings: list[str]) -> list[Block]:
    """As many failures as leave room on the screen for the warnings, the next step and a prompt."""
    results, screen = archive.results(run), console.screen_size()
    name_target = len(archive.project.config.targets) > 1 or bool(run.scope.overrides)
    after: list[Block] = [Paragraph(f"warning: {one}") for one in set(warnings)]
    after.append(_choose_next_step(results))

    def fits(blocks: list[Block]) -> bool:
        return not screen or console.count_lines([*blocks, *after]) < screen.lines

    return summarise_run(results, name_target=name_target, fits=fits)


def _recall_worst(ran: Batch, runs: list[Run]) -> Iterator[Headline]:
    """Say again what decides the exit code, or it could scroll away behind a run that is fine."""
    code = ran.exit_code
    if code and (worst := [run for run in runs if verdict_of(run).exit_code == code]):
        first, _ = state_verdict(worst[0], name_target=True)
        yield Headline(
            [f"{len(worst)} of {len(runs)} runs did not pass. ", str(first.text)], first.tone
        )


def _describe_grid(archive: Archive, ran: Batch, runs: list[Run]) -> Iterator[Block]:
    from evalconf.reports.ranking import describe_ranking

    usage = Spending()
    for run in runs:
        usage.add(run.usage)
        if run.status == "finished":
            warn_of_errors(archive, run)
    compared = [
        (
            "compared",
            f"{one.after.subject}: {describe_early_stop(one.after) or state_comparison(one).text}",
        )
        for one in ran.comparisons
        if one.after in runs
    ]
    yield Facts([*compared, ("calls", describe_calls(usage))])
    yield from _recall_worst(ran, runs)
    for ranking in ran.rankings:  # last, so that what to adopt stays on the screen
        yield from describe_ranking(archive.project, ranking, short=console.is_narrow())


def print_next_step(archive: Archive, ran: Batch) -> None:
    """Print what to do about the run that decides the exit code."""
    runs = ran.runs
    worst = next(run for run in runs if verdict_of(run).exit_code == ran.exit_code)
    step = _choose_next_step(archive.results(worst), worst.id if runs[1:] else "latest")
    console.print_blocks([step])


def _choose_next_step(results: Results, name: str = "latest") -> NextStep:
    """`name` is what a command must call this run."""
    run, tally = results.run, results.run.tally
    new = tally.standings[Standing.NEW]
    show = "evalconf show" if name == "latest" else f"evalconf show {name}"
    accept = f"evalconf baseline set {name}"
    can_be_baseline = find_baseline_obstacle(run) is None
    if run.status != "finished" or run.stopped_early:
        return NextStep("Run the rest with `evalconf run --resume`, before you edit anything.")
    if tally.with_errors and not new:
        # Mending an error often takes an edit, after which --resume would refuse.
        return NextStep(
            advise_recording(results) or f"Mend the cause, then run `{_repeat_command(run)}` again."
        )
    if run.untested:
        return NextStep(f"See why with `{show} --case {shlex.quote(results.ids(limit=1)[0])}`.")
    if (tally.losses or tally.falls or tally.worse_judges) and not new:
        return NextStep(f"See what was lost with `evalconf compare baseline {name} --common`.")
    if new and can_be_baseline and not run.has_baseline:
        return NextStep(f"Mend them, or accept them as known with `{accept}`.")
    if not new and can_be_baseline and tally.with_fixes:
        return NextStep(f"Keep what was fixed from breaking again with `{accept}`.")
    if new or tally.counts["fail"]:
        return NextStep(f"See every failure with `{show} --failed`.")
    return NextStep(f"See the answers with `{show}`.")


def _repeat_command(run: Run) -> str:
    """The command that made this run, as one that starts anew."""
    given = click.get_current_context().meta["arguments"]
    if "--resume" in given:
        given = ["run", "--tier", run.tier, "--suite", run.suite, "--target", run.target]
    return shlex.join(["evalconf", *given])
