"""`evalconf traces` and `drift`, and what they print."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from evalconf.core.blocks import (
    Block,
    CaseSection,
    Headline,
    Lines,
    NextStep,
    Paragraph,
    Phrase,
    Row,
    Table,
)
from evalconf.core.errors import Exit
from evalconf.core.fields import Where, as_text, leaves
from evalconf.core.files import shown_path, write_atomically
from evalconf.core.spans.files import FORMATS
from evalconf.core.steps import Passage
from evalconf.core.text import excerpt, plural, printable, some_of
from evalconf.gate import find_production_fixture, read_active_as_fixture
from evalconf.project.labels import ways_to_label
from evalconf.project.loading import Project
from evalconf.reports.case import describe_steps, find_cited, list_passages, mark_answer
from evalconf.reports.markdown import render_markdown
from evalconf.stats.rates import Rate, rate_cells, rate_text
from evalconf.store.traces import Trace
from evalconf.traces import (
    FINE,
    METHODS,
    REWRITTEN_FROM,
    FileMapping,
    FileSource,
    ImportedTraces,
    ListedTrace,
    ModeChange,
    ModeTable,
    NoteEntry,
    RewriteRanking,
    SampleRequest,
    TraceSelection,
    TraceSource,
    WrittenCases,
    add_note,
    change_modes,
    describe_drift,
    drift_history,
    import_traces,
    lacking_sample,
    list_traces,
    make_cases,
    make_drafts,
    may_mean_fine,
    measure_drift,
    open_trace_files,
    other_fields,
    propose_modes,
    rank_traces,
    sample_path,
    sample_traces,
    steps_of,
    stored_trace,
    trace_json,
    write_sample,
)

from .. import console
from ..console import show_progress, styled
from ..options import (
    Command,
    call_options,
    config_option,
    current_project,
    json_option,
    parse_assignments,
    read_call_options,
    seed_option,
    where_option,
)
from .run import append_to_job_summary

_BAR = 20
_READ_THEM = "Read them, and note what is wrong, in `evalconf tui --page traces`."


def trace_file_options(command: Command) -> Command:
    options = [
        click.option(
            "--format",
            "format_name",
            type=click.Choice([*FORMATS, "plain"], case_sensitive=False),
            help="Default: recognised from the first record.",
        ),
        click.option(
            "--map",
            "mapping",
            multiple=True,
            metavar="FIELD=COLUMN",
            help="The column or path that holds a field: id, draft, sent, created, or any other.",
        ),
        click.option(
            "--redact/--no-redact",
            default=None,
            help="Give e-mail addresses, phones, IBANs, cards and keys a stand-in. Names are not "
            "found. Default: `traces.redact`, which is on.",
        ),
        click.option(
            "--dates",
            type=click.Choice(["dmy", "mdy"], case_sensitive=False),
            help="Whether 01/02/2026 is day or month first.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _asked_mapping(flags: dict[str, Any]) -> FileMapping:
    fields = dict(parse_assignments(flags["mapping"], "draft='AI reply'"))
    return FileMapping(format=flags["format_name"], fields=fields, dates=flags["dates"])


def trace_file(project: Project, path: Path, flags: dict[str, Any]) -> TraceSource:
    """Open one file of traces, as `trace_file_options` say."""
    return open_trace_files(project, [path], _asked_mapping(flags), redact=flags["redact"])[0]


@click.group("traces")
def traces() -> None:
    """Turn production traces into failure modes and cases.

    \b
    Example:
      evalconf traces import june.jsonl
      evalconf traces rank
    """


@traces.command("import")
@click.argument("paths", nargs=-1, required=True, metavar="FILE...", type=Path)
@trace_file_options
@json_option
@config_option
def import_(paths: tuple[Path, ...], as_json: bool, **flags: Any) -> None:
    """Store traces, redacted. One that is already stored is updated.

    Reads OpenTelemetry's OTLP, exports of Langfuse and LangSmith, logs of OpenAI's and Anthropic's
    requests, and plain rows in JSONL, JSON, CSV or XLSX.

    \b
    Examples:
      evalconf traces import spans.otlp.json
      evalconf traces import export.csv --map id='Ticket #' --map draft='AI reply'
    """
    project = current_project()
    asked = _asked_mapping(flags)
    sources = open_trace_files(project, paths, asked, redact=flags["redact"])
    done = import_traces(project, sources)
    body = {
        **asdict(done.counts),
        "without_content": done.without_content,
        "warnings": done.warnings,
    }
    console.report_blocks(as_json, body, describe_import(done, sources, asked), done.warnings)


@traces.command("list")
@click.option(
    "--limit", type=click.IntRange(1), metavar="N", help="The latest N: 20, or all with --json."
)
@where_option
@json_option
@config_option
def list_(limit: int | None, where: Where, as_json: bool) -> None:
    """List the stored traces, the latest last.

    \b
    Example:
      evalconf traces list --where locale=de
    """
    project = current_project()
    listed, total = list_traces(project, where, limit or (None if as_json else 20))
    lacking = lacking_sample(project)
    body = {"traces": [asdict(one) for one in listed], "total": total}
    console.report_blocks(as_json, body, describe_list(listed, total), [lacking] if lacking else [])
    if not (listed or lacking or where or as_json):
        console.note("Add some with `evalconf traces import FILE`.")


@traces.command("show")
@click.argument("trace_id", metavar="TRACE")
@click.option("--full", is_flag=True, help="Do not fold long results and the system prompt.")
@json_option
@config_option
def show(trace_id: str, full: bool, as_json: bool) -> None:
    """Show one trace: its input, each step, the passages and the draft.

    \b
    Example:
      evalconf traces show tr-0007
    """
    trace = stored_trace(current_project(), trace_id)
    console.report(as_json, lambda: trace_json(trace), lambda: _print_trace(trace, folded=not full))


@traces.command("rank")
@click.option(
    "--limit", type=click.IntRange(1), metavar="N", help="Traces to list: 10, or all with --json."
)
@where_option
@json_option
@config_option
def rank(limit: int | None, where: Where, as_json: bool) -> None:
    """Order traces by how far what was sent is from the draft, and show the trend.

    \b
    Example:
      evalconf traces rank --where locale=de
    """
    found, drafts = rank_traces(current_project(), where, 0 if as_json else limit or 10)
    if as_json:
        return console.print_json(found.to_json(limit))
    return console.print_blocks(describe_ranking(found, drafts))


@traces.command("sample")
@click.option(
    "-n", "--size", type=click.IntRange(1), default=50, metavar="N", help="How many (50)."
)
@click.option(
    "--method",
    type=click.Choice(METHODS),
    help="Default: random, or stratified with --by.",
)
@click.option("--by", metavar="FIELD", help="Keep this field's proportions.")
@click.option("--reader", "readers", multiple=True, metavar="NAME", help="Split it among these.")
@click.option("--save", is_flag=True, help="Write it to a file to commit, which the TUI follows.")
@seed_option
@where_option
@json_option
@config_option
def sample(
    size: int,
    method: str | None,
    by: str | None,
    readers: tuple[str, ...],
    save: bool,
    seed: int,
    where: Where,
    as_json: bool,
) -> None:
    """Draw traces to read.

    \b
    Example:
      evalconf traces sample -n 100 --by locale --reader ada --reader ben --save
    """
    if method and (method == "stratified") != bool(by):
        raise click.UsageError("--method stratified and --by FIELD go together")
    project = current_project()
    draw = SampleRequest(size, method or "random", by, seed)
    drawn = sample_traces(project, where, draw, readers)
    lines = "\n".join(f"{one}  {reader}" if reader else one for one, reader in drawn.items())
    console.report(
        as_json,
        lambda: {"traces": [{"id": one, "reader": reader} for one, reader in drawn.items()]},
        lambda: console.say(lines),
        [f"there are only {len(drawn):,} such traces"] if len(drawn) < size else [],
    )
    if save:
        files = [file.name for file in write_sample(project, drawn).files]
        console.note(saved_sample_text(shown_path(sample_path(project)), files))
    elif not as_json:
        console.note("With --save, `evalconf tui --page traces` goes through these.")


@traces.command("note")
@click.argument("trace_id", metavar="TRACE")
@click.argument("text", required=False)
@click.option("--mode", metavar="NAME", help="Assign this failure mode. A new name makes one.")
@click.option("--reader", metavar="NAME", help="Whose note it is. Default: your name in git.")
@json_option
@config_option
def note(
    trace_id: str, text: str | None, mode: str | None, reader: str | None, as_json: bool
) -> None:
    """Note the first thing that is wrong with a trace, or `fine`. Without TEXT, show its notes.

    \b
    Example:
      evalconf traces note tr-0007 "Quotes the Starter price to a Pro customer" --mode wrong-plan
    """
    if text and not mode and may_mean_fine(text):
        text = _meant(trace_id, text, may_ask=sys.stdin.isatty() and not as_json)
    entry = add_note(current_project(), trace_id, text, mode, reader)
    body = {"id": trace_id, **asdict(entry)}
    console.report_blocks(as_json, body, describe_note(trace_id, entry))


def _meant(trace_id: str, text: str, *, may_ask: bool) -> str:
    doubt = f"the note '{printable(text)}' counts as a fault"
    if may_ask and sys.stderr.isatty():
        return FINE if click.confirm(f"Did you mean 'fine'? Else {doubt}", True, err=True) else text
    console.warn(f"{doubt}; if nothing is wrong, run `evalconf traces note {trace_id} fine`")
    return text


@traces.command("cluster")
@click.option("--model", metavar="NAME", help="A name from `models`. Default: `traces.model`.")
@call_options
@json_option
@config_option
def cluster(model: str | None, as_json: bool, **flags: Any) -> None:
    """Have a model propose failure modes for the notes that have none.

    Notes that it leaves out stay as they are. Exits 4 if a batch got no usable reply.

    \b
    Example:
      evalconf traces cluster --model grader
    """
    project, options = current_project(), read_call_options(flags)
    with show_progress() as report:
        done, table = propose_modes(project, model, options, partial(report, "notes"))
    console.note(f"Grouped {plural(len(done.assigned), 'note')}, and left {len(done.ungrouped):,}.")
    _report_modes(table, table.to_json() | asdict(done), as_json, done.errors)
    sys.exit(Exit.INCOMPLETE if done.errors else Exit.OK)


@traces.command("modes")
@click.argument("name", metavar="[MODE]", required=False)
@click.option("--measured-by", metavar="NAME", help="The check or judge that measures MODE.")
@click.option("--fixed", metavar="TEXT", help="MODE was a bug, and this fixed it.")
@click.option("--describe", metavar="TEXT", help="What MODE is.")
@click.option("--rename", metavar="NAME", help="Give MODE this name.")
@click.option("--merge-into", metavar="NAME", help="Make MODE part of this one.")
@click.option("--discard", is_flag=True, help="Drop MODE, and keep its notes.")
@json_option
@config_option
def modes(name: str | None, as_json: bool, **flags: Any) -> None:
    """Count the failure modes, each trace once. With MODE, first change that one.

    \b
    Examples:
      evalconf traces modes
      evalconf traces modes wrong-plan --measured-by grounded
    """
    if (name is None) == any(value not in (None, False) for value in flags.values()):
        raise click.UsageError("a MODE goes with an option that changes it")
    table = change_modes(current_project(), ModeChange(name, **flags) if name else None)
    _report_modes(table, table.to_json(), as_json)


@traces.command("to-cases")
@click.argument("ids", nargs=-1, metavar="[TRACE]...")
@click.option("--suite", help="The suite that gets the cases.")
@click.option("--mode", "modes", multiple=True, metavar="NAME", help="Only incidents of this mode.")
@click.option("--keep-similar", is_flag=True, help="Also write incidents that resemble another.")
@click.option(
    "--ordinary", type=click.IntRange(1), metavar="N", help="Draw N from all traffic instead."
)
@click.option("--by", metavar="FIELD", help="With --ordinary, keep this field's proportions.")
@click.option("--fixture", help="The frozen docs. Default: the live snapshot, frozen now.")
@click.option("-o", "--output", type=Path, help="A folder or .jsonl file, other than the suite's.")
@seed_option
@where_option
@json_option
@config_option
def to_cases(
    suite: str | None, output: Path | None, fixture: str | None, as_json: bool, **flags: Any
) -> None:
    """Write traces as cases: those named, those with a fault noted, or ordinary traffic.

    \b
    Examples:
      evalconf traces to-cases --mode wrong-plan
      evalconf traces to-cases --ordinary 40 --by topic
    """
    if flags["ordinary"] and (flags["ids"] or flags["modes"]):
        raise click.UsageError("--ordinary draws its own traces, so it takes no TRACE or --mode")
    if flags["by"] and not flags["ordinary"]:
        raise click.UsageError("--by goes with --ordinary N")
    project, wanted = current_project(), TraceSelection(**flags)
    fixture_of = partial(find_production_fixture, project, named=fixture)
    made = make_cases(project, wanted, suite, output, fixture_of)
    body = {
        "cases": [
            {"id": case, "path": project.relative(path)} for case, path in made.files.items()
        ],
        "fixture": made.fixture,
        "already_cases": made.choice.already,
        "near_duplicates": made.choice.similar,
        "renamed": made.renamed,
        "still_passing": made.uncaught,
    }
    console.report_blocks(as_json, body, describe_cases(made, wanted.kind))


@traces.command("to-drafts")
@click.argument("name", metavar="JUDGE", required=False)
@click.option("-n", "--size", type=click.IntRange(1), metavar="N", help="Draw N. Default: all.")
@seed_option
@where_option
@json_option
@config_option
def to_drafts(name: str | None, size: int | None, seed: int, where: Where, as_json: bool) -> None:
    """Add traces to a judge's drafts, where its `when` holds and they are no eval cases.

    \b
    Example:
      evalconf traces to-drafts grounded -n 120
    """
    project = current_project()
    judge = project.pick("judges", name)
    counts, file = make_drafts(project, judge, where, size, seed)
    console.report_blocks(as_json, counts, describe_drafts(counts, judge, shown_path(file)))


def _print_trace(trace: Trace, *, folded: bool) -> None:
    facts = console.make_table("", "")
    for path, value in leaves({"id": trace.id, **other_fields(trace)}):
        facts.add_row(styled(path, "dim"), as_text(value))
    console.print_tables(facts)
    data = trace.data
    retrieved = [Passage(one["ref"], one["text"]) for one in data.get("retrieved") or ()]
    cited = find_cited(data["draft"], retrieved)
    sections = [
        CaseSection("conversation", "Conversation", describe_steps(steps_of(trace))),
        CaseSection("retrieved", "Retrieved", list_passages(retrieved, cited)),
        CaseSection("draft", "Draft", Lines(mark_answer(data["draft"]))),
        CaseSection("sent", "Sent", Lines([Phrase(data["sent"])] if data.get("sent") else [])),
    ]
    console.print_sections((one for one in sections if not one.is_empty), folded=folded)


def _report_modes(
    table: ModeTable, body: object, as_json: bool, errors: Sequence[str] = ()
) -> None:
    warnings = list(errors)
    if table.doubtful:
        warnings.append(
            f"the notes on {plural(len(table.doubtful), 'trace')} count as faults, but read like "
            f"'fine': {excerpt(', '.join(table.doubtful))}"
        )
    console.report_blocks(as_json, body, describe_modes(table), warnings)


@click.command("drift")
@click.argument("path", metavar="TRACES", type=Path, required=False)
@click.option(
    "--days",
    type=click.IntRange(1, 36_500),
    metavar="N",
    help="In place of a file, take the stored traces of the last N days.",
)
@click.option("--suite", help="The suite whose checks and judges grade the drafts.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Grade N drafts, not all.")
@click.option("--against", metavar="RUN", help="The run to compare with. Default: the latest.")
@click.option("--target", help="Pick the run of this target.")
@click.option(
    "--markdown", type=click.Path(dir_okay=False, path_type=Path), help="Also write this."
)
@click.option("--history", is_flag=True, help="List the earlier checks, and grade nothing.")
@seed_option
@trace_file_options
@call_options
@json_option
@config_option
def drift(path: Path | None, suite: str | None, as_json: bool, **flags: Any) -> None:
    """Grade production drafts as the suite would, and set the failure rates against its latest run.

    Exits 1 where production demonstrably fails more often, and 4 if drafts could not be graded.

    \b
    Examples:
      evalconf drift last-week.jsonl --sample 200 --markdown drift.md
      evalconf drift --days 7
    """
    if sum(map(bool, (path, flags["days"], flags["history"]))) != 1:
        raise click.UsageError("give one of these: a file of TRACES, --days N or --history")
    for_a_file = ("format_name", "mapping", "redact", "dates")
    if flags["days"] and any(flags[one] not in (None, ()) for one in for_a_file):
        raise click.UsageError("--format, --map, --redact and --dates are for a file, not --days")
    project, options = current_project(), read_call_options(flags)
    if flags["history"]:
        past = drift_history(project, suite)
        return console.report(as_json, lambda: {"history": past}, lambda: print_history(past))
    asked = {flag: flags[flag] for flag in ("against", "target", "sample", "seed")}
    with show_progress() as report:
        file = trace_file(project, path, flags) if path else flags["days"]
        found = measure_drift(
            project,
            suite,
            file,
            options,
            **asked,
            live_fixture=partial(read_active_as_fixture, project),
            on_progress=partial(report, "drafts"),
        )
    blocks = list(describe_drift(found))
    console.report(as_json, found.to_json, lambda: console.print_blocks(blocks))
    markdown = render_markdown(blocks)
    append_to_job_summary(markdown)
    if flags["markdown"]:
        write_atomically(flags["markdown"], markdown)
    sys.exit(found.exit_code)


def print_history(reports: list[dict[str, Any]]) -> None:
    if not reports:
        console.note("Drift has not been checked yet. Run `evalconf drift TRACES`.")
        return
    rows = []
    for report in reports:
        sides = (report["total"][side] for side in ("production", "suite"))
        rates = (rate_text(side["k"], side["n"], side["interval"]) for side in sides)
        when = report["checked"][:16].replace("T", " ")
        rows.append(Row([when, report["file"], *rates, "drift" if report["drift"] else ""]))
    headers = ["checked (UTC)", "file", "failing in production", "in the suite", ""]
    console.print_blocks([Table(headers, rows)])


def describe_import(
    done: ImportedTraces, sources: Sequence[FileSource], asked: FileMapping
) -> Iterator[Block]:
    counts = done.counts
    others = {
        "updated": counts.updated,
        "already there": counts.unchanged,
        "without content": done.without_content,
    }
    rest = ", ".join(f"{count:,} {what}" for what, count in others.items() if count)
    yield Headline(f"Added {plural(counts.added, 'trace')}{f' ({rest})' if rest else ''}.")
    for source in sources:
        if source.mapping != asked:
            yield Paragraph(f"{shown_path(source.path)} was read with the saved sample's mapping.")
    if sources[0].redactor.kinds:
        yield Paragraph("They are redacted by pattern, which finds no names or postal addresses.")
    if counts.added or counts.updated or counts.unchanged:
        yield NextStep(_READ_THEM)


def describe_list(listed: list[ListedTrace], total: int) -> Iterator[Block]:
    if not listed:
        yield Headline("There are no such traces.")
        return
    if total > len(listed):
        yield Headline(f"These are the latest {len(listed):,} of {total:,} traces.")
    else:
        yield Headline(f"There {'is' if total == 1 else 'are'} {plural(total, 'such trace')}.")
    rows = []
    for one in listed:
        time = (one.created or "")[:16].replace("T", " ")
        rows.append(Row([one.id, time, excerpt(_gist(one.input), 45), excerpt(one.draft, 45)]))
    yield Table(["trace", "time (UTC)", "input", "draft"], rows)
    yield NextStep(f"See all of one with `evalconf traces show {shlex.quote(listed[-1].id)}`.")


def _gist(given: Any) -> str:
    """Of several fields, the longest text is the likeliest to be what was asked."""
    values = [value for _, value in leaves(given)] if isinstance(given, dict) else [given]
    texts = [value for value in values if isinstance(value, str)]
    return max(texts, key=len) if texts else as_text(given or "")


def describe_ranking(ranking: RewriteRanking, drafts: dict[str, str]) -> Iterator[Block]:
    """Say which traces people rewrote most. `drafts` has the texts of those that are listed."""
    if not ranking.traces:
        yield Headline("Nothing can be ranked: no trace has the text that was sent, as `sent`.")
        yield NextStep("Pick traces to read at random, with `evalconf traces sample`.")
        return
    changed = sum(distance > 0 for _, distance in ranking.traces)
    rewritten = sum(distance > REWRITTEN_FROM for _, distance in ranking.traces)
    yield Headline(
        f"People changed {changed:,} of {plural(len(ranking.traces), 'draft')} before sending, "
        f"and {rewritten:,} by more than {REWRITTEN_FROM:.0%}."
    )
    if ranking.not_sent:
        yield Paragraph(
            f"Not ranked, for want of a `sent` text: {plural(ranking.not_sent, 'trace')}."
        )
    top = ranking.traces[: len(drafts)]
    yield Table(
        ["trace", ">changed", "draft"],
        [Row([one, f"{distance:.0%}", excerpt(drafts[one], 50)]) for one, distance in top],
    )
    yield Table(
        ["changed by", ">traces", ">share", "95% interval", ""],
        [Row([band, *_rate_and_bar(rate)]) for band, rate in ranking.distribution.items()],
    )
    yield Table(
        ["week", ">median", f">over {REWRITTEN_FROM:.0%}", ">share", "95% interval", ""],
        [Row([w.name, f"{w.median:.0%}", *_rate_and_bar(w.rewritten)]) for w in ranking.weeks],
    )
    yield NextStep(f"Start with `evalconf traces show {shlex.quote(top[0][0])}`.")


def _rate_and_bar(rate: Rate) -> list[str]:
    return [*rate_cells(rate), "█" * round(_BAR * (rate.value or 0))]


def describe_note(trace_id: str, entry: NoteEntry) -> Iterator[Block]:
    mode = f" ({entry.mode})" if entry.mode else ""
    yield Headline(f"{trace_id}: {entry.note or 'no note'}{mode}")
    if entry.read:
        yield NextStep("Count the faults that were noted with `evalconf traces modes`.")


def describe_modes(found: ModeTable) -> Iterator[Block]:
    if not (found.read or found.rows):
        yield Headline("No trace has a note yet.")
        yield NextStep("Read some, and note what is wrong, in `evalconf tui --page traces`.")
        return
    faulty, read = found.read - found.fine, plural(found.read, "trace")
    yield Headline(f"A fault was noted in {faulty:,} of the {read} that people read.")
    rows = []
    for row in found.rows:
        name = f"{row.mode.name} (proposed)" if row.mode.proposed_by else row.mode.name
        cases = f"and {plural(len(row.cases), 'case')}" if row.cases else ""
        rows.append(Row([name, *rate_cells(row.share), row.status_text, cases]))
    for name, count in (("(no mode yet)", len(found.ungrouped)), ("(fine)", found.fine)):
        if count:
            rows.append(Row([name, *rate_cells(Rate(count, found.read)), "", ""]))
    yield Table(["failure mode", ">traces", ">share", "95% interval", "status", ""], rows)
    if found.ungrouped or any(row.mode.proposed_by for row in found.rows):
        yield NextStep("Sort the notes into kinds of failure in `evalconf tui --page modes`.")
    elif faulty:
        yield NextStep("Make test cases of the faulty traces with `evalconf traces to-cases`.")


def describe_cases(made: WrittenCases, kind: str) -> Iterator[Block]:
    choice = made.choice
    frozen = f", frozen against {made.fixture}" if made.fixture else ""
    cases = plural(len(made.files), f"{kind} case")
    yield Headline(f"Wrote {cases} to {shown_path(made.destination)}{frozen}.")
    for trace, case in choice.already.items():
        yield Paragraph(f"{trace} is already the case {case}.")
    written = {trace.id for trace in choice.traces}
    for trace, other in choice.similar.items():
        fate = "" if trace in written else ", so left out"
        yield Paragraph(f"{trace} is a near-duplicate of {other}{fate}.")
    for old, new in made.renamed.items():
        yield Paragraph(f"The field {old} is called {new} there, as in the suite's other cases.")
    if made.uncaught:
        passes = "passes with its fault" if len(made.uncaught) == 1 else "pass with their faults"
        yield Headline(
            f"{len(made.uncaught):,} of them still {passes}, as no check catches it:", "error"
        )
        for case_id in made.uncaught:
            yield Paragraph(f"  {case_id}  {shown_path(made.files[case_id])}")
    elif made.uncaught is not None:
        yield Paragraph("The checks fail each of the faulty drafts.")
    if made.files:
        yield NextStep("Add what each should say to its `expect`, then run `evalconf lock --bump`.")


def describe_drafts(counts: dict[str, int], judge: str, file: str) -> Iterator[Block]:
    yield Headline(f"Added {plural(counts['added'], 'draft')} to {file}.")
    left_out = {
        "that the judge does not apply to": counts["not_applicable"],
        "that a suite has as a case": counts["eval_cases"],
        "that it has already": counts["present"],
    }
    if reasons := [f"{count:,} {why}" for why, count in left_out.items() if count]:
        yield Paragraph(f"Left out: {', '.join(reasons)}.")
    if counts["added"]:
        yield NextStep(f"Label them {ways_to_label(judge)}.")


def saved_sample_text(path: str, files: Sequence[str]) -> str:
    needed = some_of(files) if files else "a file with these traces"
    return f"Saved the sample: commit {path}. Traces stay out of git, so give each reader {needed}."
