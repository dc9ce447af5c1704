"""Lays out the blocks of a report as lines of styled text, for the terminal and the TUI."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from rich.cells import cell_len, chop_cells, set_cell_size

from evalconf.core.blocks import (
    SIGNS,
    Block,
    CaseEntry,
    CaseFields,
    Cases,
    CaseSection,
    Chart,
    Facts,
    Fold,
    Heading,
    Headline,
    Lines,
    Listing,
    NextStep,
    Paragraph,
    Phrase,
    Steps,
    Table,
    Tone,
    Words,
    classify_diff_line,
    join_phrases,
    split_phrases,
)
from evalconf.core.json_files import json_page
from evalconf.core.text import printable

Line = list[Phrase]

LABEL_WIDTH = 11
_GAP = "  "
_CASE_INDENT = "    "
_CASE_LABEL_WIDTH = 10
_NARROWEST_TEXT = 20
_FEWEST_COLUMNS = 3
_CHART_HEIGHT, _WIDEST_CHART = 9, 100
_NO_DOTS = "\u2800"


def lay_out(blocks: Iterable[Block], width: int, *, fit: bool = True) -> Iterator[Line]:
    """The lines of these blocks, which hold no control characters.

    Tables always keep to `width`. With `fit`, so does all else: sentences break between words,
    and a line about a case is cut. A log is better off without that, as it can be searched.
    """
    previous: Block | None = None
    for block in _unfold(blocks):
        if lines := list(_lay_out_block(block, width, fit)):
            if previous is not None and not _follows_closely(previous, block):
                yield []
            yield from lines
            previous = block


def _unfold(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Fold):
            yield from _unfold(block.blocks)
        else:
            yield block


def _follows_closely(previous: Block, block: Block) -> bool:
    if isinstance(previous, Heading):
        return True
    return isinstance(previous, Headline | Paragraph) and isinstance(block, Paragraph | NextStep)


def _lay_out_block(block: Block, width: int, fit: bool) -> Iterator[Line]:
    room = width if fit else None
    match block:
        case Headline():
            sign = f"{SIGNS[block.tone]} " if block.tone in SIGNS else ""
            tone: Tone = "strong" if block.tone == "plain" else block.tone
            yield from _wrap(Phrase(sign, tone), Phrase(join_phrases(block.text), tone), room)
        case Heading():
            yield from _wrap(Phrase(""), Phrase(join_phrases(block.text), "strong"), room)
        case Paragraph() | NextStep() if join_phrases(block.text):
            yield from _wrap(Phrase(""), block.text, room)
        case Table():
            yield from _lay_out_table(block.without_empty_columns(), width)
        case Facts():
            for label, text in block.lines:
                yield from _wrap(Phrase(f"{label:{LABEL_WIDTH - 1}} ", "muted"), text, room)
        case Cases():
            for entry in block.entries:
                yield from lay_out_case(entry, room, whole=block.whole)
            if block.left_out:
                yield [Phrase(f"… and {block.left_out:,} more", "muted")]
        case Chart() if block.points:
            yield from _lay_out_chart(block, width)
        case Listing():
            for line in block.lines:
                tone = classify_diff_line(line) if block.is_diff else "plain"
                yield [Phrase(printable(line), tone)]


def _wrap(lead: Phrase, words: Words, width: int | None) -> Iterator[Line]:
    """Lines that hang under `lead`. A text with a command stays whole, so that it can be copied."""
    phrases = [Phrase(printable(one.text), one.tone) for one in split_phrases(words)]
    indent = cell_len(lead.text)
    if width is None or "`evalconf" in join_phrases(phrases):
        yield [lead, *phrases]
        return
    room = max(width - indent, _NARROWEST_TEXT)
    line, used = [lead], 0
    for phrase in phrases:
        for at, word in enumerate(phrase.text.replace("\n", " ").split(" ")):
            space = " " if at else ""
            if used and word and used + len(space) + cell_len(word) > room:
                yield line
                line, used, space = [Phrase(" " * indent)], 0, ""
            line.append(Phrase(space + word, phrase.tone))
            used += len(space) + cell_len(word)
    yield line


def lay_out_case(entry: CaseEntry, width: int | None, *, whole: bool = False) -> Iterator[Line]:
    """A case's name and question, and under them its lines. Each is cut to `width`, if given."""
    sign = SIGNS.get(entry.tone, "·")
    head = [Phrase(f"{sign} ", entry.tone), Phrase(_one_line(entry.name), "strong")]
    if entry.remark:
        head.append(Phrase(f" ({entry.remark})", "muted"))
    if entry.question:
        head.append(Phrase(_GAP + _one_line(entry.question)))
    yield _cut(head, width)
    for label, text in entry.lines:
        lead = Phrase(f"{_CASE_INDENT}{label:{_CASE_LABEL_WIDTH - 1}} ", "muted")
        if whole or entry.tone == "error":  # the end of an error says what to do
            yield from _wrap(lead, _one_line(text), width)
        else:
            yield _cut([lead, Phrase(_one_line(text))], width)


