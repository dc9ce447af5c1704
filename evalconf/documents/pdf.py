"""PDF, read by PDFium into lines, tables and paragraphs.

A chunk's anchor is its page, as in `manual#page-12`. A PDF marks no tables, so they are found as
lines whose cells stand in columns.
"""

import ctypes
import re
import statistics
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, pairwise
from math import degrees, hypot
from typing import NamedTuple

from pypdfium2 import PdfDocument, PdfiumError, PdfPage, PdfTextPage, raw

from evalconf.documents.outline import Outline, Table, UnreadableError, has_figures

_LIGATURES = str.maketrans(
    {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "ﬅ": "st", "ﬆ": "st"}
)
_NO_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe]")
_MARKER = re.compile(r"[^\w$€£¥]|o|\(?(\d{1,2}|[a-zA-Z])[.)]|\d{1,2}(\.\d)+\.?")
_WORDS = re.compile(r"[^\W\d]{4}")
_LAM_ALEF = re.compile("ل[اأإآ]")
# Distances, as shares of the type's size.
_OVERPRINT = 0.2
_WORD_GAP = 0.15
_SAME_LINE = 0.6
_CELL_GAP = 0.9
_SMALLER_TYPE = 0.85

Rows = list[list[str]]

_MOST_LINES_IN_A_CELL = 5
# Distances, as shares of the type's size.
_LEVEL = 0.3
_NEXT_LINE = 1.5

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_AT_LINE_END = re.compile(r"(?<![\w-])([\w-]*\w|[%€$)])[-\u2010]\n(?=([\w-]+))")
_CONJUNCTIONS = frozenset({"und", "oder", "bzw", "sowie", "bis", "and", "or", "och", "eller", "og"})
# Words that English joins to others with a hyphen, and that seldom are a mere syllable.
_FIRSTS = frozenset(
    {"non", "self", "well", "high", "low", "long", "short", "full", "half", "third", "cross"}
    | {"one", "two", "three", "four", "five", "twenty", "thirty", "forty", "fifty", "sixty"}
    | {"first", "real", "end", "built", "opt", "follow", "read", "open", "money", "next"}
)
_LASTS = frozenset(
    {"based", "free", "only", "term", "time", "party", "level", "specific", "related", "friendly"}
    | {"up", "off", "on", "in", "out", "known", "source", "wide", "day", "month", "year", "hour"}
)
# In this many lines, a program that hyphenates has split some word that also stands whole.
_AMPLE_LINES = 150

_MARKER_WINDOW = 1024
_SAMPLED_GLYPHS = 100
_ITEM = re.compile(r"[•▪◦\uf000-\uf0ff]|\d{1,2}[.)] [A-Z]")  # with symbol fonts' bullets
_SENTENCE_ENDS = tuple('.!?:。！？؟।”"')
_FULL_LINE = 0.85
_SHORTEST_PARAGRAPH = 80
_MARGIN_LINES = 3
_HIDDEN_ANNOTATION = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW

_Blocks = list[str | Rows]  # lines of prose, and tables


