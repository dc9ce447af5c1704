"""`evalconf show` and `report`."""

import re
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click
import orjson

from evalconf.core.blocks import SIGNS, Block, Heading, NextStep, Phrase
from evalconf.core.errors import InputError
from evalconf.core.fields import texts_in
from evalconf.core.json_files import json_page
from evalconf.core.result import Result
from evalconf.core.run import Run
from evalconf.core.text import plural
from evalconf.reports.case import CaseSections, describe_prompt
from evalconf.reports.json import head_json, one_case_json, result_json
from evalconf.reports.run import (
    FAILING,
    Slices,
    describe_case,
    describe_every_failure,
    describe_standing,
    slice_results,
    tabulate_slices,
)
from evalconf.reports.summary import detail_run, identify_run, state_verdict
from evalconf.runs.archive import Archive
from evalconf.store.results import Results

from .. import console
from ..layout import lay_out_case
from ..options import (
    common_option,
    config_option,
    current_project,
    json_option,
    output_option,
    run_picker,
)

_BY_SUFFIX = {".md": "markdown", ".html": "html", ".htm": "html", ".xml": "junit", ".csv": "csv"}


@click.command("show")
@click.argument("name", metavar="RUN", default="latest")
@click.option(
    "--case",
    "case_id",
    metavar="ID",
    help="Show this case in full. Text that only one case holds also finds it.",
)
@click.option("--prompt", is_flag=True, help="With --case, also show the exact prompt sent.")
@click.option("--full", is_flag=True, help="With --case, also show long tool results whole.")
@click.option(
    "--attempt", type=click.IntRange(1), metavar="N", help="With --case, show this repeat alone."
)
@click.option("--failed", is_flag=True, help="List only failures and errors, new ones first.")
@click.option("--by", metavar="FIELD", help="Give rates and scores for each value, worst first.")
@run_picker
@json_option
@config_option
def show(
    name: str,
    case_id: str | None,
    prompt: bool,
    full: bool,
    attempt: int | None,
    failed: bool,
    by: str | None,
    suite: str | None,
    target: str | None,
    as_json: bool,
) -> None:
    """Show a run, or one of its cases.

    RUN is an id, a unique prefix, a name, latest, previous, baseline, git:REF or a date.

    \b
    Examples:
      evalconf show latest --failed
      evalconf show latest --case case-041 --prompt
      evalconf show latest --by customer.plan
    """
    if by is not None and case_id is not None:
        raise click.UsageError("--by cannot be combined with --case")
    with Archive(current_project(), suite, target) as archive:
        run = _find(archive, name)
        if case_id is not None:
            result = _find_case(archive, run, case_id)
            if attempt is not None:
                result = _only_attempt(result, attempt)
            if as_json:
                return console.print_json(one_case_json(run, result))
            sections = CaseSections(archive.project).describe(run, result)
            if prompt:
                sections += describe_prompt(result)
            console.print_lines([_head_case(result)])
            return console.print_sections(sections, folded=not full)
        results = archive.results(run)
        slices = None if by is None else slice_results(results, by)
        if as_json:
            listed = results.read(FAILING) if failed else results.read(order="position")
            return _stream_json(head_json(results, slices), listed)
        return _print_run(results, slices, only_failures=failed)


def _print_run(results: Results, slices: Slices | None, *, only_failures: bool) -> None:
    run = results.run
    console.print_blocks([*state_verdict(run), identify_run(run)])
    blocks: list[Block] = []
    if only_failures:
        blocks.append(describe_every_failure(results))
    elif not slices:
        console.say()
        screen = console.screen_size()
        entries = map(describe_case, results.read(order="position"))  # never all in memory
        console.print_lines(
            line for entry in entries for line in lay_out_case(entry, screen and screen.columns)
        )
    if slices:
        blocks += [Heading(f"By {slices.by}, worst first"), tabulate_slices(slices)]
    if not only_failures:
        blocks += detail_run(results)
    for first in results.ids(FAILING if only_failures else None, "standing", limit=1):
        command = f"evalconf show {run.id} --case {shlex.quote(first)}"
        blocks.append(NextStep(f"See one case in full with `{command}`."))
    console.say()
    console.print_blocks(blocks)


def _head_case(result: Result) -> list[Phrase]:
    remark, origin = describe_standing(result), result.case.origin
    about = [f"({remark})" if remark else "", str(origin) if origin.file else ""]
    return [
        Phrase(f"{result.case.id}  ", "strong"),
        Phrase(f"{SIGNS[result.outcome]} {result.outcome}", result.outcome),
        *(Phrase(f"  {part}", "muted") for part in about if part),
    ]


def _find_case(archive: Archive, run: Run, wanted: str) -> Result:
    """The case with this id or, failing that, the only one that holds this text in a field."""
    try:
        return archive.result(run, wanted)
    except InputError:
        word = re.compile(rf"(?<!\w){re.escape(wanted)}(?!\w)")
        results = archive.results(run).read(order="id")
        found = list(
            islice((r for r in results if any(map(word.search, texts_in(r.case.fields)))), 2)
        )
        if len(found) != 1:
            raise
        return found[0]


def _find(archive: Archive, name: str) -> Run:
    try:
        return archive.find(name)
    except InputError as unknown:
        with suppress(InputError):
            archive.result(archive.find("latest"), name)
            unknown.hint = f"that is a case: `evalconf show --case {shlex.quote(name)}`"
        raise


def _only_attempt(result: Result, number: int) -> Result:
    if number > len(result.attempts):
        raise InputError(f"{result.case.id} has only {plural(len(result.attempts), 'attempt')}")
    return Result.of(result.case, result.attempts[number - 1])


def _stream_json(head: dict[str, Any], results: Iterable[Result]) -> None:
    """One line a case, so that a large run is never held in memory."""
    write = sys.stdout.buffer.write
    write(json_page(head)[:-3].encode() + b',\n  "cases": [')
    for at, result in enumerate(results):
        write((b",\n    " if at else b"\n    ") + orjson.dumps(result_json(result)))
    write(b"\n  ]\n}\n")


@click.command("report")
@click.argument("name", metavar="RUN", default="latest")
@click.option("--against", metavar="RUN", help="Compare with this earlier run.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["markdown", "html", "junit", "csv"], case_sensitive=False),
    help="Default: by the file's name, or else markdown.",
)
@output_option
@common_option
@click.option("--by", metavar="FIELD", help="Also give the results for each value of this field.")
@run_picker
@json_option
@config_option
def report(
    name: str,
    against: str | None,
    form: str | None,
    output: Path | None,
    common: bool,
    by: str | None,
    suite: str | None,
    target: str | None,
    as_json: bool,
) -> None:
    """Write a run as Markdown for a pull request, an HTML page, JUnit XML or CSV.

    \b
    Examples:
      evalconf report latest --against baseline --format markdown
      evalconf report latest --against previous -o report.html
    """
    from evalconf.reports.files import render_report, run_to_report

    form = form or _BY_SUFFIX.get(output.suffix.lower() if output else "", "markdown")
    if by and not against and form in ("junit", "csv"):
        raise click.UsageError("--by goes with the formats markdown and html")
    with Archive(current_project(), suite, target) as archive:
        comparison = archive.compare((against, name), common=common, by=by) if against else None
        run = comparison.after if comparison else run_to_report(archive, name, form)
        parts = render_report(archive, run, comparison, form, by)
        if form == "csv" and output:
            parts = chain("\ufeff", parts)  # or Excel would not read it as UTF-8
        console.deliver(parts, output, as_json, {"run": run.id, "format": form})
