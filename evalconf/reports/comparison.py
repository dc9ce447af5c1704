"""A comparison as blocks: the answer, the cases that broke, the figures and what changed."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from evalconf.core import blocks
from evalconf.core.blocks import (
    SIGNS,
    Block,
    CaseEntry,
    Cases,
    Facts,
    Fold,
    Heading,
    Headline,
    Listing,
    Paragraph,
    Phrase,
    Range,
    Table,
    Tone,
)
from evalconf.core.text import money, plural, some_of
from evalconf.core.transcript import find_divergence
from evalconf.project.lock import describe_case_changes, describe_move
from evalconf.reports.run import describe_answer, describe_case
from evalconf.runs.compare.findings import Comparison, OutcomeRow, ScoreRow, Shift
from evalconf.stats.paired import (
    ALPHA,
    Paired,
    cases_needed,
    change_cells,
    clusters_text,
    detectable_change,
    p_text,
    points,
    score_change_text,
)
from evalconf.stats.rates import score_text
from evalconf.store.results import Results

COLUMNS = ("", "before", "after", "fixed", "broke", "points", "95% interval", "p", "left out")
_LOST_TO = {
    "fail": "did not fail before, and now do",
    "na": "were checked before, and now have nothing to check",
    "error": "now have an error",
}

SCORE_COLUMNS = (
    "score",
    "cases",
    "before",
    "after",
    "better",
    "worse",
    "change",
    "95% interval",
    "p",
)
_IN_VIEW = ("changed", "edited", "errors", "note")  # facts that a page does not fold away
_EDITS_SHOWN = 10
_LINES_SHOWN = 40  # of one edit
_SLICES_SHOWN = 200
_IDS_SHOWN = 50


def describe_comparison(results: Results, comparison: Comparison, most: int = 10) -> list[Block]:
    """What `compare` prints. `results` are those of the later run."""
    before, after = (
        f"{run.scope.name or run.id} ({run.subject}, {run.tier})"
        for run in (comparison.before, comparison.after)
    )
    runs = Paragraph(Phrase(f"{comparison.after.pins.dataset} · {before} → {after}", "muted"))
    head = [state_comparison(comparison), *describe_review(comparison.review), runs]
    return [*head, *describe_changes(results, comparison, most)]


def describe_review(sentences: list[str]) -> list[Block]:
    """The ways in which a branch asks less than its base, for right below the headline."""
    return [Paragraph(Phrase(sentence, "error")) for sentence in sentences]


def state_comparison(comparison: Comparison) -> Headline:
    """Whether the later run is better or worse, and by how many cases."""
    total, other = comparison.total, _name_earlier_run(comparison)
    table = total.table
    if not total.comparable:
        return Headline(f"This cannot be compared with {other}, as {total.obstacle}.", "error")
    rows: list[OutcomeRow | ScoreRow] = [*comparison.rows, *comparison.score_rows]
    untrusted = {name for name, trust in comparison.after.trust.items() if not trust.is_believed}
    moved = {
        verdict: some_of(
            dict.fromkeys(r.name for r in rows if r.verdict == verdict and r.name not in untrusted)
        )
        for verdict in ("worse", "better")
    }
    tone: Tone
    link, chance = ":", ""
    gaps = " ".join(_list_gaps(comparison))
    if total.verdict == "worse":
        lead, tone = f"Worse than {other}", "worse"
        chance = "" if total.losses else ", which is beyond chance"
    elif moved["worse"]:
        lead, tone = f"Worse than {other} on {moved['worse']}", "worse"
        if moved["better"]:
            lead += f", and better on {moved['better']}"
        link = ". In all,"
    elif total.incomplete:
        lead, tone = f"Errors hide how this compares with {other}", "error"
    elif total.verdict == "better":
        lead, tone, chance = f"Better than {other}", "better", ", which is beyond chance"
    elif moved["better"]:
        lead, tone = f"Better than {other} on {moved['better']}", "better"
        link = ". In all,"
    elif gaps:
        lead, tone = f"It is not known how this compares with {other}", "error"
    elif (table.fixed or table.broke) and _follows_an_edit(comparison):
        return _state_flips(comparison, other)
    elif total.changed or comparison.breaks or not table.n:
        lead, tone, chance = f"No clear change from {other}", "plain", ", which may be chance"
    elif comparison.review or (
        comparison.against and {"checks", "dataset"} & {*comparison.changed}
    ):
        lead, tone = f"The same as {other} where the tests are the same", "plain"
    else:
        lead, tone = f"No case changed against {other}", "plain"
    if gaps:
        lead, link = f"{lead}. {gaps.removesuffix('.')}", ". Of the rest,"
        tone = "worse" if tone == "worse" else "error"
    if not table.n:
        return Headline(f"{lead}. No case passed or failed in both runs.", tone)
    sentence = f"{lead}{link} {_count_passes(table)}."
    if table.fixed or table.broke:
        fixed = f"{table.fixed:,} {'was' if table.fixed == 1 else 'were'} fixed"
        broke = f"{table.broke:,} broke"
        flips = [words for count, words in ((table.broke, broke), (table.fixed, fixed)) if count]
        sentence += f" {' and '.join(flips)}{chance}."
    return Headline(sentence, tone)


def _list_gaps(comparison: Comparison) -> Iterator[str]:
    """What the counts leave out, although it may have broken."""
    if lost := comparison.total.passes_lost:
        yield f"{plural(lost, 'case')} that passed before ended in an error."
    if comparison.after.cut_short:
        yield "The run did not reach all of its cases."


def _count_passes(table: Paired) -> str:
    was, now = table.before.k, table.after.k
    trend = "as before" if was == now else f"{'up' if now > was else 'down'} from {was:,}"
    return f"{now:,} of {plural(table.n, 'case')} pass, {trend}"


def _follows_an_edit(comparison: Comparison) -> bool:
    """Whether something was changed, and nothing shows that the target's answers vary."""
    return bool(comparison.moves or comparison.edits) and not comparison.flaky


