"""What the commands of `evalconf traces` print: the answer, the evidence and the next step."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from evalconf.core.blocks import Block, Headline, NextStep, Paragraph, Row, Table
from evalconf.core.fields import as_text, leaves
from evalconf.core.files import shown_path
from evalconf.core.text import excerpt, plural, some_of
from evalconf.project.labels import ways_to_label
from evalconf.stats.rates import Rate
from evalconf.stats.wording import rate_cells
from evalconf.traces import (
    REWRITTEN_FROM,
    FileMapping,
    FileSource,
    ImportedTraces,
    ListedTrace,
    ModeTable,
    NoteEntry,
    RewriteRanking,
    WrittenCases,
)

_BAR = 20
_READ_THEM = "Read them, and note what is wrong, in `evalconf tui --page traces`."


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
