"""CSV, TSV and XLSX files as rows of text under a header, however they were saved.

A workbook's value is read as its number format shows it: 0.19 under `0%` is 19%. A workbook does
not store the reader's language, so the separators and month names are English, and a date in the
system's own format is ISO 8601. openpyxl is imported only for a workbook.
"""

import csv
import io
import re
import unicodedata
import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import chain, dropwhile, islice, zip_longest
from math import isclose
from operator import eq, ge, gt, le, lt, ne
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile

from evalconf.core import limits
from evalconf.core.errors import InputError, notify
from evalconf.core.files import (
    check_unpacked_size,
    guard_read,
    read_lines,
    refuse_conflicts,
    shown_path,
)
from evalconf.core.text import excerpt, printable, some_of

HEADER_WITHIN_ROWS = 30

_TOTAL = re.compile(
    r"((grand |sub-? ?)?totals?|sum|average|mean|(gesamt|zwischen)?summe|(ins)?gesamt(ergebnis)?"
    r"|durchschnitt|mittelwert|totaa?l|totale|total général|σ)\s*(:|[:(]\s*\d.{0,20})?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+−(]?[$€£¥]? ?-?(\d[\d.,' ]{0,30}) ?([$€£¥%)]|[A-Za-z]{1,3})?")
_UNIT = re.compile(
    r"[(\[][^\d()\[\]]{1,15}[)\]]|(in )?([-–%$€£¥#]|eur|usd|gbp|chf|[mµn]?s|sec(ond)?s?|min|h|days?"
    r"|[km]?g|[kcm]?m|[kmg]i?b|°[cf]|tokens|words|chars|count|text|units?:?|einheit:?)",
    re.IGNORECASE,
)

IsKnown = Callable[[str], bool]

_SEPARATORS = ",;\t|"
_EXCEL_SEPARATOR_HINT = re.compile(r'"?sep=.?"?\s*', re.IGNORECASE)
_FENCE = re.compile(r"```\w*")

# openpyxl raises whatever its code trips over.
_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, SyntaxError, expat.ExpatError, RuntimeError),
    *(LookupError, ValueError, TypeError, AttributeError, ArithmeticError),
)
_MOST_ROWS = 2**20  # of a sheet. Every row before the last is walked, even if it is empty.
_BESIDE_CELLS = {"drawing": "pictures, charts or text boxes", "legacyDrawing": "comments"}

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|e[-+]0+|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL
)
_CONDITION = re.compile(r"\[([<>=]{1,2})(-?\d+(?:\.\d+)?)\]")
_COMPARE = {"<": lt, "<=": le, ">": gt, ">=": ge, "=": eq, "<>": ne}
_DIGITS = ("0", "#", "?")
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)
# The formats that follow the system, those that are ISO already, and names in another language.
_SHOWN_AS_ISO = re.compile(
    r"mm-dd-yy$|m/d/yy h:mm$|yyyy\\?-mm\\?-dd|h:mm:ss$|\[\$-(F[48]00|x-sys)"
    r"|\[\$-(?!\w*09\]|en).*(mmm|ddd)",
    re.IGNORECASE,
)
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