def _state_flips(comparison: Comparison, other: str) -> Headline:
    """An edit may well have broken these very cases, however little that says of others."""
    table = comparison.total.table
    flips = [f"{plural(table.broke, 'case')} broke"] if table.broke else []
    if table.fixed:
        fixed = f"{table.fixed:,}" if flips else plural(table.fixed, "case")
        flips.append(f"{fixed} {'was' if table.fixed == 1 else 'were'} fixed")
    sentence = f"Compared with {other}, {' and '.join(flips)}: {_count_passes(table)}."
    if table.fixed != table.broke:
        way = "better" if table.fixed > table.broke else "worse"
        sentence += f" The difference is too small to call it {way} in general."
    return Headline(sentence, "plain")


def _name_earlier_run(comparison: Comparison) -> str:
    before, after = comparison.before, comparison.after
    if name := comparison.against or before.scope.name:
        return name
    if before.status == "baseline":
        return "the baseline"
    return before.subject if before.subject != after.subject else f"run {before.id}"


def describe_flips(results: Results, comparison: Comparison, most: int) -> Iterator[Block]:
    """The cases that broke, at most `most` of each kind in full, and those that were fixed."""
    titles = {
        plural(len(comparison.broken), "broken case"): comparison.broken,
        f"{plural(len(comparison.also_broken), 'case')} failed before, and broke more": (
            comparison.also_broken
        ),
    }
    for title, ids in titles.items():
        if ids:
            yield Heading(title)
            entries = [_describe_break(results, comparison, case_id) for case_id in ids[:most]]
            yield Cases(entries)
            if rest := ids[most:]:
                yield Facts([(f"{len(rest):,} more", some_of(rest, _IDS_SHOWN))])
    if comparison.fixed:
        yield Facts([("fixed", some_of(comparison.fixed, 20))])


