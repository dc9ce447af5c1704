"""`evalconf ci`: the steps of a CI job, so that a workflow needs only a few lines."""

import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import click

from evalconf.core.blocks import Block, Headline, Paragraph
from evalconf.core.errors import EvalconfError, Exit, InputError
from evalconf.core.files import read_text, write_atomically
from evalconf.core.git import GIT_PREFIX, find_fork, resolve_commit
from evalconf.core.run import DEFAULT_CONCURRENCY, CallOptions, Run, Selection
from evalconf.core.secrets import secret_replacer
from evalconf.project.loading import Project
from evalconf.reports.comparison import describe_review, state_comparison
from evalconf.reports.files import junit_report
from evalconf.reports.markdown import JobReport, describe_error, render_markdown
from evalconf.runs.archive import Archive, name_in_words
from evalconf.runs.batch import run_batch
from evalconf.runs.export import export_lines
from evalconf.runs.review import has_gate, list_changed_collections

from .. import console
from ..ci import hosts
from ..options import config_option, current_project
from .run import append_to_job_summary, print_runs

_FILE = click.Path(dir_okay=False, path_type=Path)
# What blocks goes first, and a wait for approval last.
_EXIT_ORDER = (Exit.QUALITY, Exit.INPUT, Exit.STATE, Exit.INCOMPLETE, Exit.AWAITING_APPROVAL)
_MOST_LISTED = 40
_NO_SECRETS = (
    "This pull request gets no secrets, so only recorded and cached calls work. "
    "To run it with keys, review it and push it to a branch of this repository."
)


@click.group("ci")
def ci() -> None:
    """Test a pull request against its base branch, and comment on it.

    \b
    Example:
      evalconf ci run -o report.md; evalconf ci comment report.md
    """


@ci.command("run")
@click.option("--tier", default="regression", show_default=True, help="The tier to run.")
@click.option(
    "--against",
    metavar="git:REF",
    help="The base branch. Default: that of the pull request, by the CI system's variables.",
)
@click.option(
    "--nightly/--no-nightly",
    default=None,
    help="Make every call live, and try new failures again. Default: in a scheduled job.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 10_000),
    default=DEFAULT_CONCURRENCY,
    show_default=True,
    metavar="N",
    help="The most calls of the tier in flight.",
)
@click.option(
    "--budget", type=click.FloatRange(0), metavar="USD", help="Stop the tier before it spends more."
)
@click.option(
    "-o", "--output", type=_FILE, default="report.md", show_default=True, help="The report's file."
)
@click.option("--export", type=_FILE, help="Also write the runs here, for `runs import`.")
@click.option("--junit", type=_FILE, help="Also write JUnit XML here.")
@config_option
def run(
    tier: str,
    against: str | None,
    nightly: bool | None,
    output: Path,
    export: Path | None,
    junit: Path | None,
    concurrency: int,
    budget: float | None,
) -> None:
    """Run a tier, gate the docs against the base branch, and write one report in Markdown.

    The report is written whatever happens, and says why where a part could not be done. Exits as
    `run` and `promote` do: what blocks goes first.

    \b
    Example:
      evalconf ci run --against git:main
    """
    if against and not against.startswith(GIT_PREFIX):
        raise click.UsageError(f"--against takes a git ref, such as {GIT_PREFIX}{against}")
    is_nightly = hosts.is_scheduled() if nightly is None else nightly
    options = CallOptions(concurrency=concurrency, budget=budget, no_cache=is_nightly)
    selection = Selection(tier=tier, confirm=True if is_nightly else None)
    try:
        project = current_project(check_files=True)
        name, commit = _find_base(project, against)
        with Archive(project) as archive:
            report = JobReport(archive, name, commit)
            code, runs = Exit.OK, list[Run]()
            gates_docs = bool(commit and project.config.collections)
            if project.config.suites or not gates_docs:
                code, runs = _run_tier(archive, report, selection, options)
            codes = {code, *(_gate_docs(project, report, name, commit) if gates_docs else ())}
            _write_runs(archive, runs, export, junit)
    except EvalconfError as error:
        text = secret_replacer()(render_markdown(describe_error("The job", error)))
        write_atomically(output, text)
        append_to_job_summary(text)
        raise
    code = next((one for one in _EXIT_ORDER if one in codes), max(codes))
    hide = secret_replacer()
    if code not in (Exit.OK, Exit.QUALITY, Exit.AWAITING_APPROVAL) and hosts.lacks_secrets():
        console.warn(_NO_SECRETS)
        append_to_job_summary(render_markdown([Paragraph(_NO_SECRETS)]))
    write_atomically(output, hide(report.render()))
    append_to_job_summary(hide(report.render(whole=True)))
    headlines = [state_comparison(comparison) for comparison in report.comparisons]
    console.print_blocks([*headlines, *describe_review(report.review)])
    console.note(f"Wrote {output}")
    sys.exit(code)