class TableRow(NamedTuple):
    """A row's cells as a person sees them, and its line in the file."""

    line: int
    cells: list[str]
    stored: list[str] | None = None  # a workbook's cells without their number formats

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def tidy_cell(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def find_header(top: list[TableRow], is_known: IsKnown) -> int:
    """The first row with the most known names; failing any, the first that is no mere title."""
    known = [len({cell for cell in row.cells if is_known(cell)}) for row in top]
    full = sorted(row.filled for row in top)[len(top) // 2]
    first_full = next(at for at, row in enumerate(top) if row.filled >= full)
    # Below the first full row, a lone known name is more likely a value than a header.
    best = max(range(len(top)), key=lambda at: known[at] if at <= first_full else known[at] - 1)
    return best if known[best] and (best <= first_full or known[best] > 1) else first_full


def rate_header(rows: Iterator[TableRow], is_known: IsKnown) -> tuple[int, bool, int]:
    """How well a way of reading a file explains its first rows."""
    top = [row for row in islice(rows, HEADER_WITHIN_ROWS) if any(row.cells)]
    if not top:
        return (0, False, 0)
    start = find_header(top, is_known)
    header = top[start]
    even = all(len(row.cells) == len(header.cells) for row in top[start:-1])
    return (sum(map(is_known, header.cells)), even and header.filled > 1, header.filled)


def leave_out_row(path: Path, row: TableRow, kind: str) -> None:
    notify(f"{shown_path(path)}:{row.line}: left out {kind} ({_excerpt(row)})")


def _excerpt(row: TableRow) -> str:
    return excerpt(", ".join(filter(None, row.cells)), 50)


def without_units(rows: Iterator[TableRow], path: Path) -> Iterator[TableRow]:
    """The rows, less a row of units below the header."""
    top = list(islice(rows, 2))
    if len(top) == 2 and _holds_units(*top):
        leave_out_row(path, top.pop(0), "a row of units")
    return chain(top, rows)


def _holds_units(row: TableRow, following: TableRow) -> bool:
    pairs = list(zip_longest(row.cells, following.cells, fillvalue=""))
    filled = [(cell, below) for cell, below in pairs if cell]
    above_numbers = [
        len(cell) <= 12 and not _NUMBER.fullmatch(cell) and bool(_NUMBER.fullmatch(below))
        for cell, below in filled
    ]
    if all(_UNIT.fullmatch(cell) for cell, _ in filled):
        return any(above_numbers)
    return all(above_numbers) and any(below and not cell for cell, below in pairs[:1])


def without_totals(rows: Iterator[TableRow], path: Path) -> Iterator[TableRow]:
    """The rows, less those of totals. A record may be called "total" too, so sums must fit."""
    above = _Columns()
    for row in rows:
        if _TOTAL.fullmatch(next(filter(None, row.cells))) and above.rows:
            _, *figures = filter(None, row.cells)
            if all(map(_NUMBER.fullmatch, figures)):
                if above.have_gap_in(row) or above.add_up_to(row):
                    leave_out_row(path, row, "a row of totals")
                    continue
                if figures:
                    notify(
                        f"{shown_path(path)}:{row.line}: this row is read like the others "
                        f"({_excerpt(row)}); delete it if it holds totals"
                    )
        above.add(row)
        yield row


class _Columns:
    """What is known of the rows so far: the columns that all fill, and those that have a sum."""

    def __init__(self) -> None:
        self.rows = 0
        self._full: list[int] = []
        self._sums: dict[int, float] = {}

    def add(self, row: TableRow) -> None:
        cells = row.stored or row.cells
        if not self.rows:
            self._full = list(range(len(cells)))
            self._sums = dict.fromkeys(self._full, 0.0)
        self.rows += 1
        if len(cells) <= max(self._full, default=0) or "" in cells:
            self._full = [at for at in self._full if at < len(cells) and cells[at]]
        for at in list(self._sums):
            if (number := _number(cells, at)) is None:
                del self._sums[at]
            else:
                self._sums[at] += number

    def have_gap_in(self, row: TableRow) -> bool:
        return any(at >= len(row.cells) or not row.cells[at] for at in self._full)

    def add_up_to(self, row: TableRow) -> bool:
        cells = row.stored or row.cells
        pairs = [(_number(cells, at), total) for at, total in self._sums.items()]
        matches = [isclose(number, total) for number, total in pairs if number]
        return self.rows > 1 and bool(matches) and all(matches)


def _number(cells: list[str], at: int) -> float | None:
    try:
        return float(cells[at].replace(",", ".")) if at < len(cells) and cells[at] else 0.0
    except ValueError:
        return None


def read_table(path: Path, is_known: IsKnown, *, raw: bool = False) -> Iterator[TableRow]:
    """The header, then each row that holds a record. `is_known` recognises column names.

    `raw` keeps rows of units and totals, and ignores a workbook's formats and merged cells.
    """
    if path.suffix.lower() == ".xlsx":
        rows = read_sheet_rows(path, is_known, raw=raw)
    else:
        rows = filter(_has_content, _read_csv_rows(path, is_known))
    if top := list(islice(rows, HEADER_WITHIN_ROWS)):
        start = find_header(top, is_known)
        yield top[start]
        # Files joined end to end repeat their header.
        body = (row for row in chain(top[start + 1 :], rows) if row.cells != top[start].cells)
        yield from body if raw else without_totals(without_units(body, path), path)


def _has_content(row: TableRow) -> bool:
    """A table that was copied from a chat may still have its code fence."""
    return any(row.cells) and not (len(row.cells) == 1 and _FENCE.fullmatch(row.cells[0]))


def separator_of(path: Path, is_known: IsKnown) -> str:
    """The separator that best explains a file's first rows."""
    csv.field_size_limit(limits.LINE_CHARACTERS)
    sample = list(islice(_lines(path), 200))
    order = "\t" + _SEPARATORS if path.suffix.lower() == ".tsv" else _SEPARATORS
    return max(
        order, key=lambda one: rate_header(_split(sample, one, path, strict=False), is_known)
    )


def _lines(path: Path) -> Iterator[str]:
    lines = read_lines(path)
    first = next(lines, "")
    return chain(["\n" if _EXCEL_SEPARATOR_HINT.fullmatch(first) else first], lines)


def _read_csv_rows(path: Path, is_known: IsKnown) -> Iterator[TableRow]:
    separator = separator_of(path, is_known)
    rows = _split(_lines(path), separator, path, strict=True)
    if separator == "\t" and _quotes_are_text(path):
        numbered = enumerate(_lines(path), 1)
        rows = (TableRow(line, list(map(tidy_cell, text.split("\t")))) for line, text in numbered)
    for row in rows:
        if len(row.cells) == 1 and "\n" not in row.cells[0]:
            refuse_conflicts(row.cells[0], path, row.line)
        yield row


def _quotes_are_text(path: Path) -> bool:
    """Spreadsheets quote a TSV's cells as in CSV, and most other programs never quote them.

    It is of the second kind if each line is a whole row, and reading quotes would spoil that.
    """
    tabs, quotes = set(), False
    for line in dropwhile(lambda line: "\t" not in line, read_lines(path)):
        if line.strip() and not _FENCE.fullmatch(line.strip()):
            tabs.add(line.count("\t"))
            quotes = quotes or line.startswith('"') or '\t"' in line or ' "' in line
    if not quotes or len(tabs) > 1:
        return False
    try:
        rows = _split(read_lines(path), "\t", path, strict=True)
        return any("\n" in cell and "\t" in cell for row in rows for cell in row.cells)
    except InputError:
        return True


def _split(lines: Iterable[str], separator: str, path: Path, *, strict: bool) -> Iterator[TableRow]:
    # Spaces after a closing quote would otherwise count as a broken quote.
    padding = re.compile(rf'(?<=[^"{separator}]") +(?=$|[{separator}] *"[^"])')
    trimmed = (padding.sub("", line) if '" ' in line else line for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield TableRow(line, [tidy_cell(cell) for cell in cells])
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{shown_path(path)}:{line}: a quoted cell is not closed properly ({error})",
            hint='put the cell in double quotes, and double each " inside it',
        ) from None


class _Merge(NamedTuple):
    left: int  # all from 1
    top: int
    right: int
    bottom: int


def read_sheet_rows(path: Path, is_known: IsKnown, *, raw: bool) -> Iterator[TableRow]:
    """The rows that are not empty, of the workbook's one sheet that holds a table."""
    from openpyxl import load_workbook

    with guard_read(path), path.open("rb") as file:
        try:
            check_unpacked_size(path)
            with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
                book = load_workbook(file, read_only=True, data_only=True)
            sheet = _pick_sheet(book, path, is_known)
            rows = _read_rows(sheet, raw=raw)
            yield from rows if raw else _as_seen(rows, _Layout(sheet, path), path, is_known)
        except _DAMAGE as error:
            raise InputError(
                f"{shown_path(path)}: not a readable .xlsx workbook ({error})"
            ) from None


def _read_rows(sheet: Any, *, raw: bool) -> Iterator[TableRow]:
    sheet.reset_dimensions()  # some programs write a wrong size
    for line, cells in enumerate(sheet.iter_rows(), 1):
        if line > _MOST_ROWS:
            raise ValueError(f"it has a row beyond {_MOST_ROWS:,}")
        stored = [tidy_cell(format_as_stored(cell.value, cell.number_format)) for cell in cells]
        if any(stored):
            seen = (
                text
                if raw or cell.data_type == "s"
                else format_as_shown(cell.value, cell.number_format)
                for cell, text in zip(cells, stored, strict=True)
            )
            yield TableRow(line, list(map(tidy_cell, seen)), stored)


def _pick_sheet(book: Any, path: Path, is_known: IsKnown) -> Any:
    fits = {
        sheet.title: rate_header(_read_rows(sheet, raw=True), is_known) for sheet in book.worksheets
    }
    visible = [title for title in fits if book[title].sheet_state == "visible"] or list(fits)
    best = max(visible, key=fits.__getitem__)
    if len(rivals := [title for title in visible if fits[title][0] == fits[best][0] > 0]) > 1:
        raise InputError(
            f"{shown_path(path)}: the sheets {' and '.join(map(repr, rivals))} could each be meant",
            hint="hide the other sheets, or save each as a file of its own",
        )
    if others := [title for title in fits if title != best and fits[title][2]]:
        notify(
            f"{shown_path(path)}: read the sheet '{best}', and not {', '.join(map(repr, others))}"
        )
    return book[best]


class _Layout:
    """What a sheet holds besides its values. openpyxl gives this only with all cells in memory."""

    def __init__(self, sheet: Any, path: Path) -> None:
        self.merges: list[_Merge] = []
        self._places: dict[str, list[str]] = defaultdict(list)  # by what is to be said of them
        self._errors: list[str] = []
        self._cell: dict[str, str] = {}
        self._children: set[str] = set()
        self._has_text = False
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._note_text
        with ZipFile(path) as archive, archive.open(sheet._worksheet_path) as source:
            parser.ParseFile(source)
        if unsaved := self._places.pop("unsaved", None):
            raise InputError(
                f"{shown_path(path)}: no result is saved for the formula in {some_of(unsaved, 3)}",
                hint="open the workbook in a spreadsheet program and save it, to calculate them",
            )
        if self._errors:
            raise InputError(
                f"{shown_path(path)}: an error such as #N/A stands in {some_of(self._errors, 3)}",
                hint="mend the formula or empty the cell; as a text, it is typed '#N/A",
            )
        for what, places in self._places.items():
            notify(f"{shown_path(path)}: {what}{f' ({some_of(places, 3)})' if any(places) else ''}")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, place = tag.rpartition(":")[2], attributes.get("ref", attributes.get("r", ""))
        if tag == "c":
            self._cell, self._children = attributes, set()
        elif tag in ("f", "v", "is"):
            self._children.add(tag)
            self._has_text = False
        elif tag == "mergeCell":
            from openpyxl.utils import range_boundaries

            self.merges.append(_Merge(*(edge or 0 for edge in range_boundaries(place))))
        elif tag in ("row", "col") and attributes.get("hidden") in ("1", "true"):
            from openpyxl.utils import get_column_letter

            place = place or get_column_letter(int(attributes.get("min", 1)))
            kind = "rows" if tag == "row" else "columns"
            self._places[f"hidden {kind} are read like the others"].append(place)
        elif tag == "hyperlink":
            self._places["a link's text is read, and not its address"].append(place)
        elif tag in _BESIDE_CELLS:
            self._places[f"the sheet has {_BESIDE_CELLS[tag]}, which are not read"].append("")

    def _note_text(self, _: str) -> None:
        self._has_text = True

    def _end(self, tag: str) -> None:
        if tag.rpartition(":")[2] != "c":
            return
        kind, place = self._cell.get("t"), self._cell.get("r", "a cell")
        if kind == "e":
            self._errors.append(place)
        elif "f" in self._children:
            # A formula whose result is the empty text is saved as a `str` with no value.
            saved = len(self._children) > 1 and (self._has_text or kind in ("str", "inlineStr"))
            if not saved:
                self._places["unsaved"].append(place)


def _as_seen(
    rows: Iterator[TableRow], layout: _Layout, path: Path, is_known: IsKnown
) -> Iterator[TableRow]:
    """From the header on, with a merged cell's value in each cell that it covers."""
    if not (top := list(islice(rows, HEADER_WITHIN_ROWS))):
        return
    start = find_header(top, is_known)
    for row in top[:start]:
        if row.filled > 1:  # more than a title
            leave_out_row(path, row, "a row above the header")
    yield (header := top[start])
    named = [at for at, name in enumerate(header.cells) if name]
    starting = defaultdict(list)
    for merge in layout.merges:
        starting[merge.top].append(merge)
    open_merges: list[tuple[_Merge, str, str]] = []
    for row in chain(top[start + 1 :], rows):
        padding = [""] * (len(header.cells) - len(row.cells))
        cells, stored = row.cells + padding, (row.stored or row.cells) + padding
        own = [merge for merge in starting.get(row.line, ()) if 0 < merge.left <= len(cells)]
        across = any(one.left - 1 <= named[0] and named[-1] < one.right for one in own)
        if across and len(named) > 1 and row.filled == 1:
            leave_out_row(path, row, "a heading across the table")
            continue
        open_merges = [one for one in open_merges if one[0].bottom >= row.line]
        open_merges += [(one, cells[one.left - 1], stored[one.left - 1]) for one in own]
        for merge, text, stored_as in open_merges:
            for at in named:
                if merge.left - 1 <= at < merge.right:
                    cells[at], stored[at] = text, stored_as
        if any(cells):
            yield TableRow(row.line, cells, stored)


def format_as_stored(value: object, number_format: str | None) -> str:
    """A cell's value as text, without its number format."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, int | float) and abs(value) < 1e15 and value == int(value):
        # The format 0000000 is how a spreadsheet keeps an id's leading zeros.
        width = len(number_format) if number_format and set(number_format) == {"0"} else 0
        return str(int(value)).zfill(width)
    return str(value).replace("_x000D_", "").replace("\r\n", "\n")


def format_as_shown(value: object, number_format: str | None) -> str:
    """A cell's value as its number format shows it."""
    code = number_format or "General"
    if isinstance(value, timedelta):
        return _format_duration(round(value.total_seconds()), _sections(code)[0])
    if isinstance(value, datetime | time):
        moment = value if isinstance(value, datetime) else datetime.combine(date.min, value)
        if ".0" not in code and moment.year < date.max.year:
            # A time is stored as a fraction of a day, which often falls just short.
            moment = (moment + timedelta(milliseconds=500)).replace(microsecond=0)
        if _SHOWN_AS_ISO.match(code):
            return format_as_stored(moment if isinstance(value, datetime) else moment.time(), None)
        return _format_moment(moment, _sections(code)[0])
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300:
        # A format can hide a value altogether, which must not make it an empty cell.
        return _format_number(value, _sections(code)).strip() or _general(value)
    return format_as_stored(value, None)


@lru_cache(maxsize=256)
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code[:255]):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]  # a currency
    if token[0] in "[_*":
        return ""  # a colour, or padding
    return token[1:] if token[0] == "\\" else token.strip('"')