def lay_out_sections(
    sections: Iterable[CaseSection], width: int | None, *, folded: bool = True
) -> Iterator[Line]:
    """Lay out the parts of a case, each under its title. Only a conversation keeps to `width`."""
    from evalconf.core.transcript import lay_out_steps  # which a run's summary need not load

    for section in sections:
        remark = [Phrase(_GAP + section.remark, "muted")] if section.remark else []
        yield []
        yield [Phrase(section.title, "strong"), *remark]
        match section.body:
            case Steps(entries):
                for margin, *rest in lay_out_steps(entries, folded=folded):
                    yield from _wrap(Phrase(printable(margin.text), margin.tone), rest, width)
            case CaseFields(fields):
                yield from _indent_lines([Phrase(json_page(fields))])
            case Lines(phrases):
                yield from _indent_lines(phrases)


def _indent_lines(phrases: Iterable[Phrase]) -> Iterator[Line]:
    lines: list[Line] = [[]]
    for phrase in phrases:
        for at, text in enumerate(printable(phrase.text).split("\n")):
            if at:
                lines.append([])
            if text:
                lines[-1].append(Phrase(text, phrase.tone))
    while lines and not lines[-1]:
        lines.pop()
    return ([Phrase(_GAP), *line] if line else [] for line in lines)


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _cut(line: Line, width: int | None) -> Line:
    if width is None or cell_len(join_phrases(line)) <= width:
        return line
    kept: Line = []
    room = width - 1
    for phrase in line:
        if cell_len(phrase.text) > room:
            return [*kept, Phrase(set_cell_size(phrase.text, room).rstrip() + "…", phrase.tone)]
        kept.append(phrase)
        room -= cell_len(phrase.text)
    return kept


