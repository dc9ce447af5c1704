"""A gate result and a collection's history, as the panels show them."""

from collections.abc import Sequence

from textual.content import Content

from evalconf.app.gate import Answers, Event, Sanity, SearchComparison, Stage
from evalconf.retrieval.hits import Hit

from ..text import (
    ACCENT,
    BAD,
    GOOD,
    MUTED,
    WARN,
    Piece,
    aligned,
    joined,
    line,
    literal,
    one_line,
    sign,
)

_MOST_LISTED = 40
_OUTCOMES = {"pass": GOOD, "fail": BAD, "waived": WARN}


def stage_title(name: str, stage: Stage | None) -> Content:
    return line(
        f"{name}: ", literal(stage.outcome, _OUTCOMES[stage.outcome]) if stage else "not run"
    )


def stage_text(stage: Stage, width: float) -> Content:
    rows: list[Sequence[Piece]] = [("", "", "active", "candidate", "limit")]
    for one in stage.figures:
        mark = sign("pass" if one.holds else "fail") if one.limit else ""
        rows.append((mark, one.name, one.active, one.candidate, literal(one.limit, MUTED)))
    header, *lines = aligned(rows)
    if max(one.cell_length for one in (header, *lines)) > width:
        header, lines = line(), [_stacked(row) for row in rows[1:]]
    reasons = (literal(f"✗ {reason}", BAD) for reason in stage.reasons[:_MOST_LISTED])
    return joined([header.stylize(MUTED), *lines, *reasons, *stage.notes[:_MOST_LISTED]], "\n")


def _stacked(row: Sequence[Piece]) -> Content:
    mark, name, active, candidate, limit = row
    values = joined([active, candidate], " → ")
    return line(mark or " ", "  ", joined([name, limit], "  "), "\n     ", values)


def sources_text(sanity: Sanity) -> Content:
    """Those that block first, then those that moved."""
    sources = sorted(sanity.sources, key=lambda s: (not s.blocks, s.before == s.after, s.name))
    rows: list[Sequence[Piece]] = [("", "source", "active", "candidate", "")]
    for one in sources[:_MOST_LISTED]:
        counts = ("–" if count is None else f"{count:,}" for count in (one.before, one.after))
        remark = literal(one.error or "; ".join(one.warnings), WARN)
        rows.append((sign("fail") if one.blocks else " ", one.name, *counts, remark))
    header, *lines = aligned(rows, right=(2, 3))
    return joined([header.stylize(MUTED), *lines, _rest(len(sources))], "\n")


def questions_text(evaluation: SearchComparison, width: float) -> Content:
    groups = (("▼ lost", BAD, evaluation.lost), ("▲ gained", GOOD, evaluation.gained))
    blocks = []
    for kind, style, questions in (*groups, ("· missed", MUTED, evaluation.missed)):
        for one in questions[:_MOST_LISTED]:
            asked = line(literal(f"{kind}  ", style), literal(one.question, "bold"))
            wants = line(literal("  wants      ", MUTED), one.expected)
            before = _hits("active", one.before, width) if evaluation.before else ""
            blocks.append(
                joined([asked, wants, before, _hits("candidate", one.after, width)], "\n")
            )
        blocks.append(_rest(len(questions)))
    return joined(blocks, "\n")


def broken_text(answers: Answers, width: float) -> Content:
    lines = []
    for case in answers.broken[:_MOST_LISTED]:
        named = literal(case.id, "bold"), literal(f" of {case.suite}", MUTED)
        lines.append(line(literal("▼ broken  ", BAD), *named))
        lines += [
            line("  ", literal(n, BAD), "  ", one_line(why)) for n, why in case.failed.items()
        ]
        lines += [line(literal(f"  {label:6}", MUTED), one_line(t)) for label, t in case.lines()]
    cut = (one.truncate(int(width) - 1, ellipsis=True) for one in lines)
    return joined([*cut, _rest(len(answers.broken))], "\n")


def _hits(side: str, hits: Sequence[Hit], width: float) -> Content:
    lines = (line(literal(hit.ref, ACCENT), "  ", one_line(hit.text, MUTED)) for hit in hits)
    found = [one.truncate(int(width) - 14, ellipsis=True) for one in lines]
    return line(literal(f"  {side:11}", MUTED), joined(found, f"\n{'':13}") if found else "nothing")


def history_text(events: Sequence[Event]) -> Content:
    lines = (
        joined(
            [
                literal(event.at[:16].replace("T", " "), MUTED),
                literal(event.action.replace("_", " "), "bold"),
                event.snapshot or "",
                literal(event.who, MUTED),
                event.why,
            ],
            "  ",
        )
        for event in events[:_MOST_LISTED]
    )
    return joined([*lines, _rest(len(events))], "\n")


def _rest(count: int) -> Content:
    return literal(f"… and {count - _MOST_LISTED:,} more" * (count > _MOST_LISTED), MUTED)