class _Glyph(NamedTuple):
    """A character and its place along and across its text's direction, so rotation is undone."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    after: str  # the space or line end that comes before it


@dataclass
class _Cell:
    """Words that stand together on a line, with a wide gap to the next ones."""

    text: str
    left: float
    right: float


@dataclass
class _Line:
    """A line of a page, as its cells."""

    cells: list[_Cell]  # from left to right
    baseline: float
    size: float


def _read_lines(page: PdfTextPage) -> list[_Line]:
    runs: list[list[_Glyph]] = []
    for glyph in _with_ligatures_in_order(list(_read_glyphs(page))):
        if not runs or (glyph.after == "\n" and not _share_a_line(runs[-1][-1], glyph)):
            runs.append([])
        runs[-1].append(glyph)
    lines: list[_Line] = []
    drawn: dict[str, list[_Line]] = {}
    for run in runs:
        largest = max(run, key=lambda glyph: glyph.size)
        line = _Line(_split_cells(run), largest.baseline, largest.size)
        # PDFium drops a glyph that is drawn twice in a row, but not a paragraph's shadow.
        twins = drawn.setdefault("".join(cell.text for cell in line.cells), [])
        if line.cells and not any(_is_overprint(line, twin) for twin in twins):
            twins.append(line)
            lines.append(line)
    return lines


def _is_right_to_left(text: str) -> bool:
    return not text.isascii() and unicodedata.bidirectional(text[0]) in ("R", "AL")


def _clean(text: str) -> str:
    """Mend a text from PDFium, which gives a character beyond U+FFFF in two halves."""
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return _NO_CHARACTER.sub("", text).translate(_LIGATURES)


def _read_glyphs(page: PdfTextPage) -> Iterator[_Glyph]:
    handle, after = page.raw, ""
    box, matrix, x, y = raw.FS_RECTF(), raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
    for at in range(page.count_chars()):
        code = raw.FPDFText_GetUnicode(handle, at)
        text = chr(code) if code <= 0x10FFFF else "\ufffd"
        if text.isspace():
            after = "\n" if "\n" in (text, after) else " "
            continue
        ends_line = not text.isprintable() and raw.FPDFText_IsHyphen(handle, at) == 1
        raw.FPDFText_GetLooseCharBox(handle, at, box)
        raw.FPDFText_GetMatrix(handle, at, matrix)
        raw.FPDFText_GetCharOrigin(handle, at, x, y)
        scale = hypot(matrix.a, matrix.b) or 1
        cos, sin = matrix.a / scale, matrix.b / scale
        left, right = sorted((box.left * cos + box.bottom * sin, box.right * cos + box.top * sin))
        size = abs(raw.FPDFText_GetFontSize(handle, at)) * hypot(matrix.c, matrix.d)
        # A font of drawn glyphs has a scale of its own, which only its boxes show.
        size = max(size, min(box.top - box.bottom, box.right - box.left))
        baseline = y.value * cos - x.value * sin
        yield _Glyph(
            text="-" if ends_line else text,
            left=left,
            right=right,
            baseline=baseline,
            size=size,
            after=after,
        )
        after = "\n" if ends_line else ""


def _with_ligatures_in_order(glyphs: list[_Glyph]) -> list[_Glyph]:
    """PDFium turns Arabic around letter by letter, also within a glyph that stands for several.

    It does not where a font maps ligatures to single characters, which shows in lam-alef.
    """
    joined: list[_Glyph] = []
    for (_, _, is_turned), group in groupby(
        glyphs, lambda glyph: (glyph.left, glyph.baseline, _is_right_to_left(glyph.text))
    ):
        parts = list(group)
        text = "".join(part.text for part in parts)
        joined += [parts[0]._replace(text=text)] if is_turned else parts
    if any(_LAM_ALEF.fullmatch(glyph.text) for glyph in joined):
        return joined
    return [one._replace(text=one.text[::-1]) if one.text[1:] else one for one in joined]


def _share_a_line(first: _Glyph, second: _Glyph) -> bool:
    return abs(first.baseline - second.baseline) < _SAME_LINE * max(first.size, second.size)


def _is_overprint(line: _Line, other: _Line) -> bool:
    shift = hypot(line.baseline - other.baseline, line.cells[0].left - other.cells[0].left)
    return shift < _OVERPRINT * line.size


def _split_cells(run: list[_Glyph]) -> list[_Cell]:
    cells: list[_Cell] = []
    for glyph in sorted(run, key=lambda glyph: glyph.left):
        if not cells or glyph.left - cells[-1].right > _CELL_GAP * glyph.size:
            cells.append(_Cell("", glyph.left, glyph.right))
        cells[-1].right = max(cells[-1].right, glyph.right)
    starts = [cell.left for cell in cells]
    members: list[list[_Glyph]] = [[] for _ in cells]
    for glyph in run:
        members[bisect_right(starts, glyph.left) - 1].append(glyph)
    for cell, glyphs in zip(cells, members, strict=True):
        rest = (_choose_separator(before, glyph) + glyph.text for before, glyph in pairwise(glyphs))
        cell.text = _clean("".join([glyphs[0].text, *rest])).strip()
    cells = [cell for cell in cells if cell.text]
    # A list's item or a numbered heading is no table.
    if len(cells) == 2 and _MARKER.fullmatch(cells[0].text) and _WORDS.search(cells[1].text):
        return [_Cell(f"{cells[0].text} {cells[1].text}", cells[0].left, cells[1].right)]
    return cells


def _choose_separator(before: _Glyph, glyph: _Glyph) -> str:
    if glyph.after == " ":
        return " "
    gap = max(glyph.left - before.right, before.left - glyph.right)
    is_apart = gap > _WORD_GAP * max(before.size, glyph.size)
    if is_apart and (
        glyph.after or _is_right_to_left(before.text) != _is_right_to_left(glyph.text)
    ):
        return " "
    if not (before.text.isdigit() and glyph.text.isdigit()):
        return ""
    # Digits in smaller type, right after a number, are a footnote's mark, cents or an index.
    if glyph.size < _SMALLER_TYPE * before.size:
        return "_" if glyph.baseline < before.baseline else "^"
    return " " if before.size < _SMALLER_TYPE * glyph.size else ""


def _find_blocks(lines: list[_Line]) -> Iterator[str | Rows]:
    """Each line of prose, and each table, in the page's order."""
    for has_cells, group in groupby(_with_wrapped_cells(lines), lambda line: len(line.cells) > 1):
        run = list(group)
        if has_cells and any(_share_a_gap(*pair) for pair in pairwise(run)):
            columns = _find_columns(run)
            rows = [_in_columns(line.cells, columns) for line in run]
            yield [row[::-1] for row in rows] if _reads_leftwards(run) else rows
        else:
            for line in run:
                cells = line.cells[::-1] if _reads_leftwards([line]) else line.cells
                yield " ".join(cell.text for cell in cells)


