"""`evalconf show`."""

import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import click
import orjson

from evalconf.app.archive import Archive
from evalconf.app.showing import head_json, one_case_json
from evalconf.core.errors import InputError
from evalconf.core.result import Result, Standing
from evalconf.core.run import Run
from evalconf.core.text import plural
from evalconf.formats.jsonfile import json_page
from evalconf.reports.as_json import result_json

from .. import console
from ..options import config_option, current_project, json_option, run_picker
from ..views.case import print_case, print_case_list
from ..views.run_summary import heading, print_summary
from ..views.slices import print_slices


@click.command("show")
@click.argument("name", metavar="RUN", default="latest")
@click.option("--case", "case_id", metavar="ID", help="Show this case in full.")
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
def command(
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

    RUN is an id, a unique prefix, a name, latest, previous or baseline.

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
            result = archive.result(run, case_id)
            if attempt is not None:
                result = _only_attempt(result, attempt)
            if as_json:
                return console.print_json(one_case_json(run, result))
            missed = archive.missed(result)
            return print_case(result, missed, with_prompt=prompt, folded=not full)
        results, failing = archive.results(run), [s for s in Standing if s <= Standing.ERROR]
        listed = results.read(failing) if failed else results.read(order="position")
        slices = None if by is None else archive.slices(run, by)
        if as_json:
            return _stream_json(head_json(results, slices), listed)
        if failed or not slices:
            print_case_list(listed)
            console.say()
        if slices:
            print_slices(slices)
            console.say()
        if not failed:
            return print_summary(results)
        console.say(heading(run))  # the whole summary would push the list off the screen
        for first in results.ids(failing, "standing", limit=1):
            step = f"`evalconf show {run.id} --case {shlex.quote(first)}` shows one in full"
            console.note(console.fact_line("next", step))
        return None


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
