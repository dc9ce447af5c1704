"""Builds the styled text that pages show.

Users' text always goes through `literal`: Textual would read a plain `str` as markup.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from rapidfuzz.distance import Indel
from textual.content import Content

from evalconf.core.blocks import Block, CaseFields, CaseSection, Lines, Phrase, Steps
from evalconf.core.case import RESERVED
from evalconf.core.fields import as_text, leaves
from evalconf.core.run import Run
from evalconf.core.text import printable
from evalconf.core.transcript import lay_out_steps
from evalconf.reports.summary import state_verdict

from ..layout import lay_out

GOOD, BAD, WARN = "$text-success", "$text-error", "$text-warning"
MUTED, ACCENT = "$text-muted", "$text-primary"
OFFENDING = f"bold underline {BAD} on $error-muted"

# A sign goes with each colour, so that no meaning rests on colour alone.
OUTCOME_LOOKS = {"pass": ("✓", GOOD), "fail": ("✗", BAD), "error": ("!", WARN), "na": ("–", MUTED)}

_TONE_STYLES = {
    "plain": "",
    "muted": MUTED,
    "strong": "bold",
    "accent": ACCENT,
    "offending": OFFENDING,
    "user": f"bold {WARN}",
    "assistant": f"bold {GOOD}",
    "objection": f"bold {BAD}",
    "better": f"bold {GOOD}",
    "worse": f"bold {BAD}",
    **{outcome: style for outcome, (_, style) in OUTCOME_LOOKS.items()},
}

# Wrapping more than this would hold up the keys.
LONGEST_SHOWN = 20_000
_SHORT = 30  # characters
_MOST_LINES = 2000
_SHOWN_ELSEWHERE = ("id", "retrieved", "checks")  # of a case's fields

Piece = str | Content

REMOVED = f"bold underline {BAD} on $error-muted"
ADDED = f"bold underline {GOOD} on $success-muted"

# A word or a sign with the space after it. Chinese and Japanese go by the character.
_WORD = re.compile(r"(?:[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:[.,:]\d+)*|\S)\s*|\s+")


def literal(text: object, style: str = "") -> Content:
    """Text that is shown as it is, with no markup and no control characters."""
    content = Content(printable(str(text)))
    return content.stylize(style) if style else content


def join(parts: Iterable[Piece], separator: Piece = "") -> Content:
    """Join the parts that are not empty. Every `str` is taken literally."""
    contents = [literal(part) if isinstance(part, str) else part for part in parts if part]
    if len(contents) == 1:
        return contents[0]  # joining would read all of it again
    return (literal(separator) if isinstance(separator, str) else separator).join(contents)


def line(*parts: Piece) -> Content:
    """The parts, one after the other."""
    return join(parts)


def render_blocks(blocks: Iterable[Block], width: int) -> Content:
    """The blocks of a report. Tables keep to `width`, and the widget wraps the rest."""
    return Content("\n").join(map(render_phrases, lay_out(blocks, width, fit=False)))


def render_phrases(phrases: Iterable[Phrase]) -> Content:
    """Give each phrase the style of its tone."""
    return join(literal(phrase.text, _TONE_STYLES[phrase.tone]) for phrase in phrases)


def render_section(section: CaseSection, *, folded: bool = True) -> tuple[Content, Content]:
    """Make the text and the title of the panel for one part of a case."""
    title = join([section.title, literal(section.remark, MUTED)], "  ")
    match section.body:
        case Lines(phrases):
            return render_phrases(phrases), title
        case Steps():
            return render_steps(section.body, folded=folded), title
        case CaseFields(fields):
            rest = {name: fields[name] for name in sorted(fields) if name not in _SHOWN_ELSEWHERE}
            return render_fields(rest), title


def render_steps(steps: Steps, *, folded: bool = True) -> Content:
    """Draw a conversation, for a panel whose lines hang from a margin."""
    # Each line is cut alone, so that one long result does not hide the steps after it.
    rows = (
        render_phrases(Phrase(_cut(phrase.text), phrase.tone) for phrase in phrases)
        for phrases in lay_out_steps(steps.entries, folded=folded)
    )
    shown = list(islice(rows, _MOST_LINES))
    more = literal("… and more, which `evalconf show --case ID --full` prints", MUTED)
    return join([*shown, more if next(rows, None) else ""], "\n")


def _cut(text: str) -> str:
    more = len(text) - LONGEST_SHOWN
    return f"{text[:LONGEST_SHOWN]}… and {more:,} more characters" if more > 0 else text


def render_verdict(run: Run) -> Content:
    """Whether a run is fine, in the words that `evalconf run` has for it."""
    return join((render_blocks([block], 0) for block in state_verdict(run)), " ")


def join_with_dots(*parts: Piece) -> Content:
    return join(parts, literal(" · ", MUTED))


def one_line(text: str, style: str = "") -> Content:
    """The start of a text, with its line breaks as spaces."""
    return literal(" ".join(text[:1000].split()), style)


def clip(content: Content) -> Content:
    """Cut a very long text, and say how much is left out."""
    if (more := len(content) - LONGEST_SHOWN) <= 0:
        return content
    return content[:LONGEST_SHOWN] + literal(f"\n… and {more:,} more characters", MUTED)


def outcome_sign(outcome: str) -> Content:
    return literal(*OUTCOME_LOOKS[outcome])


def outcome_word(outcome: str) -> Content:
    mark, style = OUTCOME_LOOKS[outcome]
    return literal(f"{mark} {outcome}", style)


def mark_spans(text: str, marks: Iterable[tuple[tuple[int, int], str]]) -> Content:
    """Text with a style on each span. Spans count in the text as it was, CRLF included."""
    content = literal(text)
    for span, style in marks:
        start, end = (at - text.count("\r\n", 0, at) for at in span)
        content = content.stylize(style, start, end)
    return content


def fit_width(cell: Piece, width: int, *, right: bool = False) -> Content:
    """Cut or pad a cell to exactly this width."""
    content = line(cell).truncate(width, ellipsis=True)
    gap = width - content.cell_length
    return content.pad_left(gap) if right else content.pad_right(gap)


def align_rows(rows: Sequence[Sequence[Piece]], right: Iterable[int] = ()) -> list[Content]:
    """Rows as lines with even columns. `right` are the columns that align to the right."""
    cells, right = [[line(cell) for cell in row] for row in rows], set(right)
    widths = [max(cell.cell_length for cell in column) for column in zip(*cells, strict=True)]
    return [
        join(
            (fit_width(cell, widths[at], right=at in right) for at, cell in enumerate(row)), "  "
        ).rstrip()
        for row in cells
    ]


def render_fields(data: Mapping[str, Any]) -> Content:
    """A case's fields: long texts each on a line, then the short values together."""
    seen: dict[tuple[str, str], str] = {}
    for path, value in sorted(leaves(data), key=lambda leaf: leaf[0].count(".")):
        text = ", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
        seen.setdefault((path.rpartition(".")[2], text), path)  # an alias repeats its source
    rows = sorted(seen.items(), key=lambda row: row[1].partition(".")[0] in RESERVED)
    shown = [
        (len(text) > _SHORT, line(literal(f"{path} ", MUTED), text)) for (_, text), path in rows
    ]
    short = join_with_dots(*(content for is_long, content in shown if not is_long))
    return join([*(content for is_long, content in shown if is_long), short], "\n")