def _general(value: float) -> str:
    """Spreadsheets keep 15 digits, so 0.1 + 0.2 shows as 0.3."""
    return format_as_stored(value if isinstance(value, int) else float(f"{value:.15g}"), None)


def _choose_section(value: float, sections: list[list[str]]) -> tuple[list[str], bool]:
    """The part of a format that applies, and whether it leaves the minus sign to us."""
    tests = [next(filter(None, map(_CONDITION.fullmatch, one)), None) for one in sections[:3]]
    if any(tests):
        for section, test in zip(sections, tests, strict=False):
            if not test or _COMPARE.get(test[1], eq)(value, float(test[2])):
                return section, True
    numeric = [section for section in sections[:3] if "@" not in section] or [["General"]]
    if value < 0 and len(numeric) > 1:
        return numeric[1], False
    return numeric[2 if value == 0 and len(numeric) > 2 else 0], True


def _format_number(value: float, sections: list[list[str]]) -> str:
    tokens, signed = _choose_section(value, sections)
    sign = "-" if signed and value < 0 else ""
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    if not places:
        text = _general(abs(value))
        return sign + "".join(text if t.lower() == "general" else _literal(t) for t in tokens)
    if "/" in tokens and "?" in tokens:
        return sign + _format_fraction(abs(value), tokens)
    number = Decimal(_general(abs(value))).scaleb(2 * tokens.count("%"))
    tail = "".join(tokens[places[-1] + 1 :])
    number = number.scaleb(-3 * (len(tail) - len(tail.lstrip(","))))  # `0,` shows thousands
    point = tokens.index(".") if "." in tokens[: places[-1] + 2] else len(tokens)
    whole = [at for at in places if at < point]
    decimals = places[len(whole) :]
    step = Decimal(1).scaleb(-len(decimals))
    parts = ["" if token == "," else _literal(token) for token in tokens]
    for at, token in enumerate(tokens):
        if token[:2].lower() in ("e+", "e-"):
            power = Decimal(f"{number:.{len(decimals)}e}").adjusted() if number else 0
            power -= power % max(len(whole), 1)
            number = number.scaleb(-power)
            parts[at] = f"E{power:+0{len(token) - 1}d}"
    rounded = number.quantize(step, context=_EXACT)
    left, _, right = f"{rounded:f}".partition(".")
    left = left.lstrip("0").zfill(sum(tokens[at] == "0" for at in whole))
    if whole and "," in tokens[whole[0] : whole[-1]]:
        left = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", left)
    for at in reversed(whole):  # the first place takes all the digits that are left
        parts[at], left = (left, "") if at == whole[0] else (left[-1:], left[:-1])
    if not whole:
        parts[point] = left + "."
    right = right.rstrip("0").ljust(sum(tokens[at] == "0" for at in decimals), "0")
    for index, at in enumerate(decimals):
        parts[at] = right[index : index + 1]
    if decimals and not right:
        parts[point] = parts[point].rstrip(".")
    return (sign if rounded else "") + "".join(parts).strip()


