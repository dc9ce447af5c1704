"""The dialogs that show a run by the values of a field, and narrow the list to one of them."""

from collections.abc import Callable
from functools import partial

from evalconf.app.archive import Archive
from evalconf.core.fields import as_list, as_text, leaves
from evalconf.core.run import Run
from evalconf.core.text import excerpt
from evalconf.reports.slices import SLICE_HEADERS, Slices

from ..page import Page
from ..text import MUTED, Piece, aligned, fitted, line, literal
from ..widgets.dialogs import Pick

Narrow = Callable[[tuple[str, str]], object]
_CASES_SAMPLED = 50
_LONGEST_VALUE = 40
_MOST_SLICES = 500
_FRAME_ROWS = 11  # of the dialog, around its rows
_MARGINS, _WIDEST = 14, 100
_FIGURES_WIDTH = 44  # up to the end of the interval


class SliceTable(Pick):
    KEYS = "↑↓ move · enter list its cases · esc cancel"

    def on_mount(self) -> None:
        self.MOST_ROWS = max(3, self.app.size.height - _FRAME_ROWS)


def ask_field(page: Page, run: Run, narrow: Narrow) -> None:
    """Offers the fields with short values."""
    sample = page.archive.results(run).read(limit=_CASES_SAMPLED)
    paths = {
        path
        for result in sample
        for path, own in leaves(result.case.fields)
        if path != "id" and all(len(as_text(one)) <= _LONGEST_VALUE for one in as_list(own))
    }
    project = page.project

    def count(by: str) -> Slices:
        with Archive(project) as archive:
            return archive.slices(run, by)

    def load(by: str) -> None:
        page.load(partial(count, by), partial(_show, page, narrow), busy="counting", group="slices")

    options = {path: path for path in sorted(paths, key=lambda path: (path.count("."), path))}
    page.ask(Pick("Slice by which field?", options, new="FIELD"), load)


def _show(page: Page, narrow: Narrow, found: Slices) -> None:
    room = min(page.app.size.width - _MARGINS, _WIDEST)
    name_width = max(12, min(_LONGEST_VALUE, room - _FIGURES_WIDTH))
    values: list[str] = []
    table: list[list[Piece]] = [[title.removeprefix(">") for title in SLICE_HEADERS]]
    for one in found.slices[:_MOST_SLICES]:
        (value, *figures), *others = one.rows()
        table.append([literal(cell, "bold") for cell in (excerpt(value, name_width), *figures)])
        table += ([f"  {excerpt(name, name_width - 2)}", *cells] for name, *cells in others)
        values += [one.value] * (1 + len(others))
    header, *lines = aligned(table, right=(1, 2))
    cut = f", {_MOST_SLICES} of {len(found.slices):,}" if found.slices[_MOST_SLICES:] else ""
    options = {f"row {at}": one for at, one in enumerate(lines)}
    value_of = dict(zip(options, values, strict=True))
    dialog = SliceTable(
        f"By {found.by}, worst first{cut}", options, line("  ", fitted(header, room).stylize(MUTED))
    )
    page.ask(dialog, lambda row: narrow((found.by, value_of[row])))
