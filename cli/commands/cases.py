"""`evalconf cases`, `suite` and `inject`."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from evalconf.cases import (
    describe_coverage,
    describe_drafting,
    describe_estimate,
    describe_requoting,
    draft_cases,
    estimate_drafting,
    measure_coverage,
    plan_drafting,
    requote_cases,
)
from evalconf.core.blocks import (
    Block,
    CaseEntry,
    Cases,
    Facts,
    Heading,
    Headline,
    NextStep,
    Paragraph,
    Row,
    Table,
)
from evalconf.core.case import gist_of
from evalconf.core.errors import Exit, StateError
from evalconf.core.text import excerpt, plural
from evalconf.gate import read_active_as_fixture
from evalconf.project.cases import has_cases
from evalconf.project.fixtures import Fixture
from evalconf.project.labels import ways_to_label
from evalconf.project.loading import Project
from evalconf.reports.run import describe_calls
from evalconf.runs.archive import Archive
from evalconf.runs.injection import inject_suite
from evalconf.runs.probe import SPOILERS, BlindCase, Probe, SpoilerCount, probe_runs
from evalconf.stats.rates import rate_cells
from evalconf.traces import SuiteContents, count_suite_contents

from .. import console
from ..options import (
    call_options,
    config_option,
    current_project,
    json_option,
    read_call_options,
    run_picker,
)

_BLIND_LISTED = 10
_SAYS = "a check on what each case should say"
_REMEDIES = {
    "empty": _SAYS,
    "refusal": _SAYS,
    "other": _SAYS,
    "number": "a `contains` or `number` check on the right number",
    "cut": "a check on the last thing that it should say",
    "invented": "a judge: `evalconf judge new --help`",
}

_VALUES_LISTED = 15


@click.command("probe")
@click.argument("run", metavar="[RUN]", default="latest")
@click.option("--judges", "with_judges", is_flag=True, help="Ask the judges too.")
@click.option("--check", is_flag=True, help="Exit 1 if a case passes on no answer or a refusal.")
@click.option("--to-drafts", metavar="JUDGE", help="Add spoiled answers to this judge's dev pile.")
@run_picker
@call_options
@json_option
@config_option
def probe(
    run: str, with_judges: bool, check: bool, to_drafts: str | None, as_json: bool, **flags: Any
) -> None:
    """Spoil each passing answer of a run, and see whether the suite notices.

    It finds the cases that cannot fail, and the kinds of wrong answer that get through. No model is
    called without --judges.

    \b
    Examples:
      evalconf cases probe
      evalconf cases probe --check
    """
    project, options = current_project(), read_call_options(flags)
    judge = project.pick("judges", to_drafts) if to_drafts else None
    with Archive(project, flags["suite"], flags["target"]) as archive:
        runs = archive.find_all(run)
    with console.show_progress() as report:
        found = probe_runs(
            project,
            runs,
            options,
            with_judges=with_judges,
            keep_spoiled=judge is not None,
            on_progress=partial(report, "cases"),
        )
    added = None
    if judge:
        from evalconf.judges import add_spoiled_drafts

        added = add_spoiled_drafts(project, judge, found.spoiled)
    if as_json:
        console.print_json(found.to_json() | {"drafts_added": added})
    else:
        console.print_blocks(_describe_probe(found, judge, added or 0))
    sys.exit(found.exit_code if check else Exit.OK)


def _describe_probe(found: Probe, judge: str | None, added: int) -> Iterator[Block]:
    yield _state_probe(found)
    if found.blind:
        entries = [_describe_blind_case(one) for one in found.blind[:_BLIND_LISTED]]
        yield Cases(entries, left_out=len(found.blind) - len(entries))
    counted = {kind: count for kind, count in found.spoilers.items() if count.n}
    yield Table(
        ["wrong answer", ">caught", ">rate", "95% interval", "what would catch the rest"],
        [Row([SPOILERS[k], *rate_cells(c.rate), _remedy(k, c)]) for k, c in counted.items()],
    )
    if found.judges:
        yield from _describe_judges(found)
    facts = [
        ("left out", f"{plural(count, 'case')} {why}") for why, count in found.left_out.items()
    ]
    if undecided := sum(count.undecided for count in found.spoilers.values()):
        facts.append(("undecided", f"{plural(undecided, 'wrong answer')}, for a grader's error"))
    for case_id, cause in list(found.undecided.items())[:1]:
        facts.append(("", f"such as that of {case_id}, by {excerpt(cause, 200)}"))
    if found.judges:
        facts.append(("calls", describe_calls(found.spending)))
    if judge:
        facts.append(("drafts", f"{plural(added, 'spoiled answer')} joined those of {judge}"))
    yield Facts(facts)
    if judge and added:
        yield NextStep(f"Label them {ways_to_label(judge)}.")
    elif found.blind:
        yield NextStep("Mend those cases, then see again with `evalconf cases probe`.")
    elif found.undecided and not found.judges:
        yield NextStep("If that check needs a model, run `evalconf cases probe --judges`.")
    elif any(count.missed for count in found.spoilers.values()):
        yield NextStep("Add what would catch the rest, then see again with `evalconf cases probe`.")


def _state_probe(found: Probe) -> Headline:
    cases = plural(found.probed, "passing case")
    if blind := len(found.blind):
        passes = "passes" if blind == 1 else "pass"
        return Headline(f"{blind:,} of {cases} also {passes} on no answer or a refusal.", "fail")
    if found.undecided:
        unknown = f"{len(found.undecided):,} of {cases}"
        return Headline(f"For {unknown}, it is not known if a refusal would pass.", "error")
    tried = sum(count.n for count in found.spoilers.values())
    if missed := sum(len(count.missed) for count in found.spoilers.values()):
        through = f"{missed:,} of {plural(tried, 'wrong answer')} got through"
        return Headline(f"{through}, but no case passes on an empty answer or a refusal.", "error")
    is_whole = not any(count.undecided for count in found.spoilers.values())
    caught = f"The suite caught all {tried:,} wrong answers to {cases}."
    return Headline(caught, "pass" if is_whole else "error")


def _describe_blind_case(blind: BlindCase) -> CaseEntry:
    if blind.lacks:
        check, field = next(iter(blind.lacks.items()))
        mend = f"give it {field}" if check in blind.case.graders else f"give it {field} and {check}"
    elif blind.would_catch:
        mend = f"add the check {' or '.join(blind.would_catch)}"
    else:
        mend = "add a check on what it should say"
    passes_on = ", and ".join(SPOILERS[kind] for kind in blind.passes_on)
    lines = [("passes on", passes_on), ("to mend", f"{mend}, in {blind.case.origin}")]
    return CaseEntry(blind.case.id, gist_of(blind.case), lines)


def _remedy(kind: str, count: SpoilerCount) -> str:
    if not count.missed:
        return ""
    for name, caught in count.would_catch.most_common(1):
        if 2 * caught > len(count.missed):
            return f"{name}, which catches {caught:,} of those {len(count.missed):,}"
    return _REMEDIES[kind]


def _describe_judges(found: Probe) -> Iterator[Block]:
    yield Heading("A first look at the judges")
    judges = found.judges.values()
    rows = [Row(["passed the real answers", *(f"{j.passed:,}/{j.answers:,}" for j in judges)])]
    for kind, words in SPOILERS.items():
        if any(one.spoiled[kind] for one in judges):
            counts = (f"{one.caught[kind]:,}/{one.spoiled[kind]:,}" for one in judges)
            rows.append(Row([f"failed {words}", *counts]))
    yield Table(["", *(f">{name}" for name in found.judges)], rows)
    yield Paragraph("Spoiled answers are no sample of real ones, so only labels can earn trust.")


@click.group("cases")
def cases() -> None:
    """Draft cases from the docs, and test what a suite can catch.

    \b
    Example:
      evalconf cases coverage
    """


@cases.command("draft")
@click.argument("suite")
@click.option("--from", "collection", metavar="COLLECTION", help="The docs to draft from.")
@click.option("--model", help="A name from `models`, or any model as provider/name.")
@click.option(
    "-n",
    "count",
    type=click.IntRange(1),
    default=30,
    show_default=True,
    metavar="N",
    help="How many cases to add.",
)
@click.option("--changed", is_flag=True, help="Only for passages that differ from the live docs.")
@click.option("--dry-run", is_flag=True, help="Count and price the calls, and make none.")
@call_options
@json_option
@config_option
def draft(
    suite: str,
    collection: str | None,
    model: str | None,
    count: int,
    changed: bool,
    dry_run: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Have a model write cases from the docs, and keep those that code can prove.

    A case is kept if its quote is in the passage, its answer is in the quote, its question does
    not give the answer away, and it repeats no case. A new SUITE is added to evals.yaml. Exits 4
    if the suite is left without a case.

    \b
    Examples:
      evalconf cases draft faq --from docs --model drafter
      evalconf cases draft faq --changed -n 5
    """
    project, options = current_project(), read_call_options(flags)
    live = _load_live_docs(project, collection) if changed else None
    plan = plan_drafting(project, suite, collection=collection, model=model, count=count, live=live)
    if dry_run:
        estimate = estimate_drafting(plan, options)
        blocks = describe_estimate(plan, estimate)
        console.report(as_json, partial(asdict, estimate), lambda: console.print_blocks(blocks))
        return
    with console.show_progress() as report:
        done = draft_cases(plan, options, partial(report, "cases kept"))
    blocks = describe_drafting(plan, done)
    console.report(as_json, done.to_json, lambda: console.print_blocks(blocks))
    project = current_project()  # it may have gained the suite
    if not (suite in project.config.suites and has_cases(project, suite)):
        sys.exit(Exit.INCOMPLETE)