def describe_changes(results: Results, comparison: Comparison, most: int) -> Iterator[Block]:
    """The evidence for a comparison's headline, with at most `most` cases in each list."""
    yield from describe_flips(results, comparison, most)
    unchanged = [row for row in comparison.rate_rows if _is_unchanged(row)]
    yield _tabulate_rates(comparison, [r for r in comparison.rate_rows if not _is_unchanged(r)])
    same_scores = [row for row in comparison.score_rows if score_verdict(row) == "unchanged"]
    yield _tabulate_scores([row for row in comparison.score_rows if row not in same_scores])
    yield _tabulate_rates(comparison, comparison.slices[:_SLICES_SHOWN])
    if hidden := len(comparison.slices[_SLICES_SHOWN:]):
        yield Paragraph(f"… and {hidden:,} more values, which --json lists.")
    facts = list(list_comparison_facts(comparison))
    yield Facts([line for line in facts if line[0] in _IN_VIEW])
    for edit in [edit for edit in comparison.edits if edit.lines][:_EDITS_SHOWN]:
        diff: list[Block] = [Heading(edit.file), Listing(edit.lines[:_LINES_SHOWN], is_diff=True)]
        if more := len(edit.lines[_LINES_SHOWN:]):
            diff.append(Paragraph(f"… and {plural(more, 'more line')}, which --json has."))
        yield Fold(f"The edit to {edit.file}", diff)
    rest = [line for line in facts if line[0] not in _IN_VIEW]
    counts = [_count_unchanged(comparison, row) for row in unchanged if row.kind != "total"]
    counts += [f"{row.name} {score_text(row.shifts.after)}" for row in same_scores]
    if counts:
        rest.insert(0, ("unchanged", " · ".join(counts)))
    statistics: list[Block] = [
        Paragraph(Phrase(sentence, "muted"))
        for row, sentence in describe_findings(comparison)
        if not (isinstance(row, OutcomeRow) and _is_unchanged(row))
    ]
    statistics.append(Paragraph(Phrase(describe_detectable(comparison.total), "muted")))
    yield Fold("Unchanged checks, cost and statistics", [Facts(rest), *statistics])


def _is_unchanged(row: OutcomeRow) -> bool:
    return row_verdict(row) == "unchanged" and not row.errors


def _count_unchanged(comparison: Comparison, row: OutcomeRow) -> str:
    return f"{row_title(comparison, row)} {row.table.after.k:,}/{row.table.n:,}"


def _describe_break(results: Results, comparison: Comparison, case_id: str) -> CaseEntry:
    """A broken case, with its answer before and after."""
    if not (result := results.get(case_id)):
        return CaseEntry(case_id)
    entry = describe_case(result, comparison.breaks.get(case_id, ()))
    earlier = results.of_run(comparison.before).get(case_id)
    lines = []
    for label, text in entry.lines:
        if label == "got" and earlier and earlier.text is not None:
            lines.append(("before", describe_answer(earlier)))
        lines.append((label, text))
    if earlier and (parting := find_divergence(earlier, result)):
        lines.append(("steps", f"first differ here: {parting}"))
    return replace(entry, lines=lines)


def _show_verdict(word: str) -> Phrase:
    if word == "better":
        return Phrase(f"{SIGNS[word]} {word}", "better")
    if word == "worse":
        return Phrase(f"{SIGNS[word]} {word}", "worse")
    return Phrase(word, "muted")


def tabulate_verdicts(comparison: Comparison) -> list[Table]:
    """Every rate and score, also those that did not change. Each row starts with its verdict."""
    rates = _tabulate_rates(comparison, comparison.rate_rows)
    return [table for table in (rates, _tabulate_scores(comparison.score_rows)) if table.rows]


def _tabulate_rates(comparison: Comparison, rows: list[OutcomeRow]) -> Table:
    scale = max([0.05, *(abs(end) for row in rows if row.table.n for end in row.table.interval)])
    lines = []
    for row in rows:
        name, *figures = format_row(comparison, row)
        verdict, plot = _show_verdict(row_verdict(row)), None
        if row.comparable and row.table.delta is not None:
            plot = Range(row.table.delta, row.table.interval, (-scale, scale), verdict.tone)
        lines.append(blocks.Row([name, verdict, *figures], strong=row.kind == "total", plot=plot))
    return Table(["", "verdict", *(f">{name}" for name in COLUMNS[1:])], lines)


def _tabulate_scores(rows: list[ScoreRow]) -> Table:
    lines = []
    for row in rows:
        name, *figures = format_score_row(row)
        lines.append(blocks.Row([name, _show_verdict(score_verdict(row)), *figures]))
    return Table(["score", "verdict", *(f">{name}" for name in SCORE_COLUMNS[1:])], lines)


