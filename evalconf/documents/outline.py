"""A document as every parser sees it: paragraphs under headings."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Literal, NamedTuple, Self

from evalconf.core.text import some_of

_BORDER = re.compile(r"(?<!\\)\|")
_FIGURE = re.compile(r"[\W_]*\d[\d\W]*")
_YEAR = re.compile(r"(19|20)\d\d")
_MOST_HEADER_ROWS = 4

AnchorStyle = Literal["github", "mkdocs", "mkdocs-unicode"]

MKDOCS_SETTINGS = ("mkdocs.yml", "mkdocs.yaml")
_OWN_SLUGS = re.compile(rb"^\s*slugify:.*(?:pymdownx|unicode)", re.MULTILINE)

_BLANK_LINES = re.compile(r"\n\s*\n")
_MEANINGFUL = ("L", "N", "So", "Sc")
# A label this long can stand as a paragraph, if no text follows it.
_AMPLE_LABEL = 40

_ROMAN = (
    (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"),
    (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
)  # fmt: skip
_HIGHEST = 3999


class Table(NamedTuple):
    """A table as lines of text, with `|` between its cells."""

    header: list[str]
    rows: list[str]

    @classmethod
    def of(cls, grid: Sequence[Sequence[str]], header_rows: int = 0) -> Self:
        """Make a table of a grid of cells. `header_rows` is for a format that marks them."""
        filled = [[_cell(text) for text in row] for row in grid if any(map(str.strip, row))]
        width = max(map(len, filled), default=0)
        lines = [" | ".join(row + [""] * (width - len(row))).strip() for row in filled]
        header_rows = header_rows or _count_header_rows(filled)
        return cls(lines[:header_rows], lines[header_rows:])

    def with_names(self, row: str) -> str:
        """Write a row as `Plan: Team | Price: 49`, where it has no room below the header."""
        columns = zip_longest(*map(_cells, self.header), fillvalue="")
        names = [" ".join(dict.fromkeys(t for t in texts if t.strip("-"))) for texts in columns]
        pairs = zip_longest(names, _cells(row), fillvalue="")
        return " | ".join(f"{name}: {text}" if name else text for name, text in pairs if text)


def has_figures(row: Iterable[str]) -> bool:
    """Whether a row holds values, and so is no header. A year may name a column."""
    return any(_FIGURE.fullmatch(text) and not _YEAR.fullmatch(text) for text in row)


def _count_header_rows(rows: list[list[str]]) -> int:
    """The first row, or all down to the one that names the columns, below notes or groups."""
    count = 1
    for at, (above, row) in enumerate(pairwise(rows[:_MOST_HEADER_ROWS]), start=2):
        has_span = any(one and one == other for one, other in pairwise(above))
        is_fuller = sum(map(bool, row)) > sum(map(bool, above)) + 1
        if (has_span or is_fuller) and not has_figures(row):
            count = at
        elif has_figures(row) and sum(map(bool, row)) > 2:
            break
    return count


def _cell(text: str) -> str:
    return unicodedata.normalize("NFC", _BORDER.sub(r"\\|", " ".join(text.split())))


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in _BORDER.split(line)]


def detect_anchor_style(sources: Path) -> AnchorStyle:
    """How the site makes anchors: as MkDocs, if its settings are near, or else as GitHub."""
    for path in (folder / name for folder in (sources, sources.parent) for name in MKDOCS_SETTINGS):
        try:
            return "mkdocs-unicode" if _OWN_SLUGS.search(path.read_bytes()) else "mkdocs"
        except OSError:
            continue
    return "github"


class Anchors:
    """The anchors of one page, where a repeated heading gets a number."""

    def __init__(self, style: AnchorStyle = "github") -> None:
        self._style = style
        self._uses: dict[str, int] = {}

    def reserve(self, anchor: str) -> None:
        self._uses.setdefault(anchor, 0)

    def new(self, title: str) -> str:
        is_github = self._style == "github"
        anchor = base = _ascii_slug(title) if self._style == "mkdocs" else _slug(title)
        while anchor in self._uses if anchor else not is_github:
            self._uses[base] = self._uses.get(base, 0) + 1
            anchor = f"{base}{'-' if is_github else '_'}{self._uses[base]}"
        self.reserve(anchor)
        return anchor


def _slug(title: str) -> str:
    kept = (c for c in title.lower() if c in " -_" or unicodedata.category(c)[0] in "LMN")
    return "".join(kept).replace(" ", "-")


def _ascii_slug(title: str) -> str:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    return re.sub(r"[-\s]+", "-", re.sub(r"[^\w\s-]", "", plain).strip().lower())


class UnreadableError(Exception):
    """A hard error of one source. The message is part of a snapshot's id, so it names no path."""


class Paragraph(NamedTuple):
    """A paragraph, with the anchor and the trail of the headings above it.

    `boxes` are the titles of the tabs, notes or questions that it lies in, below `heading`.
    """

    text: str
    anchor: str
    heading: str
    boxes: tuple[str, ...] = ()
    tables: tuple[Table, ...] = ()


@dataclass
class _Box:
    anchor: str
    title: str = ""
    has_text: bool = False


