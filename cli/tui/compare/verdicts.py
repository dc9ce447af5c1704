"""A comparison's rows, with their intervals drawn as bars."""

from collections.abc import Sequence

from textual.content import Content

from evalconf.comparison import score_wording, wording
from evalconf.comparison.values import Comparison, Row
from evalconf.stats.scores import ScoreRow

from ..text import BAD, GOOD, MUTED, Piece, aligned, fitted, joined, literal

_LOOKS = {"better": ("▲ ", GOOD), "worse": ("▼ ", BAD)}
# The columns, half of a bar's width, and the room for a name where it is cut. The widest first.
_LAYOUTS = [
    (range(1, 9), 15, 0),
    (range(1, 9), 7, 0),
    (range(1, 8), 7, 30),
    ((3, 4, 5), 7, 21),
    ((3, 4), 7, 18),
]
_FRAME = 4


def verdict_table(comparison: Comparison, width: int) -> Content:
    """With as many columns as fit, since the verdict comes last and must not be cut off."""
    for kept, half, name_width in _LAYOUTS:
        lines = _lines(comparison, kept, half, name_width)
        if max(line.cell_length for line in lines) <= width - _FRAME:
            break
    return joined([lines[0].stylize(MUTED), *lines[1:], *_score_lines(comparison, width)], "\n")


def _score_lines(comparison: Comparison, width: int) -> list[Content]:
    if not (rows := comparison.score_rows):
        return []
    for kept in (range(9), (0, 2, 3, 6, 7), (0, 6)):
        header = [literal(score_wording.COLUMNS[at], MUTED) for at in kept]
        table: list[list[Piece]] = [
            [*(score_wording.cells(row)[at] for at in kept), _verdict(row)] for row in rows
        ]
        lines = aligned([[*header, ""], *table], right=range(1, len(kept)))
        if max(line.cell_length for line in lines) <= width - _FRAME:
            break
    return lines


def _lines(
    comparison: Comparison, kept: Sequence[int], half: int, name_width: int
) -> list[Content]:
    rows = comparison.rate_rows
    scale = max([0.05, *(abs(end) for row in rows if row.table.n for end in row.table.interval)])
    header: list[Piece] = ["", *(wording.COLUMNS[at] for at in kept)]
    table = [[*header, f"{'worse':{half}}0{'better':>{half}}", ""]]
    for row in rows:
        cells = wording.cells(comparison, row)
        name = fitted(cells[0], name_width) if name_width else cells[0]
        bar = literal(_bar(row, scale, half), _look(row)[1])
        table.append([name, *(cells[at] for at in kept), bar, _verdict(row)])
    return aligned(table, right=range(1, len(header)))


def verdict_list(comparison: Comparison) -> Content:
    """For a dialog, since the page cuts the table where there are many checks."""
    rates = [(wording.title_of(comparison, row), _verdict(row)) for row in comparison.rate_rows]
    scores = [(f"{row.name} (score)", _verdict(row)) for row in comparison.score_rows]
    return joined(aligned([*rates, *scores]), "\n")


def _look(row: Row | ScoreRow) -> tuple[str, str]:
    return _LOOKS.get(row.verdict, ("", MUTED))


def _verdict(row: Row | ScoreRow) -> Content:
    mark, style = _look(row)
    word = wording.verdict_of(row) if isinstance(row, Row) else score_wording.verdict_of(row)
    return literal(mark + word, style)


def _bar(row: Row, scale: float, half: int) -> str:
    if not row.comparable or row.table.delta is None:
        return ""
    low, high, value = (
        half + round(half * x / scale) for x in (*row.table.interval, row.table.delta)
    )
    cells = ["━" if low <= at <= high else " " for at in range(2 * half + 1)]
    cells[half] = "┿" if cells[half] != " " else "│"
    cells[value] = "●"
    return "".join(cells)