def row_verdict(row: OutcomeRow) -> str:
    """A row's verdict in a word or two, which tells the kinds of `inconclusive` apart."""
    if not row.comparable:
        return "not comparable"
    if row.verdict == "inconclusive" and row.incomplete:
        return "incomplete"
    return "unchanged" if row.table.n and not row.changed else row.verdict


def row_title(comparison: Comparison, row: OutcomeRow) -> str:
    if row.kind == "judge":
        return f"{row.name} (judge, {comparison.after.trust[row.name].word})"
    return f"{comparison.by}={row.name}" if row.kind == "slice" else row.name


def format_row(comparison: Comparison, row: OutcomeRow) -> list[str]:
    """A row's figures, under COLUMNS. Its p is the one that its verdict rests on."""
    table = row.table
    change = change_cells(table)[:2] if row.comparable else ("", "")
    p = p_text(row.p_adjusted) if row.comparable and table.n else ""
    counts = (f"{rate.k:,}/{rate.n:,}" for rate in (table.before, table.after))
    flips = (f"{table.fixed:,}", f"{table.broke:,}")
    return [row_title(comparison, row), *counts, *flips, *change, p, left_out_text(row)]


def left_out_text(row: OutcomeRow) -> str:
    """The cases that count in no rate of a row, as in `2 error, 1 na`."""
    counts = {"error": row.errors, "na": row.na}
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)


def describe_row(comparison: Comparison, row: OutcomeRow) -> str:
    """A row's verdict and all its figures, as a sentence."""
    table, name = row.table, row_title(comparison, row)
    name = "Overall" if row.kind == "total" else name
    if not row.comparable:
        return f"{name}: not comparable, as {row.obstacle}."
    lost = "".join(
        f" {plural(row.drifts[outcome].broke, 'case')} {_LOST_TO[outcome]}."
        for outcome in row.losses
    )
    if table.delta is None:
        return f"{name}: {row_verdict(row)}.{lost} No case was decided in both runs."
    aside = f" Left out: {left_out_text(row)}." if left_out_text(row) else ""
    if not row.changed:
        passing = f"{table.after.value:.1%} of {plural(table.n, 'case')} pass"
        return f"{name}: no case changed. {passing}.{aside}"
    low, high = map(points, table.interval)
    p = f"= {p_text(row.p_adjusted)}".replace("= <", "< ")
    return (
        f"{name}: {row_verdict(row)}.{lost} {table.before.value:.1%} → {table.after.value:.1%} of "
        f"{plural(table.n, 'case')} pass, with {table.fixed:,} fixed and {table.broke:,} broken: "
        f"{points(table.delta)} points ({low} to {high}), p {p}.{aside}"
    )


def describe_findings(comparison: Comparison) -> list[tuple[OutcomeRow | ScoreRow, str]]:
    """A sentence for each row that really changed, and last, one for the total."""
    *found, total = (
        (r, describe_row(comparison, r)) for r in (*comparison.findings, comparison.total)
    )
    moved = (row for row in comparison.score_rows if row.verdict != "inconclusive")
    return [*found, *((row, describe_score_row(row)) for row in moved), total]


def describe_detectable(row: OutcomeRow) -> str:
    """Say what change the cases of an inconclusive row could have shown."""
    table = row.table
    if not (table.n and row_verdict(row) == "inconclusive"):
        return ""
    smallest, needed = detectable_change(table), cases_needed(table)
    could = "are too few to show any change"
    if smallest is not None:
        could = f"could have shown a change of about {100 * smallest:.1f} points"
    would = f"; the observed one would need about {needed:,} cases" if needed else ""
    noise = "Other cases might show no difference. " if table.delta else ""
    return f"{noise}These cases {could}{would}."