def _share_a_gap(first: _Line, second: _Line) -> bool:
    """Justified prose has wide gaps too, but not one below the other."""
    return any(
        max(a.right, c.right) < min(b.left, d.left)
        for a, b in pairwise(first.cells)
        for c, d in pairwise(second.cells)
    )


def _reads_leftwards(lines: list[_Line]) -> bool:
    letters = [c for line in lines for cell in line.cells for c in cell.text if c.isalpha()]
    return 2 * sum(map(_is_right_to_left, letters)) > len(letters)


def _with_wrapped_cells(lines: list[_Line]) -> list[_Line]:
    """A cell of several lines is drawn whole, and then the text goes back up to the next cell."""
    rows: list[_Line] = []
    for line in lines:
        if count := _count_beside(rows, line):
            row, *below = rows[-count:]
            del rows[-count:]
            for part in below:
                _continue_cell(row, part)
            rows.append(_Line(row.cells + line.cells, line.baseline, line.size))
        elif rows and _wraps(rows[-1], line):
            _continue_cell(rows[-1], line)
        else:
            rows.append(line)
    return rows


def _count_beside(rows: list[_Line], line: _Line) -> int:
    """How many of the last lines stand to the left of this one, in its row. More are a column."""
    count = 0
    for row in reversed(rows[-_MOST_LINES_IN_A_CELL - 1 :]):
        is_left = row.cells[-1].right < line.cells[0].left
        if not is_left or row.baseline > line.baseline + _LEVEL * line.size:
            break
        if line.baseline - row.baseline > _MOST_LINES_IN_A_CELL * _NEXT_LINE * line.size:
            return 0
        count += 1
        if len(row.cells) > 1:
            break
    return count if count <= _MOST_LINES_IN_A_CELL else 0


def _wraps(row: _Line, line: _Line) -> bool:
    """Whether words stand right below a row's last cell. A number there is a row of its own."""
    first = line.cells[0]
    return (
        len(row.cells) > 1
        and 0 < row.baseline - line.baseline < _NEXT_LINE * line.size
        and row.cells[-2].right < first.left < row.cells[-1].right
        and any(map(str.isalpha, first.text))
    )


def _continue_cell(row: _Line, line: _Line) -> None:
    last, (first, *others) = row.cells[-1], line.cells
    left, right = min(last.left, first.left), max(last.right, first.right)
    row.cells[-1:] = [_Cell(f"{last.text}\n{first.text}", left, right), *others]
    row.baseline = line.baseline


def _find_columns(lines: list[_Line]) -> list[_Cell]:
    """The fullest rows lay them out. A cell that spans several widens none."""
    columns: list[_Cell] = []
    for line in sorted(lines, key=lambda line: -len(line.cells)):
        for cell in line.cells:
            met = [column for column in columns if _overlap(cell, column) > 0]
            if not met:
                columns.append(_Cell("", cell.left, cell.right))
            elif len(met) == 1:
                met[0].left = min(met[0].left, cell.left)
                met[0].right = max(met[0].right, cell.right)
    return sorted(columns, key=lambda column: column.left)