class Outline:
    """Collects paragraphs, each with the anchor and the trail of the headings above it."""

    def __init__(self, anchors: AnchorStyle = "github") -> None:
        self.paragraphs: list[Paragraph] = []
        self.warnings: list[str] = []
        self._anchors = Anchors(anchors)
        self._open_headings: list[tuple[int, str]] = []
        self._anchor = ""
        self._trail = ""
        self._bare_heading = ""
        self._labels: list[str] = []
        self._boxes: list[_Box] = []
        self._tables: list[Table] = []
        self._unread: dict[str, None] = {}

    def add_heading(self, level: int, title: str, anchor: str | None = None) -> None:
        if title := _one_line(title):
            self._enter(level, title)
            self.set_anchor(anchor or self._anchors.new(title))

    def set_title(self, title: str, *, is_shown: bool = True) -> None:
        """Name the whole document. That gives context to every paragraph, and no anchor."""
        self._enter(0, _one_line(title))
        if not is_shown:
            self._bare_heading = ""

    def leave_sections(self) -> None:
        """What follows, such as a footer, belongs to the whole document."""
        self._enter(1, "")
        self._anchor = ""

    def set_anchor(self, anchor: str) -> None:
        self._anchor = unicodedata.normalize("NFC", anchor)
        self._anchors.reserve(self._anchor)

    def add_paragraph(self, text: str) -> None:
        if not _says_something(text):
            return
        text = unicodedata.normalize("NFC", "\n".join([*self._labels, text.strip()]))
        anchor, titles = self._anchor, []
        for box in self._boxes:
            anchor = box.anchor or anchor
            if box.title and box.has_text:
                titles.append(box.title)
            box.has_text = True
        tables = tuple(self._tables)
        self.paragraphs.append(
            Paragraph(
                text=text, anchor=anchor, heading=self._trail, boxes=tuple(titles), tables=tables
            )
        )
        self._labels, self._tables, self._bare_heading = [], [], ""

    def note_table(self, table: Table) -> str:
        """Give a table's text for the next paragraph, which can then be cut between its rows."""
        if table.rows:
            self._tables.append(table)
        return "\n".join(table.header + table.rows)

    def add_plain_text(self, text: str) -> None:
        for paragraph in _BLANK_LINES.split(text):
            self.add_paragraph(paragraph)

    def add_label(self, text: str) -> None:
        """Add words that say little alone, such as a tab's name. They open the next paragraph."""
        if _says_something(text):
            self._labels.append(text.strip())
            if self._boxes and not (box := self._boxes[-1]).has_text:
                box.title = box.title or _one_line(text)

    def open_box(self, anchor: str = "") -> int:
        """Start a tab, a note or the like, which its first label names. Gives its depth."""
        self._boxes.append(_Box(anchor))
        return len(self._boxes) - 1

    def close_box(self, depth: int) -> None:
        while len(self._boxes) > depth:
            if self._boxes[-1].title:
                self._place_labels()
            self._boxes.pop()

    def name_unread(self, what: str) -> None:
        """Record a part that the page shows, but whose text is not in the file."""
        self._unread[_one_line(what)] = None

    def finish(self) -> None:
        self.close_box(0)
        self._place_labels()
        self.add_paragraph(self._bare_heading)
        if self._unread:
            self.warnings.append(f"not read: {some_of(self._unread)}")

    def _enter(self, level: int, title: str) -> None:
        if not self._boxes or self._boxes[-1].has_text:
            self._place_labels()
        above = [entry for entry in self._open_headings if entry[0] < level]
        # A heading with nothing below it would be in no paragraph's trail.
        if len(above) < len(self._open_headings):
            self.add_paragraph(self._bare_heading)
        self._open_headings = [*above, (level, title)]
        self._trail = " > ".join(dict.fromkeys(text for _, text in self._open_headings if text))
        self._bare_heading = title

    def _place_labels(self) -> None:
        """Labels that no text follows join the paragraph before them, or become one."""
        text, self._labels = "\n".join(self._labels), []
        last = self.paragraphs[-1] if self.paragraphs else None
        anchor = next((box.anchor for box in reversed(self._boxes) if box.anchor), self._anchor)
        is_same_place = last and (last.anchor, last.heading) == (anchor, self._trail)
        if last and is_same_place and 0 < len(text) < _AMPLE_LABEL:
            text = unicodedata.normalize("NFC", text)
            self.paragraphs[-1] = last._replace(text=f"{last.text}\n{text}")
        else:
            self.add_paragraph(text)


def _one_line(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _says_something(text: str) -> bool:
    return any(unicodedata.category(character).startswith(_MEANINGFUL) for character in text)


def format_numeral(number: int, kind: str) -> str:
    """Write a list item's number. `kind` is how 1 is written: `a`, `A`, `i`, `I` or a digit."""
    if kind not in ("a", "A", "i", "I") or not 0 < number <= _HIGHEST:
        return str(number)
    text = ""
    if kind in "iI":
        for value, letters in _ROMAN:
            times, number = divmod(number, value)
            text += letters * times
    while number:
        number, letter = divmod(number - 1, 26)
        text = chr(ord("a") + letter) + text
    return text.upper() if kind.isupper() else text