def _format_fraction(value: float, tokens: list[str]) -> str:
    before, _, after = "".join(tokens).partition("/")
    if fixed := re.match(r"[1-9]\d*", after):
        below = int(fixed[0])
    else:
        below = Fraction(value).limit_denominator(max(10 ** after.count("?") - 1, 1)).denominator
    above = round(value * below)
    whole, above = divmod(above, below) if " " in before.strip() else (0, above)
    return f"{whole or ''} {above}/{below}".strip() if above else str(whole)


def _format_duration(seconds: int, tokens: list[str]) -> str:
    parts = []
    for token in tokens:
        letters = token.strip("[]").lower()
        if len(set(letters)) == 1 and (unit := {"h": 3600, "m": 60, "s": 1}.get(letters[0])):
            count = abs(seconds) // unit
            parts.append(str(count if token[0] == "[" else count % 60).zfill(len(letters)))
        else:
            parts.append(_literal(token))
    sign = "-" if seconds < 0 else ""
    return sign + "".join(parts)


def _format_moment(moment: datetime, tokens: list[str]) -> str:
    kinds = [token[0].lower() for token in tokens if token[0].lower() in "ymdhs"]
    twelve = any(token.lower() == "am/pm" for token in tokens)
    hour = (moment.hour - 1) % 12 + 1 if twelve else moment.hour
    numbers = {"d": moment.day, "h": hour, "s": moment.second, "m": moment.month}
    names = {"m": _MONTHS.split()[moment.month - 1], "d": _DAYS.split()[moment.weekday()]}
    parts, seen, fraction = [], 0, iter(f"{moment.microsecond:06}")
    for token in tokens:
        kind, width = token[0].lower(), len(token)
        if token.lower() == "am/pm":
            parts.append("AM" if moment.hour < 12 else "PM")
        elif kind not in "ymdhs":
            parts.append(next(fraction, "0") if token == "0" else _literal(token))
        else:
            # Beside hours or seconds, `m` means minutes.
            minutes = kinds[seen - 1 : seen] == ["h"] or kinds[seen + 1 : seen + 2] == ["s"]
            seen += 1
            if kind == "y":
                parts.append(str(moment.year)[0 if width > 2 else -2 :])
            elif kind in names and width > 2:
                parts.append(names[kind][: 3 if width == 3 else None])
            else:
                number = moment.minute if kind == "m" and minutes else numbers[kind]
                parts.append(str(number).zfill(width))
    return "".join(parts).strip()


def csv_line(cells: Iterable[object]) -> str:
    """One line of CSV, in which no spreadsheet takes a text for a formula."""
    line = io.StringIO()
    # All are quoted, for a spreadsheet that takes `;` as the separator.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(_guarded_cell, cells))
    return line.getvalue()


def _guarded_cell(cell: object) -> str:
    text = "" if cell is None else printable(str(cell))
    return f"'{text}" if _may_be_formula(text) and not isinstance(cell, float) else text


def unguarded_cell(text: str) -> str:
    """A cell without the apostrophe that keeps it from being a formula."""
    return text[1:] if text.startswith("'") and _may_be_formula(text[1:]) else text


def _may_be_formula(text: str) -> bool:
    return text.lstrip().startswith(_FORMULA_STARTS) or text.startswith("\t")