def _in_columns(cells: list[_Cell], columns: list[_Cell]) -> list[str]:
    places = [max(range(len(columns)), key=lambda at: _overlap(c, columns[at])) for c in cells]
    if len(set(places)) < len(places):
        return [cell.text for cell in cells]
    placed = {at: cell.text for at, cell in zip(places, cells, strict=True)}
    return [placed.get(at, "") for at in range(len(columns))]


def _overlap(cell: _Cell, column: _Cell) -> float:
    return min(cell.right, column.right) - max(cell.left, column.left)


class _Hyphens:
    """Tells a word's own hyphen from one at a line's end, by the rest of the document."""

    def __init__(self, document: str) -> None:
        splits = [(a.lower(), b.lower()) for a, b in _AT_LINE_END.findall(document)]
        whole = re.sub(r"\S*[-\u2010]\n\S*", lambda _: " ", document) if splits else ""
        self._words = set(_WORD.findall(whole.lower()))
        is_proven = any(first + last in self._words for first, last in splits)
        self._splits_words = is_proven or document.count("\n") < _AMPLE_LINES

    def join(self, text: str) -> str:
        text = re.sub("\xad\n?", "", text)
        return _AT_LINE_END.sub(lambda split: split[1] + self._between(*split.groups()), text)

    def _between(self, before: str, after: str) -> str:
        first, last = before.lower(), after.lower()
        if not (first[-1].isalpha() and last[0].isalpha()):
            return "- " if last in _CONJUNCTIONS else "-"
        if f"{first}-{last}" in self._words:
            return "-"
        if first + last in self._words:
            return ""
        if last in _CONJUNCTIONS:
            return "- "
        is_compound = (
            not after[0].islower()
            or before.isupper()
            or len(first) == 1
            or "-" in first + last
            or first in _FIRSTS
            or last in _LASTS
            or (before.islower() and all(len(w) > 3 and w in self._words for w in (first, last)))
        )
        return "-" if is_compound or not self._splits_words else ""


def parse(data: bytes, outline: Outline) -> None:
    with closing(_open(data)) as document:
        pages = [_blocks(page) for page in document]
        is_intact = raw.FPDF_DocumentHasValidCrossReferenceTable(document)
    for before, page in pairwise(pages):
        _carry_header(before, page)
    hyphens = _Hyphens("\n".join(_plain(block) for page in pages for block in page))
    pages_without_text = []
    for number, page in enumerate(pages, start=1):
        if not any(character.isalnum() for block in page for character in _plain(block)):
            pages_without_text.append(number)
            continue
        outline.set_anchor(f"page-{number}")
        for paragraph in _find_paragraphs(page):
            _add_paragraph(paragraph, hyphens, outline)
    if not (outline.paragraphs or is_intact):
        raise UnreadableError(
            "the PDF is damaged; if git changed its line ends, add `*.pdf binary` to .gitattributes"
        )
    if not outline.paragraphs:
        raise UnreadableError("the PDF has no text; a scan needs OCR first")
    if pages_without_text:
        listed = ", ".join(map(str, pages_without_text[:10]))
        outline.warnings.append(f"pages without text: {len(pages_without_text)} ({listed})")


def _open(data: bytes) -> PdfDocument:
    if b"%PDF-" not in data[:_MARKER_WINDOW]:
        raise UnreadableError("the file is not a PDF")
    # PDFium would salvage the pages before the cut, and the loss of the rest would go unseen.
    if b"%%EOF" not in data.rstrip(b"\0 \r\n")[-_MARKER_WINDOW:]:
        raise UnreadableError("the PDF is truncated; copy or export it again")
    try:
        document = PdfDocument(data)
    except PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("the PDF is encrypted; save a copy without a password") from None
        raise
    document.init_forms()
    return document


def _blocks(page: PdfPage) -> _Blocks:
    with closing(page):
        return [*_find_blocks(_read_lines(_read_upright_text(page))), *_read_filled_in(page)]


