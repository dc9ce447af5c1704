"""Workbooks and CSV files as documents: the titles, notes and tables in a grid of cells."""

import csv
import io
import re
import warnings
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.cell.rich_text import CellRichText

from evalconf.core.files import decode_text
from evalconf.core.tables import format_as_shown
from evalconf.documents.office import open_package, read_drawing_text
from evalconf.documents.outline import Outline, Table, UnreadableError, has_figures

Row = dict[int, str]  # the cells that hold something, by their column

# The comma is last, so that where two fit as well, `19,90` stays one number.
_SEPARATORS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)
_SAMPLE_ROWS = 200

_WIDEST_SPAN = 100


def _add_sheet(rows: Iterable[Row], outline: Outline) -> None:
    """Each table is a paragraph, with the lone cells above it. An empty row may start another."""
    titles: list[str] = []
    table: list[Row] = []
    gap: list[Row] = []  # the empty rows and lone cells since the table's last full row
    for row in rows:
        if len(set(row.values())) < 2 and not (table and not gap and len(row) > 1):
            gap.append(row)
            continue
        if table and not ({} in gap and _starts_table(row, table)):
            table += filter(None, gap)
        else:
            own = gap.index({}) if table else 0
            _add_table(titles, table + gap[:own], outline)
            titles, table = _texts(gap[own:]), []
        table.append(row)
        gap = []
    if table:
        _add_table(titles, table + gap, outline)
    else:
        _add_table([], gap, outline)


def _starts_table(row: Row, table: Sequence[Row]) -> bool:
    """Whether a row after a gap is a header, and not the next row of the table above."""
    if has_figures(row.values()):
        return False
    return has_figures(table[-1].values()) or not row.keys() <= table[0].keys()


def _texts(rows: Iterable[Row]) -> list[str]:
    return [" ".join(text.split()) for row in rows for text in dict.fromkeys(row.values())]


def _add_table(titles: list[str], rows: Sequence[Row], outline: Outline) -> None:
    columns = sorted({column for row in rows for column in row})
    table = Table.of([[row.get(column, "") for column in columns] for row in rows])
    if table.header:
        outline.add_paragraph("\n".join([*titles, outline.note_table(table)]))


def parse_csv(data: bytes, outline: Outline) -> None:
    text = decode_text(data)
    if "\0" in text:
        raise UnreadableError("this is not text: it holds NUL characters")
    if not data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) and not data.endswith(text.encode()):
        outline.warnings.append("is not UTF-8, so its encoding was guessed")
    csv.field_size_limit(len(text) + 1)
    if hint := _EXCEL_HINT.match(text):
        text, separator = text[hint.end() :], hint[1]
    else:
        separator = max(_SEPARATORS, key=lambda one: _count_even_rows(text, one))
        if not _count_even_rows(text, separator):
            separator = ","
    rows = _rows(text, separator)
    _add_sheet(({at: c.strip() for at, c in enumerate(row) if c.strip()} for row in rows), outline)


def _count_even_rows(text: str, separator: str) -> int:
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for row in islice(rows, _SAMPLE_ROWS) if len(row) > 1)
    return max(widths.values(), default=0)


def _rows(text: str, separator: str) -> list[list[str]]:
    try:
        lines = io.StringIO(text, newline=None)
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        # A quote that is not closed would swallow the rows below it, so each line stands alone.
        lines = io.StringIO(text, newline=None)
        return [next(csv.reader([line], delimiter=separator), []) for line in lines]


def parse_xlsx(data: bytes, outline: Outline) -> None:
    package = open_package(data)
    with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
        book = load_workbook(package, data_only=True, rich_text=True, keep_links=False)
        formulas = load_workbook(package, keep_links=False)
    for name in book.sheetnames:
        sheet: Any = book[name]
        if sheet.sheet_state != "visible":
            outline.name_unread(f"the hidden sheet '{name}'")
            continue
        if sheet not in book.worksheets:
            outline.name_unread(f"the chart '{name}'")
            continue
        rows = list(_read_sheet_rows(sheet, formulas[name], outline))
        with ZipFile(package) as archive:
            parts = (one.Target for one in sheet._rels if one.Type.endswith("/drawing"))
            boxes = "\n".join(read_drawing_text(archive.read(part)) for part in parts)
        if sheet._charts or sheet._images:
            outline.name_unread(f"a chart or picture in '{name}'")
        if any(rows) or boxes.strip():
            outline.add_heading(1, name)
            _add_sheet(rows, outline)
            outline.add_paragraph(boxes)


def _read_sheet_rows(sheet: Any, formulas: Any, outline: Outline) -> Iterator[Row]:
    """Only the cells in use are visited, since one format can make a sheet a million rows long."""
    grid: defaultdict[int, Row] = defaultdict(dict)
    for (row, column), cell in sheet._cells.items():
        if text := _text(cell):
            grid[row][column] = text
        elif cell.data_type == "n" and formulas.cell(row, column).data_type == "f":
            outline.name_unread(f"a formula without a saved result in '{sheet.title}'")
    for span in sheet.merged_cells.ranges:
        if text := grid.get(span.min_row, {}).get(span.min_col, ""):
            columns = range(span.min_col, span.max_col + 1)[:_WIDEST_SPAN]
            for row in range(span.min_row, span.max_row + 1):
                # A title or a note has its row to itself, and is said once.
                if grid.get(row, {}).keys() - {span.min_col}:
                    grid[row].update(dict.fromkeys(columns, text))
    hidden_rows, hidden_columns = _hidden(sheet)
    for number in sorted(grid):
        cells = sorted(grid[number].items())
        shown = {at: t for at, t in cells if number not in hidden_rows and at not in hidden_columns}
        if len(shown) < len(cells):
            outline.name_unread(f"hidden rows or columns in '{sheet.title}'")
        if number - 1 not in grid:
            yield {}
        if shown:
            yield shown


def _hidden(sheet: Any) -> tuple[set[int], set[int]]:
    """A filter is only how the sheet was last looked at, so the rows that it hides are read."""
    filters = [sheet.auto_filter, *(table.autoFilter for table in sheet.tables.values())]
    is_filtered = any(one and one.filterColumn for one in filters)
    rows = {at for at, row in sheet.row_dimensions.items() if row.hidden and not is_filtered}
    spans = (one for one in sheet.column_dimensions.values() if one.hidden)
    return rows, {at for span in spans for at in range(span.min, span.max + 1)}


def _text(cell: Any) -> str:
    if isinstance(cell.value, CellRichText):
        return "".join(map(_run, cell.value)).strip()
    text = format_as_shown(cell.value, cell.number_format).strip()
    return f"~~{text}~~" if text and cell.font.strike else text


def _run(run: Any) -> str:
    font, text = getattr(run, "font", None), str(run).replace("_x000D_", "")
    if font and font.strike and text.strip():
        return f" ~~{text.strip()}~~ "
    return f"^{text}" if font and font.vertAlign == "superscript" else text
