"""A page's panels as one widget. With a widget for each, every step would lay out the screen."""

from collections.abc import Iterator
from contextlib import contextmanager
from re import Pattern
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.content import Content
from textual.geometry import Offset, Region, Size
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip
from textual.style import Style

from ..text import Piece
from .sheet import Columns, PanelRow, Sheet, TextPanel, panels_of


class Reader(ScrollView, can_focus=False):
    """The part of a page that space and b scroll, while the list keeps j and k."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"reader--frame"}
    # A scroll bar that comes and goes would change the width. It is blank while all fits.
    DEFAULT_CSS = "Reader { overflow: hidden scroll; }"

    def __init__(self, *parts: TextPanel | Columns) -> None:
        super().__init__()
        self.panels = {panel.id: panel for panel in panels_of(parts)}
        self._parts = parts
        self._sheets: dict[tuple[int, bool, bool], Sheet] = {}

    def show(self, id: str, text: Piece, title: Piece | None = None) -> None:
        panel = self.panels[id]
        before = panel.content
        panel.show(text, title)
        if self.text_selection and panel.content != before:
            self.screen.clear_selection()
        self._sheets.clear()
        self.refresh()

    def to_top(self) -> None:
        if self.scroll_y:
            self.scroll_home(animate=False, immediate=True)

    def read_on(self, where: str) -> None:
        self._laid_out()  # the key can come before the text is first drawn
        getattr(self, f"scroll_{where}")(animate=False)

    def go_to_next(self, start: Pattern[str]) -> bool:
        """Scroll to the next row that starts so, going round at the end. False if none does."""
        tops = [min(y, self.max_scroll_y) for y in self._rows_that(start)]
        if tops:
            top = next((y for y in tops if y > self.scroll_y), tops[0])
            self.scroll_to(y=top, animate=False, immediate=True)
        return bool(tops)

    @contextmanager
    def keeping_place(self, start: Pattern[str]) -> Iterator[None]:
        """While the text changes, stay in the same one of the parts that start so."""
        passed = sum(y <= self.scroll_y for y in self._rows_that(start))
        yield
        if tops := self._rows_that(start)[:passed]:
            self.scroll_to(y=tops[-1], animate=False, immediate=True)

    def _rows_that(self, start: Pattern[str]) -> list[int]:
        rows = enumerate(self._laid_out().rows)
        return [y for y, row in rows if any(start.match(one.text.plain) for one in row)]

    def _laid_out(self) -> Sheet:
        """Done when first needed, so that a case which is stepped over is never wrapped."""
        width = self.scrollable_content_region.width
        wide, boxed = self.screen.has_class("-wide"), not self.screen.has_class("-narrow")
        if (key := (width, wide, boxed)) not in self._sheets:
            self._sheets = {key: Sheet(self._parts, width, wide=wide, boxed=boxed)}
            self._set_length(len(self._sheets[key].rows))
        return self._sheets[key]

    def _set_length(self, rows: int) -> None:
        # Assigning to virtual_size would have Textual lay out the screen.
        self.set_reactive(Reader.virtual_size, Size(0, rows))
        self.vertical_scrollbar.window_virtual_size = rows
        self.scroll_y = min(self.scroll_y, self.max_scroll_y)

    def render_lines(self, crop: Region) -> list[Strip]:
        """What is drawn. It has no offsets, which would take longer than all the rest."""
        rows, top = self._laid_out().rows, self.scroll_offset.y
        base, selection = self.visual_style, self.text_selection
        frame = self.get_visual_style("reader--frame").rich_style
        filters, background = self.get_line_filters(), self.background_colors[1]
        width = self.scrollable_content_region.width
        strips = []
        for y in crop.line_range:
            segments = []
            for one in rows[top + y] if top + y < len(rows) else ():
                runs = self._with_selection(one, selection).render(base, end="")
                texts = (Segment(text, style.rich_style) for text, style in runs)
                segments += [Segment(one.before, frame), *texts, Segment(one.after, frame)]
            strip = Strip(segments, width) if segments else Strip.blank(width, base.rich_style)
            for line_filter in filters:
                strip = strip.apply_filter(line_filter, background)
            strips.append(strip.crop(*crop.column_span))
        return strips

    def _with_selection(self, one: PanelRow, selection: Selection | None) -> Content:
        span = selection.get_span(one.start.y) if selection and not one.is_frame else None
        if span is None:
            return one.text
        start, end = (len(one.text) if x == -1 else max(0, x - one.start.x) for x in span)
        style = Style.from_styles(self.screen.get_component_styles("screen--selection"))
        return one.text.stylize(style, start, end) if start < end else one.text

    def render_line(self, y: int) -> Strip:
        """Textual finds the text under the pointer by the offsets in this."""
        rows, y = self._laid_out().rows, y + self.scroll_offset.y
        if y >= len(rows):
            return Strip.blank(self.size.width)
        return Strip.join(strip for one in rows[y] for strip in _located(one))

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        # Selection.extract would also break lines at U+2028, and so miscount them.
        spans = ((text, selection.get_span(y)) for y, text in enumerate(self._laid_out().lines))
        chosen = (text[at[0] : None if at[1] == -1 else at[1]] for text, at in spans if at)
        return "\n".join(chosen), "\n"

    def on_click(self, event: events.Click) -> None:
        """A double click selects one panel."""
        widget, offset = self.screen.get_widget_and_offset_at(*event.screen_offset)
        if event.chain == 2 and widget is self and offset is not None:
            event.prevent_default().stop()
            self.screen.selections = {self: Selection(*self._laid_out().panel_around(offset.y))}


def _located(one: PanelRow) -> Iterator[Strip]:
    """Each cell of the frame counts as the nearest end of the text."""

    def at(offset: Offset, text: str) -> Strip:
        return Strip([Segment(text)]).apply_offsets(*offset)

    if one.is_frame:
        yield from [at(one.start, " ")] * (len(one.before + one.after) + one.text.cell_length)
        return
    yield from [at(one.start, " ")] * len(one.before)
    yield at(one.start, one.text.plain)
    yield from [at(one.start + Offset(len(one.text), 0), " ")] * len(one.after)