def _read_upright_text(page: PdfPage) -> PdfTextPage:
    """PDFium orders words as they are shown, which mixes the lines of a page on its side."""
    text = page.get_textpage()
    count = text.count_chars()
    sample = range(0, count, count // _SAMPLED_GLYPHS + 1)
    drawn = [at for at in sample if not raw.FPDFText_IsGenerated(text, at)]
    angles = [degrees(raw.FPDFText_GetCharAngle(text, at)) for at in drawn]
    rotation = statistics.mode([-round(angle / 90) % 4 * 90 for angle in angles] or [0])
    if rotation == page.get_rotation():
        return text
    page.set_rotation(rotation)
    return page.get_textpage()


def _carry_header(before: _Blocks, page: _Blocks) -> None:
    """A table that runs on to the next page, past a few lines in the margins, keeps its header."""
    ending = [block for block in before[-_MARGIN_LINES:] if not isinstance(block, str)]
    starting = [block for block in page[:_MARGIN_LINES] if not isinstance(block, str)]
    if ending and starting:
        header, rows = ending[-1][0], starting[0]
        if len(header) == len(rows[0]) and has_figures(rows[0]) and not has_figures(header):
            rows.insert(0, header)


def _plain(block: str | Rows) -> str:
    return block if isinstance(block, str) else "\n".join(map(" ".join, block))


def _read_filled_in(page: PdfPage) -> Iterator[str]:
    """Forms' values, and text that was typed onto the page."""
    seen = {""}  # each button of a group has the group's value
    for at in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, at)
        kind = raw.FPDFAnnot_GetSubtype(note)
        if raw.FPDFAnnot_GetFlags(note) & _HIDDEN_ANNOTATION:
            text = ""
        elif kind == raw.FPDF_ANNOT_FREETEXT:
            text = _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
        else:
            text = _read_field(page, note) if kind == raw.FPDF_ANNOT_WIDGET else ""
        raw.FPDFPage_CloseAnnot(note)
        if text not in seen:
            seen.add(text)
            yield text


def _read_field(page: PdfPage, note: object) -> str:
    def read(of_form: Callable[..., int], key: bytes) -> str:
        """A merged file may have lost its list of fields, while its pages still show them."""
        inherited = _string(of_form, page.formenv, note) if page.formenv else ""
        return inherited or _string(raw.FPDFAnnot_GetStringValue, note, key)

    entry = read(raw.FPDFAnnot_GetFormFieldValue, b"V")
    label = read(raw.FPDFAnnot_GetFormFieldAlternateName, b"TU")
    name = label or read(raw.FPDFAnnot_GetFormFieldName, b"T")
    return "" if entry in ("", "Off") else f"{name}: {entry}"


def _string(getter: Callable[..., int], *arguments: object) -> str:
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return _clean(" ".join(bytes(buffer).decode("utf-16-le", "ignore").split())).strip()


def _find_paragraphs(page: _Blocks) -> Iterator[_Blocks]:
    """A PDF has only lines. A paragraph ends with a table, or a sentence short of the margin."""
    width = statistics.median_high([len(line) for line in page if isinstance(line, str)] or [0])
    left = sum(len(_plain(block)) for block in page)
    held: _Blocks = []
    held_length = 0
    for block in page:
        held.append(block)
        length = len(_plain(block))
        held_length += length
        left -= length
        ends = not isinstance(block, str) or (
            block.endswith(_SENTENCE_ENDS) and length < _FULL_LINE * width
        )
        # A caption or a page number is no paragraph of its own.
        if ends and min(held_length, left) >= _SHORTEST_PARAGRAPH:
            yield held
            held, held_length = [], 0
    yield held


def _add_paragraph(blocks: _Blocks, hyphens: _Hyphens, outline: Outline) -> None:
    parts = []
    for is_prose, run in groupby(blocks, lambda block: isinstance(block, str)):
        if is_prose:
            parts.append(_unwrap(hyphens.join("\n".join(map(_plain, run)))))
            continue
        for rows in run:
            table = Table.of([[hyphens.join(cell) for cell in row] for row in rows])
            parts.append(outline.note_table(table))
    outline.add_paragraph("\n".join(parts))


def _unwrap(paragraph: str) -> str:
    """Lines are joined, except those that look like a table's rows or a list's items."""
    lines = [" ".join(line.split()) for line in paragraph.split("\n") if line.strip()]
    text = lines[:1]
    for before, line in pairwise(lines):
        is_row = before[-1].isdigit() and line[-1].isdigit() and not line[0].islower()
        text += ["\n" if is_row or _ITEM.match(line) else " ", line]
    return "".join(text)
