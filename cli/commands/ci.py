"""`evalconf ci`: the steps of a CI job, so that a workflow needs only a few lines."""

import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import click
from msgspec.structs import replace

from evalconf.core.blocks import (
    SIGNS,
    Block,
    Headline,
    Listing,
    Paragraph,
    Tone,
    split_phrases,
)
from evalconf.core.errors import EvalconfError, Exit, InputError, StateError
from evalconf.core.files import read_text, write_atomically
from evalconf.core.git import GIT_PREFIX, find_fork, resolve_commit
from evalconf.core.run import CallOptions, Run, Selection
from evalconf.core.secrets import secret_replacer
from evalconf.project.loading import Project
from evalconf.reports.comparison import describe_review, state_comparison
from evalconf.reports.files import junit_report
from evalconf.reports.markdown import COMMENT_BYTES, render_markdown
from evalconf.reports.summary import describe_report
from evalconf.runs.archive import Archive, name_in_words
from evalconf.runs.baseline import load_baseline_run
from evalconf.runs.batch import run_batch
from evalconf.runs.compare.comparison import compare_runs
from evalconf.runs.compare.findings import Comparison
from evalconf.runs.export import export_lines
from evalconf.runs.history import SuiteHistory
from evalconf.runs.review import has_gate, list_changed_collections, review_branch
from evalconf.store.results import SharedResults

from .. import console
from ..ci import hosts
from ..options import concurrency_option, config_option, current_project
from .run import append_to_job_summary, print_runs

_FILE = click.Path(dir_okay=False, path_type=Path)
# What blocks goes first, and a wait for approval last.
_EXIT_ORDER = (Exit.QUALITY, Exit.INPUT, Exit.STATE, Exit.INCOMPLETE, Exit.AWAITING_APPROVAL)
_MOST_LISTED = 40
_NO_SECRETS = (
    "This pull request gets no secrets, so only recorded and cached calls work. "
    "To run it with keys, review it and push it to a branch of this repository."
)

_WORST_FIRST: tuple[Tone, ...] = ("fail", "error", "worse", "plain", "better", "pass")
_LEFT_OUT = "The other reports do not fit here. The job's summary or log has them."


class JobReport:
    """What one job found, in parts that each start with a headline.

    The report, which is also the job's comment, gives every verdict first and then the evidence.
    """

    def __init__(self, archive: Archive, base_name: str = "", base_commit: str = "") -> None:
        """Without a base, as at night, runs are compared with the baselines as they are here."""
        self._archive, self._name, self._commit = archive, base_name, base_commit
        self.review = (
            review_branch(archive.project, archive.store, base_commit) if base_commit else []
        )
        self.comparisons: list[Comparison] = []
        self._parts: list[tuple[str, list[Block]]] = []

    @property
    def warning(self) -> str:
        """What leads the verdict, where the review has found something."""
        return f"This branch changes what is asked, compared with {self._name}."

    def add(self, subject: str, blocks: list[Block]) -> None:
        self._parts.append((subject, blocks))

    def add_run(self, run: Run) -> None:
        comparison = self._compare(run)
        results = SharedResults(self._archive.store, run)
        blocks = describe_report(results, comparison)
        if comparison:
            self.comparisons.append(comparison)
        elif self._commit:
            lack = (
                f"{self._name} has no baseline of these cases, so there is no comparison with it."
            )
            blocks.insert(2, Paragraph(lack))
        self.add(f"{run.suite} on {run.target}", blocks)

    def _compare(self, run: Run) -> Comparison | None:
        project, store = self._archive.project, self._archive.store
        # The review tells of a baseline that cannot be read, and of cases that were all replaced.
        with suppress(InputError, StateError):
            if self._commit:
                history = SuiteHistory(project, store, run.suite, run.target)
                baseline = history.read_baseline(self._commit)
                before = load_baseline_run(store, baseline) if baseline else None
            else:
                before = self._archive.baseline_of(run)
            if before:
                comparison = compare_runs(store, before, run, common=True, project=project)
                comparison.against = self._name
                return comparison
        return None

    def render(self, *, whole: bool = False) -> str:
        """Markdown that fits a comment, or with `whole`, all of its parts."""
        if not self._parts:
            same = Headline(f"The docs are those of {self._name}, and there is no suite to run.")
            return render_markdown(self._open(same))
        if len(self._parts) == 1:
            [(_, [headline, *rest])] = self._parts
            return render_markdown([*self._open(headline), *rest])
        verdicts = [(subject, _headline_of(blocks)) for subject, blocks in self._parts]
        worst = min((one for _, one in verdicts), key=lambda one: _WORST_FIRST.index(one.tone))
        lines = (
            Paragraph([f"{SIGNS.get(one.tone, '·')} {subject}: ", *split_phrases(one.text)])
            for subject, one in verdicts
        )
        text = render_markdown([*self._open(worst), *lines])
        ranked = sorted(
            self._parts, key=lambda part: _WORST_FIRST.index(_headline_of(part[1]).tone)
        )
        left_out = ""
        for _, blocks in ranked:
            longer = f"{text}\n---\n\n{render_markdown(blocks)}"
            if whole or len(longer.encode()) <= COMMENT_BYTES:
                text = longer
            else:
                left_out = f"\n{_LEFT_OUT}\n"
        return text + left_out

    def _open(self, first: Block) -> list[Block]:
        """A branch that asks less than its base is never green."""
        headline = _headline_of([first])
        if self.review and headline.tone in ("pass", "plain", "better"):
            text = [f"{self.warning} ", *split_phrases(headline.text)]
            headline = replace(headline, text=text, tone="error")
        return [headline, *describe_review(self.review)]


def _headline_of(blocks: list[Block]) -> Headline:
    return next(block for block in blocks if isinstance(block, Headline))


def _describe_error(what: str, error: EvalconfError) -> list[Block]:
    """A part of the job that could not be done."""
    headline = Headline(f"{what} could not be completed.", "error")
    hint = [f"hint: {error.hint}"] if error.hint else []
    return [headline, Listing([*str(error).splitlines(), *hint])]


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
@concurrency_option("The most calls of the tier in flight.")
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
        text = secret_replacer()(render_markdown(_describe_error("The job", error)))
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
    if report.review:
        headlines.append(Headline(report.warning, "error"))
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
        report.add(f"tier {selection.tier}", _describe_error("The run", error))
        return error.exit_code, []
    print_runs(archive, ran)
    for warning in dict.fromkeys(ran.warnings):
        console.warn(warning)
    if stop := ran.stopped_by:
        console.error(stop)
        report.add(f"tier {selection.tier}", _describe_error("The run", stop))
    for one in ran.runs:
        report.add_run(archive.bring_up_to_date(one))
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
                blocks = _describe_error(f"The gate of {name}", error)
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