def render_progress(done: int, total: int, verb: str) -> Content:
    filled = 10 * done // total
    return line(
        literal("━" * filled, ACCENT),
        literal("┄" * (10 - filled), MUTED),
        f" {done:,} of {total:,} {verb}",
    )


def render_facts(facts: Iterable[tuple[str, Piece]]) -> Content:
    return join((line(literal(f"{label:11}", MUTED), text) for label, text in facts), "\n")


def diff_side_by_side(before: str, after: str) -> tuple[Content, Content]:
    """Each text unchanged, with the words that the other lacks underlined."""
    stretches = list(_align_words(before, after))
    return (
        join(old if same else _mark_words(old, REMOVED) for same, old, _ in stretches),
        join(new if same else _mark_words(new, ADDED) for same, _, new in stretches),
    )


def diff_inline(before: str, after: str) -> Content:
    """One text, in git's notation: `[-removed-]{+added+}`."""
    return join(
        new
        if same
        else line(_mark_words(old, REMOVED, "[-", "-]"), _mark_words(new, ADDED, "{+", "+}"))
        for same, old, new in _align_words(before, after)
    )


def _mark_words(text: str, style: str, opening: str = "", closing: str = "") -> Content:
    words = text.rstrip()
    return line(literal(f"{opening}{words}{closing}" if words else "", style), text[len(words) :])


def _align_words(before: str, after: str) -> Iterator[tuple[bool, str, str]]:
    """Split two texts into stretches: whether it is the same in both, and its two texts."""
    # What lies past the limit is never shown, and the work grows with the square of the length.
    olds, news = (_WORD.findall(text[:LONGEST_SHOWN]) for text in (before, after))
    old_at = new_at = 0
    keys = ([word.strip() for word in words] for words in (olds, news))
    for old, new, size in Indel.opcodes(*keys).as_matching_blocks():
        yield False, "".join(olds[old_at:old]), "".join(news[new_at:new])
        old_at, new_at = old + size, new + size
        yield True, "".join(olds[old:old_at]), "".join(news[new:new_at])
    yield True, before[LONGEST_SHOWN:], after[LONGEST_SHOWN:]