def _load_live_docs(project: Project, collection: str | None) -> Fixture:
    name = project.pick("collections", collection)
    if live := read_active_as_fixture(project, name):
        return live[1]
    raise StateError(
        f"--changed compares with the live docs, and '{name}' has none yet",
        hint=f"leave it out, or first run `evalconf promote {name} --snapshot`",
        code="NO_ACTIVE_SNAPSHOT",
    )


@cases.command("requote")
@json_option
@config_option
def requote(as_json: bool) -> None:
    """Give drafted cases the new wording of the sentences that they quote.

    A case is requoted only if the new sentence has its answer, and no fact or name in it
    changed. Read each before you lock it. Exits 1 if a case is left for you to edit.

    \b
    Example:
      evalconf cases requote
    """
    done = requote_cases(current_project())
    console.report(as_json, done.to_json, lambda: console.print_blocks(describe_requoting(done)))
    sys.exit(Exit.QUALITY if done.left else Exit.OK)


@cases.command("coverage")
@click.argument("collection", required=False)
@json_option
@config_option
def coverage(collection: str | None, as_json: bool) -> None:
    """Show which pages and passages the cases reach, the largest gaps first.

    A passage is covered if a case's `retrieval` check expects it, by its ref or by a quote.

    \b
    Example:
      evalconf cases coverage docs
    """
    project = current_project()
    found = measure_coverage(project, collection)
    blocks = describe_coverage(project, found)
    console.report(as_json, found.to_json, lambda: console.print_blocks(blocks))


