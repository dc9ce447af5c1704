"""`evalconf compare`, `rank` and `trend`."""

import shlex
import sys
from pathlib import Path

import click

from evalconf.core.blocks import Block, NextStep
from evalconf.core.errors import Exit, InputError, StateError
from evalconf.core.files import write_atomically
from evalconf.reports import ranking
from evalconf.reports.comparison import describe_comparison
from evalconf.reports.trend import describe_trend
from evalconf.runs.archive import Archive
from evalconf.runs.compare.findings import Comparison
from evalconf.runs.trend import Trend, find_trend, list_series
from evalconf.store.results import Results

from .. import console
from ..options import common_option, config_option, current_project, json_option, run_picker


@click.command("compare")
@click.argument("names", nargs=-1, metavar="[RUN_A RUN_B]")
@common_option
@click.option("--by", metavar="FIELD", help="Also compare for each value of this field.")
@click.option(
    "--fail-on",
    type=click.Choice(["worse"]),
    help="Exit 1 if a check or blocking judge is worse, 3 if one cannot be compared, "
    "and 4 if errors hide one.",
)
@run_picker
@json_option
@config_option
def compare(
    names: tuple[str, ...],
    common: bool,
    by: str | None,
    fail_on: str | None,
    suite: str | None,
    target: str | None,
    as_json: bool,
) -> None:
    """Pair two runs case by case, and tell a real change from noise.

    A RUN is an id, a unique prefix, a name, latest, previous, baseline, git:REF (the baseline
    committed there) or a date. With none, it compares previous with latest. Runs of different
    datasets exit 3.

    \b
    Examples:
      evalconf compare baseline latest --fail-on worse
      evalconf compare git:main latest
      evalconf compare previous latest --by customer.plan
    """
    if len(names) not in (0, 2):
        raise click.UsageError("name two runs, as in `evalconf compare baseline latest`, or none")
    with Archive(current_project(), suite, target) as archive:
        try:
            found = archive.compare(names or ("previous", "latest"), common=common, by=by)
        except StateError as error:
            if "--common" in error.hint:
                given = click.get_current_context().meta["arguments"]
                command = shlex.join(["evalconf", *given, "--common"])
                error.hint = f"run `{command}` to compare the cases that are the same in both"
            raise
        results = archive.results(found.after)
        console.report(as_json, found.to_json, lambda: print_comparison(results, found))
    if fail_on and found.exit_code not in (Exit.OK, Exit.QUALITY):
        console.warn(f"nothing is shown to be worse, but {found.doubt[1]}")
    sys.exit(found.exit_code if fail_on else Exit.OK)


@click.command("rank")
@click.argument("names", nargs=-1, metavar="[RUN]...")
@click.option("--on", metavar="CHECK", help="Rank on this check, score or judge, not on all cases.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page here, which plots quality against cost.",
)
@common_option
@run_picker
@json_option
@config_option
def rank(
    names: tuple[str, ...],
    on: str | None,
    html: Path | None,
    common: bool,
    suite: str | None,
    target: str | None,
    as_json: bool,
) -> None:
    """Rank runs of the same cases, and name the cheapest that cannot be shown worse.

    By default these are the runs of the last command. Exits 3 if the runs cannot be compared,
    and 4 if one is unfinished or hidden by errors.

    \b
    Examples:
      evalconf rank
      evalconf rank baseline short-prompt long-prompt --html ranking.html
    """
    with Archive(current_project(), suite, target) as archive:
        found = ranking.rank_stored_runs(archive, names or ["latest"], on=on, common=common)
        if html:
            from evalconf.reports.files import render_ranking_page

            write_atomically(html, render_ranking_page(archive, found))
            console.note(f"Wrote {html}")
    if as_json:
        console.print_json(ranking.rankings_json(archive.project, found))
    else:
        short = console.is_narrow()
        reports = (ranking.describe_ranking(archive.project, one, short=short) for one in found)
        console.print_blocks(block for report in reports for block in report)
    sys.exit(max(one.exit_code for one in found))


def print_comparison(results: Results, comparison: Comparison) -> None:
    """Print a comparison, and the command that shows a case which changed."""
    blocks = describe_comparison(results, comparison)
    changed = [*comparison.broken, *comparison.also_broken, *comparison.fixed]
    if changed and comparison.after.status != "baseline":
        command = f"evalconf show {comparison.after.id} --case {shlex.quote(changed[0])}"
        blocks.append(NextStep(f"See one case in full with `{command}`."))
    console.print_blocks(blocks)


@click.command("trend")
@click.option("--suite", help="Only this suite.")
@click.option("--target", help="Show this target, not each suite's own.")
@click.option("--since", metavar="DATE", help="Start with the point that stood on this day.")
@click.option(
    "-o",
    "--output",
    metavar="FILE.html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write it as one page that needs no network.",
)
@json_option
@config_option
def trend(
    suite: str | None, target: str | None, since: str | None, output: Path | None, as_json: bool
) -> None:
    """Say whether the pass rate is better than before, and chart it over time.

    It reads the baselines in git's history and the whole runs in the store, so it works in a
    fresh clone.

    \b
    Examples:
      evalconf trend
      evalconf trend --since 2026-11-30 -o trend.html
    """
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError("-o writes a page, so name a file that ends in .html")
    project = current_project()
    if not (series := list_series(project, suite, target)):
        raise InputError("there is no suite with a target yet", hint="add one to evals.yaml")
    with Archive(project) as archive:
        trends = [find_trend(archive, *one, since) for one in series]
    trends = [one for one in trends if one.points] or trends[:1]
    if as_json and len(trends) > 1:
        raise InputError(
            "--json gives one trend, and there are several",
            details=[f"--suite {one.suite} --target {one.target}" for one in trends],
            hint="pick one with --suite and --target",
        )
    if output:
        _write_page(output, trends)
    if as_json:
        return console.print_json(trends[0].to_json())
    for at, one in enumerate(trends):
        if at:
            console.say()
        console.print_blocks(describe_trend(one))
    return None


def _write_page(path: Path, trends: list[Trend]) -> None:
    from evalconf.reports.html import render_page

    blocks: list[Block] = []
    for one in trends:
        blocks += (b for b in describe_trend(one, for_page=True) if not isinstance(b, NextStep))
    write_atomically(path, render_page("Trend", blocks))
    console.note(f"Wrote {path}")