def _lay_out_chart(chart: Chart, width: int) -> Iterator[Line]:
    """The rate as a line of dots, between two fainter ones for its interval."""
    margin = len("100% ┤")
    columns = max(min(width, _WIDEST_CHART) - margin, _NARROWEST_TEXT)
    places = [point.place for point in chart.points]
    values = [point.value for point in chart.points]
    lows, highs = zip(*(point.interval for point in chart.points), strict=True)
    rate = _plot(places, [values], chart.axis, columns)
    band = _plot(places, [lows, highs], chart.axis, columns)
    low, high = chart.axis
    ticks = {0: high, _CHART_HEIGHT // 2: (low + high) / 2, _CHART_HEIGHT - 1: low}
    yield [Phrase(printable(chart.title), "muted")]
    for row in range(_CHART_HEIGHT):
        tick = f"{ticks[row]:4.0%} ┤" if row in ticks else "│".rjust(margin)
        dots = (
            Phrase(behind.replace(_NO_DOTS, " "), "muted")
            if own == _NO_DOTS
            else Phrase(own, "strong")
            for own, behind in zip(rate[row], band[row], strict=True)
        )
        yield [Phrase(tick, "muted"), *dots]
    marked = {round(point.place * (2 * columns - 1)) // 2 for point in chart.points if point.mark}
    axis = (Phrase("◆", "error") if at in marked else Phrase("─", "muted") for at in range(columns))
    yield [Phrase("└".rjust(margin), "muted"), *axis]
    start, end = chart.ends
    yield [Phrase(" " * margin + start + f" {end}".rjust(columns - len(start)), "muted")]


def _plot(
    places: list[float], curves: list[Sequence[float]], axis: tuple[float, float], columns: int
) -> list[str]:
    """Curves as rows of Braille characters, each of which has two by four dots."""
    from plotille import Canvas

    across, up = 2 * columns, 4 * _CHART_HEIGHT
    canvas = Canvas(columns, _CHART_HEIGHT, xmax=across, ymax=up)
    for values in curves:
        shares = ((value - axis[0]) / (axis[1] - axis[0]) for value in values)
        dots = [(x * (across - 1), y * (up - 1)) for x, y in zip(places, shares, strict=True)]
        for start, end in pairwise([dots[0], *dots]):
            canvas.line(*start, *end)
    return str(canvas.plot()).split("\n")


def _lay_out_table(table: Table, width: int) -> Iterator[Line]:
    """A table that is too wide goes on below, with its key columns repeated."""
    if table.rows:
        grid = _list_cells(table)
        widths = [max(cell_len(cell.text) for cell in column) for column in zip(*grid, strict=True)]
        for at, columns in enumerate(_split_columns(widths, table.keys, width)):
            if at:
                yield []
            fitted = _shrink([widths[column] for column in columns], width)
            to_right = [table.headers[column].startswith(">") for column in columns]
            for row in grid:
                yield from _lay_out_row([row[column] for column in columns], fitted, to_right)
    if table.remark:
        yield [Phrase(printable(table.remark), "muted")]


def _list_cells(table: Table) -> list[list[Phrase]]:
    """The headers, if it has any, and the rows. A cell takes the tone of its first phrase."""
    headers = [Phrase(printable(title.removeprefix(">")), "muted") for title in table.headers]
    grid = [headers] if any(header.text for header in headers) else []
    for row in table.rows:
        cells = []
        for at, words in enumerate(row.cells):
            text = printable(join_phrases(words)).replace("\n", " ").replace("\t", " ")
            tone = split_phrases(words)[0].tone if text else "plain"
            if row.strong and tone == "plain":
                tone = "strong"
            cells.append(Phrase(_GAP + text if row.nested and at == 0 else text, tone))
        grid.append(cells)
    return grid


def _total_width(widths: Iterable[int]) -> int:
    return sum(one + len(_GAP) for one in widths) - len(_GAP)


def _split_columns(widths: Sequence[int], keys: int, width: int) -> list[list[int]]:
    """The columns of each part. A long text takes the room that is left, and breaks there."""
    least = [min(one, max(width // 3, _NARROWEST_TEXT)) for one in widths]
    parts = [list(range(keys))]
    for column in range(keys, len(widths)):
        if parts[-1][keys:] and _total_width(least[at] for at in [*parts[-1], column]) > width:
            parts.append(list(range(keys)))
        parts[-1].append(column)
    if len(parts) == 2:  # a column or two alone below would look lost
        first, second = parts
        while len(second) < keys + _FEWEST_COLUMNS < len(first):
            if _total_width(least[at] for at in [*second, first[-1]]) > width:
                break
            second.insert(keys, first.pop())
    return parts


def _shrink(widths: list[int], width: int) -> list[int]:
    while _total_width(widths) > width and max(widths) > _NARROWEST_TEXT:
        widths[widths.index(max(widths))] -= 1
    return widths


def _lay_out_row(cells: Line, widths: list[int], to_right: list[bool]) -> Iterator[Line]:
    broken = [_break_cell(cell.text, room) for cell, room in zip(cells, widths, strict=True)]
    for depth in range(max(map(len, broken))):
        line = []
        for cell, texts, room, is_right in zip(cells, broken, widths, to_right, strict=True):
            text = texts[depth] if depth < len(texts) else ""
            padding = " " * (room - cell_len(text))
            line.append(Phrase((padding + text if is_right else text + padding) + _GAP, cell.tone))
        while line and not line[-1].text.strip():
            line.pop()
        yield [*line[:-1], Phrase(line[-1].text.rstrip(), line[-1].tone)] if line else []


def _break_cell(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    lines = (join_phrases(line) for line in _wrap(Phrase(""), text, width))
    return [part for line in lines for part in chop_cells(line, width)]
