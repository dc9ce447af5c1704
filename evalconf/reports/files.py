"""Writing a run as a file: choosing the form, JUnit XML and CSV."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from xml.sax.saxutils import escape, quoteattr

from evalconf.core.errors import StateError
from evalconf.core.result import Brief, Result, Standing
from evalconf.core.run import Run
from evalconf.core.tables import csv_line
from evalconf.core.text import printable
from evalconf.reports.html import render_html
from evalconf.reports.markdown import render_markdown
from evalconf.reports.run import cause_of, find_first_reason, slice_results, standing_word
from evalconf.reports.summary import describe_report
from evalconf.runs.archive import Archive
from evalconf.runs.batch import rank_variants
from evalconf.runs.compare.findings import Comparison
from evalconf.runs.compare.ranking import Ranking
from evalconf.runs.verdict import verdict_of
from evalconf.store.results import Results, SharedResults
from evalconf.store.runs import list_runs

_TOTALS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_report(
    archive: Archive, run: Run, comparison: Comparison | None, form: str, by: str | None = None
) -> Iterable[str]:
    """A run as `markdown`, `html`, `junit` or `csv`, in pieces to write one after the other."""
    results = SharedResults(archive.store, run)
    if form == "junit":
        return render_junit([results])
    if form == "csv":
        return render_csv(results, comparison)
    # A baseline file has no fields of its own, though a comparison finds them in the other run.
    slices = (
        slice_results(results, by) if by and not (comparison and run.status == "baseline") else None
    )
    if form == "markdown":
        return [render_markdown(describe_report(results, comparison, slices))]
    # The runs that its command made of the same suite are ranked on its page.
    batch = list_runs(archive.store, suite=run.suite, batch=run.batch)[::-1]
    rankings = rank_variants(archive.project, archive.store, batch)
    is_grid = bool(run.scope.overrides) and not comparison
    return [
        render_html(archive.project, results, comparison, rankings, slices, ranking_leads=is_grid)
    ]


def junit_report(archive: Archive, runs: list[Run]) -> Iterator[str]:
    return render_junit([SharedResults(archive.store, run) for run in runs])


def render_ranking_page(archive: Archive, rankings: list[Ranking]) -> str:
    """The page of the run that the first ranking chose, with all the rankings on top."""
    chosen = rankings[0].cheapest or rankings[0].entries[0]
    return render_html(
        archive.project,
        SharedResults(archive.store, chosen.run),
        None,
        rankings,
        ranking_leads=True,
    )


def render_job_summaries(
    archive: Archive, runs: list[Run], between: list[Comparison]
) -> Iterator[str]:
    """Each run in Markdown, against another target of its command or else its baseline."""
    for run in runs:
        comparison = next((one for one in between if one.after.id == run.id), None)
        with suppress(StateError):  # no case in common
            if not comparison and archive.baseline_of(run):
                comparison = archive.compare(("baseline", run.id), common=True)
        yield render_markdown(describe_report(SharedResults(archive.store, run), comparison))


def run_to_report(archive: Archive, name: str, form: str) -> Run:
    """The run that a name stands for. For a grid's page, it is the variant that was chosen."""
    runs = archive.find_all(name) if form == "html" else []
    is_grid = len({run.suite for run in runs}) == 1 and runs[0].scope.overrides
    for ranking in rank_variants(archive.project, archive.store, runs) if is_grid else ():
        name = (ranking.cheapest or ranking.entries[0]).run.id
    return archive.find(name)


def render_junit(runs: list[Results]) -> Iterator[str]:
    """Runs as JUnit XML. Only what blocks is a failure, and only the undecided is an error."""
    counts = list(map(_counts, runs))
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield f"<testsuites{_attributes(name='evalconf', **_totals(sum(counts, Counter())))}>\n"
    for results, own in zip(runs, counts, strict=True):
        run = results.run
        name = f"{run.suite}.{run.subject}"
        yield f"<testsuite{_attributes(name=name, timestamp=run.started[:19], **_totals(own))}>\n"
        properties = {"run": run.id, "dataset": run.pins.dataset, "tier": run.tier}
        properties |= {f"judge.{judge}": trust.word for judge, trust in run.trust.items()}
        listed = (f"<property{_attributes(name=k, value=v)}/>" for k, v in properties.items())
        yield f"<properties>{''.join(listed)}</properties>\n"
        yield from (_render_junit_case(name, result) for result in results.read(order="position"))
        for kind, title, message in _of_the_whole(run):
            verdict = f"<{kind}{_attributes(message=message)}/>"
            yield f"<testcase{_attributes(classname=name, name=title)}>{verdict}</testcase>\n"
        yield "</testsuite>\n"
    yield "</testsuites>\n"