def _find_base(project: Project, against: str | None) -> tuple[str, str]:
    """The base branch's name, and the commit at which this branch left it. Empty for none."""
    base = (
        (name_in_words(against), against.removeprefix(GIT_PREFIX)) if against else hosts.find_base()
    )
    if base is None:
        return "", ""
    name, ref = base
    return name, find_fork(project.root, resolve_commit(project.root, ref))


def _run_tier(
    archive: Archive, report: JobReport, selection: Selection, options: CallOptions
) -> tuple[Exit, list[Run]]:
    try:
        ran = run_batch(archive.project, selection, options)
    except EvalconfError as error:
        console.error(error)
        report.add(f"tier {selection.tier}", describe_error("The run", error))
        return error.exit_code, []
    print_runs(archive, ran)
    for warning in dict.fromkeys(ran.warnings):
        console.warn(warning)
    if stop := ran.stopped_by:
        console.error(stop)
        report.add(f"tier {selection.tier}", describe_error("The run", stop))
    for one in ran.runs:
        report.add_run(archive.audited(one))
    return ran.exit_code, ran.runs


def _gate_docs(project: Project, report: JobReport, base: str, commit: str) -> Iterator[Exit]:
    """Gate each collection that the branch may have changed, as `promote --against` does."""
    from evalconf import gate

    with suppress(InputError):  # the name reads better than the hash, where it means the same
        commit = base if resolve_commit(project.root, base) == commit else commit
    options = gate.PromoteOptions(against=f"{GIT_PREFIX}{commit}")
    for name in list_changed_collections(project, resolve_commit(project.root, commit)):
        subject = f"collection {name}"
        if not has_gate(project, name):
            untested = f"The docs of {name} may have changed, and no suite or eval set tests them."
            blocks: list[Block] = [Headline(untested, "error")]
        else:
            try:
                promotion = gate.promote(project, name, None, options)
            except EvalconfError as error:
                blocks = describe_error(f"The gate of {name}", error)
                yield error.exit_code
            else:
                blocks = gate.describe_promotion(promotion, most=_MOST_LISTED)
                blocks += (
                    Paragraph(f"Warning: {one}") for one in promotion.warnings[:_MOST_LISTED]
                )
                yield promotion.exit_code
        console.print_blocks(blocks)
        report.add(subject, blocks)


def _write_runs(archive: Archive, runs: list[Run], export: Path | None, junit: Path | None) -> None:
    if runs and export:
        with closing(export_lines(archive.store, runs)) as lines:
            write_atomically(export, lines)
    if runs and junit:
        write_atomically(junit, junit_report(archive, runs))


@ci.command("comment")
@click.argument("file", type=_FILE, default="report.md")
def comment(file: Path) -> None:
    """Post a report on this job's pull request, in place of the one that it posted before.

    On GitHub it needs GITHUB_TOKEN, and on GitLab GITLAB_TOKEN.

    \b
    Example:
      evalconf ci comment report.md
    """
    replaced = hosts.post_comment(read_text(file))
    console.say("Updated the comment." if replaced else "Posted the comment.")