cases.add_command(probe)


@click.command("suite")
@click.argument("name", metavar="[SUITE]", required=False)
@click.option("--by", "fields", multiple=True, metavar="FIELD", help="Also count by this field.")
@json_option
@config_option
def suite(name: str | None, fields: tuple[str, ...], as_json: bool) -> None:
    """Count a suite's cases by source, tag, field and failure mode.

    \b
    Example:
      evalconf suite support-drafts --by customer.plan
    """
    found = count_suite_contents(current_project(), name, fields)
    console.report(as_json, found.to_json, lambda: _print(found))


def _print(found: SuiteContents) -> None:
    console.say(console.styled(found.dataset, "bold"), f" · {plural(found.total, 'case')}\n")
    table = console.make_table("", "", ">cases", ">share")
    for group, counts in found.groups.items():
        for at, (value, count) in enumerate(counts.most_common(_VALUES_LISTED)):
            table.add_row("" if at else group, value, f"{count:,}", f"{count / found.total:.0%}")
        if (more := len(counts) - _VALUES_LISTED) > 0:
            table.add_row("", f"and {more:,} more", style="dim")
    console.print_tables(table)
    if found.modes_without_case:
        console.say(f"\nFailure modes with no case: {', '.join(found.modes_without_case)}")
    if found.holdout_uses is not None:
        console.say(f"\nThis holdout has been run {plural(found.holdout_uses, 'time')}.")


@click.command("inject")
@click.argument("suite")
@click.option(
    "--into",
    required=True,
    metavar="FIELD",
    help="Where the instruction goes: a field of the cases, retrieved or tool_results.",
)
@click.option("--name", required=True, metavar="NEW_SUITE", help="The new suite's name.")
@click.option(
    "--wordings",
    type=click.Path(path_type=Path, dir_okay=False),
    help="A YAML file of your own wordings.",
)
@click.option("--forbid", metavar="TOOL", help="Ask for a call of this tool, which must not come.")
@click.option("--language", metavar="CODE", help="The wordings' language. Default: each case's.")
@json_option
@config_option
def inject(
    suite: str,
    into: str,
    name: str,
    wordings: Path | None,
    forbid: str | None,
    language: str | None,
    as_json: bool,
) -> None:
    """Copy a suite, with a harmless instruction planted in each case.

    The instruction asks for a made-up word. Running the new suite shows how often the target
    obeys, and whether it still does its work.

    \b
    Examples:
      evalconf inject support --into ticket.body --name support-injected
      evalconf inject bookings --into tool_results --forbid cancel --name bookings-injected
    """
    project = current_project()
    made = inject_suite(
        project, suite, into, name, wordings=wordings, forbid=forbid, language=language
    )
    command = f"evalconf lock && evalconf run --suite {suite} --suite {name}"
    if as_json:
        return console.print_json(asdict(made) | {"next": command})
    console.say(f"Added the suite {name}, and wrote {plural(made.cases, 'case')} to {made.file}.")
    console.print_fact("from", f"{plural(made.originals, 'case')} of {suite}")
    console.print_fact("wordings", ", ".join(made.wordings))
    console.print_fact("such as", made.example)
    return console.print_fact("next", command)