def _of_the_whole(run: Run) -> list[tuple[str, str, str]]:
    """What is wrong with the run, and with no single case: its kind, a title and a message."""
    found = [("failure", "(against the baseline)", loss) for loss in run.tally.losses]
    if run.tally.done < run.total or run.untested:
        found.append(("error", "(the rest)", verdict_of(run).words))
    return found


def _kind(result: Result | Brief) -> str:
    if result.standing == Standing.NEW:
        return "failure"
    if result.standing == Standing.ERROR or any(
        g.outcome == "error" for g in result.grades.values()
    ):
        return "error"
    return "" if result.outcome == "pass" else "skipped"


def _counts(results: Results) -> Counter[str]:
    return Counter([*map(_kind, results.briefs()), *(one[0] for one in _of_the_whole(results.run))])


def _totals(counts: Counter[str]) -> dict[str, int]:
    return {"tests": counts.total(), **{name: counts[kind] for name, kind in _TOTALS.items()}}


def _render_junit_case(suite: str, result: Result) -> str:
    head = _attributes(classname=suite, name=result.case.id, time=f"{result.latency or 0:.3f}")
    if not (kind := _kind(result)):
        return f"<testcase{head}/>\n"
    errors = [name for name, grade in result.grades.items() if grade.outcome == "error"]
    message = find_first_reason(result, errors if kind == "error" else None) or "nothing to check"
    if kind == "skipped" and result.outcome == "fail":
        message = f"{standing_word(result)} failure: {message}"
    lines = "\n".join(f"{g.outcome} {name}: {g.reason}" for name, g in result.grades.items())
    verdict = f"<{kind}{_attributes(message=message)}>{escape(printable(lines))}</{kind}>"
    output = f"<system-out>{escape(printable(result.text or ''))}</system-out>"
    return f"<testcase{head}>{verdict}{output}</testcase>\n"


def _attributes(**values: object) -> str:
    return "".join(f" {name}={quoteattr(printable(str(value)))}" for name, value in values.items())


def render_csv(results: Results, comparison: Comparison | None = None) -> Iterator[str]:
    """One row a case."""
    run = results.run
    names = [*run.tally.checks, *run.tally.judges]
    titles = (f"{n} ({run.trust[n].word})" if n in run.trust else n for n in names)
    graded = [cell for n, t in zip(names, titles, strict=True) for cell in (t, f"{n} reason")]
    compared = ["change", "outcome before", "output before"] if comparison else []
    scored = [name for name in names if name in run.tally.scores]
    figures = ["latency", "cost", *compared, *(f"{name} score" for name in scored)]
    if run.tally.causes:
        figures.append("cause")
    yield csv_line(["id", "outcome", "standing", "output", *graded, *figures])
    changes = {}
    if comparison:
        changes = dict.fromkeys(comparison.fixed, "fixed") | dict.fromkeys(
            comparison.broken, "broke"
        )
    earlier = results.of_run(comparison.before) if comparison else None
    for result in results.read(order="position"):
        cells: list[object] = [result.case.id, result.outcome, standing_word(result), result.text]
        for name in names:
            cells += (
                (grade.outcome, grade.reason) if (grade := result.grades.get(name)) else ("", "")
            )
        cells += [result.latency, result.cost]
        if earlier:
            old = earlier.get(result.case.id)
            cells += [changes.get(result.case.id), old and old.outcome, old and old.text]
        cells += [grade.score if (grade := result.grades.get(n)) else None for n in scored]
        if run.tally.causes:
            cells.append(cause_of(result.grades))
        yield csv_line(cells)
