"""Traces and failure modes, for the terminal."""

from typing import Any

from evalconf.app.review import Trace
from evalconf.app.traces import Listed
from evalconf.core.fields import as_text, leaves
from evalconf.core.text import excerpt, plural
from evalconf.formats.transcript import has_conversation
from evalconf.stats.proportions import Rate
from evalconf.stats.wording import rate_cells
from evalconf.traces.frequency import ModeTable
from evalconf.traces.ranking import REWRITTEN_FROM, RewriteRanking
from evalconf.traces.shaping import other_fields, steps_of

from .. import console
from ..console import styled
from .conversation import print_conversation

_BAR = 30


def _bar(rate: Rate) -> str:
    return "█" * round(_BAR * (rate.value or 0))


def print_list(listed: list[Listed], total: int) -> None:
    if not listed:
        console.note("There are no such traces. `evalconf traces import FILE` adds some.")
        return
    table = console.table("trace", "time (UTC)", "input", "draft")
    table.columns[0].no_wrap = True
    for one in listed:
        time = (one.created or "")[:16].replace("T", " ")
        table.add_row(one.id, time, excerpt(_gist(one.input), 45), excerpt(one.draft, 45))
    console.tables(table)
    if total > len(listed):
        console.note(f"These are the latest {len(listed):,} of {total:,}; --limit N lists more.")


def _gist(given: Any) -> str:
    """Of several fields, the longest text is the likeliest to be what was asked."""
    values = [value for _, value in leaves(given)] if isinstance(given, dict) else [given]
    texts = [value for value in values if isinstance(value, str)]
    return max(texts, key=len) if texts else as_text(given or "")


def print_trace(trace: Trace, *, folded: bool) -> None:
    facts = console.table("", "")
    for path, value in leaves({"id": trace.id, **other_fields(trace)}):
        facts.add_row(styled(path, "dim"), as_text(value))
    console.tables(facts)
    if has_conversation(steps := steps_of(trace)):
        console.say("\n", styled("Steps", "bold"))
        print_conversation(steps, folded=folded)
    passages = (f"[{one['ref']}] {one['text']}" for one in trace.data.get("retrieved") or ())
    draft, sent = trace.data["draft"] or "(empty)", trace.data.get("sent")
    for title, text in {"Retrieved": "\n".join(passages), "Draft": draft, "Sent": sent}.items():
        if text:
            console.say("\n", styled(title, "bold"), "\n", text)


def print_ranking(ranking: RewriteRanking, drafts: dict[str, str]) -> None:
    """`drafts` are those of the first traces, which are listed."""
    if ranking.traces:
        top = console.table("trace", ">distance", "draft")
        for trace_id, distance in ranking.traces[: len(drafts)]:
            top.add_row(trace_id, f"{distance:.2f}", excerpt(drafts[trace_id], 50))
        bands = console.table("changed", ">traces", ">share", "95% interval", "")
        for band, rate in ranking.distribution.items():
            bands.add_row(band, *rate_cells(rate), _bar(rate))
        console.tables(top, bands)
    if ranking.weeks:
        weeks = console.table(
            "week", ">median", f">over {REWRITTEN_FROM:.0%}", ">share", "95% interval", ""
        )
        for week in ranking.weeks:
            weeks.add_row(
                week.name, f"{week.median:.2f}", *rate_cells(week.rewritten), _bar(week.rewritten)
            )
        console.say()
        console.tables(weeks)
    if ranking.not_sent:
        console.say(f"Not ranked, for want of a `sent` text: {plural(ranking.not_sent, 'trace')}.")


def print_modes(found: ModeTable) -> None:
    if not (found.read or found.rows):
        console.note("No trace has a note yet. Read some in `evalconf tui --page traces`.")
        return
    table = console.table("failure mode", ">traces", ">share", "95% interval", "status", "")
    for row in found.rows:
        name = styled(row.mode.name) + styled(" (proposed)" * bool(row.mode.proposed_by), "dim")
        table.add_row(
            name,
            *rate_cells(row.share),
            row.status_text,
            f"and {plural(len(row.cases), 'case')}" * bool(row.cases),
        )
    for name_of_rest, count in (("(no mode yet)", len(found.ungrouped)), ("(fine)", found.fine)):
        if count:
            table.add_row(name_of_rest, *rate_cells(Rate(count, found.read)), style="dim")
    console.tables(table)
    if found.doubtful:
        console.warn(
            f"the notes on {plural(len(found.doubtful), 'trace')} count as faults, but read like "
            f"'fine': {excerpt(', '.join(found.doubtful))}"
        )