def list_comparison_facts(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Labelled lines: the causes, the costs, and what the reader must not overlook."""
    has_new_cases = any(move.path == ("cases",) for move in comparison.moves)
    for move in comparison.moves:
        if move.path == ("cases",):
            counts = comparison.only_after, comparison.edited, comparison.only_before
            yield "changed", describe_case_changes(*counts)
        elif not (has_new_cases and move.path == ("dataset",)):
            yield "changed", describe_move(move)
    swaps = [move for move in comparison.circumstances if move.path == ("called_models",)]
    for swap in swaps:
        yield "changed", f"the models that the application called: {swap.change}"
    if not (comparison.moves or swaps or comparison.edits):
        yield "changed", "no model, prompt, code, check or case"
    for edit in comparison.edits:
        added, removed = (sum(line[0] == sign for line in edit.lines) for sign in "+-")
        yield "edited", f"{edit.file}: {edit.remark or f'+{added} −{removed} lines'}"
    for move in comparison.circumstances:
        if move not in swaps:
            yield "differs", f"{move.pin.replace('_', ' ', 1)} {move.change}"
    yield from comparison.causes.facts()
    # A baseline file keeps neither cost nor latency.
    has_figures = "baseline" not in (comparison.before.status, comparison.after.status)
    if has_figures and comparison.cost != Shift(None, None):
        yield "cost", _shift(comparison.cost, money)
    if has_figures and comparison.latency != Shift(None, None):
        median, p95 = (
            _shift(s, seconds_text) for s in (comparison.latency, comparison.latency_p95)
        )
        yield "latency", f"median {median}, 95th percentile {p95}"
    if comparison.cluster and comparison.cluster_count:
        yield "clusters", clusters_text(comparison.cluster_count, comparison.cluster)
    if flaky := comparison.flaky:
        yield "flaky", some_of(flaky, 20)
    if errors := comparison.total.errors:
        yield (
            "errors",
            f"{plural(errors, 'case')} had an error in one run, and could not be compared",
        )
    for row in (*comparison.rows, *comparison.slices):
        if row.comparable and row.table.p < ALPHA <= row.p_adjusted:
            yield (
                "note",
                (
                    f"{row_title(comparison, row)} alone would count (p = {p_text(row.table.p)}), "
                    "but not among so many rows."
                ),
            )
    for note in comparison.notes:
        yield "note", note


def _shift(shift: Shift, text: Callable[[float | None], str]) -> str:
    before, after = shift.before, shift.after
    change = f" ({after / before - 1:+.0%})" if before and after is not None else ""
    return f"{text(before)} → {text(after)}{change if text(before) != text(after) else ''}"


def seconds_text(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:.2f} s" if value >= 1 else f"{1000 * value:.0f} ms"


def score_verdict(row: ScoreRow) -> str:
    if row.obstacle:
        return "not comparable"
    if row.verdict == "inconclusive" and row.incomplete:
        return "incomplete"
    is_same = row.shifts.n and not any(row.shifts.differences) and not row.has_vanished
    return "unchanged" if is_same else row.verdict


def format_score_row(row: ScoreRow) -> list[str]:
    """A score's figures, under SCORE_COLUMNS."""
    shifts, gains, interval = row.shifts, row.shifts.gains, row.shifts.interval
    name = f"{row.name} (low is better)" if row.scale.better == "low" else row.name
    means = (score_text(shifts.before), score_text(shifts.after))
    if row.obstacle or shifts.delta is None:
        return [name, f"{shifts.n:,}", *means, "", "", "", "", ""]
    moved = (sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains))
    ends = f"[{', '.join(map(score_change_text, interval))}]" if interval else ""
    change = (score_change_text(shifts.delta), ends, p_text(row.p_adjusted))
    return [name, f"{shifts.n:,}", *means, *(f"{count:,}" for count in moved), *change]


def describe_score_row(row: ScoreRow) -> str:
    name, _, before, after, _, _, change, interval, p = format_score_row(row)
    parts = [f"{name}: {score_verdict(row)}."]
    if row.has_vanished:
        parts.append(f"{plural(row.shifts.presence.broke, 'case')} had a score, and now none.")
    if p:
        cases, p = plural(row.shifts.n, "case"), f"= {p}".replace("= <", "< ")
        parts.append(f"Mean score {before} → {after} over {cases}: {change} {interval}, p {p}.")
    return " ".join(parts)
